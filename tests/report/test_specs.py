import numpy as np
import pandas as pd
import pytest

from capaudit.evaluation.estimates import Status, build_estimates
from capaudit.report.notes import STATUS_NOTES, add_notes
from capaudit.report.specs import BOLD_NOTE, GROUPS_NOTE, SEEN_NOTE, TableSpec, format_table

SPEC = TableSpec("Title", "Caption")


def build_table(**columns):
    block = {
        "rater": ["first", "second", "third"],
        "statistic": "agreement",
        "value": [0.5, 0.25, -0.0001],
        "low": [0.4, 0.2, -0.1],
        "high": [0.6, 0.3, 0.1],
        "cluster_count": 100,
    }
    return build_estimates([block | columns], ["rater", "statistic"], "image")


def test_format_table_scales_values_by_statistic():
    table = format_table(build_table(), SPEC)
    assert table.header == ("Metric or judge", "Agreement, %")
    assert [(row[0].text, row[1].text, row[1].interval) for row in table.rows] == [
        ("first", "50.0", "[40.0, 60.0]"),
        ("second", "25.0", "[20.0, 30.0]"),
        ("third", "0.0", "[−10.0, 10.0]"),
    ]
    assert table.notes == ()


def test_format_table_bolds_only_flagged_cell():
    table = format_table(build_table(group=["a", "b", "b"], is_best=[True, False, False]), SPEC)
    cells = [(row[1].mark, row[1].strong) for row in table.rows]
    assert cells == [("a", True), ("b", False), ("b", False)]
    assert (table.notes, table.legend) == ((GROUPS_NOTE, BOLD_NOTE), (BOLD_NOTE,))


def test_format_table_single_group_hides_letters():
    table = format_table(build_table(group="a"), SPEC)
    assert [row[1].mark for row in table.rows] == ["", "", ""]


def test_format_table_missing_value_becomes_footnote():
    estimates = build_table(value=[0.5, 0.25, np.nan], status=["ok", "ok", Status.NO_SCORES])
    table = format_table(estimates, SPEC)
    assert [row[0].text for row in table.rows] == ["first", "second"]
    assert table.notes == ("third: it scored none of the captions.",)


def test_format_table_reads_seen_flag_not_dagger():
    assert SEEN_NOTE not in format_table(build_table(rater=["x†", "y", "z"]), SPEC).notes
    assert SEEN_NOTE in format_table(build_table(seen=[True, False, False]), SPEC).notes


def test_format_table_highlights_user_rater():
    table = format_table(build_table(), SPEC, user_raters=["second"])
    assert [row[0].strong for row in table.rows] == [False, True, False]


def test_format_table_absent_cell_prints_dash():
    rows = pd.DataFrame({"model": ["x", "y"], "part": ["b", "a"], "value": [1.0, 2.0]})
    table = format_table(rows, TableSpec("", "", ("model",), "part", column_order=("a", "b")))
    texts = [[cell.text for cell in row] for row in table.rows]
    assert texts == [["x", "–", "1.000"], ["y", "2.000", "–"]]


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ({"cluster_count": 30}, ""),
        ({"cluster_count": 29}, "too few images for a reliable interval (29, fewer than 30)"),
        ({"coverage": 0.99999}, "measured on 99.9% of the study"),
    ],
)
def test_add_notes_describes_columns(columns, expected):
    assert set(add_notes(build_table(**columns))["note"]) == {expected}


def test_status_notes_cover_every_status():
    assert set(STATUS_NOTES) == set(Status)
