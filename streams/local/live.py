"""Runs the flow on a live feed, into a result folder, and goes on after a restart from the state that it saved.

A batch of events is one transaction, with its outputs and the state that follows. Each step that waits for a model runs
on a thread of its own, so that it never holds up the feed. After a crash it can put a few records out again, under
the same ids.
"""

import threading
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from sqlite3 import Connection
from typing import Any

from detector.flow.operator import Raised
from detector.flow.topology import FlowOptions, Step
from detector.records.events import Event, Rejected
from storage.sqlite import explained, transaction
from streams import metrics
from streams.local.runner import CORRECTED, Runner, open_steps, reopen
from streams.local.tally import Tally
from streams.results import Summary, write_summary
from streams.store import files, intake, retention, state
from streams.store.database import SCHEMA, STORE, note, noted, purge_log

CLOCK = "clock"  # The note that holds the feed's time.
POLL_SECONDS = 0.5


class LiveFlow:
    """Its methods can be called from any thread. `on_raised` hears once of each finding that deserves attention."""

    def __init__(
        self,
        options: FlowOptions,
        folder: Path,
        db: Connection,
        on_raised: Callable[[Any], None],
        retention_seconds: float | None = None,
    ) -> None:
        self._folder, self._db, self._on_raised = folder, db, on_raised
        self._tally, self._expiry = Tally.of_store(db), retention.Expiry(retention_seconds, folder)
        with transaction(db):
            reopen(db)
            operators = open_steps(db, options)
        slow = [step for step in operators if step.log]
        self._runner = Runner(db, operators, slow, self._note_output)
        self.backlogs = self._runner.backlogs
        self._clock: float = noted(db, CLOCK, 0.0)
        self._stopping = self._ending = self._failed = False
        self._errors: list[BaseException] = []
        self._publish()
        self._wakes = {step: threading.Event() for step in slow}
        self._threads = [
            threading.Thread(target=self._work, args=(step,), name=f"step {step.name}", daemon=True) for step in slow
        ]
        for thread in self._threads:
            thread.start()

    def write(self, records: Sequence[Event | Rejected], before: float, after: float) -> None:
        """The times are the feed's, before these records and after them."""
        runner = self._runner
        with runner.lock, explained(self._folder / STORE, SCHEMA):
            if self._failed:
                return
            self._failed = True  # Unless it gets through: the steps would be ahead of the store.
            with runner.writing(records):
                runner.flow.advance(max(before, self._clock))
                for record in records:
                    metrics.count(record)
                    runner.flow.feed(record)
                runner.flow.advance(clock := max(after, self._clock))
                note(self._db, CLOCK, clock)
                note(self._db, CORRECTED, runner.correct(noted(self._db, CORRECTED, 0)))
                self._save()
            self._clock, self._failed = clock, False
            self._publish()
        for wake in self._wakes.values():
            wake.set()

    def keep_house(self) -> None:
        """Raises the error that ended a thread."""
        with self._runner.lock, explained(self._folder / STORE, SCHEMA):
            if not self._ending:
                self.write((), 0, 0)
            if self._expiry.run(self._db):
                self._publish()
            purge_log(self._db)
        for error in self._errors:
            raise error
        for step, operator in self._runner.operators.items():
            metrics.gauge(step, [operator], self.backlogs.get(step, 0))

    def finish(self) -> None:
        """No more events will come. Close the cascades; each slow step then works through its backlog, and stops."""
        with self._runner.writing(), state.past_the_end(self._db):
            self._runner.flow.finish()
        self._ending = True

    @property
    def working(self) -> bool:
        return any(thread.is_alive() for thread in self._threads) or bool(self._errors)

    def stop(self, seconds: float) -> None:
        """Wait this long for each model. What is not finished is done by the next run."""
        self._stopping = True
        for wake, thread in zip(self._wakes.values(), self._threads, strict=True):
            wake.set()
            thread.join(seconds)
        with self._runner.writing():
            pass
        self._publish()

    def close(self) -> None:
        """Closes the store, between two uses of it by any thread that is left."""
        self._stopping = True
        with self._runner.lock:
            self._db.close()

    def counts(self) -> tuple[dict[str, int], tuple[str, ...], dict[str, str]]:
        """The summary's counts, caveats and versions."""
        with self._runner.lock:
            said = (remark for one in self._runner.operators.values() for remark in (one.trouble, *one.caveats()))
            self._tally.remarks = list(dict.fromkeys(filter(None, said)))
            return self._tally.counts(), self._tally.caveats(), dict(self._tally.versions)

    def summarise(self, summary: Summary) -> None:
        with self._runner.lock:
            note(self._db, "summary", summary)
        write_summary(self._folder, summary)

    def _save(self) -> None:
        for step, operator in self._runner.operators.items():
            if step not in self.backlogs:
                operator.save()

    def _publish(self) -> None:
        with self._runner.lock, transaction(self._db):
            files.publish(self._db, self._folder)

    def _note_output(self, output: Any) -> None:
        self._tally.add(output)
        metrics.count(output)
        if isinstance(output, Raised) and output.urgent:
            self._on_raised(intake.without_deleted(self._db, output.record))

    def _work(self, step: Step) -> None:
        runner, wake = self._runner, self._wakes[step]
        try:
            while not self._stopping:
                wake.clear()
                ending = self._ending
                done = runner.work(step, time.time() if step.wall_clock else self._clock, save=True)
                if ending and not self.backlogs[step]:
                    return runner.finish(step)
                if done:
                    self._publish()
                else:
                    wake.wait(POLL_SECONDS)
            runner.work(step, 0, save=True, most=0)  # So that no deletion waits for the next run.
        except BaseException as error:
            self._errors.append(error)
