"""Systematic bias: a model's win rate under a rater minus its golden win rate."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from capaudit.analyses.analysis import define_analysis
from capaudit.analyses.preconditions import check_models, check_raters
from capaudit.analyses.rater_tables import (
    Tables,
    describe_scope,
    explain_no_estimate,
    get_rater_row,
    sort_raters,
)
from capaudit.evaluation.audit import AuditContext
from capaudit.evaluation.caching import cache_on_owner
from capaudit.evaluation.comparison import BootstrapSample, RaterComparison
from capaudit.evaluation.estimates import build_estimates, select_rows, sort_by_score, to_columns
from capaudit.evaluation.favouritism import (
    MIN_MODEL_CLUSTERS,
    NOT_TESTED,
    SIGNIFICANT_STATUSES,
    estimate_favouritism,
)
from capaudit.evaluation.leads import find_rater_lead
from capaudit.evaluation.outcomes import OutcomeMatrix
from capaudit.evaluation.pairings import Pairings
from capaudit.evaluation.raters import HUMAN
from capaudit.evaluation.reversals import estimate_reversals
from capaudit.report.findings import (
    Labels,
    describe_ranking,
    format_names,
    format_p_value,
    format_raters,
    join_sentences,
)
from capaudit.report.notes import describe_status
from capaudit.report.numbers import PERCENT, POINTS, WHOLE, NumberFormat, format_list
from capaudit.report.result import Result
from capaudit.report.specs import FigureSpec, TableSpec
from capaudit.stats.arrays import Floats, Mask
from capaudit.stats.intervals import CRITICAL_Z, build_symmetric_draws, compute_interval

if TYPE_CHECKING:
    from capaudit.report.style import NotebookFigure

MAX_SENTENCES = 3


def estimate_bias(outcomes: OutcomeMatrix) -> pd.DataFrame:
    """Estimate each rater's win rate minus the `golden` win rate. Keys: rater, model.

    Both rates use the votes for which the rater has an outcome; a tie counts as 0.5.
    """
    blocks = []
    for rater in outcomes.raters:
        pairings = outcomes.get_pairings(rater)
        if not pairings.models:
            continue
        block = {
            "rater": rater,
            **pairings.get_model_columns(),
            **to_columns(compute_interval(_bootstrap_bias(outcomes, pairings, rater))),
            "coverage": outcomes.get_coverage(rater),
            "golden": _bootstrap_win_rates(outcomes, pairings, HUMAN)[0],
        }
        blocks.append(block)
    return build_estimates(blocks, ["rater", "model"], outcomes.cluster_unit, ["golden"])


@cache_on_owner
def compare_mean_abs_bias(outcomes: OutcomeMatrix) -> RaterComparison:
    """Compare the raters' absolute bias, averaged over `n` models. Key: statistic."""

    def bootstrap(rater: str, mask: Mask) -> BootstrapSample:
        pairings = outcomes.get_pairings(mask)
        if not pairings.models:
            return BootstrapSample.create_undefined(pairings.problem, 1, outcomes.protocol.rounds)
        draws = _compute_mean_abs_draws(_bootstrap_bias(outcomes, pairings, rater))
        return BootstrapSample(draws, len(pairings.models), pairings.cluster_count)

    keys = {"statistic": ["mean_abs_bias"]}
    return RaterComparison(
        outcomes.table, bootstrap, keys, outcomes.cluster_unit, lower_is_better=True
    )


def estimate_mean_abs_bias(outcomes: OutcomeMatrix) -> pd.DataFrame:
    """Estimate each rater's absolute bias, averaged over `n` models. Keys: rater, statistic."""
    return compare_mean_abs_bias(outcomes).estimate_raters()


@cache_on_owner
def _bootstrap_win_rates(outcomes: OutcomeMatrix, pairings: Pairings, rater: str) -> Floats:
    return pairings.bootstrap_win_rates(outcomes.get_column(rater))


def _bootstrap_bias(outcomes: OutcomeMatrix, pairings: Pairings, rater: str) -> Floats:
    golden_draws = _bootstrap_win_rates(outcomes, pairings, HUMAN)
    return _bootstrap_win_rates(outcomes, pairings, rater) - golden_draws


