"""The public audit: the analyses of a study, each computed when it is first requested."""

from collections import defaultdict
from dataclasses import asdict, dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from capaudit.analyses import (
    agreement,
    bias,
    model_agreement,
    model_scores,
    ranking,
    ratings,
    summary,
)
from capaudit.analyses.analysis import list_analyses
from capaudit.analyses.rater_tables import Tables
from capaudit.errors import InputError
from capaudit.evaluation.audit import AuditContext
from capaudit.evaluation.favouritism import NOT_TESTED, SIGNIFICANT_STATUSES
from capaudit.evaluation.raters import drop_baselines
from capaudit.evaluation.votes import RowCounts
from capaudit.progress import progress
from capaudit.report.findings import Text, describe_row_counts, describe_skipped
from capaudit.report.formatted_table import FormattedTable
from capaudit.report.notes import describe_status
from capaudit.report.serialization import list_defined_rows, serialize_estimate
from capaudit.report.writer import write_result

REVERSAL_KEYS = ("human_winner", "rater_winner", "p_adjusted")


@dataclass(frozen=True, eq=False, repr=False)
class Audit(AuditContext):
    """What `capaudit.audit` returns. Each table has the estimates schema, `label` and `note`.

    Attributes:
        inputs: The files that `save` must not replace.
        require_raters: Whether to raise `InputError` if no rater can be compared with the humans.
    """

    inputs: tuple[object, ...] = ()
    require_raters: bool = True

    def __post_init__(self) -> None:
        if self.require_raters and summary.analyse.get_skip_reason(self):
            reasons = " ".join(dict.fromkeys(self.computed.left_out.values()))
            raise InputError(
                f"There is no rater to compare with the human judgments of {self.study.name}. "
                f"{reasons or 'Give votes or ratings, with references, scores or verdicts.'}"
            )

    @property
    def leaderboard(self) -> pd.DataFrame:
        return ranking.analyse(self)["leaderboard"]

    @property
    def agreement(self) -> pd.DataFrame:
        return drop_baselines(agreement.analyse(self)["agreement"]).reset_index(drop=True)

    @property
    def model_agreement(self) -> pd.DataFrame:
        table = model_agreement.analyse(self)["model_agreement"]
        return drop_baselines(table).reset_index(drop=True)

    @property
    def reversals(self) -> pd.DataFrame:
        return bias.analyse(self)["reversals"]

    @property
    def bias(self) -> pd.DataFrame:
        return bias.analyse(self)["bias"]

    @property
    def mean_abs_bias(self) -> pd.DataFrame:
        return bias.analyse(self)["mean_abs_bias"]

    @property
    def favouritism(self) -> pd.DataFrame:
        return bias.analyse(self)["favouritism"]

    @property
    def rating_correlations(self) -> pd.DataFrame:
        return ratings.analyse(self)["ratings"]

    @property
    def model_scores(self) -> pd.DataFrame:
        return model_scores.analyse(self)["model_scores"]

    @property
    def counts(self) -> dict[str, RowCounts]:
        """The votes and the ratings that were read, used and dropped."""
        counts = {}
        if not agreement.analyse.get_skip_reason(self):
            counts["votes"] = self.outcomes.rows
        elif not ranking.analyse.get_skip_reason(self):
            counts["votes"] = self.human_ranking.rows
        if not ratings.analyse.get_skip_reason(self):
            counts["ratings"] = self.ratings.rows
        return counts

    @property
    def rows(self) -> RowCounts:
        model_count = self.study.model_scores["model"].nunique()
        return next(iter(self.counts.values()), RowCounts(model_count, model_count, {}))

    @property
    def notes(self) -> tuple[str, ...]:
        row_notes = [describe_row_counts(counts, kind) for kind, counts in self.counts.items()]
        return (*row_notes, *self.study.notes, *self.computed.notes)

    @property
    def finding(self) -> str:
        """The answer in a few sentences."""
        # The summary of a study without votes has no table, so the other analyses name the raters.
        results = [summary.analyse(self), *summary.collect_results(self).values()]
        seen_note = next(filter(None, (result.seen_note for result in results)), "")
        return Text("\n".join(filter(None, (results[0].finding, seen_note))))

    def summary(self) -> list[FormattedTable]:
        """Format the main tables."""
        analyses = (summary.analyse, ratings.analyse, model_scores.analyse)
        results = [analysis(self) for analysis in analyses if not analysis.get_skip_reason(self)]
        tables = [result.table(name) for result in results for name in result.visible_specs]
        if not bias.analyse.get_skip_reason(self):
            tables.insert(0, bias.analyse(self).table("reversals"))
        return [table for table in tables if table]

    def save(self, folder: str | PathLike[str]) -> Path:
        """Write the HTML report, with its figures and tables, and return the page's path."""
        from capaudit.report.page import PAGE_NAME, AuditPage

        results, skipped = {}, {}
        for analysis in progress(list_analyses(), "Analysing"):
            if reason := analysis.get_skip_reason(self):
                skipped[analysis.question] = reason
            else:
                results[analysis.question] = analysis(self)
        credit = [f"Data: {self.study.credit}"] if self.study.credit else []
        notes = [*credit, *self.notes, *describe_skipped(self.computed.left_out)]
        title = f"Audit of {self.study.title or self.study.name}"
        page = AuditPage(title, results, skipped, notes, self.to_json())
        return write_result(page, folder, "audit", self.inputs) / PAGE_NAME

    def to_json(self) -> dict[str, Any]:
        """Return the main results. A key is absent where it does not apply or is undefined."""
        metrics = serialize_raters(summary.collect_tables(self))
        for rater, entry in metrics.items():
            entry["label"] = self.labels.get(rater, rater)
        return {
            "signature": self.signature,
            "simulated": self.study.simulated,
            "finding": self.finding.splitlines(),
            "rows": asdict(self.rows),
            "metrics": metrics,
            "left_out": dict(self.computed.left_out),
            "notes": list(self.notes),
        }

    def _repr_html_(self) -> str:
        tables = "".join(table._repr_html_() for table in self.summary())
        return Text(self.finding)._repr_html_() + tables


