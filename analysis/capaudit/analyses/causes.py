"""The effects of length, Markdown and position on a rater's outcomes."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from capaudit.analyses.analysis import define_analysis
from capaudit.analyses.data import count_words
from capaudit.analyses.preconditions import check_models, check_raters, check_texts
from capaudit.analyses.rater_tables import sort_raters
from capaudit.evaluation.audit import AuditContext
from capaudit.evaluation.estimates import (
    TEST_COLUMNS,
    Block,
    Status,
    build_estimates,
    mask_few_clusters,
    select_rows,
    sort_by_score,
    to_columns,
)
from capaudit.evaluation.outcomes import OutcomeMatrix
from capaudit.evaluation.pairings import Pairings, is_between_models
from capaudit.evaluation.raters import HUMAN
from capaudit.evaluation.votes import encode_sides
from capaudit.report.findings import Labels, describe_few_clusters, format_raters, join_sentences
from capaudit.report.notes import describe_status
from capaudit.report.numbers import POINTS, NumberFormat
from capaudit.report.result import Result
from capaudit.report.specs import FigureSpec, TableSpec
from capaudit.stats.arrays import Codes, Floats
from capaudit.stats.intervals import ALPHA, compute_interval, compute_rank_interval, compute_ranks
from capaudit.stats.paired import DesignMatrix
from capaudit.stats.resample import JEFFREYS_PRIOR
from capaudit.stats.significance import adjust_p_values, compute_critical_value, compute_p_value

if TYPE_CHECKING:
    from capaudit.report.style import NotebookFigure

FEATURES = ("length", "markdown", "position")
POSITION = FEATURES.index("position")
# A heading, a list item, a table row, emphasis or code.
MARKDOWN = r"(?m)^\s*(?:#{1,6} |[-*+] |\d+[.)] |\|.*\|)|\*\*\S|__\S.*__|\*\w[^*\n]*\*|`[^`\n]+`|```"
MIN_FEATURE_CLUSTERS = 10
# What a positive and a negative effect prefer.
PREFERENCES = {
    "length": ("longer captions", "shorter captions"),
    "markdown": ("Markdown", "plain text"),
    "position": ("the first caption", "the second caption"),
}


def estimate_style_effects(outcomes: OutcomeMatrix) -> pd.DataFrame:
    """Estimate the share of a battle gained by twice the words, by Markdown, and by coming first.

    Keys: rater, feature. The human rows are the effect on the votes, and a rater's rows the effect
    beyond that. Each model has an intercept, so only differences among its own captions count.
    `p_adjusted` is adjusted over one rater's features.
    """
    votes = outcomes.votes
    features = _compute_features(votes)
    sides = encode_sides(votes, "model") * is_between_models(votes)
    blocks = [
        {"rater": rater, "coverage": outcomes.get_coverage(rater), **block}
        for rater in (HUMAN, *outcomes.raters)
        for block in _estimate_rater_effects(outcomes, rater, features, sides)
    ]
    table = build_estimates(blocks, ["rater", "feature"], outcomes.cluster_unit, TEST_COLUMNS)
    table["p_adjusted"] = table.groupby("rater")["p"].transform(
        lambda p: adjust_p_values(p.to_numpy())
    )
    return table.assign(significant=table["p_adjusted"] < ALPHA)


def estimate_length_controlled(outcomes: OutcomeMatrix) -> pd.DataFrame:
    """Estimate the Bradley-Terry `rating` and `rank` at equal length, beside the `uncontrolled`.

    Keys: rater, model, statistic.
    """
    length_ratios = _compute_length_ratios(outcomes.votes)
    blocks: list[Block] = []
    for rater in (HUMAN, *outcomes.raters):
        outcome = outcomes.get_column(rater)
        pairings = outcomes.get_pairings(rater)
        ratios = length_ratios[pairings.rows]
        columns: dict[str, object] = {"rater": rater, "model": pairings.models}
        if problem := pairings.problem or _check_length_control(pairings, ratios):
            blocks += [{**columns, **problem, "statistic": name} for name in ("rating", "rank")]
            continue
        columns |= {**pairings.get_model_columns(), "coverage": outcomes.get_coverage(rater)}
        draws = _draw_controlled_ratings(pairings, outcome, ratios)
        uncontrolled = pairings.fit_ratings(outcome)
        is_established = pairings.is_established
        statistics = {
            "rating": (compute_interval(draws), uncontrolled),
            "rank": (
                compute_rank_interval(draws, is_established),
                compute_ranks(uncontrolled, is_established),
            ),
        }
        for name, (bounds, raw) in statistics.items():
            blocks.append({**columns, "statistic": name, **to_columns(bounds), "uncontrolled": raw})
    keys = ["rater", "model", "statistic"]
    return build_estimates(blocks, keys, outcomes.cluster_unit, ["uncontrolled"])


def _compute_length_ratios(votes: pd.DataFrame) -> Floats:
    """Compute log2 of caption a's word count over b's; 0 where a text is missing."""
    a, b = (np.log2(np.maximum(count_words(votes[f"caption_{side}"]), 1)) for side in "ab")
    return np.asarray(np.nan_to_num(a - b))


def _compute_features(votes: pd.DataFrame) -> Floats:
    """Compute side a minus side b in each of `FEATURES`, shape (N, 3)."""
    codes, texts = pd.factorize(pd.concat([votes["caption_a"], votes["caption_b"]]))
    has_markdown = np.append(texts.astype("str").str.contains(MARKDOWN), np.nan)
    a, b = has_markdown[codes].reshape(2, -1)
    position = 1 - 2.0 * votes["swapped"]
    return np.column_stack([_compute_length_ratios(votes), np.nan_to_num(a - b), position])


def _estimate_rater_effects(
    outcomes: OutcomeMatrix, rater: str, features: Floats, sides: Codes
) -> Iterator[Block]:
    mask = outcomes.get_mask(rater)
    if not mask.any():
        yield {"feature": FEATURES, "n": 0, "status": Status.NO_OUTCOMES}
        return
    baseline = 0.5 if rater == HUMAN else outcomes.get_column(HUMAN)
    columns = np.column_stack([features, outcomes.get_column(rater) - baseline])[mask]
    a, b = sides[:, mask]
    cluster_ids, weight = outcomes.cluster_ids[mask], outcomes.weight[mask]
    model_count = int(sides.max()) + 1
    residuals = DesignMatrix(a, b, model_count, cluster_ids).compute_residuals(columns, weight)
    cluster_count = len(np.unique(cluster_ids))

    estimable: list[int] = []
    statuses = []
    for index in range(len(FEATURES)):
        status = Status.ORDER_INVARIANT
        if index != POSITION or rater not in outcomes.margins:
            earlier = residuals[:, estimable]
            status = _check_feature(columns[:, index], residuals[:, index], earlier, cluster_ids)
        statuses.append(status)
        if status == Status.OK:
            estimable.append(index)

    for index, (feature, status) in enumerate(zip(FEATURES, statuses, strict=True)):
        block = {"feature": feature, "n": len(a), "cluster_count": cluster_count, "status": status}
        if status != Status.OK:
            yield block
            continue
        # Position is not a regressor for the others, which a swap of sides must not change.
        regressors = [other for other in estimable if other != POSITION or other == index]
        coefficients, errors = _fit_clustered(
            residuals[:, -1], residuals[:, regressors], weight, cluster_ids, model_count - 1
        )
        value, error = coefficients[regressors.index(index)], errors[regressors.index(index)]
        margin = error * compute_critical_value(cluster_count)
        bounds = {"value": value, "low": value - margin, "high": value + margin}
        p_value = compute_p_value(value, error, cluster_count)
        yield {**block, **bounds, "p": mask_few_clusters(p_value, cluster_count)}


def _fit_clustered(
    target: Floats, features: Floats, weight: Floats, cluster_ids: Codes, absorbed_count: int
) -> tuple[Floats, Floats]:
    """Return coefficients and clustered errors, after `absorbed_count` effects were removed."""
    weighted_features = features * weight[:, None]
    inverse_gram = np.linalg.pinv(weighted_features.T @ features, hermitian=True)
    coefficients = inverse_gram @ (weighted_features.T @ target)
    scores = weighted_features * (target - features @ coefficients)[:, None]
    cluster_scores = pd.DataFrame(scores).groupby(cluster_ids).sum().to_numpy()
    variance = np.sum((cluster_scores @ inverse_gram) ** 2, axis=0)
    # The CR1 small-sample correction.
    row_count, cluster_count = len(target), len(cluster_scores)
    degrees_of_freedom = max(row_count - len(coefficients) - absorbed_count, 1)
    correction = cluster_count / (cluster_count - 1) * (row_count - 1) / degrees_of_freedom
    return coefficients, np.sqrt(variance * correction)


def _check_feature(
    feature: Floats, residual: Floats, earlier: Floats, cluster_ids: Codes
) -> Status:
    """Check that `feature` is estimable, given its `residual` and the `earlier` features'."""
    if not feature.any():
        return Status.CONSTANT_FEATURE
    residual = residual - earlier @ np.linalg.lstsq(earlier, residual)[0]
    if residual @ residual < 1e-9 * (feature @ feature):
        return Status.COLLINEAR_FEATURE
    if len(np.unique(cluster_ids[feature != 0])) < MIN_FEATURE_CLUSTERS:
        return Status.RARE_FEATURE
    return Status.OK


