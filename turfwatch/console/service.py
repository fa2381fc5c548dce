"""A running console: its store, and the threads that fill it and act on it."""

import logging
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from sqlite3 import Connection
from threading import Event, Thread

import msgspec
from filelock import FileLock, Timeout

from detector.errors import TurfwatchError
from turfwatch.console import queries, triage
from turfwatch.console.cases import Action, Case, Standing
from turfwatch.console.labels import Labeller
from turfwatch.console.sources import POLL_SECONDS, Feed, Source
from turfwatch.console.store import connect, prepare, transaction
from turfwatch.console.webhook import Webhook
from turfwatch.console.wording import counted

log = logging.getLogger(__name__)

RETRY_SECONDS = 5


class Status(msgspec.Struct, frozen=True):
    source: str
    feed: Feed
    counts: dict[Standing, int]
    library: str | None
    problems: list[str]


@dataclass
class Console:
    store: Path
    source: Source
    labeller: Labeller | None = None
    webhook: Webhook | None = None
    _stop: Event = field(default_factory=Event)

    @contextmanager
    def running(self) -> Iterator[None]:
        prepare(self.store)
        lock = FileLock(f"{self.store}.lock", blocking=False)
        try:
            lock.acquire()
        except Timeout:
            raise TurfwatchError(f"another console is using {self.store}") from None
        threads = [self._start(self.source, lambda db: self.source.follow(db, self._stop))]
        if self.labeller:
            threads.append(self._start(self.labeller, self.labeller.write_owed))
        if webhook := self.webhook:
            # Half-way through old results, an alert may be open that a later record clears.
            threads.append(self._start(webhook, lambda db: self.source.caught_up.is_set() and webhook.send_owed(db)))
        try:
            yield
        finally:
            self._stop.set()
            for thread in threads:
                thread.join(RETRY_SECONDS)
            lock.release()

    def _start(self, part: Source | Labeller | Webhook, work: Callable[[Connection], float | None]) -> Thread:
        """Do `work` again and again, waiting as long as it says. A failure is shown on every page, and retried."""

        def run() -> None:
            wait, logged = 0.0, None
            while not self._stop.wait(wait):
                try:
                    with connect(self.store) as db:
                        wait = work(db) or POLL_SECONDS
                except Exception as error:
                    wait, part.problem = RETRY_SECONDS, str(error) or type(error).__name__
                    if not isinstance(error, TurfwatchError | OSError | sqlite3.Error) and part.problem != logged:
                        log.exception("unexpected error")
                if part.problem and part.problem != logged:
                    log.warning("%s", " ".join(self._problems()))
                logged = part.problem

        thread = Thread(target=run, daemon=True)
        thread.start()
        return thread

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        with connect(self.store) as db, transaction(db, "DEFERRED"):
            yield db

    def case(self, id_: str) -> Case | None:
        with self.reading() as db:
            return queries.case(db, id_)

    def act(self, id_: str, action: Action, note: str | None) -> None:
        with connect(self.store) as db, transaction(db):
            if brief := queries.brief(db, id_):
                triage.act(db, brief, action, note)

    def status(self) -> Status:
        feed = self.source.feed()
        if self.source.problem:
            feed = Feed("failed", "The feed cannot be read")
        elif not self.source.caught_up.is_set():
            feed = Feed("reading", "Reading earlier results")
        with self.reading() as db:
            counts = queries.counts(db)
        library = str(self.labeller.folder) if self.labeller else None
        return Status(self.source.name, feed, counts, library, self._problems())

    def _problems(self) -> list[str]:
        parts = {
            "Results are not arriving": self.source,
            "Labels are waiting for the library": self.labeller,
            "Incidents are waiting for the webhook": self.webhook,
        }
        problems = [f"{what}: {part.problem}. Still trying." for what, part in parts.items() if part and part.problem]
        if skipped := self.source.skipped:
            problems.append(f"{counted(skipped, 'record')} could not be read. The last, in {self.source.skip_reason}")
        return problems
