"""Runs the flow over a finished dump, into a store.

The judge comes last, so it knows how many snapshots there are, and every group and fact check. State is saved just
before the end of the input closes everything. That is where a resumed scan goes on from.
"""

from collections.abc import Callable, Iterator, Mapping
from itertools import islice
from sqlite3 import Connection
from typing import Any

from detector.errors import TurfwatchError
from detector.flow.operator import Operator
from detector.flow.topology import CLAIMS, JUDGE, Step
from detector.records.events import Event
from detector.records.verdicts import Verdict
from streams.local.runner import CORRECTED, Runner, reopen
from streams.store import records, state
from streams.store.database import note, noted
from streams.store.tables import written_last

_BATCH_EVENTS = 2_048  # Texts are cheaper to embed by the thousand.
_BEFORE_THE_END = "last record before the end"

Progress = Callable[[str, int, int | None], None]  # A step's name, how much of it is done, and its total.


def scan_events(
    events: Iterator[Event], count: int, operators: Mapping[Step, Operator], db: Connection, progress: Progress
) -> None:
    """`events` come in time order, about `count` of them, so each one's time can be trusted as the clock."""
    judged = snapshots = 0

    def show(output: Any) -> None:
        nonlocal judged
        if isinstance(output, Verdict):
            progress("Judging", judged := judged + 1, snapshots)

    runner = Runner(db, operators, [JUDGE], show, spooled=True)
    with runner.writing():
        note(db, CORRECTED, runner.correct(noted(db, CORRECTED, 0)))
    runner.work(JUDGE, 0, most=0)
    with written_last(db):
        _feed(runner, events, count, progress)
        with runner.writing():
            for operator in operators.values():
                operator.save()
    note(db, _BEFORE_THE_END, db.execute("SELECT coalesce(max(seq), 0) FROM records").fetchone()[0])
    with runner.writing(), state.past_the_end(db):
        runner.flow.finish()
        if CLAIMS in operators:  # A console goes on from here, with its corrections.
            operators[CLAIMS].save()
    progress("Following events", count, count)
    snapshots = runner.backlogs[JUDGE]
    while runner.work(JUDGE, 0):
        pass


def _feed(runner: Runner, events: Iterator[Event], count: int, progress: Progress) -> None:
    now, seen = None, 0
    while batch := list(islice(events, _BATCH_EVENTS)):
        with runner.writing(batch):
            for event in batch:
                if event.time != now:
                    runner.flow.advance_if_due(now := event.time)
                runner.flow.feed(event)
            runner.flow.advance(batch[-1].time)
        for operator in runner.operators.values():
            if operator.trouble and operator.full:
                raise TurfwatchError(operator.trouble)
        runner.work(JUDGE, 0, most=0)
        progress("Following events", min(seen := seen + len(batch), count), count)


def take_back_the_end(db: Connection) -> None:
    """Put a scan's store as it was before the end of its input."""
    reopen(db)
    records.remove(db, "seq > ? AND stream != 'rejected'", (noted(db, _BEFORE_THE_END, 0),))
