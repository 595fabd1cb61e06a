"""Votes on which rankings commonly go wrong, through `capaudit.rank` and `capaudit.audit`."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import capaudit
from capaudit.analyses.causes import estimate_length_controlled, estimate_style_effects
from capaudit.analyses.correction import estimate_corrected_win_rates, estimate_votes_saved
from capaudit.analyses.model_agreement import estimate_human_ceiling, estimate_rater_rankings
from capaudit.analyses.planning import plan_battles
from capaudit.analyses.robustness import estimate_robustness
from capaudit.errors import InputError
from capaudit.evaluation.agreement import estimate_baselines
from capaudit.report.notes import add_notes
from support.simulated_studies import (
    QUICK,
    build_battles,
    get_row,
    rank_models,
    run_audit,
    simulate_arena,
    swap_sides,
)

BATTLES, SCORES = simulate_arena()


def test_rank_unbeaten_model_finite_and_flagged():
    result = capaudit.rank(build_battles(("B", "A", "b", 5))).to_json()
    first, second = result["models"]
    assert (first["model"], second["model"]) == ("A", "B")
    # The prior of 0.1 for each model makes the record 5.2 to 0.2.
    assert first["rating"]["value"] == pytest.approx(1000 + 200 * np.log10(26))
    assert first["rating"]["low"] < first["rating"]["value"] < first["rating"]["high"] < np.inf
    assert first["win_rate"]["low"] < 0.7
    assert "unbeaten" in first["note"]
    assert "winless" in second["note"]
    assert "prior=0.1" in result["signature"]


def test_rank_separated_group_flagged():
    within = [(x, y, winner, 20) for x, y in ("AB", "CD") for winner in "ab"]
    board = rank_models(build_battles(*within, ("B", "C", "a", 20)))
    assert all("rests on the prior" in entry["note"] for entry in board.values())
    board = rank_models(build_battles(*within, ("B", "C", "a", 20), ("A", "D", "tie", 1)))
    assert not any("prior" in entry.get("note", "") for entry in board.values())


@pytest.mark.parametrize("protocol", ["default", "caparena"])
def test_rank_disconnected_groups_raises(protocol):
    with pytest.raises(InputError, match=r"never meet: \{A, B\} and \{C, D\}"):
        capaudit.rank(build_battles(("A", "B", "a", 3), ("D", "C", "tie", 3)), protocol=protocol)


def test_audit_disconnected_groups_omits_ranking():
    apart = BATTLES[(BATTLES["model_a"] < "m2") == (BATTLES["model_b"] < "m2")]
    audit = run_audit(apart, SCORES)
    good = audit.to_json()["metrics"]["good"]
    assert good["agreement"]["value"] > 0.5
    assert "spearman" not in good
    assert audit.model_agreement["note"].str.contains("{m0, m1} and {m2, m3}", regex=False).all()


@pytest.mark.parametrize("winners", ["aa", "ab", "bb"])
def test_rank_provisional_model_keeps_other_ranks(winners):
    votes = BATTLES[["model_a", "model_b", "winner"]]
    late = build_battles(("new", "m0", winners[0], 1), ("new", "m3", winners[1], 1))
    before, after = rank_models(votes), rank_models(pd.concat([votes, late]))
    new = after.pop("new")
    assert new["rating"]["low"] < new["rating"]["value"] < new["rating"]["high"]
    assert new["rating"]["high"] - new["rating"]["low"] > 500
    assert "provisional" in new["note"]
    for model, entry in after.items():
        assert entry["rank"]["value"] == before[model]["rank"]["value"]
        assert entry["rating"]["value"] == pytest.approx(before[model]["rating"]["value"], abs=5)


def test_rank_unknown_winner_label_raises():
    labels = ["tie (bothbad)", "model_a", "left", "A", "ours", "theirs"]
    board = rank_models(build_battles(*(("ours", "theirs", label, 1) for label in labels)))
    assert board["ours"]["win_rate"]["value"] == pytest.approx(4.5 / 6)
    with pytest.raises(InputError, match=r"row \d.*'maybe'"):
        rank_models(build_battles(("ours", "theirs", "a", 2), ("ours", "theirs", "maybe", 1)))


def test_rank_skips_follow_protocol():
    votes = build_battles(("x", "y", "a", 3), ("x", "y", "both_bad", 1), ("x", "y", "skip", 4))
    assert capaudit.rank(votes).rows.dropped == {"the voter skipped the battle": 4}
    assert rank_models(votes)["x"]["win_rate"]["value"] == 3.5 / 4
    assert rank_models(votes, "caparena")["x"]["win_rate"]["value"] == 5.5 / 8


def shuffle_battles(battles):
    is_swapped = np.random.default_rng(1).random(len(battles)) < 0.5
    return pd.concat([swap_sides(battles[is_swapped]), battles[~is_swapped]]).sample(
        frac=1, random_state=1
    )


@pytest.mark.parametrize("columns", [list(BATTLES), ["model_a", "model_b", "winner"]])
def test_rank_invariant_to_row_and_side_order(columns):
    assert rank_models(shuffle_battles(BATTLES[columns])) == rank_models(BATTLES[columns])


def test_audit_invariant_to_row_and_side_order():
    judged = BATTLES.assign(winner=np.roll(BATTLES["winner"], 1)).drop_duplicates(
        ["image", "model_a", "model_b"]
    )
    first = run_audit(BATTLES, SCORES, verdicts=judged).to_json()
    second = run_audit(
        shuffle_battles(BATTLES), SCORES[::-1], verdicts=shuffle_battles(judged)
    ).to_json()
    assert len(first["metrics"]) == 3
    assert (first["metrics"], first["rows"]) == (second["metrics"], second["rows"])


def audit_two_models():
    return run_audit(*simulate_arena((0.5, -0.5)))


def audit_constant_metric():
    return run_audit(
        BATTLES, [SCORES.drop(columns="poor").assign(good=7), SCORES.drop(columns="good")]
    )


def audit_only_ties():
    return run_audit(BATTLES.assign(winner="tie"), SCORES)


def audit_one_battle():
    return run_audit(BATTLES[:1], SCORES)


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize(
    "make", [audit_two_models, audit_constant_metric, audit_only_ties, audit_one_battle]
)
def test_undefined_estimates_have_notes(make):
    audit = make()
    json.dumps(audit.to_json(), allow_nan=False)
    further = (
        estimate_baselines,
        estimate_votes_saved,
        estimate_human_ceiling,
        estimate_rater_rankings,
        plan_battles,
        estimate_style_effects,
        estimate_length_controlled,
    )
    tables = [
        *(audit.leaderboard, audit.agreement, audit.model_agreement),
        *(audit.bias, audit.mean_abs_bias, audit.favouritism),
        *(estimator(audit.outcomes) for estimator in further),
        estimate_corrected_win_rates(audit.outcomes, "good"),
        estimate_robustness(replace(audit, protocol=replace(QUICK, rounds=20))),
    ]
    assert any(table["value"].isna().any() for table in tables)
    for table in map(add_notes, tables):
        assert table.loc[table["value"].isna(), "note"].str.len().gt(0).all(), table
        is_plan = "kind" in table  # A sample size has no interval.
        if not is_plan:
            defined = table.dropna(subset="value")
            assert (defined["low"] <= defined["value"]).all(), table
            assert (defined["value"] <= defined["high"]).all(), table


def test_constant_metric_not_ranked_or_tested():
    audit = audit_constant_metric()
    spearman = get_row(audit.model_agreement, rater="good", statistic="spearman")
    assert np.isnan(spearman["value"])
    assert spearman["note"] == "it ranks all models alike"
    cells = audit.favouritism.query("rater == 'good'")
    assert cells["note"].str.startswith("the verdicts do not follow the votes").all()
    assert (cells["status"] == "not tested").all()


def test_two_models_have_no_correlation():
    audit = audit_two_models()
    assert (
        "three models" in get_row(audit.model_agreement, rater="good", statistic="kendall")["note"]
    )
    assert get_row(audit.model_agreement, rater="good", statistic="pairwise_accuracy")["value"] == 1
    empty = get_row(audit.agreement, rater="good", statistic="agreement", tier="4")
    assert (empty["n"], empty["note"]) == (0, "no battles in this tier")
    assert list(audit.to_json()["metrics"]["good"]["tiers"]) == ["1"]


def test_audit_drops_leaked_human_caption_only():
    battles = BATTLES.replace({"m0": "human"})
    both = battles.query("model_a == 'human' and model_b == 'm1'").drop_duplicates("image")
    leaked, copied = both.iloc[0], both.iloc[1]
    references = pd.DataFrame(
        [
            *((image, "some word") for image in battles["image"].unique()),
            (leaked["image"], leaked["caption_a"]),
            (copied["image"], copied["caption_b"]),
        ],
        columns=["image", "reference"],
    )
    expected = (battles[["caption_a", "caption_b"]] == leaked["caption_a"]).any(axis=1).sum()
    audit = run_audit(battles, references=references, metrics="rouge-l")
    assert audit.rows.dropped == {"the human caption is also a reference": expected}
    assert audit.leaderboard.query("statistic == 'rating'")["n"].sum() == 2 * len(battles)


@pytest.mark.parametrize("gap", ["missing", "duplicate", np.nan, np.inf])
def test_audit_max_missing_drops_battles_for_all(gap):
    first = BATTLES.iloc[0]
    spoilt = (SCORES["image"] == first["image"]) & (SCORES["model"] == first["model_a"])
    good, poor = SCORES.drop(columns="poor"), SCORES.drop(columns="good")
    if gap == "missing":
        poor = poor[~spoilt]
    elif gap == "duplicate":
        poor = pd.concat([poor, poor[spoilt].assign(poor=99)])
    else:
        poor = poor.assign(poor=poor["poor"].mask(spoilt, gap))
    lost = (BATTLES[["caption_a", "caption_b"]] == first["caption_a"]).any(axis=1)
    audit = run_audit(BATTLES, [good, poor], replace(QUICK, max_missing=0.15))
    assert audit.rows.dropped == {"no score from poor": lost.sum()}
    assert audit.to_json()["metrics"] == run_audit(BATTLES[~lost], SCORES).to_json()["metrics"]
