"""The order of raters in tables, and the phrases that state what a rater was measured on."""

from collections.abc import Mapping

import pandas as pd

from capaudit.evaluation.estimates import sort_by_score
from capaudit.evaluation.leads import Lead, LeadStatus
from capaudit.evaluation.raters import BASELINES, drop_baselines
from capaudit.report.notes import list_notes

Tables = Mapping[str, pd.DataFrame]


def sort_raters(
    table: pd.DataFrame, partial_raters: tuple[str, ...], sign: int = 1
) -> pd.DataFrame:
    """Sort by `sign` times each rater's first value, baselines last, and add the flag `partial`."""
    is_baseline = table["rater"].isin(BASELINES)
    table = sort_by_score(table, "rater", sign * table["value"].mask(is_baseline))
    return table.assign(partial=table["rater"].isin(partial_raters)).reset_index(drop=True)


def get_rater_row(rows: pd.DataFrame, rater: str) -> pd.Series:
    """Return the first of `rows` that belongs to `rater`."""
    return rows[rows["rater"] == rater].iloc[0]


def describe_scope(rows: pd.DataFrame, lead: Lead, row_kind: str = "battles") -> str:
    """Describe how `rows` were compared for `lead`; empty if all raters have the same rows."""
    if len(rows) < 2 or not rows["partial"].any():
        return ""
    if lead.status is LeadStatus.NOT_TESTED:
        return f", with each rater on its own {row_kind}"
    return f" in pairwise comparisons on shared {row_kind}"


def explain_no_estimate(table: pd.DataFrame) -> str:
    """Explain why no rater in `table` has a value."""
    return "; ".join(list_notes(drop_baselines(table).to_dict("records")[0]))
