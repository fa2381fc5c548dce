"""Where the console's records come from: a result folder, or Kafka's topics.

A batch and the position after it are stored in one transaction, so a crash loses nothing and repeats nothing.
"""

import os
import time
import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterable
from contextlib import closing, nullcontext
from datetime import UTC, datetime
from pathlib import Path
from sqlite3 import Connection
from threading import Event
from typing import TYPE_CHECKING, BinaryIO, Literal

import msgspec

from detector.records import encode
from streams.results import SUMMARY
from turfwatch.console import intake
from turfwatch.console.store import transaction
from turfwatch.console.wording import span

if TYPE_CHECKING:
    from streams.kafka.cluster import Cluster
    from streams.kafka.reader import Stored

POLL_SECONDS = 0.5
QUIET_SECONDS = 300
KEEP_SECONDS = 30 * 86_400
_HEARTBEAT_SECONDS = 60
_BATCH_BYTES = 1 << 20
_TAIL_BYTES = 1_024


class Feed(msgspec.Struct, frozen=True):
    state: Literal["reading", "live", "quiet", "stopped", "finished", "waiting", "failed"]
    text: str
    caveats: tuple[str, ...] = ()


class Source(ABC):
    def __init__(self, name: str) -> None:
        self.name = name
        self.caught_up = Event()
        self.problem: str | None = None  # Why it cannot be read just now.
        self.skipped = 0
        self.skip_reason: str | None = None

    @abstractmethod
    def follow(self, db: Connection, stop: Event) -> None:
        """Keep the store up to date until told to stop."""

    @abstractmethod
    def feed(self) -> Feed: ...

    def _decode(self, stream: str, lines: Iterable[bytes]) -> list[intake.Record]:
        records = []
        for line in filter(bytes.strip, lines):
            try:
                records.append(intake.decode_record(stream, line))
            except ValueError as error:
                self.skipped += 1
                self.skip_reason = f"{stream}: {str(error)[:200]}"
        return records


def _save(db: Connection, name: str, position: object) -> None:
    db.execute("INSERT OR REPLACE INTO positions VALUES (?, ?)", (name, encode(position)))


def _purge_log(db: Connection) -> None:
    """The write-ahead log still holds the pages that an erased text was on."""
    db.execute("PRAGMA wal_checkpoint(TRUNCATE)")


def _since(seconds: float, noun: str) -> Feed:
    if seconds > QUIET_SECONDS:
        return Feed("quiet", f"Quiet: no {noun} for {span(seconds)}")
    return Feed("live", f"Live: last {noun} {span(max(round(seconds), 0))} ago")


class _Place(msgspec.Struct):
    """How far a file has been read. Its inode and the checksum of the last bytes read tell it from its successor."""

    reading: int = 0
    inode: int = 0
    offset: int = 0
    tail: int = 0


class _Heartbeat(msgspec.Struct):
    running: bool
    updated: datetime
    last_event: datetime | None = None


class _Summary(msgspec.Struct):
    caveats: tuple[str, ...] = ()
    settings: dict[str, object] = {}
    feed: _Heartbeat | None = None