def serialize_raters(tables: Tables) -> dict[str, dict[str, Any]]:
    """Map the analyses' `tables` to the documented JSON entry of each rater."""
    metrics: dict[str, dict[str, Any]] = defaultdict(dict)

    def insert_estimates(name: str, query: str, *path: str) -> None:
        """Insert each matching row at `path`, whose `{column}` parts are filled from the row."""
        if name not in tables:
            return
        table = drop_baselines(tables[name])
        for row in list_defined_rows(table.query(query) if query else table):
            *parents, key = (part.format_map(row) for part in path)
            node = metrics[row["rater"]]
            for parent in parents:
                node = node.setdefault(parent, {})
            node[key] = serialize_estimate(row)
            if row.get("group") and not parents:
                node.setdefault("groups", {})[key] = row["group"]

    if "reversal_counts" in tables:
        for row in tables["reversal_counts"].to_dict("records"):
            if pd.isna(row["value"]):
                metrics[row["rater"]]["reversals_not_tested"] = describe_status(row)
            else:
                metrics[row["rater"]]["reversals"] = []
        for row in tables["reversals"].to_dict("records"):
            metrics[row["rater"]]["reversals"].append({key: row[key] for key in REVERSAL_KEYS})
    insert_estimates("agreement", "tier == 'all'", "{statistic}")
    insert_estimates("model_agreement", "", "{statistic}")
    insert_estimates("mean_abs_bias", "", "mean_abs_bias")
    insert_estimates("ratings", "aspect == 'overall'", "rating_{statistic}")
    insert_estimates("agreement", "tier != 'all' and statistic == 'agreement'", "tiers", "{tier}")
    insert_estimates("bias", "", "bias", "{model}")
    insert_estimates("ratings", "aspect != 'overall'", "aspects", "{aspect}", "rating_{statistic}")
    if "favouritism" in tables:
        for rater, rows in tables["favouritism"].groupby("rater", sort=False):
            if (rows["status"] == NOT_TESTED).all():
                metrics[rater]["favouritism_not_tested"] = describe_status(rows.iloc[0])
            for status in SIGNIFICANT_STATUSES:
                metrics[rater][status] = rows.loc[rows["status"] == status, "model"].tolist()
    if not metrics:
        insert_estimates("model_scores", "target == target.iloc[0]", "{statistic}")
        insert_estimates("model_scores", "", "targets", "{target}", "{statistic}")
    return dict(metrics)
