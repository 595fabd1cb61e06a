import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from capaudit.errors import InputError
from capaudit.tables import delimited
from capaudit.tables.captions import load_captions
from capaudit.tables.read import read_battles, read_captions, read_references, read_scores
from support.input_tables import CSV, get_image_pairs, load_references_by_caption

SEMICOLONS = "image;model;caption;mine\n1;p;A café, open;0,5\n2;q;“Go” sign;-1.234,25\n"
HEADER, FIRST, SECOND = CSV.splitlines(keepends=True)
CSV_VARIANTS = {
    "semicolons": SEMICOLONS,
    "separator hint": "sep=;\n" + SEMICOLONS,
    "quoted commas": CSV.replace("0.5", '"0,5"').replace("-1234.25", '"-1234,25"'),
    "thousands": CSV.replace("-1234.25", '"−1,234.25"'),
    "byte-order mark": "\ufeff" + CSV,
    "crlf": CSV.replace("\n", "\r\n"),
    "cr": CSV.replace("\n", "\r"),
    "letter case": "IMAGE,Model,Caption,mine\n" + FIRST + SECOND,
    "padding": ' image , model,caption ,mine\n 1 ,\tp , "A café, open" , 0.5 \n' + SECOND,
    "blank rows": f"\n\n{HEADER}\n{FIRST},,,\n  \n{SECOND}\n\n",
    "title": 'Model\nScores, as of "May\n\n' + CSV,
    "title with separators": "Image;;;\n;;;\n" + SEMICOLONS,
    "repeated header": HEADER + FIRST + HEADER + SECOND,
    "joined files with marks": "\ufeff" + HEADER + FIRST + "\ufeff" + HEADER + SECOND,
    "trailing separators": CSV.replace("\n", ",,\n"),
    "total row": CSV + "Total,,,-1233.75\n",
    "no final newline": CSV.rstrip(),
    "utf-16": CSV.encode("utf-16"),
    "utf-32": CSV.encode("utf-32"),
}


def test_read_references_quoted_token_file_is_unquoted(write_file):
    actual = read_references(write_file('x.jpg#0\t"A ""stop"" sign"\nx.jpg#1\t" Go " it says\n'))
    assert actual.frame["reference"].tolist() == ['A "stop" sign', '" Go " it says']


@pytest.mark.parametrize("text", ["a\nb", "a\rb", "a\r\nb", "a\vb", "a\fb", "a\u2028b", "a ||| b"])
def test_read_captions_line_break_in_cell_is_preserved(write_file, text):
    expected = [("1", text), ("2", "[sic] c")]
    for content in (
        write_file(f'image,caption\n1,"{text}"\n2,[sic] c\n'),
        write_file(
            "\n".join(
                json.dumps({"image": image, "caption": cell}, ensure_ascii=False)
                for image, cell in expected
            ),
            "t.jsonl",
        ),
    ):
        assert get_image_pairs(read_captions(content), "caption") == expected
        assert get_image_pairs(read_references(content), "reference") == expected


def test_find_header_vote_row_is_not_header(write_file):
    with pytest.raises(InputError, match="columns are 'one', 'other', 'who'"):
        read_battles(write_file("one,other,who\np,q,left\n"))


@pytest.mark.parametrize("kind", CSV_VARIANTS)
def test_read_scores_csv_variant_gives_same_rows(write_file, kind):
    expected = {
        "image": ["1", "2"],
        "model": ["p", "q"],
        "caption": ["A café, open", "“Go” sign"],
        "mine": [0.5, -1234.25],
    }
    actual = read_scores(write_file(CSV_VARIANTS[kind]))
    assert actual.frame.drop(columns="row").to_dict("list") == expected
    assert actual.row_count - sum(actual.dropped.values()) == 2


def test_read_captions_unquoted_tsv_keeps_quotes(write_file):
    actual = read_captions(write_file('image\tcaption\n1\t"Stop" sign\n2\t"A 12\n', "c.tsv"))
    assert actual.frame["caption"].tolist() == ['"Stop" sign', '"A 12']


@settings(max_examples=500)
@given(st.lists(st.sampled_from(["a", ",", '"', '""', "\n", "\r\n", "\r", " ", "é", "\n1,"])))
def test_parse_with_arrow_equals_parse_with_csv(pieces):
    data = ("x,y\n1," + "".join(pieces)).encode()
    if actual := delimited._parse_with_arrow(data, ","):
        expected = delimited._transpose_rows(delimited._parse_with_csv(data, ",", "f", 0), "f")
        texts = [
            [[(cell or "").strip() for cell in column.to_pylist()] for column in columns]
            for columns in (actual, expected)
        ]
        assert texts[0] == texts[1]


def test_read_captions_markdown_rule_is_skipped(write_file):
    table = read_captions(write_file("| image | caption |\n|---|---|\n| 1 | a dog |\n"))
    assert get_image_pairs(table, "caption") == [("1", "a dog")]


def test_read_battles_second_header_is_named(write_file):
    with pytest.raises(InputError, match=r"row 2: .*second header"):
        read_battles(write_file("model_a,model_b,winner\nOne,Other,Which?\np,q,a\n"))


def test_load_captions_line_aligned_references_are_split(write_file):
    captions = write_file("a dog\n", "hyp.txt")
    actual = load_references_by_caption(captions, write_file("one dog ||| a pup\n", "ref.txt"))
    assert actual == {"a dog": ["one dog", "a pup"]}


def test_load_captions_space_separated_ids_raise(write_file):
    captions = write_file("vid1 a dog\nvid2 a cat\n", "hyp.txt")
    with pytest.raises(InputError, match="no column for image"):
        load_captions([captions], write_file("vid2 one cat\nvid1 one dog\n", "ref.txt"))
