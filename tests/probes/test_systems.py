import numpy as np
import pandas as pd
import pytest
from scipy import stats

from capaudit.probes.systems import (
    estimate_system_differences,
    measure_disagreement,
    rank_systems,
    score_systems,
)
from support.probe_tables import score_brevity

WORD_COUNTS = {"a": 10, "b": 14, "c": 14, "x": 30, "y": 20}


@pytest.fixture(scope="module")
def captions():
    """a, b and c share their images, and so do x and y."""
    random = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "image": f"{model in 'xy'}{image}",
            "model": model,
            "caption": "word " * (words + random.integers(5)),
            "references": (f"word {model in 'xy'}{image}",),
        }
        for model, words in WORD_COUNTS.items()
        for image in range(60)
    )


@pytest.fixture(scope="module")
def scores(captions):
    return score_systems(captions, ["length", score_brevity], sample_size=30)


def test_rank_systems_groups_by_image_set(scores):
    ranks = rank_systems(scores).set_index(["rater", "model"])
    assert ranks.loc["length", "rank"][["a", "x", "y"]].tolist() == [3, 1, 2]
    assert ranks.groupby("rater")["n"].unique().map(list).to_dict() == {
        "length": [60],
        "score_brevity": [30],
    }


def test_system_differences_match_paired_t_test(captions, scores):
    words = captions.pivot(index="image", columns="model", values="caption").map(len, "ignore") / 5
    gaps = (
        estimate_system_differences(scores)
        .query("rater == 'length'")
        .set_index(["model_a", "model_b"])
    )
    assert list(gaps.index) == [("a", "b"), ("a", "c"), ("b", "c"), ("x", "y")]
    assert gaps.loc[("b", "c"), "value"] == pytest.approx((words["b"] - words["c"]).mean())
    # Holm's correction does not change the largest p-value.
    expected = stats.ttest_rel(words["b"], words["c"], nan_policy="omit").pvalue
    assert gaps.loc[("b", "c"), "p_adjusted"] == pytest.approx(expected, abs=0.04)


def test_disagreement_counts_only_significant_contradictions(scores):
    actual = measure_disagreement(estimate_system_differences(scores)).iloc[0]
    assert (actual["n"], actual["contradictions"]) == (4, 3)
    assert actual["value"] >= 0.75
