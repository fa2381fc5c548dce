"""Scores each snapshot with the model that was fitted on the library, and shows the examples nearest to it."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Protocol

from detector.judges.quick.inputs import Matrix
from detector.judges.quick.model import QuickModel
from detector.records.examples import ExampleSource, Labelled, Retrieval
from detector.records.snapshots import Snapshot
from detector.records.verdicts import NOTHING_KNOWN, Known, Verdict, verdict_on

_SEEN = "This cascade is in the library, so its own label shaped the score."
_BATCH = 256


class FittedLibrary(ExampleSource, Protocol):
    @property
    def labelled(self) -> list[Labelled]: ...

    def embed(self, snapshots: Sequence[Snapshot]) -> Matrix:
        """The encoder's vectors of their posts."""
        ...

    @property
    def quick(self) -> QuickModel:
        """The model that was fitted on the examples as they stand now."""
        ...


class Quick:
    """Each verdict shows up to 2n examples.

    With no `threshold` it uses the one that the fit chose, and gives a label only where that has been tested.
    """

    def __init__(
        self, library: FittedLibrary, threshold: float | None = None, retrieval: Retrieval = Retrieval.PAIRS, n: int = 3
    ) -> None:
        self._library = library
        self._threshold = threshold
        self._retrieval = retrieval
        self._n = n

    def judge(
        self, snapshots: Sequence[Snapshot], waiting: int = 0, known: Mapping[str, Known] = NOTHING_KNOWN
    ) -> Iterator[Verdict]:
        for start in range(0, len(snapshots), _BATCH):
            yield from self._judge(snapshots[start : start + _BATCH])

    def _judge(self, snapshots: Sequence[Snapshot]) -> Iterator[Verdict]:
        model = self._library.quick
        versions = self._library.versions | {"quick": model.version}
        scores = model.score(snapshots, self._library.embed(snapshots))
        found = self._library.retrieve(snapshots, self._retrieval, self._n)
        for snapshot, score, neighbours in zip(snapshots, scores, found, strict=True):
            examples = tuple(neighbour.example for neighbour in neighbours)
            if score is None:
                yield verdict_on(snapshot, "quick", None, examples=examples, caveat=model.caveat, versions=versions)
                continue
            unearned = score.unearned if self._threshold is None else None
            yield verdict_on(
                snapshot,
                "quick",
                score.value,
                score.threshold if self._threshold is None else self._threshold,
                earned=not unearned,
                examples=examples,
                drivers=score.drivers,
                score_source="fitted-on-library",
                caveat=unearned or (_SEEN if model.knows(snapshot.cascade) else model.caveat),
                versions=versions,
            )
