"""The claims as tables for the terminal."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from capaudit.errors import InputError
from capaudit.report.formatted_table import Cell, FormattedTable
from capaudit.report.specs import SEEN_NOTE

Record = dict[str, Any]


def read_claims(path: Path, ids: Sequence[str]) -> list[Record]:
    """Read the claims at `path` whose ids start with one of `ids`; all, if `ids` is empty."""
    if not path.is_file():
        raise InputError(f"{path} is not there yet. Run `dvc repro` to build it.")
    records: list[Record] = json.loads(path.read_bytes())
    for prefix in ids:
        if not any(record["id"].startswith(prefix) for record in records):
            raise InputError(f"There is no claim {prefix!r}. `capaudit claims` lists them.")
    return [record for record in records if record["id"].startswith(tuple(ids) or "")]


def format_claim_list(records: Sequence[Record]) -> FormattedTable:
    rows = tuple(
        (Cell(record["id"]), Cell(record["status"], strong=True), Cell(record["claim"]))
        for record in records
    )
    hint = "`capaudit claims ID` traces a claim to its numbers, functions, figures and inputs."
    return FormattedTable("Claims", hint, ("Id", "Status", "Claim"), rows, keys=3)


def format_claim_details(record: Record) -> FormattedTable:
    evidence = record["evidence"]
    rows = tuple(
        (
            Cell(item["what"]),
            Cell(item["text"], item["interval"]),
            Cell(item["p_text"]),
            Cell(item.get("function") or item["basis"]),
        )
        for item in evidence
    )
    locations = [
        f"{kind.capitalize()}: {item[kind]}"
        for kind in ("source", "table", "figure", "notebook")
        for item in evidence
        if kind in item
    ]
    notes = (
        f"Rule function: {record['function']}",
        *([record["disclosure"]] if record["disclosure"] else []),
        *([f"Needs: {record['needs']}."] if record["needs"] else []),
        *([SEEN_NOTE] if any(item.get("seen") for item in evidence) else []),
        *dict.fromkeys(locations),
        *(f"Input: {file} sha256:{digest}" for file, digest in record["inputs"].items()),
    )
    title = f"{record['id']}: {record['claim']} [{record['status']}]"
    header = ("Evidence", "Value", "Adjusted p", "Computed by")
    return FormattedTable(title, f"Rule: {record['rule']}", header, rows, 1, notes)
