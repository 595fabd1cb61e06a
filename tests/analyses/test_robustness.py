from dataclasses import replace

import numpy as np
import pytest

from capaudit.analyses.robustness import estimate_robustness
from support.simulated_studies import (
    QUICK,
    run_audit,
    simulate_arena,
)


@pytest.mark.slow
def test_robustness_variant_equals_separate_audit():
    battles, scores = simulate_arena(
        np.linspace(1, -1, 8)
    )  # with fewer models the rating method stays
    battles["winner"] = battles["winner"].mask(battles.index % 9 == 0, "skip")
    table = estimate_robustness(run_audit(battles, scores))
    changes = {
        "as reported": {},
        "threshold fitted in sample": {"ties": "in-sample"},
        "only equal scores tie": {"ties": "exact"},
        "online Elo": {"rating": "elo"},
        "skips as ties": {"skip": "tie"},
    }
    assert list(table["variant"].unique()) == list(changes)
    for variant, change in changes.items():
        expected = run_audit(battles, scores, replace(QUICK, **change)).to_json()["metrics"]
        for actual in table[table["variant"] == variant].to_dict("records"):
            estimate = expected[actual["rater"]][actual["statistic"]]
            assert {key: actual[key] for key in estimate} == estimate
