"""Nearest-neighbour search over one stage's examples, and the retrievals that are built on it."""

import random
from collections.abc import Collection, Sequence
from typing import NamedTuple

import hnswlib
import numpy as np

from detector.examples import Retrieval
from detector.verdicts import Label
from index.encoder import Vectors

LINKS = 16
BUILD_EFFORT = 500
SEARCH_EFFORT = 80

OPPOSITE = {Label.SUSPECT: Label.ORGANIC, Label.ORGANIC: Label.SUSPECT}


class Pick(NamedTuple):
    id: str
    role: str
    similarity: float  # To the query.


class Shelf:
    """The examples of one label, in an HNSW index of their own, so a rare label is as easy to find as a common one."""

    def __init__(self, dimensions: int) -> None:
        self.vectors: dict[str, Vectors] = {}
        self._ids: list[str] = []
        self._slots: dict[str, int] = {}
        self._index = hnswlib.Index("ip", dimensions)
        self._index.init_index(1, M=LINKS, ef_construction=BUILD_EFFORT, random_seed=1)
        self._index.set_ef(SEARCH_EFFORT)
        self._index.set_num_threads(1)  # Threads would make the graph, and so the picks, differ between runs.

    def add(self, ids: Sequence[str], vectors: Vectors) -> None:
        slots = range(len(self._ids), len(self._ids) + len(ids))
        self._index.resize_index(slots.stop)
        self._index.add_items(vectors, slots)
        self._ids += ids
        self._slots.update(zip(ids, slots, strict=True))
        self.vectors.update(zip(ids, vectors, strict=True))

    def remove(self, id_: str) -> None:
        if self.vectors.pop(id_, None) is not None:
            self._index.mark_deleted(self._slots.pop(id_))

    def nearest(self, query: Vectors, count: int, barred: Collection[str]) -> list[tuple[float, str]]:
        """Similarities and ids, the nearest first."""
        asked = min(count + len(barred), len(self.vectors))
        try:
            slots, distances = self._index.knn_query(query, k=asked)
            found = zip((1 - distances[0]).tolist(), (self._ids[slot] for slot in slots[0].tolist()), strict=True)
        except RuntimeError:  # Many equal vectors can cut the graph into parts that hold too few.
            similarities, ids = np.stack(list(self.vectors.values())) @ query, list(self.vectors)
            best = np.argsort(-similarities, kind="stable")[:asked]
            found = zip(similarities[best].tolist(), (ids[place] for place in best), strict=True)
        return [pair for pair in found if pair[1] not in barred][:count]


def pick(shelves: dict[Label, Shelf], query: Vectors, cascade: str, retrieval: Retrieval, n: int) -> list[Pick]:
    """Up to 2n examples, never `cascade` itself and none twice. With pairs, each opposite follows its partner."""
    if retrieval is Retrieval.RANDOM:
        return _draw(shelves, query, cascade, 2 * n)
    count = 2 * n if retrieval is Retrieval.NEAREST else n
    found = [(*pair, label) for label, shelf in shelves.items() for pair in shelf.nearest(query, count, [cascade])]
    found.sort(key=lambda match: -match[0])
    if retrieval is Retrieval.NEAREST:
        return [Pick(id_, "similar", similarity) for similarity, id_, _ in found[:count]]
    if retrieval is Retrieval.CLASSES:
        return [Pick(id_, "similar" if label is found[0][2] else "contrastive", near) for near, id_, label in found]
    picks, taken = [], {cascade, *(id_ for _, id_, _ in found[:n])}
    for similarity, id_, label in found[:n]:
        picks.append(Pick(id_, "similar", similarity))
        others = shelves[OPPOSITE[label]]
        for _, other in others.nearest(shelves[label].vectors[id_], 1, taken):
            taken.add(other)
            picks.append(Pick(other, "contrastive", float(others.vectors[other] @ query)))
    return picks


def _draw(shelves: dict[Label, Shelf], query: Vectors, cascade: str, count: int) -> list[Pick]:
    vectors = {id_: vector for shelf in shelves.values() for id_, vector in shelf.vectors.items() if id_ != cascade}
    drawn = random.Random(cascade).sample(sorted(vectors), min(count, len(vectors)))
    return [Pick(id_, "random", float(vectors[id_] @ query)) for id_ in drawn]
