import json

import pandas as pd
import pytest

from capaudit.errors import InputError
from capaudit.report.formatted_table import FormattedTable
from capaudit.report.result import Result
from capaudit.report.specs import TableSpec
from capaudit.report.writer import write_result


def build_result(name="scores"):
    table = pd.DataFrame({"rater": ["=x"], "statistic": ["kendall"], "value": [0.123456789]})
    return Result("Finding.", {name: table}, {name: TableSpec("Title")}, metadata={"runs": 3})


def test_write_result_stores_table_and_record(tmp_path):
    result = build_result()
    write_result(result, tmp_path, "owner")
    stored = pd.read_csv(tmp_path / "scores.csv")
    assert stored[["rater", "value"]].to_numpy().tolist() == [["'=x", 0.123457]]
    record = json.loads((tmp_path / "record.json").read_bytes())
    assert (record["finding"], record["metadata"]) == ("Finding.", {"runs": 3})
    assert FormattedTable.from_json(record["tables"]["scores"]) == result.table("scores")


def test_write_result_replaces_earlier_result(tmp_path):
    write_result(build_result("old"), tmp_path, "owner")
    write_result(build_result("new"), tmp_path, "owner")
    assert [path.name for path in tmp_path.glob("*.csv")] == ["new.csv"]


def test_write_result_keeps_user_file(tmp_path):
    (tmp_path / "scores.csv").write_text("mine")
    with pytest.raises(InputError, match="would be overwritten"):
        write_result(build_result(), tmp_path, "owner")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"scores.csv": "mine"}
