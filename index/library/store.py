"""The library on disk: one SQLite file in its folder, holding JSON and plain arrays and nothing that can run.

Every change is one transaction. The quick model says which examples it was fitted on, so it may lag behind them.
"""

import sqlite3
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np
from filelock import FileLock

from detector.errors import TurfwatchError
from detector.records.base import encode
from detector.records.examples import Labelled
from detector.records.verdicts import Label
from index.encoder import Vectors
from storage.sqlite import Schema, connect, explained, transaction

FILE = "library.sqlite"

_TABLES = """
CREATE TABLE about (encoder TEXT NOT NULL, version TEXT NOT NULL);
CREATE TABLE quick (model BLOB NOT NULL);
CREATE TABLE examples (key TEXT PRIMARY KEY, analyst INTEGER NOT NULL, vector BLOB NOT NULL, cascade BLOB NOT NULL);
"""
SCHEMA = Schema("library", [_TABLES])
# Before the encoder's name. The first release embedded other words, and this keeps it from misreading the vectors.
_STATEMENTS = "statements:"
_decode = msgspec.json.Decoder(Labelled).decode


class Entry(NamedTuple):
    key: str  # Changes whenever the entry does.
    analyst: bool  # An analyst's label covers any other entry of its cascade, until it is undone.
    vector: Vectors  # Of the post's text.
    labelled: Labelled


class About(NamedTuple):
    encoder: str
    version: str  # Of the examples.
    fit: int  # Rises with each refit.
    statements: bool  # Whether its vectors are of `statement`, as claims' are, and not of `post_text`.


class Contents(NamedTuple):
    about: About
    entries: dict[str, Entry]
    quick: bytes


class Store:
    def __init__(self, folder: Path) -> None:
        self.path = folder.absolute() / FILE

    def lock(self) -> FileLock:
        """Held around every write, so that none goes into a file that a build is replacing."""
        return FileLock(self.path.with_suffix(".lock"))

    def about(self) -> About:
        with self._transaction() as db:
            return _about(db)

    def analyst_examples(self) -> list[Labelled]:
        with self._transaction() as db:
            return [_decode(row) for (row,) in db.execute("SELECT cascade FROM examples WHERE analyst")]

    def to_keep(self) -> list[Labelled]:
        """What a build must carry over. A file that cannot be read may hold the only copy of some, so that raises."""
        try:
            return self.analyst_examples() if self.path.exists() else []
        except TurfwatchError as error:
            advice = "It may hold analysts' labels, so it is not replaced: move it away, or choose another --out"
            raise TurfwatchError(f"{error}. {advice}") from None

    def analyst_labels(self) -> dict[str, Label]:
        return {cascade.id: cascade.label for cascade in self.analyst_examples()}

    def read(self, encoder: str, known: Mapping[str, Entry]) -> Contents:
        """Entries in `known` are not read again."""
        with self._transaction() as db:
            if (about := _about(db)).encoder != encoder:
                raise TurfwatchError(
                    f"the library {self.path} was built with the encoder {about.encoder}, not {encoder}"
                )
            entries = {}
            for (key,) in db.execute("SELECT key FROM examples").fetchall():
                if key in known:
                    entries[key] = known[key]
                    continue
                row = db.execute("SELECT analyst, vector, cascade FROM examples WHERE key = ?", [key]).fetchone()
                entries[key] = Entry(key, bool(row[0]), np.frombuffer(row[1], "<f4"), _decode(row[2]))
            return Contents(about, entries, db.execute("SELECT model FROM quick").fetchone()[0])

    def create(self, encoder: str, version: str, entries: Iterable[Entry], quick: bytes) -> None:
        """Replace whatever library is there, in one step."""
        draft = self.path.with_suffix(".part")
        draft.unlink(missing_ok=True)
        try:
            schema = SCHEMA._replace(pragmas="PRAGMA journal_mode = OFF")
            with explained(self.path, schema), closing(connect(draft, schema)) as db, transaction(db):
                db.execute("INSERT INTO about VALUES (?, ?)", [_STATEMENTS + encoder, version])
                db.execute("INSERT INTO quick VALUES (?)", [quick])
                _insert(db, entries)
            # A journal that a killed writer left belongs to the old file, and would be played into the new.
            self.path.with_name(f"{FILE}-journal").unlink(missing_ok=True)
            draft.replace(self.path)
        finally:
            draft.unlink(missing_ok=True)

    def update(self, version: str, entries: Mapping[str, Entry], before: Collection[str]) -> None:
        """`before` has the keys that the file holds now."""
        with self._transaction("IMMEDIATE") as db:
            db.executemany("DELETE FROM examples WHERE key = ?", [[key] for key in before if key not in entries])
            _insert(db, (entry for key, entry in entries.items() if key not in before))
            db.execute("UPDATE about SET version = ?", [version])

    def replace_model(self, quick: bytes) -> None:
        with self._transaction("IMMEDIATE") as db:
            db.execute("UPDATE quick SET rowid = rowid + 1, model = ?", [quick])

    @contextmanager
    def _transaction(self, mode: str = "DEFERRED") -> Iterator[sqlite3.Connection]:
        if not self.path.is_file():
            raise TurfwatchError(f"there is no library in {self.path.parent}: make one with `turfwatch library build`")
        try:
            with (
                closing(connect(self.path, SCHEMA, create=False)) as db,
                explained(self.path, SCHEMA),
                transaction(db, mode),
            ):
                yield db
        except (ValueError, TypeError) as error:
            raise TurfwatchError(f"cannot use the library {self.path}: {error}") from None


def _about(db: sqlite3.Connection) -> About:
    encoder, version, fit = db.execute("SELECT encoder, version, quick.rowid FROM about, quick").fetchone()
    return About(encoder.removeprefix(_STATEMENTS), version, fit, encoder.startswith(_STATEMENTS))


def _insert(db: sqlite3.Connection, entries: Iterable[Entry]) -> None:
    rows = ((one.key, one.analyst, one.vector.astype("<f4").tobytes(), encode(one.labelled)) for one in entries)
    db.executemany("INSERT INTO examples VALUES (?, ?, ?, ?)", rows)
