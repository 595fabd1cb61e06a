import pytest

from capaudit.tables.read import read_captions, read_references, read_scores
from support.input_tables import EXPECTED, RECORDS, get_image_pairs, load_references_by_caption


@pytest.mark.parametrize(
    "document",
    [
        {"outputs": RECORDS},
        {"model": "m", "id": 3, "samples": RECORDS},
        {"config": {"steps": [{"lr": 1}]}, "run": {"test": RECORDS}},
        [
            {"meta": {"image": r["image"]}, "out": {"caption": r["caption"]}, "refs": r["refs"]}
            for r in RECORDS
        ],
    ],
)
def test_load_captions_nested_records_are_found(write_file, document):
    assert load_references_by_caption(write_file(document)) == EXPECTED


def test_read_captions_keys_of_record_lists_are_models(write_file):
    frame = read_captions(write_file({"oak": RECORDS, "elm": RECORDS})).frame
    assert frame["model"].tolist() == ["oak", "oak", "elm", "elm"]


def test_read_scores_long_id_beside_null_is_exact(write_file):
    records = [{"image": 2**60 + 1, "caption": "a", "m": 1}, {"caption": "b", "m": 2}]
    assert read_scores(write_file(records)).frame["image"][0] == str(2**60 + 1)


@pytest.mark.parametrize(
    "content",
    [
        {"1": "a dog", "2": "a cat"},
        {"1": ["a dog"], "2": ["a cat"]},
        {"1": [{"caption": "a dog"}], "2": [{"caption": "a cat"}]},
        [{"image_id": 1, "caption": "a dog", "id": 9}, {"image_id": 2, "caption": "a cat"}],
        {"data": [{"img": 1, "hyp": "a dog"}, {"img": 2, "hyp": "a cat"}]},
        {"image": [1, 2], "caption": ["a dog", "a cat"]},
    ],
)
def test_read_captions_any_json_layout_gives_same_rows(write_file, content):
    assert get_image_pairs(read_captions(write_file(content)), "caption") == [
        ("1", "a dog"),
        ("2", "a cat"),
    ]


def test_read_references_single_json_line_is_record(write_file):
    path = write_file('{"image": 1, "references": ["a", "b"]}\n', "one.jsonl")
    assert get_image_pairs(read_references(path), "reference") == [("1", "a"), ("1", "b")]
