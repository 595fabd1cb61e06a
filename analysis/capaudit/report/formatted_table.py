"""A table of text cells, which the page, the paper and the terminal all render."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from capaudit.report.templating import escape_markdown, render


@dataclass(frozen=True)
class Cell:
    """Plain text. `mark` is set as a superscript, and `interval` in a smaller size.

    If `is_user_rater`, the mark addresses the user, so LaTeX omits it.
    """

    text: str
    interval: str = ""
    mark: str = ""
    strong: bool = False
    is_user_rater: bool = False


@dataclass(frozen=True)
class FormattedTable:
    """The first `keys` columns identify a row. A row with a `strong` first cell is highlighted.

    `legend` is the subset of `notes` that still applies when intervals and marks are hidden.
    """

    title: str
    caption: str
    header: tuple[str, ...]
    rows: tuple[tuple[Cell, ...], ...]
    keys: int = 1
    notes: tuple[str, ...] = ()
    signature: str = ""
    legend: tuple[str, ...] = ()

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> FormattedTable:
        rows = tuple(tuple(Cell(**cell) for cell in row) for row in fields["rows"])
        sequences = {name: tuple(fields[name]) for name in ("header", "notes", "legend")}
        return cls(**{**fields, **sequences, "rows": rows})

    def add_signature(self, signature: str, simulated: bool) -> FormattedTable:
        """Return a copy with `signature`, whose title says so if the votes are `simulated`."""
        title = f"{self.title} (simulated votes)" if simulated else self.title
        return replace(self, title=title, signature=signature)

    def latex(self) -> str:
        """Render a booktabs table."""
        return render("table.tex", table=self)

    def markdown(self) -> str:
        alignments = [":--"] * self.keys + ["--:"] * (len(self.header) - self.keys)
        header = map(escape_markdown, self.header)
        rows = [header, alignments, *(map(_render_markdown_cell, row) for row in self.rows)]
        table = "\n".join(f"| {' | '.join(row)} |" for row in rows)
        caption = f"**{escape_markdown(self.title)}.** {escape_markdown(self.caption)}"
        notes = map(escape_markdown, filter(None, (*self.notes, self.signature)))
        return "\n\n".join([caption, table, *notes]) + "\n"

    def _repr_html_(self) -> str:
        return render("table.html", table=self)

    def __repr__(self) -> str:
        return f"<Table: {self.title}>"


def _render_markdown_cell(cell: Cell) -> str:
    text = escape_markdown(cell.text)
    suffixes = map(escape_markdown, filter(None, (cell.mark, cell.interval)))
    return " ".join([f"**{text}**" if cell.strong else text, *suffixes])
