"""Prediction-powered win rates: a few human votes correct a rater's outcomes on all battles.

This is PPI++ (Angelopoulos, Duchi and Zrnic 2023). It is valid however biased the rater is,
provided that the battles with a human vote are a random sample of each model's battles.
"""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from capaudit.analyses.analysis import define_analysis
from capaudit.analyses.planning import plan_battles
from capaudit.analyses.preconditions import check_models, check_raters
from capaudit.analyses.rater_tables import explain_no_estimate, sort_raters
from capaudit.errors import InputError
from capaudit.evaluation.audit import AuditContext
from capaudit.evaluation.estimates import (
    Block,
    Status,
    build_estimates,
    select_rows,
    sort_by_score,
    to_columns,
)
from capaudit.evaluation.outcomes import OutcomeMatrix, build_outcome_matrix
from capaudit.evaluation.pairings import Pairings
from capaudit.evaluation.protocol import Protocol
from capaudit.evaluation.raters import HUMAN
from capaudit.report.findings import Labels, format_raters
from capaudit.report.numbers import PERCENT, WHOLE
from capaudit.report.result import Result
from capaudit.report.specs import FigureSpec, TableSpec
from capaudit.stats.arrays import Floats
from capaudit.stats.intervals import compute_interval
from capaudit.study import Study

if TYPE_CHECKING:
    from capaudit.report.style import NotebookFigure

MIN_VARIANCE = 1e-9
# With four series per row, this many models fit on a page.
MAX_PLOTTED_MODELS = 15
METHOD_LABELS = {"human_only": "A fifth of the votes", "rater_only": "Metric alone"}


def estimate_corrected_win_rates(
    outcomes: OutcomeMatrix, rater: str, *, human_share: float = 0.2
) -> pd.DataFrame:
    """Hide the votes of all but a random `human_share` of the clusters, and correct with `rater`.

    Keys: model, method (corrected, human_only, rater_only, all_votes).
    """
    if rater not in outcomes.raters:
        raise InputError(f"Unknown rater {rater!r}; use one of {', '.join(outcomes.raters)}.")
    if not 0 < human_share <= 1:
        raise InputError(f"human_share is {human_share!r}; use a share above 0, up to 1.")
    keys = ["model", "method"]
    pairings = outcomes.get_pairings(rater)
    if not pairings.models:
        return build_estimates([{"method": "corrected", "n": 0, **pairings.problem}], keys, "vote")
    human = outcomes.get_column(HUMAN)
    cluster_ids = outcomes.votes["cluster"].to_numpy()
    order = np.random.default_rng([outcomes.protocol.seed, 3]).permutation(cluster_ids.max() + 1)
    sampled_votes = np.where(order[cluster_ids] < human_share * len(order), human, np.nan)
    blocks = _estimate_methods(pairings, sampled_votes, outcomes.get_column(rater))
    golden = to_columns(compute_interval(pairings.bootstrap_win_rates(human)))
    counts = {"model": pairings.models, "n": pairings.battle_counts}
    return build_estimates([*blocks, {**counts, "method": "all_votes", **golden}], keys, "vote")


def predict_win_rates(
    study: Study, scores: pd.DataFrame | None, protocol: Protocol
) -> pd.DataFrame:
    """Estimate win rates in a study whose unvoted battles have the winner `skip`.

    Keys: rater, model, method (corrected, human_only, rater_only).
    """
    protocol = replace(protocol, skip="drop")
    outcomes = build_outcome_matrix(study, scores, protocol, keep_unvoted=True)
    human = outcomes.get_column(HUMAN)
    blocks = []
    for rater in outcomes.raters:
        pairings = outcomes.get_pairings(rater)
        if pairings.models:
            methods = _estimate_methods(pairings, human, outcomes.get_column(rater))
            blocks += [{"rater": rater, **block} for block in methods]
    return build_estimates(blocks, ["rater", "model", "method"], "vote")


def estimate_votes_saved(outcomes: OutcomeMatrix) -> pd.DataFrame:
    """Estimate the share of votes that each rater saves at equal precision. Key: rater.

    It is the squared within-model correlation with the votes, and is reached when the rater judges
    many more battles than humans do.
    """
    blocks = [
        {
            "rater": rater,
            "coverage": outcomes.get_coverage(rater),
            **_estimate_saving(outcomes, rater),
        }
        for rater in outcomes.raters
    ]
    return build_estimates(blocks, ["rater"], outcomes.cluster_unit)


def _estimate_saving(outcomes: OutcomeMatrix, rater: str) -> Block:
    pairings = outcomes.get_pairings(rater)
    counts = {"n": len(pairings.rows), "cluster_count": pairings.cluster_count}
    if not pairings.models:
        return {**counts, **pairings.problem}
    human_squares, rater_squares, products = _bootstrap_moments(
        pairings, outcomes.get_column(HUMAN), outcomes.get_column(rater)
    )
    if min(human_squares[0], rater_squares[0]) < MIN_VARIANCE:
        return {**counts, "status": Status.CONSTANT_WITHIN_MODELS}
    draws = np.minimum(np.maximum(products, 0) ** 2 / (human_squares * rater_squares), 1)
    return {**counts, **to_columns(compute_interval(draws))}


