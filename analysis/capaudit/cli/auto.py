"""`capaudit auto`: the CapArena-Auto benchmark."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from capaudit.cli import options
from capaudit.cli.judge import (
    COUNT,
    FiniteRange,
    add_judge_options,
    add_option,
    build_call_options,
    build_judge,
    has_replies,
    print_estimate,
    print_report,
    require_extra,
    resolve_contestant,
    validate_finished,
)
from capaudit.cli.options import DIRECTORY, FILE, OUTPUT_FILE
from capaudit.cli.terminal import print_json, print_note, print_table

if TYPE_CHECKING:
    import pandas as pd

    from capaudit.tables.table import InputTable

TABLE_KINDS = {
    "submission": "captions",
    "captions": "captions",
    "references": "references",
    "features": "scores",
    "clusters": "clusters",
}


@click.group()
def auto() -> None:
    """Rank captioners by a judge's verdicts against fixed baselines."""


@auto.command()
@click.argument("images", type=DIRECTORY)
@add_option("--out", type=OUTPUT_FILE, required=True, help="Write the test set to this JSON file.")
@add_option("--size", type=COUNT, default=600, help="How many images to draw.")
@add_option("--captions", type=FILE, help="The baselines' captions: image, model, caption.")
@add_option(
    "--baseline", "baselines", multiple=True, help="A baseline; by default, all in --captions."
)
@add_option("--references", type=FILE, help="References for the judge.")
@add_option("--features", type=FILE, help="Your own features: image, then columns of numbers.")
@add_option("--clip", metavar="MODEL", help="Use this CLIP model's features; needs the clip extra.")
@add_option("--clusters", type=FILE, help="Your own clusters: image, cluster.")
@add_option(
    "--cluster-count", type=COUNT, help="How many to find; by default, a quarter of --size."
)
@add_option(
    "--similarity", type=FiniteRange(0, 1), default=0.9, help="The cosine of near-duplicates."
)
@add_option(
    "--seed", type=click.IntRange(min=0), default=0, help="Decides the clusters and the draw."
)
@options.encoding
@options.where
@options.force
@options.as_json
def select(
    images: Path, out: Path, cluster_count: int | None, force: bool, as_json: bool, **params: Any
) -> None:
    """Build a test set from a directory of images."""
    require_extra("PIL")
    from capaudit.judge.auto.selection import select_test_set
    from capaudit.judge.auto.testset import write_test_set
    from capaudit.judge.log import validate_not_log
    from capaudit.overwrite import validate_not_input
    from capaudit.tables.table import format_values

    if params["clusters"] and cluster_count:
        raise click.UsageError("Give --clusters or --cluster-count, not both.")
    if params["features"] and params["clip"]:
        raise click.UsageError("Give --features or --clip, not both.")
    _validate_json_suffix(out)
    validate_not_log(out)
    validate_not_input(out, [value for value in params.values() if isinstance(value, Path)])
    params |= _load_input_tables(params)
    del params["encoding"], params["where"]
    if clip := params.pop("clip"):
        params["features"] = _compute_clip_features(clip, images)
    params["clusters"] = params["clusters"] or cluster_count
    selection = select_test_set(images, **params)
    _print_reading_notes([params["captions"]], params["references"])
    test_set = selection.test_set
    write_test_set(test_set, out, force=force)
    baseline_counts = test_set["baseline"].value_counts(sort=False).to_dict()
    selected_cluster_count = test_set["cluster"].nunique()
    if as_json:
        counts = {
            "pool": selection.pool_size,
            "selected": len(test_set),
            "clusters": selected_cluster_count,
        }
        print_json(counts | {"baselines": baseline_counts, "dropped": selection.dropped})
        return
    summary = ", ".join(f"{baseline!r} {count:,}" for baseline, count in baseline_counts.items())
    click.echo(
        f"{len(test_set):,} of {selection.pool_size:,} images,"
        f" from {selected_cluster_count:,} clusters."
    )
    click.echo(f"Baselines: {summary}.")
    for reason, names in selection.dropped.items():
        print_note(f"Dropped ({reason}), {len(names):,}: {format_values(names, 3)}.")


