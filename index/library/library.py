"""The library of labelled examples, with the quick model that was fitted on them.

A library that was opened from a folder follows it: before it answers, it takes in what other processes have changed.
A new label counts at once as an example, and shifts the scores of posts like it. The model is fitted again when enough
have come, which takes many seconds. A library can be shared between threads, and no refit holds up another.
"""

import logging
import threading
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Self

import numpy as np
from msgspec.structs import replace

from detector.cascades.stages import Stage, stage_of
from detector.claims.words import statement
from detector.errors import TurfwatchError
from detector.judges.coverage import Coverage, language_of
from detector.judges.quick.model import QuickModel
from detector.records.base import stable_id
from detector.records.examples import ADDED, Encoder, Labelled, Neighbour, Retrieval
from detector.records.snapshots import Snapshot
from detector.records.verdicts import Label
from index.encoder import ENGLISH_ENCODER, MULTILINGUAL_ENCODER, Vectors, shared_encoder
from index.library.search import OPPOSITE, Indexes, Pick, new_indexes, pick
from index.library.space import join
from index.library.store import About, Entry, Store

log = logging.getLogger(__name__)

MAX_EXAMPLES = 200_000
REFIT_SHARE = 0.01  # Of the examples. When this many have changed, a refit is due.
REFIT_AT_ONCE = 200  # Up to this many examples a fit takes about a second, and one label matters.
LANGUAGE_SAMPLE = 2_000

Entries = dict[str, Entry]


