"""The CapArena-Auto leaderboard, published or local, and its correlation with the human ranking."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from capaudit.analyses.model_scores import correlate_model_scores
from capaudit.evaluation.protocol import resolve_protocol
from capaudit.evaluation.ranking import estimate_leaderboard, get_ratings
from capaudit.judge.auto.leaderboard import build_auto_leaderboard
from capaudit.judge.auto.runs import read_runs
from capaudit.plots.dots import plot_dots
from capaudit.report.formatted_table import Cell
from capaudit.report.numbers import HUNDREDTHS, TENTHS, WHOLE
from capaudit.report.result import Result
from capaudit.report.specs import FigureSpec, TableSpec, format_column
from capaudit.report.style import (
    GREY,
    PAGE_WIDTH,
    PALETTE,
    NotebookFigure,
    apply_style,
    create_figure,
)
from capaudit.studies.registry import load_study

HEADINGS = {
    "score_avg": "Score",
    "score_gpt": "vs GPT-4o",
    "score_cog": "vs CogVLM2",
    "score_cpm": "vs MiniCPM",
    "length_avg": "Length",
    "sum": "Sum",
    "length_controlled": "At equal length",
    "rank": "Rank",
}
SCORE = "100 × (wins − losses) / battles, averaged over the baselines"


def format_board_cell(row: Mapping[str, Any]) -> Cell:
    """Format a cell of a leaderboard. Only the columns that summarize a run show an interval."""
    statistic = row["statistic"]
    text = (WHOLE if statistic in ("sum", "rank") else HUNDREDTHS).format_value(row["value"])
    if statistic == "rank":
        return Cell(text, WHOLE.format_interval(row))
    has_interval = statistic in ("score_avg", "length_controlled")
    return Cell(text, TENTHS.format_interval(row) if has_interval else "")


def plot_published_scores(table: pd.DataFrame) -> NotebookFigure:
    """Plot each model's average score, beside its score against each baseline."""
    scores = table[table["statistic"] != "length_avg"]
    scores = scores.assign(against=scores["statistic"].replace(HEADINGS))
    return plot_dots(scores, "model", "Wins minus losses, per 100 battles", panels="against")


@apply_style
def plot_human_ratings(table: pd.DataFrame) -> NotebookFigure:
    """Plot a panel for each rater of `model, rater, score, human_rating`."""
    panels = table.groupby(format_column(table, "rater"), sort=False)
    figure, grid = create_figure(PAGE_WIDTH, 2.3, ncols=len(panels), sharey=True, squeeze=False)
    for axes, (label, rows) in zip(grid[0], panels, strict=True):
        axes.plot(rows["score"], rows["human_rating"], "o", color=PALETTE[0])
        axes.set_xlabel(label)
        axes.grid()
        outlier_index = (rows["score"].rank() - rows["human_rating"].rank()).abs().idxmax()
        model, x, y = rows.loc[outlier_index, ["model", "score", "human_rating"]]
        side = "right" if x > rows["score"].mean() else "left"
        # The best models crowd together, so only the very best has room above it.
        y_offset = 4 if y == rows["human_rating"].max() else -34
        axes.annotate(
            model,
            (x, y),
            (0, y_offset),
            textcoords="offset points",
            ha=side,
            size=6,
            color=GREY,
            arrowprops={"arrowstyle": "-", "color": GREY, "linewidth": 0.5},
        )
        axes.margins(y=0.1)
    grid[0, 0].set_ylabel("Human rating")
    return figure


def plot_runs(table: pd.DataFrame) -> NotebookFigure:
    """Plot scores with and without length control, in a panel for each judge and test set."""
    scores = table[table["statistic"].isin(["score_avg", "length_controlled"])]
    state_suffix = (" (" + scores["state"] + ")").where(scores["state"] != "finished", "")
    scores = scores.assign(
        run=scores["model"] + state_suffix,
        board=scores["judge"] + ", test set " + scores["test_set"],
        kind=scores["statistic"].replace(HEADINGS),
    )
    label = "Wins minus losses, per 100 battles"
    return plot_dots(scores, "run", label, panels="board", series="kind")


PUBLISHED = TableSpec(
    "The published CapArena-Auto leaderboard",
    f"As printed by Cheng et al. (2025), not recomputed. A score is {SCORE}; a baseline scores 0 "
    "against itself. Length is the mean number of words.",
    rows=("model",),
    headings=HEADINGS,
    format_cell=format_board_cell,
    plot=plot_published_scores,
)
AGREEMENT = TableSpec(
    "CapArena-Auto and length alone against the human ranking",
    "Correlation with the human ratings over the models in both the published Auto leaderboard "
    "and the human arena. The 95% intervals resample models.",
)
HUMAN_RATINGS = FigureSpec(
    "CapArena-Auto and length alone against the human ranking",
    "Each dot is a model: its published Auto score (left) and mean caption length (right), "
    "against its rating from the human battles. The model whose ranks differ most is labelled.",
    plot=plot_human_ratings,
)
RUNS = TableSpec(
    "Local CapArena-Auto runs",
    f"A score is {SCORE}. Intervals are 95% and resample images. Runs are ranked only among "
    "those with the same judge and test set.",
    rows=("judge", "test_set", "model", "state"),
    headings=HEADINGS,
    format_cell=format_board_cell,
    plot=plot_runs,
)


def build_run_spec(judge: str, test_set: str) -> TableSpec:
    """Build the spec of the runs that share `judge` and `test_set`."""
    return replace(RUNS, title=f"Judge {judge}, test set {test_set}", rows=("model", "state"))


def describe_agreement(agreement: pd.DataFrame) -> str:
    """Describe whether the benchmark or length correlates better with the human ranking."""
    spearman = agreement[agreement["statistic"] == "spearman"].set_index("rater")
    auto, length = spearman.loc["caparena-auto"], spearman.loc["mean-length"]
    shares_group = set(auto["group"]) & set(length["group"])
    significance = "not significant" if shares_group else "significant"
    return (
        f"Over {auto['n']} models, CapArena-Auto agrees with the human ranking at Spearman "
        f"{HUNDREDTHS.format_estimate(auto)}, and length alone at "
        f"{HUNDREDTHS.format_estimate(length)}. That difference is {significance} (paired test)."
    )


def analyse_auto(runs: Iterable[Path] = ()) -> Result:
    """Analyse the published leaderboard and `runs`: `capaudit auto run` files or directories."""
    study = load_study("caparena-published")
    protocol = resolve_protocol("default", study)
    human_ratings = get_ratings(estimate_leaderboard(study.battles, protocol)).rename(
        "human_rating"
    )
    auto = study.model_scores.query("rater in ['caparena-auto', 'mean-length']")
    tables = {
        "auto_published": study.quoted["auto"].melt("model", var_name="statistic"),
        "auto_against_people": auto.join(human_ratings, on="model", how="inner").drop(
            columns="by_human"
        ),
        "auto_agreement": correlate_model_scores(auto, human_ratings, protocol),
    }
    if runs := list(runs):
        tables["auto_runs"] = build_auto_leaderboard(read_runs(runs))
    specs = {
        "auto_published": PUBLISHED,
        "auto_against_people": HUMAN_RATINGS,
        "auto_agreement": AGREEMENT,
        "auto_runs": RUNS,
    }
    return Result(describe_agreement(tables["auto_agreement"]), tables, specs, labels=study.labels)