def _bootstrap_moments(
    pairings: Pairings, human: Floats, outcome: Floats
) -> tuple[Floats, Floats, Floats]:
    """Draw the within-model sums of squares of `human` and of `outcome`, and of their products.

    Only the battles with a human vote count.
    """
    has_vote = 1.0 * ~np.isnan(human)
    x = np.nan_to_num(human - 0.5)
    y = has_vote * (outcome - 0.5)
    count = np.maximum(pairings.bootstrap_totals(has_vote, has_vote), 1e-300)
    sum_x = pairings.bootstrap_totals(x, -x)
    sum_y = pairings.bootstrap_totals(y, -y)

    def sum_centred(product: Floats, product_of_sums: Floats) -> Floats:
        centred = pairings.bootstrap_totals(product, product) - product_of_sums / count
        return np.asarray(centred.sum(axis=1))

    return (
        sum_centred(x * x, sum_x**2),
        sum_centred(y * y, sum_y**2),
        sum_centred(x * y, sum_x * sum_y),
    )


def _estimate_methods(pairings: Pairings, human: Floats, outcome: Floats) -> list[Block]:
    """Estimate win rates from both `human` and `outcome`, and from each alone."""
    has_vote = ~np.isnan(human)
    _, rater_squares, products = _bootstrap_moments(pairings, human, outcome)
    power_tuning = 0.0
    if rater_squares[0] > MIN_VARIANCE:
        power_tuning = float(np.clip(products[0] / rater_squares[0], 0, 1))
    human_draws = pairings.bootstrap_win_rates(human)
    rater_draws = pairings.bootstrap_win_rates(outcome)
    rectifier = rater_draws - pairings.bootstrap_win_rates(np.where(has_vote, outcome, np.nan))
    corrected_draws = np.clip(human_draws + power_tuning * rectifier, 0, 1)

    indicator = 1.0 * has_vote[pairings.rows]
    vote_counts = pairings.sum_by_model(indicator, indicator).astype(int)
    voted = {
        "model": pairings.models,
        "n": vote_counts,
        "cluster_count": vote_counts,
        "status": np.where(vote_counts > 0, Status.OK, Status.NO_HUMAN_VOTES),
    }
    rated = {"model": pairings.models, "n": pairings.battle_counts}
    return [
        {**voted, "method": "corrected", **to_columns(compute_interval(corrected_draws))},
        {**voted, "method": "human_only", **to_columns(compute_interval(human_draws))},
        {**rated, "method": "rater_only", **to_columns(compute_interval(rater_draws))},
    ]


def plot_corrected(table: pd.DataFrame) -> NotebookFigure:
    from capaudit.plots.dots import plot_dots

    table = sort_by_score(table, "model", table["value"].where(table["method"] == "all_votes"))
    models = table["model"].unique()
    rows = table[table["model"].isin(models[:MAX_PLOTTED_MODELS])].replace(
        {"method": METHOD_LABELS}
    )
    axis = "Win rate, %"
    if len(models) > MAX_PLOTTED_MODELS:
        axis += f" (the best {MAX_PLOTTED_MODELS} models)"
    return plot_dots(rows, "model", axis, series="method", scale=100)


SPECS = {
    "votes_saved": TableSpec(
        "Human votes saved",
        "The share of votes that each can replace, for equally precise win rates, with 95% "
        "intervals. It must judge many more battles than humans do.",
        columns=None,
        value_heading="Votes saved, %",
        unit=PERCENT,
    ),
    "corrected": FigureSpec(
        "Corrected win rates",
        "Win rates from a fifth of the human votes, alone and corrected with the verdicts of "
        "the metric that saves most (prediction-powered inference), with 95% intervals.",
        plot=plot_corrected,
        figure_in_report=False,
    ),
    "predicted": TableSpec(
        "Win rates with the unvoted battles",
        "Human votes, with each one's verdicts on the battles that nobody voted on, in per cent.",
        rows=("rater", "model"),
        columns="method",
        unit=PERCENT,
    ),
    "plan": TableSpec(
        "Battles needed",
        "The battles that would tell neighbours in a ranking apart four times in five, if their "
        "gap is as observed.",
        rows=("kind", "first", "second"),
        columns=None,
        value_heading="Battles",
        unit=WHOLE,
    ),
}


def _select_candidates(savings: pd.DataFrame) -> pd.DataFrame:
    """Select the estimated savings, with those from too few clusters last."""
    return select_rows(savings).sort_values("few_clusters", kind="stable")


def describe_saving(table: pd.DataFrame, labels: Labels) -> str:
    rows = _select_candidates(table)
    if rows.empty:
        return f"The saving was not estimated: {explain_no_estimate(table)}."
    if rows["value"].iloc[0] == 0:
        return f"No votes would be saved with {format_raters(rows, labels)}."
    return (
        f"The largest estimated saving is {PERCENT.format_estimate(rows.iloc[0])} per cent of the "
        f"votes, with {format_raters(rows[:1], labels)}."
    )


@define_analysis("How many human votes can a metric save?", 70, check_raters, check_models)
def analyse(audit: AuditContext) -> Result:
    outcomes = audit.outcomes
    savings = sort_raters(estimate_votes_saved(outcomes), outcomes.partial_raters)
    plan = plan_battles(outcomes)
    for key in ("first", "second"):
        plan[key] = plan[key].mask(plan["kind"] == "metrics", plan[key].replace(audit.labels))
    tables = {"votes_saved": savings, "plan": plan}
    if (audit.study.battles["winner"] == "skip").any():
        tables["predicted"] = predict_win_rates(audit.study, audit.computed.table, audit.protocol)
    if len(raters := _select_candidates(savings)["rater"]):
        tables["corrected"] = estimate_corrected_win_rates(outcomes, raters.iloc[0])
    return Result(describe_saving(savings, audit.labels), tables, SPECS)
