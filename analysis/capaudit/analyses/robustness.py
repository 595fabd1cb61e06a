"""The sensitivity of the main results to the tie rule, the rating method and the exclusions."""

from collections.abc import Hashable, Iterator
from dataclasses import replace
from typing import Any

import pandas as pd

from capaudit.analyses import bias
from capaudit.analyses.analysis import define_analysis
from capaudit.analyses.model_agreement import compare_model_agreement
from capaudit.analyses.preconditions import check_models, check_raters
from capaudit.analyses.rater_tables import sort_raters
from capaudit.errors import InputError
from capaudit.evaluation.agreement import ALL_TIERS, compare_agreement
from capaudit.evaluation.audit import AuditContext
from capaudit.evaluation.estimates import (
    MIN_MODELS,
    Status,
    build_estimates,
    concat_estimates,
    select_rows,
)
from capaudit.evaluation.outcomes import OutcomeMatrix, build_outcome_matrix
from capaudit.evaluation.protocol import Protocol
from capaudit.progress import progress
from capaudit.report.findings import Labels, format_raters, join_sentences
from capaudit.report.numbers import HUNDREDTHS, PERCENT
from capaudit.report.result import Result
from capaudit.report.specs import TableSpec
from capaudit.simulation.permutation import BONUS_WIN_RATE, estimate_error_rates

BASELINE = "as reported"
STATISTICS = ("agreement", "spearman", "mean_abs_bias")
STATISTIC_NAMES = {"agreement": "agreement", "spearman": "Spearman correlation"}
VARIANTS: dict[str, dict[str, Any]] = {
    "threshold cross-fitted": {"ties": "cross-fitted"},
    "threshold fitted in sample": {"ties": "in-sample"},
    "only equal scores tie": {"ties": "exact"},
    "Bradley-Terry": {"rating": "bradley-terry"},
    "online Elo": {"rating": "elo"},
    "skips dropped": {"skip": "drop"},
    "skips as ties": {"skip": "tie"},
    "human captions that are references dropped": {"exclude_humans": "leaked"},
    "all human captions dropped": {"exclude_humans": "all"},
    "all human captions kept": {"exclude_humans": "none"},
}


def estimate_robustness(audit: AuditContext) -> pd.DataFrame:
    """Estimate the main results under the protocol, then with one field changed at a time.

    Keys: variant, rater, statistic. `changed` flags a `rank` that differs from the protocol's.
    Spearman's correlation is omitted below `MIN_MODELS` models.
    """
    distinct_outcomes: dict[Hashable, OutcomeMatrix] = {}
    tables = []
    for name, variant in progress(list(_iterate_variants(audit)), "Protocols"):
        if (outcomes := _build_variant(audit, variant)) is None:
            table = _tabulate_undefined(audit.outcomes, Status.NO_USABLE_BATTLES)
        else:
            # A variant can change which direction of the length baseline is better.
            table = _estimate_headline(outcomes, distinct_outcomes)
            table = table[table["rater"].isin(audit.outcomes.raters)]
        tables.append(table.assign(variant=name))
    table = _add_ranks(concat_estimates(tables))
    table = table.drop(columns=["is_ranked", "tier", "group", "is_best"], errors="ignore")
    return table.set_index(["variant", "rater", "statistic"]).reset_index()


def _iterate_variants(audit: AuditContext) -> Iterator[tuple[str, Protocol]]:
    """Yield the protocol, then each change of one field that can affect this study."""
    is_relevant = {
        "rating": len(audit.outcomes.models) >= MIN_MODELS,
        "skip": (audit.study.battles["winner"] == "skip").any(),
        "exclude_humans": audit.study.captions["by_human"].any(),
    }
    yield BASELINE, audit.protocol
    for name, fields in VARIANTS.items():
        variant = replace(audit.protocol, **fields)
        if variant != audit.protocol and all(is_relevant.get(field, True) for field in fields):
            yield name, variant


def _build_variant(audit: AuditContext, variant: Protocol) -> OutcomeMatrix | None:
    """Build the outcomes under `variant`; None if it drops every battle."""
    protocol = audit.protocol
    if (variant.skip, variant.exclude_humans) == (protocol.skip, protocol.exclude_humans):
        return audit.outcomes.apply_protocol(variant)
    try:
        return build_outcome_matrix(audit.study, audit.computed.table, variant)
    except InputError:
        return None


def _tabulate_undefined(outcomes: OutcomeMatrix, status: Status) -> pd.DataFrame:
    columns = {"rater": outcomes.raters, "status": status, "is_ranked": True}
    blocks = [{**columns, "statistic": statistic} for statistic in STATISTICS]
    return build_estimates(blocks, ["rater", "statistic"], outcomes.cluster_unit)


