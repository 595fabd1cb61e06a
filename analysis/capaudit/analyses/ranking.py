"""The human ranking of the models, which every rater is compared with."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from capaudit.analyses.analysis import define_analysis
from capaudit.analyses.preconditions import check_ranking
from capaudit.evaluation.audit import AuditContext
from capaudit.evaluation.estimates import select_rows
from capaudit.evaluation.leads import find_lead
from capaudit.evaluation.outcomes import OutcomeMatrix
from capaudit.evaluation.ranking import get_ratings
from capaudit.evaluation.raters import HUMAN
from capaudit.report.findings import describe_ranking
from capaudit.report.numbers import WHOLE, NumberFormat
from capaudit.report.result import Result
from capaudit.report.specs import FigureSpec, TableSpec

if TYPE_CHECKING:
    from capaudit.report.style import NotebookFigure


def summarize_tiers(outcomes: OutcomeMatrix) -> pd.DataFrame:
    """Count each tier's pairs and votes, with its range of rating gaps. Keys: tier, statistic."""
    pairings = outcomes.get_pairings()
    gaps = pairings.compute_rating_gaps(outcomes.get_column(HUMAN))
    votes = outcomes.votes.iloc[pairings.rows].assign(gap=gaps)
    pairs = votes.groupby(["tier", "model_a", "model_b"])["gap"].agg(["first", "size"])
    wide = pairs.groupby("tier").agg(
        pairs=("size", "size"),
        votes=("size", "sum"),
        smallest_gap=("first", "min"),
        largest_gap=("first", "max"),
    )
    wide = wide.reindex(outcomes.tiers).dropna().rename_axis("tier")
    return wide.reset_index().melt("tier", var_name="statistic")


def plot_ratings(board: pd.DataFrame) -> NotebookFigure:
    from capaudit.plots.dots import plot_dots

    return plot_dots(select_rows(board, statistic="rating"), "model", "Rating")


def plot_win_rates(table: pd.DataFrame) -> NotebookFigure:
    from capaudit.plots.heatmap import plot_heatmap

    legend = "Win rate of the row, %"
    return plot_heatmap(table, "model", "opponent", legend, NumberFormat(0, 100), centre=0.5)


LEADERBOARD = TableSpec(
    "The human ranking",
    "Ratings have a mean of 1,000, and 400 points mean odds of ten to one. A win rate counts a "
    "tie as half. Intervals are 95%.",
    rows=("model",),
    plot=plot_ratings,
)
SPECS = {
    "leaderboard": LEADERBOARD,
    "win_rates": FigureSpec(
        "Win rates of each pair",
        "How often the row beats the column, with a tie as half. Grey pairs never met.",
        plot=plot_win_rates,
        figure_in_report=False,
    ),
    "tiers": TableSpec(
        "Difficulty tiers",
        "The pairs of models in each tier, and the gaps between their ratings.",
        rows=("tier",),
        unit=WHOLE,
    ),
}


def describe_leaderboard(board: pd.DataFrame) -> str:
    """Describe the first model. A rival is a model whose rank interval includes 1."""
    rank_rows = select_rows(board, statistic="rank").set_index("model")

    def is_different(leader: str, other: str) -> bool | None:
        if rank_rows.loc[leader, "few_clusters"]:
            return None
        return bool(rank_rows.loc[other, "low"] > 1)

    lead = find_lead(get_ratings(board).round(6).to_dict(), is_different)
    return f"Humans rank {lead.leader} first{describe_ranking(lead, {})}"


@define_analysis("How do humans rank the models?", 20, check_ranking)
def analyse(audit: AuditContext) -> Result:
    board = audit.human_ranking.estimate_models()
    pairs = audit.human_ranking.tabulate_pairs()
    get_positions = pd.Index(board["model"].unique()).get_indexer
    pairs = pairs.iloc[
        np.lexsort([get_positions(pairs["opponent"]), get_positions(pairs["model"])])
    ]
    tables = {
        "leaderboard": board,
        "battle_counts": select_rows(pairs, statistic="battles"),
        "win_rates": select_rows(pairs, statistic="win_rate"),
        "gaps": audit.human_ranking.estimate_differences().query("model < opponent"),
        "tiers": summarize_tiers(audit.human_outcomes),
    }
    return Result(describe_leaderboard(board), tables, SPECS)
