"""The library on disk: one SQLite file in its folder, holding JSON and plain arrays and nothing that can run.

Every change is one transaction, so a reader sees the examples and the model that was fitted on them, old or new.
"""

import sqlite3
from collections.abc import Collection, Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np
from filelock import FileLock

from detector.errors import TurfwatchError
from detector.examples import Labelled
from detector.records import encode
from index.encoder import Vectors

FORMAT = 1
FILE = "library.sqlite"

_TABLES = """
CREATE TABLE about (encoder TEXT NOT NULL, version TEXT NOT NULL);
CREATE TABLE quick (model BLOB NOT NULL);
CREATE TABLE examples (key TEXT PRIMARY KEY, analyst INTEGER NOT NULL, vector BLOB NOT NULL, cascade BLOB NOT NULL);
"""
_decode = msgspec.json.Decoder(Labelled).decode


class Entry(NamedTuple):
    key: str  # Changes whenever the entry does.
    analyst: bool  # An analyst's label covers any other entry of its cascade, until it is undone.
    vector: Vectors  # Of the post's text.
    labelled: Labelled


class Contents(NamedTuple):
    encoder: str
    version: str
    entries: dict[str, Entry]
    quick: bytes


class Store:
    def __init__(self, folder: Path) -> None:
        self.path = folder.absolute() / FILE

    def lock(self) -> FileLock:
        """Writers take turns, so that none fits a model on examples that another is changing."""
        return FileLock(self.path.with_suffix(".lock"))

    def about(self) -> tuple[str, str]:
        """The encoder and the version."""
        with self._transaction() as db:
            encoder, version = db.execute("SELECT encoder, version FROM about").fetchone()
        return encoder, version

    def read(self, encoder: str, known: dict[str, Entry]) -> Contents:
        """Entries in `known` are not read again."""
        with self._transaction() as db:
            stored, version = db.execute("SELECT encoder, version FROM about").fetchone()
            if stored != encoder:
                raise TurfwatchError(f"the library {self.path} was built with the encoder {stored}, not {encoder}")
            entries = {}
            for (key,) in db.execute("SELECT key FROM examples").fetchall():
                if key in known:
                    entries[key] = known[key]
                    continue
                row = db.execute("SELECT analyst, vector, cascade FROM examples WHERE key = ?", [key]).fetchone()
                entries[key] = Entry(key, bool(row[0]), np.frombuffer(row[1], "<f4"), _decode(row[2]))
            return Contents(stored, version, entries, db.execute("SELECT model FROM quick").fetchone()[0])

    def create(self, contents: Contents) -> None:
        """Replace whatever library is there, in one step."""
        self.path.parent.mkdir(parents=True, exist_ok=True)
        draft = self.path.with_suffix(".part")
        with self.lock():
            draft.unlink(missing_ok=True)
            try:
                with closing(sqlite3.connect(draft)) as db, db:
                    db.executescript(f"PRAGMA journal_mode = OFF; PRAGMA user_version = {FORMAT}; {_TABLES}")
                    _write(db, contents, contents.entries.values())
                # A journal that a killed writer left belongs to the old file, and would be played into the new.
                self.path.with_name(f"{FILE}-journal").unlink(missing_ok=True)
                draft.replace(self.path)
            except sqlite3.Error as error:
                raise TurfwatchError(f"cannot write the library {self.path}: {error}") from None
            finally:
                draft.unlink(missing_ok=True)

    def update(self, contents: Contents, before: Collection[str]) -> None:
        """`before` has the keys that the file holds now. Call it under the lock."""
        with self._transaction() as db:
            db.execute("PRAGMA secure_delete = ON")  # A removed post's words leave the file too.
            gone = [[key] for key in before if key not in contents.entries]
            db.executemany("DELETE FROM examples WHERE key = ?", gone)
            _write(db, contents, (entry for key, entry in contents.entries.items() if key not in before))

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        if not self.path.is_file():
            raise TurfwatchError(f"there is no library in {self.path.parent}: make one with `turfwatch library build`")
        try:
            # Even a reader asks to write, where it may: it has to roll back what a killed writer left half done.
            with closing(sqlite3.connect(f"{self.path.as_uri()}?mode=rw", uri=True, timeout=60)) as db, db:
                db.execute("BEGIN")
                if (found := db.execute("PRAGMA user_version").fetchone()[0]) != FORMAT:
                    raise TurfwatchError(
                        f"the library {self.path} has format {found}, and this turfwatch reads format {FORMAT}: "
                        "upgrade turfwatch, or build the library again"
                    )
                yield db
        except (sqlite3.Error, ValueError, TypeError) as error:
            raise TurfwatchError(f"cannot use the library {self.path}: {error}") from None


def _write(db: sqlite3.Connection, contents: Contents, new: Iterable[Entry]) -> None:
    rows = ((entry.key, entry.analyst, entry.vector.astype("<f4").tobytes(), encode(entry.labelled)) for entry in new)
    db.executemany("INSERT INTO examples VALUES (?, ?, ?, ?)", rows)
    db.execute("DELETE FROM about")
    db.execute("INSERT INTO about VALUES (?, ?)", [contents.encoder, contents.version])
    db.execute("DELETE FROM quick")
    db.execute("INSERT INTO quick VALUES (?)", [contents.quick])
