"""Follows a result folder, which a watch adds to and a scan replaces."""

import time
from contextlib import closing, suppress
from datetime import UTC, datetime
from pathlib import Path
from sqlite3 import Connection
from threading import Event
from typing import Any

import msgspec
from msgspec.structs import replace

from detector.flow.topology import CLAIMS, FlowOptions
from storage.sqlite import column, connect, transaction
from streams.local.runner import correct_ended, last_correction
from streams.results import SUMMARY
from streams.store import files
from streams.store.database import SCHEMA, STORE, noted
from streams.store.folder import Busy, locked, was_interrupted
from turfwatch.console.phrases import moment, span
from turfwatch.console.sources.source import POLL_SECONDS, Feed, Source, heard
from turfwatch.console.store import list_rows
from turfwatch.console.store.database import create
from turfwatch.migrations.folders import make_current

_HEARTBEAT_SECONDS = 60


class _Heartbeat(msgspec.Struct):
    running: bool
    updated: datetime
    last_event: datetime | None = None
    disconnected_since: datetime | None = None
    trouble: str | None = None
    gaps: tuple[str, ...] = ()


class _Run(msgspec.Struct):
    caveats: tuple[str, ...] = ()
    settings: dict[str, object] = {}
    feed: _Heartbeat | None = None


class FolderSource(Source):
    def __init__(self, folder: Path, retention_seconds: float | None = None) -> None:
        super().__init__(str(folder), folder / STORE)
        self._folder, self._retention_seconds = folder, retention_seconds
        self._claims: tuple[dict[str, Any], FlowOptions] | None = None  # Kept, since they hold the models.

    def prepare(self, decisions: Path) -> None:
        make_current(self._folder)
        create(decisions, self.store)

    def library(self) -> Path | None:
        """The library that these results were judged with, if it is still there."""
        named = (self._run() or _Run()).settings.get("library")
        return Path(named) if isinstance(named, str) and Path(named).is_dir() else None

    def feed(self) -> Feed:
        if (run := self._run()) is None:
            running = was_interrupted(self._folder) or any(self._folder.glob("*.jsonl"))
            return Feed("reading", "A run has not finished") if running else Feed("waiting", "Waiting for results")
        gaps = run.feed.gaps if run.feed else ()
        if run.feed and run.feed.running and run.feed.disconnected_since and run.feed.trouble:
            gaps = (f"No events are arriving: {run.feed.trouble}", *gaps)
        caveats = tuple(caveat for caveat in run.caveats if caveat not in gaps)
        pulse = _pulse(run.feed) if run.feed else Feed("finished", "A finished scan")
        return replace(pulse, caveats=caveats, gaps=gaps)

    def _run(self) -> _Run | None:
        try:
            return msgspec.json.decode((self._folder / SUMMARY).read_bytes(), type=_Run)
        except (OSError, msgspec.DecodeError):
            return None

    def follow(self, db: Connection, stop: Event) -> None:
        while not stop.is_set():
            self._settle(db)
            if self._retention_seconds:
                list_rows.unlist(db, time.time() - self._retention_seconds)
            self.caught_up.set()
            self.correct(db, again=False)
            self.problem = None
            stop.wait(POLL_SECONDS)

    def _correct(self, db: Connection) -> None:
        """While a run holds the folder they are its business. Otherwise the console runs the claims step itself."""
        with suppress(Busy):
            if column(db, "SELECT coalesce(max(seq), 0) FROM corrections")[0] <= last_correction(db):
                return
            with locked(self._folder, wait_seconds=0), closing(connect(self.store, SCHEMA)) as store:
                if settings := noted(store, "settings"):
                    correct_ended(store, self._options(settings))
                    with transaction(store):
                        files.publish(store, self._folder)
            self._settle(db)

    def _options(self, settings: dict[str, Any]) -> FlowOptions:
        from turfwatch.assembly.flow import FlowSettings

        if not self._claims or self._claims[0] != settings:
            self._claims = settings, FlowSettings.for_claims(settings).options([CLAIMS])
        return self._claims[1]


def _pulse(beat: _Heartbeat) -> Feed:
    now = datetime.now(UTC)
    if not beat.running or (now - beat.updated).total_seconds() > _HEARTBEAT_SECONDS:
        return Feed("stopped", f"The watch stopped {span((now - beat.updated).total_seconds())} ago")
    if since := beat.disconnected_since:
        return Feed("failed", f"Disconnected since {moment(since)} ({span(round((now - since).total_seconds()))})")
    if beat.last_event is None:
        return Feed("quiet", "Watching: no event yet")
    return heard((now - beat.last_event).total_seconds(), "event")
