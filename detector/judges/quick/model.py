"""The quick model: signals from text, neighbours, replies, spread and accounts, blended for each stage.

It is strong on stories that the library has seen and much weaker on new ones, and its scores say so. It follows the
library between fits: a removed example is no longer a neighbour, and a new one shifts the scores of posts like it.
"""

import io
from collections.abc import Sequence
from functools import cached_property
from itertools import compress
from typing import NamedTuple, Self

import msgspec
import numpy as np
from msgspec.structs import replace

from detector.cascades.stages import Stage
from detector.judges.quick.fit import REVISION, Fitted, considered_flags, fit, labels_wanted, rarer_count, suspect_flags
from detector.judges.quick.inputs import Matrix
from detector.judges.quick.later import MAX_SHIFTING
from detector.judges.quick.neighbours import same_meaning
from detector.judges.quick.reach import MIN_TESTED, Reach
from detector.judges.quick.scores import Score, Scorer
from detector.judges.quick.signals import Flags, Floats
from detector.records.base import stable_id
from detector.records.examples import Labelled
from detector.records.snapshots import Snapshot

FEW_EXAMPLES = 30
PROBED_EXAMPLES = 64
PROBE_TOLERANCE = 1e-4  # Of the mean difference. Another machine's arithmetic stays far below it.


class HeldOut(NamedTuple):
    """Scores of the library's own examples, in random folds, each from a model that did not see it."""

    ids: list[str]
    suspect: Flags
    scores: Floats


