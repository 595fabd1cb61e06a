"""Agreement with human judgments within groups of votes or ratings."""

from dataclasses import asdict, dataclass, fields
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from capaudit.analyses import ratings, summary
from capaudit.analyses.analysis import define_analysis
from capaudit.analyses.audit import Audit, serialize_raters
from capaudit.analyses.preconditions import check_raters, check_scores
from capaudit.evaluation.agreement import compare_agreement
from capaudit.evaluation.audit import AuditContext
from capaudit.evaluation.comparison import BootstrapSample, RaterComparison
from capaudit.evaluation.estimates import MIN_CLUSTERS, select_rows, sort_by_score
from capaudit.evaluation.groups import (
    SUBSET,
    GroupedContext,
    GroupSamples,
    assign_groups,
    compare_groups,
    estimate_groups,
)
from capaudit.report.findings import Text, format_p_value, format_raters, join_sentences
from capaudit.report.formatted_table import FormattedTable
from capaudit.report.numbers import PERCENT, POINTS, format_list
from capaudit.report.result import Result
from capaudit.report.serialization import serialize_estimate, serialize_rows
from capaudit.report.specs import TableSpec

if TYPE_CHECKING:
    from capaudit.report.style import NotebookFigure

AGREEMENT = "Agreement, %"
MAX_COLUMNS = 6
JSON_TEST_COLUMNS = ["rater", "measure", SUBSET, "other", "value", "low", "high", "p", "p_adjusted"]


@dataclass(frozen=True, eq=False, repr=False)
class GroupedAudit(Audit, GroupedContext):
    """What `capaudit.audit` returns with `by`: an `Audit` whose outputs include the groups."""

    @property
    def groups(self) -> pd.DataFrame:
        """Each rater's estimate in each group. Keys: rater, measure, subset."""
        return analyse(self)["groups"]

    @property
    def group_tests(self) -> pd.DataFrame:
        """The tests of `subset` minus `other`. Keys: rater, measure, subset, other."""
        return analyse(self)["group_tests"]

    @property
    def finding(self) -> str:
        return Text(f"{super().finding}\n{analyse(self).finding}")

    def summary(self) -> list[FormattedTable]:
        result = analyse(self)
        tables = [result.table(name) for name in result.visible_specs]
        return [*super().summary(), *filter(None, tables)]

    def to_json(self) -> dict[str, Any]:
        groups = {subset: self._serialize_subset(subset) for subset in self.subsets}
        tests = serialize_rows(self.group_tests[JSON_TEST_COLUMNS])
        return {**super().to_json(), "by": self.by, "groups": groups, "group_tests": tests}

    def _serialize_subset(self, subset: str) -> dict[str, Any]:
        metrics = serialize_raters(summary.collect_tables(self.select_subset(subset)))
        # The intervals are the table's, whose resamples are shared by all groups.
        rows = select_rows(analyse(self).tables["groups"], measure=AGREEMENT, subset=subset)
        for row in rows.to_dict("records"):
            metrics[row["rater"]]["agreement"] = serialize_estimate(row)
        return {"rows": asdict(self.count_subset_rows(subset)), "metrics": metrics}


def group_audit(audit: Audit, by: str) -> GroupedAudit:
    """Group the votes of `audit` by the column `by`, without scoring them again."""
    arguments = {field.name: getattr(audit, field.name) for field in fields(Audit) if field.init}
    arguments["study"] = assign_groups(audit.study, by)
    return GroupedAudit(**arguments, by=by)


def bootstrap_groups(audit: GroupedContext) -> GroupSamples:
    """Draw each rater's agreement, and its customary statistic on each aspect, in each group."""
    samples = {}

    def add_samples(
        measure: str, comparison: RaterComparison, values: pd.DataFrame, subsets: pd.Series
    ) -> None:
        masks = {subset: (subsets == subset).to_numpy() for subset in audit.subsets}
        for rater in values:
            has_value = values[rater].notna().to_numpy()
            samples[rater, measure] = {
                subset: _select_first_statistic(comparison.get_sample(rater, mask & has_value))
                for subset, mask in masks.items()
                if mask.any()
            }

    if _has_grouped_votes(audit):
        outcomes = audit.outcomes
        add_samples(AGREEMENT, compare_agreement(outcomes), outcomes.table, outcomes.votes[SUBSET])
    if _has_grouped_ratings(audit):
        matrix = audit.ratings
        for aspect in matrix.aspects:
            statistic = audit.study.statistics.get(aspect, ratings.DEFAULT_STATISTIC)
            # A study with votes too can name a statistic of the votes, such as accuracy.
            if statistic not in (*ratings.STATISTICS, *ratings.DETECTION_STATISTICS):
                statistic = ratings.DEFAULT_STATISTIC
            measure = f"{aspect.capitalize()}, {ratings.STATISTIC_LABELS[statistic]} ×100"
            comparison = ratings.compare_on_aspect(matrix, aspect, statistic)
            rows = matrix.table["aspect"] == aspect
            add_samples(measure, comparison, matrix.scores[rows], matrix.table.loc[rows, SUBSET])
    return samples