def _check_length_control(pairings: Pairings, length_ratios: Floats) -> Block:
    design = DesignMatrix(pairings.a, pairings.b, len(pairings.models), pairings.cluster_ids)
    residuals = design.compute_residuals(length_ratios[:, None])
    status = _check_feature(length_ratios, residuals[:, 0], residuals[:, :0], pairings.cluster_ids)
    return {} if status == Status.OK else {"status": status}


def _draw_controlled_ratings(pairings: Pairings, outcome: Floats, length_ratios: Floats) -> Floats:
    """Draw the ratings at equal length, from the normal approximation to their errors."""
    model_count, protocol = len(pairings.models), pairings.protocol
    covariates = length_ratios[:, None]
    design = DesignMatrix(pairings.a, pairings.b, model_count, pairings.cluster_ids, covariates)
    fit = design.fit_logistic(outcome[pairings.rows], protocol.prior / 2, pairings.weight)
    # The second term keeps a model with few battles, all won, from having zero variance.
    covariance = (
        fit.estimate_covariance()
        + JEFFREYS_PRIOR / 2 * fit.inverse_information @ fit.inverse_information
    )
    noise = np.random.default_rng(protocol.seed).standard_normal((protocol.rounds, model_count))
    errors = noise @ np.linalg.cholesky(covariance[:model_count, :model_count]).T
    errors = np.vstack([np.zeros(model_count), errors])
    return pairings.to_ratings(fit.coefficients[:model_count] + errors)