@auto.command()
@click.argument("submission", type=FILE)
@add_option("--test-set", type=FILE, required=True, help="From `auto select`, or CapArena's own.")
@add_option("--name", help="The captioner's name; by default, the submission file's.")
@add_option("--out", type=OUTPUT_FILE, required=True, help="Write the run to this JSON file.")
@add_option("--captions", type=FILE, help="The baselines' captions, if the test set has none.")
@add_option("--references", type=FILE, help="References, if the test set has none.")
@add_option(
    "--no-references", is_flag=True, help="Do not show the judge the test set's references."
)
@add_option(
    "--precision",
    type=FiniteRange(0, min_open=True),
    help="Judge a sample that gives the score to ± this.",
)
@options.encoding
@options.where
@add_judge_options
def run(submission: Path, test_set: Path, out: Path, **params: Any) -> None:
    """Battle a submission's captions against the baselines."""
    require_extra("PIL", "openai")
    from capaudit.judge.auto.contest import compute_sample_size, estimate_score_bounds, load_contest
    from capaudit.judge.auto.leaderboard import build_auto_leaderboard
    from capaudit.judge.auto.runs import read_runs, write_run
    from capaudit.judge.log import validate_not_log
    from capaudit.judge.run import open_run
    from capaudit.tables.write import check_output

    force, as_json = params["force"], params["as_json"]
    validate_not_log(out, params["log"])
    _validate_json_suffix(out)
    inputs = [submission, test_set]
    inputs += [params[name] for name in ("prompt", "system", "captions", "references")]
    check_output(out, inputs, force=force, key_columns=["ref_model", "status"])
    params |= _load_input_tables({"submission": submission, **params})
    contest = load_contest(
        params["submission"],
        params["name"] or submission.stem,
        test_set,
        captions=params["captions"],
        references=params["references"],
        show_references=not params["no_references"],
        seed=params["seed"],
    )
    _print_reading_notes([params["submission"], params["captions"]], params["references"])
    battles = contest.battles
    identity = build_judge(params, with_references=battles.references is not None)
    call_options = build_call_options(params)
    sample_size = compute_sample_size(contest, params["precision"])
    with open_run(identity, battles, params["images"], params["log"], call_options) as judge_run:
        contestant = resolve_contestant(judge_run, params["contestant"])
        if params["dry_run"]:
            print_estimate(judge_run, as_json, sample_size)
            return
        judge_run.send_requests(sample_size)
    verdicts = judge_run.build_verdicts()
    if has_replies(verdicts):
        bounds = estimate_score_bounds(contest, verdicts, sample_size)
        write_run(contest, verdicts, bounds, out, force=force)
        board = build_auto_leaderboard(read_runs([out]))
        board = board[board["statistic"] != "rank"]
        extra_fields = {"models": _group_by_model(board), "bounds": bounds}
        print_report(judge_run, verdicts, contestant, as_json, extra_fields)
        if not as_json:
            _print_boards(board)
    validate_finished(judge_run, verdicts.iloc[:sample_size])


@auto.command()
@click.argument("runs", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
@add_option("--out", type=OUTPUT_FILE, help="Write the leaderboard to this table.")
@options.force
@options.as_json
def leaderboard(runs: tuple[Path, ...], out: Path | None, force: bool, as_json: bool) -> None:
    """Rank runs: files that `auto run` or CapArena wrote, or directories of them."""
    from capaudit.judge.auto.leaderboard import build_auto_leaderboard
    from capaudit.judge.auto.runs import read_runs
    from capaudit.judge.log import validate_not_log
    from capaudit.tables.write import write_output

    board = build_auto_leaderboard(read_runs(runs))
    if out:
        validate_not_log(out)
        inputs = [*runs, *(file for run in runs for file in run.glob("*.json"))]
        write_output(board, out, inputs, force=force)
    if as_json:
        print_json({"models": _group_by_model(board)})
    else:
        _print_boards(board)


def _validate_json_suffix(out: Path) -> None:
    if out.suffix.lower() != ".json":
        raise click.UsageError("--out must end in .json.")


def _load_input_tables(params: dict[str, Any]) -> dict[str, InputTable]:
    """Load each table that `params` names, with its `encoding` and `where`."""
    from capaudit.tables.sources import load_tables
    from capaudit.tables.table import ReadOptions

    paths = {name: params[name] for name in TABLE_KINDS if params.get(name)}
    sources = [(TABLE_KINDS[name], path) for name, path in paths.items()]
    tables = load_tables(sources, ReadOptions(encoding=params["encoding"], where=params["where"]))
    return dict(zip(paths, tables, strict=True))


def _print_reading_notes(captions: list[InputTable | None], references: InputTable | None) -> None:
    """Print which columns were inferred and which rows were dropped."""
    from capaudit.tables.read import read_captions, read_references

    tables = [read_captions(table) for table in captions if table]
    if references:
        tables.append(read_references(references))
    for table in tables:
        for note in table.all_notes:
            print_note(note)


def _compute_clip_features(model: str, directory: Path) -> pd.DataFrame:
    import pandas as pd

    from capaudit.metrics.learned.clip_model import load_clip
    from capaudit.tables.images import list_images

    vectors = load_clip(model).embed_images(list_images(directory))
    names = [path.relative_to(directory).as_posix() for path in vectors]
    return pd.DataFrame(list(vectors.values())).assign(image=names)


def _group_by_model(board: pd.DataFrame) -> list[dict[str, Any]]:
    from capaudit.report.serialization import serialize_rows

    models: dict[tuple[str, ...], dict[str, Any]] = {}
    for row in serialize_rows(board):
        keys = {key: row.pop(key) for key in ("model", "judge", "test_set", "state")}
        statistic = row.pop("statistic")
        models.setdefault(tuple(keys.values()), keys)[statistic] = row
    return list(models.values())


def _print_boards(board: pd.DataFrame) -> None:
    from capaudit.analyses.general.auto import build_run_spec
    from capaudit.report.specs import format_table

    for (rater, test_set), runs in board.groupby(["judge", "test_set"], sort=False):
        print_table(format_table(runs, build_run_spec(rater, test_set)))
