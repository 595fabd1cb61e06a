"""`capaudit judge`, whose options and report `capaudit auto run` shares."""

import json
import math
from collections.abc import Callable, Mapping
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from capaudit.cli import options
from capaudit.cli.options import DIRECTORY, FILE, OUTPUT_FILE
from capaudit.cli.terminal import print_json, print_note, print_table
from capaudit.errors import UnavailableError

if TYPE_CHECKING:
    import pandas as pd

    from capaudit.judge.requests import Judge
    from capaudit.judge.run import CallOptions, JudgeRun


COUNT = click.IntRange(min=1)

# These would change the request's content, or bypass the token limit.
RESERVED_FIELDS = ("model", "messages", "n", "stream", "max_tokens", "max_completion_tokens")

STATISTIC_LABELS = {
    "failed": "Failed replies",
    "first_position_wins": "Wins for the caption shown first",
    "flip_rate": "Verdict changes with the order",
    "own_win_rate": "Win rate that the judge gives itself",
    "self_preference": "Self-preference: that minus the human win rate",
}


class FiniteRange(click.FloatRange):
    """A range that rejects `nan` and `inf`."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if not math.isfinite(number := super().convert(value, param, ctx)):
            self.fail(f"{value} is not a finite number.", param, ctx)
        return number


def add_option(*names: str, **attributes: Any) -> Callable[[Any], Any]:
    return click.option(*names, show_default=True, **attributes)


JUDGE_OPTIONS = [
    add_option("--images", type=DIRECTORY, help="The directory of images."),
    add_option(
        "--base-url", metavar="URL", help="An OpenAI-compatible server, usually ending in /v1."
    ),
    add_option("--model", required=True, help="The judge's name on that server."),
    add_option(
        "--log", type=OUTPUT_FILE, required=True, help="Keeps every reply. Reuse it to resume."
    ),
    add_option("--prompt", type=FILE, help="Your own prompt, with {caption_1} and {caption_2}."),
    add_option("--system", type=FILE, help="A system message, as a text file."),
    add_option("--detail", type=click.Choice(["low", "high", "auto"]), help="The image's detail."),
    add_option(
        "--set",
        "settings",
        multiple=True,
        metavar="KEY=VALUE",
        callback=options.parse_single_values,
        help="A field of the request, such as temperature=0.2; null leaves it out. Repeatable.",
    ),
    add_option("--max-tokens", type=COUNT, help="The output token limit; by default, up to 8192."),
    add_option("--image-size", type=COUNT, default=768, help="Maximum shorter side, in pixels."),
    add_option(
        "--seed", type=click.IntRange(min=0), default=0, help="Decides the captions' order."
    ),
    add_option(
        "--both-orders", is_flag=True, help="Ask all battles twice, and combine the replies."
    ),
    add_option(
        "--swap-share", type=FiniteRange(0, 1), default=0.1, help="Share sent in both orders."
    ),
    add_option("--contestant", metavar="MODEL", help="The contestant that is the judge itself."),
    add_option("--workers", type=click.IntRange(1, 512), default=64, help="Concurrent calls."),
    add_option("--retries", type=click.IntRange(min=0), default=5, help="For each call."),
    add_option(
        "--timeout", type=FiniteRange(0, min_open=True), default=600, help="Seconds for a reply."
    ),
    add_option("--retry-failed", is_flag=True, help="Ask again where a reply had no verdict."),
    add_option(
        "--key-variable", metavar="NAME", help="The environment variable that holds the key."
    ),
    add_option("--price-in", type=FiniteRange(min=0), help="The price of a million input tokens."),
    add_option(
        "--price-out", type=FiniteRange(min=0), help="The price of a million output tokens."
    ),
    add_option("--budget", type=FiniteRange(min=0), help="The maximum cost of this run."),
    add_option("--dry-run", is_flag=True, help="Estimate tokens and cost, and make no call."),
    add_option("--offline", is_flag=True, help="Replay the log, and make no call."),
    options.force,
    options.as_json,
]


def add_judge_options(command: Callable[..., None]) -> Callable[..., None]:
    for decorator in reversed(JUDGE_OPTIONS):
        command = decorator(command)
    return command


def require_extra(*modules: str) -> None:
    if not all(map(find_spec, modules)):
        raise click.UsageError(
            'This command needs an extra: in the project directory, run pip install ".[judge]"'
        )


def build_judge(params: Mapping[str, Any], with_references: bool) -> Judge:
    """Build the judge's identity from the command's `params`."""
    from capaudit.judge.credentials import validate_no_secrets
    from capaudit.judge.prompt import build_default_prompt, read_message, read_prompt
    from capaudit.judge.requests import DEFAULT_SAMPLING, Judge

    if params["prompt"]:
        prompt = read_prompt(params["prompt"], with_references)
    else:
        prompt = build_default_prompt(with_references)
    overrides = {key: _parse_setting(text) for key, text in params["settings"].items()}
    if reserved_keys := [key for key in overrides if key in RESERVED_FIELDS]:
        raise click.UsageError(f"--set cannot change {reserved_keys[0]}.")
    if not params["offline"]:
        validate_no_secrets(overrides, params["key_variable"])
    settings = DEFAULT_SAMPLING | overrides
    return Judge(
        model=params["model"],
        prompt=prompt,
        settings={key: value for key, value in settings.items() if value is not None},
        max_tokens=params["max_tokens"],
        image_size=params["image_size"],
        seed=params["seed"],
        both_orders=params["both_orders"],
        system_message=read_message(params["system"]) if params["system"] else None,
        image_detail=params["detail"],
    )


def build_call_options(params: Mapping[str, Any]) -> CallOptions:
    """Build and validate the call options in the command's `params`."""
    from capaudit.judge.cost import Prices
    from capaudit.judge.credentials import Server
    from capaudit.judge.run import CallOptions

    is_live = not (params["offline"] or params["dry_run"])
    if is_live and not params["base_url"]:
        raise click.UsageError("Give --base-url, or replay the log with --offline.")
    if (is_live or params["dry_run"]) and not params["images"]:
        raise click.UsageError("Give --images, the directory of images.")
    prices = params["price_in"], params["price_out"]
    if prices.count(None) == 1:
        raise click.UsageError("A cost needs both --price-in and --price-out.")
    names = ("workers", "retries", "timeout", "swap_share", "retry_failed", "budget")
    return CallOptions(
        Server(params["base_url"], params["key_variable"]) if is_live else None,
        prices=None if None in prices else Prices(*prices),
        **{name: params[name] for name in names},
    )


