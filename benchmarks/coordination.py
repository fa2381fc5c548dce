"""The coordination detector on real campaigns and synthetic crowds, beside coordination-network-toolkit.

    python -m benchmarks.coordination crowds [--seeds 1 2 3 4 5]
    python -m benchmarks.coordination planted TWITTER15_FOLDER [--seeds 11] [--toolkit COMPUTE_NETWORKS]
    python -m benchmarks.coordination dumps FILE... [--toolkit COMPUTE_NETWORKS] [--groups]
    python -m benchmarks.coordination ranks FILE
    python -m benchmarks.coordination held-out FILE...
    python -m benchmarks.coordination cost FILE|big_botnet... [--toolkit COMPUTE_NETWORKS]

An account counts once any lead has named it. A dump NAME.* may have a NAME.truth.csv beside it, with the columns
`account` and `label` (1 for the campaign). `held-out` gives each dump's result with the parameters that the others
pick. There a dump without labels counts as all campaign, or as a control if its name has "scattered" in it.
"""

import argparse
import csv
import gc
import random
import resource
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import NamedTuple
from zlib import crc32

from msgspec.structs import force_setattr
from sklearn.metrics import average_precision_score

from benchmarks import crowds
from benchmarks.coordination_peers import rankings
from benchmarks.planting import planted
from detector.coordination.actions import actions_of
from detector.coordination.detection import detect
from detector.coordination.groups import Grouping
from detector.coordination.model import MODEL
from detector.coordination.options import CoordinationOptions
from detector.coordination.targets import Targets
from detector.records.alerts import CoordinationAlert, Partners, State
from detector.records.base import encode
from detector.records.events import Event, Kind, encode_event
from streams.readers.dump import open_dump
from tests.support import saved

WINDOWS = (60, 600)
WEIGHTS = (2, 3, 4, 6)
BATCHES = ((5, 15), (8, 8), (10, 30), (20, 5), (50, 15), (200, 10))  # Accounts and posts.
CHOICES = ((0.2, 1_800), (0.1, 1_800), (0.3, 1_800), (0.2, 900), (0.2, 3_600))  # The overlap and the usual gap.


class Found(NamedTuple):
    named: set[str]
    groups: list[CoordinationAlert]
    alert_bytes: int


def find(events: Iterable[Event]) -> Found:
    in_order = sorted(events, key=lambda event: event.time)
    latest: dict[str, CoordinationAlert] = {}
    named: set[str] = set()
    size = 0
    for record in detect(in_order):
        if isinstance(record, CoordinationAlert):
            latest[record.id], size = record, size + len(encode(record))
            named.update(record.accounts if record.lead else ())
    groups = sorted((alert for alert in latest.values() if alert.state is State.OPEN), key=lambda a: -a.priority)
    return Found(named, groups, size)


def score(named: set[str], truth: set[str] | None) -> str:
    if truth is None:
        return f"{len(named):,} accounts"
    hits = len(named & truth)
    return f"{hits:,} of {len(truth):,} and {len(named) - hits:,} others, F1 {f1(named, truth):.3f}"


def f1(named: set[str], truth: set[str]) -> float:
    return 2 * len(named & truth) / max(len(named) + len(truth), 1)


