"""The whole flow, from public files to estimates, against figures that others have printed."""

import shutil

import pytest

import capaudit
from capaudit.analyses.model_agreement import estimate_rater_rankings
from capaudit.evaluation.protocol import resolve_protocol
from capaudit.evaluation.ranking import HumanRanking
from capaudit.studies.registry import load_study

COCO_METRICS = ["bleu1", "bleu4", "rouge-l", "meteor", "cider"]


def audited(study, metrics=COCO_METRICS, preset="default", **fields):
    protocol = resolve_protocol(preset, study, **{"rounds": 20, **fields})
    return capaudit.audit(study, metrics=metrics, protocol=protocol)


def values(result, raters, *path):
    actual = [result["metrics"][rater] for rater in raters]
    for key in path:
        actual = [entry[key] for entry in actual]
    return [entry["value"] for entry in actual]


@pytest.mark.parametrize(
    ("study", "statistic", "printed"),
    [
        ("flickr8k-expert", "rating_tau_c", [32.324, 30.776, 32.314, 41.822, 43.891]),
        ("flickr8k-cf", "rating_tau_b", [17.946, 16.863, 19.903, 22.269, 24.619]),
    ],
)
def test_flickr8k_to_three_decimals(public_study, study, statistic, printed):
    result = audited(public_study(study)).to_json()
    assert [round(100 * v, 3) for v in values(result, COCO_METRICS, statistic)] == printed


def test_pascal_fixed_draw_matches_published(public_study):
    printed = {
        "rouge-l": [63.5, 96.1, 91.8, 61.3],
        "meteor": [63.7, 97.5, 93.2, 65.5],
        "cider": [65.8, 98.7, 90.7, 65.2],
    }
    metrics = audited(public_study("pascal50s"), list(printed)).to_json()["metrics"]
    for name, expected in printed.items():
        actual = [100 * metrics[name]["tiers"][tier]["value"] for tier in ("HC", "HI", "HM", "MM")]
        assert actual == pytest.approx(expected, abs=0.0501)


def test_thumb_agreement_and_bias(public_study):
    raters = ["bleu4", "rouge-l", "cider", "meteor"]
    audit = audited(public_study("thumb"), raters, ties="in-sample", exclude_humans="none")
    result = audit.to_json()
    assert result["rows"] == {"read": 5000, "used": 5000, "dropped": {}}
    assert values(result, raters, "agreement") == pytest.approx(
        [0.391, 0.429, 0.446, 0.461], abs=5.1e-4
    )
    assert values(result, raters, "bias", "Human") == pytest.approx(
        [-0.337, -0.342, -0.347, -0.295], abs=5.1e-4
    )
    golden = audit.leaderboard.query("statistic == 'win_rate'")["value"]
    assert list(golden) == pytest.approx([0.725, 0.551, 0.517, 0.415, 0.293], abs=5.1e-4)


def test_cider_disfavours_people_on_thumb_and_no_model_that_it_overrates(public_study):
    cider = audited(public_study("thumb"), ["cider"], rounds=1000).to_json()["metrics"]["cider"]
    assert "Human" in cider["disfavoured"]
    assert all(cider["bias"][model]["value"] < 0 for model in cider["disfavoured"])


def test_figure_3():
    models = {
        entry["model"]: entry for entry in capaudit.rank("caparena-published").to_json()["models"]
    }
    ratings = {
        "GPT-4o-0806": 1151,
        "Gemini-2.0-flash-exp": 1136,
        "human": 1131,
        "LLaVA-1.5-7B": 660,
    }
    win_rates = {"GPT-4o-0806": 0.683, "human": 0.660, "LLaVA-1.5-7B": 0.120}
    assert {m: models[m]["rating"]["value"] for m in ratings} == pytest.approx(ratings, abs=1)
    assert {m: models[m]["win_rate"]["value"] for m in win_rates} == pytest.approx(
        win_rates, abs=1e-3
    )
    gaps = HumanRanking(
        load_study("caparena-published").battles, resolve_protocol()
    ).estimate_differences()
    gap = gaps.set_index(["model", "opponent"]).loc["GPT-4o-0806", "human"]
    assert gap["value"] == pytest.approx(20, abs=1)
    assert (gap["low"], gap["high"]) == pytest.approx((-14, 53), abs=4)


def test_auto_leaderboard_correlation_matches_published():
    result = capaudit.audit("caparena-published").to_json()
    raters = ["caparena-auto", "mean-length"]
    spearman, kendall = values(result, raters, "spearman"), values(result, raters, "kendall")
    assert (round(spearman[0], 4), round(kendall[0], 4)) == (0.9429, 0.8242)
    assert (round(spearman[1], 3), round(kendall[1], 3)) == (0.644, 0.538)


def test_caparena_protocol_matches_released_code(public_file, tmp_path):
    shutil.copytree(
        public_file("caparena-layout"), tmp_path / "caparena", copy_function=shutil.copyfile
    )
    audit = audited(load_study("caparena", tmp_path), "none", "caparena", rounds=1000)
    rows = audit.agreement.query("statistic == 'agreement'")
    assert list(rows["n"]) == [739, 125, 127, 248, 239]
    assert list(rows["value"].round(3)) == [0.539, 0.504, 0.567, 0.528, 0.552]
    elo = estimate_rater_rankings(audit.outcomes)
    elo = elo.query("statistic == 'rating' and rater != 'people'").set_index("model")["value"]
    released = {"VinVL-large": 1048, "VinVL-base": 1044, "Unified-VLP": 1012, "Up-Down": 896}
    assert elo.to_dict() == pytest.approx(released, abs=3)
