import numpy as np

from capaudit.stats.intervals import compute_rank_interval


def test_rank_intervals_overlap_only_for_close_models():
    strengths = np.array([30, 10.5, 10, -20])
    noise = np.random.default_rng(0).normal(size=(500, 4))
    actual = compute_rank_interval(np.vstack([strengths, strengths + noise]))
    assert actual.value.tolist() == [1, 2, 3, 4]
    assert (actual.low.tolist(), actual.high.tolist()) == ([1, 2, 2, 4], [1, 3, 3, 4])
