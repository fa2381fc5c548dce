"""Ways to part labelled cascades into those a judge may learn from and those it is tested on."""

import random
from collections import defaultdict
from collections.abc import Sequence
from enum import StrEnum
from typing import NamedTuple

from detector.cascades.stages import Stage
from detector.errors import TurfwatchError
from detector.records.examples import Labelled
from detector.records.verdicts import Label

FOLDS = 5
KNOWN_SHARE = 0.7


class Split(StrEnum):
    RANDOM = "random"  # Five folds, each with the same share of suspects.
    EVENT = "event"  # Each news event is left out in turn.
    TIME = "time"  # The first 70% of each news event is known.


class Fold(NamedTuple):
    name: str
    train: list[Labelled]
    test: list[Labelled]


def _shuffled(cascades: Sequence[Labelled], seed: int) -> list[Labelled]:
    ordered = sorted(cascades, key=lambda cascade: cascade.id)
    random.Random(seed).shuffle(ordered)
    return ordered


def thin(cascades: Sequence[Labelled], prevalence: float, seed: int = 0) -> list[Labelled]:
    """Drop suspects at random until they are `prevalence` of the whole."""
    ordered = _shuffled(cascades, seed)
    suspects = [cascade for cascade in ordered if cascade.label is Label.SUSPECT]
    organic = [cascade for cascade in ordered if cascade.label is Label.ORGANIC]
    wanted = round(len(organic) * prevalence / (1 - prevalence))
    if wanted > len(suspects):
        raise TurfwatchError(
            f"only {len(suspects) / len(ordered):.1%} are suspect: cannot thin that to {prevalence:.1%}"
        )
    return organic + suspects[:wanted]


def make_folds(cascades: Sequence[Labelled], split: Split, seed: int = 0) -> list[Fold]:
    """No cascade is tested twice, or by a judge that learnt from it. Each test list is in a seeded random order."""
    ordered = _shuffled(cascades, seed)
    if split is Split.RANDOM:
        by_label = sorted(ordered, key=lambda cascade: cascade.label)
        fold_of = {cascade.id: f"fold {place % FOLDS + 1}" for place, cascade in enumerate(by_label)}
    elif split is Split.EVENT:
        fold_of = {cascade.id: cascade.topic for cascade in ordered if cascade.topic}
        if len(set(fold_of.values())) < 2:
            raise TurfwatchError("--split event needs cascades from two or more news events: try --split time")
    else:
        fold_of = dict.fromkeys(_latest(ordered), "latest 30%")
    folds = [
        Fold(
            name,
            [cascade for cascade in ordered if fold_of.get(cascade.id) != name],
            [cascade for cascade in ordered if fold_of.get(cascade.id) == name],
        )
        for name in sorted(set(fold_of.values()))
    ]
    if not folds or any(len({cascade.label for cascade in fold.train}) < 2 for fold in folds):
        raise TurfwatchError(f"too few labelled cascades for --split {split}: each fold must learn from both labels")
    return folds


def _latest(cascades: Sequence[Labelled]) -> list[str]:
    by_topic = defaultdict(list)
    for cascade in sorted(cascades, key=lambda cascade: cascade.stages[Stage.CLOSED].started):
        by_topic[cascade.topic].append(cascade.id)
    return [id_ for ids in by_topic.values() for id_ in ids[int(len(ids) * KNOWN_SHARE) :]]
