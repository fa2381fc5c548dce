"""The console's SQLite file. Each thread opens its own connection."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from sqlite3 import Connection

from detector.errors import TurfwatchError

VERSION = 1
_APPLICATION_ID = int.from_bytes(b"turf")


@contextmanager
def connect(path: Path | str) -> Iterator[Connection]:
    """A `Path` must exist. A string is one of SQLite's names for a scratch database."""
    name = f"{path.absolute().as_uri()}?mode=rw" if isinstance(path, Path) else path
    with closing(sqlite3.connect(name, timeout=60, isolation_level=None, uri=True)) as db:
        db.execute("PRAGMA secure_delete = ON")  # A deleted post's words must not linger in free pages.
        yield db


@contextmanager
def transaction(db: Connection, mode: str = "IMMEDIATE") -> Iterator[None]:
    """All or nothing. A DEFERRED one gives a reader one steady view while records arrive."""
    db.execute(f"BEGIN {mode}")
    with db:
        yield


def create_tables(db: Connection) -> None:
    tables = Path(__file__).with_name("schema.sql").read_text("utf-8")
    stamp = f"PRAGMA application_id = {_APPLICATION_ID}; PRAGMA user_version = {VERSION};"
    db.executescript(f"BEGIN IMMEDIATE; {tables} {stamp} COMMIT;")


def prepare(path: Path) -> None:
    """Make the store if it is missing, and refuse a file that is not one of this version."""
    try:
        path.touch(mode=0o600)
        with connect(path) as db:
            if not db.execute("SELECT 1 FROM sqlite_schema").fetchone():
                create_tables(db)
            if db.execute("PRAGMA application_id").fetchone() != (_APPLICATION_ID,):
                raise TurfwatchError(f"{path} is not a turfwatch console store: name another with --store")
            (version,) = db.execute("PRAGMA user_version").fetchone()
            if version != VERSION:
                raise TurfwatchError(
                    f"{path} is a store of version {version} and this turfwatch reads version {VERSION}: "
                    "upgrade turfwatch, or name another with --store"
                )
            db.execute("PRAGMA journal_mode = WAL")
    except (sqlite3.Error, OSError) as error:
        raise TurfwatchError(f"cannot open the store {path}: {error}; name another with --store") from None
