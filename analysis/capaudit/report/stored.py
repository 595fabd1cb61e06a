"""The results that the notebooks saved, read back."""

import json
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from capaudit.tables.formulas import unescape_formulas

RECORD = "record.json"
GENERAL = "general"
ACROSS = "paper/generated/across"
NUMBERS = ("value", "low", "high")
TEXT = (
    *("rater", "label", "other", "target", "model", "opponent", "human_winner", "rater_winner"),
    *("tier", "group", "note", "status"),
)


def read_result(path: Path) -> pd.DataFrame:
    """Read a saved table. Names stay text even if they look like numbers."""
    table = pd.read_csv(path, dtype=dict.fromkeys(TEXT, str), keep_default_na=False, na_values="")
    for column in table.select_dtypes("str"):
        table[column] = unescape_formulas(table[column])
    return table.fillna(dict.fromkeys(table.columns.intersection(TEXT), ""))


@dataclass(frozen=True)
class ResultStore:
    """The results in a project's figures/<study>/<notebook>/ directories."""

    root: Path
    # The claims read the same few tables hundreds of times.
    _tables: dict[Path, pd.DataFrame] = field(default_factory=dict, compare=False, repr=False)
    _records: dict[Path, dict[str, Any]] = field(default_factory=dict, compare=False, repr=False)

    @cached_property
    def directories(self) -> dict[tuple[str, str], Path]:
        """The directory of each table, by study and table name."""
        paths = sorted(self.root.glob("figures/*/*/*.csv"))
        summary = {(GENERAL, path.stem): path.parent for path in self.root.glob(f"{ACROSS}/*.csv")}
        return {(path.parent.parent.name, path.stem): path.parent for path in paths} | summary

    @property
    def studies(self) -> list[str]:
        return [
            name
            for name in dict.fromkeys(study for study, _ in self.directories)
            if name != GENERAL
        ]

    def has_table(self, study: str, name: str) -> bool:
        return (study, name) in self.directories

    def read_table(self, study: str, name: str) -> pd.DataFrame:
        path = self.directories[study, name] / f"{name}.csv"
        if path not in self._tables:
            self._tables[path] = read_result(path)
        return self._tables[path].copy()

    def read_record(self, study: str, name: str) -> dict[str, Any]:
        """Read the record of the notebook that wrote the table."""
        path = self.directories[study, name] / RECORD
        if path not in self._records:
            self._records[path] = json.loads(path.read_bytes())
        return self._records[path]

    def read_records(self, study: str) -> dict[str, dict[str, Any]]:
        """Read the record of each analysis of `study`, by the analysis's name."""
        return {
            directory.name: self.read_record(study, name)
            for (owner, name), directory in self.directories.items()
            if owner == study
        }

    def read_signature(self, study: str) -> str:
        """Read the longest signature among the records of `study`; empty if it has none."""
        signatures = [record["signature"] for record in self.read_records(study).values()]
        return max(signatures, key=len, default="")

    def read_protocol(self, study: str) -> dict[str, str]:
        """Read the `key:value` fields of the signature of `study`."""
        fields = self.read_signature(study).split("|")
        return dict(field.split(":", 1) for field in fields if ":" in field)
