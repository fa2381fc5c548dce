"""Runs the embedded driver over a finished dump, into a result folder."""

from collections import Counter
from collections.abc import Callable, Iterable

from detector.alerts import CascadeAlert, CoordinationAlert, State
from detector.events import Event
from detector.snapshots import Deletion, Snapshot
from detector.verdicts import Judge, Label, Verdict
from streams.embedded import Pipeline
from streams.erasure import scrub_folder
from streams.results import Record, ResultFolder, read_records

BATCH = 512  # Snapshots judged together, so that a budget can go to those that need it most.
MAX_CAVEATS = 5
_PROGRESS_EVENTS = 4_096

Progress = Callable[[str, int, int | None], None]  # A step's name, how much of it is done, and its total.


class Tally:
    """What a run's summary counts."""

    def __init__(self) -> None:
        names = ("snapshots", "verdicts", *map(str, Label), "llm_calls", "llm_failures", "llm_tokens")
        self._counts = Counter(dict.fromkeys(names, 0))
        self._open: dict[type, set[str]] = {CascadeAlert: set(), CoordinationAlert: set()}
        self._caveats: Counter[str] = Counter()
        self.versions: dict[str, str] = {}

    def add(self, record: Record) -> None:
        if isinstance(record, Snapshot):
            self._counts["snapshots"] += 1
        elif isinstance(record, Verdict):
            usage = record.usage
            self._counts.update(("verdicts", str(record.label)))
            if usage.calls:
                tokens = usage.prompt_tokens + usage.completion_tokens
                self._counts.update(llm_calls=usage.calls, llm_failures=usage.failures, llm_tokens=tokens)
            if record.caveat and (record.caveat in self._caveats or len(self._caveats) < 1_000):
                self._caveats[record.caveat] += 1
            self.versions |= record.versions
        elif isinstance(record, CascadeAlert | CoordinationAlert):
            ids = self._open[type(record)]
            (ids.add if record.state is State.OPEN else ids.discard)(record.id)

    def counts(self) -> dict[str, int]:
        return {**self._counts, "alerts": len(self._open[CascadeAlert]), "groups": len(self._open[CoordinationAlert])}

    def caveats(self) -> tuple[str, ...]:
        total = self._counts["verdicts"]
        return tuple(f"{n:,} of {total:,} verdicts: {caveat}" for caveat, n in self._caveats.most_common(MAX_CAVEATS))


def scan_events(
    events: Iterable[Event],
    count: int,
    open_pipeline: Callable[[Callable[[Record], None]], Pipeline],
    judge: Judge,
    results: ResultFolder,
    progress: Progress,
) -> Tally:
    """`events` come in time order, about `count` of them, so each one's time can be trusted as the clock."""
    tally = Tally()
    unjudged: list[Snapshot] = []

    def publish(record: Record) -> None:
        results.write(record)
        tally.add(record)
        if isinstance(record, Snapshot):
            unjudged.append(record)
            if len(unjudged) >= BATCH:
                judge_batch(len(pipeline.grower.open) + results.written[Snapshot] * max(count - seen, 0) // (seen or 1))

    def judge_batch(waiting: int) -> None:
        for snapshot, verdict in zip(unjudged, judge.judge(unjudged, waiting), strict=True):
            pipeline.conclude(snapshot, verdict)
            progress("Judging", results.written[Verdict], results.written[Snapshot])
        unjudged.clear()

    pipeline, seen = open_pipeline(publish), 0
    try:
        for seen, event in enumerate(events, 1):
            pipeline.advance(event.time)
            pipeline.add(event)
            if seen % _PROGRESS_EVENTS == 0:
                progress("Growing trees", seen, count)
        pipeline.finish()
        progress("Growing trees", count, count)
        if unjudged:
            progress("Judging", results.written[Verdict], results.written[Snapshot])
            judge_batch(waiting=0)
    finally:
        results.flush()
        deletions = read_records(results.path / "deletions.jsonl", Deletion)
        scrub_folder(results.path, {deletion.event for deletion in deletions})
    return tally