def cpu_of(*command: object) -> float:
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    subprocess.run(list(map(str, command)), check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def toolkit(program: str, events: Sequence[Event], window: int) -> tuple[list[tuple[str, str, int]], float]:
    """Its co-retweet edges of weight 2 or more, and its CPU seconds with loading."""
    with tempfile.TemporaryDirectory() as folder:
        table, database = Path(folder) / "events.csv", f"{folder}/toolkit.db"
        with table.open("w", newline="") as file:
            rows = csv.writer(file)
            rows.writerow(
                ("message_id", "user_id", "username", "repost_id", "reply_id", "message", "timestamp", "urls")
            )
            reposts = (event for event in events if event.kind is Kind.REPOST)
            rows.writerows((e.id, e.author, e.author, e.root, "", "", e.time, "") for e in reposts)
        seconds = cpu_of(program, database, "preprocess", "--format", "csv", table)
        settings = ("--time_window", window, "--min_edge_weight", min(WEIGHTS), "--n_cpus", 1)
        seconds += cpu_of(program, database, "compute", "co_retweet", *settings)
        with closing(sqlite3.connect(database)) as connection:
            edges = connection.execute("select * from co_retweet_network where user_1 != user_2").fetchall()
    return [(str(one), str(other), weight) for one, other, weight in edges], seconds


def compare(program: str | None, events: Sequence[Event], truth: set[str] | None) -> None:
    for window in WINDOWS if program and any(event.kind is Kind.REPOST for event in events) else ():
        edges, seconds = toolkit(str(program), events, window)
        for least in WEIGHTS:
            named = {account for *pair, weight in edges if weight >= least for account in pair}
            print(f"  toolkit, {window} s, weight {least}: {score(named, truth)}; {seconds:.1f} CPU s", flush=True)


def run_crowds(seeds: list[int]) -> None:
    scenarios: dict[str, crowds.Scenario] = {one.__name__: one for one in crowds.ORDINARY + crowds.CAMPAIGNS}
    scenarios |= {f"batch of {a} accounts, {p} posts": partial(crowds.batch, accounts=a, posts=p) for a, p in BATCHES}
    for name, scenario in scenarios.items():
        for bare in (False, True) if scenario in (crowds.hub_on_x, crowds.thread, crowds.fans) else (False,):
            results = []
            for seed in seeds:
                events = list(scenario(random.Random(seed)))
                named, crew = find(crowds.without_posts(events) if bare else events).named, crowds.crew_of(events)
                results.append(f"{len(named & crew)}/{len(crew)}+{len(named - crew)}")
            print(f"{name}{' without posts' * bare} (found/crew+others): {' '.join(results)}", flush=True)


def run_planted(folder: Path, seeds: list[int], program: str | None) -> None:
    for seed in seeds:
        for shuffled in (True, False):
            events, truth = planted(folder, seed, shuffled)
            start = time.process_time()
            result = score(find(events).named, truth)
            background = "shuffled" if shuffled else "real"
            print(f"seed {seed}, {background}: {result}; {time.process_time() - start:.1f} CPU s", flush=True)
            compare(program, events, truth)


def read(path: Path) -> list[Event]:
    if path.name == "big_botnet":
        return sorted(crowds.big_botnet(random.Random(1)), key=lambda event: event.time)
    with open_dump(path) as dump:
        return list(dump.events())


def truth_of(path: Path, events: list[Event]) -> set[str] | None:
    """Without labels, a dump that is mostly deletions is scored on the accounts that delete five times or more."""
    labels = path.with_name(f"{path.name.partition('.')[0]}.truth.csv")
    if labels.exists():
        with labels.open() as file:
            return {row["account"] for row in csv.DictReader(file) if row["label"] == "1"}
    deletions = Counter(event.author for event in events if event.kind is Kind.DELETE)
    return {a for a, count in deletions.items() if count >= 5} if deletions.total() > len(events) / 2 else None


def run_dumps(paths: list[Path], program: str | None, groups: bool) -> None:
    for path in paths:
        events = read(path)
        found, truth = find(events), truth_of(path, events)
        patterns = dict(Counter(str(group.pattern) for group in found.groups))
        print(f"{path.name}: {score(found.named, truth)}; {patterns}; {found.alert_bytes / 1e6:.1f} MB of alerts")
        for group in found.groups if groups else ():
            print(f"  {group.priority:.2f} {group.reason} {list(group.handles.values())[:5]}")
        compare(program, events, truth)


def run_ranks(path: Path) -> None:
    events = read(path)
    truth, accounts = truth_of(path, events) or set(), sorted({event.author for event in events})
    ours = {record.id: record.margin for record in detect(events) if isinstance(record, Partners)}
    for name, setting, scores in (("turfwatch", "margin", ours), *rankings(events)):
        last = min(scores.values(), default=0) - 1
        precision = average_precision_score([a in truth for a in accounts], [scores.get(a, last) for a in accounts])
        print(f"{name}, {setting}: average precision {precision:.3f}")


def run_held_out(paths: list[Path]) -> None:
    """A choice's merit on a dump is its F1, or on a control the share of accounts that it spares."""
    merits: dict[Path, list[tuple[float, str]]] = {}
    for path in paths:
        events = read(path)
        truth, everyone = truth_of(path, events), {event.author for event in events}
        for overlap, gap in CHOICES:
            force_setattr(MODEL, "overlap", overlap)
            force_setattr(MODEL, "usual_gap_seconds", gap)
            named = find(events).named
            merit = 1 - len(named) / len(everyone) if "scattered" in path.name else f1(named, truth or everyone)
            merits.setdefault(path, []).append((merit, score(named, truth)))
            print(f"{path.name}, overlap {overlap}, gap {gap}: {score(named, truth)}", flush=True)
    for path in paths:
        best = max(range(len(CHOICES)), key=lambda n: sum(merits[other][n][0] for other in paths if other != path))
        print(f"{path.name}, with the {CHOICES[best]} that the others pick: {merits[path][best][1]}")


def sharded(events: list[Event], shards: list[Targets], grouping: Grouping) -> Iterator[float]:
    """Run the stages as on Kafka, and give the CPU seconds of each call to the last."""
    for event in [*events, None]:
        now = event.time if event else float("inf")
        if now > min(shard.next_time for shard in shards) or event is None:
            for batch in [batch for shard in shards for batch in shard.on_time(now)]:
                grouping.on_item(batch)
            while grouping.next_time < now:
                start = time.process_time()
                list(grouping.on_time(grouping.next_time))
                yield time.process_time() - start
        for action in actions_of(event) if event else ():
            for batch in shards[crc32(action.key.encode()) % len(shards)].on_item(action):
                grouping.on_item(batch)


def run_cost(paths: list[Path], program: str | None) -> None:
    for path in paths:
        events = read(path)
        with tempfile.TemporaryDirectory() as folder:
            if not path.exists():
                (path := Path(folder) / path.name).write_bytes(b"\n".join(map(encode_event, events)))
            convert = cpu_of(sys.executable, "-m", "turfwatch", "convert", path)
        start = time.process_time()
        for record in detect(events):
            encode(record)
        ours = time.process_time() - start
        line = f"{path.name}: {ours:.1f} CPU s, {ours / convert:.1f} times convert"
        if program and any(event.kind is Kind.REPOST for event in events) and path.name != "big_botnet":
            line += f", {ours / toolkit(program, events, 60)[1]:.2f} times the toolkit at 60 s"
        shards, grouping = [Targets(CoordinationOptions()) for _ in range(4)], Grouping(CoordinationOptions())
        longest = max(sharded(events, shards, grouping))
        sizes = [len(saved(operator)) for operator in (*shards, grouping)]
        shares = " ".join(f"{size / sum(sizes):.0%}" for size in sizes)
        print(f"{line}; longest tick {longest:.2f} s")
        print(f"  {sum(sizes) / 1e6:.0f} MB stored, by four shards and the grouping: {shares}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("what", choices=("crowds", "planted", "dumps", "ranks", "held-out", "cost"))
    parser.add_argument("paths", nargs="*", type=Path)
    parser.add_argument("--seeds", nargs="+", type=int, default=[1, 2, 3, 4, 5])
    parser.add_argument("--toolkit", help="The toolkit's compute_networks program.")
    parser.add_argument("--groups", action="store_true", help="List the groups.")
    args = parser.parse_args()
    gc.set_threshold(50_000)  # As scan and the workers do.
    if args.what == "crowds":
        run_crowds(args.seeds)
    elif args.what == "planted":
        run_planted(args.paths[0], args.seeds, args.toolkit)
    elif args.what == "dumps":
        run_dumps(args.paths, args.toolkit, args.groups)
    elif args.what == "ranks":
        run_ranks(args.paths[0])
    elif args.what == "held-out":
        run_held_out(args.paths)
    else:
        run_cost(args.paths, args.toolkit)


if __name__ == "__main__":
    main()
