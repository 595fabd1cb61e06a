import pytest

from capaudit.errors import InputError
from capaudit.tables.build import read_study
from capaudit.tables.read import read_captions, read_ratings, read_references
from capaudit.tables.table import ReadOptions


def test_read_ratings_printed_lists_give_row_per_rating(write_file):
    table = read_ratings(write_file('image,caption,ratings\n1,a,"[2, 2]"\n2,b,[5]\n'))
    assert table.frame["rating"].tolist() == [2, 2, 5]


@pytest.mark.parametrize(
    ("fields", "where"),
    [
        ({"captions": [{"text": "a cat"}, {"text": "junk", "valid": False}]}, None),
        ({"captions": [{"text": "a cat"}, {"text": "junk", "status": "rejected"}]}, None),
        (
            {"captions": [{"text": "a cat", "lang": "en"}, {"text": "x", "lang": "de"}]},
            {"lang": "en"},
        ),
    ],
)
def test_read_references_later_nested_mark_drops_item(write_file, fields, where):
    first = {"image": 1, "captions": [{"text": "a dog", "lang": "en"}]}
    table = read_references(write_file([first, {"image": 2, **fields}]), ReadOptions(where=where))
    assert table.frame["reference"].tolist() == ["a dog", "a cat"]
    assert sum(table.dropped.values()) == 1


def test_read_references_parallel_flags_drop_item(write_file):
    record = {"image": 1, "captions": ["a dog", "junk"], "is_rejected": [False, True]}
    assert read_references(write_file([record])).frame["reference"].tolist() == ["a dog"]


def test_read_ratings_parallel_annotators_stay_aligned(write_file):
    record = {"image": 1, "caption": "a", "ratings": [1, 2], "annotator": ["x", "y"]}
    frame = read_ratings(write_file([record])).frame
    assert frame[["rating", "annotator"]].to_numpy().tolist() == [[1, "x"], [2, "y"]]


def test_read_study_numbered_columns_give_row_per_judgment(write_file):
    study = read_study(write_file("image,caption,rater1,rater2\n1,a,2,2\n2,b,5,\n"))
    assert (study.ratings["rating"].tolist(), study.dropped) == ([2, 2, 5], {"no rating": 1})
    study = read_study(write_file("model_a,model_b,vote_1,vote_2\np,q,a,b\n"))
    assert study.battles["winner"].tolist() == ["a", "b"]


def test_read_captions_conversation_turns_raise(write_file):
    turns = [{"role": "user", "text": "Describe it."}, {"role": "assistant", "text": "A dog."}]
    with pytest.raises(InputError, match="no column for caption"):
        read_captions(write_file([{"image": 1, "messages": turns}]))
