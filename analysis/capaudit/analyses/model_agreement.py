"""Model-level agreement: whether a rater ranks the models as the human votes do."""

from dataclasses import replace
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
from capaudit.evaluation.estimates import (
    MIN_MODELS,
    Block,
    Status,
    build_estimates,
    concat_estimates,
    select_rows,
    sort_by_score,
    to_columns,
)
from capaudit.evaluation.leads import find_rater_lead
from capaudit.evaluation.outcomes import OutcomeMatrix
from capaudit.evaluation.pairings import Pairings
from capaudit.evaluation.ranking import compute_model_flags
from capaudit.evaluation.raters import HUMAN, drop_baselines
from capaudit.report.findings import Labels, describe_ranking, format_raters, join_sentences
from capaudit.report.numbers import HUNDREDTHS, WHOLE
from capaudit.report.result import Result
from capaudit.report.specs import FigureSpec, TableSpec
from capaudit.stats.arrays import Floats, Mask
from capaudit.stats.correlation import compute_rank_correlations
from capaudit.stats.intervals import (
    build_symmetric_draws,
    compute_interval,
    compute_rank_interval,
    compute_ranks,
    is_greater,
)

if TYPE_CHECKING:
    from capaudit.report.style import NotebookFigure

STATISTICS = ("spearman", "kendall", "pairwise_accuracy")
LOWER_BOUNDS = (-1, -1, 0)


@cache_on_owner
def compare_model_agreement(outcomes: OutcomeMatrix) -> RaterComparison:
    """Compare the raters' rankings with the human one. Both are refitted in each resample."""

    def bootstrap(rater: str, mask: Mask) -> BootstrapSample:
        pairings = outcomes.get_pairings(mask)
        if pairings.problem:
            return _create_undefined(pairings.problem, pairings)
        rater_draws = _bootstrap_order(outcomes, pairings, rater)
        human_draws = _bootstrap_order(outcomes, pairings, HUMAN)
        return _symmetrize_errors(_correlate_rankings(pairings, rater_draws, human_draws))

    keys = {"statistic": STATISTICS}
    return RaterComparison(outcomes.table, bootstrap, keys, outcomes.cluster_unit)


def estimate_model_agreement(outcomes: OutcomeMatrix) -> pd.DataFrame:
    """Estimate the rank correlations over `n` models. Keys: rater, statistic.

    The interval is for these models on other images. `without_one_low` and `without_one_high` are
    the range of `leave_one_model_out`. With the flag `few_models`, no rater has a group.
    """
    keys = ["rater", "statistic"]
    values = leave_one_model_out(outcomes).groupby(keys)["value"]
    ranges = values.agg(without_one_low="min", without_one_high="max")
    return compare_model_agreement(outcomes).estimate_raters().join(ranges, on=keys)


@cache_on_owner
def leave_one_model_out(outcomes: OutcomeMatrix) -> pd.DataFrame:
    """Correlate the rankings without each model in turn, with no refit.

    Keys: rater, statistic, left_out.
    """
    blocks: list[Block] = []
    for rater in outcomes.raters:
        pairings = outcomes.get_pairings(rater)
        if pairings.problem or pairings.is_established.sum() < 4:
            problem = pairings.problem or {"status": Status.UNDER_FOUR_MODELS}
            blocks.append({"rater": rater, "statistic": STATISTICS, **problem})
            continue
        models = np.array(pairings.models)[pairings.is_established]
        rater_order = _bootstrap_order(outcomes, pairings, rater)[:1, pairings.is_established]
        human_order = _bootstrap_order(outcomes, pairings, HUMAN)[:1, pairings.is_established]
        correlations = compute_rank_correlations(rater_order, human_order, 1 - np.eye(len(models)))
        for statistic, values in zip(STATISTICS, correlations.T, strict=True):
            status = np.where(np.isnan(values), Status.CONSTANT_REMAINING_RANKING, Status.OK)
            keys = {"rater": rater, "statistic": statistic, "left_out": models}
            blocks.append({**keys, "value": values, "status": status})
    return build_estimates(blocks, ["rater", "statistic", "left_out"], outcomes.cluster_unit)


def estimate_human_ceiling(outcomes: OutcomeMatrix) -> pd.DataFrame:
    """Estimate how two human panels of this size agree, from consecutive resamples' rankings.

    Keys: rater, statistic. The interval is the range of such panels.
    """
    pairings = outcomes.get_pairings(outcomes.baseline_mask)
    if outcomes.protocol.rating == "elo":
        # One run of online Elo varies with the order of votes, which is not a panel's disagreement.
        pairings = replace(pairings, protocol=replace(outcomes.protocol, rating="bradley-terry"))
    if pairings.problem:
        sample = _create_undefined(pairings.problem, pairings)
    else:
        ratings = _bootstrap_ratings(outcomes, pairings, HUMAN)
        next_ratings = np.vstack([ratings[:1], np.roll(ratings[1:], 1, axis=0)])
        sample = _correlate_rankings(pairings, ratings, next_ratings)
    draws = np.vstack([sample.draws[1:].mean(axis=0), sample.draws[1:]])
    block = {"rater": HUMAN, "statistic": STATISTICS, **replace(sample, draws=draws).to_block()}
    return build_estimates([block], ["rater", "statistic"], outcomes.cluster_unit)


