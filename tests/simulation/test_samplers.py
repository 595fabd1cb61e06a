import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from capaudit.evaluation.protocol import Protocol
from capaudit.simulation.samplers import compare_samplers
from capaudit.stats.sampling import SAMPLERS


def compute_win_rates(strengths):
    return expit(np.subtract.outer(strengths, strengths))


def test_compare_samplers_is_deterministic_with_uniform_ratio_one():
    rates, samplers = (
        pd.DataFrame(compute_win_rates(np.linspace(0, 0.6, 8))),
        {name: SAMPLERS[name] for name in ("uniform", "doubt")},
    )
    first, second = (compare_samplers(rates, 100, Protocol(rounds=20), samplers) for _ in range(2))
    assert first["value"].notna().all()
    assert first.equals(second)
    assert first.query("sampler == 'uniform'")["value"].tolist() == pytest.approx([1, 1])