def resolve_contestant(run: JudgeRun, contestant: str | None) -> str | None:
    """Validate `contestant`, or default to the model that has the judge's name."""
    from capaudit.judge.report import find_contestant

    models = sorted({*run.battles.frame["model_a"], *run.battles.frame["model_b"]})
    if contestant not in (None, *models):
        raise click.UsageError(f"--contestant {contestant!r} is in none of the battles.")
    return contestant or find_contestant(run.judge.model, models)


def _parse_setting(text: str) -> object:
    try:
        return json.loads(text, parse_constant=str)
    except ValueError:
        return text


@click.command()
@click.argument("battles", type=FILE)
@add_option("--references", type=FILE, help="Show the judge these references too.")
@options.columns
@options.winners
@options.encoding
@options.where
@add_option("--out", type=OUTPUT_FILE, help="Write the verdicts to this table.")
@add_judge_options
def judge(
    battles: Path, references: Path | None, columns: dict[str, str], out: Path | None, **params: Any
) -> None:
    """Ask a vision model which caption of each battle is better."""
    require_extra("PIL", "openai")
    from capaudit.judge.log import validate_not_log
    from capaudit.judge.run import load_battles, open_run
    from capaudit.judge.verdicts import VERDICT_COLUMNS
    from capaudit.tables.table import ReadOptions
    from capaudit.tables.write import check_output, write_output

    force = params["force"]
    if out:
        validate_not_log(out, params["log"])
        inputs = [battles, references, params["prompt"], params["system"]]
        check_output(out, inputs, force=force, key_columns=VERDICT_COLUMNS)
    read_options = ReadOptions(columns, params["winners"], params["encoding"], params["where"])
    judge_battles = load_battles(battles, references, read_options)
    for note in judge_battles.notes:
        print_note(note)
    identity = build_judge(params, with_references=references is not None)
    call_options = build_call_options(params)
    with open_run(identity, judge_battles, params["images"], params["log"], call_options) as run:
        contestant = resolve_contestant(run, params["contestant"])
        if params["dry_run"]:
            print_estimate(run, params["as_json"])
            return
        run.send_requests()
    verdicts = run.build_verdicts()
    if out and has_replies(verdicts):
        write_output(verdicts, out, force=force)
    print_report(run, verdicts, contestant, params["as_json"])
    validate_finished(run, verdicts)


