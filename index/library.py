"""The library of labelled examples, with the quick model that was fitted on them.

A library that was opened from a folder follows it: before it answers, it takes in what other processes have changed.
It can be shared between threads, and goes on answering while one of them refits the model.
"""

import logging
import threading
from collections.abc import Callable, Collection, Iterable, Sequence
from pathlib import Path
from typing import Self

import numpy as np

from detector.errors import TurfwatchError
from detector.examples import Encoder, Labelled, Neighbour, Retrieval
from detector.judges.quick.inputs import post_text
from detector.judges.quick.model import QuickModel
from detector.records import stable_id
from detector.snapshots import Snapshot
from detector.stages import Stage, stage_of
from detector.verdicts import Example, Label
from index.encoder import SentenceEncoder
from index.search import OPPOSITE, Pick, Shelf, pick
from index.space import join
from index.store import Contents, Entry, Store

log = logging.getLogger(__name__)

MAX_EXAMPLES = 200_000

Entries = dict[str, Entry]


class Library:
    def __init__(self, encoder: Encoder, labelled: Iterable[Labelled] = ()) -> None:
        """A library in memory. Its indexes and its model are made when first asked for."""
        self.encoder = encoder
        self._store: Store | None = None
        self._lock = threading.RLock()
        self._writing = threading.Lock()
        self._complaint: str | None = None
        self._shelves: dict[Stage, dict[Label, Shelf]] = {}
        self._examples: Entries = {}  # By cascade: the entries that count.
        self._quick: QuickModel | None = None
        self._hold(self._enter(labelled, analyst=False), None)

    @classmethod
    def open(cls, folder: Path, encoder: Encoder | None = None) -> Self:
        """`encoder` stands in for the one that the library names, and must have that name."""
        store = Store(Path(folder))
        library = cls(encoder or SentenceEncoder(store.about()[0]))
        library._store = store
        library._load(store)
        return library

    def save(self, folder: Path) -> None:
        with self._lock:
            contents = Contents(self.encoder.name, self._version, self._entries, self.quick.to_bytes())
        Store(Path(folder)).create(contents)

    def __len__(self) -> int:
        return len(self._examples)

    @property
    def labelled(self) -> list[Labelled]:
        return [entry.labelled for entry in self._examples.values()]

    @property
    def versions(self) -> dict[str, str]:
        return {"library": self._version, "encoder": self.encoder.name}

    @property
    def quick(self) -> QuickModel:
        with self._lock:
            self.refresh()
            if self._quick is None:
                self._quick = _fit(self._examples)
            return self._quick

    def retrieve(self, snapshots: Sequence[Snapshot], retrieval: Retrieval, n: int) -> list[list[Neighbour]]:
        with self._lock:
            self.refresh()
            if not (snapshots and self._examples and n):
                return [[] for _ in snapshots]
            queries = join(self.encoder.encode([post_text(snapshot) for snapshot in snapshots]), snapshots)
            found = []
            for snapshot, query in zip(snapshots, queries, strict=True):
                stage = stage_of(snapshot)
                if stage not in self._shelves:
                    self._shelves[stage] = {label: Shelf(len(query)) for label in OPPOSITE}
                    self._shelve(stage, self._examples.values())
                picks = pick(self._shelves[stage], query, snapshot.cascade, retrieval, n)
                found.append([self._neighbour(picked, stage) for picked in picks])
            return found

    def add(self, labelled: Iterable[Labelled]) -> None:
        """Add cascades, each in place of any that has its id."""
        labelled = list(labelled)
        ids = {cascade.id for cascade in labelled}
        self._change(lambda entry: entry.labelled.id in ids, labelled)

    def remove(self, ids: Collection[str]) -> None:
        ids = set(ids)
        self._change(lambda entry: entry.labelled.id in ids)

    def label(self, snapshots: Sequence[Snapshot], label: Label) -> None:
        """An analyst's label for one cascade. Each stage takes whichever of its snapshots is nearest in age."""
        cascade = Labelled(snapshots[0].cascade, label, _stages(snapshots))
        self._change(lambda entry: entry.analyst and entry.labelled.id == cascade.id, [cascade], analyst=True)

    def unlabel(self, cascade: str) -> None:
        """Undo `label`. If the library held that cascade before, it has its old label again."""
        self._change(lambda entry: entry.analyst and entry.labelled.id == cascade)

    def refresh(self) -> bool:
        """Take in changes to the folder, and say if there were any. If it cannot be read, go on as before."""
        with self._lock:
            try:
                changed = self._store is not None and self._load(self._store)
            except TurfwatchError as error:
                if self._complaint != str(error):
                    log.warning("%s; going on with the library as it was at the last reading", error)
                self._complaint = str(error)
                return False
            self._complaint = None
            return changed

    def _load(self, store: Store) -> bool:
        with self._lock:
            if store.about() == (self.encoder.name, self._version) and self._quick:
                return False
            contents = store.read(self.encoder.name, self._entries)
            self._hold(contents.entries, QuickModel.from_bytes(contents.quick))
            return True

    def _change(self, drop: Callable[[Entry], bool], new: Sequence[Labelled] = (), analyst: bool = False) -> None:
        added = self._enter(new, analyst)
        with self._writing:
            if self._store is None:
                self._hold({key: entry for key, entry in self._entries.items() if not drop(entry)} | added, None)
                return
            with self._store.lock():
                self._load(self._store)
                before = self._entries
                entries = {key: entry for key, entry in before.items() if not drop(entry)} | added
                if entries.keys() != before.keys():
                    quick = _fit(_counting(entries)).to_bytes()
                    self._store.update(Contents(self.encoder.name, _version(entries), entries, quick), before)
                    self._load(self._store)

    def _enter(self, labelled: Iterable[Labelled], analyst: bool) -> Entries:
        cascades = list({cascade.id: cascade for cascade in labelled}.values())
        if not cascades:
            return {}
        if len(self._examples.keys() | {cascade.id for cascade in cascades}) > MAX_EXAMPLES:
            raise TurfwatchError(f"a library holds at most {MAX_EXAMPLES:,} examples")
        if any(cascade.label not in OPPOSITE for cascade in cascades):
            raise TurfwatchError("an example's label must be suspect or organic")
        vectors = self.encoder.encode([post_text(cascade.stages[Stage.CLOSED]) for cascade in cascades])
        entries = (
            Entry(stable_id(analyst, cascade), analyst, vector, cascade)
            for vector, cascade in zip(vectors, cascades, strict=True)
        )
        return {entry.key: entry for entry in entries}

    def _hold(self, entries: Entries, quick: QuickModel | None) -> None:
        with self._lock:
            before, self._examples = self._examples, _counting(entries)
            self._entries, self._version, self._quick = entries, _version(entries), quick
            kept = {entry.key for entry in before.values()} & {entry.key for entry in self._examples.values()}
            for stage, shelves in self._shelves.items():
                for id_, entry in before.items():
                    if entry.key not in kept:
                        shelves[entry.labelled.label].remove(id_)
                self._shelve(stage, [entry for entry in self._examples.values() if entry.key not in kept])

    def _shelve(self, stage: Stage, entries: Collection[Entry]) -> None:
        for label, shelf in self._shelves[stage].items():
            if own := [entry for entry in entries if entry.labelled.label is label]:
                texts = np.stack([entry.vector for entry in own])
                snapshots = [entry.labelled.stages[stage] for entry in own]
                shelf.add([entry.labelled.id for entry in own], join(texts, snapshots))

    def _neighbour(self, picked: Pick, stage: Stage) -> Neighbour:
        labelled = self._examples[picked.id].labelled
        snapshot, similarity = labelled.stages[stage], round(picked.similarity, 4)
        example = Example(picked.id, labelled.label, picked.role, similarity, snapshot.root.text, snapshot.size)
        return Neighbour(example, snapshot)


def _counting(entries: Entries) -> Entries:
    """In the order of their keys, so that the same examples give the same indexes however they came."""
    ordered = sorted(entries.values(), key=lambda entry: (entry.analyst, entry.key))
    return {entry.labelled.id: entry for entry in ordered}


def _version(entries: Entries) -> str:
    return stable_id(sorted(entries))[:12]


def _fit(examples: Entries) -> QuickModel:
    entries = examples.values()
    return QuickModel.fit([entry.labelled for entry in entries], np.array([entry.vector for entry in entries]))


def _stages(snapshots: Sequence[Snapshot]) -> dict[Stage, Snapshot]:
    by_age = sorted(snapshots, key=lambda snapshot: (snapshot.time, snapshot.size))
    latest = {stage_of(snapshot): snapshot for snapshot in by_age}
    stages, nearest = {}, by_age[0]
    for stage in Stage:
        stages[stage] = nearest = latest.get(stage, nearest)
    return stages