def estimate_rater_rankings(outcomes: OutcomeMatrix) -> pd.DataFrame:
    """Estimate the models' `rating` and `rank` under humans and under each rater.

    Keys: rater, model, statistic.
    """
    blocks: list[Block] = []
    for rater in (HUMAN, *outcomes.raters):
        pairings = outcomes.get_pairings(rater)
        columns = {"rater": rater, "coverage": outcomes.get_coverage(rater)}
        if pairings.problem:
            columns |= {"model": pairings.models, **pairings.problem}
            blocks += [{**columns, "statistic": name} for name in ("rating", "rank")]
            continue
        columns |= pairings.get_model_columns()
        columns |= compute_model_flags(pairings, outcomes.get_column(rater))
        order_draws = _bootstrap_order(outcomes, pairings, rater)
        statistics = {
            "rating": compute_interval(_bootstrap_ratings(outcomes, pairings, rater)),
            "rank": compute_rank_interval(order_draws, pairings.is_established),
        }
        for name, bounds in statistics.items():
            blocks.append({**columns, "statistic": name, **to_columns(bounds)})
    return build_estimates(blocks, ["rater", "model", "statistic"], outcomes.cluster_unit)


@cache_on_owner
def _bootstrap_ratings(outcomes: OutcomeMatrix, pairings: Pairings, rater: str) -> Floats:
    if pairings.protocol.rating == "elo":
        return _bootstrap_elo_ratings(outcomes, pairings)[rater]
    return pairings.bootstrap_ratings(outcomes.get_column(rater))


@cache_on_owner
def _bootstrap_elo_ratings(outcomes: OutcomeMatrix, pairings: Pairings) -> dict[str, Floats]:
    """Draw the ratings of all raters that have every battle of `pairings`, in one pass."""
    table = outcomes.table.assign(**{HUMAN: outcomes.get_column(HUMAN)})
    table = table.loc[:, table.iloc[pairings.rows].notna().all()]
    draws = np.moveaxis(pairings.bootstrap_ratings(table.to_numpy()), -1, 0)
    return dict(zip(table, draws, strict=True))


def _bootstrap_order(outcomes: OutcomeMatrix, pairings: Pairings, rater: str) -> Floats:
    """Draw the values that rank the models: ratings, or the protocol's fixed human order."""
    fixed_order = outcomes.protocol.fixed_order
    if rater != HUMAN or not set(pairings.models) <= set(fixed_order):
        return _bootstrap_ratings(outcomes, pairings, rater)
    scores = [-float(fixed_order.index(model)) for model in pairings.models]
    return np.tile(scores, (1 + outcomes.protocol.rounds, 1))


def _create_undefined(columns: Block, pairings: Pairings) -> BootstrapSample:
    return BootstrapSample.create_undefined(columns, len(STATISTICS), pairings.protocol.rounds)


def _correlate_rankings(
    pairings: Pairings, rater_draws: Floats, human_draws: Floats
) -> BootstrapSample:
    rater_draws = rater_draws[:, pairings.is_established]
    human_draws = human_draws[:, pairings.is_established]
    if compute_ranks(human_draws[0]).max() == 1:
        return _create_undefined({"status": Status.CONSTANT_HUMAN_RANKING}, pairings)
    if compute_ranks(rater_draws[0]).max() == 1:
        return _create_undefined({"status": Status.CONSTANT_RATER_RANKING}, pairings)
    model_count = rater_draws.shape[1]
    draws = compute_rank_correlations(rater_draws, human_draws)
    is_undefined = np.array([True, True, False]) & (model_count < 3)
    draws[:, is_undefined] = np.nan
    columns = {
        "status": np.where(is_undefined, Status.UNDER_THREE_MODELS, Status.OK),
        "few_models": ~is_undefined & (model_count < MIN_MODELS),
        "provisional_count": len(pairings.models) - model_count,
    }
    is_testable = model_count >= MIN_MODELS
    return BootstrapSample(draws, model_count, pairings.cluster_count, columns, is_testable)


def _symmetrize_errors(sample: BootstrapSample) -> BootstrapSample:
    """Mirror the errors: noise lowers a rank correlation, and resampling lowers it again.

    Among few models a correlation takes few values, and the mirror image of one swap can be an
    order that the data rule out. The interval then stops at the most extreme resample.
    """
    value = sample.draws[0]
    extremes = np.fmin.reduce(sample.draws), np.fmax.reduce(sample.draws)
    draws = np.clip(build_symmetric_draws(value, sample.draws[1:] - value), LOWER_BOUNDS, 1)
    if sample.is_testable:
        flags = {"exceeds_resamples": is_greater(compute_interval(draws).high, extremes[1])}
        return replace(sample, draws=draws, columns={**sample.columns, **flags})
    flags = {"fixed_models": ~np.isnan(value)}
    return replace(sample, draws=draws, columns={**sample.columns, **flags}, limits=extremes)


