"""Opens a result folder as a page of the console sees it, with no server."""

import logging
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from sqlite3 import Connection

from filelock import FileLock, Timeout

from detector.errors import TurfwatchError
from storage.sqlite import explained, transaction
from streams.results import SUMMARY
from streams.store import database as evidence
from turfwatch.console.meanings import Meanings
from turfwatch.console.store import histories, list_rows
from turfwatch.console.store.database import STORE, connect, create
from turfwatch.migrations.folders import make_current

log = logging.getLogger(__name__)


def console_lock(path: Path) -> FileLock:
    """Held for as long as a console uses a store, or a file of decisions."""
    return FileLock(path.with_name(f".{path.name}.lock"), blocking=False)


def writable(folder: Path, decisions: Path | None) -> Path:
    """The console keeps its lists in the store. For a read-only folder it works on a copy, beside the decisions."""
    if not folder.is_dir() or os.access(folder, os.W_OK):
        return folder
    if decisions is None:
        raise TurfwatchError(f"cannot write in {folder}: name a file for the decisions elsewhere, with --store")
    copy = decisions.with_name(f"{decisions.name}.results")
    if not (copy / SUMMARY).exists() or (copy / SUMMARY).read_bytes() != (folder / SUMMARY).read_bytes():
        shutil.rmtree(copy, ignore_errors=True)
        shutil.copytree(folder, copy, copy_function=shutil.copyfile, ignore=shutil.ignore_patterns(f"{STORE}*"))
        copy.chmod(0o700)
    return copy


@contextmanager
def opened(folder: Path, store: Path | None = None) -> Iterator[Connection]:
    """`store` is the file of decisions, if that is not in the folder."""
    make_current(folder := writable(folder, store))
    decisions, path = store or folder / STORE, folder / evidence.STORE
    if not path.is_file():
        raise TurfwatchError(f"{folder} holds no results: name the --out of a scan, a watch or the demo")
    create(decisions, path)
    with connect(decisions, path) as db, explained(path, evidence.SCHEMA):
        try:
            if not histories.is_settled(db):
                with console_lock(path), transaction(db):
                    histories.settle(db)
        except Timeout:  # A console is running, and sees to it.
            pass
        with transaction(db, "DEFERRED"):
            yield db


@contextmanager
def listed_draft(draft: Path, earlier: Connection) -> Iterator[Connection]:
    """Works out a scan's lists, as they are before any decision. A case that was there `earlier` is not news."""
    with connect("file:", draft) as db:
        db.executescript("PRAGMA evidence.journal_mode = OFF; PRAGMA evidence.synchronous = OFF")
        with transaction(db):
            list_rows.catch_up(db)
            db.executemany(
                "UPDATE cases SET arrived = ?3 WHERE id = ?1 AND notable <= ?2 AND arrived != ?3",
                earlier.execute("SELECT id, notable, arrived FROM cases"),
            )
            db.execute("DELETE FROM notes WHERE name = 'settled'")
        yield db


def take_in_decisions(folder: Path) -> None:
    """Before a run, so that it has the corrections in the folder's file of decisions though no console has run."""
    try:
        if (folder / STORE).exists():
            create(folder / STORE, folder / evidence.STORE)
            with opened(folder):
                pass
    except TurfwatchError as error:
        log.warning("analysts' corrections are left for the console to count: %s", error)


def forget_deleted_meanings(folder: Path) -> None:
    """After a run, so that a deleted post's vector leaves the search by meaning though no console is running."""
    try:
        Meanings(folder / evidence.STORE).forget()
    except TurfwatchError as error:
        log.warning("deleted posts leave the search by meaning when it is next used: %s", error)
