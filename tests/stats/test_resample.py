import numpy as np
import pytest
from scipy import stats

from capaudit.stats import resample
from capaudit.stats.intervals import compute_interval


@pytest.mark.parametrize(("successes", "trials"), [(0, 5), (5, 5), (3, 10), (70, 100)])
def test_proportion_interval_matches_jeffreys(successes, trials):
    values = np.column_stack([np.arange(trials) < successes, np.ones(trials)])
    sums = resample.bootstrap_sums(values, np.arange(trials), 20_000, 0)
    actual = compute_interval(resample.compute_proportion_draws(sums[:, :1], sums[:, 1:], 0))
    low, high = stats.beta(successes + 0.5, trials - successes + 0.5).ppf([0.025, 0.975])
    assert (actual.low[0], actual.high[0]) == pytest.approx((low, high), abs=0.012)
    assert actual.low[0] <= actual.value[0] == successes / trials <= actual.high[0]


def test_bootstrap_sums_share_resamples_across_columns():
    values, cluster_ids = np.random.default_rng(0).random((40, 3)), np.arange(40) // 4
    alone = resample.bootstrap_sums(values[:, 1:2], cluster_ids, 50, 7)
    grouped = resample.bootstrap_group_sums(
        values[:, 1], 0 * cluster_ids, cluster_ids, (1, 10), 50, 7
    )
    assert alone == pytest.approx(resample.bootstrap_sums(values, cluster_ids, 50, 7)[:, 1:2])
    assert alone == pytest.approx(grouped)
