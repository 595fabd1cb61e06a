import numpy as np
import pandas as pd
import pytest

from capaudit.analyses.planning import compute_sample_size, plan_battles
from support.simulated_studies import (
    build_battles,
    get_row,
    run_audit,
)


@pytest.mark.parametrize(("lead", "decisive"), [(0.1, 1), (0.04, 0.3)])
def test_sample_size_reaches_target_power(lead, decisive):
    battles = compute_sample_size(lead, decisive)
    chances = [(decisive + lead) / 2, (decisive - lead) / 2, 1 - decisive]
    won, lost, _ = np.random.default_rng(0).multinomial(battles, chances, 20_000).T
    assert np.mean(won - lost > 1.96 * np.sqrt(won + lost)) == pytest.approx(0.8, abs=0.015)


def test_plan_battles_two_models_uses_record():
    votes = build_battles(("x", "y", "a", 550), ("x", "y", "b", 250), ("x", "y", "tie", 200))
    scores = pd.DataFrame({"image": "1", "model": ["x", "y"], "mine": [1, 0]})
    plan = get_row(plan_battles(run_audit(votes.assign(image="1"), scores).outcomes), first="x")
    assert plan["difference"] == pytest.approx(0.15, abs=0.001)
    assert plan["value"] == compute_sample_size(0.3, 0.8)
