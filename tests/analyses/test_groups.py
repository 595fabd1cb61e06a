import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import capaudit
from capaudit.analyses import groups
from capaudit.errors import InputError
from capaudit.evaluation.groups import QUARTILE_NAMES, assign_groups
from capaudit.tables.build import build_study
from support.grouped_votes import make_grouped_votes

BATTLES, RATINGS, SCORES = make_grouped_votes({"indoor": 0.2, "outdoor": 3})


def run_audit(votes, by="domain", scores=SCORES, **fields):
    fields = {"rounds": 100, **fields}
    return capaudit.audit(votes, scores=scores, metrics="none", by=by, protocol_fields=fields)


def test_groups_json_equals_audit_of_each_subset():
    votes = BATTLES.assign(winner=BATTLES["winner"].mask(BATTLES.index % 50 == 0, "skip"))
    actual = run_audit(votes, ties="exact").to_json()["groups"]
    assert list(actual) == ["indoor", "outdoor"]
    for domain, subset in votes.groupby("domain"):
        scores = SCORES[RATINGS["domain"] == domain]
        expected = run_audit(subset, None, scores, ties="exact").to_json()
        assert actual[domain]["rows"] == expected["rows"]
        actual_entry, expected_entry = (
            actual[domain]["metrics"]["mine"],
            expected["metrics"]["mine"],
        )
        for key in ("agreement", "spearman", "mean_abs_bias"):
            assert actual_entry[key]["value"] == pytest.approx(expected_entry[key]["value"])


def test_groups_average_to_overall_agreement():
    # The group of decisive votes has no human tie, but must credit ties as the other does.
    audit = run_audit(BATTLES.assign(is_tie=BATTLES["winner"] == "tie"), "is_tie")
    document = audit.to_json()
    entries = document["groups"].values()
    values = [entry["metrics"]["mine"]["agreement"]["value"] for entry in entries]
    mean = np.average(values, weights=[entry["rows"]["used"] for entry in entries])
    assert mean == pytest.approx(document["metrics"]["mine"]["agreement"]["value"])


def test_groups_without_ties_credit_tiers_as_agreement():
    votes = BATTLES.assign(is_tie=BATTLES["winner"] == "tie", tier="only")
    entry = run_audit(votes, "is_tie").to_json()["groups"]["False"]["metrics"]["mine"]
    assert entry["tiers"]["only"]["value"] == pytest.approx(entry["agreement"]["value"])


def test_groups_unscored_group_is_counted_as_dropped():
    groups = run_audit(BATTLES, scores=SCORES[RATINGS["domain"] == "indoor"]).to_json()["groups"]
    count = (BATTLES["domain"] == "outdoor").sum()
    rows = {"read": count, "used": 0, "dropped": {"no score from mine": count}}
    assert groups["outdoor"] == {"rows": rows, "metrics": {}}


@pytest.mark.parametrize("votes", [BATTLES, RATINGS], ids=["battles", "ratings"])
def test_group_tests_detect_planted_difference(votes):
    audit = run_audit(votes)
    test = audit.group_tests.iloc[0]
    assert (test["subset"], test["other"], test["different"]) == ("indoor", "outdoor", True)
    assert test["value"] == pytest.approx(-audit.groups["value"].diff().iloc[1])
    assert "higher in indoor than in outdoor" in audit.finding


def test_groups_of_ratings_match_scipy():
    actual = run_audit(RATINGS).groups.set_index("subset")["value"]
    for domain, rows in RATINGS.assign(mine=SCORES["mine"]).groupby("domain"):
        expected = stats.kendalltau(rows["mine"], rows["rating"], variant="c").statistic
        assert actual[domain] == pytest.approx(expected)


def test_group_tests_resample_shared_clusters_jointly():
    copies = pd.concat([BATTLES.assign(copy="first"), BATTLES.assign(copy="second")])
    audit = run_audit(copies, "copy")
    assert (audit.groups["high"] - audit.groups["low"]).min() > 0.03
    assert audit.group_tests[["low", "high"]].abs().max(axis=None) < 1e-9


def test_group_tests_adjust_all_pairs_and_skip_small_groups():
    batch = (BATTLES.index % 3).astype(str).where(BATTLES["image"] > 4, "rare")
    audit = run_audit(BATTLES.assign(batch=batch), "batch")
    tests = audit.group_tests
    assert len(tests) == 3
    assert tests["p_adjusted"].min() == pytest.approx(min(1, 3 * tests["p"].min()))
    assert "from 30 images: rare" in audit.finding


def test_by_length_uses_quartiles_of_mean_word_count():
    words = sum(BATTLES[f"caption_{side}"].str.split().str.len() for side in "ab") / 2
    expected = pd.qcut(words, 4).value_counts(sort=False).tolist()
    assert run_audit(BATTLES, "length").groups["n"].tolist() == expected


def test_by_length_splits_battles_and_ratings_at_separate_quartiles():
    study = assign_groups(build_study("both", battles=BATTLES, ratings=RATINGS), "length")
    expected = pd.qcut(RATINGS["caption"].str.split().str.len(), 4, QUARTILE_NAMES)
    assert study.ratings["subset"].tolist() == expected.tolist()
    assert set(study.battles["subset"]) == set(QUARTILE_NAMES)


def test_by_column_keeps_missing_values_and_sorts_numbers():
    votes = BATTLES.assign(batch=np.resize([10, 9, np.nan], len(BATTLES)))
    assert run_audit(votes, "batch").groups["subset"].tolist() == ["9", "10", "(missing)"]


def test_by_column_with_role_is_found_under_source_name():
    votes = BATTLES.rename(columns={"domain": "worker_id"})
    assert run_audit(votes, "worker_id").groups["subset"].tolist() == ["indoor", "outdoor"]


def test_group_without_usable_votes_has_counts_only():
    votes = BATTLES.assign(winner=BATTLES["winner"].where(BATTLES["domain"] == "indoor", "skip"))
    entry = run_audit(votes).to_json()["groups"]["outdoor"]
    assert (entry["rows"]["read"], entry["rows"]["used"], entry["metrics"]) == (360, 0, {})


@pytest.mark.parametrize(
    ("by", "message"), [("image", "60 values, and the limit is 20"), ("domian", "length, domain")]
)
def test_by_invalid_column_raises(by, message):
    with pytest.raises(InputError, match=message):
        run_audit(BATTLES, by)


def test_group_audit_equals_by_keyword():
    grouped = groups.group_audit(run_audit(BATTLES, None), "domain")
    pd.testing.assert_frame_equal(grouped.groups, run_audit(BATTLES).groups)


@pytest.mark.slow
def test_cli_by_reaches_terminal_json_and_report(examples, capaudit_cli):
    BATTLES.to_csv("votes.csv", index=False)
    SCORES.to_csv("mine.csv", index=False)
    arguments = ["audit", "votes.csv", "--scores", "mine.csv", "--metrics", "none"]
    arguments += ["--by", "domain", "--protocol-field", "rounds=50"]
    title = "Agreement with human judgments, by domain"
    assert title in capaudit_cli(*arguments, "--out", "report").stdout
    assert title in (examples / "report" / "index.html").read_text("utf-8")
    assert list((examples / "report").rglob("groups.pdf"))
    assert set(json.loads(capaudit_cli(*arguments, "--json").stdout)["groups"]) == {
        "indoor",
        "outdoor",
    }