def plot_ranks(rankings: pd.DataFrame) -> NotebookFigure:
    from capaudit.plots.heatmap import orient_keys, plot_heatmap

    table = select_rows(rankings, statistic="rank")
    human_ranks = table["model"].map(select_rows(table, rater=HUMAN).set_index("model")["value"])
    # A rater that lacks a model ranks the others among themselves.
    lacks_models = table.groupby("rater")["model"].transform("size") < table["model"].nunique()
    expected = human_ranks.mask(lacks_models, human_ranks.groupby(table["rater"]).rank("min"))
    table = sort_by_score(table.assign(gain=expected - table["value"]), "model", -human_ranks)
    rows, columns = orient_keys(table, "rater", "model")
    return plot_heatmap(
        table, rows, columns, "Ranks above the human rank", WHOLE, centre=0, colour="gain"
    )


SPECS = {
    "model_agreement": TableSpec(
        "Agreement on the ranking of models",
        "The ranking from each rater's verdicts against the human ranking. The 95% intervals are "
        "for these same models on other images. The human row compares two panels of voters.",
    ),
    "without_one": TableSpec(
        "How far one model moves it",
        "Spearman's correlation with all the models, and the lowest and highest that it becomes "
        "when one model is left out.",
        columns="models",
        unit=HUNDREDTHS,
    ),
    "ranks": FigureSpec(
        "Each model's rank",
        "1 is the best. Red is a better rank than humans give, and blue a worse one.",
        plot=plot_ranks,
        figure_in_report=False,
    ),
}


def describe_model_agreement(tables: Tables, labels: Labels) -> list[str]:
    """Describe the Spearman correlations."""
    table = tables["model_agreement"].query("statistic == 'spearman'")
    rows = drop_baselines(select_rows(table))
    if rows.empty:
        return [f"The rankings were not compared: {explain_no_estimate(table)}."]
    if rows["few_models"].all():
        return _describe_few_models(rows, labels)
    lead = find_rater_lead(rows, select_rows(tables["model_agreement_tests"], statistic="spearman"))
    best = get_rater_row(rows, lead.leader)
    value = f"Spearman {HUNDREDTHS.format_value(best['value'])} over {best['n']:.0f} models"
    superlative = f" best{describe_scope(rows, lead)}" if len(rows) > 1 else ""
    sentences = [
        f"{labels.get(lead.leader, lead.leader)} matches the human ranking{superlative} ({value})"
        f"{describe_ranking(lead, labels)}"
    ]
    tested = rows[~rows["few_clusters"]]
    if len(tested) and not (rows["low"] > 0).any():
        sentences = [
            f"No correlation with the human ranking is significantly positive (best: {value})."
        ]
    if len(negative := tested[tested["high"] < 0]):
        sentences.append(
            f"The correlation is significantly negative for {format_raters(negative, labels)}."
        )
    return sentences


def _describe_few_models(rows: pd.DataFrame, labels: Labels) -> list[str]:
    sentences = [
        "Differences in model-level agreement were not tested: "
        f"a test needs {MIN_MODELS} models, not {rows['n'].max():.0f}."
    ]
    widths = (rows["without_one_high"] - rows["without_one_low"]).dropna()
    for row in rows.loc[widths.round(9).nlargest(1).index].to_dict("records"):
        low = HUNDREDTHS.format_value(row["without_one_low"])
        high = HUNDREDTHS.format_value(row["without_one_high"])
        if low != high:
            sentences.append(
                "Leaving out one model puts the Spearman correlation of "
                f"{labels.get(row['rater'], row['rater'])} anywhere from {low} to {high}."
            )
    return sentences


def _estimate_with_ceiling(outcomes: OutcomeMatrix) -> pd.DataFrame:
    ceiling = estimate_human_ceiling(outcomes).dropna(subset="value").assign(group="")
    return concat_estimates([estimate_model_agreement(outcomes), ceiling])


def _tabulate_ranges(table: pd.DataFrame) -> pd.DataFrame:
    headings = {"value": "All models", "without_one_low": "Lowest", "without_one_high": "Highest"}
    rows = select_rows(table, statistic="spearman").dropna(subset="without_one_low")
    return rows.rename(columns=headings).melt("rater", list(headings.values()), "models")


@define_analysis("Does a metric rank the models as humans do?", 30, check_raters, check_models)
def analyse(audit: AuditContext) -> Result:
    outcomes = audit.outcomes
    table = sort_raters(_estimate_with_ceiling(outcomes), outcomes.partial_raters)
    rater_order = pd.Index([HUMAN, *table["rater"]]).unique()
    rankings = estimate_rater_rankings(outcomes)
    rankings = rankings.sort_values("rater", key=rater_order.get_indexer, kind="stable")
    tables = {
        "ranks": rankings.assign(partial=rankings["rater"].isin(outcomes.partial_raters)),
        "model_agreement_tests": compare_model_agreement(outcomes).test_pairs(),
        "leave_one_out": leave_one_model_out(outcomes),
        "model_agreement": table,
        "without_one": _tabulate_ranges(table),
    }
    sentences = describe_model_agreement(tables, audit.labels)
    return Result(join_sentences(*sentences), tables, SPECS)
