"""Opens the analysts' file with the store attached, so that one query can read both. Each thread has its own."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from sqlite3 import Connection
from typing import Any

import msgspec

from detector.errors import TurfwatchError
from detector.records.base import encode
from storage import sqlite
from streams.store import database as evidence
from turfwatch.migrations import consoles

STORE = "console.sqlite"
SCHEMA = sqlite.Schema(
    "console store", consoles.STEPS, application_id=int.from_bytes(b"turf"), pragmas="PRAGMA journal_mode = WAL;"
)


@contextmanager
def connect(path: Path | str, store: Path) -> Iterator[Connection]:
    """Both must exist. A string is one of SQLite's names for a scratch file."""
    with closing(sqlite.connect(path, SCHEMA, create=False)) as db:
        with sqlite.explained(store, evidence.SCHEMA):
            db.execute("ATTACH ? AS evidence", (f"{store.absolute().as_uri()}?mode=rw",))
            db.execute("PRAGMA evidence.cache_size = -32000")
            db.execute("PRAGMA evidence.synchronous = NORMAL")
        yield db


def create(path: Path, store: Path, on_topics: bool = False) -> None:
    """Make whichever is missing, and upgrade an older file of decisions."""
    sqlite.connect(store, evidence.SCHEMA).close()
    try:
        path.touch(mode=0o600)
        consoles.upgrade(path, SCHEMA, store, on_topics)
    except OSError as error:
        raise TurfwatchError(f"cannot open the store {path}: {error.strerror}; name another with --store") from None
    except TurfwatchError as error:
        raise TurfwatchError(f"{error}; name another with --store") from None


def remember(db: Connection, name: str, value: object) -> None:
    db.execute("INSERT OR REPLACE INTO positions VALUES (?, ?)", (name, encode(value)))


def recall(db: Connection, name: str, kind: Any = Any) -> Any:
    row = db.execute("SELECT position FROM positions WHERE name = ?", (name,)).fetchone()
    return msgspec.json.decode(row[0], type=kind) if row else None
