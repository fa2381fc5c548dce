"""Fits the quick model. Its weights and thresholds are chosen on the library's own examples, held out both at random
and a whole news event at a time.
"""

from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple

import msgspec
import numpy as np
from msgspec.structs import replace

from detector.cascades.stages import Stage
from detector.judges.quick.blend import Blend, Thresholds, Trial
from detector.judges.quick.folds import FOLDS, Folds, event_folds, first_labels, random_folds, topic_numbers
from detector.judges.quick.inputs import Matrix, post_text
from detector.judges.quick.later import ENOUGH, later_flags
from detector.judges.quick.neighbours import consult
from detector.judges.quick.reach import MIN_TESTED, Reach, held_out_nearness
from detector.judges.quick.signals import Coder, Flags, Floats, Inputs, Reader
from detector.records.examples import Labelled
from detector.records.verdicts import Label

# Raise it when a fit would come out otherwise. A change in how a fitted model scores is found without it: see `probe`.
REVISION = 2
MAX_HELD_OUT = 8_000  # Enough for a dozen weights. Each is compared with every example, so the cap keeps a fit linear.
SUREST = 0.999


class Staged(msgspec.Struct, frozen=True):
    blend: Blend
    thresholds: Thresholds
    held_out: np.ndarray  # For the first examples.
    # Of the examples that the library was built with, and of the later ones. Each part answers for posts near to it,
    # so thousands of examples on one subject cannot vouch for a few hundred on another.
    reach: tuple[Reach | None, Reach | None]


class Refused(msgspec.Struct, frozen=True):
    """Later labels that were tried, and failed their test."""

    ids: list[str]
    test: Reach


class Fitted(msgspec.Struct, frozen=True):
    """The stored form."""

    coder: Coder
    reader: Reader
    stages: dict[Stage, Staged]
    later: np.ndarray  # By row.
    revision: int
    refused: Refused | None = None
    probe: np.ndarray = msgspec.field(default_factory=lambda: np.empty(0))  # What it made of its first examples.


def fit(labelled: Sequence[Labelled], vectors: Matrix) -> tuple[list[str], Fitted | None]:
    """The examples' ids in the order of the model's rows, and the model, which needs both labels.

    Where the rest can do without them, later labels are kept in the fit only if they pass their own held-out test.
    """
    later = later_flags(labelled)
    ids, fitted = _fit_on(considered_flags(labelled), labelled, vectors)
    test = fitted.stages[Stage.CLOSED].reach[True] if fitted else None
    if test is None or test.least is not None or not _can_do_without(later, labelled):
        return ids, fitted
    kept, fitted = _fit_on(~later, labelled, vectors)
    return kept, fitted and replace(fitted, refused=Refused(sorted(set(ids) - set(kept)), test))


def _fit_on(chosen: Flags, labelled: Sequence[Labelled], vectors: Matrix) -> tuple[list[str], Fitted | None]:
    order = np.flatnonzero(chosen)[_shuffled(list(compress(labelled, chosen)))]
    labelled, later = [labelled[place] for place in order], later_flags(labelled)[order]
    ids, suspect = [cascade.id for cascade in labelled], suspect_flags(labelled)
    if not rarer_count(suspect):
        return ids, None
    snapshots = {stage: [cascade.stages[stage] for cascade in labelled] for stage in Stage}
    coder = Coder.fit(snapshots)
    inputs = coder.code(snapshots, vectors[order])
    parts = [_Part.of(rows, inputs.places, suspect) for rows in (~later, later)]
    if rarer_count(suspect[:MAX_HELD_OUT]) < FOLDS:
        # Too few to hold any out. At this threshold a post is flagged if it is more like the suspects than not.
        prevalence = float(suspect.mean())
        thresholds, reach = Thresholds(prevalence, prevalence), (parts[0].reach(), parts[1].reach())
        stages = dict.fromkeys(Stage, Staged(Blend.unfitted(prevalence), thresholds, np.empty(0), reach))
    else:
        stages = _fit_stages(labelled, inputs, suspect, parts)
    return ids, Fitted(coder, Reader.fit(inputs, suspect, topic_numbers(labelled)), stages, later, REVISION)


