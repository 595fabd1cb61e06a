import math

import numpy as np
import pytest

from capaudit.analyses.general.probes import analyse_probes
from capaudit.probes.captions import load_coco_captions
from capaudit.probes.pairs import build_minimal_pairs, estimate_pair_effects
from capaudit.probes.perturbations import FALSIFYING, PERTURBATIONS
from support.probe_tables import compute_reference_cider, get_row, strip_punctuation


@pytest.fixture(scope="module")
def pairs():
    return build_minimal_pairs(load_coco_captions(), 40)


@pytest.fixture(scope="module")
def effects(pairs):
    return estimate_pair_effects(pairs, ["length", "bleu1"])


def test_build_pairs_uses_distinct_images(pairs):
    assert pairs.groupby("change")["image"].nunique().to_dict() == dict.fromkeys(PERTURBATIONS, 40)
    assert (pairs["changed"] != pairs["control"]).all()
    assert not any(pair.original in pair.references for pair in pairs.itertuples())


def test_build_pairs_false_control_has_equal_length(pairs):
    false = pairs[pairs["change"].isin(FALSIFYING)]
    assert (false["control"] != false["original"]).all()
    assert false["control"].str.count(" ").equals(false["changed"].str.count(" "))


def test_build_pairs_skips_rare_perturbation():
    actual = build_minimal_pairs(load_coco_captions().head(100), 20)
    assert "padding" in set(actual["change"])
    assert "swapped attributes" not in set(actual["change"])


def test_pair_effects_invented_object_matches_pycocoevalcap(pairs):
    part = pairs[pairs["change"] == "invented object"]
    part = part.assign(
        **{
            column: part[column].map(strip_punctuation)
            for column in ("original", "changed", "control")
        },
        references=[tuple(map(strip_punctuation, texts)) for texts in part["references"]],
    )
    original, false, control, other = (
        compute_reference_cider(texts, part["references"])
        for texts in (
            part["original"],
            part["changed"],
            part["control"],
            np.roll(part["original"], 1),
        )
    )
    baseline = np.mean(original - other)
    expected = {
        "lower": np.mean(false < control),
        "higher": np.mean(false > control),
        "accuracy": np.mean(1 + np.sign(control - false)) / 2,
        "size": np.mean(false - control) / baseline,
        "uncontrolled_size": np.mean(false - original) / baseline,
    }
    effects = estimate_pair_effects(part, ["cider"])
    for statistic, value in expected.items():
        assert get_row(effects, statistic=statistic).value == pytest.approx(value)
    assert (
        get_row(effects, statistic="uncontrolled_size").high
        < -0.1
        < get_row(effects, statistic="size").low
    )


def test_pair_effects_length_metric_at_chance(effects):
    actual = effects.query("rater == 'length' and statistic == 'accuracy'").set_index("change")
    assert actual.loc["invented object", "value"] == actual.loc["negation", "value"] == 0.5
    assert actual.loc["padding", "value"] == 0


def test_pair_effects_bleu1_ignores_word_order(effects):
    actual = get_row(effects, rater="bleu1", change="swapped order", statistic="lower")
    assert actual.value == 0
    assert 0 < actual.high < 0.15


def test_pair_effects_zero_baseline_gives_nan_size(effects):
    actual = get_row(effects, rater="length", change="padding", statistic="size")
    assert math.isnan(actual.value)
    assert "baseline" in actual.note


@pytest.mark.slow
def test_probes_result_includes_user_metric(pairs):
    def penalize_negation(caption, references):
        return sum(word in " ".join(references) for word in caption.split()) - 9 * (
            " not " in caption
        )

    result = analyse_probes(pairs, ["bleu1", penalize_negation])
    assert result.user_raters == ("penalize_negation",)
    assert (
        get_row(
            result["pairs"], rater="penalize_negation", change="negation", statistic="accuracy"
        ).value
        == 1
    )
    assert "penalize_negation" in result.finding
    sizes = result["pair_sizes"].query("statistic == 'size'")
    texts = [text.get_text().rstrip("*") for text in result.figure("pair_sizes").axes[0].texts]
    printed = sorted(int(text.replace("−", "-")) for text in texts)
    assert printed == sorted(round(100 * value) for value in sizes["value"])
    curve = result["cider_lengths"].query(
        "statistic == 'score' and length == 'long' and rater == 'cider'"
    )
    assert list(result.figure("cider_lengths").axes[1].lines[0].get_ydata()) == list(curve["value"])
