"""The findings of a comparison of models."""

from collections.abc import Iterator, Mapping, Sequence

import pandas as pd

from capaudit.evaluation.leads import Lead, LeadStatus
from capaudit.metrics.registry import METRICS
from capaudit.report.findings import Labels, describe_ranking, format_names
from capaudit.report.numbers import PERCENT, SHARE, TENTHS, NumberFormat, format_list
from capaudit.stats.intervals import TOLERANCE

MAX_PAIRS = 3
MAX_METRIC_NAMES = 8


def get_number_format(metric: str) -> NumberFormat:
    """Return ×100 for a built-in metric, as papers print it. A user's metric keeps its scale."""
    if metric == "length":
        return TENTHS
    return PERCENT if metric in METRICS else SHARE


def describe_comparison(
    leads: Mapping[str, Lead],
    pairs: pd.DataFrame,
    labels: Labels,
    mean_lengths: Mapping[str, float],
    warned_metrics: Sequence[str],
) -> Iterator[str]:
    """Describe each metric's `leads`, then the disagreements and length confounds in `pairs`.

    In `pairs`, `model_a` is ahead of `model_b`.
    """
    all_metrics = [labels[metric] for metric in leads]
    leads_by_model: dict[str, dict[str, Lead]] = {}
    for metric, lead in leads.items():
        leads_by_model.setdefault(lead.leader, {})[labels[metric]] = lead
    for model_leads in sorted(leads_by_model.values(), key=len, reverse=True):
        yield _describe_leader(model_leads, all_metrics)
    if warned_metrics:
        names = format_names(warned_metrics, labels)
        yield f"See the warning on {names}, below the table of scores."
    pairs = pairs.assign(label=pairs["metric"].map(labels))
    yield from _describe_disagreements(pairs[pairs["value"] > TOLERANCE], all_metrics)
    yield from _describe_length_confounds(pairs, all_metrics, mean_lengths)


def _describe_leader(leads: Mapping[str, Lead], all_metrics: Sequence[str]) -> str:
    """Describe all `leads` of one model, which are keyed by the metrics' labels."""
    first_lead = next(iter(leads.values()))
    opening = f"{first_lead.leader} is first by {_format_metrics(list(leads), all_metrics)}"
    metrics_by_clause: dict[str, list[str]] = {}
    for metric, lead in sorted(leads.items(), key=lambda item: not item[1].is_significant):
        metrics_by_clause.setdefault(_describe_lead_status(lead), []).append(metric)
    if len(metrics_by_clause) == 1:
        return opening + describe_ranking(first_lead, {})
    clauses = [
        f"{clause} by {format_list(metrics, MAX_METRIC_NAMES)}"
        for clause, metrics in metrics_by_clause.items()
    ]
    return f"{opening}. Its lead is {'; '.join(clauses)}."


def _describe_lead_status(lead: Lead) -> str:
    rivals = format_names(lead.rivals, {})
    match lead.status:
        case LeadStatus.SIGNIFICANT:
            return "significant"
        case LeadStatus.NOT_SIGNIFICANT:
            return f"not significant over {rivals}" if len(lead.others) > 1 else "not significant"
        case LeadStatus.TIED:
            return f"zero over {rivals}"
        case _:
            return "not tested"


def _describe_length_confounds(
    pairs: pd.DataFrame, all_metrics: Sequence[str], mean_lengths: Mapping[str, float]
) -> Iterator[str]:
    explained = pairs[pairs["length_could_explain"]]
    groups = list(explained.groupby(["model_a", "model_b"], sort=False))
    for (a, b), rows in groups[:MAX_PAIRS]:
        metrics = _format_metrics(list(rows["label"]), all_metrics)
        example = rows.loc[rows["p_adjusted"].idxmin()]
        number_format = get_number_format(example["metric"])
        yield (
            f"Length could explain the lead of {a} over {b} by {metrics}, with "
            f"{mean_lengths[a]:.1f} against {mean_lengths[b]:.1f} words. At equal length, its lead "
            f"of {number_format.format_value(example['value'])} by {example['label']} becomes "
            f"{number_format.format_value(example['equal_length_value'])}."
        )
    if len(groups) > MAX_PAIRS:
        yield f"Length could explain a lead in {len(groups) - MAX_PAIRS:,} more of the pairs."


def _describe_disagreements(pairs: pd.DataFrame, all_metrics: Sequence[str]) -> Iterator[str]:
    """Describe the pairs that metrics order in both directions, the significant ones first."""
    directions = dict(iter(pairs.groupby(["model_a", "model_b"], sort=False)))
    metric_count = pairs["metric"].nunique()
    disagreements = []
    for (a, b), a_rows in directions.items():
        if a > b or (b, a) not in directions:
            continue
        sides = [a_rows, directions[b, a]]
        significant_sides = [rows[rows["different"]] for rows in sides]
        is_significant = all(map(len, significant_sides))
        by_a, by_b = (
            list(rows["label"]) for rows in (significant_sides if is_significant else sides)
        )
        if len(by_a) + len(by_b) == metric_count and max(len(by_a), len(by_b)) > 2:
            first, second = (a, b) if len(by_a) <= len(by_b) else (b, a)
            minority = _format_metrics(min(by_a, by_b, key=len), all_metrics)
            sentence = f"{first} is ahead by {minority}, and {second} by the rest"
        else:
            a_names, b_names = (
                _format_metrics(by_a, all_metrics),
                _format_metrics(by_b, all_metrics),
            )
            sentence = f"{a} is ahead by {a_names}, and {b} by {b_names}"
        ending = ", each significantly." if is_significant else "."
        disagreements.append((not is_significant, sentence + ending))
    if disagreements:
        count = f"{len(disagreements)} pairs" if len(disagreements) > 1 else "one pair"
        sentences = [sentence for _, sentence in sorted(disagreements)[:MAX_PAIRS]]
        yield " ".join([f"The metrics disagree on the order of {count} of models.", *sentences])


def _format_metrics(metrics: Sequence[str], all_metrics: Sequence[str]) -> str:
    """List `metrics`, or the exceptions among `all_metrics` if that is much shorter."""
    exceptions = [metric for metric in all_metrics if metric not in metrics]
    if len(metrics) > 2 * len(exceptions) + 1 and len(metrics) > 2:
        return f"every metric but {format_list(exceptions)}" if exceptions else "every metric"
    return format_list(metrics, MAX_METRIC_NAMES)
