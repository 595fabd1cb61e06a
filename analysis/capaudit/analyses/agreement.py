"""Caption-level agreement: how often a rater's outcome equals the human vote."""

from typing import TYPE_CHECKING

import pandas as pd

from capaudit.analyses.analysis import define_analysis
from capaudit.analyses.preconditions import check_raters
from capaudit.analyses.rater_tables import (
    Tables,
    describe_scope,
    get_rater_row,
    sort_raters,
)
from capaudit.evaluation.agreement import (
    ALL_TIERS,
    compare_agreement,
    compare_with_chance,
    estimate_baselines,
    find_disagreements,
)
from capaudit.evaluation.audit import AuditContext
from capaudit.evaluation.estimates import ESTIMATE, concat_estimates, select_rows
from capaudit.evaluation.leads import find_rater_lead
from capaudit.evaluation.outcomes import OutcomeMatrix
from capaudit.evaluation.raters import BASELINES, CHANCE, HUMAN, drop_baselines
from capaudit.report.findings import (
    Labels,
    describe_few_clusters,
    describe_ranking,
    format_raters,
    join_sentences,
)
from capaudit.report.numbers import PERCENT, POINTS, NumberFormat
from capaudit.report.result import Result
from capaudit.report.specs import TableSpec
from capaudit.studies.sugarcrepe import TRUE_FIRST, TRUE_SECOND

if TYPE_CHECKING:
    from capaudit.report.style import NotebookFigure

AXIS_LABEL = "Agreement with the votes, %"
MAX_PANELS = 5
CASE_COUNT = 10
# The human baseline is shown only if this share of the votes has a second voter.
MIN_REPEATED_SHARE = 0.1
OVERALL_KEYS = {"statistic": "agreement", "tier": ALL_TIERS}


def estimate_agreement(outcomes: OutcomeMatrix) -> pd.DataFrame:
    """Estimate each rater's agreement with the votes. Keys: rater, statistic, tier.

    `agreement` is the share of votes that the outcome equals; if no vote is a tie, a rater's tie
    counts as 0.5. `without_ties` is that share where neither the vote nor the outcome is a tie.
    """
    return compare_agreement(outcomes).estimate_raters()


def estimate_position_bias(tests: pd.DataFrame) -> pd.DataFrame:
    """Estimate a judge's accuracy with the true caption second, minus that with it first."""
    rows = select_rows(tests, rater=TRUE_FIRST, other=TRUE_SECOND, statistic="agreement")
    negated = rows.assign(value=-rows["value"], low=-rows["high"], high=-rows["low"])
    return negated[["tier", *ESTIMATE, "n", "p"]]


def plot_agreement(table: pd.DataFrame) -> NotebookFigure:
    from capaudit.plots.dots import plot_dots

    rows = select_rows(table, statistic="agreement")
    is_baseline = rows["rater"].isin(BASELINES)
    lines = dict(rows.loc[is_baseline, ["label", "value"]].to_numpy())
    dots = rows if is_baseline.all() else rows[~is_baseline]
    return plot_dots(dots, "rater", AXIS_LABEL, scale=100, lines=lines)


def plot_tiers(table: pd.DataFrame) -> NotebookFigure:
    from capaudit.plots.dots import plot_dots
    from capaudit.plots.heatmap import plot_heatmap

    if table["tier"].nunique() > MAX_PANELS:
        return plot_heatmap(table, "rater", "tier", AXIS_LABEL, NumberFormat(digits=0, scale=100))
    return plot_dots(table, "rater", AXIS_LABEL, scale=100, panels="tier")


SPECS = {
    "agreement": TableSpec(
        "Agreement with human votes",
        "The share of votes (A, B or tie) that the verdict equals, with 95% intervals. "
        "The chance baseline is the best rule that ignores quality.",
        only={"tier": ALL_TIERS},
        plot=plot_agreement,
    ),
    "tier_agreement": TableSpec(
        "Agreement by tier",
        "The share of votes that the verdict equals in each tier, in per cent. Intervals are 95%. "
        "Numbered tiers run from models far apart to close rivals.",
        columns="tier",
        only={"statistic": "agreement"},
        plot=plot_tiers,
        figure_in_report=False,
    ),
}


