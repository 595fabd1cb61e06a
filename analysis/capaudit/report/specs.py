"""How a long table is captioned and laid out, and the one formatter that applies that layout."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import TYPE_CHECKING, Any

import pandas as pd

from capaudit.evaluation.study_scores import SEEN
from capaudit.report.formatted_table import Cell, FormattedTable
from capaudit.report.notes import Row, list_notes
from capaudit.report.numbers import (
    HUNDREDTHS,
    MISSING,
    PERCENT,
    SHARE,
    WHOLE,
    NumberFormat,
    format_list,
)

if TYPE_CHECKING:
    from capaudit.report.style import NotebookFigure

# A statistic has one heading and one number format everywhere.
STATISTICS = {
    "agreement": ("Agreement, %", PERCENT),
    "without_ties": ("Without ties, %", PERCENT),
    "spearman": ("Spearman", HUNDREDTHS),
    "kendall": ("Kendall", HUNDREDTHS),
    "pearson": ("Pearson", HUNDREDTHS),
    "pairwise_accuracy": ("Pairs in order, %", PERCENT),
    "mean_abs_bias": ("Mean absolute bias, points", PERCENT),
    "rating": ("Rating", WHOLE),
    "win_rate": ("Win rate, %", PERCENT),
    "rank": ("Rank", WHOLE),
}
LABEL_COLUMNS = {"rater": "label", "target": "target_label"}
SEEN_NOTE = f"{SEEN} may have been trained or tuned on this study's data."
GROUPS_NOTE = "Raters that share a letter do not differ significantly; a marks the best."
BOLD_NOTE = "Bold: significantly ahead of all others."
STAR_NOTE = "A star marks a significant effect."


@dataclass(frozen=True)
class FigureSpec:
    """A figure of the table of the same name.

    Attributes:
        only: Keeps the rows with these values.
        plot: Draws the figure from those rows.
        figure_in_report: False leaves the figure to the notebook and the paper.
    """

    title: str
    caption: str = ""
    _: KW_ONLY
    only: Mapping[str, object] = field(default_factory=dict)
    plot: Callable[[pd.DataFrame], NotebookFigure] | None = None
    figure_in_report: bool = True


@dataclass(frozen=True)
class TableSpec(FigureSpec):
    """A formatted table, with a figure too if `plot` is set.

    Attributes:
        rows: The columns that identify a row.
        columns: The column whose values become headings. If None, `value_heading` is the only one.
        unit: The number format; by default, that of each row's `statistic`.
        headings: Replaces the heading of a column in `rows`, or of a value of `columns`.
        column_order: The values of `columns` to show; by default, those with a number.
        format_cell: Replaces `format_estimate_cell`.
    """

    rows: tuple[str, ...] = ("rater",)
    columns: str | None = "statistic"
    value_heading: str = "Value"
    unit: NumberFormat | None = None
    headings: Mapping[str, str] = field(default_factory=dict)
    column_order: tuple[str, ...] = ()
    format_cell: Callable[[Row], Cell] | None = None


def format_heading(key: str, value: object) -> str:
    """Format a `value` of the column `key`. Names of models and raters stay as typed."""
    if key == "statistic" and value in STATISTICS:
        return STATISTICS[str(value)][0]
    if key in ("statistic", "feature", "method") or (key, value) == ("tier", "all"):
        # A heading that is no identifier may contain a user's name.
        is_identifier = str(value).isidentifier()
        return _capitalize(str(value).replace("_", " ")) if is_identifier else str(value)
    return f"Tier {value}" if key == "tier" and str(value).isdigit() else str(value)


def add_labels(table: pd.DataFrame, labels: Mapping[str, str]) -> pd.DataFrame:
    """Add the display name of `rater` as `label`, and that of `target` as `target_label`."""
    if "rater" not in table or "label" in table:
        return table
    table = table.copy()
    rater_labels = [labels.get(rater, rater) for rater in table["rater"]]
    table.insert(table.columns.get_loc("rater") + 1, "label", rater_labels)
    if "target" in table:
        table["target_label"] = [labels.get(target, target) for target in table["target"]]
    return table


def format_column(table: pd.DataFrame, key: str) -> list[str]:
    """Format the column `key`, with raters under their labels."""
    column = LABEL_COLUMNS[key] if LABEL_COLUMNS.get(key) in table else key
    return [format_heading(key, value) for value in table[column]]


def format_estimate_cell(row: Row, number_format: NumberFormat | None = None) -> Cell:
    """Format an estimate: bold if `is_best`, and marked with its `group` or as `significant`."""
    number_format = number_format or STATISTICS.get(row.get("statistic", ""), ("", SHARE))[1]
    mark = _get_group(row) or ("*" if row.get("significant") is True else "")
    text = number_format.format_value(row["value"])
    return Cell(text, number_format.format_interval(row), mark, row.get("is_best") is True)


def format_table(
    table: pd.DataFrame, spec: TableSpec, user_raters: Collection[str] = ()
) -> FormattedTable:
    """Pivot the long `table` by `spec`, and add footnotes from its status and flags.

    Rows and columns keep their order of appearance; those without any value are omitted. The rows
    of `user_raters`, and those with the flag `highlighted`, are highlighted.
    """
    for column, value in spec.only.items():
        table = table[table[column] == value]
    row_keys = list(zip(*(format_column(table, key) for key in spec.rows), strict=True))
    column_keys = _list_column_headings(table, spec)
    rows = _drop_uninformative_groups(table, column_keys).to_dict("records")
    cells: dict[tuple[tuple[str, ...], str], Cell] = {}
    key_cells = {}
    for row_key, column_key, row in zip(row_keys, column_keys, rows, strict=True):
        if pd.isna(row["value"]):
            continue
        cell = spec.format_cell(row) if spec.format_cell else format_estimate_cell(row, spec.unit)
        cells[row_key, column_key] = cell
        is_user_rater = row.get("rater") in user_raters
        is_strong = is_user_rater or row.get("highlighted") is True
        mark = "(yours)" if is_user_rater else ""
        first_cell = Cell(row_key[0], mark=mark, strong=is_strong, is_user_rater=is_user_rater)
        key_cells[row_key] = (first_cell, *map(Cell, row_key[1:]))
    header = spec.column_order or tuple(dict.fromkeys(column for _, column in cells))
    body = tuple(
        (*leading_cells, *(cells.get((row_key, column), Cell(MISSING)) for column in header))
        for row_key, leading_cells in key_cells.items()
    )
    headings = {"rater": "Metric or judge", **spec.headings}
    key_header = [headings.get(key, _capitalize(key.replace("_", " "))) for key in spec.rows]
    marks, legend = _explain_symbols(rows)
    footnotes = _format_footnotes(rows, [", ".join(key) for key in row_keys], column_keys)
    return FormattedTable(
        spec.title,
        spec.caption,
        (*key_header, *header),
        body,
        keys=len(key_header),
        notes=(*marks, *legend, *footnotes),
        legend=legend,
    )


def _capitalize(text: str) -> str:
    return text[:1].upper() + text[1:]


def _get_group(row: Row) -> str:
    group = row.get("group")
    return group if isinstance(group, str) else ""


def _list_column_headings(table: pd.DataFrame, spec: TableSpec) -> list[str]:
    if spec.columns is None:
        return [spec.value_heading] * len(table)
    pairs = zip(table[spec.columns], format_column(table, spec.columns), strict=True)
    return [spec.headings.get(value, heading) for value, heading in pairs]


def _drop_uninformative_groups(table: pd.DataFrame, column_keys: list[str]) -> pd.DataFrame:
    """Blank `group` in each column where every rater is in the best group."""
    if "group" not in table:
        return table
    letters = table["group"].fillna("").astype("str").reset_index(drop=True)
    keys = [pd.Series(column_keys), *(table[key].to_numpy() for key in {"target"} & set(table))]
    is_behind = ~letters.str.contains("a") & (letters != "")
    return table.assign(
        group=letters.where(is_behind.groupby(keys).transform("any"), "").to_numpy()
    )


def _explain_symbols(rows: list[dict[str, Any]]) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Return the notes on the marks that `rows` use, and those on bold and daggers."""

    def has_flag(flag: str) -> bool:
        return any(row.get(flag) is True for row in rows)

    marks = {GROUPS_NOTE: any(map(_get_group, rows)), STAR_NOTE: has_flag("significant")}
    legend = {BOLD_NOTE: has_flag("is_best"), SEEN_NOTE: has_flag("seen")}
    return tuple(filter(marks.get, marks)), tuple(filter(legend.get, legend))


