"""What both sources share: how they say whether they are alive."""

import time
from abc import ABC, abstractmethod
from pathlib import Path
from sqlite3 import Connection
from threading import Event, Lock
from typing import Literal

import msgspec

from detector.errors import TurfwatchError
from storage.sqlite import transaction
from streams.store.database import purge_log
from turfwatch.console.phrases import span
from turfwatch.console.store import histories

POLL_SECONDS = 0.5
QUIET_SECONDS = 300
_RETRY_SECONDS = 10


class Feed(msgspec.Struct, frozen=True):
    state: Literal["reading", "live", "quiet", "stopped", "finished", "waiting", "failed"]
    text: str
    caveats: tuple[str, ...] = ()
    gaps: tuple[str, ...] = ()  # Events that the watch lost, or is losing.


def heard(seconds_ago: float, noun: str) -> Feed:
    if seconds_ago > QUIET_SECONDS:
        return Feed("quiet", f"Quiet: no {noun} for {span(seconds_ago)}")
    return Feed("live", f"Live: last {noun} {span(max(round(seconds_ago), 0))} ago")


class Source(ABC):
    def __init__(self, name: str, store: Path) -> None:
        self.name, self.store = name, store
        self.caught_up = Event()
        self.problem: str | None = None  # Why it cannot be read just now.
        self.correction_problem: str | None = None
        self._correcting, self._retry_at = Lock(), 0.0
        self.skipped = 0
        self.skip_reason: str | None = None

    @abstractmethod
    def prepare(self, decisions: Path) -> None:
        """Make the store and the file of decisions, or upgrade them."""

    @abstractmethod
    def follow(self, db: Connection, stop: Event) -> None:
        """Keep the store's lists up to date until told to stop."""

    @abstractmethod
    def _correct(self, db: Connection) -> None:
        """See that the claims step gets the store's corrections."""

    @abstractmethod
    def feed(self) -> Feed: ...

    def correct(self, db: Connection, again: bool = True) -> None:
        """A failure keeps no results from arriving. Without `again`, it is tried anew only after a pause."""
        with self._correcting:
            if again or time.monotonic() > self._retry_at:
                try:
                    self._correct(db)
                    self.correction_problem = None
                except (TurfwatchError, OSError) as error:
                    self.correction_problem, self._retry_at = str(error), time.monotonic() + _RETRY_SECONDS

    def _settle(self, db: Connection) -> None:
        if not histories.is_settled(db):
            with transaction(db):
                histories.settle(db)
            purge_log(db)