def _estimate_headline(
    outcomes: OutcomeMatrix, distinct_outcomes: dict[Hashable, OutcomeMatrix]
) -> pd.DataFrame:
    """Estimate `STATISTICS`. Equal outcomes share one entry of `distinct_outcomes`."""
    votes = outcomes.votes[["battle", "outcome"]]
    key = votes.to_numpy(float).tobytes(), outcomes.table.to_numpy().tobytes()
    equal_outcomes = distinct_outcomes.setdefault(key, outcomes)
    by_tier = compare_agreement(equal_outcomes).estimate_raters(with_tests=False)
    tables = [by_tier[by_tier["tier"] == ALL_TIERS]]
    if len(outcomes.models) >= MIN_MODELS:
        equally_rated = distinct_outcomes.setdefault((key, outcomes.protocol.rating), outcomes)
        tables.append(compare_model_agreement(equally_rated).estimate_raters(with_tests=False))
    tables.append(bias.compare_mean_abs_bias(equal_outcomes).estimate_raters(with_tests=False))
    table = concat_estimates(tables)
    table = table[table["statistic"].isin(STATISTICS)]
    few_models = (table["statistic"] == "spearman") & (table["n"] < MIN_MODELS)
    is_sparse = table["few_clusters"] & table["rater"].isin(outcomes.partial_raters)
    return table.assign(is_ranked=~is_sparse & ~few_models)


def _add_ranks(table: pd.DataFrame) -> pd.DataFrame:
    scores = table["value"].mask(table["statistic"] == "mean_abs_bias", -table["value"]).round(9)
    # A rater is ranked under all variants or under none, so that ranks are among the same raters.
    rater_keys = [table["rater"], table["statistic"]]
    scores = scores.where(table["is_ranked"].groupby(rater_keys).transform("all"))
    variant_keys = [table["variant"], table["statistic"]]
    rank = scores.groupby(variant_keys).rank("min", ascending=False)
    baseline_rank = rank.groupby(rater_keys).transform("first", skipna=False)
    return table.assign(rank=rank, changed=(rank - baseline_rank).abs() > 0)


SPECS = {
    "variants": TableSpec(
        "Agreement under other rules",
        "Agreement with the human votes, in per cent, when one rule of the analysis is changed.",
        columns="variant",
        unit=PERCENT,
    ),
    "permutation_null": TableSpec(
        "Error rates under the permutation null",
        "The metrics' residuals are permuted among each image's captions, which makes them blind "
        "to the models. The table gives the share of runs with a false finding, and the power to "
        f"detect a bonus of {100 * BONUS_WIN_RATE:.0f} points of win rate, with 95% intervals.",
        rows=("statistic",),
        columns=None,
        value_heading="Runs, %",
        unit=PERCENT,
    ),
}


def describe_robustness(table: pd.DataFrame, labels: Labels) -> Iterator[str]:
    table = select_rows(table[table["statistic"].isin(STATISTIC_NAMES)])
    for statistic, rows in table.groupby("statistic", sort=False):
        leaders = rows[rows["rank"] == 1]
        if leaders.empty:
            continue
        scope = "With each rater on its own battles, the" if (rows["coverage"] < 1).any() else "The"
        name = STATISTIC_NAMES[statistic]
        variant_count = rows["variant"].nunique()
        stable = leaders[leaders.groupby("rater")["rank"].transform("size") == variant_count]
        if rows.dropna(subset="rank")["rater"].nunique() == 1:
            number_format, suffix = (PERCENT, "%") if statistic == "agreement" else (HUNDREDTHS, "")
            low, high = map(number_format.format_value, leaders["value"].agg(["min", "max"]))
            values = low if low == high else f"from {low} to {high}"
            yield (
                f"{scope} {name} of {format_raters(leaders, labels)} is {values}{suffix} "
                f"under {variant_count} sets of rules."
            )
        elif len(stable):
            yield (
                f"{scope} highest {name} is that of {format_raters(stable, labels)} "
                f"under all {variant_count} sets of rules."
            )
        else:
            raters = format_raters(leaders, labels)
            yield f"{scope} highest {name} depends on the rules, among {raters}."


def describe_error_rates(table: pd.DataFrame) -> Iterator[str]:
    """Describe the false positives and the power of the favouritism test."""
    templates = {
        "false_favouritism": "Under the permutation null, favouritism is falsely found in {}.",
        "power": f"The test detects a bonus of {100 * BONUS_WIN_RATE:.0f} points in {{}}.",
    }
    for statistic, template in templates.items():
        for row in select_rows(table, statistic=statistic).to_dict("records"):
            yield template.format(f"{PERCENT.format_value(row['value'])}% of {row['n']} runs")


@define_analysis("Which conclusions depend on the rules?", 80, check_raters, check_models)
def analyse(audit: AuditContext) -> Result:
    table = estimate_robustness(audit)
    tables = {"robustness": table}
    rows = select_rows(table, statistic="agreement")
    # A variant that changes no value would only repeat the first column.
    is_changed = rows["value"] != rows.groupby("rater")["value"].transform("first")
    rows = rows[
        is_changed.groupby(rows["variant"]).transform("any") | (rows["variant"] == BASELINE)
    ]
    values = rows[["rater", "variant", "value"]]
    tables["variants"] = sort_raters(values, audit.outcomes.partial_raters)
    sentences = list(describe_robustness(table, audit.labels))
    tested_raters = set(select_rows(bias.analyse(audit).tables["favouritism"])["rater"])
    if raters := [rater for rater in audit.outcomes.scores if rater in tested_raters]:
        tables["permutation_null"] = estimate_error_rates(audit.outcomes.clustered, raters)
        sentences += describe_error_rates(tables["permutation_null"])
    finding = join_sentences(*sentences) or "The raters have too few battles to be ranked."
    return Result(finding, tables, SPECS)
