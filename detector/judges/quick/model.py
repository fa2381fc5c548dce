"""The quick model."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import msgspec
import numpy as np
from numpy.typing import NDArray

from detector.examples import Labelled
from detector.features import LINK
from detector.snapshots import Snapshot
from detector.stages import Stage
from detector.verdicts import Label


def post_text(snapshot: Snapshot) -> str:
    """What the encoder reads. A shortened link says nothing, and could act as an id."""
    return " ".join(LINK.sub(" ", snapshot.root.text or "").split())


class HeldOut(NamedTuple):
    """Scores of the library's own examples, each from a model that did not see it."""

    ids: list[str]
    suspect: NDArray[np.bool_]
    scores: NDArray[np.float64]


class QuickModel:
    def __init__(self, ids: list[str], suspect: NDArray[np.bool_], vectors: NDArray[np.float32]) -> None:
        self._ids, self._suspect, self._vectors = ids, suspect, vectors
        self.rarer_count = int(min(suspect.sum(), (~suspect).sum()))

    @classmethod
    def fit(cls, labelled: Sequence[Labelled], vectors: NDArray[np.float32]) -> Self:
        return cls([c.id for c in labelled], np.array([c.label is Label.SUSPECT for c in labelled], bool), vectors)

    def _vote(self, similarities: NDArray[np.float32]) -> NDArray[np.float64]:
        weights = np.exp(20.0 * (similarities - similarities.max(axis=1, keepdims=True)))
        return 0.05 + 0.9 * (weights @ self._suspect / weights.sum(axis=1)).astype(float)

    def score(self, snapshots: Sequence[Snapshot], vectors: NDArray[np.float32]) -> list[float | None]:
        if not self.rarer_count:
            return [None] * len(snapshots)
        return self._vote(vectors @ self._vectors.T).round(4).tolist()

    def held_out(self, stage: Stage) -> HeldOut:
        if self.rarer_count < 2:
            return HeldOut([], np.empty(0, bool), np.empty(0))
        return HeldOut(self._ids, self._suspect, self._vote(self._vectors @ self._vectors.T - 9 * np.eye(len(self._ids), dtype="f4")))

    def threshold(self, stage: Stage) -> float:
        return 0.5

    def knows(self, cascade: str) -> bool:
        return cascade in self._ids

    def to_bytes(self) -> bytes:
        return msgspec.msgpack.encode((self._ids, self._suspect.tolist(), self._vectors.tolist()))

    @classmethod
    def from_bytes(cls, raw: bytes) -> Self:
        ids, suspect, vectors = msgspec.msgpack.decode(raw)
        return cls(ids, np.array(suspect, bool), np.array(vectors, np.float32))
