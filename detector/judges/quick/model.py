"""The quick model: signals from text, neighbours, replies, spread and accounts, blended for each stage.

It is strong on stories that the library has seen and much weaker on new ones, and its scores say so. Its weights and
thresholds are chosen on the library's own examples, held out both at random and a whole news event at a time.
"""

import io
from collections.abc import Sequence
from typing import NamedTuple, Self

import msgspec
import numpy as np

from detector.errors import TurfwatchError
from detector.examples import Labelled
from detector.judges.quick.blend import Blend, Thresholds, Trial
from detector.judges.quick.folds import FOLDS, Folds, event_folds, first_labels, random_folds, topic_numbers
from detector.judges.quick.inputs import Matrix, post_text
from detector.judges.quick.neighbours import consult
from detector.judges.quick.signals import Coder, Flags, Floats, Inputs, Reader
from detector.snapshots import Snapshot
from detector.stages import Stage, stage_of
from detector.verdicts import Label

MAX_HELD_OUT = 8_000  # Enough for a dozen weights. Each is compared with every example, so the cap keeps a fit linear.
FEW_EXAMPLES = 30
SUREST = 0.999


class HeldOut(NamedTuple):
    """Scores of the library's own examples, in random folds, each from a model that did not see it."""

    ids: list[str]
    suspect: Flags
    scores: Floats


class _Staged(msgspec.Struct, frozen=True):
    blend: Blend
    thresholds: Thresholds
    held_out: np.ndarray  # For the first examples.


class _Fitted(msgspec.Struct, frozen=True):
    coder: Coder
    reader: Reader
    stages: dict[Stage, _Staged]


class QuickModel:
    """Until its library has both labels it gives no score."""

    def __init__(self, ids: list[str], fitted: _Fitted | None) -> None:
        self._ids = ids
        self._known = frozenset(ids)
        self._fitted = fitted
        self._suspect = fitted.reader.suspect if fitted else np.empty(0, bool)

    @property
    def caveat(self) -> str | None:
        rarer = _rarer_count(self._suspect)
        if not rarer:
            return "The library needs both suspect and organic examples before it can score."
        if rarer < FEW_EXAMPLES:
            return f"The library has only {rarer} of its rarer label, so scores are a rough guide."
        return None

    @classmethod
    def fit(cls, labelled: Sequence[Labelled], vectors: Matrix) -> Self:
        """`vectors` are the encoder's, of each `post_text`."""
        order = _shuffled(labelled)
        labelled = [labelled[place] for place in order]
        suspect = np.array([cascade.label is Label.SUSPECT for cascade in labelled], bool)
        ids = [cascade.id for cascade in labelled]
        if not _rarer_count(suspect):
            return cls(ids, None)
        snapshots = {stage: [cascade.stages[stage] for cascade in labelled] for stage in Stage}
        coder = Coder.fit(snapshots)
        inputs = coder.code(snapshots, vectors[order])
        if _rarer_count(suspect[:MAX_HELD_OUT]) < FOLDS:
            # Too few to hold any out. At this threshold a post is flagged if it is more like the suspects than not.
            prevalence = float(suspect.mean())
            thresholds = Thresholds(prevalence, prevalence)
            stages = dict.fromkeys(Stage, _Staged(Blend.unfitted(prevalence), thresholds, np.empty(0)))
        else:
            stages = _fit_stages(labelled, inputs, suspect)
        return cls(ids, _Fitted(coder, Reader.fit(inputs, suspect, topic_numbers(labelled)), stages))

    def score(self, snapshots: Sequence[Snapshot], vectors: Matrix) -> list[tuple[float | None, float]]:
        """The chance that each is suspect, if suspects are as common as they are in the library, and its threshold."""
        if self._fitted is None:
            return [(None, 0.5)] * len(snapshots)
        scores, thresholds = np.empty((2, len(snapshots)))
        for stage, staged in self._fitted.stages.items():
            if rows := [row for row, snapshot in enumerate(snapshots) if stage_of(snapshot) is stage]:
                inputs = self._fitted.coder.code({stage: [snapshots[row] for row in rows]}, vectors[rows])
                signals, nearness = self._fitted.reader.read(inputs)
                scores[rows] = staged.blend.score(signals[stage], nearness)
                thresholds[rows] = staged.blend.threshold(staged.thresholds, nearness)
        return list(zip(_published(scores).tolist(), _published(thresholds).tolist(), strict=True))

    def held_out(self, stage: Stage) -> HeldOut:
        """Empty with under five examples of either label."""
        scores = self._fitted.stages[stage].held_out if self._fitted else np.empty(0)
        return HeldOut(self._ids[: len(scores)], self._suspect[: len(scores)], scores)

    def knows(self, cascade: str) -> bool:
        return cascade in self._known

    def to_bytes(self) -> bytes:
        return msgspec.msgpack.encode((self._ids, self._fitted), enc_hook=_pack)

    @classmethod
    def from_bytes(cls, raw: bytes) -> Self:
        try:
            return cls(*msgspec.msgpack.decode(raw, type=tuple[list[str], _Fitted | None], dec_hook=_unpack))
        except (ValueError, EOFError) as error:
            raise TurfwatchError(f"the library's quick model is damaged, so build it again: {error}") from None


