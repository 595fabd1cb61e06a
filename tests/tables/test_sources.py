import pandas as pd
import pytest

import capaudit
from capaudit.errors import InputError
from capaudit.tables.build import read_study
from capaudit.tables.captions import load_captions
from capaudit.tables.images import find_images
from capaudit.tables.read import read_battles, read_captions, read_ratings
from capaudit.tables.table import ReadOptions
from support.input_tables import IMAGE_BYTES

IMAGE_REFERENCES = [["a dog", "a pup"], ["a dog", "a pup"], ["a cat"]]
CANDIDATES = ["one dog", "a wolf", "one cat"]
VOTES = pd.DataFrame(
    {
        "model_a": "p",
        "model_b": "q",
        "winner": [*"aab"],
        "round": [1, 2, 3],
        "anony": [True, True, False],
    }
)


def create_image_cells(paths):
    return [{"bytes": data, "path": path} for data, path in zip(IMAGE_BYTES, paths, strict=True)]


@pytest.mark.parametrize(
    "columns",
    [
        {
            "img": create_image_cells([None] * 3),
            "cand": CANDIDATES,
            "refs": IMAGE_REFERENCES,
            "human_score": [1, 0, 0.5],
        },
        {
            "img": create_image_cells(["x.png"] * 3),
            "cand": CANDIDATES,
            "refs": IMAGE_REFERENCES,
            "score": [1, 0, 0.5],
        },
        {
            "img": IMAGE_BYTES,
            "mt": CANDIDATES,
            "refs": list(map(str, IMAGE_REFERENCES)),
            "score": [1, 0, 0.5],
        },
        {
            "file_name": ["a/1.jpg", "a/1.jpg", "/b/1.jpg"],
            "image": create_image_cells([None] * 3),
            "cand": CANDIDATES,
            "refs": IMAGE_REFERENCES,
            "score": [1, 0, 0.5],
        },
    ],
)
def test_read_study_embedded_images_are_extracted(tmp_path, monkeypatch, columns):
    monkeypatch.setenv("CAPAUDIT_CACHE", str(tmp_path / "cache"))
    pd.DataFrame(columns).to_parquet(tmp_path / "test.parquet")
    study = read_study(tmp_path / "test.parquet")
    images = study.captions["image"]
    assert study.captions["caption"].tolist() == CANDIDATES
    assert study.ratings["rating"].tolist() == [1, 0, 0.5]
    assert (
        images.map(study.references.groupby("image")["reference"].agg(list)).tolist()
        == IMAGE_REFERENCES
    )
    files = find_images(study.images, images.unique())
    assert [files[image].read_bytes() for image in images] == IMAGE_BYTES


@pytest.mark.parametrize(
    ("where", "expected_rows"),
    [
        (None, [1, 2]),
        ({"Round": "2"}, [2]),
        ({"round": [1, 2.0], "winner": "a"}, [1, 2]),
        ({"anony": "false"}, [3]),
        ({"anony": [True, False]}, [1, 2, 3]),
    ],
)
def test_read_battles_where_selects_and_counts_rows(where, expected_rows):
    table = read_battles(VOTES, ReadOptions(where=where))
    assert table.frame["row"].tolist() == expected_rows
    assert sum(table.dropped.values()) == 3 - len(expected_rows)


@pytest.mark.parametrize(
    ("where", "message"), [({"rnd": 1}, "no column 'rnd'"), ({"round": 9}, "values are '1', '2'")]
)
def test_rank_unmatched_where_raises(where, message):
    with pytest.raises(InputError, match=message):
        capaudit.rank(VOTES, where=where)


def test_read_study_keeps_extra_columns_aligned():
    study = read_study(VOTES.assign(winner=[None, "a", "b"], anony=True))
    assert study.battles.join(study.extra_columns)["round"].tolist() == [2, 3]


def test_load_captions_unequal_line_counts_raise(write_file):
    captions = write_file("a dog\na cat\n", "hyp.txt")
    with pytest.raises(InputError, match=r"has 2 lines, but .* has 1"):
        load_captions([captions], write_file("a dog\n", "ref.txt"))
    with pytest.raises(InputError, match="no image ids"):
        load_captions([captions], write_file("image,reference\n1,a dog\n2,a cat\n"))


@pytest.mark.parametrize(
    ("name", "kept_value", "excluded_value"),
    [
        ("is_valid", 1, 0),
        ("anonymous", "TRUE", "FALSE"),
        ("models_revealed", False, True),
        ("exclude", "", "x"),
        ("meta.is_rejected", "f", "t"),
        ("review_status", "approved", "Rejected"),
        ("status", "APPROVED", "RETURNED"),
    ],
)
def test_read_battles_marked_row_is_dropped(name, kept_value, excluded_value):
    rows = VOTES.drop(columns="anony").assign(**{name: [kept_value, excluded_value, kept_value]})
    table = read_battles(rows)
    assert table.frame["row"].tolist() == [1, 3]
    assert sum(table.dropped.values()) == 1


def test_read_captions_invalid_model_output_is_kept():
    rows = pd.DataFrame({"image": [1, 2], "caption": ["a dog", "zzz"], "valid": [True, False]})
    assert len(read_captions(rows).frame) == 2


def test_read_ratings_mapped_flag_drops_no_row():
    rows = pd.DataFrame({"image": [1, 2], "caption": ["a dog", "zzz"], "valid": [1, 0]})
    assert read_ratings(rows, ReadOptions({"rating": "valid"})).frame["rating"].tolist() == [1, 0]
