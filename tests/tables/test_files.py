import hashlib
import io
import sys

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from capaudit.errors import InputError
from capaudit.tables import files
from capaudit.tables.read import read_captions, read_references, read_scores
from capaudit.tables.table import ReadOptions
from support.input_tables import (
    CSV,
    EXPECTED,
    RECORDS,
    format_json_lines,
    get_image_pairs,
    load_references_by_caption,
)

CAPTIONS = pd.DataFrame(
    {
        "image": ["000123", "42", "x.jpg", "7"],
        "caption": ["NA", "null", "None", 'A "café", at night'],
        "model": ["m", "m", "NaN", "1.50"],
    }
)
WRITERS = {
    "c.csv": lambda frame, path: frame.to_csv(path, index=False),
    "indexed.csv": lambda frame, path: frame.to_csv(path),
    "c.tsv": lambda frame, path: frame.to_csv(path, index=False, sep="\t"),
    "c.txt": lambda frame, path: frame.to_csv(path, index=False, sep="|"),
    "records.json": lambda frame, path: frame.to_json(path, orient="records", indent=2),
    "columns.json": lambda frame, path: frame.to_json(path),
    "split.json": lambda frame, path: frame.to_json(path, orient="split"),
    "table.json": lambda frame, path: frame.to_json(path, orient="table"),
    "lines.json": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    "c.jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    "c.parquet": lambda frame, path: frame.to_parquet(path),
    "keyed.parquet": lambda frame, path: frame.set_index("image").to_parquet(path),
    "c.xlsx": lambda frame, path: frame.to_excel(path, index=False, startrow=2, startcol=1),
}
TEXT = st.text(st.characters(codec="utf-8", exclude_characters="\0"), min_size=1)


def test_load_captions_dash_reads_standard_input(monkeypatch):
    monkeypatch.setattr(
        sys, "stdin", io.TextIOWrapper(io.BytesIO(format_json_lines(RECORDS).encode()))
    )
    assert load_references_by_caption("-") == EXPECTED


@pytest.mark.parametrize("name", WRITERS)
def test_read_captions_any_format_preserves_text(tmp_path, name):
    path = tmp_path / name
    WRITERS[name](CAPTIONS, path)
    table = read_captions(path)
    pd.testing.assert_frame_equal(table.frame.drop(columns="row"), CAPTIONS)
    assert (table.row_count, table.dropped) == (4, {})
    assert table.checksum == hashlib.sha256(path.read_bytes()).hexdigest()


def test_read_captions_dataframe_is_validated_and_unmodified():
    frame = pd.DataFrame({" Image": [1, 2], "Caption": [" a ", None]}, index=[7, 7])
    before = frame.copy()
    table = read_captions(frame)
    assert get_image_pairs(table, "caption") == [("1", "a"), ("2", "")]
    assert "taken as empty: 1" in table.notes[0]
    pd.testing.assert_frame_equal(frame, before)
    with pytest.raises(InputError, match="the captions table, row 2: image is empty"):
        read_captions(pd.DataFrame({"image": [1, None], "caption": ["a", "b"]}))


def test_read_references_parquet_lists_are_split(tmp_path):
    pd.DataFrame({"image": [1], "references": [["a", "b"]]}).to_parquet(tmp_path / "r.parquet")
    assert read_references(tmp_path / "r.parquet").frame["reference"].tolist() == ["a", "b"]


def test_read_workbook_selects_sheet_by_kind(tmp_path):
    path = tmp_path / "book.xlsx"
    with pd.ExcelWriter(path) as workbook:
        pd.DataFrame({"Read me": ["first"]}).to_excel(workbook, sheet_name="About", index=False)
        CAPTIONS.to_excel(workbook, sheet_name="Captions", index=False)
        CAPTIONS.head(1).to_excel(workbook, sheet_name="Old", index=False)
    assert read_captions(path).row_count == 4
    with pytest.raises(InputError, match="sheets 'Captions', 'Old'"):
        read_references(path)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("image,mine\n", "has no rows"),
        (
            "Title\n\nimage,mine\n1,2\n\n2,about 3\n3,4\n",
            "row 6: 'about 3' in column 'mine' is not",
        ),
        ("image,mine\n1,0,5\n", "row 2: there are more cells than the header"),
        ("image,a,b\n1,2,3\n2,5\n", "row 3: the row ends before the column 'b'"),
        ('image,caption,m\n1,a,1\n2,"b,2\n3,c,3\n', "row 3: a cell opens with a quote"),
        ('image,caption,m\n1,"a,1\n2,"b",2\n', "row 2: a cell opens with a quote"),
        ('image,mine\n1,"1,234"\n2,7\n', "row 2: '1,234' .* can be read in two ways"),
        ("image;mine\n1;0,5\n2;1.234\n", "row 3: '1.234' has a point"),
        ("image,mine\n1,50%\n2,0.4\n", "row 3: '0.4' has no % sign"),
        ("image,mine,mine\n1,2,3\n", "more than one column named 'mine'"),
        ("image,mine\n1,good\n", "no column of scores"),
        ("model,mine\np,1\n", "no column for image or caption"),
        ("image,model,m\n1,GPT,1\n2,gpt,2\n", "row 3: the model 'gpt' is also written 'GPT'"),
        ('[{"image": 1},\n{"image": }]', "line 2, column 11: not valid JSON"),
        ('{"image": 1, "m": 2}\n{"image": 2, "m"', "line 2, .*not valid JSON"),
        ('{"image": 1, "m": 2}\n\n7', "row 3: expected an object"),
        ('{"a.jpg": 1, "a.jpg": 2}', "key 'a.jpg' more than once"),
        ('[{"image": [1, 2], "m": 2}]', "row 1: image holds '.1, 2.', where one value"),
        ('[{"caption": "\\ud83d", "m": 2}]', "row 1: .*half of a Unicode character"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\r", "not valid UTF-8 text.*--encoding"),
        ('{"columns": ["image", "m"], "data": [[1]]}', "row 1: expected an object"),
        ('[{"\\ud83d": 1}]', "half of a Unicode character"),
        (b"PAR1 cut short", "cannot be read as Parquet"),
        (b"PK\x03\x04 cut short", "cannot be read as a workbook"),
    ],
)
def test_read_scores_invalid_file_names_cause(write_file, content, message):
    with pytest.raises(InputError, match=r"table\.csv.*" + message):
        read_scores(write_file(content))