def has_replies(verdicts: pd.DataFrame) -> bool:
    """Return whether `verdicts` has a result. A run without one must not replace an output."""
    statuses = set(verdicts["status"])
    return statuses == {"identical"} or bool(statuses - {"identical", "not_asked", "error"})


def print_estimate(run: JudgeRun, as_json: bool, battle_count: int | None = None) -> None:
    """Print the estimated cost of the missing calls of the first `battle_count` battles."""
    from capaudit.judge.cost import estimate_cost

    estimate = estimate_cost(run.get_call_sizes(battle_count), run.options.prices)
    if as_json:
        print_json({"judge": run.judge.rater, "estimate": estimate})
        return
    click.echo(f"Dry run. Estimate for the remaining calls: {_format_usage(estimate)}")
    if (max_cost := estimate["cost_if_replies_run_to_limit"]) is not None:
        click.echo(f"If every reply reaches --max-tokens, the cost is {max_cost:.4g}.")


def print_report(
    run: JudgeRun,
    verdicts: pd.DataFrame,
    contestant: str | None,
    as_json: bool,
    extra_fields: Mapping[str, object] | None = None,
) -> None:
    """Print the judge's diagnostics, usage and warnings. `extra_fields` extend the JSON."""
    from capaudit.judge.cost import sum_usage
    from capaudit.judge.report import (
        count_dropped_settings,
        estimate_diagnostics,
        list_server_warnings,
    )
    from capaudit.report.serialization import serialize_rows

    diagnostics = estimate_diagnostics(verdicts, run.battles.frame["winner"], contestant)
    status_counts = verdicts["status"].value_counts().to_dict()
    usage = sum_usage(run.new_replies, run.options.prices)
    if as_json:
        document = {
            "judge": run.judge.rater,
            "battles": len(verdicts),
            "status": status_counts,
            **{row.pop("statistic"): row for row in serialize_rows(diagnostics)},
            "usage": usage,
            "dropped_settings": count_dropped_settings(run.requests, run.log.replies),
            "stopped": run.stop_reason,
            **(extra_fields or {}),
        }
        print_json(document)
    else:
        counts = ", ".join(f"{status} {count:,}" for status, count in status_counts.items())
        caption = f"{len(verdicts):,} battles: {counts}. This run: {_format_usage(usage)}"
        _print_diagnostics(diagnostics, f"Judge {run.judge.rater}", caption)
    for warning in list_server_warnings(run.requests, run.log.replies):
        print_note(warning)
    if line_count := run.log.damaged_line_count:
        print_note(f"{run.log.path}: truncated or damaged lines skipped: {line_count}.")


def validate_finished(run: JudgeRun, verdicts: pd.DataFrame) -> None:
    """Raise if a rerun would make more calls for `verdicts`."""
    errors = verdicts.loc[verdicts["status"] == "error", "reason"]
    pending_count = (verdicts["status"] == "not_asked").sum()
    if run.stop_reason:
        cause = run.stop_reason
    elif len(errors):
        cause = f"Battles whose call failed: {len(errors):,}. {errors.iloc[0]}"
    elif pending_count:
        cause = f"Battles that {run.judge.rater} has not been asked: {pending_count:,}."
    else:
        return
    raise UnavailableError(
        f"{cause}\nThe replies so far are in {run.log.path}; a new run requests only the rest."
    )


def _print_diagnostics(diagnostics: pd.DataFrame, title: str, caption: str) -> None:
    from capaudit.report.numbers import PERCENT
    from capaudit.report.specs import TableSpec, format_table

    spec = TableSpec(title, caption, ("measure",), None, "%", unit=PERCENT)
    labels = diagnostics["statistic"].map(STATISTIC_LABELS)
    sample_sizes = diagnostics["n"].map(" (of {:,})".format)
    print_table(format_table(diagnostics.assign(measure=labels + sample_sizes), spec))


def _format_usage(usage: Mapping[str, float | None]) -> str:
    calls = f"{usage['calls']:,} calls"
    if usage["input_tokens"] is None:
        cause = f"{usage['calls_without_usage']:,} replies had no usage"
        return f"{calls}; tokens and cost unknown, since {cause}."
    if estimated_count := usage.get("calls_with_estimated_usage"):
        calls += f" ({estimated_count:,} truncated, with estimated usage)"
    tokens = f"{usage['input_tokens']:,} tokens in and {usage['output_tokens']:,} out"
    cost = "unknown without prices" if usage["cost"] is None else f"{usage['cost']:.4g}"
    return f"{calls}, {tokens}, cost {cost}."
