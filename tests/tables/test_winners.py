import evalica
import pandas as pd
import pytest

from capaudit.errors import InputError
from capaudit.tables.read import read_battles
from capaudit.tables.table import ReadOptions


def read_winners(*rows):
    frame = pd.DataFrame([row.split(",") for row in rows], columns=["model_a", "model_b", "winner"])
    return read_battles(frame).frame["winner"].tolist()


def test_parse_winners_alpaca_eval_preference_selects_side():
    rows = pd.DataFrame({"generator_1": "p", "generator_2": "q", "preference": [1, 2, 1.5, 0, 1.9]})
    assert read_battles(rows).frame["winner"].tolist() == ["a", "b", "tie", "tie", "b"]
    with pytest.raises(InputError, match="--winner"):
        read_battles(rows.assign(preference=[0, 1, 0, 1, 1]))


def test_parse_winners_user_labels_are_applied():
    rows = pd.DataFrame({"model_a": "p", "model_b": "q", "winner": [0, 1, -1, "Links", "p"]})
    meanings = {"0": "a", "1": "b", "-1": "tie", "links": "a"}
    assert read_battles(rows, ReadOptions(winners=meanings)).frame["winner"].tolist() == [
        *"ab",
        "tie",
        *"aa",
    ]


@pytest.mark.parametrize(
    ("expected", "labels"),
    [
        ("a", ["a", "A", "model_a", "Model A", "left", "p", "P"]),
        ("b", ["b", "B", "model_b", "RIGHT", "q", "Caption 2 is better."]),
        ("tie", ["tie", "Tie", "draw", "equal"]),
        ("both_bad", ["both_bad", "tie (bothbad)", "bad"]),
        ("skip", ["skip"]),
    ],
)
def test_parse_winners_known_label_gives_outcome(expected, labels):
    assert read_winners(*(f"p,q,{label}" for label in labels)) == [expected] * len(labels)


@pytest.mark.parametrize("label", ["maybe", "r", "0", "1", "?", "None"])
def test_parse_winners_unknown_label_raises(write_file, label):
    with pytest.raises(InputError, match=rf"table\.csv, row 3: the winner '[{label}]+'"):
        read_battles(write_file(f"model_a,model_b,winner\np,r,a\np,q,{label}\n"))


def test_parse_winners_model_named_as_label_is_resolved():
    assert read_winners("B,A,A", "A,C,C") == ["b", "b"]
    assert read_winners("B,A,A", "B,C,A") == ["a", "a"]
    assert read_winners("B,A,a", "A,B,b") == ["a", "b"]
    assert read_winners("A,B,A", "A,B,B") == ["a", "b"]
    assert read_winners("tie,q,tie", "tie,q,a") == ["tie", "a"]
    assert read_winners("y,x,x", "y,z,z") == ["b", "b"]


@pytest.mark.parametrize("rows", [("A,B,A", "B,A,A"), ("p,q,p", "tie,q,tie")])
def test_parse_winners_ambiguous_label_raises(rows):
    with pytest.raises(InputError, match=r"row 2: .* both a model's name and a label"):
        read_winners(*rows)


def test_parse_winners_evalica_enum_gives_outcome():
    outcomes = [evalica.Winner.X, evalica.Winner.Y, evalica.Winner.Draw]
    frame = pd.DataFrame({"left": "p", "right": "q", "winner": pd.Series(outcomes, dtype=object)})
    assert read_battles(frame).frame["winner"].tolist() == ["a", "b", "tie"]
