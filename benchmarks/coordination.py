"""The coordination detector on planted campaigns, beside coordination-network-toolkit.

    python -m benchmarks.coordination FOLDER... [--toolkit COMPUTE_NETWORKS] [--coortweet FILE]

Each folder has events.jsonl, the same reposts as toolkit.csv, and truth.json: a list of {"tactic", "accounts"}.
"""

import argparse
import csv
import gc
import json
import resource
import sqlite3
import subprocess
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path
from statistics import median

from detector.alerts import CoordinationAlert, State
from detector.coordination.coordinator import Coordinator
from detector.events import Event, Kind, decode_event
from streams.network_export import co_repost_network
from streams.readers.dump import open_dump


def f1(flagged: set[str], planted: set[str]) -> str:
    hits = len(flagged & planted)
    score = 2 * hits / max(len(flagged) + len(planted), 1)
    return f"F1 {score:.3f} ({hits} of {len(planted)}, {len(flagged) - hits} others)"


def detect(events: Iterable[Event]) -> list[CoordinationAlert]:
    coordinator, alerts = Coordinator(), []
    for event in events:
        alerts += coordinator.advance(event.time)
        coordinator.add(event)
    return alerts + coordinator.finish()


def open_groups(alerts: list[CoordinationAlert]) -> list[CoordinationAlert]:
    return [alert for alert in {alert.id: alert for alert in alerts}.values() if alert.state is State.OPEN]


def toolkit_edges(program: str, table: Path, window: int, weight: int) -> tuple[dict[tuple[str, str], int], float]:
    """Its co-retweet edges, and its CPU seconds with loading."""
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    with tempfile.TemporaryDirectory() as folder:
        database = f"{folder}/toolkit.db"
        compute = ("compute", "co_retweet", "--time_window", window, "--min_edge_weight", weight, "--n_cpus", 1)
        for step in (("preprocess", "--format", "csv", table), compute):
            subprocess.run([program, database, *map(str, step)], check=True, stdout=subprocess.DEVNULL)
        with closing(sqlite3.connect(database)) as connection:
            rows = connection.execute("select * from co_retweet_network where user_1 != user_2").fetchall()
    seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
    return {(str(one), str(other)): weight for one, other, weight in rows}, seconds


def planted_run(folder: Path, toolkit: str | None) -> None:
    truth = json.loads((folder / "truth.json").read_text())
    planted = {account for group in truth for account in group["accounts"]}
    start = time.process_time()
    with (folder / "events.jsonl").open("rb") as lines:
        alerts = detect(map(decode_event, lines))
    seconds, groups = time.process_time() - start, open_groups(alerts)
    flagged = {account for group in groups for account in group.accounts}
    print(f"{folder.name}: {len(groups)} groups, {f1(flagged, planted)}, {seconds:.1f} CPU s with decoding", flush=True)
    pushes = defaultdict(list)
    for group in truth:
        if first := next((alert for alert in alerts if len(set(alert.accounts) & set(group["accounts"])) > 2), None):
            pushes[group["tactic"]].append(len(first.pushes))
    if pushes:
        print("  pushes in the first alert:", ", ".join(f"{name} {median(seen):g}" for name, seen in pushes.items()))
    if toolkit:
        edges, theirs = toolkit_edges(toolkit, folder / "toolkit.csv", 600, 4)
        print(f"  toolkit, 600 s and weight 4: {f1({a for edge in edges for a in edge}, planted)}, {theirs:.1f} CPU s")
        print(f"  our CPU against its: {seconds / theirs:.2f}", flush=True)


def coortweet_run(path: Path, toolkit: str | None) -> None:
    with open_dump(path) as dump, tempfile.TemporaryDirectory() as folder:
        groups = open_groups(detect(dump.events()))
        print(f"{path.name}: {len(groups)} groups of {sum(len(group.accounts) for group in groups)} accounts")
        for group in sorted(groups, key=lambda group: -len(group.accounts))[:5]:
            print(" ", group.reason)
        if not toolkit:
            return
        table = Path(folder) / "toolkit.csv"
        with table.open("w", newline="") as file:
            rows = csv.writer(file)
            rows.writerow(
                ["message_id", "user_id", "username", "repost_id", "reply_id", "message", "timestamp", "urls"]
            )
            rows.writerows(
                (e.id, e.author, e.author, e.root, "", "", e.time, "") for e in dump.events() if e.kind is Kind.REPOST
            )
        for window, weight in ((60, 1), (60, 2), (600, 4)):
            theirs, _ = toolkit_edges(toolkit, table, window, weight)
            ours = {(a, b): w for a, b, w in co_repost_network(dump.cascades(), window, weight).edges(data="weight")}
            print(
                f"  {window} s, weight {weight}: {len(ours)} edges, the toolkit {len(theirs)}; equal: {ours == theirs}"
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="*", type=Path)
    parser.add_argument("--toolkit", help="The toolkit's compute_networks program.")
    parser.add_argument("--coortweet", type=Path, help="CooRTweet's Russian data, as a table.")
    args = parser.parse_args()
    gc.set_threshold(50_000)  # As scan and the workers do.
    for folder in args.folders:
        planted_run(folder, args.toolkit)
    if args.coortweet:
        coortweet_run(args.coortweet, args.toolkit)


if __name__ == "__main__":
    main()