def plot_effects(table: pd.DataFrame) -> NotebookFigure:
    from capaudit.plots.dots import plot_dots

    axis = "Effect on the chance of winning, points"
    return plot_dots(
        table, "rater", axis, panels="feature", scale=100, lines={"": 0}, share_x=False
    )


def plot_rank_shifts(table: pd.DataFrame) -> NotebookFigure:
    from capaudit.plots.heatmap import orient_keys, plot_heatmap

    shifts = sort_by_score(table, "model", -table["uncontrolled"])
    rows, columns = orient_keys(shifts, "rater", "model")
    number_format = NumberFormat(digits=0, signed=True)
    return plot_heatmap(shifts, rows, columns, "Places gained", number_format, centre=0)


SPECS = {
    "style_effects": TableSpec(
        "Effects of length, Markdown and position",
        "How much a caption's chance of winning changes when it is twice as long, has Markdown, "
        "or stands first, in points, with 95% intervals. For a metric or judge it is the effect "
        "beyond that on humans. The fit is a straight line, so it can pass 100.",
        columns="feature",
        unit=POINTS,
        plot=plot_effects,
        figure_in_report=False,
    ),
    "rank_shifts": FigureSpec(
        "Ranks at equal length",
        "How many places each model rises (red) or falls (blue) once the effect of length is "
        "taken out. A metric under which no model moves is left out.",
        plot=plot_rank_shifts,
        figure_in_report=False,
    ),
}


def describe_style_effects(table: pd.DataFrame, labels: Labels) -> Iterator[str]:
    for feature, rows in table[table["rater"] != HUMAN].groupby("feature", sort=False):
        significant = select_rows(rows, significant=True)
        for is_negative, group in significant.groupby(significant["value"] < 0):
            verb = "leans" if len(group) == 1 else "lean"
            preference = PREFERENCES[feature][int(is_negative)]
            names = format_raters(group, labels)
            yield f"Compared with humans, {names} {verb} toward {preference}."
        name = feature.replace("markdown", "Markdown")
        if select_rows(rows).empty:
            yield f"The effect of {name} was not tested: {describe_status(rows.iloc[0])}."
        elif rows["p"].isna().all():
            reason = describe_few_clusters(select_rows(rows))
            yield f"The effect of {name} was not tested: {reason}."
        elif significant.empty:
            yield f"No tested rater differs significantly from humans in the effect of {name}."


@define_analysis("Why is a metric biased?", 60, check_raters, check_models, check_texts)
def analyse(audit: AuditContext) -> Result:
    outcomes = audit.outcomes.clustered
    effects = sort_raters(estimate_style_effects(outcomes), outcomes.partial_raters)
    estimated = select_rows(effects[effects["rater"] != HUMAN])["feature"]
    controlled = estimate_length_controlled(outcomes)
    shifts = select_rows(controlled, statistic="rank")
    shifts = shifts.assign(value=shifts["uncontrolled"] - shifts["value"])
    tables = {
        "style_effects": effects[effects["feature"].isin(estimated) | estimated.empty],
        "length_controlled": controlled,
        "rank_shifts": shifts[shifts.groupby("rater")["value"].transform("any")],
    }
    return Result(join_sentences(*describe_style_effects(effects, audit.labels)), tables, SPECS)
