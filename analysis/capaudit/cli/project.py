"""The commands that set up a project, run the stages of its dvc.yaml and check its paper."""

import sys
from pathlib import Path

import click

from capaudit.cli import options
from capaudit.cli.terminal import print_json, print_note, print_notes, print_table
from capaudit.errors import UnavailableError
from capaudit.filesystem import find_project_root, get_packaged_path


@click.command()
@click.argument("studies", nargs=-1, metavar="[STUDY]...")
def fetch(studies: tuple[str, ...]) -> None:
    """Download data sets, or copy them from CAPAUDIT_MIRROR.

    With no name, get every available study and the project's models, and name the others.
    """
    from capaudit.studies import registry

    failures = []
    for name in studies or registry.DEFAULT_STUDIES:
        try:
            directory = registry.fetch_study(name)
        except UnavailableError as error:
            failures.append(str(error))
        else:
            click.echo(f"{name}: {directory if registry.STUDIES[name].fetch else 'built in'}")
    if studies and failures:
        raise UnavailableError("\n".join(failures))
    print_notes(failures)
    if not studies and find_project_root():
        from capaudit.pipeline.prepare import prepare_project

        print_notes(prepare_project())


@click.command()
@click.argument("ids", nargs=-1, metavar="[ID]...")
@options.as_json
def claims(ids: tuple[str, ...], as_json: bool) -> None:
    """Show the paper's claims and what supports them.

    Name a claim to trace it to its numbers, figures, notebook and inputs.
    """
    from capaudit.paper.claim_tables import format_claim_details, format_claim_list, read_claims

    built = Path("paper", "generated", "claims.json")
    root = find_project_root()
    records = read_claims(root / built if root else get_packaged_path(built.as_posix()), ids)
    if as_json:
        print_json(records)
        return
    tables = map(format_claim_details, records) if ids else [format_claim_list(records)]
    for table in tables:
        print_table(table)


@click.command()
@click.option("--against", default="HEAD", metavar="COMMIT", help="Whose numbers to compare with.")
@click.option("--complete", is_flag=True, help="Also fail if some numbers could not be checked.")
@click.option(
    "--scores",
    type=click.Choice(["all", "sample"]),
    help="Also recompute the stored scores of data/scores/.",
)
def verify(against: str, complete: bool, scores: str | None) -> None:
    """Compare a rebuild's numbers with the tracked ones.

    Run it after `dvc repro`; `make verify` does both. It exits with 1 if any differ.
    """
    from capaudit.paper.verify import (
        compare_with,
        format_result_checks,
        format_score_checks,
        verify_scores,
    )

    checks = compare_with(against)
    print_table(format_result_checks(checks))
    if scores:
        score_checks = verify_scores(sample=scores == "sample")
        print_table(format_score_checks(score_checks))
        checks += score_checks
    sys.exit(int(any(check.differed or (complete and check.unchecked) for check in checks)))


@click.command()
@click.option("--runs", type=click.IntRange(10, 100_000), help="Simulated studies of each kind.")
@click.option("--seed", type=click.IntRange(0), default=0, show_default=True)
@click.option("--out", type=options.OUTPUT_FILE, help="Write the results as a table.")
def simulate(runs: int | None, seed: int, out: Path | None) -> None:
    """Test our statistics on simulated arenas.

    Without options, it repeats the table that the paper quotes.
    """
    from capaudit.analyses.general.calibration import CALIBRATION, RUNS, analyse_calibration
    from capaudit.report.specs import format_table
    from capaudit.tables.write import check_table_path, write_table

    if out:
        check_table_path(out)
    result = analyse_calibration(runs or RUNS, seed)
    table = result.round_table("calibration")
    if out:
        write_table(table, out)
    print_table(format_table(table, CALIBRATION))
    print_note(result.finding)


@click.command()
@click.argument("directory", type=options.OUTPUT_DIRECTORY, metavar="DIR")
def init(directory: Path) -> None:
    """Create a project for your own study and paper."""
    from capaudit.pipeline.init import create_project

    create_project(directory)
    print_note(f"Created {directory}. Its README.md says how to add your study and build.")


@click.group(hidden=True)
def stage() -> None:
    """The stages of `dvc repro`."""
    # Without this optional checker of jsonschema, importing papermill takes 0.4 s, not 1.8 s.
    sys.modules["rfc3987_syntax"] = None  # type: ignore[assignment]


@stage.command("prepare")
def run_prepare() -> None:
    from capaudit.pipeline.prepare import prepare_project

    print_notes(prepare_project())


@stage.command("score")
@click.argument("study")
def run_score(study: str) -> None:
    from capaudit.pipeline.score_stage import score_stage

    print_notes(score_stage(study))


@stage.command("analyse")
@click.argument("study")
def run_analyse(study: str) -> None:
    from capaudit.pipeline.notebook import run_study_stage

    run_study_stage(study)


@stage.command("notebooks")
@click.argument("names", nargs=-1)
def run_notebooks(names: tuple[str, ...]) -> None:
    from capaudit.pipeline.notebook import run_general_stage

    run_general_stage(names)


@stage.command("site")
def run_site() -> None:
    from capaudit.pipeline.site import export_site

    export_site()


@stage.command("paper")
def run_paper() -> None:
    from capaudit.paper.build import build_paper

    print_notes(build_paper())
