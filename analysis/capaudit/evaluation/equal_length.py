"""Differences between models when both captions of each image are truncated to the shorter."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from capaudit.evaluation.model_comparison import (
    SharedCaptions,
    bootstrap_corpus_scores,
    build_difference_interval,
)
from capaudit.evaluation.protocol import Protocol
from capaudit.metrics.base import Scores
from capaudit.metrics.language import is_cjk, should_split_characters, split_characters
from capaudit.stats.arrays import Codes, Floats
from capaudit.stats.intervals import TOLERANCE, compute_standard_error

# Scores a table of captions with the named metrics. A metric that does not apply is absent.
ScoreFunction = Callable[[pd.DataFrame, Sequence[str]], Mapping[str, Scores]]

EQUAL_LENGTH_COLUMNS = ("equal_length_value", "equal_length_low", "equal_length_high")
PAIR_KEYS = ["group", "model_a", "model_b"]
# A smaller difference in mean length, relative to the longer captions, explains no lead.
MIN_LENGTH_DIFFERENCE = 0.05
# Length explains a lead of which less than this share remains, even if that is significant.
MIN_REMAINING_SHARE = 0.25
# In each group. Every pair costs up to two models' scoring and resampling.
MAX_RESCORED_PAIRS = 100


@dataclass(frozen=True)
class _TruncatedSide:
    """One model's captions in one pair: their `rows`, images and truncated `lengths`."""

    rows: Codes
    image_indices: Codes
    lengths: Codes


def add_equal_length_differences(
    tests: pd.DataFrame,
    ranks: pd.Series,
    captions: pd.DataFrame,
    groups: Mapping[str, SharedCaptions],
    score: ScoreFunction,
    protocol: Protocol,
) -> pd.DataFrame:
    """Add `EQUAL_LENGTH_COLUMNS` and `length_could_explain` to `tests`.

    A significant difference is rescored if the models' mean lengths differ. Length could explain
    it if, at equal length, its interval reaches zero or under `MIN_REMAINING_SHARE` of it remains.
    The flag is NA if it could not be rescored.

    Args:
        tests: The paired tests of `estimate_models`.
        ranks: Each model's rank, by group, metric and model. Better ranks are rescored first.
        captions: The scored rows, with `length` in words.
    """
    is_candidate = tests["different"] & (tests["metric"] != "length")
    is_candidate &= _find_unequal_lengths(tests, captions["length"].to_numpy(float), groups)
    selected = _select_best_ranked(tests[is_candidate], ranks)
    estimates = pd.DataFrame(np.nan, tests.index, list(EQUAL_LENGTH_COLUMNS))
    if len(selected):
        estimates.loc[selected.index] = _estimate_differences(
            selected, captions, groups, score, protocol
        )
    value, low, high = (estimates[column] for column in EQUAL_LENGTH_COLUMNS)
    nearest_bound = low.where(tests["value"] > 0, -high)
    is_reduced = value / tests["value"] < MIN_REMAINING_SHARE
    is_explained = ((nearest_bound <= TOLERANCE) | is_reduced).astype("boolean")
    is_explained[is_candidate & value.isna()] = pd.NA
    return tests.join(estimates).assign(length_could_explain=is_explained)


def truncate_text(text: str, length: int, by_character: bool) -> str:
    """Keep the first `length` words of `text`, counted as the metric `length` counts them."""
    if by_character and is_cjk(text):
        units = split_characters(text)
        prefix = "".join(f"{unit} " if unit.isascii() else unit for unit in units[:length])
    else:
        units = text.split()
        prefix = " ".join(units[:length])
    return text if len(units) <= length else prefix


def _find_unequal_lengths(
    tests: pd.DataFrame, lengths: Floats, groups: Mapping[str, SharedCaptions]
) -> pd.Series:
    means = {group: shared.compute_model_means(lengths) for group, shared in groups.items()}
    first, second = (
        np.array([means[group][model] for group, model in tests[["group", side]].to_numpy()])
        for side in ("model_a", "model_b")
    )
    is_unequal = np.abs(first - second) > MIN_LENGTH_DIFFERENCE * np.maximum(first, second)
    return pd.Series(is_unequal, tests.index)