class FolderSource(Source):
    def __init__(self, folder: Path) -> None:
        super().__init__(str(folder))
        self._folder = folder

    def library(self) -> Path | None:
        """The library that these results were judged with, if it is still there."""
        named = (self._summary() or _Summary()).settings.get("library")
        return Path(named) if isinstance(named, str) and Path(named).is_dir() else None

    def feed(self) -> Feed:
        summary = self._summary()
        if summary is None:
            running = any(self._folder.glob("*.jsonl"))
            return Feed("reading", "A run has not finished") if running else Feed("waiting", "Waiting for results")
        beat, now = summary.feed, datetime.now(UTC)
        if beat is None:
            feed = Feed("finished", "A finished scan")
        elif not beat.running or (now - beat.updated).total_seconds() > _HEARTBEAT_SECONDS:
            feed = Feed("stopped", f"The watch stopped {span((now - beat.updated).total_seconds())} ago")
        elif beat.last_event is None:
            feed = Feed("quiet", "Watching: no event yet")
        else:
            feed = _since((now - beat.last_event).total_seconds(), "event")
        return msgspec.structs.replace(feed, caveats=summary.caveats)

    def _summary(self) -> _Summary | None:
        try:
            return msgspec.json.decode((self._folder / SUMMARY).read_bytes(), type=_Summary)
        except (OSError, msgspec.DecodeError):
            return None

    def follow(self, db: Connection, stop: Event) -> None:
        # Each file is held open until its name has been opened again, so that no successor can be given its inode.
        files: dict[str, BinaryIO] = {}
        try:
            while not stop.is_set():
                # Batches take turns, so that a long file of snapshots does not keep the alerts waiting.
                behind = [self._step(db, stream, files) for stream in intake.DECODERS]
                self.problem = None
                if not any(behind):
                    self.caught_up.set()
                    stop.wait(POLL_SECONDS)
        finally:
            for file in files.values():
                file.close()

    def _step(self, db: Connection, stream: str, files: dict[str, BinaryIO]) -> bool:
        """Take one batch from a file, and say if there was one."""
        row = db.execute("SELECT position FROM positions WHERE name = ?", (stream,)).fetchone()
        saved = msgspec.json.decode(row[0], type=_Place) if row else _Place()
        place = self._find(stream, files, saved)
        lines = _read(files[stream], place) if stream in files else []
        records = self._decode(stream, lines)
        if lines or place is not saved:
            with transaction(db):
                intake.take(db, stream, records, place.reading)
                _save(db, stream, place)
        if not lines and intake.has_earlier_readings(db, stream, place.reading):
            with transaction(db):
                intake.drop_earlier_readings(db, stream, place.reading)
            _purge_log(db)
        if records and stream == "deletions":
            _purge_log(db)
        return bool(lines)

    def _find(self, stream: str, files: dict[str, BinaryIO], saved: _Place) -> _Place:
        """Where to go on: the saved place, or the start of a new reading if the file is another now."""
        with files.pop(stream, nullcontext()):
            try:
                file = files[stream] = (self._folder / f"{stream}.jsonl").open("rb")
            except FileNotFoundError:
                return _Place(saved.reading + 1) if saved.inode else saved
        inode = os.fstat(file.fileno()).st_ino
        same = (inode, _tail(file, saved.offset)) == (saved.inode, saved.tail)
        return saved if same else _Place(saved.reading + 1, inode)


def _read(file: BinaryIO, place: _Place) -> list[bytes]:
    """Whole lines only, since the last may still be being written. Moves `place` past them."""
    lines, start = [], place.offset
    file.seek(start)
    while place.offset - start < _BATCH_BYTES:
        line = file.readline(intake.MAX_RECORD_BYTES)
        if not line.endswith(b"\n") and len(line) < intake.MAX_RECORD_BYTES:
            break
        lines.append(line)
        place.offset += len(line)
    place.tail = _tail(file, place.offset)
    return lines


def _tail(file: BinaryIO, offset: int) -> int:
    file.seek(max(offset - _TAIL_BYTES, 0))
    return zlib.crc32(file.read(min(offset, _TAIL_BYTES)))


class TopicSource(Source):
    def __init__(self, cluster: "Cluster") -> None:
        super().__init__(f"{cluster}, topics {cluster.topic('*')}")
        self._cluster = cluster
        self._last_result: float | None = None

    def feed(self) -> Feed:
        if self._last_result is None:
            return Feed("quiet", "Connected: no new result yet")
        return _since(time.time() - self._last_result, "result")

    def follow(self, db: Connection, stop: Event) -> None:
        from streams.kafka.reader import read_topics

        name = self._cluster.topic("*")
        row = db.execute("SELECT position FROM positions WHERE name = ?", (name,)).fetchone()
        positions = {(kind, part): offset for kind, part, offset in msgspec.json.decode(row[0])} if row else {}
        # What was there already is read first and apart, since it is no sign that anything is running now.
        for live in (False, True):
            expired = -float("inf")
            with closing(read_topics(self._cluster, list(intake.DECODERS), positions, follow=live)) as batches:
                for batch in batches:
                    if stop.is_set():
                        return
                    self.problem = None
                    if batch:
                        positions |= {(stored.kind, stored.partition): stored.offset + 1 for stored in batch}
                        self._take(db, batch, name, [(*place, offset) for place, offset in positions.items()])
                        self._last_result = time.time() if live else self._last_result
                    if live and time.monotonic() - expired > 3_600:
                        expired = time.monotonic()
                        with transaction(db):
                            intake.expire(db, time.time() - KEEP_SECONDS)
            self.caught_up.set()

    def _take(self, db: Connection, batch: list["Stored"], name: str, positions: list[tuple[str, int, int]]) -> None:
        records = {kind: self._decode(kind, (s.value for s in batch if s.kind == kind)) for kind in intake.DECODERS}
        with transaction(db):
            for stream, decoded in records.items():
                intake.take(db, stream, decoded)
            _save(db, name, positions)
        if records["deletions"]:
            _purge_log(db)
