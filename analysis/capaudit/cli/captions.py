"""The commands on a user's captions: `score`, `compare` and `explain`."""

import math
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from capaudit.cli import options
from capaudit.cli.terminal import print_json, print_note, print_notes, print_table, print_text

if TYPE_CHECKING:
    from capaudit.api.score import ScoreResult


@click.command()
@click.argument("captions", type=options.FILE)
@click.argument("references", type=options.FILE, required=False)
@options.images
@options.objects
@options.metrics
@click.option(
    "--out", type=options.OUTPUT_FILE, help="Write each caption's scores, in input order."
)
@click.option("--parts", is_flag=True, help="Add sub-scores, such as precision, to --out.")
@options.force
@options.as_json
@options.columns
@options.encoding
@options.where
@options.frequencies
@options.metric_options
@click.option("--cluster", metavar="ADDRESS", help="Score on this Dask scheduler.")
def score(
    captions: Path,
    references: Path | None,
    out: Path | None,
    parts: bool,
    force: bool,
    as_json: bool,
    **settings: Any,
) -> None:
    """Score captions against references.

    CAPTIONS may carry the references in a column. A file named - is standard input.
    """
    from capaudit.api.score import score as score_files
    from capaudit.tables.write import check_output, write_output

    if out:
        inputs = (captions, references, settings["frequencies"], settings["objects"])
        check_output(out, inputs, force=force, key_columns=("image", "caption"))
    elif parts:
        raise click.UsageError("--parts adds columns to the file of --out, so give --out too.")
    scores = score_files(captions, references, **settings)
    if out:
        write_output(scores.table.join(scores.parts) if parts else scores.table, out, force=force)
    if as_json:
        print_json(scores.to_json())
    else:
        print_scores(scores)
    print_notes(scores.notes, scores.left_out)


def print_scores(scores: ScoreResult) -> None:
    """Print the corpus scores, with a column for each model."""
    from capaudit.report.formatted_table import Cell, FormattedTable
    from capaudit.report.numbers import MISSING

    columns = [*scores.models.items(), ("All" if scores.models else "Score", scores.corpus)]
    grid = [("Metric", *(heading for heading, _ in columns))]
    for metric in scores.corpus:
        values = [column[metric] for _, column in columns]
        texts = [MISSING if math.isnan(value) else f"{value:.4g}" for value in values]
        grid.append((scores.labels[metric], *texts))
    if len(columns) > len(grid) + 3:
        # Many models fit the terminal better as rows.
        grid = list(zip(*grid, strict=True))
    header, *rows = grid
    title = f"Corpus scores of {len(scores.table.drop_duplicates()):,} captions"
    cells = tuple(tuple(map(Cell, row)) for row in rows)
    print_table(FormattedTable(title, "", header, cells, signature=scores.signature))


@click.command()
@click.argument("captions", type=options.FILE, nargs=-1, required=True)
@click.option("--references", type=options.FILE, help="Needed unless the captions carry them.")
@options.metrics
@click.option("--by", metavar="COLUMN", help="Split the table by this column of any of the files.")
@options.lower_is_better
@options.images
@options.objects
@click.option("--out", type=options.OUTPUT_DIRECTORY, help="Write LaTeX, Markdown, CSV and a page.")
@options.as_json
@options.columns
@options.encoding
@options.where
@options.frequencies
@options.metric_options
def compare(captions: tuple[Path, ...], out: Path | None, as_json: bool, **settings: Any) -> None:
    """Compare models' scores, with intervals and paired tests.

    Give a file of captions for each model, or one file with a model column.
    """
    from capaudit.api.compare import compare as compare_models

    result = compare_models(captions, **settings)
    if as_json:
        print_json(result.to_json())
    else:
        # The warnings go to standard error, directly below their table.
        table = result.format_screen_table()
        legend = tuple(note for note in table.notes if note not in result.notes)
        print_table(replace(table, notes=legend))
        print_notes(result.notes)
        if (tests := result.format_tests(every_pair=False)).rows:
            print_table(tests)
        print_text(result.finding)
    print_notes(result.notes if as_json else (), result.left_out)
    if out:
        print_note(f"Wrote {result.save(out)}")


@click.command()
@click.argument("captions", type=options.FILE)
@click.argument("references", type=options.FILE, required=False)
@click.option("--out", type=options.OUTPUT_DIRECTORY, help="Write a page with the spans marked.")
@options.as_json
@options.columns
@options.encoding
@options.where
def explain(
    captions: Path, references: Path | None, out: Path | None, as_json: bool, **settings: Any
) -> None:
    """Show what captions may have hallucinated or omitted."""
    from capaudit.api.explain import explain as explain_files

    explanation = explain_files(captions, references, **settings)
    page = explanation.save(out) if out else None
    if as_json:
        print_json(explanation.to_json())
    else:
        print_table(explanation.format_least_precise())
        print_table(explanation.summary())
    print_notes(explanation.notes)
    if page:
        print_note(f"Wrote {page}")
