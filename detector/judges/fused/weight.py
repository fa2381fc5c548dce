"""How much an adviser's opinion adds to the quick score, fitted on examples that neither was trained on.

An opinion shifts the quick log-odds along a fitted line, so the adviser's own threshold and confidence play no part,
and one that only repeats the quick score adds nothing. Without clear evidence of help there is no weight at all.
"""

import msgspec
import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.optimize import minimize
from scipy.special import expit, logit

MIN_EXAMPLES = 16
MIN_EVIDENCE = 2.33  # In standard deviations: a useless adviser reaches it about one time in a hundred.
PRIOR_SPREAD = np.array([1.0, 3.0])  # Of the line's intercept and slope.


def log_odds(probability: ArrayLike) -> NDArray[np.float64]:
    return logit(np.clip(np.asarray(probability, float), 1e-6, 1 - 1e-6))


class Weight(msgspec.Struct, frozen=True):
    examples: int = 0
    evidence: float = 0.0  # Below zero if the adviser misleads.
    intercept: float = 0.0
    slope: float = 0.0
    lowest: float = 0.0  # Of the opinions that were weighed, as log-odds. One outside them counts as the nearest.
    highest: float = 0.0

    @property
    def earned(self) -> bool:
        return self.slope > 0

    def shift(self, opinion: float) -> float:
        return self.intercept + self.slope * float(np.clip(log_odds(opinion), self.lowest, self.highest))


def fit_weight(quick: ArrayLike, opinions: ArrayLike, suspect: ArrayLike) -> Weight:
    offset, said, truth = log_odds(quick), log_odds(opinions), np.asarray(suspect, float)
    if len(truth) < MIN_EXAMPLES or truth.min() == truth.max() or said.std() < 1e-6:
        return Weight(len(truth))
    design = np.column_stack([np.ones(len(said)), (said - said.mean()) / said.std()])

    def fit(terms: int) -> tuple[float, NDArray[np.float64]]:
        def loss(line: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
            odds, pull = offset + design[:, :terms] @ line, line / PRIOR_SPREAD[:terms] ** 2
            value = np.logaddexp(0, odds).sum() - truth @ odds + line @ pull / 2
            return value, (expit(odds) - truth) @ design[:, :terms] + pull

        best = minimize(loss, np.zeros(terms), jac=True)
        return best.fun, best.x

    (without, _), (with_it, (intercept, slope)) = fit(1), fit(2)
    evidence = float(np.sign(slope) * np.sqrt(2 * max(without - with_it, 0)))
    if evidence < MIN_EVIDENCE:
        return Weight(len(truth), evidence)
    # An estimate that only just passed was probably lucky, and is shrunk the most.
    trust = 1 - 1 / evidence**2
    slope /= said.std()
    line = trust * (intercept - slope * said.mean()), trust * slope
    return Weight(len(truth), evidence, *map(float, (*line, said.min(), said.max())))
