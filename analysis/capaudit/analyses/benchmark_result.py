"""The result of `benchmark`: metrics on several studies, beside the published results."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import groupby
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from capaudit.evaluation.ratings import OVERALL
from capaudit.evaluation.study_scores import SEEN
from capaudit.report.formatted_table import Cell, FormattedTable
from capaudit.report.notes import Row
from capaudit.report.numbers import PERCENT
from capaudit.report.result import Result
from capaudit.report.serialization import format_json, list_defined_rows, serialize_estimate
from capaudit.report.specs import TableSpec, format_table
from capaudit.report.templating import render
from capaudit.report.writer import OutputFile, write_result
from capaudit.study import Study

# The number that fits across a page. A study's columns stay together.
MAX_COLUMNS = 10
ABOVE, BELOW = "▲", "▼"
CAPTION = "Agreement with human judgments, ×100, ± half the width of the 95% interval."
IMPORTED_NOTE = "Imported: computed here from the scores that others published."
PART_KEYS = ["study", "part"]


class Column(NamedTuple):
    """`heading` names the part of the study, if the study has several columns."""

    study: str
    part: str
    title: str
    heading: str
    statistic: str

    @property
    def header(self) -> str:
        return f"{self.title} {self.heading}".strip() + f" ({self.statistic})"


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Benchmark(Result):
    """Metrics on several studies. A `part` is `overall`, an aspect of ratings or a kind of pair.

    Attributes:
        results: Estimates by metric, study, part and statistic. Only a quoted result has a
            `source`. `seen` flags a study that the metric may have been trained or tuned on.
        tests: Tests by metric, study, other, part and statistic. A value is metric minus other;
            Holm's adjustment is within each part.
        user_raters: The user's metrics. Tables mark the others' differences from the first.
        study_warnings: The `notes` that go with each study's columns, by its name.
        left_out: The reason for each missing study or metric.
    """

    results: pd.DataFrame
    tests: pd.DataFrame
    studies: tuple[Study, ...]
    notes: tuple[str, ...]
    study_warnings: Mapping[str, tuple[str, ...]]
    left_out: Mapping[str, str]
    inputs: tuple[object, ...] = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "tables", {"benchmark": self.results, "paired_tests": self.tests})

    def format_tables(self, max_columns: int = MAX_COLUMNS) -> list[FormattedTable]:
        """Format a row per metric and a column per part, in tables of up to `max_columns`."""
        return [self._format_page(columns) for columns in self._paginate(max_columns)]

    def markdown(self) -> str:
        return "\n".join(table.markdown() for table in self.format_tables())

    def latex(self) -> str:
        """Render tables that span both columns of a paper. They need booktabs and graphicx."""
        sources = []
        for columns in self._paginate(MAX_COLUMNS):
            titles = groupby(column.title for column in columns)
            rows = self._select_page_rows(columns).dropna(subset="value")
            layout = {
                "columns": columns,
                "spans": [(title, len(list(run))) for title, run in titles],
                "computed_count": rows.loc[~rows["quoted"], "name"].nunique(),
            }
            sources.append(render("benchmark.tex", sheet=self._format_page(columns), **layout))
        return "\n".join(sources)

    def to_json(self) -> dict[str, Any]:
        """Return the documented JSON. A `statistic` names its part too, as in `accuracy (HC)`."""
        return {
            "signature": self.signature,
            "results": [_serialize_result(row) for row in list_defined_rows(self.results)],
            "tests": [_serialize_test(row) for row in list_defined_rows(self.tests)],
            "left_out": dict(self.left_out),
            "notes": list(self.notes),
        }

    def export_files(self) -> Iterator[OutputFile]:
        yield "benchmark.tex", self.latex()
        yield "benchmark.md", self.markdown()
        yield "benchmark.json", format_json(self.to_json(), indent=2)
        for name, table in self.tables.items():
            yield f"{name}.csv", table

    def save(self, folder: str | PathLike[str]) -> Path:
        """Write `benchmark` as .tex, .md, .csv and .json, and `paired_tests.csv`."""
        return write_result(self, folder, "benchmark", self.inputs)

    def _repr_html_(self) -> str:
        return "\n".join(table._repr_html_() for table in self.format_tables())

    def __repr__(self) -> str:
        return f"<Benchmark on {', '.join(study.name for study in self.studies)}>"

    def _paginate(self, max_columns: int) -> Iterator[list[Column]]:
        page: list[Column] = []
        for columns in map(self._list_columns, self.studies):
            if page and len(page) + len(columns) > max_columns:
                yield page
                page = []
            page += columns
        yield page

    def _list_columns(self, study: Study) -> list[Column]:
        rows = self.results[self.results["study"] == study.name]
        statistics = dict(rows[["part", "statistic"]].to_numpy())
        headings = {part: part for part in statistics}
        if study.name == "pascal50s":
            # Its categories have equal sizes, so the overall accuracy is their mean.
            headings = {part: part for part in statistics if part != OVERALL} | {OVERALL: "mean"}
        elif study.ratings.empty or list(headings) == [OVERALL]:
            headings = {OVERALL: ""}
        title = (study.title or study.name) + (" (simulated votes)" if study.simulated else "")
        return [
            Column(study.name, part, title, heading, statistics[part])
            for part, heading in headings.items()
        ]

    def _select_page_rows(self, columns: list[Column]) -> pd.DataFrame:
        """Select the results in `columns`: the user's, the other computed, then the quoted."""
        headers = pd.DataFrame(columns)[PART_KEYS].assign(
            header=[column.header for column in columns]
        )
        rows = self.results.merge(headers).drop(columns="group")
        is_quoted = rows["source"].notna()
        labels = rows["metric"].map(lambda metric: self.labels.get(metric, metric))
        rows = rows.assign(
            quoted=is_quoted,
            highlighted=rows["metric"].isin(self.user_raters) & ~is_quoted,
            name=labels.mask(is_quoted, rows["metric"] + " (quoted)"),
        )
        positions = {metric: index for index, metric in enumerate(self.user_raters)}
        order = (
            rows["metric"]
            .map(positions)
            .fillna(len(self.user_raters))
            .mask(is_quoted, len(self.user_raters) + 1)
        )
        return rows.loc[order.sort_values(kind="stable").index]

    def _find_directions(self) -> dict[tuple[str, str, str], str]:
        """Map each (metric, study, part) that differs from the user's first to its mark."""
        directions = {}
        for row in self.tests[self.tests["different"]].to_dict("records"):
            for metric, other, sign in (("metric", "other", 1), ("other", "metric", -1)):
                if row[other] in self.user_raters[:1]:
                    direction = ABOVE if sign * row["value"] > 0 else BELOW
                    directions[row[metric], row["study"], row["part"]] = direction
        return directions

    def _format_page(self, columns: list[Column]) -> FormattedTable:
        rows = self._select_page_rows(columns)
        sources = list(rows["source"].dropna().unique())
        directions = self._find_directions()
        keys = zip(rows["metric"], rows["study"], rows["part"], strict=True)
        rows["direction"] = [directions.get(key, "") for key in keys]

        def format_cell(row: Row) -> Cell:
            text = PERCENT.format_value(row["value"])
            if row["quoted"]:
                return Cell(text, mark=f"[{sources.index(row['source']) + 1}]")
            margin = f"±{PERCENT.format_value((row['high'] - row['low']) / 2)}"
            return Cell(text, margin, SEEN * row["seen"] + row["direction"], row["is_best"] is True)

        spec = TableSpec(
            "Benchmark",
            CAPTION,
            rows=("name",),
            columns="header",
            headings={"name": "Metric"},
            column_order=tuple(column.header for column in columns),
            format_cell=format_cell,
        )
        table = format_table(rows, spec)
        studies = dict.fromkeys(column.study for column in columns)
        warnings = [warning for study in studies for warning in self.study_warnings[study]]
        notes = (*table.notes, *self._explain_marks(rows[~rows["quoted"]], sources), *warnings)
        return replace(table, notes=notes, signature=self.signature)

    def _explain_marks(self, computed: pd.DataFrame, sources: list[str]) -> Iterator[str]:
        imported_raters = {rater for study in self.studies for rater in study.labels}
        if computed["metric"].isin(imported_raters).any():
            yield IMPORTED_NOTE
        if (computed["direction"] != "").any():
            name = self.labels.get(self.user_raters[0], self.user_raters[0])
            yield (
                f"{ABOVE} and {BELOW}: better and worse than {name} in a paired test "
                "(Holm-adjusted p under 0.05)."
            )
        if sources:
            citations = "; ".join(
                f"[{index}] {text}" for index, text in enumerate(sources, start=1)
            )
            yield f"Quoted, not computed here, as collected by CaptionEvalKit from {citations}."


def _serialize_keys(row: Row) -> dict[str, Any]:
    statistic = row["statistic"] + ("" if row["part"] == OVERALL else f" ({row['part']})")
    return {key: row[key] for key in ("metric", "study", "part")} | {"statistic": statistic}


def _serialize_result(row: Row) -> dict[str, Any]:
    if pd.notna(row["source"]):
        return _serialize_keys(row) | {"value": row["value"], "source": row["source"]}
    return _serialize_keys(row) | serialize_estimate(row) | ({"seen": True} if row["seen"] else {})


def _serialize_test(row: Row) -> dict[str, Any]:
    test = {key: row[key] for key in ("other", "p", "p_adjusted")}
    return _serialize_keys(row) | test | serialize_estimate(row)
