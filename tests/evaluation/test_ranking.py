from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

from capaudit.stats import elo
from support.reference_outcomes import (
    BATTLES,
    SCORES,
    SHARE,
    build_design,
)
from support.simulated_studies import (
    QUICK,
    rank_models,
    run_audit,
)


@pytest.fixture(scope="module")
def llmfao(public_file):
    votes = pd.read_csv(public_file("llmfao/crowd-comparisons.csv"))[["left", "right", "winner"]]
    expected = pd.read_csv(public_file("llmfao/llmfao-golden.csv"))
    return votes, expected.set_index(["algorithm", "item"])["score"]


@pytest.mark.parametrize(("prior", "points"), [(QUICK.prior, 0.5), (0.0001, 0.01)])
def test_ratings_llmfao_match_evalica(llmfao, prior, points):
    votes, expected = llmfao
    logs = 400 * np.log10(expected["bradley_terry"])
    board = rank_models(votes, replace(QUICK, prior=prior, rounds=10))
    actual = {model: entry["rating"]["value"] for model, entry in board.items()}
    assert actual == pytest.approx((1000 + logs - logs.mean()).to_dict(), abs=points)


def test_elo_llmfao_matches_evalica(llmfao):
    votes, expected = llmfao
    a, b = (expected["elo"].index.get_indexer(votes[side]) for side in ("left", "right"))
    outcome = votes["winner"].map({"left": 1, "tie": 0.5, "right": 0}).to_numpy()
    rows = np.arange(len(votes), dtype=np.uint32)
    actual = elo.compute_ratings(a, b, outcome, rows, rows[:, None], len(expected["elo"]))
    assert actual[0] == pytest.approx(expected["elo"].to_numpy())


def test_weighted_ratings_match_logit():
    chance = np.where(BATTLES["model_a"] == "m0", 0.4, 0.05)
    outcome, sides = BATTLES["winner"].map(SHARE), build_design(BATTLES).drop(columns="m0")
    logit = sm.GLM(outcome, sides, sm.families.Binomial(), var_weights=1 / chance).fit()
    study = run_audit(BATTLES.assign(p=chance), SCORES, columns={"probability": "p"}).study
    board = rank_models(study, replace(QUICK, prior=0.0001))
    gaps = [board[m]["rating"]["value"] - board["m0"]["rating"]["value"] for m in sides]
    assert gaps == pytest.approx(list(logit.params * 400 / np.log(10)), abs=0.01)
