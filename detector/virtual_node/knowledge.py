"""The knowledge base: users' notes, and what the LLM made of posts, in one SQLite file that processes can share.

A note stays until it is removed. Everything else is keyed by the content that it came from, so it is worked out once,
and is dropped when its post is seen to be deleted, when it is `KEEP_SECONDS` old, or when its shelf is full.
"""

import sqlite3
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from enum import StrEnum
from pathlib import Path
from threading import Lock
from typing import Any, NamedTuple

import msgspec

from detector.errors import TurfwatchError
from detector.records import stable_id

FILE = "knowledge.sqlite"
VERSION = 1
KEEP_SECONDS = 30 * 86_400
MAX_NOTES = 10_000
MAX_NOTE_CHARS = 1_000


class Shelf(StrEnum):
    BACKGROUNDS = "backgrounds"
    SCORES = "scores"


SHELF_ROWS = {Shelf.BACKGROUNDS: 200_000, Shelf.SCORES: 2_000_000}


class Entry(NamedTuple):
    key: str
    post: str  # The event that it was made from.
    value: str | float


class Note(msgspec.Struct, frozen=True):
    """Applies to one cascade, or to every root post that holds all of the terms."""

    id: str
    text: str
    cascade: str | None
    terms: tuple[str, ...]

    def applies_to(self, cascade: str, folded_text: str) -> bool:
        if self.cascade:
            return self.cascade == cascade
        return all(term in folded_text for term in self.terms)


class KnowledgeBase:
    def __init__(self, path: Path | None = None, clock: Callable[[], float] = time.time) -> None:
        """With no path it lasts as long as the process."""
        self._path, self._clock, self._lock = path, clock, Lock()
        try:
            self._db = sqlite3.connect(path or ":memory:", timeout=60, check_same_thread=False)
        except sqlite3.Error as error:
            raise self._unusable(error) from None
        with self._transaction() as db:
            (version,) = db.execute("PRAGMA user_version").fetchone()
            if version not in (0, VERSION):
                raise TurfwatchError(f"{path} has format {version}; this turfwatch reads format {VERSION}")
            db.execute("PRAGMA secure_delete = ON")
            if not version:
                db.executescript(_tables())
            self._expire(db)

    def get(self, shelf: Shelf, keys: Iterable[str]) -> dict[str, Any]:
        with self._transaction() as db:
            query = f"SELECT key, value FROM {shelf} WHERE key IN (SELECT value FROM json_each(?))"
            return dict(db.execute(query, [_as_json(keys)]))

    def put(self, shelf: Shelf, entries: Iterable[Entry]) -> None:
        now = self._clock()
        with self._transaction() as db:
            db.executemany(f"INSERT OR IGNORE INTO {shelf} VALUES (?, ?, ?, ?)", [(*entry, now) for entry in entries])
            db.execute(f"DELETE FROM {shelf} WHERE rowid <= (SELECT max(rowid) FROM {shelf}) - ?", [SHELF_ROWS[shelf]])
            self._expire(db)

    def forget(self, posts: Iterable[str]) -> None:
        """Drop whatever was made from these events."""
        ids = _as_json(posts)
        with self._transaction() as db:
            for shelf in Shelf:
                db.execute(f"DELETE FROM {shelf} WHERE post IN (SELECT value FROM json_each(?))", [ids])

    def notes(self) -> list[Note]:
        """The newest first."""
        with self._transaction() as db:
            rows = db.execute("SELECT note FROM notes ORDER BY rowid DESC").fetchall()
        return [msgspec.json.decode(row, type=Note) for (row,) in rows]

    def add_note(self, text: str, cascade: str | None = None, terms: Iterable[str] = ()) -> Note:
        text, wanted = " ".join(text.split()), tuple(term.strip().casefold() for term in terms if term.strip())
        if not 0 < len(text) <= MAX_NOTE_CHARS:
            raise TurfwatchError(f"a note has 1 to {MAX_NOTE_CHARS} characters; this one has {len(text)}")
        if bool(cascade) == bool(wanted):
            raise TurfwatchError("say what the note applies to with either --cascade or --about")
        note = Note(stable_id(text, cascade, wanted)[:8], text, cascade, wanted)
        with self._transaction() as db:
            if db.execute("SELECT count(*) FROM notes").fetchone()[0] >= MAX_NOTES:
                raise TurfwatchError(f"the knowledge base is at its limit of {MAX_NOTES} notes: remove some first")
            db.execute("INSERT OR REPLACE INTO notes VALUES (?, ?)", [note.id, msgspec.json.encode(note)])
        return note

    def remove_note(self, id_: str) -> None:
        with self._transaction() as db:
            if not db.execute("DELETE FROM notes WHERE id = ?", [id_]).rowcount:
                raise TurfwatchError(f"there is no note {id_!r}")

    def _expire(self, db: sqlite3.Connection) -> None:
        for shelf in Shelf:
            db.execute(f"DELETE FROM {shelf} WHERE written < ?", [self._clock() - KEEP_SECONDS])

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        try:
            with self._lock, self._db:
                yield self._db
        except sqlite3.Error as error:
            raise self._unusable(error) from None

    def _unusable(self, error: sqlite3.Error) -> TurfwatchError:
        return TurfwatchError(f"cannot use the knowledge base {self._path}: {error} (--knowledge names another file)")


def open_knowledge(library: Path, elsewhere: Path | None = None) -> KnowledgeBase:
    return KnowledgeBase(elsewhere or library / FILE)


def _tables() -> str:
    shelves = "".join(
        f"""CREATE TABLE IF NOT EXISTS {shelf} (key TEXT PRIMARY KEY, post TEXT, value, written REAL);
        CREATE INDEX IF NOT EXISTS {shelf}_post ON {shelf} (post);
        CREATE INDEX IF NOT EXISTS {shelf}_written ON {shelf} (written);"""
        for shelf in Shelf
    )
    notes = "CREATE TABLE IF NOT EXISTS notes (id TEXT PRIMARY KEY, note BLOB);"
    return f"BEGIN IMMEDIATE; {shelves} {notes} PRAGMA user_version = {VERSION}; COMMIT;"


def _as_json(items: Iterable[str]) -> str:
    """One parameter holds any number of items."""
    return msgspec.json.encode(list(items)).decode()
