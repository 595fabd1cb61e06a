from pathlib import Path

import pandas as pd
import pytest

from capaudit.errors import InputError
from capaudit.study import COLUMNS
from capaudit.tables.build import build_study, build_template, read_study
from capaudit.tables.raters import add_scores
from capaudit.tables.read import read_model_scores, read_references, read_scores
from support.input_tables import BATTLES, TEXTS

EXAMPLES = Path(__file__).parents[2] / "examples"


def get_texts(study, side):
    return (
        study.battles[f"id_{side}"].map(study.captions.set_index("caption_id")["caption"]).tolist()
    )


def test_read_study_battles_assigns_ids(write_file):
    study = read_study(write_file(BATTLES, "votes.csv"))
    assert study.name == "votes"
    assert tuple(study.battles) == COLUMNS["battles"]
    assert tuple(study.captions) == COLUMNS["captions"]
    assert study.battles["battle"].tolist() == [0, 0, 1, 2]
    assert get_texts(study, "a") == ["dog", "dog", "a dog", "puppy"]
    assert get_texts(study, "b") == ["a dog", "a dog", "dog", "a dog"]
    assert study.captions.set_index("caption")["by_human"].to_dict() == {
        "dog": False,
        "a dog": True,
        "puppy": False,
    }
    assert study.dropped == {"no winner": 1}
    assert list(study.checksums) == ["votes.csv"]


def test_read_study_without_images_gives_unit_per_row(write_file):
    battles = read_study(write_file("left,right,winner\np,q,left\np,q,right\n")).battles
    assert battles["unit"].is_unique
    assert battles["battle"].is_unique


def test_read_study_ratings_are_detected(write_file):
    study = read_study(write_file("image,caption,rating\n1,a,4\n1,a,5\n1,b,n/a\n2,a,1\n"))
    assert study.ratings["caption_id"].tolist() == [0, 0, 1]
    assert study.ratings["unit"].tolist() == ["1", "1", "2"]
    assert study.battles.empty
    assert study.dropped == {"no rating": 1}
    with pytest.raises(InputError, match=r"no column for battles .* or ratings"):
        read_study(write_file("image,caption\n1,a\n"))


def test_read_study_captions_file_supplies_texts(write_file):
    votes = write_file("image,model_a,model_b,winner\n1,p,q,a\n1,q,p,a\n", "votes.csv")
    header = "image,model,caption,reference\n1.jpg,q,cat,r\n"
    study = read_study(votes, captions=write_file(header + "1.jpg,p,dog,r\n"))
    assert (get_texts(study, "a"), get_texts(study, "b")) == (["dog", "cat"], ["cat", "dog"])
    assert study.references.to_numpy().tolist() == [["1", "r"]]
    assert len(study.captions) == 2
    with pytest.raises(InputError, match=r"votes\.csv, row 2: .* no caption .*'1', 'p'"):
        read_study(votes, captions=write_file(header))
    with pytest.raises(InputError, match="row 4: a second caption of image '1'"):
        read_study(votes, captions=write_file(header + "1.jpg,p,dog,r\n1.jpg,p,pup,r\n"))


def test_build_study_explicit_columns_are_kept():
    ratings = pd.DataFrame(
        {"image": 1, "caption": ["a", "b"], "rating": 1, "unit": [5, 6], "by_human": [True, False]}
    )
    study = build_study("s", ratings=ratings.assign(corpus="c"), title="S", dropped={"leaked": 3})
    assert study.captions[["by_human", "corpus"]].to_numpy().tolist() == [[True, "c"], [False, "c"]]
    assert study.ratings["unit"].tolist() == ["5", "6"]
    assert (study.title, study.dropped) == ("S", {"leaked": 3})


@pytest.mark.parametrize("votes", ["battles.csv", "ratings.csv"])
def test_read_study_examples_join_completely(votes):
    study = read_study(
        EXAMPLES / votes, references=EXAMPLES / "references.csv", captions=EXAMPLES / "captions.csv"
    )
    study = add_scores(study, EXAMPLES / "scores.csv")
    assert len(study.captions) == len(study.scores) == 48
    assert set(study.references["image"]) == set(study.captions["image"])
    assert study.notes == ()
    benchmarks = read_model_scores(EXAMPLES / "benchmarks.csv")
    assert set(benchmarks.frame["model"]) == set(study.captions["model"])


def test_build_study_ratings_keep_aspect():
    rows = pd.DataFrame({"image": 1, "caption": "a", "rating": [1, 2], "aspect": ["recall", None]})
    study = build_study("s", ratings=rows)
    assert len(study.captions) == 1
    assert study.ratings["aspect"].fillna("overall").tolist() == ["recall", "overall"]


@pytest.mark.parametrize(
    ("columns", "unit", "count"),
    [
        ({"prompt": list("xxyy")}, "question", 2),
        ({"prompt": list("xxyy"), "question_id": range(4)}, "question", 2),
        ({"prompt": "Describe it."}, "row", 4),
        ({"prompt": list("xxyy"), "image": list("1123")}, "image", 3),
    ],
)
def test_read_study_columns_determine_unit(columns, unit, count):
    study = read_study(
        pd.DataFrame({"model_a": ["p"] * 4, "model_b": "q", "winner": "a"} | columns)
    )
    assert (study.unit, study.battles["unit"].nunique()) == (unit, count)


def test_read_study_repeated_annotator_row_counts_once():
    rows = pd.DataFrame({"image": [1] * 3, "model_a": "p", "model_b": "q", "winner": "a"})
    assert len(read_study(rows).battles) == 3
    assert read_study(rows.assign(annotator=list("xxy"))).dropped == {"repeated row": 1}
    assert len(read_study(rows.assign(annotator="x", time=range(3))).battles) == 3


def test_build_template_includes_file_names():
    references = pd.DataFrame({"image": ["k1", "k2"], "file": "x.jpg", "reference": TEXTS})
    ratings = pd.DataFrame({"image": ["k1", "k2"], "caption": TEXTS, "rating": 1})
    table = build_template(read_study(ratings, references=references))
    assert table["file"].tolist() == ["x.jpg", "x.jpg"]
    assert read_scores(table.assign(mine=1)).notes == ()
    assert len(read_references(table).frame) == 2


def test_build_study_model_named_as_side_uses_side():
    battles = pd.DataFrame({"model_a": ["b", "a"], "model_b": ["a", "b"], "winner": "a"})
    assert build_study("s", battles=battles).battles["winner"].tolist() == ["a", "a"]