def _select_first_statistic(sample: BootstrapSample) -> BootstrapSample:
    columns = {name: np.ravel(values)[0] for name, values in sample.columns.items()}
    row_count = int(np.ravel(sample.n)[0])
    cluster_count = int(np.ravel(sample.cluster_count)[0])
    return BootstrapSample(sample.draws[:, :1], row_count, cluster_count, columns)


def plot_groups(table: pd.DataFrame) -> NotebookFigure:
    """Plot the first measure of `table`: dots for a few groups, or else a heatmap."""
    from capaudit.plots.dots import plot_dots
    from capaudit.plots.heatmap import plot_heatmap

    measure = table["measure"].iloc[0]
    table = table[table["measure"] == measure]
    if table[SUBSET].nunique() > MAX_COLUMNS:
        return plot_heatmap(table, "rater", SUBSET, measure, PERCENT)
    return plot_dots(table, "rater", measure, series=SUBSET, scale=100)


def build_specs(by: str, estimates: pd.DataFrame) -> dict[str, TableSpec]:
    """Build the specs, with the groups as columns if there are at most `MAX_COLUMNS`."""
    measures = estimates["measure"].unique()
    measure_keys = ("measure",) if len(measures) > 1 else ()
    is_wide = estimates[SUBSET].nunique() <= MAX_COLUMNS
    scope = f" The figure shows the first measure ({measures[0]})." if measure_keys else ""
    return {
        "groups": TableSpec(
            f"Agreement with human judgments, by {by}",
            f"{'Each measure' if measure_keys else measures[0]} within each group, with 95% "
            f"intervals. Scores and tie thresholds are those of the whole study.{scope}",
            rows=(*measure_keys, "rater" if is_wide else SUBSET),
            columns=SUBSET if is_wide else "rater",
            headings={SUBSET: by},
            unit=PERCENT,
            plot=plot_groups,
        ),
        "group_tests": TableSpec(
            f"Significant differences, by {by}",
            "The first group minus the second, ×100, with unadjusted 95% intervals. Significance "
            "is after Holm's correction over all raters and pairs of groups.",
            only={"different": True},
            rows=(*measure_keys, "rater", SUBSET, "other"),
            columns=None,
            value_heading="Difference",
            headings={SUBSET: "First group", "other": "Second group"},
            unit=POINTS,
        ),
    }


def describe_groups(audit: GroupedContext, tests: pd.DataFrame) -> Text:
    """Name the raters that differ between groups, and the groups that were not tested."""
    requirement = f"{MIN_CLUSTERS} {audit.protocol.resampled}s"
    if tests.empty:
        return Text(
            f"Differences by {audit.by} were not tested: fewer than two groups have an estimate "
            f"from at least {requirement}."
        )
    significant = tests[tests["different"]]
    if significant.empty:
        finding = (
            f"No rater's agreement with human judgments differs significantly by {audit.by} "
            f"(smallest {format_p_value(tests['p_adjusted'].min())})."
        )
    else:
        row = significant.loc[[significant["value"].abs().idxmax()]]
        largest = row.iloc[0]
        higher, lower = largest[[SUBSET, "other"] if largest["value"] > 0 else ["other", SUBSET]]
        scope = f" ({largest['measure']})" if largest["measure"] != AGREEMENT else ""
        finding = (
            f"Agreement with human judgments differs significantly by {audit.by} for "
            f"{format_raters(significant, audit.labels)}. The largest significant difference is "
            f"for {format_raters(row, audit.labels)}{scope}: "
            f"{PERCENT.format_value(abs(largest['value']))} points higher in {higher} than in "
            f"{lower} ({format_p_value(largest['p_adjusted'])})."
        )
    tested = {*tests[SUBSET], *tests["other"]}
    if untested := [subset for subset in audit.subsets if subset not in tested]:
        note = f"Not tested, for lack of an estimate from {requirement}: {format_list(untested)}."
        return join_sentences(finding, note)
    return Text(finding)


def _has_grouped_votes(audit: AuditContext) -> bool:
    return SUBSET in audit.study.battles and not check_raters(audit)


def _has_grouped_ratings(audit: AuditContext) -> bool:
    return SUBSET in audit.study.ratings and not check_scores(audit)


def check_groups(audit: AuditContext) -> str:
    if not isinstance(audit, GroupedContext):
        return "no column to group by is given (--by)"
    has_raters = _has_grouped_votes(audit) or _has_grouped_ratings(audit)
    return "" if has_raters else f"no metric or judge covers the rows that have {audit.by}"


@define_analysis("Does agreement differ between groups of votes?", 15, check_groups)
def analyse(audit: AuditContext) -> Result:
    assert isinstance(audit, GroupedContext)
    samples = bootstrap_groups(audit)
    estimates = estimate_groups(samples, audit.protocol.resampled)
    mean_values = estimates.groupby(["rater", "measure"])["value"].transform("mean")
    estimates = sort_by_score(estimates, "rater", mean_values)
    get_measure_indices = pd.Index(estimates["measure"].unique()).get_indexer
    estimates = estimates.sort_values("measure", key=get_measure_indices, kind="stable")
    tests = compare_groups(samples, audit.protocol.resampled)
    tables = {"groups": estimates.reset_index(drop=True), "group_tests": tests}
    return Result(describe_groups(audit, tests), tables, build_specs(audit.by, estimates))
