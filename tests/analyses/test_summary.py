"""On awkward data, a finding still says only what its table shows."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from capaudit.analyses import (
    agreement,
    bias,
    correction,
    model_agreement,
    ranking,
    ratings,
    robustness,
    scores,
    summary,
)
from capaudit.analyses.analysis import list_analyses
from capaudit.tables.build import build_study
from support.simulated_studies import QUICK, get_row, run_audit, simulate_arena

BATTLES, SCORES = simulate_arena(np.linspace(1, -1, 9), images=60, per_image=8)
EARLY = SCORES["image"].astype(int) < 30
HALVES = SCORES.assign(good=SCORES["good"].where(EARLY), poor=SCORES["poor"].where(~EARLY))
RATED = SCORES[["image", "model"]].assign(
    caption=SCORES["model"] + " on " + SCORES["image"], rating=1 * (SCORES["good"] > -0.5)
)


def test_findings_disjoint_raters_state_reason():
    audit = run_audit(BATTLES, HALVES)
    good = get_row(audit.agreement, rater="good", statistic="agreement", tier="all")
    finding = agreement.analyse(audit).finding
    assert f"on its own battles ({good['value']:.1%} of 240 votes)" in finding
    for text in (finding, model_agreement.analyse(audit).finding, run_audit(RATED, HALVES).finding):
        assert "its lead was not tested" in text


def test_findings_inverted_metric_claim_nothing():
    audit = run_audit(BATTLES, SCORES.drop(columns="poor").assign(good=-SCORES["good"]))
    assert model_agreement.analyse(audit).finding.startswith(
        "No correlation with the human ranking"
    )
    assert correction.analyse(audit).finding == "No votes would be saved with good."


def test_ratings_finding_ignores_positive_average_precision():
    noise = np.random.default_rng(1).normal(size=len(SCORES))
    for score, follows in ((noise, False), (SCORES["good"] + noise, True)):
        study = run_audit(RATED, SCORES[["image", "model"]].assign(mine=score)).study
        result = ratings.analyse(
            run_audit(replace(study, statistics={"overall": "average_precision"}))
        )
        assert get_row(result["ratings"], customary=True)["low"] > 0.2
        assert result.finding.startswith("mine matches") == follows


@pytest.mark.slow
def test_robustness_finding_single_rater_omits_highest():
    result = robustness.analyse(run_audit(BATTLES, SCORES.drop(columns="poor")))
    low, high = 100 * result["robustness"].query("statistic == 'agreement'")["value"].agg(
        ["min", "max"]
    )
    assert result.finding.startswith(f"The agreement of good is from {low:.1f} to {high:.1f}%")
    assert "highest" not in result.finding


def test_ranking_finding_all_ties_reports_tie():
    finding = ranking.analyse(run_audit(BATTLES.assign(winner="tie"), SCORES)).finding
    assert finding.endswith("first, tied with all others.")


def test_bias_finding_names_untested_model():
    has_m0 = (BATTLES[["model_a", "model_b"]] == "m0").any(axis=1)
    battles = pd.concat([BATTLES[~has_m0], BATTLES[has_m0][:5]])
    finding = bias.analyse(run_audit(battles, SCORES.drop(columns="poor"))).finding
    assert "Favouritism is not significant for good" in finding
    assert "Favouritism was not tested on m0:" in finding
    assert "Rank reversals were not tested on m0:" in finding


def test_bias_finding_separates_only_raters_that_lack_models():
    table = SCORES[["image", "model", "good"]].assign(
        sparse=SCORES["good"].mask(SCORES.index % 20 == 0),
        narrow=SCORES["good"].mask(SCORES["model"] == "m0"),
    )
    finding = bias.analyse(run_audit(BATTLES, table)).finding
    assert re.search("not significant for (good and sparse|sparse and good)[.]", finding)
    assert "not significant for narrow, whose scores leave out m0." in finding


def test_summary_disconnected_groups_states_reason():
    apart = BATTLES[(BATTLES["model_a"] < "m4") == (BATTLES["model_b"] < "m4")]
    assert "The rankings were not compared: no joint ranking" in run_audit(apart, SCORES).finding


def test_summary_few_clusters_claims_no_difference():
    finding = run_audit(BATTLES[:160], SCORES).finding
    assert "its lead was not tested" in finding
    assert "significant" not in finding


def draw_study(seed):
    """Draw votes or two aspects of ratings, with three raters of random noise and gaps."""
    random = np.random.default_rng(seed)
    battles, table = simulate_arena(images=[15, 45, 90][seed % 3], seed=seed)
    keys, quality = table[["image", "model"]], table["good"]
    raters = {}
    for name in ("x", "y", "z"):
        values = quality + random.normal(0, random.choice([0.1, 1, 5]), len(table))
        raters[name] = values.mask(random.random(len(table)) < random.choice([0, 0.1, 0.6]))
    if seed % 2:
        return battles, keys.assign(**raters)
    targets = {"precision": quality, "recall": table["poor"]}
    captions = keys.assign(caption=keys["model"] + " on " + keys["image"])
    rated = [captions.assign(aspect=name, rating=value.round()) for name, value in targets.items()]
    return pd.concat(rated, ignore_index=True), keys.assign(**raters)


@pytest.mark.parametrize("seed", range(12))
def test_summary_random_study_matches_paired_tests(seed):
    audit = run_audit(*draw_study(seed), replace(QUICK, rounds=50))
    tables = summary.collect_tables(audit)
    tests = tables.get("rating_tests")
    if tests is None:
        tests = tables["agreement_tests"].query("statistic == 'agreement'").assign(aspect="")
    mirrored = tests.assign(rater=tests["other"], other=tests["rater"], value=-tests["value"])
    tests = pd.concat([tests, mirrored])
    pattern = r"^(\w) ranks \w+ of 3 on the human (?:votes|ratings of (\w+)) .*?\); (.*)$"
    lines = re.findall(pattern, audit.finding, re.MULTILINE)
    assert len(lines) == 3 * tests["aspect"].nunique()
    for rater, aspect, text in lines:
        rows = tests[(tests["rater"] == rater) & (tests["aspect"] == aspect)]
        higher = rows.loc[(rows["value"] < 0) & (rows["p_adjusted"] < 0.05), "other"]
        assert set(re.findall(r"\b[xyz]\b", text.split(";")[0])) == set(higher)
        assert ("not tested" in text) == rows["p"].isna().any()
        assert ("no rater is significantly" in text) == (higher.empty and rows["p"].notna().any())
        assert rows.loc[rows["cluster_count"] < 30, "p"].isna().all()
    pattern = r"^(\w) (?:agrees|matches the human ratings of (\w+)).*significantly ahead"
    for rater, aspect in re.findall(pattern, audit.finding, re.MULTILINE):
        rows = tests[(tests["rater"] == rater) & (tests["aspect"] == aspect)].dropna(subset="p")
        assert len(rows)
        assert ((rows["value"] > 0) & (rows["p_adjusted"] < 0.05)).all()


def test_judge_in_verdicts_file_not_marked_yours():
    audit = run_audit(BATTLES[:80], SCORES, verdicts=BATTLES[:80].assign(winner="a", rater="gpt"))
    rows = agreement.analyse(audit).table("agreement").rows
    assert {cells[0].text for cells in rows if cells[0].mark} == {"good", "poor"}
    assert "gpt ranks" in audit.finding


@pytest.mark.slow
def test_rater_without_one_model_in_every_section():
    table = SCORES.assign(good=SCORES["good"].mask(SCORES["model"] == "m0"))
    audit = run_audit(BATTLES, table, replace(QUICK, rounds=20))
    checked = set()
    for analysis in list_analyses():
        result = None if analysis.get_skip_reason(audit) else analysis(audit)
        for name in result.visible_specs if result else ():
            formatted = result.table(name)
            names = {cells[0].text for cells in formatted.rows} if formatted else set()
            if "poor" in names and name not in ("reversals", "favourites"):
                assert "good" in names, name
                checked.add(name)
    assert checked >= {"headline", "agreement", "model_agreement", "votes_saved", "variants"}


def test_cases_show_human_choice_first_with_scores():
    references = pd.DataFrame({"image": SCORES["image"].unique()})
    references["reference"] = "picture " + references["image"]
    cases = agreement.analyse(run_audit(BATTLES, SCORES, references=references)).cases["poor"]
    expected = SCORES.set_index(["image", "model"])["poor"]
    assert len(cases) == 10
    for case in cases.itertuples():
        assert case.score_a == expected[case.image, case.model_a] < case.score_b
        assert case.score_b == expected[case.image, case.model_b]
        assert case.references == [f"picture {case.image}"]
        votes = BATTLES[BATTLES["image"] == case.image]
        winners = votes["model_a"].where(votes["winner"] == "a", votes["model_b"])
        assert case.model_a in set(winners[votes["winner"] != "tie"])


def test_mean_scores_exclude_captions_that_are_references():
    captions = pd.DataFrame({"image": ["1", "2"], "model": "human", "caption": ["a dog", "a cat"]})
    references = pd.DataFrame({"image": ["1", "2"], "reference": ["a dog", "one cat"]})
    study = build_study("test", captions=captions, references=references)
    table = pd.DataFrame({"caption_id": [0, 1], "rater": "metric", "score": [9.0, 1.0]})
    assert scores.compute_mean_scores(study, table)[["value", "n"]].values.tolist() == [[1, 1]]
