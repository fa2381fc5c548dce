import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from turfwatch.evaluation.metrics import Outcomes, estimate, measure


def outcomes(seed, size=60, signal=0.3):
    rng = np.random.default_rng(seed)
    suspect = np.arange(size) % 3 == 0
    scores = (rng.random(size) * (1 - signal) + signal * suspect).round(1)
    return Outcomes(suspect, scores >= 0.5, scores)


@given(st.integers(0, 999))
def test_figures_match_scikit_learn_ties_included(seed):
    truth, flagged, scores = fold = outcomes(seed)
    expected = {
        "precision": metrics.precision_score(truth, flagged),
        "recall": metrics.recall_score(truth, flagged),
        "f1": metrics.f1_score(truth, flagged),
        "macro_f1": metrics.f1_score(truth, flagged, average="macro"),
        "balanced_accuracy": metrics.roc_auc_score(truth, flagged),
        "roc_auc": metrics.roc_auc_score(truth, scores),
        "average_precision": metrics.average_precision_score(truth, scores),
        "brier": metrics.brier_score_loss(truth, scores),
    }
    assert {name: measure(fold)[name] for name in expected} == pytest.approx(expected)


def test_calibration_error_is_the_gap_between_scores_and_shares():
    suspect = np.array([True, False, False, False, True, True, True, True])
    fold = Outcomes(suspect, suspect, np.array([0.25] * 4 + [0.8] * 4))
    assert measure(fold)["calibration_error"] == pytest.approx(0.1)


def test_intervals_narrow_with_more_data_and_differences_are_paired():
    small, large = (estimate([outcomes(1, size)])["roc_auc"] for size in (60, 1_500))
    assert small.low < large.low < large.value < large.high < small.high
    same = estimate([outcomes(1)], less=[outcomes(1)])["f1"]
    assert (same.low, same.value, same.high) == (0, 0, 0)
    assert estimate([outcomes(1, signal=0.5)], less=[outcomes(1, signal=0)])["roc_auc"].low > 0
