"""The commands on human judgments: `rank`, `audit` and `benchmark`."""

import shutil
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from capaudit.cli import options
from capaudit.cli.terminal import print_json, print_note, print_notes, print_table, print_text

NAME_WIDTH, CELL_WIDTH = 30, 14


@click.command()
@click.argument("battles")
@options.protocol
@options.protocol_fields
@options.models
@click.option("--against", type=options.FILE, help="Scores of models, to correlate with.")
@options.as_json
@options.columns
@options.winners
@options.encoding
@options.where
def rank(battles: str, as_json: bool, **settings: Any) -> None:
    """Rank models by human votes.

    BATTLES is a file with model_a, model_b and winner, or the name of a study.
    """
    from capaudit.api.rank import rank as rank_battles
    from capaudit.report.findings import describe_row_counts

    ranking = rank_battles(battles, **settings)
    if as_json:
        print_json(ranking.to_json())
    else:
        print_text(ranking.finding)
        for table in ranking.format_tables():
            print_table(table)
    print_notes((describe_row_counts(ranking.rows), *ranking.notes))


@click.command()
@click.argument("study", metavar="STUDY|FILE")
@click.option("--references", type=options.FILE, help="References for your own votes.")
@click.option("--captions", type=options.FILE, help="The texts, if your battles lack them.")
@click.option("--scores", type=options.FILE, multiple=True, help="Your metrics' scores.")
@options.lower_is_better
@click.option("--verdicts", type=options.FILE, multiple=True, help="Your judge's verdicts.")
@click.option("--judge-log", "judge_logs", type=options.FILE, multiple=True, help="A judge's log.")
@options.images
@options.objects
@options.metrics
@options.protocol
@options.protocol_fields
@options.models
@click.option(
    "--by",
    metavar="COLUMN",
    help="Compare groups of votes: by any column, or by length for quartiles of caption length.",
)
@click.option(
    "--out", type=options.OUTPUT_DIRECTORY, help="Write an HTML report, figures and tables."
)
@options.template
@options.as_json
@options.columns
@options.winners
@options.encoding
@options.where
@options.force
@options.metric_options
def audit(
    study: str, out: Path | None, template: Path | None, as_json: bool, force: bool, **settings: Any
) -> None:
    """Compare metrics and judges with human judgments.

    Give the name of a study, such as thumb or controlled, or a file of battles or ratings.
    """
    from capaudit.api.audit import audit as audit_study

    if template:
        if out or as_json:
            raise click.UsageError("--template only writes the captions, so drop --out and --json.")
        _write_audit_template(study, template, force, settings)
        return
    result = audit_study(study, **settings)
    if as_json:
        print_json(result.to_json())
    else:
        print_text(result.finding)
        for table in result.summary():
            print_table(replace(table, signature=""))
        print_text(f"Settings: {result.signature}")
    print_notes(result.notes, result.computed.left_out)
    if out:
        print_note(f"Wrote {result.save(out)}")


def _write_audit_template(
    source: str, output_path: Path, force: bool, settings: dict[str, Any]
) -> None:
    """Write the captions of the study `source` to `output_path`, for external scoring."""
    from capaudit.api.sources import open_study
    from capaudit.tables.build import build_template
    from capaudit.tables.write import write_output

    names = ("references", "captions", "columns", "winners", "encoding", "where", "models")
    read_settings = {name: settings[name] for name in names}
    rater_files = (*settings["scores"], *settings["verdicts"], *settings["judge_logs"])
    inputs = (source, settings["references"], settings["captions"], *rater_files)
    table = build_template(open_study(source, **read_settings))
    write_output(table, output_path, inputs, force=force)
    print_note(f"Wrote {len(table):,} captions to {output_path}. Add a column of scores to it.")


@click.command()
@options.metrics
@click.option("--scores", type=options.FILE, multiple=True, help="The template, with your scores.")
@options.lower_is_better
@click.option("--studies", metavar="A,B", help="Default: those in --scores, or the standard ten.")
@options.images
@options.objects
@options.template
@options.force
@click.option("--out", type=options.OUTPUT_DIRECTORY, help="Write LaTeX, Markdown, CSV and JSON.")
@options.as_json
@options.encoding
@options.where
@options.metric_options
def benchmark(
    template: Path | None, force: bool, out: Path | None, as_json: bool, **settings: Any
) -> None:
    """Tabulate metrics' agreement with humans on public studies.

    Published results are quoted too. Pass your metric as a function, with
    --metrics classic,FILE.py:FUNCTION. Or write the --template, add a column of scores to it,
    and pass it as --scores.
    """
    if template:
        studies = settings.pop("studies")
        if out or as_json or any(settings.values()):
            raise click.UsageError("--template only writes the captions, and takes only --studies.")
        _write_benchmark_template(studies, template, force)
        return
    if force:
        raise click.UsageError("--force is for --template.")
    from capaudit.api.benchmark import benchmark as run_benchmark

    result = run_benchmark(**settings)
    if as_json:
        print_json(result.to_json())
    else:
        width = shutil.get_terminal_size(fallback=(160, 0)).columns
        tables = result.format_tables((width - NAME_WIDTH) // CELL_WIDTH)
        for table in tables:
            # The warnings go to standard error.
            legend = tuple(note for note in table.notes if note not in result.notes)
            signature = table.signature if table is tables[-1] else ""
            print_table(replace(table, notes=legend, signature=signature))
    print_notes(result.notes, result.left_out)
    if out:
        print_note(f"Wrote the tables to {result.save(out)}")


def _write_benchmark_template(studies: str | None, target: Path, force: bool) -> None:
    from capaudit.api.benchmark import build_benchmark_template, open_studies
    from capaudit.tables.write import check_table_path, write_output

    check_table_path(target)
    loaded_studies, skipped = open_studies(studies)
    table = build_benchmark_template(loaded_studies)
    write_output(table, target, force=force)
    print_notes((), skipped)
    print_note(f"Wrote {len(table):,} captions to {target}. Add a column of scores to it.")
    for study in loaded_studies:
        if study.images:
            print_note(f"The images of {study.name} are in {study.images}")
