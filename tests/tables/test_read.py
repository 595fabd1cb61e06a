import pandas as pd
import pytest

from capaudit.errors import InputError
from capaudit.tables.build import read_study
from capaudit.tables.read import (
    read_battles,
    read_captions,
    read_columns,
    read_model_scores,
    read_pairs,
    read_references,
    read_verdicts,
)
from capaudit.tables.table import ReadOptions
from support.input_tables import get_image_pairs


def test_read_study_probability_requires_arena_columns():
    rows = pd.DataFrame({"model_a": ["p"], "model_b": "q", "winner": "a", "probability": 0.25})
    assert read_study(rows).battles["probability"].isna().all()
    export = rows.assign(drawn_probability=0.25, open_pairs=3)
    assert read_study(export).battles["probability"].tolist() == [0.25]


def test_read_references_tokenized_lists_raise(write_file):
    with pytest.raises(InputError, match="lists of single words"):
        read_references(write_file({"x": [["a", "dog", "runs", "on", "the", "beach"]]}))
    assert len(read_references(write_file({"x": ["dog", "puppy"]})).frame) == 2


def test_read_battles_count_column_raises(write_file):
    with pytest.raises(InputError, match="row 3: count is '9', but each row"):
        read_battles(write_file("model_a,model_b,winner,count\np,q,a,1\np,q,b,9\n"))


@pytest.mark.parametrize(
    "content",
    [
        {"1": ["a", "b's"], "2": ["c"]},
        [{"image": 1, "references": ["a", "b's"]}, {"image": 2, "references": "c"}],
        {
            "images": [{"id": 1, "file_name": "x.jpg"}, {"id": 2, "file_name": "y.jpg"}],
            "annotations": [
                {"image_id": image, "id": 50, "caption": text}
                for image, text in [(1, "a"), (1, "b's"), (2, "c")]
            ],
        },
        "image,reference\n1,a\n1,b's\n2,c\n",
        "image,reference_1,Reference 2\n1,a,b's\n2,,c\n",
        "image,model,caption,ref1,ref2\n1,m,x,a,b's\n1,n,y,a,b's\n2,m,z,c,\n",
        """image\trefs\n1\t['a', "b's"]\n2\t["c"]\n""",
        """image\trefs\n1\t['a' "b's"]\n2\t['c']\n""",
    ],
)
def test_read_references_any_layout_gives_same_rows(write_file, content):
    expected = [("1", "a"), ("1", "b's"), ("2", "c")]
    assert get_image_pairs(read_references(write_file(content)), "reference") == expected


def test_read_references_duplicate_counts_twice(write_file):
    for content in ("image,reference\n1,a\n1,a\n", "image,caption,ref1,ref2\n1,x,a,a\n1,y,a,a\n"):
        assert len(read_references(write_file(content)).frame) == 2


@pytest.mark.parametrize(
    ("content", "unreferenced"),
    [
        ("image,reference\n1,a\n2, \n", ("2",)),
        ("image,ref1,ref2\n1,a,\n2,,\n", ("2",)),
        ([{"image": 1, "refs": ["a", ""]}], ()),
        ({"1": ["a"], "2": []}, ("2",)),
    ],
)
def test_read_references_empty_reference_is_counted(write_file, content, unreferenced):
    table = read_references(write_file(content))
    assert get_image_pairs(table, "reference") == [("1", "a")]
    assert (table.dropped, table.unreferenced_images) == ({"empty reference": 1}, unreferenced)


def test_read_model_scores_keeps_numeric_columns_of_unique_models(write_file):
    table = read_model_scores(
        write_file("Model,MMMU,POPE,Maker\np,50,-,us\nq,40,80,them\nAverage,45,80,\n")
    )
    assert table.frame["MMMU"].tolist() == [50, 40]
    assert table.frame["POPE"].isna().tolist() == [True, False]
    assert sum(table.dropped.values()) == 1
    assert "'Maker'" in table.notes[0]
    assert read_model_scores(write_file({"p": 1, "q": 2}, "elo.json")).frame["elo"].tolist() == [
        1,
        2,
    ]
    with pytest.raises(InputError, match="row 3: the model 'p' is listed twice"):
        read_model_scores(write_file("model,x\np,1\np,2\n"))


def test_read_pairs_and_columns_need_only_their_roles(write_file):
    assert read_pairs(write_file("model_a,model_b\np,q\n")).frame["model_b"].tolist() == ["q"]
    table = read_columns(write_file({"a.jpg": 3}), "clusters", ["image", "cluster"])
    assert get_image_pairs(table, "cluster") == [("a.jpg", "3")]


