"""A running console: its store, and the threads that fill it and act on it."""

import logging
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from sqlite3 import Connection
from threading import Event, Thread

import msgspec
from filelock import Timeout

from detector.errors import TurfwatchError
from storage.sqlite import transaction
from turfwatch.console import lists, queries, triage
from turfwatch.console.cases import Case, Standing
from turfwatch.console.labels import Labeller
from turfwatch.console.phrases import counted
from turfwatch.console.sources.source import POLL_SECONDS, Feed, Source
from turfwatch.console.store import histories
from turfwatch.console.store.database import connect
from turfwatch.console.store.folder import console_lock
from turfwatch.console.webhook import Webhook

log = logging.getLogger(__name__)

RETRY_SECONDS = 5


class Status(msgspec.Struct, frozen=True):
    source: str
    feed: Feed
    counts: dict[Standing, int]
    library: str | None
    problems: list[str]
    claims: dict[Standing, int]


@dataclass
class Console:
    store: Path  # The file of decisions.
    source: Source
    labeller: Labeller | None = None
    webhook: Webhook | None = None
    _stop: Event = field(default_factory=Event)

    @contextmanager
    def running(self) -> Iterator[None]:
        self.source.prepare(self.store)
        locks = ExitStack()
        for path in (self.store, self.source.store):
            try:
                locks.enter_context(console_lock(path))
            except Timeout:
                locks.close()
                raise TurfwatchError(f"another console is using {path}") from None
        with self.writing():  # Which brings the lists up to date.
            pass
        self.correct()
        self._stop.clear()
        threads = [self._start(self.source, lambda db: self.source.follow(db, self._stop))]
        if labeller := self.labeller:
            threads.append(self._start(labeller, labeller.write_owed))
            Thread(target=self._tend, args=(labeller,), daemon=True).start()  # Abandoning it loses nothing.
        if webhook := self.webhook:
            # Half-way through old results, an alert may be open that a later record clears.
            threads.append(self._start(webhook, lambda db: self.source.caught_up.is_set() and webhook.send_owed(db)))
        try:
            yield
        finally:
            self._stop.set()
            self._write_last_labels()
            for thread in threads:
                thread.join(RETRY_SECONDS)
            locks.close()

    def _start(self, part: Source | Labeller | Webhook, work: Callable[[Connection], float | None]) -> Thread:
        """Do `work` again and again, waiting as long as it says. A failure is shown on every page, and retried."""

        def run() -> None:
            wait, logged = 0.0, None
            while not self._stop.wait(wait):
                try:
                    with self.connect() as db:
                        wait = work(db) or POLL_SECONDS
                except Exception as error:
                    wait, part.problem = RETRY_SECONDS, str(error) or type(error).__name__
                    if not isinstance(error, TurfwatchError | OSError | sqlite3.Error) and part.problem != logged:
                        log.exception("unexpected error")
                if part.problem and part.problem != logged:
                    log.warning("%s", " ".join(self._problems(self.webhook.problem if self.webhook else None)))
                logged = part.problem

        thread = Thread(target=run, daemon=True)
        thread.start()
        return thread

    def _tend(self, labeller: Labeller) -> None:
        """The library's slow work. What stops it also stops the labels, and is reported there."""
        while not self._stop.wait(2 * POLL_SECONDS):
            with suppress(TurfwatchError, OSError):
                labeller.warm_up()
                labeller.refit()

    def _write_last_labels(self) -> None:
        try:
            if self.labeller:
                with self.connect() as db:
                    self.labeller.write_owed(db)
        except (TurfwatchError, OSError, sqlite3.Error) as error:
            log.warning("any labels that are waiting go to the library at the next start: %s", error)

    def connect(self) -> AbstractContextManager[Connection]:
        return connect(self.store, self.source.store)

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        with self.connect() as db:
            if not histories.agree(db):
                with transaction(db):
                    histories.settle(db)
            with transaction(db, "DEFERRED"):
                yield db

    @contextmanager
    def writing(self) -> Iterator[Connection]:
        with self.connect() as db, transaction(db):
            histories.settle(db)
            yield db
            histories.settle(db)

    def case(self, id_: str) -> Case | None:
        with self.reading() as db:
            return queries.case(db, histories.present_id(db, id_))

    def act(self, id_: str, request: triage.Request) -> int:
        """Gives the action's number."""
        with self.writing() as db:
            if not (brief := queries.brief(db, histories.present_id(db, id_))):
                raise triage.Refused("A newer scan has just replaced this case.")
            number = triage.act(db, brief, request)
        self.correct()
        return number

    def correct(self) -> None:
        """Count the corrections now, if that can be done. If not, the source tries again and says why."""
        with self.connect() as db:
            self.source.correct(db)

    def status(self) -> Status:
        feed = self.source.feed()
        if self.source.problem:
            feed = Feed("failed", "The feed cannot be read")
        elif not self.source.caught_up.is_set():
            feed = msgspec.structs.replace(feed, state="reading", text="Reading earlier results")
        with self.reading() as db:
            alerts, claims = lists.counts(db, "alerts"), lists.counts(db, "claims")
            problems = self._problems(self.webhook.complaint(db) if self.webhook else None)
        library = self.labeller and self.labeller.find()
        return Status(self.source.name, feed, alerts, str(library) if library else None, problems, claims)

    def _problems(self, of_webhook: str | None) -> list[str]:
        parts = {
            "Results are not arriving": self.source.problem,
            "Corrections are waiting to be counted": self.source.correction_problem,
            "Labels are waiting for the library": self.labeller and self.labeller.problem,
            "Incidents are waiting for the webhook": of_webhook,
        }
        problems = [f"{what}: {problem}. Still trying." for what, problem in parts.items() if problem]
        if skipped := self.source.skipped:
            problems.append(f"{counted(skipped, 'record')} could not be read. The last, in {self.source.skip_reason}")
        return problems