def _compute_mean_abs_draws(bias_draws: Floats) -> Floats:
    """Convert draws of the models' biases to draws of their mean size, shape (1 + rounds, 1).

    Noise inflates an absolute value most where the truth is 0, so the error is computed as if
    every bias that is not significant were 0.
    """
    bias = bias_draws[0]
    noise = bias_draws[1:] - bias
    significant_bias = np.where(np.abs(bias) > CRITICAL_Z * noise.std(axis=0), bias, 0)
    errors = np.abs(significant_bias + noise) - np.abs(significant_bias)
    mean_errors = np.mean(errors, axis=1, keepdims=True)
    return np.clip(build_symmetric_draws(np.abs(bias_draws[:1]).mean(axis=1), mean_errors), 0, 1)


def plot_cells(table: pd.DataFrame, legend: str) -> NotebookFigure:
    from capaudit.plots.heatmap import orient_keys, plot_heatmap

    table = sort_by_score(table, "model", table["golden"])
    boxed = table["status"].isin(SIGNIFICANT_STATUSES)
    points = NumberFormat(digits=0, scale=100, signed=True)
    rows, columns = orient_keys(table, "rater", "model")
    return plot_heatmap(table, rows, columns, legend, points, centre=0, boxed=boxed)


def plot_worked_examples(table: pd.DataFrame) -> NotebookFigure:
    from capaudit.plots.expected import plot_expected_win_rates

    return plot_expected_win_rates(table)


SPECS = {
    "reversals": TableSpec(
        "Rank reversals",
        "Humans significantly prefer one model, and the rater significantly prefers the other "
        "(Holm-adjusted over pairs). The lead is the rater's fitted win rate against the "
        "other model minus 50%, with a 95% interval.",
        rows=("rater", "human_winner", "rater_winner"),
        columns=None,
        value_heading="Lead, points",
        unit=POINTS,
        headings={"human_winner": "Humans prefer", "rater_winner": "The rater prefers"},
    ),
    "reversal_counts": TableSpec(
        "Rank reversals by rater",
        "The number of pairs of models that each rater significantly reverses.",
        columns=None,
        value_heading="Reversals",
        unit=WHOLE,
    ),
    "bias": FigureSpec(
        "Bias against the golden win rates",
        "Each model's win rate under the metric or judge minus its golden win rate, in points. "
        "Red is overrated and blue underrated. Models run from best to worst.",
        plot=lambda table: plot_cells(table, "Bias, points"),
    ),
    "mean_abs_bias": TableSpec(
        "Mean absolute bias",
        "The size of the bias, averaged over the models, with 95% intervals. Lower is better.",
    ),
    "worked": FigureSpec(
        "Favouritism or noise",
        "Each model's strength under the rater against that under human votes. Noise flattens "
        "the line. The band holds the strengths that a rater blind to the model could give, "
        "simultaneously at 95%. Only a point outside it can be favouritism.",
        plot=plot_worked_examples,
    ),
    "favouritism": FigureSpec(
        "Favouritism",
        "The bias that noise does not explain, in points. A frame marks a model that the test "
        "calls favoured or disfavoured. Grey was not tested.",
        plot=lambda table: plot_cells(table, "Favouritism, points"),
    ),
    "favourites": TableSpec(
        "Every favoured and disfavoured model",
        "The bias that noise does not explain, with 95% intervals.",
        rows=("model", "status", "rater"),
        columns=None,
        value_heading="Points",
        unit=POINTS,
    ),
}


