"""Baselines, ties, few models and partial raters, against values computed with pandas alone."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import capaudit
from capaudit.analyses.agreement import estimate_agreement
from capaudit.analyses.model_agreement import (
    compare_model_agreement,
    estimate_model_agreement,
    leave_one_model_out,
)
from capaudit.analyses.robustness import estimate_robustness
from capaudit.evaluation.agreement import compare_agreement, compare_with_chance, estimate_baselines
from capaudit.evaluation.protocol import PRESETS
from capaudit.report.notes import add_notes
from support.simulated_studies import QUICK, build_battles, get_row, run_audit, simulate_arena

BATTLES, SCORES = simulate_arena((1.0, 0.5, 0, -0.5, -1.0), images=300)
OVERALL = {"statistic": "agreement", "tier": "all"}
DECISIVE = {"statistic": "without_ties", "tier": "all"}
EXACT = replace(QUICK, ties="exact")


def run_estimator(estimator, audit):
    result = estimator(audit.outcomes)
    return add_notes(result if isinstance(result, pd.DataFrame) else result.test_pairs())


def compute_winners(scores, battles):
    a, b = (battles.join(scores, on=["image", f"model_{side}"])[scores.name] for side in "ab")
    return pd.Series(np.select([a > b, a < b], ["a", "b"], "tie"), battles.index)


@pytest.fixture(scope="module")
def thumb(public_study):
    return capaudit.audit(public_study("thumb"), metrics="bleu1,bleu4,cider", protocol=QUICK)


@pytest.fixture(scope="module")
def thumb_pairs(public_file):
    """Each two captions of an image, with `winner` by the human score; straight from the files."""
    rated = pd.read_json(public_file("thumb/mscoco_THumB-1.0.jsonl"), lines=True)
    references = pd.read_json(public_file("thumb/mscoco_references.json"), lines=True)
    reference_texts = references.set_index("seg_id")["refs"].map(
        lambda texts: [normalize_text(t) for t in texts]
    )
    copied = [
        normalize_text(text) in reference_texts[image]
        for image, text in rated[["seg_id", "hyp"]].to_numpy()
    ]
    rated = rated[~(np.array(copied) & (rated["SYS"] == "Human"))]
    pairs = rated.merge(rated, on="seg_id", suffixes=("_a", "_b")).query("SYS_a < SYS_b")
    lead = (pairs["human_score_a"] - pairs["human_score_b"]).round(6)
    return pairs.assign(winner=np.select([lead > 0, lead < 0], ["a", "b"], "tie"))


def normalize_text(text):
    return " ".join(text.lower().split())


@pytest.mark.parametrize(
    ("ties", "identical", "expected", "rule"),
    [(60, 0, 0.6, "always"), (20, 0, 0.4, "coin"), (10, 30, 0.6, "identical")],
)
def test_chance_baseline_selects_best_rule(ties, identical, expected, rule):
    decisive = 100 - ties - identical
    votes = build_battles(("x", "y", "tie", identical + ties), ("x", "y", "a", decisive))
    votes = votes.assign(image=votes.index.astype(str), caption_a="one")
    votes["caption_b"] = np.where(votes.index < identical, "one", "two words")
    chance = get_row(
        run_estimator(estimate_baselines, run_audit(votes, metrics="length")),
        rater="chance",
        **OVERALL,
    )
    assert chance["value"] == pytest.approx(expected)
    assert rule in chance["note"]


def test_chance_test_matches_t_test():
    noise = np.random.default_rng(1).random(len(SCORES))
    audit = run_audit(BATTLES, SCORES.assign(poor=noise), replace(EXACT, rounds=2000))
    table = run_estimator(compare_with_chance, audit)
    assert get_row(table, rater="good", **OVERALL)["different"]
    actual = get_row(table, rater="poor", **OVERALL)
    verdict = compute_winners(
        SCORES.assign(poor=noise).set_index(["image", "model"])["poor"], BATTLES
    )
    lead = (verdict == BATTLES["winner"]) - 0.5 * (BATTLES["winner"] != "tie")
    expected = stats.ttest_1samp(lead.groupby(BATTLES["image"]).mean(), 0)
    assert actual["value"] == pytest.approx(lead.mean())
    assert actual["p"] == pytest.approx(expected.pvalue, abs=0.03)
    assert not actual["different"]


def test_chance_test_thumb_bleu4_not_significant(thumb, thumb_pairs):
    tied, identical = thumb_pairs["winner"] == "tie", thumb_pairs["hyp_a"] == thumb_pairs["hyp_b"]
    coin = np.where(identical, tied, ~tied / 2).mean()
    assert coin > tied.mean() == pytest.approx(0.373, abs=0.001)
    chance = get_row(run_estimator(estimate_baselines, thumb), rater="chance", **OVERALL)
    assert chance["value"] == pytest.approx(coin)
    different = run_estimator(compare_with_chance, thumb).query(
        "statistic == 'agreement' and tier == 'all'"
    )
    assert different.set_index("rater")["different"][["bleu4", "cider"]].tolist() == [False, True]


def test_without_ties_excludes_both_sides_ties():
    votes = build_battles(("x", "y", "a", 6), ("x", "y", "b", 2), ("x", "y", "tie", 2))
    votes = votes.assign(image=votes.index.astype(str))
    judge = votes.assign(winner=[*"aaab", "tie", "tie", "b", "tie", "a", "tie"])
    actual = run_estimator(estimate_agreement, run_audit(votes, verdicts=judge))
    assert get_row(actual, **DECISIVE)[["value", "n"]].tolist() == [4 / 5, 5]


def test_without_ties_llmfao_gpt4_below_humans(public_file, public_study):
    crowd = pd.read_csv(public_file("llmfao/crowd-comparisons.csv"))
    judge = pd.read_csv(public_file("llmfao/gpt4-crowd-comparisons.csv")).set_index("id")["winner"]
    judged = crowd.assign(judge=crowd["id"].map(judge)).query("winner != 'tie' and judge != 'tie'")
    pairs = crowd.reset_index().merge(crowd, on="id").query("worker_x != worker_y")
    # Each vote counts once, whatever the number of other voters.
    pairs["weight"] = 1 / pairs.groupby("index")["id"].transform("size")
    pairs = pairs.query("winner_x != 'tie' and winner_y != 'tie'")
    audit = capaudit.audit(public_study("llmfao"), metrics="none", protocol=QUICK)
    gpt4 = get_row(run_estimator(estimate_agreement, audit), rater="gpt-4-imported", **DECISIVE)[
        "value"
    ]
    human_share = get_row(run_estimator(estimate_baselines, audit), rater="people", **DECISIVE)[
        "value"
    ]
    assert gpt4 == pytest.approx((judged["winner"] == judged["judge"]).mean())
    same = pairs["winner_x"] == pairs["winner_y"]
    assert human_share == pytest.approx(np.average(same, weights=pairs["weight"]), abs=0.001)
    assert human_share > gpt4 + 0.03


def test_leave_one_out_matches_scipy():
    # The metric has four models in order, far apart, and the best one last.
    model_scores = SCORES["model"].map({"m0": 0, "m1": 4, "m2": 3, "m3": 2, "m4": 1})
    audit = run_audit(BATTLES, SCORES.assign(poor=model_scores), EXACT)
    actual = get_row(
        run_estimator(estimate_model_agreement, audit), rater="poor", statistic="spearman"
    )
    rater_ranks, human_ranks = np.array([0, 4, 3, 2, 1]), np.array([5, 4, 3, 2, 1])
    expected = [
        stats.spearmanr(np.delete(rater_ranks, m), np.delete(human_ranks, m))[0] for m in range(5)
    ]
    left_out = run_estimator(leave_one_model_out, audit).query(
        "rater == 'poor' and statistic == 'spearman'"
    )
    assert left_out["value"].tolist() == pytest.approx(expected)
    assert [actual["without_one_low"], actual["without_one_high"]] == pytest.approx([-0.2, 1])
    assert "these 5 models" in actual["note"]
    assert (run_estimator(estimate_model_agreement, audit)["group"] == "").all()
    tests = run_estimator(compare_model_agreement, audit)
    assert not tests["different"].any()
    assert tests["note"].str.contains("too few models").all()
    assert estimate_robustness(audit).query("statistic == 'spearman'")["rank"].isna().all()


def test_model_agreement_eight_models_assigns_groups():
    battles, scores = simulate_arena(np.linspace(2, -2, 8), images=300)
    table = run_estimator(
        estimate_model_agreement, run_audit(battles, scores.assign(poor=-scores["good"]))
    )
    assert table.query("statistic == 'spearman'")["group"].tolist() == ["a", "b"]


def test_model_agreement_thumb_cider_depends_on_human_captions(thumb, thumb_pairs):
    votes = thumb.outcomes.votes.assign(won=thumb.outcomes.get_column("cider"))
    won = pd.concat([votes.set_index("model_a")["won"], 1 - votes.set_index("model_b")["won"]])
    share = thumb_pairs["winner"].map({"a": 1, "tie": 0.5, "b": 0})
    sides = [share.set_axis(thumb_pairs["SYS_a"]), 1 - share.set_axis(thumb_pairs["SYS_b"])]
    rates = pd.DataFrame({"cider": won.groupby(level=0).mean()})
    rates["people"] = pd.concat(sides).groupby(level=0).mean()
    actual = get_row(
        run_estimator(estimate_model_agreement, thumb), rater="cider", statistic="spearman"
    )
    assert actual["value"] == pytest.approx(rates.corr("spearman").iloc[0, 1], abs=1e-9)
    without = get_row(
        run_estimator(leave_one_model_out, thumb),
        rater="cider",
        statistic="spearman",
        left_out="Human",
    )
    assert without["value"] == pytest.approx(rates.drop("Human").corr("spearman").iloc[0, 1])
    # Resamples only ever swap the two VinVL models, which lowers the correlation.
    assert [actual["low"], actual["high"]] == pytest.approx([-0.1, 0])


def audit_partial_rater(protocol=EXACT):
    """`good` lacks the model m0."""
    good = SCORES.drop(columns="poor").query("model != 'm0'")
    return run_audit(BATTLES, [good, SCORES.drop(columns="good")], protocol)


@pytest.mark.parametrize("protocol", [QUICK, replace(PRESETS["caparena"], rounds=20)])
def test_small_gap_keeps_other_estimates(protocol):
    stray = SCORES["good"].mask(SCORES.index % 20 == 0)
    alone = run_audit(BATTLES, SCORES.drop(columns="good"), protocol)
    audit = run_audit(BATTLES, SCORES.assign(good=stray), protocol)
    assert audit.rows.used == len(BATTLES)
    tables = [
        run_estimator(estimate_agreement, variant).query("rater == 'poor'")
        for variant in (audit, alone)
    ]
    columns = ["value", "low", "high", "n"]
    np.testing.assert_array_equal(*(table[columns] for table in tables))
    tests = [
        run_estimator(compare_with_chance, variant).query("rater == 'poor'")
        for variant in (audit, alone)
    ]
    np.testing.assert_array_equal(*(table["p_adjusted"] for table in tests))


def test_partial_rater_pair_tested_on_shared_battles():
    audit, shared = audit_partial_rater(), BATTLES.query("model_a != 'm0' and model_b != 'm0'")
    scores = SCORES.set_index(["image", "model"])
    matches = {name: compute_winners(scores[name], BATTLES) == BATTLES["winner"] for name in scores}
    table = run_estimator(estimate_agreement, audit)
    good, poor = (get_row(table, rater=name, **OVERALL) for name in ("good", "poor"))
    assert good["value"] == pytest.approx(matches["good"][shared.index].mean())
    assert poor["value"] == pytest.approx(matches["poor"].mean())
    assert (good["group"], good["is_best"], poor["group"]) == ("a", True, "b")
    test = get_row(run_estimator(compare_agreement, audit), **OVERALL)
    assert test["n"] == len(shared)
    assert test["value"] == pytest.approx(good["value"] - matches["poor"][shared.index].mean())


def test_max_missing_ignores_labels():
    audit, dropping = audit_partial_rater(QUICK), audit_partial_rater(replace(QUICK, max_missing=1))
    assert "max-missing:1|" in dropping.signature
    has_m0 = (BATTLES[["model_a", "model_b"]] == "m0").any(axis=1)
    assert dropping.rows.dropped == {"no score from good": has_m0.sum()}
    for variant in (audit, dropping):
        labelled = replace(variant.study, labels={"good": "Good"})
        assert run_audit(labelled, protocol=variant.protocol).rows == variant.rows


def test_max_missing_bounds_combined_gaps():
    image = SCORES["image"].astype(int)
    partial_columns = {
        f"m{tenth}x": SCORES["good"].mask(image % 10 == tenth) for tenth in range(10)
    }
    for columns in (partial_columns, dict(reversed(partial_columns.items()))):
        audit = run_audit(BATTLES, SCORES.assign(**columns), replace(QUICK, max_missing=0.15))
        assert audit.rows.dropped == {"no score from m0x": len(BATTLES) / 10}
        assert set(audit.outcomes.partial_raters) == set(partial_columns) - {"m0x"}


def test_disjoint_raters_not_tested():
    early = SCORES["image"].astype(int) < 150
    audit = run_audit(
        BATTLES, [SCORES[early].drop(columns="poor"), SCORES[~early].drop(columns="good")]
    )
    test = get_row(run_estimator(compare_agreement, audit), **OVERALL)
    assert np.isnan(test["p"])
    assert test["note"] == "the two raters have no rows in common"


def test_max_missing_thumb_refclipscore_ranks_first(thumb, thumb_pairs):
    machines = thumb_pairs.query("SYS_a != 'Human' and SYS_b != 'Human'")
    protocol = replace(thumb.protocol, ties="in-sample", max_missing=1)
    shared = replace(thumb, protocol=protocol).outcomes
    table = estimate_agreement(shared).query("statistic == 'agreement' and tier == 'all'")
    assert (table["n"] == len(machines)).all()
    scores = pd.concat([thumb.computed.table, thumb.study.scores])
    battles = thumb.study.battles.query("model_a != 'Human' and model_b != 'Human'")
    expected = {}
    for rater, score in scores.set_index("caption_id").groupby("rater")["score"]:
        lead = (battles["id_a"].map(score) - battles["id_b"].map(score)).round(12)
        threshold = np.sort(lead.abs())[(machines["winner"] == "tie").sum()]
        verdict = np.where(lead.abs() < threshold, 0, np.sign(lead))
        expected[rater] = np.mean(verdict == battles["winner"].map({"a": 1, "tie": 0, "b": -1}))
    assert table.set_index("rater")["value"].to_dict() == pytest.approx(expected, abs=0.001)
    assert max(expected, key=expected.get) == "refclipscore-imported"


def test_caparena_protocol_keeps_repeated_verdicts():
    votes = build_battles(*(("x", "y", winner, 1) for winner in "abab")).assign(image=list("1112"))
    votes.loc[1, ["model_a", "model_b"]] = ["y", "x"]
    judge = votes.assign(winner=["b", "b", None, "b"])
    audit = run_audit(votes, verdicts=judge, protocol=replace(PRESETS["caparena"], rounds=20))
    # Row by row: wrong, right, no verdict, right.
    assert get_row(run_estimator(estimate_agreement, audit), **OVERALL)[
        ["value", "n"]
    ].tolist() == [2 / 3, 3]
    # Combined, the first image's verdict is a tie, which earns 0.5 on each of its three votes.
    combined = get_row(
        run_estimator(estimate_agreement, run_audit(votes, verdicts=judge)), **OVERALL
    )
    assert combined[["value", "n"]].tolist() == [2.5 / 4, 4]


@pytest.mark.parametrize(("sign", "raters"), [(1, ["length"]), (-1, ["length", "shorter"])])
def test_length_baseline_adds_better_direction(sign, raters):
    a, b = (BATTLES[f"caption_{side}"].str.split().str.len() for side in "ab")
    winner = np.where(sign * (a - b) + BATTLES.index % 7 - 3 > 0, "a", "b")
    audit = run_audit(BATTLES.assign(winner=winner), metrics="length", protocol=EXACT)
    assert list(audit.outcomes.raters) == raters
    expected = np.mean(0.5 + 0.5 * np.sign(sign * (a - b)) * np.where(winner == "a", 1, -1))
    actual = get_row(run_estimator(estimate_agreement, audit), rater=raters[-1], **OVERALL)
    assert actual["value"] == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(4))
def test_audit_added_rater_changes_no_other_estimate(seed):
    random = np.random.default_rng(seed)
    battles, scores = simulate_arena(images=60, seed=seed)
    is_gap = scores["image"].astype(int) < random.integers(5, 20)
    is_gap |= (scores["model"] == "m0") if seed % 2 else random.random(len(scores)) < 0.1
    stray = scores[["image", "model"]].assign(stray=random.random(len(scores)))[is_gap]
    protocol = replace(PRESETS["caparena" if seed == 3 else "default"], rounds=20)
    ratings = scores[["image", "model"]].assign(caption="a dog", rating=scores["good"].round())
    for votes in (battles, ratings):
        alone, joined = (
            run_audit(votes, files, protocol).to_json()
            for files in ([scores[~is_gap]], [scores[~is_gap], stray])
        )
        assert alone["rows"]["used"] < joined["rows"]["used"]
        for rater in ("good", "poor"):
            # Significance letters relate a rater to the others.
            expected = alone["metrics"][rater] | {"groups": None}
            assert joined["metrics"][rater] | {"groups": None} == expected


def test_estimate_baselines_use_scored_battles():
    audit = run_audit(BATTLES, SCORES[SCORES["image"].astype(int) < 100])
    winners = BATTLES["winner"][BATTLES["image"].astype(int) < 100]
    chance = get_row(estimate_baselines(audit.outcomes), rater="chance", **OVERALL)
    assert chance["n"] == audit.rows.used == len(winners)
    assert chance["value"] == pytest.approx((winners != "tie").mean() / 2)


def test_compare_agreement_stray_rater_changes_no_other_p_value():
    is_gap = SCORES["image"].astype(int) < 50
    stray = SCORES[["image", "model"]].assign(stray=SCORES["poor"])[SCORES.index < 450]
    alone, joined = (
        get_row(
            run_estimator(compare_agreement, run_audit(BATTLES, files)), other="poor", **OVERALL
        )
        for files in ([SCORES[~is_gap]], [SCORES[~is_gap], stray])
    )
    assert joined["p_adjusted"] == alone["p_adjusted"] == alone["p"]
