"""Phrases that the analyses' findings share."""

from collections.abc import Iterable, Mapping
from html import escape

import pandas as pd

from capaudit.evaluation.estimates import MIN_CLUSTERS
from capaudit.evaluation.leads import Lead, LeadStatus
from capaudit.evaluation.votes import RowCounts
from capaudit.report.numbers import format_list

Labels = Mapping[str, str]
MAX_NAMES = 4


class Text(str):
    """Paragraphs that a notebook shows literally, whatever markup a name in them contains."""

    def _repr_html_(self) -> str:
        opening_tag = '<p class="mathjax_ignore tex2jax_ignore">'
        return "".join(f"{opening_tag}{escape(line)}</p>" for line in self.splitlines())


def join_sentences(*sentences: str, separator: str = " ") -> Text:
    """Join the non-empty `sentences`."""
    return Text(separator.join(filter(None, sentences)).strip().replace(" \n", "\n"))


def format_names(names: Iterable[str], labels: Labels) -> str:
    """List the distinct `names` under their labels."""
    return format_list((labels.get(name, name) for name in dict.fromkeys(names)), MAX_NAMES)


def format_raters(rows: pd.DataFrame, labels: Labels) -> str:
    """List the raters of `rows` under their labels."""
    return format_names(rows["rater"], labels)


def describe_ranking(lead: Lead, labels: Labels) -> str:
    """Describe `lead`, as the end of a sentence that has named its leader."""
    compared = lead.rivals or lead.others
    names = format_names(compared, labels)
    if len(compared) == len(lead.others) > 1 and not lead.untested:
        names = "all others"
    ending = (
        f"; it was not tested against {format_names(lead.untested, labels)}."
        if lead.untested
        else "."
    )
    match lead.status:
        case LeadStatus.UNOPPOSED:
            return "."
        case LeadStatus.TIED:
            return f", tied with {names}."
        case LeadStatus.NOT_TESTED:
            return ", but its lead was not tested: there are too few data."
        case LeadStatus.FEW_CLUSTERS:
            return ", but there are too few clusters for a reliable test of its lead."
        case LeadStatus.NOT_SIGNIFICANT:
            return f", but its lead over {names} is not significant{ending}"
        case LeadStatus.SIGNIFICANT:
            return f", significantly ahead of {names}{ending}"


def describe_few_clusters(rows: pd.DataFrame) -> str:
    """Describe why the estimates in `rows` were not tested."""
    unit, count = rows["cluster_unit"].iloc[0], rows["cluster_count"].max()
    return f"a test needs {MIN_CLUSTERS} {unit}s, not {count:.0f}"


def format_p_value(p_adjusted: float) -> str:
    """Format a Holm-adjusted p-value."""
    return "Holm p < 0.001" if p_adjusted < 0.001 else f"Holm p = {p_adjusted:.2g}"


def describe_skipped(skipped: Mapping[str, str]) -> list[str]:
    """Describe each metric or study in `skipped`, which maps its name to the reason."""
    return [f"Left out {name}: {reason}" for name, reason in skipped.items()]


def describe_row_counts(counts: RowCounts, row_kind: str = "votes") -> str:
    """Describe how many rows were used, and why the others were dropped."""
    if not counts.dropped:
        return f"All {counts.used:,} {row_kind} were used."
    reasons = [f"Left out: {n:,}, because {reason}." for reason, n in counts.dropped.items()]
    return " ".join([f"{counts.used:,} of the {counts.read:,} {row_kind} were used.", *reasons])
