"""Printing results on the terminal, where users' text stays text."""

import json
import shutil
import sys
import textwrap
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from capaudit.report.formatted_table import Cell, FormattedTable

# Control characters in a model's name could move the cursor or recolour the screen.
VISIBLE = dict.fromkeys([*range(32), *range(127, 160)], " ") | {ord("−"): "-"}


def print_json(value: object) -> None:
    click.echo(json.dumps(value, indent=2, allow_nan=False))


def print_note(text: str) -> None:
    """Print `text` on standard error."""
    click.echo(text.translate(VISIBLE), err=True)


def print_notes(notes: Iterable[str], skipped: Mapping[str, str] | None = None) -> None:
    """Print `notes`, and the reason for each name in `skipped`, on standard error."""
    for note in notes:
        print_note(note)
    for name, reason in (skipped or {}).items():
        print_note(f"Skipped {name}: {reason}")


def print_text(text: str) -> None:
    """Print each line of `text` as a paragraph, wrapped to the terminal's width."""
    width = shutil.get_terminal_size().columns if sys.stdout.isatty() else sys.maxsize
    for paragraph in text.splitlines():
        click.echo(textwrap.fill(paragraph.translate(VISIBLE), width) + "\n")


def print_table(formatted: FormattedTable) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    def format_cell(cell: Cell) -> Text:
        text = Text(cell.text.translate(VISIBLE), style="bold" if cell.strong else "")
        if cell.interval:
            text.append(f" {cell.interval.translate(VISIBLE)}", style="dim")
        return text.append(f" {cell.mark}") if cell.mark else text

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for heading in formatted.header:
        table.add_column(Text(heading.translate(VISIBLE)), overflow="fold")
    for row in formatted.rows:
        table.add_row(*map(format_cell, row))
    # A pipe or a file has no width to wrap at.
    console = Console(width=None if sys.stdout.isatty() else 200, highlight=False)
    console.print(Text(formatted.title.translate(VISIBLE), style="bold"))
    console.print(table)
    for line in filter(None, (formatted.caption, *formatted.notes, formatted.signature)):
        console.print(Text(line.translate(VISIBLE), style="dim"), soft_wrap=True)
    console.print()
