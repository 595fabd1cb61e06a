"""The tables of the CapArena paper (Cheng et al. 2025), and a study reconstructed from them."""

from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd

from capaudit.filesystem import get_packaged_path
from capaudit.overwrite import compute_checksum
from capaudit.study import Study
from capaudit.tables.build import build_study

CREDIT = "Cheng et al. 2025, CapArena (ACL Findings; arXiv 2503.12329)"
TABLES = (
    *("fig3_battle_counts", "fig3_win_rates", "table2_metrics", "table3_benchmarks"),
    *("caparena_auto_leaderboard", "general_benchmarks"),
)


def _get_table_path(name: str) -> Path:
    return get_packaged_path(f"data/published/{name}.csv")


def read_published_table(name: str) -> pd.DataFrame:
    """Read the table data/published/`name`.csv."""
    return pd.read_csv(_get_table_path(name))


def read_battle_counts() -> pd.DataFrame:
    """Read Figure 3's square table of battle counts, in the paper's human order."""
    return read_published_table("fig3_battle_counts").set_index("model")


def read_human_order() -> tuple[str, ...]:
    """Read the paper's human ranking, best first."""
    return tuple(read_battle_counts().index)


def build_published() -> Study:
    """Build a study whose battles have the published counts and win rates."""
    auto = read_published_table("caparena_auto_leaderboard")
    auto_scores = auto.rename(columns={"score_avg": "caparena-auto", "length_avg": "mean-length"})
    benchmark_scores = read_published_table("general_benchmarks").rename(
        columns={"benchmark": "rater"}
    )
    model_scores = pd.concat(
        [
            auto_scores.melt("model", ["caparena-auto", "mean-length"], "rater", "score"),
            benchmark_scores,
        ],
        join="inner",
        ignore_index=True,
    )
    labels = {
        "caparena-auto": "CapArena-Auto (imported)",
        "mean-length": "Mean length (imported)",
        "mmmu": "MMMU (imported)",
        "pope": "POPE (imported)",
    }
    return build_study(
        "caparena-published",
        battles=_reconstruct_battles(),
        title="CapArena as printed",
        credit=CREDIT,
        model_scores=model_scores.assign(by_human=False),
        unit="row",
        checksums={path.name: compute_checksum(path) for path in map(_get_table_path, TABLES)},
        labels=labels,
        quoted={
            "metrics": read_published_table("table2_metrics"),
            "benchmarks": read_published_table("table3_benchmarks"),
            "auto": auto,
        },
        protocol={"human_order": read_human_order()},
        notes=(
            "The battles are rebuilt from Figure 3's counts and two-decimal win rates. They have "
            "no images or captions, so each is its own resampling unit.",
            "Tie counts are unpublished. A pair has one tie here where half a win suits "
            "its printed rate, so the share of ties means nothing, and intervals are a little "
            "wider than the real ties would make them.",
            "The MMMU and POPE scores are not the paper's. They come from public leaderboards "
            "and reports, which lack some of the models.",
        ),
    )


def _reconstruct_battles() -> pd.DataFrame:
    battle_counts = read_battle_counts()
    win_rates = read_published_table("fig3_win_rates").set_index("model")
    rounding_errors = dict.fromkeys(battle_counts.index, 0.0)
    rows = []
    for first, second in combinations(battle_counts.index, 2):
        battle_count = int(battle_counts.at[first, second])
        win_rate = win_rates.at[first, second]
        # Several win totals may round to this rate. Choose the one that best cancels the
        # accumulated rounding error, since a rating depends only on a model's total wins.
        totals = np.arange(2 * battle_count + 1) / 2
        candidates = totals[abs(totals / battle_count - win_rate) < 0.00501]
        expected_wins = battle_count * win_rate
        target_wins = expected_wins - (rounding_errors[first] - rounding_errors[second]) / 2
        total_wins = candidates[abs(candidates - target_wins).argmin()]
        rounding_errors[first] += total_wins - expected_wins
        rounding_errors[second] -= total_wins - expected_wins

        win_count, tie_count = divmod(int(2 * total_wins), 2)
        loss_count = battle_count - win_count - tie_count
        winners = [first] * win_count + ["tie"] * tie_count + [second] * loss_count
        for index, winner in enumerate(winners):
            # Sides are unpublished. They alternate, or strength would look like position bias.
            rows.append((first, second, winner) if index % 2 else (second, first, winner))
    return pd.DataFrame(rows, columns=["model_a", "model_b", "winner"])
