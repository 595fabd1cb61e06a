"""Export the results for a paper that is written in LaTeX."""

import re
import shutil
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from capaudit.paper.verify import NON_KEY_COLUMNS
from capaudit.report.formatted_table import Cell, FormattedTable
from capaudit.report.numbers import MISSING, PERCENT, POINTS
from capaudit.report.specs import format_column, format_estimate_cell
from capaudit.report.stored import GENERAL, ResultStore
from capaudit.report.templating import render, slugify

# A record has no number format for a figure without a table. These are the figures' units.
FIGURE_FORMATS = {"bias": POINTS, "favouritism": POINTS, "worked": POINTS, "corrected": PERCENT}
MAX_COLUMN_INCHES = 3.6

# The names of an estimate's row and column, and its text.
type NamedCell = tuple[tuple[str, ...], Cell]


def export_latex(
    tables: Mapping[str, FormattedTable],
    figures: Mapping[str, Any],
    numbers: Mapping[str, str],
    root: Path,
) -> None:
    """Write build/latex: tables/, figures/, numbers.tex, and a main.tex that includes them.

    `tables` and `figures` are keyed by `study/name`. Of `numbers`, a user's paper gets only
    its studies' counts.
    """
    results = ResultStore(root)
    directory = root / "build" / "latex"
    shutil.rmtree(directory, ignore_errors=True)
    for subdirectory in ("tables", "figures"):
        (directory / subdirectory).mkdir(parents=True)

    sections: dict[str, dict[str, Any]] = {}
    estimates: dict[str, Cell] = {}
    sources = {}
    for key in dict.fromkeys([*tables, *figures]):
        study, name = key.split("/")
        if study not in sections:
            title = _get_title(results, study, name)
            sections[study] = {"title": title, "tables": [], "figures": {}}
        section = sections[study]
        prefix = "" if study == GENERAL else f"{section['title']}: "
        stem = _hyphenate(key)
        if table := tables.get(key):
            titled_table = replace(table, title=prefix + table.title)
            sources[f"tables/{stem}.tex"] = render("table.tex", table=titled_table, label=stem)
            section["tables"].append(stem)
        if figure := figures.get(key):
            shutil.copyfile(root / figure["path"], directory / "figures" / f"{stem}.pdf")
            is_wide = figure["inches"] > MAX_COLUMN_INCHES
            section["figures"][stem] = figure | {"title": prefix + figure["title"], "wide": is_wide}
        if study != GENERAL:
            cells = (
                _list_cells(table)
                if table
                else _format_cells(results.read_table(study, name), name)
            )
            estimates |= _assign_keys(_hyphenate(f"{study}.{name}"), cells)

    # Only our own paper has general figures, and only it prints the numbers of our claims.
    has_claims = any(key.startswith(f"{GENERAL}/") for key in figures)
    macros = {
        _hyphenate(key): text
        for key, text in numbers.items()
        if has_claims or key.partition(".")[0] in sections
    }
    sources["numbers.tex"] = render("numbers.tex", numbers=macros, estimates=estimates)
    example_key = next((key for key, cell in estimates.items() if cell.interval), "")
    sources["main.tex"] = render("main.tex", sections=sections.values(), example_key=example_key)
    for name, source in sources.items():
        (directory / name).write_text(source, "utf-8", newline="\n")


def _get_title(results: ResultStore, study: str, name: str) -> str:
    if study == GENERAL:
        return "General results"
    return str(results.read_record(study, name)["metadata"].get("title") or study)


def _hyphenate(key: str) -> str:
    return re.sub("[/_-]+", "-", key)


def _list_cells(table: FormattedTable) -> Iterator[NamedCell]:
    for row in table.rows:
        row_names = tuple(cell.text for cell in row[: table.keys])
        for heading, cell in zip(table.header[table.keys :], row[table.keys :], strict=True):
            yield (*row_names, heading), cell


def _format_cells(table: pd.DataFrame, name: str) -> Iterator[NamedCell]:
    """Format the estimates in the long `table` of the figure `name`."""
    key_columns = table.select_dtypes("str").columns.difference(NON_KEY_COLUMNS, sort=False)
    if "value" not in table or key_columns.empty:
        return
    row_names = zip(*(format_column(table, column) for column in key_columns), strict=True)
    for names, row in zip(row_names, table.to_dict("records"), strict=True):
        yield names, format_estimate_cell(row, FIGURE_FORMATS.get(name))


def _assign_keys(prefix: str, cells: Iterator[NamedCell]) -> dict[str, Cell]:
    """Key each of `cells` that has a value as `prefix.row.column`.

    Names with the same slug are numbered in alphabetical order, so that a change in their ranking
    cannot swap their keys.
    """
    groups = defaultdict(list)
    for names, cell in cells:
        key = ".".join([prefix, *(slugify(name) for name in names if name)])
        groups[key].append((names, cell))
    estimates = {}
    for key, group in groups.items():
        group.sort(key=lambda named_cell: named_cell[0])
        for number, (_, cell) in enumerate(group, start=1):
            if cell.text not in ("", MISSING):
                estimates[f"{key}:{number}" if len(group) > 1 else key] = cell
    return estimates
