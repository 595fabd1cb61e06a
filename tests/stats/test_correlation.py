import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy import stats

from capaudit.stats.correlation import bootstrap_rating_correlations, compute_rank_correlations

# Few distinct values, so that ties abound.
PAIRS = st.lists(st.tuples(st.integers(-4, 4), st.integers(1, 6)), min_size=3, max_size=30).map(
    lambda pairs: np.array(pairs, dtype=float).T
)


def compute_with_scipy(x, y):
    taus = [stats.kendalltau(x, y, variant=variant).statistic for variant in "bc"]
    return [*taus, stats.pearsonr(x, y).statistic]


@given(PAIRS)
def test_rank_correlations_match_scipy(pairs):
    assume(np.ptp(pairs, axis=1).all())
    count = 1 + np.arange(pairs.shape[1]) % 3
    x, y = pairs.repeat(count, axis=1)
    ordered = [
        (x[i] - x[j]) * (y[i] - y[j]) for i, j in zip(*np.nonzero(y > y[:, None]), strict=True)
    ]
    expected = [
        stats.spearmanr(x, y).statistic,
        stats.kendalltau(x, y).statistic,
        (1 + np.sign(ordered).mean()) / 2,
    ]
    assert compute_rank_correlations(x[None], y[None])[0] == pytest.approx(expected)
    assert compute_rank_correlations(pairs[:1], pairs[1:], count[None])[0] == pytest.approx(
        expected
    )


@given(PAIRS, st.sampled_from([1e-200, 1, 1e200]))
def test_rating_correlations_match_scipy_at_any_scale(pairs, scale):
    used = np.arange(pairs.shape[1]) != 1
    assume(np.ptp(pairs[:, used], axis=1).all())
    cluster_ids = np.arange(len(used)) // 2
    draws = bootstrap_rating_correlations(scale * pairs[0], pairs[1], cluster_ids, used, 10, 0)
    assert draws[0] == pytest.approx(compute_with_scipy(*pairs[:, used]), abs=1e-9)


def test_rating_correlation_errors_match_naive_cluster_bootstrap():
    random, cluster_ids = np.random.default_rng(0), np.arange(150).repeat(3)
    quality = random.normal(size=150)[cluster_ids]
    score = quality + random.normal(size=150)[cluster_ids]
    rating = np.round(quality + 0.5 * random.normal(size=450)).clip(-2, 2)
    resamples = (np.arange(450).reshape(150, 3)[random.integers(150, size=150)] for _ in range(400))
    naive = [compute_with_scipy(score[rows.ravel()], rating[rows.ravel()]) for rows in resamples]
    draws = bootstrap_rating_correlations(score, rating, cluster_ids, cluster_ids >= 0, 2000, 0)
    assert draws[1:].std(axis=0) == pytest.approx(np.std(naive, axis=0), rel=0.1)