def describe_agreement(tables: Tables, labels: Labels) -> list[str]:
    """Describe the best rater, then the baselines."""
    rows = select_rows(tables["agreement"], **OVERALL_KEYS)
    raters = drop_baselines(rows)
    lead = find_rater_lead(raters, select_rows(tables["agreement_tests"], **OVERALL_KEYS))
    best = get_rater_row(raters, lead.leader)
    phrase = "agrees with the human votes"
    if len(raters) > 1:
        phrase += f" most often{describe_scope(raters, lead)}"
    sentences = [
        f"{labels.get(lead.leader, lead.leader)} {phrase} ({PERCENT.format_value(best['value'])}% "
        f"of {best['n']:,} votes){describe_ranking(lead, labels)}"
    ]
    for value in select_rows(rows, rater=CHANCE)["value"]:
        sentences.append(f"The chance baseline is {PERCENT.format_value(value)}%.")
    sentences += _describe_chance_tests(select_rows(tables["chance_tests"], **OVERALL_KEYS), labels)
    for value in select_rows(rows, rater=HUMAN)["value"]:
        sentences.append(f"Two annotators agree on {PERCENT.format_value(value)}%.")
    return sentences


def _describe_chance_tests(tests: pd.DataFrame, labels: Labels) -> list[str]:
    is_untested = tests["p_adjusted"].isna()
    if is_untested.all():
        return [f"No rater was tested against chance: {describe_few_clusters(tests)}."]
    sentences = []
    failed = tests[~is_untested & ~(tests["different"] & (tests["value"] > 0))]
    if len(failed) == len(tests) > 1:
        sentences.append("No rater is significantly above chance.")
    elif len(failed):
        sentences.append(f"Not significantly above chance: {format_raters(failed, labels)}.")
    if is_untested.any():
        sentences.append(f"Not tested against chance: {format_raters(tests[is_untested], labels)}.")
    return sentences


def collect_cases(audit: AuditContext) -> dict[str, pd.DataFrame]:
    """Return each rater's worst battles, with the list of each image's `references`."""
    outcomes = audit.outcomes
    cases = {rater: find_disagreements(outcomes, rater, CASE_COUNT) for rater in outcomes.raters}
    references = audit.study.references
    if references.empty:
        return cases
    images = {image for table in cases.values() for image in table["image"]}
    lists = references[references["image"].isin(images)].groupby("image")["reference"].agg(list)
    return {
        rater: table.assign(references=[lists.get(image, []) for image in table["image"]])
        for rater, table in cases.items()
    }


def _estimate_with_baselines(outcomes: OutcomeMatrix) -> pd.DataFrame:
    baselines = estimate_baselines(outcomes).dropna(subset="value")
    repeated_count = select_rows(baselines, rater=HUMAN, **OVERALL_KEYS)["n"].sum()
    if repeated_count < MIN_REPEATED_SHARE * len(outcomes.votes):
        baselines = baselines[baselines["rater"] != HUMAN]
    return concat_estimates([estimate_agreement(outcomes), baselines.assign(group="")])


@define_analysis("Does a metric agree with the human votes?", 10, check_raters)
def analyse(audit: AuditContext) -> Result:
    outcomes = audit.outcomes
    tests = compare_agreement(outcomes).test_pairs()
    tables = {"chance_tests": compare_with_chance(outcomes)}
    tables["agreement"] = sort_raters(_estimate_with_baselines(outcomes), outcomes.partial_raters)
    tables["agreement_tests"] = tests[tests["tier"] == ALL_TIERS]
    table = tables["agreement"]
    by_tier = table[(table["statistic"] == "agreement") & (table["tier"] != ALL_TIERS)]
    if select_rows(by_tier)["tier"].nunique() > 1:
        tables["tier_agreement"] = by_tier
    sentences = describe_agreement(tables, audit.labels)
    if len(position_bias := estimate_position_bias(tests)):
        tables["position_bias"] = position_bias
        effect = POINTS.format_estimate(position_bias.iloc[0])
        sentences.append(f"Showing the judge the true caption second moves it by {effect} points.")
    return Result(join_sentences(*sentences), tables, SPECS, collect_cases(audit))
