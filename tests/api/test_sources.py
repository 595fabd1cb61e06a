import pandas as pd
import pytest

import capaudit
from capaudit.api.sources import UNSELECTED_MODEL
from capaudit.errors import InputError
from support.grouped_votes import make_grouped_votes

BATTLES, RATINGS, SCORES = make_grouped_votes({"indoor": 1, "outdoor": 1}, image_count=10)
SETTINGS = {"metrics": "length", "by": "domain", "protocol_fields": {"rounds": 20}}


@pytest.mark.parametrize("votes", [BATTLES, RATINGS], ids=["battles", "ratings"])
@pytest.mark.slow
def test_audit_models_equals_audit_of_filtered_file(votes):
    subset = votes[(votes.filter(like="model") != "m2").all(axis=1)]
    actual = capaudit.audit(votes, models="m1, m3,m4", **SETTINGS).to_json()
    expected = capaudit.audit(subset, **SETTINGS).to_json()
    assert (actual["metrics"], actual["groups"]) == (expected["metrics"], expected["groups"])
    dropped = {UNSELECTED_MODEL: len(votes) - len(subset)}
    assert actual["rows"] == {"read": len(votes), "used": len(subset), "dropped": dropped}


def test_rank_models_accepts_name_with_comma():
    votes = BATTLES.replace({"m1": "large, tuned"})
    ranking = capaudit.rank(votes, models=["large, tuned", "m3"], protocol_fields={"rounds": 20})
    assert set(ranking.leaderboard["model"]) == {"large, tuned", "m3"}
    assert (ranking.rows.read, ranking.rows.used) == (120, 20)


@pytest.mark.parametrize(
    ("models", "message"), [("m1,m9", "no model 'm9'.*m1, m2, m3, m4"), ("m1", "no votes among")]
)
def test_rank_invalid_models_raise(models, message):
    with pytest.raises(InputError, match=message):
        capaudit.rank(BATTLES, models=models)


def test_rank_result_prints_and_saves(tmp_path):
    ranking = capaudit.rank(BATTLES, protocol_fields={"rounds": 20})
    best_model = ranking.leaderboard["model"].iloc[0]
    assert best_model in repr(ranking)
    assert "<table" in ranking._repr_html_()
    saved = pd.read_csv(ranking.save(tmp_path / "ranking") / "leaderboard.csv")
    assert saved["value"].tolist() == pytest.approx(ranking.leaderboard["value"].tolist(), 1e-5)


def test_audit_models_counts_dropped_votes_and_ratings(public_study):
    thumb = public_study("thumb")
    audit = capaudit.audit(thumb, models="Up-Down,VinVL-base", metrics="none")
    # Each of 500 images has 5 captions, so 10 battles, and 3 ratings of each caption.
    assert audit.counts["votes"].dropped == {UNSELECTED_MODEL: 500 * 9}
    assert audit.counts["ratings"].dropped == {UNSELECTED_MODEL: 500 * 3 * 3}
    assert capaudit.rank(audit.study).rows == audit.rows