def test_read_battles_missing_outcome_is_counted(write_file):
    table = read_battles(write_file("model_a,model_b,winner\np,q,p\np,q,\np,p,p\n"))
    assert (table.row_count, len(table.frame)) == (3, 1)
    assert table.dropped == {"no winner": 1, "winner's name is on both sides": 1}
    with pytest.raises(InputError, match=r"no rows that can be used: no winner \(1\)"):
        read_battles(write_file("model_a,model_b,winner\np,q,\n"))


@pytest.mark.parametrize("probability", ["0", "1.5", "-1", ""])
def test_read_battles_invalid_probability_raises(write_file, probability):
    with pytest.raises(InputError, match="row 3: probability"):
        content = f"model_a,model_b,winner,p\np,q,a,0.5\np,q,a,{probability}\n"
        read_battles(write_file(content), ReadOptions({"probability": "p"}))


def test_read_verdicts_failed_status_has_no_winner(write_file):
    path = write_file("model_a,model_b,winner,status\np,q,a,ok\np,q,,refusal\np,q,tie,API error\n")
    assert read_verdicts(path).frame["winner"].fillna("").tolist() == ["a", "", ""]


def test_read_references_different_time_spans_raise(write_file):
    events = [{"segment": [0, 5], "sentence": "a b"}, {"segment": [5, 9], "sentence": "c d"}]
    nested = {"database": {"v1": {"annotations": events}, "v2": {"annotations": events}}}
    for content in (nested, "video_id,start,end,sentence\nv1,0,5,a b\nv1,5,9,c d\n"):
        with pytest.raises(InputError, match="consecutive events"):
            read_references(write_file(content))


@pytest.mark.parametrize(
    ("name", "first", "second"),
    [("start_ms", 0, 5000), ("begin", "00:00:01", "00:00:05"), ("timestamp", [0, 5], [5, 9])],
)
def test_read_references_different_start_times_raise(name, first, second):
    rows = pd.DataFrame({"image": "v", name: [first, second], "reference": ["a b", "c d"]})
    with pytest.raises(InputError, match="consecutive events"):
        read_references(rows)


def test_read_references_annotation_times_are_ignored():
    times = [1_700_000_000, 1_700_000_050]
    rows = pd.DataFrame({"image": 1, "start_time": times, "reference": ["a b", "c d"]})
    assert len(read_references(rows).frame) == 2


def test_read_references_padding_in_numbered_columns_is_empty(write_file):
    table = read_references(write_file("image,ref1,ref2\n1,a b,nan\n2,c d,NA\n"))
    assert table.frame["reference"].tolist() == ["a b", "c d"]


@pytest.mark.parametrize("name", ["n", "N", "freq", "n_battles", "Number of votes"])
def test_read_battles_vote_count_raises_unless_row_number(write_file, name):
    header = f"model_a,model_b,winner,{name}\n"
    with pytest.raises(InputError, match=f"row 2 .*: {name} is '30', but each row is .* one vote"):
        read_battles(write_file(header + "p,q,a,30\np,q,b,10\n"))
    numbered_rows = "".join(f"p,q,a,{number}\n" for number in range(1, 7))
    assert len(read_battles(write_file(header + numbered_rows)).frame) == 6


@pytest.mark.parametrize("read", [read_captions, read_references])
@pytest.mark.parametrize("header", ["Image ID,Generated caption", "The file name,Its description"])
def test_read_texts_second_header_is_dropped(write_file, read, header):
    table = read(write_file(f"image,caption\n{header}\nphoto,a dog\ncat,a caption\n"))
    assert table.frame["image"].tolist() == ["photo", "cat"]
    assert table.dropped == {"a second header": 1}


@pytest.mark.parametrize("header", ["Bild,Beschreibung", "图片,描述", "int,str\n(key),(free)"])
def test_read_captions_unrecognized_second_header_raises(write_file, header):
    rows = "1,a dog\ncat.jpg,a cat\n"
    with pytest.raises(InputError, match=r"row 2.*second header"):
        read_captions(write_file(f"image,caption\n{header}\n{rows}"))
    assert read_captions(write_file(f"image,caption\n{rows}{header}\n")).dropped == {}


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ('```json\n{"caption": "a dog", "confidence": 0.9}\n```', "a dog"),
        ('```\n[{"description": "a dog"}]\n```', "a dog"),
        ('```JSON "a dog"```', "a dog"),
        ('```json\r\n{"caption": "a dog"}', "a dog"),
        ("```python\nprint(1)\n```", "```python\nprint(1)\n```"),
    ],
)
def test_read_captions_fenced_json_is_unwrapped(cell, expected):
    table = read_captions(pd.DataFrame({"image": [1, 2], "caption": [cell, "a cat"]}))
    assert table.frame["caption"].tolist() == [expected, "a cat"]