def _shuffled(labelled: Sequence[Labelled]) -> list[int]:
    """A seeded order that depends on what the cascades hold, and not on their ids, dates or order of arrival."""

    def content(place: int) -> tuple[str, str, bytes]:
        closed = labelled[place].stages[Stage.CLOSED]
        return labelled[place].label, post_text(closed), msgspec.json.encode(closed.spread)

    return np.random.default_rng(0).permutation(sorted(range(len(labelled)), key=content)).tolist()


def _rarer_count(suspect: Flags) -> int:
    return int(min(suspect.sum(), (~suspect).sum()))


def _fit_stages(labelled: Sequence[Labelled], inputs: Inputs, suspect: Flags) -> dict[Stage, _Staged]:
    folds, events, topics = random_folds(suspect), event_folds(labelled, suspect), topic_numbers(labelled)
    familiar = _hold_out(inputs, suspect, topics, folds)
    novel = {} if events is None else _hold_out(inputs, suspect, topics, events)
    begun = [] if events is None else _begun_nearness(inputs.places, suspect, events, first_labels(labelled, events))
    groups = [] if events is None else [events[:MAX_HELD_OUT] == fold for fold in range(FOLDS)]
    groups = [rows for rows in groups if _rarer_count(suspect[:MAX_HELD_OUT][rows]) >= FOLDS]
    stages = {}
    for stage, trial in familiar.items():
        unseen = novel.get(stage)
        scores = np.empty(len(trial.suspect))
        for fold in range(FOLDS):
            rows = folds[:MAX_HELD_OUT] == fold
            blend = Blend.fit(trial.take(~rows), unseen and unseen.take(~rows), begun)
            scores[rows] = blend.score(trial.signals[rows], trial.nearness[rows])
        blend = Blend.fit(trial, unseen, begun)
        thresholds = blend.best_thresholds(trial, [unseen.take(rows) for rows in groups] if unseen else [])
        stages[stage] = _Staged(blend, thresholds, _published(scores))
    return stages


def _begun_nearness(places: Matrix, suspect: Flags, events: Folds, first: Flags) -> list[Floats]:
    scored = np.arange(len(suspect)) < MAX_HELD_OUT
    later = [(events == fold) & ~first for fold in np.unique(events[scored & ~first])]
    return [consult(places[rows & scored], places[~rows], suspect[~rows])[1].astype(float) for rows in later]


def _hold_out(inputs: Inputs, suspect: Flags, topics: Folds, folds: Folds) -> dict[Stage, Trial]:
    scored = np.arange(len(suspect)) < MAX_HELD_OUT
    readings = [
        Reader.fit(inputs.take(known), suspect[known], topics[known]).read(inputs.take(scored & ~known))
        for known in (folds != fold for fold in np.unique(folds[scored]))
    ]
    back = np.argsort(folds[scored], kind="stable").argsort()
    nearness = np.vstack([near for _, near in readings])[back]
    return {
        stage: Trial(np.vstack([signals[stage] for signals, _ in readings])[back], nearness, suspect[scored])
        for stage in Stage
    }


def _published(scores: Floats) -> Floats:
    """Never certain, and rounded so that the last bits of a machine's arithmetic seldom show."""
    return scores.clip(1 - SUREST, SUREST).round(4)


def _pack(array: np.ndarray) -> bytes:
    file = io.BytesIO()
    np.save(file, array, allow_pickle=False)
    return file.getvalue()


def _unpack(_: type, raw: bytes) -> np.ndarray:
    return np.load(io.BytesIO(raw), allow_pickle=False)
