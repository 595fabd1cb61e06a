"""Scores of whole models, such as a benchmark's, against a human ranking."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from capaudit.analyses.analysis import define_analysis
from capaudit.analyses.preconditions import check_ranking
from capaudit.evaluation.audit import AuditContext
from capaudit.evaluation.comparison import BootstrapSample, RaterComparison
from capaudit.evaluation.estimates import (
    MIN_MODELS,
    MODEL_UNIT,
    Status,
    concat_estimates,
    select_rows,
    sort_by_score,
)
from capaudit.evaluation.leads import build_group_test, find_lead
from capaudit.evaluation.protocol import Protocol
from capaudit.evaluation.ranking import get_ratings
from capaudit.evaluation.raters import split_by_rater
from capaudit.report.findings import Labels, describe_ranking, format_raters, join_sentences
from capaudit.report.notes import describe_status
from capaudit.report.numbers import HUNDREDTHS
from capaudit.report.result import Result
from capaudit.report.specs import TableSpec
from capaudit.stats.arrays import Mask
from capaudit.stats.correlation import compute_pearson, compute_rank_correlations

if TYPE_CHECKING:
    from capaudit.report.style import NotebookFigure

STATISTICS = ("spearman", "kendall", "pearson")


def correlate_model_scores(
    scores: pd.DataFrame, target: pd.Series, protocol: Protocol
) -> pd.DataFrame:
    """Correlate each rater of `scores` (model, rater, score) with `target`, a value per model.

    Keys: rater, statistic. There are no battles, so the intervals resample the `n` models.
    """
    target = target.dropna().sort_index()
    table = pd.DataFrame(split_by_rater(scores, "model", "score"), index=target.index, dtype=float)

    def bootstrap(rater: str, mask: Mask) -> BootstrapSample:
        x, y = table[rater].to_numpy()[mask], target.to_numpy(float)[mask]
        model_count = len(x)
        if model_count < 3 or np.ptp(x) == 0 or np.ptp(y) == 0:
            status = Status.UNDER_THREE_MODELS if model_count < 3 else Status.CONSTANT_MODEL_SCORES
            columns = {"status": status}
            return BootstrapSample.create_undefined(columns, len(STATISTICS), protocol.rounds)
        random = np.random.default_rng(protocol.seed)
        probabilities = np.full(model_count, 1 / model_count)
        resamples = random.multinomial(model_count, probabilities, protocol.rounds)
        counts = np.vstack([np.ones(model_count), resamples])
        rank_draws = compute_rank_correlations(x[None], y[None], counts)[:, :2]
        draws = np.column_stack([rank_draws, compute_pearson(x, y, counts)])
        flags = {"few_models": model_count < MIN_MODELS}
        return BootstrapSample(draws, model_count, model_count, flags, not flags["few_models"])

    comparison = RaterComparison(table, bootstrap, {"statistic": STATISTICS}, MODEL_UNIT)
    return comparison.estimate_raters()


def correlate_with_targets(audit: AuditContext) -> pd.DataFrame:
    """Apply `correlate_model_scores` to each human judgment, which the key `target` names."""
    scores, protocol = audit.study.model_scores, audit.protocol
    is_human = scores["by_human"].astype(bool)
    tables = {}
    if is_human.any():
        for name, target in split_by_rater(scores[is_human], "model", "score").items():
            tables[name] = correlate_model_scores(scores[~is_human], target, protocol)
    else:
        if order := protocol.human_order:
            target = pd.Series(range(len(order), 0, -1), index=order)
            table = correlate_model_scores(scores, target, protocol)
            tables["Printed human order"] = table[table["statistic"] != "pearson"]
        target = get_ratings(audit.human_ranking.estimate_models())
        tables["Fitted ratings"] = correlate_model_scores(scores, target, protocol)
    combined = concat_estimates(
        sort_by_score(table, "rater", table["value"]).assign(target=name)
        for name, table in tables.items()
    )
    return combined.set_index("target").reset_index()


def plot_correlations(table: pd.DataFrame) -> NotebookFigure:
    from capaudit.plots.dots import plot_dots

    rows = select_rows(table, statistic="spearman")
    axis = "Spearman correlation over models"
    return plot_dots(rows, "rater", axis, panels="target", lines={"": 0})


CAPTION = "Correlation over the models that have both. The 95% intervals resample models."
CORRELATIONS_SPEC = TableSpec("Other scores against this ranking", CAPTION)
SPECS = {
    "model_scores": TableSpec(
        "Scores of whole models against the human ranking",
        CAPTION,
        rows=("target", "rater"),
        plot=plot_correlations,
    )
}


def describe_correlations(table: pd.DataFrame, labels: Labels) -> list[str]:
    """Write a line for each target."""
    lines = []
    for target, rows in select_rows(table, statistic="spearman").groupby("target", sort=False):
        rows = rows[rows["n"] == rows["n"].max()]
        label = labels.get(target, target)
        if not (rows["low"] > 0).any():
            lines.append(f"No score has a significantly positive correlation with “{label}”.")
            continue
        by_rater = rows.set_index("rater")
        lead = find_lead(by_rater["value"].to_dict(), build_group_test(by_rater["group"].to_dict()))
        lines.append(
            f"Against “{label}”, of the scores that cover all {rows['n'].iloc[0]} models, "
            f"{format_raters(rows[:1], labels)} has the highest Spearman correlation, "
            f"{HUNDREDTHS.format_value(rows['value'].iloc[0])}"
            f"{describe_ranking(lead, labels)}"
        )
    return lines or [f"The scores were not compared: {describe_status(table.iloc[0])}."]


def check_model_scores(audit: AuditContext) -> str:
    scores = audit.study.model_scores
    if scores.empty:
        return "there are no scores of whole models"
    return "" if scores["by_human"].any() else check_ranking(audit)


@define_analysis("Do benchmark scores rank the models as humans do?", 55, check_model_scores)
def analyse(audit: AuditContext) -> Result:
    table = correlate_with_targets(audit)
    finding = join_sentences(*describe_correlations(table, audit.labels), separator="\n")
    return Result(finding, {"model_scores": table}, SPECS)