def describe_reversals(
    tables: Tables, labels: Labels, supplied_raters: tuple[str, ...]
) -> list[str]:
    """Describe each rater as having a reversal, having none that is significant, or not tested."""
    reversals, counts = tables["reversals"], tables["reversal_counts"]
    is_supplied = reversals["rater"].isin(supplied_raters)
    reversals = reversals.assign(is_other=~is_supplied).sort_values(["is_other", "p_adjusted"])
    pairs = reversals.groupby(["human_winner", "rater_winner"], sort=False)
    sentences = []
    for (human_winner, rater_winner), rows in list(pairs)[:MAX_SENTENCES]:
        verb = "prefers" if len(rows) == 1 else "prefer"
        p_value = format_p_value(rows["p_adjusted"].max()).replace(
            "=", "≤" if len(rows) > 1 else "="
        )
        sentences.append(
            f"Rank reversal: humans prefer {human_winner} to {rater_winner}, but "
            f"{format_raters(rows, labels)} {verb} {rater_winner} ({p_value})."
        )
    if len(remaining := reversals[pairs.ngroup() >= MAX_SENTENCES]):
        sentences.append(f"Other pairs are reversed by {format_raters(remaining, labels)}.")
    cleared = counts[counts["value"] == 0]
    if len(cleared):
        scope = "" if len(cleared) == len(counts) else f" for {format_raters(cleared, labels)}"
        sentences.append(f"No rank reversal is significant{scope}.")
    models = tables["favouritism"]
    models = models[models["rater"].isin(counts.loc[counts["value"].notna(), "rater"])]
    is_skipped = (models["cluster_count"] < MIN_MODEL_CLUSTERS).groupby(models["model"]).all()
    if is_skipped.any():
        names = format_list(is_skipped.index[is_skipped], 3)
        sentences.append(f"Rank reversals were not tested on {names}: there are too few votes.")
    for _, rows in counts[counts["value"].isna()].groupby("status", sort=False):
        scope = "" if len(rows) == len(counts) else f" for {format_raters(rows, labels)}"
        sentences.append(f"Rank reversals were not tested{scope}: {describe_status(rows.iloc[0])}.")
    return sentences


def describe_favouritism(
    table: pd.DataFrame, labels: Labels, supplied_raters: tuple[str, ...]
) -> list[str]:
    """Describe each rater in `table` once: as significant, not significant or not tested."""
    significant = table[table["status"].isin(SIGNIFICANT_STATUSES)]
    sentences = _describe_significant_models(significant, labels, supplied_raters)
    if len(unreliable := table[table.get("half_named", False) & table["value"].notna()]):
        sentences.append(
            f"Warning: for {format_raters(unreliable, labels)} the test names half of the models "
            "or more, which violates its assumption that most are unbiased."
        )
    is_untested = table["status"] == NOT_TESTED
    rater_is_tested = (~is_untested).groupby(table["rater"]).transform("any")
    cleared = table[rater_is_tested & ~table["rater"].isin(significant["rater"])]
    lacks_models = cleared.groupby("rater")["model"].transform("size") < table["model"].nunique()
    for _, rows in cleared.groupby(lacks_models):
        absent_models = table.loc[~table["model"].isin(rows["model"]), "model"].unique()
        scope = ""
        if len(absent_models):
            scope = f", whose scores leave out {format_list(absent_models, 3)}"
        sentences.append(
            f"Favouritism is not significant for {format_raters(rows, labels)}{scope}."
        )
    model_is_skipped = is_untested[rater_is_tested].groupby(table["model"]).all()
    if model_is_skipped.any():
        names = format_list(model_is_skipped.index[model_is_skipped], 3)
        sentences.append(f"Favouritism was not tested on {names}: there are too few votes.")
    untested = table[~rater_is_tested].drop_duplicates("rater")
    for _, rows in untested.groupby("reason", sort=False):
        scope = (
            "" if len(rows) == table["rater"].nunique() else f" for {format_raters(rows, labels)}"
        )
        sentences.append(f"Favouritism was not tested{scope}: {describe_status(rows.iloc[0])}.")
    return sentences


