"""Keeps the library in step with the analysts' labels.

A decision is stored at once and its label follows. The store says which labels are owed, so none is lost to a crash.
Whenever the library is another one or has changed, it is asked what it really holds, and what it lacks is owed again.
"""

from collections.abc import Callable, Sequence
from pathlib import Path
from sqlite3 import Connection
from threading import Lock
from typing import TYPE_CHECKING, NamedTuple

from detector.errors import TurfwatchError
from detector.records.snapshots import Snapshot
from detector.records.verdicts import Label
from index.library.store import Store
from storage.sqlite import transaction
from streams.store import records

if TYPE_CHECKING:
    from detector.judges.quick.reach import Accuracy
    from index.library.library import Library


class Progress(NamedTuple):
    """How far the analysts' labels have brought the judge."""

    wanted: int  # Further labels, before a library that has other examples is fitted on theirs.
    accuracy: "Accuracy | None"  # On their labels, held out. None until there are `fewest` of each.
    earned: bool
    fewest: int
    needed: float  # The accuracy's lower bound that earns it.

    @classmethod
    def of(cls, library: "Library") -> "Progress":
        from detector.judges.quick.reach import MIN_TESTED, NEEDED_ACCURACY

        model = library.quick
        reach = model.reach(later=True)
        earned = reach is not None and reach.least is not None
        return cls(model.labels_wanted, reach.accuracy if reach else None, earned, MIN_TESTED, NEEDED_ACCURACY)


def open_library(folder: Path) -> "Library":
    from index.library.library import Library

    library = Library.open(folder)
    library.encoder.encode([""])  # Loads the model now, so that the first label does not wait for it.
    return library


class Labeller:
    """`named` gives the library of the run, once it has started. With none, `own` is where the console makes one."""

    def __init__(
        self,
        named: Callable[[], Path | None],
        opener: Callable[[Path], "Library"] = open_library,
        own: Path | None = None,
    ) -> None:
        self._named, self._own = named, own
        self.progress: Progress | None = None
        self.problem: str | None = None
        self._opener = opener
        self._open: tuple[Path, Library] | None = None
        self._compared: tuple[Path, object] | None = None
        self._writing = Lock()

    def find(self) -> Path | None:
        return self._named() or (self._own if self._own and Store(self._own).path.exists() else None)

    def begin(self, sample: Sequence[Snapshot]) -> None:
        """Make the console's own library, empty, with the encoder that suits this sample of the stream."""
        from index.encoder import shared_encoder
        from index.library.library import Library, suited_encoder

        with self._writing:
            if self._own and not self.find():
                Library(shared_encoder(suited_encoder(sample))).save(self._own)

    def warm_up(self) -> None:
        with self._writing:
            if folder := self.find():
                self._library(folder)

    def write_owed(self, db: Connection) -> None:
        with self._writing:
            if folder := self.find():
                try:
                    self._compare(db, folder)
                    self._write(db, folder)
                except TurfwatchError:
                    self._open = self._compared = None  # It may have been built again with another encoder.
                    raise
            self.problem = None

    def refit(self) -> None:
        """It is slow, so it waits until enough labels have come, and holds none of them up."""
        if opened := self._open:
            if opened[1].refit_due:
                opened[1].refit()
            self.progress = Progress.of(opened[1])

    def _library(self, folder: Path) -> "Library":
        if not self._open or self._open[0] != folder:
            self._open = folder, self._opener(folder)
        return self._open[1]

    def _compare(self, db: Connection, folder: Path) -> None:
        store = Store(folder)
        if (state := (folder, store.about())) == self._compared:
            return
        held, first_look = store.analyst_labels(), not self._compared or self._compared[0] != folder
        with transaction(db):
            written = db.execute("SELECT cascade, label FROM labels WHERE written = version").fetchall()
            # After the first look only a missing label is owed, or two consoles could overrule each other for ever.
            astray = [
                (cascade,)
                for cascade, label in written
                if held.get(cascade) != label and (first_look or cascade not in held)
            ]
            db.executemany("UPDATE labels SET written = 0 WHERE cascade = ?", astray)
        self._compared = state

    def _write(self, db: Connection, folder: Path) -> None:
        with transaction(db, "DEFERRED"):
            rows = db.execute(
                "SELECT cascade, label, version FROM labels WHERE written < version "
                "AND (label ISNULL OR cascade IN (SELECT id FROM cascades))"
            ).fetchall()
            owed = {
                cascade: (records.of_cascade(db, "snapshots", cascade), Label(label)) if label else None
                for cascade, label, _ in rows
            }
        if owed:
            self._library(folder).relabel(owed)
            with transaction(db):
                db.executemany("UPDATE labels SET written = ?2 WHERE cascade = ?1", [(row[0], row[2]) for row in rows])
