"""Tables of estimates as JSON values."""

import json
from collections.abc import Mapping
from typing import Any

import pandas as pd

from capaudit.evaluation.estimates import ESTIMATE
from capaudit.report.notes import add_notes


def serialize_estimate(row: Mapping[str, Any]) -> dict[str, float | None]:
    """Return `value`, `low` and `high` of `row`, with None for NaN."""
    return {key: None if pd.isna(row[key]) else float(row[key]) for key in ESTIMATE}


def serialize_rows(table: pd.DataFrame) -> list[dict[str, Any]]:
    """Return the rows of `table`, with None for NaN."""
    return list(table.astype(object).where(table.notna(), None).to_dict("records"))


def list_defined_rows(table: pd.DataFrame) -> list[dict[str, Any]]:
    """List the rows that have a `value`, each with its `note`."""
    rows: list[dict[str, Any]] = add_notes(table.dropna(subset="value")).to_dict("records")
    return rows


def format_json(value: object, indent: int | None = 1) -> str:
    """Format `value` as the text of a JSON file."""
    return json.dumps(value, indent=indent, ensure_ascii=False, allow_nan=False) + "\n"