def considered_flags(labelled: Sequence[Labelled]) -> Flags:
    """Which examples a fit tries: all, but for later labels while they are few."""
    return ~later_flags(labelled) if labels_wanted(labelled) else np.ones(len(labelled), bool)


def labels_wanted(labelled: Sequence[Labelled]) -> int:
    """How many more later labels it takes before a fit tries them."""
    later = later_flags(labelled)
    enough = min(ENOUGH, int((~later).sum()) // 2)
    return max(0, enough - int(later.sum())) if _can_do_without(later, labelled) else 0


def _can_do_without(later: Flags, labelled: Sequence[Labelled]) -> bool:
    return rarer_count(suspect_flags(labelled)[~later]) >= MIN_TESTED


class _Part(NamedTuple):
    """The held-out examples of one part of the library."""

    rows: Flags
    nearness: Floats  # To that part.
    suspect: Flags

    @classmethod
    def of(cls, rows: Flags, places: Matrix, suspect: Flags) -> "_Part":
        tested = rows[:MAX_HELD_OUT]
        nearness = held_out_nearness(places[rows], random_folds(suspect)[rows], int(tested.sum()))
        return cls(tested, nearness, suspect[:MAX_HELD_OUT][tested])

    def reach(self, flagged: Flags | None = None) -> Reach | None:
        if flagged is None or rarer_count(self.suspect) < MIN_TESTED:
            return Reach.untested(self.nearness) if self.rows.any() else None
        return Reach.tested(self.nearness, self.suspect, flagged[self.rows])


def suspect_flags(labelled: Sequence[Labelled]) -> Flags:
    return np.array([cascade.label is Label.SUSPECT for cascade in labelled], bool)


def _shuffled(labelled: Sequence[Labelled]) -> list[int]:
    """A seeded order that depends on what the cascades hold, and not on their ids, dates or order of arrival."""

    def content(place: int) -> tuple[str, str, bytes]:
        closed = labelled[place].stages[Stage.CLOSED]
        return labelled[place].label, post_text(closed.root.text or ""), msgspec.json.encode(closed.spread)

    return np.random.default_rng(0).permutation(sorted(range(len(labelled)), key=content)).tolist()


def rarer_count(suspect: Flags) -> int:
    return int(min(suspect.sum(), (~suspect).sum()))


def _fit_stages(
    labelled: Sequence[Labelled], inputs: Inputs, suspect: Flags, parts: list[_Part]
) -> dict[Stage, Staged]:
    folds, events, topics = random_folds(suspect), event_folds(labelled, suspect), topic_numbers(labelled)
    familiar = _hold_out(inputs, suspect, topics, folds)
    novel = {} if events is None else _hold_out(inputs, suspect, topics, events)
    begun = [] if events is None else _begun_nearness(inputs.places, suspect, events, first_labels(labelled, events))
    groups = [] if events is None else [events[:MAX_HELD_OUT] == fold for fold in range(FOLDS)]
    groups = [rows for rows in groups if rarer_count(suspect[:MAX_HELD_OUT][rows]) >= FOLDS]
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
        flagged = scores >= blend.threshold(thresholds, trial.nearness)
        reach = parts[0].reach(flagged), parts[1].reach(flagged)
        stages[stage] = Staged(blend, thresholds, published(scores), reach)
    return stages


def _begun_nearness(places: Matrix, suspect: Flags, events: Folds, first: Flags) -> list[Floats]:
    scored = np.arange(len(suspect)) < MAX_HELD_OUT
    later = [(events == fold) & ~first for fold in np.unique(events[scored & ~first])]
    return [consult(places[rows & scored], places[~rows], suspect[~rows]).nearness for rows in later]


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


def published(scores: Floats) -> Floats:
    """Never certain, and rounded so that the last bits of a machine's arithmetic seldom show."""
    return scores.clip(1 - SUREST, SUREST).round(4)
