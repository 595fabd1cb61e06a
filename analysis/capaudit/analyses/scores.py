"""The metrics' scores, before any comparison with human judgments."""

from typing import TYPE_CHECKING

import pandas as pd

from capaudit.analyses.analysis import define_analysis
from capaudit.analyses.preconditions import check_scores
from capaudit.evaluation.audit import AuditContext
from capaudit.evaluation.estimates import select_rows
from capaudit.evaluation.protocol import Protocol
from capaudit.evaluation.raters import find_excluded_captions
from capaudit.report.findings import Labels, format_names
from capaudit.report.numbers import HUNDREDTHS, NumberFormat
from capaudit.report.result import Result
from capaudit.report.specs import FigureSpec, TableSpec
from capaudit.study import Study

if TYPE_CHECKING:
    from capaudit.report.style import NotebookFigure

MAX_COLUMNS = 8


def compute_mean_scores(study: Study, scores: pd.DataFrame) -> pd.DataFrame:
    """Average the scores of each model's captions. Columns: rater, model, value, n.

    Human captions that are among their own references are left out.
    """
    for caption_ids in find_excluded_captions(study, Protocol(exclude_humans="leaked")).values():
        scores = scores[~scores["caption_id"].isin(caption_ids)]
    models = study.captions.set_index("caption_id")["model"].fillna("All captions")
    scores = scores.assign(model=scores["caption_id"].map(models))
    groups = scores.groupby(["rater", "model"], sort=False)
    return groups["score"].agg(value="mean", n="count").reset_index()


def correlate_scores(scores: pd.DataFrame) -> pd.DataFrame:
    """Compute Spearman's correlation on shared captions. Columns: rater, other, value."""
    wide = scores.pivot(index="caption_id", columns="rater", values="score")
    matrix = wide[scores["rater"].unique()].corr("spearman").rename_axis(columns="other")
    return matrix.stack().rename("value").reset_index()


def plot_similarity(table: pd.DataFrame) -> NotebookFigure:
    from capaudit.plots.heatmap import plot_heatmap

    table = table.assign(other=table["other"].map(dict(table[["rater", "label"]].to_numpy())))
    legend = "Spearman correlation, ×100"
    return plot_heatmap(table, "rater", "other", legend, NumberFormat(0, 100), centre=0)


SIMILARITY_SPEC = FigureSpec(
    "How alike the metrics are",
    "Spearman correlation between the metrics' scores of the same captions, ×100.",
    plot=plot_similarity,
    figure_in_report=False,
)


def _describe_pair(row: pd.Series, labels: Labels) -> str:
    names = format_names(row[["rater", "other"]], labels)
    return f"{names} (Spearman {HUNDREDTHS.format_value(row['value'])})"


@define_analysis("What do the metrics say?", 90, check_scores)
def analyse(audit: AuditContext) -> Result:
    means = compute_mean_scores(audit.study, audit.scores)
    fits_across = means["model"].nunique() <= MAX_COLUMNS
    means_spec = TableSpec(
        "Mean scores",
        "Each metric's mean over each model's captions, on the metric's own scale. Human "
        "captions that are among their own references are left out.",
        rows=("rater",) if fits_across else ("model",),
        columns="model" if fits_across else "rater",
    )
    specs = {"mean_scores": means_spec, "similarity": SIMILARITY_SPEC}
    similarity = correlate_scores(audit.scores)
    pairs = select_rows(similarity[similarity["rater"] < similarity["other"]]).sort_values("value")
    if len(pairs) < 2:
        finding = "There are too few metrics to say which are most alike."
        return Result(finding, {"mean_scores": means}, specs)
    finding = (
        f"The most alike are {_describe_pair(pairs.iloc[-1], audit.labels)}, "
        f"and the least alike {_describe_pair(pairs.iloc[0], audit.labels)}."
    )
    return Result(finding, {"mean_scores": means, "similarity": similarity}, specs)
