import numpy as np
import pandas as pd
import pytest
from scipy import stats

from capaudit.probes.estimation import estimate_means, select_metrics


def test_estimate_means_matches_t_interval():
    values = np.random.default_rng(0).normal(size=400)
    actual = estimate_means(pd.DataFrame({"x": values})).iloc[0]
    expected = stats.ttest_1samp(values, 0).confidence_interval()
    assert [actual["low"], actual["high"]] == pytest.approx(expected, abs=0.015)


def test_select_metrics_skips_unavailable_metric():
    selection = select_metrics(["bleu1", "clipscore"])
    assert selection.metrics == ["bleu1"]
    assert "images" in selection.skipped["clipscore"]