class Library:
    def __init__(self, encoder: Encoder, labelled: Iterable[Labelled] = ()) -> None:
        """A library in memory. Its indexes and its model are made when first asked for."""
        self.encoder = encoder
        self._store: Store | None = None
        self._about: About | None = None  # The store's, as last read.
        self._lock = threading.RLock()
        self._complaint: str | None = None
        self._indexes: dict[Stage, Indexes] = {}
        self._examples: Entries = {}  # By cascade: the entries that count.
        self._quick: QuickModel | None = None
        self._coverage: Coverage | None = None
        self._hold(self._enter(labelled, analyst=False), None)

    @classmethod
    def open(cls, folder: Path, encoder: Encoder | None = None) -> Self:
        """`encoder` stands in for the one that the library names, and must have that name."""
        store = Store(Path(folder))
        library = cls(encoder or shared_encoder(store.about().encoder))
        if not store.about().statements:
            return library._embedded_again(store)
        library._store = store
        if not library._load(store):
            log.warning(
                "refitting the quick model in %s, once: it is from another version of turfwatch, or damaged", folder
            )
            try:
                library.refit()
            except (TurfwatchError, OSError) as error:
                log.warning("the refitted model cannot be saved, so the next run will fit it again: %s", error)
        return library

    def _embedded_again(self, store: Store) -> Self:
        """Migrates a library of 0.1.0, which embedded a post's hashtags and mentions as they are written."""
        log.warning("embedding the library %s again, once: it is from turfwatch 0.1.0", store.path)
        entries = store.read(self.encoder.name, {}).entries.values()
        vectors = self.embed([entry.labelled.stages[Stage.CLOSED] for entry in entries])
        self._hold({one.key: one._replace(vector=vector) for one, vector in zip(entries, vectors, strict=True)}, None)
        try:
            self.save(store.path.parent)
        except (TurfwatchError, OSError) as error:
            log.warning("it cannot be saved, so the next run will embed it again: %s", error)
            return self
        return self.open(store.path.parent, self.encoder)

    def save(self, folder: Path) -> None:
        """Replace the library in `folder`, and keep its analysts' labels. One that cannot be read is left alone."""
        store = Store(Path(folder))
        store.path.parent.mkdir(parents=True, exist_ok=True)
        with store.lock(), self._lock:
            if kept := store.to_keep():
                ids = {cascade.id for cascade in kept}
                rest = {key: one for key, one in self._entries.items() if not (one.analyst and one.labelled.id in ids)}
                self._hold(rest | self._enter(kept, analyst=True), None)
            store.create(self.encoder.name, self._version, self._entries.values(), self.quick.to_bytes())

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
            self._quick = self._quick or QuickModel.fit(*_columns(self._examples))
            return self._quick

    @property
    def coverage(self) -> Coverage:
        with self._lock:
            self.refresh()
            self._coverage = self._coverage or Coverage(self.labelled)
            return self._coverage

    def embed(self, snapshots: Sequence[Snapshot]) -> Vectors:
        """The vectors of their posts. Claims embed the same words, so a shared encoder reads each post once."""
        return self.encoder.encode([statement(snapshot.root.text or "") for snapshot in snapshots])

    def retrieve(self, snapshots: Sequence[Snapshot], retrieval: Retrieval, n: int) -> list[list[Neighbour]]:
        found: list[list[Neighbour]] = [[] for _ in snapshots]
        with self._lock:
            self.refresh()
            if not (snapshots and self._examples and n):
                return found
            queries = join(self.embed(snapshots), snapshots)
            stages = list(map(stage_of, snapshots))
            for stage in set(stages):
                if stage not in self._indexes:
                    self._indexes[stage] = new_indexes(len(self), queries.shape[1])
                    self._index(stage, self._examples.values())
                rows = [row for row, own in enumerate(stages) if own is stage]
                picked = pick(self._indexes[stage], queries[rows], [snapshots[i].cascade for i in rows], retrieval, n)
                for row, picks in zip(rows, picked, strict=True):
                    found[row] = [self._neighbour(one, stage) for one in picks]
        return found

    def add(self, labelled: Iterable[Labelled]) -> None:
        """Add cascades, each in place of any that has its id, and refit."""
        labelled = [replace(cascade, topic=cascade.topic or ADDED) for cascade in labelled]
        ids = {cascade.id for cascade in labelled}
        if self._change(lambda entry: entry.labelled.id in ids, labelled) and self.quick.changes:
            self.refit()

    def remove(self, ids: Collection[str]) -> None:
        ids = set(ids)
        if self._change(lambda entry: entry.labelled.id in ids) and self.quick.changes:
            self.refit()

    def relabel(self, labels: Mapping[str, tuple[Sequence[Snapshot], Label] | None]) -> None:
        """Analysts' labels by cascade, in one transaction. None undoes one: the cascade has its old label again.

        Each stage takes whichever of the snapshots is nearest in age. Only a small library is refitted here.
        """
        new = [Labelled(id_, given[1], _stages(given[0])) for id_, given in labels.items() if given]
        changed = self._change(lambda one: one.analyst and one.labelled.id in labels, new, analyst=True)
        if changed and len(self) <= REFIT_AT_ONCE and self.quick.changes:
            self.refit()

    @property
    def refit_due(self) -> bool:
        return self.quick.changes >= max(1, REFIT_SHARE * len(self))

    def refit(self) -> None:
        """Fit the quick model on the examples as they stand. Labels that come meanwhile count as they did before."""
        self.refresh()
        model = QuickModel.fit(*_columns(self._examples))
        with self._lock:
            self.refresh()
            refitted = model.following(*_columns(self._examples))
            if self._quick and self._quick.changes < refitted.changes:  # A build or another refit overtook this one.
                return
            self._quick = refitted
        if self._store:
            with self._store.lock():
                if self._store.about().encoder == self.encoder.name:
                    self._store.replace_model(model.to_bytes())

    def refresh(self) -> None:
        """Take in changes to the folder. If it cannot be read, go on as before."""
        with self._lock:
            try:
                self._catch_up()
                self._complaint = None
            except TurfwatchError as error:
                if self._complaint != str(error):
                    log.warning("%s; going on with the library as it was at the last reading", error)
                self._complaint = str(error)

    def _catch_up(self) -> None:
        if self._store and self._store.about() != self._about:
            self._load(self._store)

    def _load(self, store: Store) -> bool:
        """Whether the stored model could be used. If not, the one in hand goes on, so two versions never take turns."""
        with self._lock:
            self._about, entries, raw = store.read(self.encoder.name, self._entries)
            stored = QuickModel.from_bytes(raw, *_columns(_counting(entries)))
            self._hold(entries, stored or self._quick)
            return stored is not None

    def _change(self, drop: Callable[[Entry], bool], new: Sequence[Labelled] = (), analyst: bool = False) -> bool:
        added = self._enter(new, analyst)
        with self._store.lock() if self._store else nullcontext(), self._lock:
            self._catch_up()
            entries = {key: entry for key, entry in self._entries.items() if not drop(entry)} | added
            if entries.keys() == self._entries.keys():
                return False
            if self._store:
                self._store.update(_version(entries), entries, self._entries)
            self._hold(entries, self._quick)
            self._about = self._store.about() if self._store else None
            return True

    def _enter(self, labelled: Iterable[Labelled], analyst: bool) -> Entries:
        cascades = list({cascade.id: cascade for cascade in labelled}.values())
        if not cascades:
            return {}
        if len(self._examples.keys() | {cascade.id for cascade in cascades}) > MAX_EXAMPLES:
            raise TurfwatchError(f"a library holds at most {MAX_EXAMPLES:,} examples")
        if any(cascade.label not in OPPOSITE for cascade in cascades):
            raise TurfwatchError("an example's label must be suspect or organic")
        vectors = self.embed([cascade.stages[Stage.CLOSED] for cascade in cascades])
        entries = (
            Entry(stable_id(analyst, cascade), analyst, vector, cascade)
            for vector, cascade in zip(vectors, cascades, strict=True)
        )
        return {entry.key: entry for entry in entries}

    def _hold(self, entries: Entries, quick: QuickModel | None) -> None:
        before, self._examples = self._examples, _counting(entries)
        self._entries, self._version, self._coverage = entries, _version(entries), None
        self._quick = quick and quick.following(*_columns(self._examples))
        kept = {entry.key for entry in before.values()} & {entry.key for entry in self._examples.values()}
        for stage, indexes in self._indexes.items():
            for id_, entry in before.items():
                if entry.key not in kept:
                    indexes[entry.labelled.label].remove(id_)
            self._index(stage, [entry for entry in self._examples.values() if entry.key not in kept])

    def _index(self, stage: Stage, entries: Collection[Entry]) -> None:
        for label, index in self._indexes[stage].items():
            if own := [entry for entry in entries if entry.labelled.label is label]:
                texts = np.stack([entry.vector for entry in own])
                snapshots = [entry.labelled.stages[stage] for entry in own]
                index.add([entry.labelled.id for entry in own], join(texts, snapshots))

    def _neighbour(self, picked: Pick, stage: Stage) -> Neighbour:
        labelled = self._examples[picked.id].labelled
        return Neighbour(labelled.example(stage, picked.role, picked.similarity), labelled.stages[stage])


