import csv

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from capaudit.errors import InputError
from capaudit.overwrite import validate_not_input
from capaudit.tables import write
from capaudit.tables.read import read_scores
from capaudit.tables.write import WRITERS, write_table

SPECIAL_TEXTS = [
    *("=1+1", "+SUM(A1)", "- a list", "@home", "'=1+1", "''-x", "'quoted'", "-1", "'-1", "NA"),
    *("a_b & 50% $x$ #1", "<script>", 'say "hi", go', '"', "a\rb", "a\r\nb", "a\tb", "a;b", "狗"),
]


@pytest.mark.parametrize("suffix", WRITERS)
def test_write_table_any_format_round_trips(tmp_path, suffix):
    scores = [(number + 0.1) / -3e7 for number in range(len(SPECIAL_TEXTS) - 1)] + [float("nan")]
    models = [f"{text}{number}" for number, text in enumerate(SPECIAL_TEXTS)]
    frame = pd.DataFrame({"image": "007", "model": models, "caption": SPECIAL_TEXTS, "=m": scores})
    write_table(frame, tmp_path / f"t{suffix}")
    actual = read_scores(tmp_path / f"t{suffix}").frame.drop(columns="row")
    pd.testing.assert_frame_equal(actual, frame, check_exact=True)


@given(
    st.lists(st.text("a1'\"=+-@ ,;\t\r\né").map(str.strip), min_size=1, max_size=4),
    st.floats(allow_nan=False, allow_infinity=False),
    st.sampled_from([".csv", ".tsv"]),
)
def test_write_table_arbitrary_cells_round_trip(tmp_path_factory, texts, number, suffix):
    path = tmp_path_factory.getbasetemp() / f"any{suffix}"
    write_table(pd.DataFrame({"image": "1", "caption": ["x", *texts], "m": number}), path)
    actual = read_scores(path).frame
    assert actual["caption"].tolist() == ["x", *texts]
    assert (actual["m"] == number).all()


def test_write_table_escapes_formulas_but_not_numbers(tmp_path):
    formulas = ["=1+1", "+A1", "-2+3", "@SUM(1)", "\t=1", " =1", "\r=1"]
    frame = pd.DataFrame({"=name": formulas, "kind": pd.Categorical(formulas), "bias": -0.5})
    frame["mixed"] = pd.Series([-1e-07, None, *formulas[2:]], dtype=object)
    write_table(frame, tmp_path / "t.csv")
    with (tmp_path / "t.csv").open(newline="", encoding="utf-8") as text:
        header, *rows = csv.reader(text)
    assert header == ["'=name", "kind", "bias", "mixed"]
    assert [row[:3] for row in rows] == [[f"'{cell}", f"'{cell}", "-0.5"] for cell in formulas]
    assert [row[3] for row in rows[:3]] == ["-1e-07", "", "'-2+3"]
    assert frame["=name"].tolist() == formulas


def test_write_table_failure_keeps_existing_file(write_file, monkeypatch):
    def write_partially(frame, path):
        path.write_text("half")
        raise OSError("disk full")

    old = write_file("old")
    monkeypatch.setitem(write.WRITERS, ".csv", write_partially)
    with pytest.raises(OSError, match="disk full"):
        write_table(pd.DataFrame({"a": [1]}), old)
    assert [path.read_text() for path in old.parent.iterdir()] == ["old"]


def test_write_table_invalid_path_raises(write_file, tmp_path):
    with pytest.raises(InputError, match=r"must end in one of \.csv"):
        write_table(pd.DataFrame({"a": [1]}), tmp_path / "t.docx")
    with pytest.raises(InputError, match="is an input"):
        validate_not_input(tmp_path / "." / "table.csv", [None, str(write_file("x"))])
