"""Ranks one space's checks against a text, and says how likely each is to be the right one.

Candidates come from two quick searches: the signs of the vectors by Hamming distance, and BM25 over terms. Each then
gets a score s = weights · signals, and

    P(check i is right) = exp(s_i) / (1 + Σ exp(s_j))

where the 1 stands for "none of them". Checks of the same claim by different publishers do not compete in the sum.
benchmarks/claims_checks.py fitted the weights, on texts both with their check and with it taken away.
"""

import math
from collections.abc import Sequence
from datetime import date
from functools import cache
from importlib.resources import files
from typing import NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csc_matrix

from detector.claims.spaces import Vector
from detector.claims.words import terms, words
from index.factchecks.store import Check

BY_SIGNS, BY_WORDS, CANDIDATES = 200, 50, 15
BM25_K1, BM25_B = 1.2, 0.75
BM25_TO_COSINE = 0.01
SAME_CLAIM = 0.9  # The cosine between two checks.
GRAM_CHARS = 4
RECENT_DAYS = 365


class Signals(NamedTuple):
    """Of one text and one check."""

    cosine: float
    check_covered: float  # The share of the check's terms, weighed by rarity, that the text has.
    text_covered: float  # The same the other way round.
    shared_terms: float  # log(1 + their number)
    shared_grams: float  # Cosine between the sets of runs of four characters.
    text_terms: float  # log(1 + their number)
    recency: float  # 1 if post and check are of one day, falling by the logarithm to 0 at a year or if unknown.
    one: float = 1.0


class Weights(msgspec.Struct, frozen=True):
    signals: dict[str, float]
    shown_from: float


class WeightsFile(msgspec.Struct, frozen=True):
    credit: str
    models: dict[str, Weights]


class Candidates(NamedTuple):
    places: list[int]
    signals: NDArray[np.float64]  # A row of `Signals` for each.


@cache
def shipped_weights() -> dict[str, Weights]:
    return msgspec.json.decode(files(__package__).joinpath("weights.json").read_bytes(), type=WeightsFile).models


class Ranker:
    def __init__(self, checks: Sequence[Check], vectors: Vector) -> None:
        self.checks, self.vectors = checks, vectors
        self._centre = vectors.mean(axis=0)
        self._signs = np.ascontiguousarray(_signs(vectors - self._centre).T)
        self._columns: dict[str, int] = {}
        found = [[self._columns.setdefault(term, len(self._columns)) for term in terms(check.said)] for check in checks]
        lengths = np.array([len(columns) for columns in found])
        rows, columns = np.repeat(np.arange(len(checks)), lengths), [column for some in found for column in some]
        counts = csc_matrix((np.ones(len(rows), np.float32), (rows, columns)), (len(checks), len(self._columns)))
        holders = np.diff(counts.indptr)
        self._rarity = np.log1p((len(checks) - holders + 0.5) / (holders + 0.5))
        self._unseen_rarity = math.log1p((len(checks) - 0.5) / 1.5)  # As if one check had it.
        damping = BM25_K1 * (1 - BM25_B + BM25_B * lengths[counts.indices] / max(1.0, lengths.mean()))
        counts.data *= np.repeat(self._rarity, holders) * (BM25_K1 + 1) / (counts.data + damping)
        self._bm25 = counts

    def candidates(self, said: str, vector: Vector, day: date | None, without: int | None = None) -> Candidates:
        """`without` leaves a check out, to fit and measure on texts that have none."""
        own, own_grams = set(terms(said)), _grams(said)
        bm25 = np.zeros(len(self.checks), np.float32)
        for column in sorted(self._columns[term] for term in own if term in self._columns):
            held = slice(*self._bm25.indptr[column : column + 2])
            np.add.at(bm25, self._bm25.indices[held], self._bm25.data[held])
        distances = np.bitwise_count(self._signs ^ _signs(vector - self._centre)[:, None]).sum(axis=0, dtype=np.int16)
        worded = np.flatnonzero(bm25 > bm25.max() / 3)
        places = np.union1d(_least(distances, BY_SIGNS), worded[_least(-bm25[worded], BY_WORDS)])
        places = places[places != without]
        cosines = self.vectors[places] @ vector
        best = np.argsort(-(cosines + BM25_TO_COSINE * bm25[places]), kind="stable")[:CANDIDATES]
        own_weight, rows = self._weight(own), []
        for place, cosine in zip(places[best].tolist(), cosines[best].tolist(), strict=True):
            check = self.checks[place]
            text = check.said
            theirs, grams = set(terms(text)), _grams(text)
            shared = self._weight(own & theirs)
            rows.append(
                Signals(
                    cosine,
                    shared / (self._weight(theirs) or 1),
                    shared / (own_weight or 1),
                    math.log1p(len(own & theirs)),
                    len(grams & own_grams) / (math.sqrt(len(grams) * len(own_grams)) or 1),
                    math.log1p(len(own)),
                    _recency(day, check.date),
                )
            )
        return Candidates(places[best].tolist(), np.array(rows).reshape(-1, len(Signals._fields)))

    def probabilities(self, places: list[int], scores: NDArray[np.float64]) -> NDArray[np.float64]:
        odds, vectors = np.exp(scores), self.vectors[places]
        return odds / (1 + odds + (vectors @ vectors.T < SAME_CLAIM) @ odds)

    def _weight(self, some: set[str]) -> float:
        columns = map(self._columns.get, some)
        return math.fsum(self._unseen_rarity if column is None else self._rarity[column] for column in columns)


def _signs(vectors: Vector) -> NDArray[np.uint64]:
    bits = np.packbits(vectors > 0, axis=-1)
    return np.pad(bits, [(0, 0)] * (bits.ndim - 1) + [(0, -bits.shape[-1] % 8)]).view(np.uint64)


def _least(values: NDArray[np.generic], count: int) -> NDArray[np.intp]:
    return np.argpartition(values, count)[:count] if len(values) > count else np.arange(len(values))


def _grams(text: str) -> set[str]:
    plain = " ".join(words(text))
    return {plain[start : start + GRAM_CHARS] for start in range(len(plain) - GRAM_CHARS + 1)}


def _recency(day: date | None, checked: str | None) -> float:
    if day is None or checked is None:
        return 0.0
    return max(0.0, 1 - math.log1p(abs((date.fromisoformat(checked) - day).days)) / math.log1p(RECENT_DAYS))
