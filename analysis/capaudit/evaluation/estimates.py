"""The schema of every table of estimates.

A table has its key columns, then `value, low, high, n, cluster_count, coverage, status`, then its
own columns and flags. A table of tests adds `p`, `p_adjusted` and `different`.
"""

from collections.abc import Iterable, Mapping, Sequence
from enum import StrEnum, auto
from typing import Any

import numpy as np
import pandas as pd

from capaudit.stats.arrays import Codes, Floats
from capaudit.stats.intervals import ALPHA, Estimate

ESTIMATE = ("value", "low", "high")
ESTIMATE_COLUMNS = (*ESTIMATE, "n", "cluster_count", "coverage", "status")
TEST_COLUMNS = ("p", "p_adjusted")
MIN_CLUSTERS = 30
MIN_MODELS = 8
# Where models are resampled, MIN_MODELS applies in place of MIN_CLUSTERS.
MODEL_UNIT = "model"

# Boolean columns. A table has those that its estimator can set.
FLAGS = (
    "few_clusters",  # `cluster_count` is below MIN_CLUSTERS, so a paired test has no p-value
    "few_models",  # `n` is below MIN_MODELS, so raters are not tested against each other
    "fixed_models",  # the interval does not generalize to other models
    "exceeds_resamples",  # the interval's upper end is above every resample
    "always_ties",  # every outcome of the rater is a tie
    "provisional",  # the model has too few battles to count in other models' ranks
    "depends_on_prior",  # the model's rating is finite only because of the prior
    "pooled_noise",  # the favouritism test assumed equal noise for all models
    "half_named",  # the favouritism test names half of the models or more
    "is_best",  # significantly better than every other rater; see `leads`
)

# Column name to a scalar or to one value per row.
Block = Mapping[str, Any]


class Status(StrEnum):
    """Why a value or a p-value is missing. `report.notes` has the text for each member."""

    OK = auto()
    NO_MODELS = auto()
    DISCONNECTED = auto()
    NO_OUTCOMES = auto()
    NO_SCORES = auto()
    NO_OVERLAP = auto()
    NO_USABLE_BATTLES = auto()
    NO_HUMAN_VOTES = auto()
    NO_REPEATED_VOTES = auto()
    NO_REPEATED_RATINGS = auto()
    NO_DECISIVE_BATTLES = auto()
    EMPTY_TIER = auto()
    CONSTANT_RATINGS = auto()
    CONSTANT_SCORES = auto()
    CONSTANT_MODEL_SCORES = auto()
    CONSTANT_HUMAN_RANKING = auto()
    CONSTANT_RATER_RANKING = auto()
    CONSTANT_REMAINING_RANKING = auto()
    CONSTANT_WITHIN_MODELS = auto()
    UNDER_THREE_MODELS = auto()
    UNDER_FOUR_MODELS = auto()
    CONSTANT_FEATURE = auto()
    COLLINEAR_FEATURE = auto()
    RARE_FEATURE = auto()
    ORDER_INVARIANT = auto()
    ZERO_DIFFERENCE = auto()
    NO_TESTABLE_PAIRS = auto()
    # The favouritism test's reasons for naming no model.
    FEW_TESTABLE_MODELS = auto()
    FEW_MODEL_CLUSTERS = auto()
    UNCORRELATED = auto()
    WITHIN_NOISE = auto()
    ABOVE_NOISE_UNDERRATED = auto()
    BELOW_NOISE_OVERRATED = auto()


def to_columns(bounds: Estimate) -> dict[str, Any]:
    """Convert a value and its interval to the columns `value`, `low` and `high`."""
    return {"value": bounds.value, "low": bounds.low, "high": bounds.high}


def stack_blocks(blocks: Iterable[Block], *columns: str) -> pd.DataFrame:
    """Stack `blocks` into a table of `columns`. Scalars are repeated; absent columns are NaN."""
    cells: dict[str, list[Any]] = {column: [] for column in columns}
    for block in blocks:
        arrays = [np.atleast_1d(block.get(column, np.nan)) for column in columns]
        for column, values in zip(columns, np.broadcast_arrays(*arrays), strict=True):
            cells[column] += values.tolist()
    return pd.DataFrame(cells)


def build_estimates(
    blocks: Iterable[Block], keys: Sequence[str], cluster_unit: str, extra: Sequence[str] = ()
) -> pd.DataFrame:
    """Stack `blocks` into the estimates schema, and derive the flag `few_clusters`.

    Args:
        blocks: By default `status` is ok, `coverage` is 1 and a flag is false.
        keys: The columns that identify a row.
        cluster_unit: What `cluster_count` counts, such as `image`.
        extra: Columns to create even if no block has them.
    """
    blocks = list(blocks)
    block_columns = [column for block in blocks for column in block]
    columns = dict.fromkeys([*keys, *ESTIMATE_COLUMNS, *extra, *block_columns])
    defaults = {"status": Status.OK, "coverage": 1.0, "detail": "", **dict.fromkeys(FLAGS, False)}
    table = stack_blocks(({**defaults, **block} for block in blocks), *columns)
    applies = (table["status"] == Status.OK) & (cluster_unit != MODEL_UNIT)
    table["few_clusters"] = applies & (table["cluster_count"] < MIN_CLUSTERS)
    table["cluster_unit"] = cluster_unit
    return table


def mask_few_clusters(p_values: Floats, cluster_count: Codes | int) -> Floats:
    """Replace `p_values` by NaN, which means not tested, below `MIN_CLUSTERS` clusters."""
    return np.where(np.less(cluster_count, MIN_CLUSTERS), np.nan, p_values)


def mark_different(tests: pd.DataFrame) -> pd.DataFrame:
    """Add the column `different`: whether `p_adjusted` is below the significance level."""
    return tests.assign(different=tests["p_adjusted"] < ALPHA)


def concat_estimates(tables: Iterable[pd.DataFrame]) -> pd.DataFrame:
    """Concatenate `tables`. A flag that one of them lacks is false in its rows."""
    table = pd.concat(tables, ignore_index=True)
    return table.assign(**{flag: table[flag].eq(True) for flag in FLAGS if flag in table})


def select_rows(table: pd.DataFrame, **keys: object) -> pd.DataFrame:
    """Select the rows that match `keys` and have a `value`."""
    for column, value in keys.items():
        table = table[table[column] == value]
    return table.dropna(subset="value")


def sort_by_score(table: pd.DataFrame, key: str, scores: pd.Series) -> pd.DataFrame:
    """Sort the rows by the first of `scores` for each value of `key`, highest first."""
    key_scores = scores.groupby(table[key], sort=False).first().round(9)
    ranks = key_scores.rank(method="first", ascending=False, na_option="bottom")
    return table.sort_values(key, key=lambda names: names.map(ranks), kind="stable")
