"""The answer in a few sentences and one table, drawn from the other analyses."""

from collections.abc import Iterator

import pandas as pd

from capaudit.analyses import agreement, bias, model_agreement, model_scores, ratings
from capaudit.analyses.analysis import define_analysis
from capaudit.analyses.rater_tables import (
    Tables,
    get_rater_row,
)
from capaudit.evaluation.agreement import ALL_TIERS
from capaudit.evaluation.audit import AuditContext
from capaudit.evaluation.estimates import concat_estimates, select_rows
from capaudit.evaluation.leads import orient_tests
from capaudit.evaluation.raters import drop_baselines
from capaudit.report.findings import Labels, format_names, format_p_value, join_sentences
from capaudit.report.numbers import PERCENT
from capaudit.report.result import Result
from capaudit.report.specs import TableSpec
from capaudit.stats.intervals import ALPHA

SIMULATED = "These votes are simulated, so nothing here is evidence about human judgments."
ANALYSES = tuple(
    module.analyse for module in (agreement, model_agreement, bias, ratings, model_scores)
)
HEADLINE_STATISTICS = {
    "agreement": ("agreement",),
    "model_agreement": ("spearman", "kendall"),
    "mean_abs_bias": ("mean_abs_bias",),
}
SPECS = {
    "headline": TableSpec(
        "Agreement with human judgments",
        "How often the verdict equals the vote, how the two rankings of models correlate, and the "
        "mean absolute error in the models' win rates. Intervals are 95%.",
    )
}


def collect_results(audit: AuditContext) -> dict[str, Result]:
    """Return the results of those `ANALYSES` that apply, by name."""
    applicable = [analysis for analysis in ANALYSES if not analysis.get_skip_reason(audit)]
    return {analysis.name: analysis(audit) for analysis in applicable}


def collect_tables(audit: AuditContext) -> dict[str, pd.DataFrame]:
    """Return all tables of `collect_results`, by name."""
    results = collect_results(audit).values()
    return {name: table for result in results for name, table in result.tables.items()}


def build_headline(tables: Tables) -> pd.DataFrame:
    """Combine each rater's agreement, rank correlations and bias, in order of the first."""
    parts = [
        tables[name][tables[name]["statistic"].isin(statistics)]
        for name, statistics in HEADLINE_STATISTICS.items()
        if name in tables
    ]
    parts[0] = parts[0][parts[0]["tier"] == ALL_TIERS]
    table = concat_estimates(parts)
    table = table[table["rater"].isin(parts[0]["rater"])]
    return table.drop(columns=["tier", "without_one_low", "without_one_high"], errors="ignore")


def describe_supplied_raters(tables: Tables, audit: AuditContext) -> Iterator[str]:
    """Describe each supplied rater's rank on the votes, and on each aspect of the ratings."""
    comparisons = []
    if "agreement" in tables:
        rows = drop_baselines(select_rows(tables["agreement"], **agreement.OVERALL_KEYS))
        tests = select_rows(tables["agreement_tests"], **agreement.OVERALL_KEYS)
        comparisons.append(("the human votes", rows, tests))
    if "ratings" in tables:
        for aspect, rows in select_rows(tables["ratings"], customary=True).groupby(
            "aspect", sort=False
        ):
            tests = select_rows(tables["rating_tests"], aspect=aspect)
            comparisons.append((ratings.describe_aspect(aspect), rows, tests))
    for rater in audit.supplied_raters:
        for target, rows, tests in comparisons:
            if len(rows) > 1 and (rows["rater"] == rater).any():
                rank = _describe_rank(rater, rows, target)
                comparison = _describe_paired_tests(rater, rows, tests, audit.labels)
                yield f"{audit.labels.get(rater, rater)} {rank}; {comparison}."


def _describe_rank(rater: str, rows: pd.DataFrame, target: str) -> str:
    row = get_rater_row(rows, rater)
    rank = 1 + (rows["value"].round(9) > round(row["value"], 9)).sum()
    value = PERCENT.format_value(row["value"])
    statistic = ratings.STATISTIC_LABELS.get(row["statistic"])
    value = f"{statistic} ×100: {value}" if statistic else f"agreement {value}%"
    scope = ", each rater on its own rows" if rows["partial"].any() else ""
    return f"ranks {format_ordinal(rank)} of {len(rows)} on {target} ({value}{scope})"


def format_ordinal(number: int) -> str:
    """Format `number` as 1st, 2nd, 3rd, 4th and so on."""
    suffix = "th" if number % 100 // 10 == 1 else {1: "st", 2: "nd", 3: "rd"}.get(number % 10, "th")
    return f"{number}{suffix}"


def _describe_paired_tests(
    rater: str, rows: pd.DataFrame, tests: pd.DataFrame, labels: Labels
) -> str:
    pairs = orient_tests(tests, rater).reindex(rows["rater"]).drop(index=rater)
    untested = pairs.index[pairs["p_adjusted"].isna()]
    if len(untested) == len(pairs):
        return "the differences were not tested, because there are too few data"
    higher = pairs[(pairs["value"] < 0) & (pairs["p_adjusted"] < ALPHA)]
    phrase = "no rater is significantly higher"
    if len(higher) == 1:
        p_value = format_p_value(higher["p_adjusted"].iloc[0])
        phrase = f"{format_names(higher.index, labels)} is significantly higher ({p_value})"
    elif len(higher):
        phrase = f"{format_names(higher.index, labels)} are significantly higher"
    if len(untested):
        phrase += f"; it was not tested against {format_names(untested, labels)}"
    return phrase


def check_any_comparison(audit: AuditContext) -> str:
    is_empty = all(analysis.get_skip_reason(audit) for analysis in ANALYSES)
    return "there is no metric or judge to compare with human judgments" if is_empty else ""


@define_analysis("Which metric can be trusted here?", 0, check_any_comparison)
def analyse(audit: AuditContext) -> Result:
    results, tables = collect_results(audit), collect_tables(audit)
    findings = {name: result.finding for name, result in results.items() if name != "bias"}
    if "agreement" in findings and "ratings" in findings:
        # If there are votes, the first aspect of the ratings is enough.
        findings["ratings"] = ratings.describe_ratings(tables, audit.labels)[0]
    lines = list(findings.values())
    if "bias" in results:
        names = (audit.labels, audit.supplied_raters)
        lines.insert(2, join_sentences(*bias.describe_favouritism(tables["favouritism"], *names)))
        lines.insert(0, join_sentences(*bias.describe_reversals(tables, *names)))
    else:
        reason = bias.analyse.get_skip_reason(audit)
        lines.append(f"Favouritism was not tested, nor were rank reversals: {reason}.")
    lines += describe_supplied_raters(tables, audit)
    if audit.study.simulated:
        lines.insert(0, SIMULATED)
    headlines = {"headline": build_headline(tables)} if "agreement" in tables else {}
    return Result(join_sentences(*lines, separator="\n"), headlines, SPECS)