def _describe_significant_models(
    table: pd.DataFrame, labels: Labels, supplied_raters: tuple[str, ...]
) -> list[str]:
    """Write a sentence for each set of raters that favour and disfavour the same models."""
    raters_by_models: dict[tuple[tuple[str, ...], ...], list[str]] = {}
    for rater, rows in table.groupby("rater", sort=False):
        rows = rows.sort_values("value", key=abs, ascending=False)
        models = tuple(
            tuple(rows.loc[rows["status"] == status, "model"]) for status in SIGNIFICANT_STATUSES
        )
        raters_by_models.setdefault(models, []).append(rater)
    groups = sorted(
        raters_by_models.items(),
        key=lambda group: (set(supplied_raters).isdisjoint(group[1]), -len(group[1])),
    )
    sentences = []
    for models, raters in groups[:MAX_SENTENCES]:
        subject = format_names(sorted(raters, key=lambda name: name not in supplied_raters), labels)
        verbs = ("favours", "disfavours") if len(raters) == 1 else ("favour", "disfavour")
        clauses = [
            f"{verb} {format_list(names, 3)}"
            for verb, names in zip(verbs, models, strict=True)
            if names
        ]
        sentences.append(f"{subject} {', and '.join(clauses)}.")
    if other_raters := [rater for _, raters in groups[MAX_SENTENCES:] for rater in raters]:
        sentences.append(
            f"The test also names some model for {format_names(other_raters, labels)}."
        )
    return sentences


def select_worked_examples(table: pd.DataFrame, supplied_raters: tuple[str, ...]) -> pd.DataFrame:
    """Select a rater with a significant model and one without.

    The `supplied_raters` come first, then CIDEr-D, then the most complete and the most biased.
    """
    tested = select_rows(table)
    rows = tested.assign(
        significant=tested["status"].isin(SIGNIFICANT_STATUSES), size=tested["bias"].abs()
    )
    raters = (
        rows.groupby("rater", sort=False)
        .agg({"significant": "any", "size": "mean", "coverage": "first"})
        .round(6)
    )
    raters = raters.assign(
        is_user=raters.index.isin(supplied_raters), is_cider=raters.index == "cider"
    )
    raters = raters.sort_values(["is_user", "is_cider", "coverage", "size"], ascending=False)
    return tested[tested["rater"].isin(raters.drop_duplicates("significant").index)]


def _describe_smallest_bias(tables: Tables, labels: Labels) -> str:
    rows = select_rows(tables["mean_abs_bias"])
    if rows.empty:
        return f"Bias was not estimated: {explain_no_estimate(tables['mean_abs_bias'])}."
    lead = find_rater_lead(rows, tables["mean_abs_bias_tests"], sign=-1)
    value = PERCENT.format_value(get_rater_row(rows, lead.leader)["value"])
    phrase = f"a mean absolute bias of {value} points"
    if len(rows) > 1:
        phrase = f"the smallest mean absolute bias{describe_scope(rows, lead)} ({value} points)"
    return f"{labels.get(lead.leader, lead.leader)} has {phrase}{describe_ranking(lead, labels)}"


@define_analysis("Whom does each metric favour?", 40, check_raters, check_models)
def analyse(audit: AuditContext) -> Result:
    outcomes = audit.outcomes
    mean_abs_bias = sort_raters(estimate_mean_abs_bias(outcomes), outcomes.partial_raters, sign=-1)
    rater_order = pd.Index(mean_abs_bias["rater"])
    reversals, reversal_counts = estimate_reversals(outcomes.clustered)
    by_rater = {
        "reversals": reversals,
        "reversal_counts": reversal_counts,
        "bias": estimate_bias(outcomes),
        "favouritism": estimate_favouritism(outcomes.clustered),
    }
    tables = {}
    for name, table in by_rater.items():
        table = table.sort_values("rater", key=rater_order.get_indexer, kind="stable")
        table = table.reset_index(drop=True)
        tables[name] = table.assign(partial=table["rater"].isin(outcomes.partial_raters))
    tables["mean_abs_bias"] = mean_abs_bias
    tables["mean_abs_bias_tests"] = compare_mean_abs_bias(outcomes).test_pairs()
    tests = tables["favouritism"]
    significant = tests[tests["status"].isin(SIGNIFICANT_STATUSES)]
    tables["favourites"] = sort_by_score(significant, "model", significant["value"].abs())
    tables["worked"] = select_worked_examples(tests, audit.supplied_raters)
    sentences = describe_reversals(tables, audit.labels, audit.supplied_raters)
    sentences.append(_describe_smallest_bias(tables, audit.labels))
    sentences += describe_favouritism(tests, audit.labels, audit.supplied_raters)
    return Result(join_sentences(*sentences), tables, SPECS)
