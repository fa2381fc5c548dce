"""Labels that came after the library was built: an analyst's, those of `library add`, or the first of a news event.

They are no fair sample. Analysts label alerts, and an event's first threads are mostly one story. So until there are
enough, and they pass a held-out test of their own, the model is not fitted on them. Each only shifts the scores of
posts that say much the same. The shift is a Gaussian process over what the model got wrong, at its mode:

    logit(score of x) = logit(model's score of x) + shift(x)
    P(label i is suspect) = expit(logit(model's score of i) + shift(i) + offset)
    cov(shift(x), shift(y)) = STORY_VARIANCE * exp(FADE * (similarity(x, y) - 1))

A label that the model expected changes little, so confirming alerts does not inflate it. The offset takes up what all
the labels have in common, and is then dropped.
"""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, logit

from detector.judges.quick.inputs import Matrix
from detector.judges.quick.signals import Flags, Floats
from detector.records.examples import ADDED, Labelled

ENOUGH = 200  # Labels, or half as many as the rest if that is fewer.
MAX_SHIFTING = 2_000  # Of more, only so many count, analysts' first.

# Of a dozen settings tried on PHEME, among the broadest with which an event's first 50 labels did no harm. One
# contrary label takes a copy of its post from 0.9 to about 0.6, and three take it under 0.5.
FADE = 8
STORY_VARIANCE = 4
OFFSET_VARIANCE = 2


def later_flags(labelled: Sequence[Labelled]) -> Flags:
    sizes = Counter(cascade.topic for cascade in labelled)
    enough = min(ENOUGH, max(sizes.values(), default=0) / 2)
    return np.array([cascade.topic == ADDED or sizes[cascade.topic] < enough for cascade in labelled], bool)


def kernel(similarities: Matrix) -> Floats:
    return STORY_VARIANCE * np.exp(FADE * (similarities.astype(float) - 1))


def shift_weights(places: Matrix, scores: Floats, suspect: Flags) -> Floats:
    """One for each label, such that shift(x) = kernel(similarities of x to the labels) @ weights."""
    covariance, expected = kernel(places @ places.T) + OFFSET_VARIANCE, logit(scores)

    def loss(weights: Floats) -> tuple[float, Floats]:
        shifts = covariance @ weights
        odds = expected + shifts
        value = (np.logaddexp(0, odds) - odds * suspect).sum() + weights @ shifts / 2
        return value, covariance @ (expit(odds) - suspect + weights)

    return minimize(loss, np.zeros(len(scores)), jac=True, method="L-BFGS-B").x
