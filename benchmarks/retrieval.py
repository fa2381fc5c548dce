"""Balanced retrieval against exact search: the share of its picks that we find, and the speed.

python -m benchmarks.retrieval PHEME [--examples 100000]

No labelled set has 100,000 cascades, so that library is synthetic: each vector is a real thread's, moved a random part
of the way to one of its 20 nearest, with noise. The queries are real threads that no example was made from.
"""

import argparse
import time
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from detector.examples import Retrieval
from detector.judges.quick.inputs import post_text
from detector.stages import Stage
from detector.verdicts import Label
from index.encoder import VECTOR_CACHE, SentenceEncoder, Vectors
from index.search import Pick, Shelf, pick
from index.space import join
from streams.readers.dump import open_dump
from turfwatch.labelled import labelled_cascades

QUERIES = 500
NOISE = 0.3  # Its length, beside a vector's 1.


class ExactShelf:
    """One product of a matrix and a vector, and a partial sort."""

    def __init__(self, dimensions: int) -> None:
        self.vectors: dict[str, Vectors] = {}

    def add(self, ids: Sequence[str], vectors: Vectors) -> None:
        self._ids, self._matrix = ids, vectors
        self.vectors = dict(zip(ids, vectors, strict=True))

    def nearest(self, query: Vectors, count: int, barred: Collection[str]) -> list[tuple[float, str]]:
        similarities, asked = self._matrix @ query, count + len(barred)
        best = np.argpartition(similarities, -asked)[-asked:]
        found = sorted(((float(similarities[row]), self._ids[row]) for row in best), reverse=True)
        return [pair for pair in found if pair[1] not in barred][:count]


def shelve(kind: type, vectors: Vectors, suspect: NDArray[np.bool_]) -> dict[Label, Any]:
    shelves = {}
    for label, rows in ((Label.SUSPECT, np.flatnonzero(suspect)), (Label.ORGANIC, np.flatnonzero(~suspect))):
        shelves[label] = kind(vectors.shape[1])
        shelves[label].add([str(row) for row in rows], vectors[rows])
    return shelves


def agreement(found: list[list[Pick]], wanted: list[list[Pick]]) -> float:
    shared = (len({p.id for p in ours} & {p.id for p in exact}) for ours, exact in zip(found, wanted, strict=True))
    return sum(shared) / sum(map(len, wanted))


def multiply(vectors: Vectors, suspect: NDArray[np.bool_], count: int) -> tuple[Vectors, NDArray[np.bool_]]:
    rng = np.random.default_rng(0)
    nearest = np.argpartition(-vectors @ vectors.T, 21)[:, :21]
    parents = rng.integers(len(vectors), size=count)
    partners = nearest[parents, rng.integers(21, size=count)]
    way = rng.random((count, 1), np.float32) / 2
    made = vectors[parents] * (1 - way) + vectors[partners] * way
    made += rng.standard_normal(made.shape, np.float32) * (NOISE / made.shape[1] ** 0.5)
    return made / np.linalg.norm(made, axis=1, keepdims=True), suspect[parents]


def compare(name: str, vectors: Vectors, suspect: NDArray[np.bool_], queries: Vectors) -> None:
    def timed(shelves: dict[Label, Any], retrieval: Retrieval) -> tuple[list[list[Pick]], float]:
        start = time.process_time()
        picks = [pick(shelves, query, "", retrieval, 3) for query in queries]
        return picks, (time.process_time() - start) / len(queries) * 1_000

    start = time.process_time()
    ours = shelve(Shelf, vectors, suspect)
    print(f"{len(vectors):,} {name} examples, indexed in {time.process_time() - start:.1f} CPU s")
    exact = shelve(ExactShelf, vectors, suspect)
    for retrieval in (Retrieval.PAIRS, Retrieval.CLASSES):
        (found, fast), (wanted, slow) = timed(ours, retrieval), timed(exact, retrieval)
        print(
            f"  {retrieval}: {agreement(found, wanted):.2%} of exact picks, "
            f"{fast:.2f} ms a query against {slow:.2f} ms, {slow / fast:.1f}x"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pheme", type=Path)
    parser.add_argument("--examples", type=int, default=100_000)
    args = parser.parse_args()
    with open_dump(args.pheme) as dump:
        cascades = sorted(labelled_cascades(dump), key=lambda cascade: cascade.id)
    cascades = [cascades[place] for place in np.random.default_rng(0).permutation(len(cascades))]
    snapshots = [cascade.stages[Stage.CLOSED] for cascade in cascades]
    vectors = join(SentenceEncoder(cache=VECTOR_CACHE).encode(list(map(post_text, snapshots))), snapshots)
    suspect = np.array([cascade.label is Label.SUSPECT for cascade in cascades])
    queries, examples = vectors[:QUERIES], (vectors[QUERIES:], suspect[QUERIES:])
    compare("real", *examples, queries)
    compare("synthetic", *multiply(*examples, args.examples), queries)


if __name__ == "__main__":
    main()
