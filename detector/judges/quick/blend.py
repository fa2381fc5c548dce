"""Weighs the signals into one calibrated score.

On a story that the library knows, the neighbours are nearly always right. On a new one they mislead, and only broad
traits carry over. So there are weights for each case, and a gate that tells the cases apart by how near the
neighbours are.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import msgspec
import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, logit

from detector.judges.quick.signals import Flags, Floats

# Where the weights start, and stay when there are too few labels to move them. In the order of the signals: meaning,
# wording (2), replies, figures, vote, kriging (2), and nearness to each label (2).
FAMILIAR_PRIOR = np.array([1.5, 1.0, 0.5, 0.7, 0.3, 0.7, 1.0, 0.5, 0, 0])
NOVEL_PRIOR = np.array([1.5, 0, 2.0, 0.75, 0.03, 0, 0, 0, 0, 0])
PRIOR_PULL = 0.1
NOVEL_PULL_PER_EXAMPLE = 0.2  # Thousands of posts on five events are still only five events.
GATE_PULL = 0.002
THRESHOLD_PULL = 5  # Towards one half. It tells only in a small library.
THRESHOLD_BLUR = 0.15  # In log-odds.
NEARNESS_FIGURES = 3

_THRESHOLDS = np.arange(1, 100) / 100


class Trial(NamedTuple):
    """Signals for examples that were held out from the reader that gave them."""

    signals: Floats
    nearness: Floats
    suspect: Flags

    def take(self, rows: Flags) -> "Trial":
        return Trial(self.signals[rows], self.nearness[rows], self.suspect[rows])


class Blend(msgspec.Struct, frozen=True):
    """Each array holds the weights of a logistic regression, with the intercept last."""

    familiar: np.ndarray
    novel: np.ndarray
    gate: np.ndarray

    @classmethod
    def unfitted(cls, prevalence: float) -> Self:
        prior = np.append(FAMILIAR_PRIOR, logit(prevalence))
        return cls(prior, prior, np.zeros(NEARNESS_FIGURES + 1))

    @classmethod
    def fit(cls, familiar: Trial, novel: Trial | None) -> Self:
        """`familiar` was held out at random, and `novel` a news event at a time."""
        start = cls.unfitted(float(familiar.suspect.mean()))
        weights = _regress(familiar.signals, familiar.suspect, start.familiar, PRIOR_PULL)
        ungated = cls(weights, weights, start.gate)
        if novel is None:
            return ungated
        broad = novel.signals @ NOVEL_PRIOR
        slope, intercept = _regress(broad[:, None], novel.suspect, np.array([1, start.novel[-1]]), PRIOR_PULL)
        prior, pull = np.append(max(slope, 0) * NOVEL_PRIOR, intercept), NOVEL_PULL_PER_EXAMPLE * len(broad)
        is_familiar = np.repeat([True, False], [len(familiar.suspect), len(novel.suspect)])
        gate = _regress(np.vstack([familiar.nearness, novel.nearness]), is_familiar, start.gate, GATE_PULL)
        gated = cls(weights, _regress(novel.signals, novel.suspect, prior, pull), gate)
        # In a library with no distinct events the gate has nothing to find, and would only blur the score.
        return min(ungated, gated, key=lambda blend: blend._error(familiar) + blend._error(novel))

    def score(self, signals: Floats, nearness: Floats) -> Floats:
        known = _predict(nearness, self.gate)
        return known * _predict(signals, self.familiar) + (1 - known) * _predict(signals, self.novel)

    def best_threshold(self, familiar: Trial, events: Sequence[Trial]) -> float:
        """The one with the best macro F1, on known stories and on the mean unseen event alike."""
        merit = self._macro_f1(familiar)
        if events:
            merit += np.mean([self._macro_f1(event) for event in events], axis=0)
        merit -= THRESHOLD_PULL * np.abs(_THRESHOLDS - 0.5) / len(familiar.suspect)
        return float(_THRESHOLDS[merit.argmax()])

    def _macro_f1(self, trial: Trial) -> Floats:
        """At each threshold. A score near it counts as partly flagged, so that no single example decides."""
        odds = logit(self.score(trial.signals, trial.nearness))
        flagged = expit((odds - logit(_THRESHOLDS)[:, None]) / THRESHOLD_BLUR)
        sides = ((flagged, trial.suspect), (1 - flagged, ~trial.suspect))
        return np.sum([said[:, truth].sum(axis=1) / (said.sum(axis=1) + truth.sum()) for said, truth in sides], axis=0)

    def _error(self, trial: Trial) -> float:
        return float(np.mean((self.score(trial.signals, trial.nearness) - trial.suspect) ** 2))


def _predict(inputs: Floats, weights: Floats) -> Floats:
    return expit(inputs @ weights[:-1] + weights[-1])


def _regress(inputs: Floats, truth: Flags, prior: Floats, pull: float) -> Floats:
    """Logistic regression that is pulled towards `prior`, where scikit-learn's can only be pulled towards 0."""
    design = np.column_stack([inputs, np.ones(len(inputs))])

    def loss(weights: Floats) -> tuple[float, Floats]:
        odds, moved = design @ weights, weights - prior
        value = (np.logaddexp(0, odds) - odds * truth).sum() + pull * moved @ moved / 2
        return value, (expit(odds) - truth) @ design + pull * moved

    def curvature(weights: Floats) -> Floats:
        scores = expit(design @ weights)
        return design.T * (scores * (1 - scores)) @ design + pull * np.eye(len(prior))

    return minimize(loss, prior, jac=True, hess=curvature, method="trust-exact").x
