"""Runs the flow's steps over a folder's store, for a scan, a watch or a console.

Most steps take each record as it comes. A step that waits for a model can run *apart*: its items wait in the store,
and `work` takes them a batch at a time. State is committed together with the outputs that led to it.
"""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from sqlite3 import Connection
from statistics import median
from threading import RLock
from typing import Any

from detector.flow.operator import Operator
from detector.flow.topology import CLAIMS, FlowOptions, Step, open_operators
from detector.records.events import Event, Rejected
from storage.sqlite import as_json, transaction
from streams.local.flow import LocalFlow
from streams.store import intake, state
from streams.store.database import note, noted
from streams.store.tables import StoreTables

BATCH = 512  # A budget goes to those in a batch that need it most.
# The notes that hold the number of the last correction in the saved state, and in what followed the end of the input.
CORRECTED, CORRECTED_SINCE = "corrected", "corrected since the end"


def open_steps(db: Connection, options: FlowOptions) -> dict[Step, Operator]:
    """As they were saved. Call it in a transaction."""
    operators = open_operators(options, partial(_tables_of, db))
    state.restore(db, operators)
    return operators


def _tables_of(db: Connection, step: str) -> StoreTables:
    return StoreTables(db, f"{step}/")


def reopen(db: Connection) -> None:
    """More input has come after all: forget the state that followed its end."""
    state.take_back(db)
    note(db, CORRECTED_SINCE, 0)


def correct_ended(db: Connection, options: FlowOptions) -> None:
    """Give the claims step the corrections that it has not had, where no run is writing."""
    if not (operator := CLAIMS.open(replace(options, tables=_tables_of(db, CLAIMS.name)))):
        return
    with transaction(db):
        state.restore(db, {CLAIMS: operator})
    runner = Runner(db, {CLAIMS: operator})
    last = runner.correct(last_correction(db))
    runner.flow.finish()
    with runner.writing(), state.past_the_end(db):
        operator.save()
        note(db, CORRECTED_SINCE, last)


def last_correction(db: Connection) -> int:
    return max(noted(db, CORRECTED, 0), noted(db, CORRECTED_SINCE, 0))


class Runner:
    """Threads can share it, one for each step that runs apart and one for all the others.

    `on_output` is shown every output, published or not. With `spooled`, items wait whole in a temporary file: so a
    scan's judge reads posts that were deleted later, though their words are never written to the folder.
    """

    def __init__(
        self,
        db: Connection,
        operators: Mapping[Step, Operator],
        apart: Collection[Step] = (),
        on_output: Callable[[Any], None] = lambda output: None,
        spooled: bool = False,
    ) -> None:
        if spooled:
            state.spool(db, apart)
        self.db, self.operators, self.lock = db, operators, RLock()
        self.backlogs = {step: state.backlog(db, step) for step in apart}
        self._on_output, self._spooled = on_output, spooled
        self._unwritten: list[Any] = []
        self._unqueued: list[tuple[Step, Any]] = []
        self._clocks = {step: noted(db, f"time of {step.name}", 0.0) for step in apart}
        queues = {step: partial(self._queue, step) for step in apart}
        self.flow = LocalFlow({s: op for s, op in operators.items() if s not in apart}, self._publish, queues)
        self._flows = {step: LocalFlow({step: operators[step]}, self._publish, queues) for step in apart}

    def correct(self, after: int) -> int:
        """Feed in the analysts' corrections that come after this number, and give the last one's."""
        corrections = state.corrections(self.db, after) if CLAIMS in self.operators else {}
        for correction in corrections.values():
            self.flow.feed(correction)
        return max(corrections, default=after)

    @contextmanager
    def writing(self, incoming: Sequence[Event | Rejected] = ()) -> Iterator[None]:
        """One transaction, which begins by storing these records for `flow`, and ends by storing all outputs."""
        with self.lock, transaction(self.db):
            intake.take(self.db, incoming)
            yield
            written, self._unwritten = self._unwritten, []
            waiting, self._unqueued = self._unqueued, []
            seqs = intake.take(self.db, written)
            for step, item in waiting:
                state.enqueue(self.db, step, item, {} if self._spooled else seqs)
                self.backlogs[step] += type(item) is step.log

    def work(self, step: Step, now: float, save: bool = False, most: int = BATCH) -> int:
        """Give a step that runs apart its next batch, and say how large that was.

        The records of its log are complete up to the time `now`. All else that waits for it goes first.
        """
        operator, flow = self.operators[step], self._flows[step]
        with self.lock:
            others = sorted(item for kind in step.items for item in state.queued(self.db, step, kind))
            batch = state.queued(self.db, step, state.LOG, 0 if operator.full else most)
            operator.waiting = self.backlogs[step] - len(batch)
        for _, item in others + batch:
            flow.emit(operator.on_item(item))
        if operator.waiting and not step.wall_clock:  # The clock is ahead of these, and one may be dated anything.
            now = min(now, median([event.time for _, event in batch] or [0]))
        if most:
            self._clocks[step] = max(self._clocks[step], now)
            flow.advance(self._clocks[step])
        if others or batch or self._unwritten or not most:
            with self.writing():
                if save:
                    operator.save()
                note(self.db, f"time of {step.name}", self._clocks[step])
                taken = as_json([seq for seq, _ in others + batch])
                self.db.execute("DELETE FROM queue WHERE seq IN (SELECT value FROM json_each(?))", (taken,))
                self.backlogs[step] -= len(batch)
        return len(batch)

    def finish(self, step: Step) -> None:
        """No more will come for a step that runs apart."""
        self._flows[step].finish()
        with self.writing():
            pass

    def _publish(self, output: Any) -> None:
        with self.lock:
            self._unwritten.append(output)
            self._on_output(output)

    def _queue(self, step: Step, item: Any) -> tuple[()]:
        with self.lock:
            self._unqueued.append((step, item))
        return ()
