"""The result of an analysis. The notebook, the terminal, the report and the paper all show it."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from capaudit.evaluation.estimates import select_rows
from capaudit.report.findings import Text, format_names, join_sentences
from capaudit.report.formatted_table import FormattedTable
from capaudit.report.notes import add_notes
from capaudit.report.serialization import format_json
from capaudit.report.specs import SEEN_NOTE, FigureSpec, TableSpec, add_labels, format_table
from capaudit.report.stored import RECORD
from capaudit.report.writer import OutputFile, write_result

if TYPE_CHECKING:
    from capaudit.report.style import NotebookFigure

SIGNIFICANT_DIGITS = 6


@dataclass(frozen=True, repr=False, eq=False)
class Result:
    """`result[name]` is a long DataFrame, which `table(name)` formats and `figure(name)` draws.

    Attributes:
        finding: The answer in words, made from the tables.
        tables: Numbers and flags. `result[name]` adds `label`, `seen` and `note`.
        specs: How to show the table of the same name. One without any value is not shown.
        cases: Example battles by rater. They quote the data, so `save` omits them.
        labels: The raters' display names.
        user_raters: The raters that tables highlight.
        seen_raters: The raters that may have been trained or tuned on the study.
        metadata: JSON values that describe the inputs, saved for the paper.
    """

    finding: str = ""
    tables: Mapping[str, pd.DataFrame] = field(default_factory=dict)
    specs: Mapping[str, FigureSpec] = field(default_factory=dict)
    cases: Mapping[str, pd.DataFrame] = field(default_factory=dict)
    labels: Mapping[str, str] = field(default_factory=dict)
    user_raters: tuple[str, ...] = ()
    seen_raters: tuple[str, ...] = ()
    signature: str = ""
    simulated: bool = False
    metadata: Mapping[str, Any] = field(default_factory=dict)
    _figures: dict[str, NotebookFigure] = field(default_factory=dict, init=False)

    def __getitem__(self, name: str) -> pd.DataFrame:
        return add_notes(self._add_rater_columns(name))

    @cached_property
    def visible_specs(self) -> dict[str, FigureSpec]:
        """The specs that have rows to show."""

        def has_rows(table: pd.DataFrame, spec: FigureSpec) -> bool:
            return len(select_rows(table, **spec.only) if "value" in table else table) > 0

        return {
            name: spec
            for name, spec in self.specs.items()
            if name in self.tables and len(self.tables[name]) and has_rows(self.tables[name], spec)
        }

    @property
    def seen_note(self) -> str:
        """A sentence that names the `seen_raters` in the tables; empty if there is none."""
        tables = [table for table in self.tables.values() if "rater" in table]
        raters = {rater for table in tables for rater in table["rater"].unique()}
        seen = [rater for rater in self.seen_raters if rater in raters]
        names = format_names(seen, self.labels)
        return f"({names} may have been trained or tuned on this study.)" if seen else ""

    @property
    def full_finding(self) -> Text:
        """`finding`, then `seen_note`."""
        return join_sentences(self.finding, self.seen_note, separator="\n")

    def table(self, name: str) -> FormattedTable | None:
        """Format the table `name`; None if it has no `TableSpec` or nothing to show."""
        spec = self.visible_specs.get(name)
        if not isinstance(spec, TableSpec):
            return None
        formatted = format_table(self._add_rater_columns(name), spec, self.user_raters)
        return formatted.add_signature(self.signature, self.simulated)

    def figure(self, name: str) -> NotebookFigure | None:
        """Draw the figure `name`, once; None if it is empty. `save` keeps your changes to it."""
        spec = self.specs[name]
        if name in self.visible_specs and spec.plot and name not in self._figures:
            table = self._add_rater_columns(name)
            self._figures[name] = spec.plot(select_rows(table, **spec.only) if spec.only else table)
            if self.simulated:
                self._figures[name].mark_simulated()
        return self._figures.get(name)

    def get_caption(self, name: str) -> str:
        """Return the caption of the figure `name`."""
        has_seen_rater = any(
            rater in self.seen_raters for rater in self.tables[name].get("rater", ())
        )
        return f"{self.specs[name].caption} {SEEN_NOTE * has_seen_rater}".strip()

    def round_table(self, name: str) -> pd.DataFrame:
        """Return `self[name]` without the last digits, which differ between processors."""
        table = self[name]
        columns = {
            column: _round_values(values.tolist()) if values.dtype.kind == "f" else values
            for column, values in table.items()
        }
        return pd.DataFrame(columns, table.index, copy=False)

    def export_files(self) -> Iterator[OutputFile]:
        """Yield each table as CSV, each figure as PNG and PDF, and the record that Typst reads."""
        for name in self.tables:
            yield f"{name}.csv", self.round_table(name)
        figures, tables = {}, {}
        for name, spec in self.visible_specs.items():
            if figure := self.figure(name):
                yield f"{name}.png", figure.png()
                yield f"{name}.pdf", figure.pdf()
                inches = round(float(figure.get_figwidth()), 2)
                caption = self.get_caption(name)
                figures[name] = {"title": spec.title, "caption": caption, "inches": inches}
            if formatted := self.table(name):
                tables[name] = asdict(formatted)
        record = {
            "finding": self.full_finding,
            "signature": self.signature,
            "simulated": self.simulated,
            "metadata": self.metadata,
            "figures": figures,
            "tables": tables,
        }
        yield RECORD, format_json(record, indent=None)

    def save(self, directory: str | PathLike[str]) -> Path:
        """Write `export_files` to `directory`, in place of an earlier result."""
        return write_result(self, directory, "notebook")

    def _add_rater_columns(self, name: str) -> pd.DataFrame:
        table = add_labels(self.tables[name], self.labels)
        if self.seen_raters and "rater" in table and "seen" not in table:
            return table.assign(seen=table["rater"].isin(self.seen_raters))
        return table

    def _repr_html_(self) -> str:
        return self.full_finding._repr_html_()

    def __repr__(self) -> str:
        return self.full_finding


def _round_values(values: list[float]) -> list[float]:
    return [float(f"{round(value, 12):z.{SIGNIFICANT_DIGITS}g}") for value in values]
