"""The short table that a scan ends with."""

from heapq import nlargest, nsmallest
from pathlib import Path

from rich import box
from rich.table import Column, Table

from detector.alerts import Alert, CascadeAlert, CoordinationAlert, State
from streams.results import REPORT, Summary, read_records
from turfwatch.cli.terminal import err, out, plain

ROWS = 10


def show_findings(folder: Path, summary: Summary) -> None:
    counts = summary.counts
    latest = {alert.id: alert for alert in read_records(folder / "alerts.jsonl", Alert)}
    alerts = [alert for alert in latest.values() if alert.state is State.OPEN]
    cascades = nlargest(ROWS, (a for a in alerts if isinstance(a, CascadeAlert)), key=lambda a: (a.score, a.size))
    groups = nsmallest(ROWS, (a for a in alerts if isinstance(a, CoordinationAlert)), key=lambda a: a.chance)
    if cascades:
        table = _table("Cascades that look like rumours", "Score", "Size", "Judge", "Cascade", "Post")
        for alert in cascades:
            text = plain(alert.text or "(no text)")
            text = text if len(text) <= 120 else text[:119] + "…"
            table.add_row(f"{alert.score:.2f}", f"{alert.size:,}", alert.judge, plain(alert.cascade), text)
        out.print(table)
    if groups:
        table = _table("Accounts that act together", "Accounts", "Evidence")
        for group in groups:
            table.add_row(f"{len(group.accounts):,}", plain(group.reason))
        out.print(table)
    out.print(
        "Events: {events:,}. Verdicts: {verdicts:,} ({suspect:,} suspect, {undecided:,} undecided). "
        "Open alerts: {alerts:,} on cascades, {groups:,} on groups. LLM calls: {llm_calls:,}.".format(**counts)
    )
    if alerts:
        out.print("An alert is a lead to check, not an accusation.")
    out.print(f"Report: {folder / REPORT}", soft_wrap=True)
    for caveat in summary.caveats:
        err.print(plain(caveat))
    if counts["rejected"]:
        err.print(f"Records skipped: {counts['rejected']:,}. Each is in {folder / 'rejected.jsonl'} with its reason.")
    if not counts["snapshots"]:
        err.print(f"No cascade reached {summary.settings['min_size']} posts, so none was judged: see --min-size.")


def _table(title: str, *headers: str) -> Table:
    columns = (Column(header, overflow="fold") for header in headers)
    return Table(*columns, title=title, title_justify="left", box=box.SIMPLE_HEAD, pad_edge=False)
