"""The simulations, in small form."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from capaudit.analyses.general.calibration import EVEN, describe_calibration, simulate_calibration
from capaudit.simulation.arena import BONUS, Arena

RUNS = 14


@pytest.fixture(scope="module")
def small():
    return simulate_calibration(RUNS, seed=1, workers=1)


@pytest.mark.slow
def test_simulate_few_runs_meets_targets(small):
    hits, runs = (small["value"] * small["runs"]).round(), small["runs"]
    rare, actual = small["target"] == "at most 7%", small["target"].str.startswith("at least")
    assert (hits[rare] <= stats.binom.ppf(0.9999, runs[rare], 0.07)).all()
    assert (hits[actual] >= stats.binom.ppf(0.0001, runs[actual], 0.85)).all()
    # Pooled, the runs are many enough to hold to the targets themselves.
    assert (
        small.loc[small["measure"].str.contains("false flag|flagged beside"), "value"].mean()
        <= 0.07
    )
    assert small.loc[small["measure"] == "metric's favourite flagged", "value"].mean() >= 0.85
    assert 0.93 <= small.loc[small["target"] == "93–97%", "value"].mean() <= 0.97


@pytest.mark.slow
def test_simulate_row_resampling_undercovers(small):
    shares = small.set_index(["scenario", "measure"]).loc["20 battles an image", "value"]
    assert shares["rating covered if rows are resampled"] < shares["rating covered"]


@pytest.mark.slow
def test_simulate_ignores_worker_count():
    pd.testing.assert_frame_equal(
        simulate_calibration(2, workers=1), simulate_calibration(2, workers=2)
    )


@pytest.mark.slow
def test_describe_calibration_names_missed_targets(small):
    table = small.assign(met=small.index != 0, missed=small.index == 0, value=0.25)
    missed = (
        "1 is clearly missed: blind metric, false flag: equal noise, even strengths (25.0% against"
    )
    assert missed in describe_calibration(table)


@pytest.mark.parametrize("weighted", [False, True])
def test_arena_truth_matches_large_sample(weighted):
    arena = Arena(EVEN[1::3], battles=200_000, images=10**7, weighted=weighted)
    sample, truth = arena.draw(0, singled_out=3), arena.truth
    weight = 1 / sample.probability

    def compute_verdicts(metric):
        lead = np.subtract(*sample.scores[metric][sample.ids])
        return np.where(np.abs(lead) < truth.metric_tie_margin, 0.5, lead > 0)

    def compute_win_rates(outcome):
        sides, won = sample.sides.ravel(), np.array([outcome, 1 - outcome]) * weight
        return np.bincount(sides, won.ravel()) / np.bincount(sides, np.tile(weight, 2))

    noisy = compute_verdicts("noisy")
    assert compute_win_rates(sample.vote) == pytest.approx(truth.win_rate, abs=0.006)
    assert compute_win_rates(noisy) == pytest.approx(truth.metric_win_rate, abs=0.006)
    gain = compute_win_rates(compute_verdicts("favouring")) - compute_win_rates(noisy)
    assert gain[3] == pytest.approx(BONUS, abs=0.003)
    agreement = np.average(noisy == sample.vote, weights=weight)
    assert agreement == pytest.approx(truth.agreement, abs=0.004)