def suited_encoder(snapshots: Sequence[Snapshot]) -> str:
    """The English encoder, unless over a fifth of the posts are in another language."""
    languages = list(filter(None, map(language_of, snapshots[:: 1 + len(snapshots) // LANGUAGE_SAMPLE])))
    return ENGLISH_ENCODER if languages.count("en") >= 0.8 * len(languages) else MULTILINGUAL_ENCODER


def _counting(entries: Entries) -> Entries:
    """In the order of their keys, so that the same examples give the same indexes however they came."""
    ordered = sorted(entries.values(), key=lambda entry: (entry.analyst, entry.key))
    return {entry.labelled.id: entry for entry in ordered}


def _version(entries: Entries) -> str:
    return stable_id(sorted(entries))[:12]


def _columns(examples: Entries) -> tuple[list[Labelled], Vectors]:
    labelled = [replace(one.labelled, topic=ADDED) if one.analyst else one.labelled for one in examples.values()]
    return labelled, np.array([entry.vector for entry in examples.values()])


def _stages(snapshots: Sequence[Snapshot]) -> dict[Stage, Snapshot]:
    by_age = sorted(snapshots, key=lambda snapshot: (snapshot.time, snapshot.size))
    latest = {stage_of(snapshot): snapshot for snapshot in by_age}
    stages, nearest = {}, by_age[0]
    for stage in Stage:
        stages[stage] = nearest = latest.get(stage, nearest)
    return stages
