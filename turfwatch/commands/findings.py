"""The short tables that a scan ends with."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from heapq import nlargest
from pathlib import Path
from sqlite3 import Connection
from typing import Any

from rich import box
from rich.table import Column, Table

from detector.claims.records import Claim
from detector.records.alerts import CascadeAlert, CoordinationAlert, NearMiss, State
from storage.sqlite import column, connect
from streams.results import REPORT, News, Summary
from streams.store import records
from streams.store.database import SCHEMA, STORE
from turfwatch.commands.terminal import err, out, plain, shortened

ROWS = 10
NEW_ROWS = 5  # After --resume, so many new findings are shown even if they rank lower.
NEAR_MISSES = 5
NAMES = 3


def show_findings(folder: Path, summary: Summary) -> None:
    for note in summary.reading:
        err.print(plain(note))
    with closing(connect(folder / STORE, SCHEMA, create=False)) as db:
        _show_tables(db, None if summary.news is None else {one.id: one for one in summary.news})
    _show_counts(summary)
    out.print(f"Report: {folder / REPORT}")
    out.print(f"To search and triage: turfwatch serve {folder}")
    for caveat in summary.caveats:
        err.print(plain(caveat))
    if rejected := summary.counts["rejected"]:
        err.print(f"Records skipped: {rejected:,}. Each is in {folder / 'rejected.jsonl'} with its reason.")


def _show_counts(summary: Summary) -> None:
    counts, settings = summary.counts, summary.settings
    looked_for = {"Events": "events", "Claims": settings["claims"] and "claims"}
    looked_for["Groups that are leads"] = settings["coordination"] and "leads"
    out.print(" ".join(f"{name}: {counts[key]:,}." for name, key in looked_for.items() if key))
    if audiences := counts["groups"] - counts["leads"]:
        out.print(f"Groups that only follow one account, and are no lead: {audiences:,}.")
    if settings["judge"] == "none" or (settings["judge"] == "fused" and not settings["library"]):
        out.print("Cascades were not judged: that needs a --library of labelled ones.")
    elif not counts["snapshots"]:
        out.print(f"No cascade reached {settings['min_size']} posts, so none was judged: see --min-size.")
    else:
        out.print(
            "Verdicts: {verdicts:,} ({suspect:,} suspect, {undecided:,} undecided). "
            "Open alerts on cascades: {alerts:,}. LLM calls: {llm_calls:,}.".format(**counts)
        )
    if summary.news is not None:
        kinds = {"Claims": "claims", "Groups": "groups", "Cascades with an alert": "alerts"}
        changed = {name: (counts[f"new_{key}"], counts[f"grown_{key}"]) for name, key in kinds.items()}
        changes = (f"{name}: {new:,} new, {grown:,} grown." for name, (new, grown) in changed.items() if new or grown)
        out.print(" ".join([f"Since the last scan: {counts['new_events']:,} new events.", *changes]))
    if counts["alerts"] or counts["leads"]:
        out.print("An alert is a lead to check, not an accusation.")


def _show_tables(db: Connection, news: dict[str, News] | None) -> None:
    def show(title: str, kind: str, headers: Sequence[str], row: Callable[[Any], Sequence[str]]) -> None:
        best = "SELECT id FROM cases WHERE kind = ?1 AND open AND (notable OR ?1 = 'claim') ORDER BY urgency DESC, id"
        ids = column(db, best, (kind,))
        new = [id_ for id_ in ids if news and id_ in news and news[id_].before is None]
        shown = dict.fromkeys([*ids[:ROWS], *new[:NEW_ROWS]])
        rows = [row(records.get(db, "claims" if kind == "claim" else "alerts", id_)) for id_ in shown]
        if news is not None:
            headers = "Change", *headers
            rows = [(_change(news.get(id_)), *cells) for id_, cells in zip(shown, rows, strict=True)]
        _show(title, headers, rows)

    claims = "Claims to read first. Being listed does not make one false"
    show(claims, "claim", ("Priority", "Reach", "Topic", "Checked by", "Post"), _claim)
    show("Cascades that look like rumours", "cascade", ("Score", "Size", "Judge", "Cascade", "Post"), _cascade)
    show("Accounts that act together", "coordination", ("Accounts", "Pattern", "Evidence"), _group)
    misses = (miss for miss in records.latest(db, "near_misses") if miss.state is State.OPEN)
    _show(
        "Closest to a group, but no lead",
        ("Accounts", "What they did", "Why it is no lead"),
        list(map(_near_miss, nlargest(NEAR_MISSES, misses, key=lambda miss: miss.evidence))),
    )


def _change(news: News | None) -> str:
    return "" if news is None else "new" if news.before is None else f"+{news.size - news.before:,}"


def _claim(claim: Claim) -> Sequence[str]:
    topic = "tracked" if claim.tracked else plain(claim.topics[0]) if claim.topics else ""
    checker = shortened(claim.factchecks[0].publisher or claim.factchecks[0].url, 30) if claim.factchecks else ""
    return f"{claim.priority:.0f}", f"{claim.reach:,}", topic, checker, shortened(claim.text)


def _cascade(alert: CascadeAlert) -> Sequence[str]:
    return f"{alert.score:.2f}", f"{alert.size:,}", alert.judge, plain(alert.cascade), shortened(alert.text)


def _group(lead: CoordinationAlert) -> Sequence[str]:
    others = "1 other group" if len(lead.related) == 1 else f"{len(lead.related)} other groups"
    related = f" Related to {others} by {lead.related[0][1]}." if lead.related else ""
    return f"{lead.size:,}", lead.pattern.value, plain(lead.reason + related)


def _near_miss(miss: NearMiss) -> Sequence[str]:
    names = [f"@{miss.handles[account]}" if account in miss.handles else account for account in miss.accounts[:NAMES]]
    more = f" and {miss.account_count - NAMES:,} more" if miss.account_count > NAMES else ""
    return plain(", ".join(names) + more), plain(miss.reason), plain(miss.shortfall)


def _show(title: str, headers: Iterable[str], rows: Sequence[Sequence[str]]) -> None:
    """A column that no row fills is left out."""
    filled = {at: header for at, header in enumerate(headers) if any(row[at] for row in rows)}
    if rows:
        columns = (Column(header, overflow="fold") for header in filled.values())
        table = Table(*columns, title=title, title_justify="left", box=box.SIMPLE_HEAD, pad_edge=False)
        for row in rows:
            table.add_row(*(row[at] for at in filled))
        out.print(table, soft_wrap=False)
