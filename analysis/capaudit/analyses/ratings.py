"""The correlation of metrics' scores with human ratings of single captions, by aspect."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from capaudit.analyses.analysis import define_analysis
from capaudit.analyses.preconditions import check_ratings, check_scores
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
from capaudit.evaluation.estimates import Status, concat_estimates, select_rows
from capaudit.evaluation.leads import find_rater_lead
from capaudit.evaluation.ratings import OVERALL, RatingMatrix
from capaudit.evaluation.votes import get_cluster_ids
from capaudit.report.findings import (
    Labels,
    describe_few_clusters,
    describe_ranking,
    join_sentences,
)
from capaudit.report.numbers import PERCENT
from capaudit.report.result import Result
from capaudit.report.specs import TableSpec
from capaudit.stats.arrays import Floats, Mask
from capaudit.stats.correlation import (
    bootstrap_detection,
    bootstrap_rating_correlations,
    bootstrap_spearman,
)
from capaudit.study import Study

if TYPE_CHECKING:
    from capaudit.report.style import NotebookFigure

JOINT_STATISTICS = ("tau_b", "tau_c", "pearson")
STATISTICS = (*JOINT_STATISTICS, "spearman")
# For binary ratings: how well low scores detect the captions with the lower rating.
DETECTION_STATISTICS = ("auc", "average_precision")
DEFAULT_STATISTIC = "tau_c"
STATISTIC_LABELS = {
    "tau_b": "tau-b",
    "tau_c": "tau-c",
    "pearson": "Pearson",
    "spearman": "Spearman",
    "auc": "AUC",
    "average_precision": "AP",
    "accuracy": "accuracy",
}


@cache_on_owner
def compare_on_aspect(
    ratings: RatingMatrix, aspect: str, statistic: str | None = None
) -> RaterComparison:
    """Compare the raters on `aspect`, by `statistic` or else by every one that applies."""
    protocol = ratings.protocol
    in_aspect = (ratings.table["aspect"] == aspect).to_numpy()
    scores = ratings.scores[in_aspect]
    rating = ratings.table["rating"].to_numpy(float)[in_aspect]
    cluster_ids = pd.factorize(get_cluster_ids(ratings.table, protocol)[in_aspect])[0]
    applicable = STATISTICS + DETECTION_STATISTICS if len(np.unique(rating)) == 2 else STATISTICS
    statistics = (statistic,) if statistic else applicable

    def bootstrap(rater: str, mask: Mask) -> BootstrapSample:
        score = scores[rater].to_numpy()
        if (status := _check_variation(score[mask], rating[mask])) != Status.OK:
            columns = {"status": status}
            return BootstrapSample.create_undefined(columns, len(statistics), protocol.rounds)
        resampling = (cluster_ids, mask, protocol.rounds, protocol.seed)
        draws: dict[str, Floats] = {}
        if set(statistics) & set(JOINT_STATISTICS):
            joint_draws = bootstrap_rating_correlations(score, rating, *resampling).T
            draws.update(zip(JOINT_STATISTICS, joint_draws, strict=True))
        if "spearman" in statistics:
            draws["spearman"] = bootstrap_spearman(score, rating, *resampling)
        if set(statistics) & set(DETECTION_STATISTICS):
            joint_draws = bootstrap_detection(score, rating == rating.min(), *resampling).T
            draws.update(zip(DETECTION_STATISTICS, joint_draws, strict=True))
        cluster_count = int(np.count_nonzero(np.bincount(cluster_ids[mask])))
        stacked = np.column_stack([draws[name] for name in statistics])
        return BootstrapSample(stacked, int(mask.sum()), cluster_count)

    keys = {"aspect": [aspect] * len(statistics), "statistic": statistics}
    return RaterComparison(scores, bootstrap, keys, protocol.resampled)


def estimate_rating_correlations(ratings: RatingMatrix) -> pd.DataFrame:
    """Estimate tau-b, tau-c, Pearson's r and Spearman's rho, with each rating as a row.

    Keys: rater, aspect, statistic. A binary aspect also gets `DETECTION_STATISTICS`.
    """
    comparisons = [compare_on_aspect(ratings, aspect) for aspect in ratings.aspects]
    return concat_estimates(comparison.estimate_raters() for comparison in comparisons)


def _check_variation(score: Floats, rating: Floats) -> Status:
    if not len(score):
        return Status.NO_SCORES
    if np.ptp(rating) == 0:
        return Status.CONSTANT_RATINGS
    return Status.CONSTANT_SCORES if np.ptp(score) == 0 else Status.OK


def plot_ratings(table: pd.DataFrame) -> NotebookFigure:
    from capaudit.plots.dots import plot_dots

    if table["aspect"].nunique() == 1:
        return plot_dots(table, "rater", f"{table['heading'].iloc[0]}, ×100", scale=100)
    axis = "Agreement with human ratings, ×100"
    return plot_dots(table, "rater", axis, panels="heading", scale=100, share_x=False)


SPECS = {
    "ratings": TableSpec(
        "Agreement with ratings",
        "Each metric's scores against human ratings of the same captions, by the statistic "
        "that is usual for the study, ×100, with 95% intervals. Higher is better.",
        columns="heading",
        only={"customary": True},
        unit=PERCENT,
        plot=plot_ratings,
    )
}


def describe_ratings(tables: Tables, labels: Labels) -> list[str]:
    """Write a line for each aspect."""
    lines = []
    for aspect, table in tables["ratings"].groupby("aspect", sort=False):
        target = describe_aspect(aspect)
        rows = select_rows(table, customary=True)
        if rows.empty:
            lines.append(f"No metric was compared with {target}: {explain_no_estimate(table)}.")
            continue
        lead = find_rater_lead(rows, select_rows(tables["rating_tests"], aspect=aspect))
        best = get_rater_row(rows, lead.leader)
        superlative = f" best{describe_scope(rows, lead, 'ratings')}" if len(rows) > 1 else ""
        value = f"{STATISTIC_LABELS[best['statistic']]} ×100: {PERCENT.format_value(best['value'])}"
        line = (
            f"{labels.get(lead.leader, lead.leader)} matches {target}{superlative} ({value})"
            f"{describe_ranking(lead, labels)}"
        )
        if rows["few_clusters"].all():
            line += f" No metric was tested against chance: {describe_few_clusters(rows)}."
        elif not _is_any_above_chance(rows, table):
            line = f"No metric is significantly above chance on {target} (best {value})."
        lines.append(line)
    return lines


def describe_aspect(aspect: str) -> str:
    """Name the ratings of `aspect` in a sentence."""
    return "the human ratings" + ("" if aspect == OVERALL else f" of {aspect}")


def _is_any_above_chance(rows: pd.DataFrame, all_statistics: pd.DataFrame) -> bool:
    """Return whether the interval of one of `rows` lies above the value of random scores."""
    if rows["statistic"].iloc[0] not in DETECTION_STATISTICS:
        return bool((rows["low"] > 0).any())
    # The average precision of random scores depends on the ratings, but their AUC is 0.5.
    auc = all_statistics[all_statistics["statistic"] == "auc"].merge(rows[["rater", "aspect"]])
    return bool((auc["low"] > 0.5).any())


def _tabulate_correlations(ratings: RatingMatrix, study: Study) -> pd.DataFrame:
    """Sort the correlations best first, and flag each aspect's `customary` statistic."""
    table = estimate_rating_correlations(ratings)
    customary = table["aspect"].map(lambda aspect: study.statistics.get(aspect, DEFAULT_STATISTIC))
    heading = table["aspect"].str.capitalize() + ", " + table["statistic"].map(STATISTIC_LABELS)
    table = table.assign(customary=table["statistic"] == customary, heading=heading)
    table = table.sort_values("customary", ascending=False, kind="stable")
    return sort_raters(table, ratings.partial_raters)


@define_analysis("Does a metric correlate with human ratings?", 50, check_ratings, check_scores)
def analyse(audit: AuditContext) -> Result:
    ratings = audit.ratings
    table = _tabulate_correlations(ratings, audit.study)
    tests = concat_estimates(
        compare_on_aspect(ratings, aspect).test_pairs() for aspect in ratings.aspects
    )
    customary_keys = table.loc[table["customary"], ["aspect", "statistic"]].drop_duplicates()
    tables = {"ratings": table, "rating_tests": tests.merge(customary_keys)}
    finding = join_sentences(*describe_ratings(tables, audit.labels), separator="\n")
    return Result(finding, tables, SPECS)