def test_read_captions_invalid_source_raises(tmp_path):
    with pytest.raises(InputError, match="a path or a DataFrame, not a list"):
        read_captions(["a dog"])
    with pytest.raises(InputError, match="is a directory"):
        read_captions(tmp_path)
    with pytest.raises(InputError, match=r"absent\.csv"):
        read_captions(tmp_path / "absent.csv")


@given(TEXT | st.sampled_from(["Ã©", "â€œ€€€", "¤¤¤¤¦¦", "# coding: cp1252 é", "🐕" * 900]))
def test_decode_text_utf8_precedes_encoding(text):
    content = CSV * 20 + text
    assert files.decode_text(content.encode(), "f", "cp1252") == content


@pytest.mark.parametrize("text", ["é", "Straße", "naïve façade", "“½” – €5", "Ærø, Señor"])
def test_read_captions_cp1252_keeps_accents(write_file, text):
    actual = read_captions(
        write_file(f'image,caption\n1,"{text}"\n'.encode("cp1252")), ReadOptions(encoding="cp1252")
    )
    assert actual.frame["caption"][0] == text


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("一只狗在草地上跑。", "gbk"),
        ("犬が芝生の上を走っている", "shift_jis"),
        ("염소가 돌담 위에 서 있다", "cp949"),
        ("Собака бежит по траве", "cp1251"),
        ("A dog’s bowl at 20°C", "cp1252"),
        ("A café", "utf-8"),
    ],
)
@pytest.mark.parametrize("rows", [1, 5_000])
def test_read_captions_named_encoding_is_applied(write_file, text, encoding, rows):
    content = "image,caption\n" + f"COCO_val2014_000000391895.jpg,{text}\n" * rows
    assert (
        read_captions(write_file(content.encode(encoding)), ReadOptions(encoding=encoding))
        .frame["caption"]
        .iloc[-1]
        == text
    )


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_read_captions_late_non_ascii_byte_is_decoded(write_file, encoding):
    content = "image,caption\n" + "0,A dog runs on the grass.\n" * 20_000 + "1,A café\n"
    assert (
        read_captions(write_file(content.encode(encoding)), ReadOptions(encoding=encoding))
        .frame["caption"]
        .iloc[-1]
        == "A café"
    )


@given(st.text('ab,;"\n\r\t {}[]:1', max_size=40), st.sampled_from(["", "image,caption\n", '{"']))
def test_read_captions_arbitrary_text_raises_only_input_error(tmp_path_factory, body, start):
    path = tmp_path_factory.getbasetemp() / "noise.csv"
    path.write_bytes((start + body).encode())
    try:
        assert len(read_captions(path).frame)
    except InputError as error:
        assert "noise.csv" in str(error)


def test_decode_text_seven_bit_encoding_is_applied():
    assert files.decode_text("犬が走る".encode("iso2022_jp"), "f", "iso2022_jp") == "犬が走る"


def test_read_captions_parquet_string_view_is_text(tmp_path):
    rows = pa.table({"image": [1], "caption": pa.array(["a dog"], pa.string_view())})
    pq.write_table(rows, tmp_path / "c.parquet")
    assert get_image_pairs(read_captions(tmp_path / "c.parquet"), "caption") == [("1", "a dog")]


def test_decode_text_nul_character_is_named():
    with pytest.raises(InputError, match="line 2: the text has a NUL character"):
        files.decode_text(b"image,caption\n1,a dog\0\n", "f", None)
