"""Weighing, on simulated advisers."""

import numpy as np
import pytest
from scipy.special import expit

from detector.judges.fused.weight import Weight, fit_weight


def weights(opinion, examples=96, trials=200):
    draw = np.random.default_rng(0)
    for _ in range(trials):
        quick = expit(draw.normal(size=examples))
        suspect = draw.random(examples) < quick
        yield fit_weight(quick, opinion(quick, suspect, draw.normal(size=examples)), suspect)


@pytest.mark.parametrize(
    "opinion",
    [
        pytest.param(lambda quick, suspect, noise: expit(noise), id="noise"),
        pytest.param(lambda quick, suspect, noise: quick, id="an echo of the quick score"),
        pytest.param(lambda quick, suspect, noise: expit(noise - 2 * suspect), id="inverted"),
    ],
)
def test_an_adviser_with_no_news_seldom_earns_a_weight(opinion):
    assert np.mean([weight.earned for weight in weights(opinion)]) <= 0.03


def test_a_better_adviser_earns_more():
    def reach(skill):
        found = list(weights(lambda quick, suspect, noise: expit(noise + skill * suspect), trials=50))
        assert np.mean([weight.earned for weight in found]) > 0.85
        return np.mean([weight.shift(1) - weight.shift(0) for weight in found])

    assert reach(3) > reach(1) > 0


def test_bare_words_can_be_weighed_and_never_make_a_verdict_certain():
    (weight,) = weights(lambda quick, suspect, noise: suspect.astype(float), trials=1)
    assert -7 < weight.shift(0) < -2
    assert 2 < weight.shift(1) < 7


def test_too_few_examples_earn_nothing():
    assert set(weights(lambda quick, suspect, noise: suspect.astype(float), examples=15, trials=3)) == {Weight(15)}
