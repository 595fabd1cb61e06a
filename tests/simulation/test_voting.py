import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from scipy.stats import binom, kendalltau

from capaudit.evaluation.protocol import Protocol
from capaudit.evaluation.ranking import estimate_leaderboard, get_ratings
from capaudit.simulation.voting import (
    count_inversions,
    estimate_required_votes,
    simulate_ranking_errors,
    simulate_votes,
)
from capaudit.stats.bradley_terry import build_win_matrix, fit_strengths, to_rating
from capaudit.stats.sampling import SAMPLERS


def compute_win_rates(strengths):
    return expit(np.subtract.outer(strengths, strengths))


def test_count_inversions_matches_kendall_distance():
    strengths, truth = np.random.default_rng(0).normal(size=(2, 12))
    assert count_inversions(strengths, truth) == pytest.approx(
        33 * (1 - kendalltau(strengths, truth)[0])
    )


def test_inversion_rate_of_two_models_matches_binomial():
    rates = np.array([[np.nan, 0.55], [0.45, np.nan]])
    errors = simulate_ranking_errors(rates, SAMPLERS["doubt"], [11, 101], 2000, prior=0.1, seed=0)
    assert errors[0].mean(axis=0) == pytest.approx(binom.cdf([5, 50], [11, 101], 0.55), abs=0.03)


def test_simulate_votes_weights_restore_uniform_pair_counts():
    rates = compute_win_rates([2, 0, 0, -2])
    *_, (weighted, unweighted) = simulate_votes(rates, SAMPLERS["doubt"], [100, 1200], 200, seed=0)
    assert (unweighted.sum(axis=(1, 2)) == 1200).all()
    assert unweighted.mean(axis=0)[1, 2] > 1.5 * 200 * rates[1, 2]
    assert weighted.mean(axis=0) == pytest.approx(200 * rates * (1 - np.eye(4)), abs=4)


def test_leaderboard_weights_match_simulation_weights():
    random, protocol = np.random.default_rng(0), Protocol(rounds=10)
    a, outcome = random.integers(4, size=200), random.integers(2, size=200)
    b, probabilities = (a + random.integers(1, 4, size=200)) % 4, random.uniform(0.01, 0.5, 200)
    battles = pd.DataFrame({"model_a": a.astype(str), "model_b": b.astype(str)})
    battles = battles.assign(winner=np.where(outcome, "a", "b"), probability=probabilities)
    wins = build_win_matrix(a, b, outcome, 4, 1 / probabilities)
    expected = to_rating(fit_strengths(wins * 200 / wins.sum(), protocol.prior))
    assert get_ratings(
        estimate_leaderboard(battles, protocol)
    ).sort_index().tolist() == pytest.approx(expected)


def test_required_votes_invert_power_law_without_extrapolation():
    votes = [100, 400, 1600]
    required_votes = estimate_required_votes(10 / np.sqrt(votes), votes, np.array([2, 0.4, 0.1]))
    assert required_votes == pytest.approx([np.nan, 625, np.nan], nan_ok=True)