class QuickModel:
    """Until its library has both labels it gives no score. `vectors` are the encoder's, of each post."""

    def __init__(self, ids: list[str], fitted: Fitted | None, labelled: Sequence[Labelled], vectors: Matrix) -> None:
        """`fitted` was fitted on `ids`. `labelled` are the examples now."""
        self._ids, self._fitted, self._labelled, self._vectors = ids, fitted, labelled, vectors
        self._suspect = suspect_flags(labelled)
        self._known = {cascade.id: place for place, cascade in enumerate(labelled)}

    @classmethod
    def fit(cls, labelled: Sequence[Labelled], vectors: Matrix) -> Self:
        model = cls(*fit(labelled, vectors), labelled, vectors)
        if model._fitted:
            model._fitted = replace(model._fitted, probe=model._probe(model._fitted, model._probed_rows()))
        return model

    def following(self, labelled: Sequence[Labelled], vectors: Matrix) -> "QuickModel":
        """The same fit, on a library that now holds these examples."""
        return QuickModel(self._ids, self._fitted, labelled, vectors)

    @cached_property
    def changes(self) -> int:
        """By how many examples a fit made now would differ from this one."""
        if self._fitted is None:
            return len(self._labelled) if rarer_count(self._suspect) else 0
        due = {cascade.id for cascade in compress(self._labelled, considered_flags(self._labelled))}
        refused = self._fitted.refused.ids if self._fitted.refused else []
        as_then = [*(self._ids[row] for row in self._unchanged), *refused]
        return len(due.union(self._ids, refused)) - len(due.intersection(as_then))

    @property
    def labels_wanted(self) -> int:
        return labels_wanted(self._labelled)

    def reach(self, later: bool) -> Reach | None:
        """The test on closed cascades of the later labels, or of the rest. None if the fit tried none."""
        if self._fitted is None:
            return None
        refused = self._fitted.refused
        return refused.test if later and refused else self._fitted.stages[Stage.CLOSED].reach[later]

    @cached_property
    def version(self) -> str:
        """Names the method and the examples of the fit. The library's own version names the rest."""
        suspect = self._fitted.reader.suspect.tolist() if self._fitted else None
        return f"{REVISION}-{stable_id(self._ids, suspect)[:8]}"

    @property
    def caveat(self) -> str | None:
        if not (rarer := self._rarer):
            return "The library needs both suspect and organic examples before it can score."
        if rarer < FEW_EXAMPLES:
            return f"The library has only {rarer} of its rarer label, so scores are a rough guide."
        return None

    @property
    def standing(self) -> str:
        """What its own test shows, for whoever has just built or changed the library."""
        tests = [reach for reach in map(self.reach, (False, True)) if reach and reach.accuracy]
        best = max(tests, key=lambda reach: reach.least is not None, default=None)
        if best is None or best.accuracy is None:
            return f"It needs {MIN_TESTED} examples of each label to test itself, and until then gives no label."
        outcome = "is too little, so it gives no label" if best.least is None else "earns labels on posts like these"
        figure = f"{best.accuracy.value:.2f} (at least {best.accuracy.low:.2f})"
        return f"Its held-out balanced accuracy is {figure}, which {outcome}."

    def score(self, snapshots: Sequence[Snapshot], vectors: Matrix) -> Sequence[Score | None]:
        return self._scorer.score(snapshots, vectors) if self._rarer else [None] * len(snapshots)

    def held_out(self, stage: Stage) -> HeldOut:
        """As of the fit. Empty with under five examples of either label."""
        if self._fitted is None:
            return HeldOut([], np.empty(0, bool), np.empty(0))
        scores = self._fitted.stages[stage].held_out
        return HeldOut(self._ids[: len(scores)], self._fitted.reader.suspect[: len(scores)], scores)

    def knows(self, cascade: str) -> bool:
        return cascade in self._known

    @cached_property
    def _unchanged(self) -> dict[int, int]:
        """For each row of the fit whose example still has its label and its post: that example's place now."""
        rows = [row for row, id_ in enumerate(self._ids) if id_ in self._known]
        if self._fitted is None or not rows:
            return {}
        places, reader = [self._known[self._ids[row]] for row in rows], self._fitted.reader
        same = same_meaning(reader.places[rows], self._vectors[places]) & (
            reader.suspect[rows] == self._suspect[places]
        )
        return {row: place for row, place, kept in zip(rows, places, same, strict=True) if kept}

    @cached_property
    def _rarer(self) -> int:
        return rarer_count(self._suspect[list(self._unchanged.values())])

    @cached_property
    def _scorer(self) -> Scorer:
        assert self._fitted
        fitted, rows, kept = self._fitted, list(self._unchanged), list(self._unchanged.values())
        if len(rows) < len(self._ids):
            reader = replace(fitted.reader, places=fitted.reader.places[rows], suspect=fitted.reader.suspect[rows])
            fitted = replace(fitted, reader=reader, later=fitted.later[rows])
        new = sorted(set(range(len(self._labelled))) - set(kept))[-MAX_SHIFTING:]
        return Scorer(fitted, [self._labelled[place] for place in kept + new], self._vectors[new])

    def _probed_rows(self) -> list[int]:
        return [row for row in range(PROBED_EXAMPLES) if row in self._unchanged]

    def _probe(self, fitted: Fitted, rows: list[int]) -> Floats:
        """Every signal, score and threshold that today's code gives for these rows of the fit, at each stage."""
        places = [self._unchanged[row] for row in rows]
        stages = {stage: [self._labelled[place].stages[stage] for place in places] for stage in Stage}
        # Another meaning than its own, or each would be its own nearest neighbour and the rest would not count.
        by_stage, nearness = fitted.reader.read(fitted.coder.code(stages, np.roll(self._vectors[places], 1, axis=1)))
        columns = [nearness]
        for stage, signals in by_stage.items():
            blend, thresholds = fitted.stages[stage].blend, fitted.stages[stage].thresholds
            columns += [signals, blend.score(signals, nearness), blend.threshold(thresholds, nearness)]
        return np.column_stack(columns)

    def _reproduces_its_fit(self, fitted: Fitted) -> bool:
        """Whether today's code, tokeniser and dependencies read its examples as those that fitted it did."""
        if fitted.revision != REVISION or not (rows := self._probed_rows()):
            return False
        now, then = self._probe(fitted, rows), fitted.probe[rows]
        return now.shape == then.shape and np.abs(now - then).mean() < PROBE_TOLERANCE

    def to_bytes(self) -> bytes:
        return msgspec.msgpack.encode((self._ids, self._fitted), enc_hook=_pack)

    @classmethod
    def from_bytes(cls, raw: bytes, labelled: Sequence[Labelled], vectors: Matrix) -> Self | None:
        """None if the stored model is damaged or does not suit this code, and so must be fitted again."""
        try:
            ids, fitted = msgspec.msgpack.decode(raw, type=tuple[list[str], Fitted | None], dec_hook=_unpack)
            model = cls(ids, fitted, labelled, vectors)
            return model if fitted is None or model._reproduces_its_fit(fitted) else None
        except (ValueError, EOFError, IndexError):  # Arrays of another shape than the code expects raise these too.
            return None


def _pack(array: np.ndarray) -> bytes:
    file = io.BytesIO()
    np.save(file, array, allow_pickle=False)
    return file.getvalue()


def _unpack(_: type, raw: bytes) -> np.ndarray:
    return np.load(io.BytesIO(raw), allow_pickle=False)
