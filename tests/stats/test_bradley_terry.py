import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from capaudit.stats import bradley_terry
from support.paired_battles import (
    CLUSTER_COUNT,
    CLUSTER_IDS,
    CLUSTER_OPTIONS,
    CONTRASTS,
    DESIGN_MATRIX,
    MODEL_COUNT,
    OUTCOME,
    WEIGHT,
    A,
    B,
)


def test_fit_and_covariance_match_statsmodels_logit():
    expected = sm.Logit(OUTCOME, DESIGN_MATRIX).fit(disp=False)
    wins = bradley_terry.build_win_matrix(A, B, OUTCOME, MODEL_COUNT)
    strengths = bradley_terry.fit_strengths(wins, prior=0)
    assert CONTRASTS @ strengths == pytest.approx(expected.params, abs=1e-7)
    covariance = (
        CONTRASTS
        @ bradley_terry.estimate_strength_covariance(wins, strengths, prior=0)
        @ CONTRASTS.T
    )
    assert covariance == pytest.approx(expected.cov_params())


def test_weighted_fit_matches_statsmodels_glm():
    expected = sm.GLM(OUTCOME, DESIGN_MATRIX, sm.families.Binomial(), var_weights=WEIGHT).fit()
    strengths = bradley_terry.fit_strengths(
        bradley_terry.build_win_matrix(A, B, OUTCOME, MODEL_COUNT, WEIGHT), 0
    )
    assert CONTRASTS @ strengths == pytest.approx(expected.params, abs=1e-7)


@given(arrays(float, (5, 5), elements=st.sampled_from([0, 0, 0.5, 1, 7, 100_000])))
def test_fit_reaches_maximum_with_extreme_counts(wins):
    np.fill_diagonal(wins, 0)
    wins += np.eye(5, k=1)
    strengths = bradley_terry.fit_strengths(wins, prior=0.1)
    battle_counts = wins + wins.T
    shares = battle_counts / battle_counts.sum(axis=1, keepdims=True)
    wins = wins + 0.1 * (shares + shares.T)
    win_probability = 1 / (1 + np.exp(strengths - strengths[:, None]))
    assert ((wins + wins.T) * win_probability).sum(axis=1) == pytest.approx(
        wins.sum(axis=1), abs=1e-4
    )


def test_bootstrap_errors_match_cluster_robust_errors():
    # Repeating a battle within its cluster adds no information.
    repeated = (np.tile(column, 4) for column in (A, B, OUTCOME, CLUSTER_IDS))
    draws = np.array(
        [
            *bradley_terry.bootstrap_strengths(
                *repeated, (MODEL_COUNT, CLUSTER_COUNT), rounds=2000, seed=0
            )
        ]
    )
    expected = sm.Logit(OUTCOME, DESIGN_MATRIX).fit(disp=False, **CLUSTER_OPTIONS)
    assert (draws[1:] @ CONTRASTS.T).std(axis=0) == pytest.approx(expected.bse, rel=0.06)


@pytest.mark.parametrize(
    "steps", [bradley_terry.MAX_QUASI_NEWTON_STEPS, 1], ids=["converged", "fallback"]
)
def test_quasi_newton_bootstrap_matches_newton(monkeypatch, steps):
    random, models = np.random.default_rng(0), 40
    # Some models have hundreds of battles, and some a handful.
    a = np.append(random.integers(8, size=900), np.arange(models - 1))
    b = np.append(8 + random.integers(models - 8, size=900) ** 2 // 32, np.arange(1, models))
    battles = a, b, 1.0 * (random.logistic(size=len(a)) < 0.05 * (b - a)), np.arange(len(a))

    def compute_draws():
        actual = bradley_terry.bootstrap_strengths(
            *battles, (models, len(a)), prior=0.1, rounds=50, seed=0
        )
        return np.array(list(actual))

    monkeypatch.setattr(bradley_terry, "MAX_QUASI_NEWTON_STEPS", steps)
    quasi_newton_draws = compute_draws()
    monkeypatch.setattr(bradley_terry, "MIN_QUASI_NEWTON_MODELS", 1000)
    assert quasi_newton_draws == pytest.approx(compute_draws(), abs=0.002)
