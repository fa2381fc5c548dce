"""Carries analysts' labels into the library.

A decision is stored at once and its label follows, since a library takes seconds to refit. The store says which labels
are owed, so none is lost to a crash, and those given before there was a library go to the first one named.
"""

from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from sqlite3 import Connection
from typing import TYPE_CHECKING

from detector.verdicts import Label
from turfwatch.console.queries import records_of

if TYPE_CHECKING:
    from index.library import Library


def open_library(folder: Path) -> "Library":
    from index.library import Library

    return Library.open(folder)


class Labeller:
    def __init__(self, folder: Path, opener: Callable[[Path], "Library"] = open_library) -> None:
        self.folder = folder
        self.problem: str | None = None
        self._opener = opener

    @cached_property
    def _library(self) -> "Library":
        return self._opener(self.folder)

    def write_owed(self, db: Connection) -> None:
        owed = db.execute("SELECT cascade, label, version FROM labels WHERE written < version").fetchall()
        for cascade, label, version in owed:
            if snapshots := label and records_of(db, "snapshots", cascade):
                self._library.label(snapshots, Label(label))
            else:
                # With no snapshot to put in its place, a label that changed or lost a text must not stay as it was.
                self._library.unlabel(cascade)
            if snapshots or not label:
                db.execute("UPDATE labels SET written = ? WHERE cascade = ?", (version, cascade))
        self.problem = None
