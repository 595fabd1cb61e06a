import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.special import expit

from capaudit.stats.bradley_terry import estimate_strength_covariance, fit_strengths
from capaudit.stats.sampling import SAMPLERS, compute_inversion_gain


def compute_win_rates(strengths):
    return expit(np.subtract.outer(strengths, strengths))


def build_upper_mask(models):
    return np.triu(np.ones((models, models), dtype=bool), 1)


@pytest.mark.parametrize("name", SAMPLERS)
@given(arrays(float, (5, 5), elements=st.sampled_from([0, 0.5, 3, 100_000])), st.integers(1, 1023))
def test_probabilities_are_positive_only_for_allowed_pairs(name, wins, bits):
    allowed = build_upper_mask(5)
    allowed[build_upper_mask(5)] = [bits >> index & 1 for index in range(10)]
    probabilities = SAMPLERS[name].probabilities(wins * (1 - np.eye(5)), allowed)
    assert probabilities.sum() == pytest.approx(1)
    assert ((probabilities > 0) == allowed).all()


def test_paper_sampler_matches_closed_form():
    wins = np.array([[0, 3, 0], [3, 0, 7], [0, 1, 0]], dtype=float)
    gains = [(0.25, 8), (0.25, 2), (0.8 * 0.2, 10)]
    expected = np.array([(v / n) ** 0.5 - (v / (n + 1)) ** 0.5 for v, n in gains])
    probabilities = SAMPLERS["paper"].probabilities(wins, build_upper_mask(3))[build_upper_mask(3)]
    assert probabilities == pytest.approx(expected / expected.sum())


def test_inversion_gain_matches_finite_difference():
    rates = compute_win_rates([1, 0.9, 0.5, 0.45, -1]) * (1 - np.eye(5))
    wins, (first, second) = 200 * rates, np.nonzero(build_upper_mask(5))
    strengths = fit_strengths(wins)

    def compute_difference_variances(wins):
        strength_covariance = estimate_strength_covariance(wins, strengths)
        return (
            strength_covariance[first, first]
            + strength_covariance[second, second]
            - 2 * strength_covariance[first, second]
        )

    # A gap's chance of the wrong sign is its density at 0, times its standard error.
    before = compute_difference_variances(wins)
    density = np.exp(-((strengths[first] - strengths[second]) ** 2) / 2 / before) / before**0.5
    effects = []
    for pair in zip(first, second, strict=True):
        updated_wins = wins.copy()
        updated_wins[pair] += 1
        effects.append(density @ (before**0.5 - compute_difference_variances(updated_wins) ** 0.5))
    assert compute_inversion_gain(wins)[build_upper_mask(5)] / 2 == pytest.approx(effects, rel=0.01)