def _select_best_ranked(candidates: pd.DataFrame, ranks: pd.Series) -> pd.DataFrame:
    """Select the rows of each group's `MAX_RESCORED_PAIRS` pairs with the lowest sum of ranks."""
    rank_sums = np.zeros(len(candidates))
    for side in ("model_a", "model_b"):
        keys = pd.MultiIndex.from_frame(candidates[["group", "metric", side]])
        rank_sums += ranks.reindex(keys).to_numpy()
    ordered = candidates.iloc[np.argsort(rank_sums, kind="stable")]
    pairs = ordered[PAIR_KEYS].drop_duplicates().groupby("group").head(MAX_RESCORED_PAIRS)
    pair_keys = pd.MultiIndex.from_frame(candidates[PAIR_KEYS])
    return candidates[pair_keys.isin(pd.MultiIndex.from_frame(pairs))]


def _estimate_differences(
    tests: pd.DataFrame,
    captions: pd.DataFrame,
    groups: Mapping[str, SharedCaptions],
    score: ScoreFunction,
    protocol: Protocol,
) -> Floats:
    """Estimate the value and the interval at equal length of each row of `tests`."""
    lengths = captions["length"].to_numpy(np.intp)
    pairs = tests.groupby(PAIR_KEYS, sort=False)
    sides = []
    for group, *models in tests[PAIR_KEYS].drop_duplicates().to_numpy():
        sides += _truncate_pair(groups[group], models, lengths)
    truncated, side_rows = _build_truncated_captions(captions, sides)
    scores = score(truncated, list(tests["metric"].unique()))

    pair_indices = pairs.ngroup().to_numpy()
    estimates = np.full((len(tests), len(EQUAL_LENGTH_COLUMNS)), np.nan)
    for (group, metric), indices in tests.groupby(["group", "metric"]).indices.items():
        if metric not in scores:
            continue
        side_indices = (2 * pair_indices[indices, None] + [0, 1]).ravel()
        rows = [side_rows[index] for index in side_indices]
        image_indices = [sides[index].image_indices for index in side_indices]
        draws = bootstrap_corpus_scores(scores[metric], rows, image_indices, protocol)
        differences = draws[:, ::2] - draws[:, 1::2]
        error = compute_standard_error(differences)
        interval = build_difference_interval(differences[0], error, groups[group].image_count)
        estimates[indices] = np.column_stack(list(interval.values()))
    return estimates


def _truncate_pair(
    shared: SharedCaptions, models: Sequence[str], lengths: Codes
) -> list[_TruncatedSide]:
    """Limit both `models`' captions of each image to the length of the shortest."""
    model_rows = [shared.rows[model] for model in models]
    limits = np.full(shared.image_count, lengths.max())
    for rows in model_rows:
        np.minimum.at(limits, shared.image_indices[rows], lengths[rows])
    return [
        _TruncatedSide(rows, shared.image_indices[rows], limits[shared.image_indices[rows]])
        for rows in model_rows
    ]


def _build_truncated_captions(
    captions: pd.DataFrame, sides: Sequence[_TruncatedSide]
) -> tuple[pd.DataFrame, list[Codes]]:
    """Return the distinct truncated captions of `sides`, and each side's rows among them."""
    full_lengths = captions["length"].to_numpy(np.intp)
    rows = np.concatenate([side.rows for side in sides])
    lengths = np.concatenate([side.lengths for side in sides])
    # CIDEr's frequencies stay the same only if every image is scored.
    is_covered = captions["image"].isin(captions["image"].iloc[np.unique(rows)])
    extra_rows = np.flatnonzero(~is_covered & ~captions["image"].duplicated())
    shape = (len(captions), full_lengths.max() + 1)
    keys = np.ravel_multi_index(
        (np.append(rows, extra_rows), np.append(lengths, full_lengths[extra_rows])), shape
    )
    distinct_keys, key_indices = np.unique(keys, return_inverse=True)
    distinct_rows, distinct_lengths = np.unravel_index(distinct_keys, shape)

    by_character = should_split_characters(captions["caption"].tolist())
    truncated = captions.iloc[distinct_rows].reset_index(drop=True)
    texts = [
        truncate_text(text, length, by_character)
        for text, length in zip(truncated["caption"].tolist(), distinct_lengths, strict=True)
    ]
    offsets = np.cumsum([len(side.rows) for side in sides])
    return truncated.assign(caption=texts), list(np.split(key_indices, offsets)[:-1])
