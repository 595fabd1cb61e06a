import numpy as np
import pytest

from capaudit.stats import ties


@pytest.mark.parametrize("tied", [0, 17, 100])
def test_tie_threshold_reproduces_human_tie_count(tied):
    margin = np.random.default_rng(0).normal(size=100)
    outcome = ties.compute_outcomes(margin, ties.fit_tie_threshold(margin, np.arange(100) < tied))
    assert np.sum(outcome == 0.5) == tied
    assert ((outcome - 0.5) * margin >= 0).all()


def test_outcomes_tie_equal_scores_and_keep_nan():
    margin = ties.compute_margins(np.array([0.1 + 0.2, 2e-90, np.nan]), np.array([0.3, 1e-90, 1]))
    np.testing.assert_equal(ties.compute_outcomes(margin, 0), [0.5, 1, np.nan])


def test_cross_fitted_threshold_excludes_held_out_cluster():
    random, cluster_ids = np.random.default_rng(0), np.arange(300) // 3
    margin, tied, fold = (
        random.normal(size=300),
        random.random(300) < 0.2,
        ties.draw_folds(cluster_ids, 0),
    )
    before = ties.fit_held_out_thresholds(margin, tied, fold, cluster_ids >= 0, np.ones(300))
    after = ties.fit_held_out_thresholds(
        margin, tied | (cluster_ids == 0), fold, cluster_ids >= 0, np.ones(300)
    )
    assert (before == after)[cluster_ids == 0].all()
    assert (before < after)[fold != fold[0]].all()