def _format_footnotes(
    rows: list[dict[str, Any]], row_names: list[str], column_names: list[str]
) -> list[str]:
    """Format each distinct note once, after the rows or the columns that it applies to."""
    positions = list(zip(row_names, column_names, strict=True))
    note_positions: dict[str, list[tuple[str, str]]] = {}
    shown_columns = set()
    for position, row in zip(positions, rows, strict=True):
        if pd.notna(row["value"]):
            shown_columns.add(position[1])
        for note in list_notes(row):
            note_positions.setdefault(note, []).append(position)
    row_count = len(set(row_names))
    footnotes = []
    for note, cells in note_positions.items():
        noted_rows = dict.fromkeys(row_name for row_name, _ in cells)
        noted_columns = dict.fromkeys(column for _, column in cells)
        column_list = format_list(column.partition(", ")[0] for column in noted_columns)
        if len(noted_rows) <= row_count / 2 or len(noted_rows) < row_count - 2:
            all_columns = {column for row_name, column in positions if row_name in noted_rows}
            scope = f" ({column_list})" if len(noted_columns) < len(all_columns) else ""
            footnotes.append(f"{format_list(noted_rows)}{scope}: {note}.")
        elif not shown_columns <= noted_columns.keys():
            footnotes.append(f"{column_list}: {note}.")
        else:
            footnotes.append(f"{_capitalize(note)}.")
    return footnotes
