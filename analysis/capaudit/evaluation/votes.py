"""Human votes in a canonical form, so that no result depends on the order of rows or sides."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from capaudit.evaluation.protocol import Protocol
from capaudit.stats.arrays import Codes, Floats, Mask

OUTCOMES = {"a": 1.0, "b": 0.0, "tie": 0.5, "both_bad": 0.5}
SIDE_PREFIXES = ("model", "id", "caption")
OPTIONAL_COLUMNS = ("image", "model_a", "model_b", "caption_a", "caption_b", "tier", "probability")
SKIPPED = "the voter skipped the battle"


@dataclass(frozen=True)
class RowCounts:
    """The input's rows: `read` is `used` plus the sum of `dropped`, which is keyed by reason."""

    read: int
    used: int
    dropped: dict[str, int]

    def format_reasons(self) -> str:
        return "; ".join(f"{reason}: {count:,}" for reason, count in self.dropped.items())


def filter_rows(
    row_count: int, reasons: Mapping[str, Mask], already_dropped: Mapping[str, int] | None = None
) -> tuple[Mask, RowCounts]:
    """Return the mask of the rows that no reason applies to, and the counts.

    A dropped row is counted under its first reason. The keys of `reasons` are those of `dropped`
    in the JSON output.
    """
    keep = np.ones(row_count, dtype=bool)
    dropped = dict(already_dropped or {})
    for reason, applies in reasons.items():
        dropped[reason] = dropped.get(reason, 0) + int(np.sum(keep & applies))
        keep &= ~applies
    dropped = {reason: int(count) for reason, count in dropped.items() if count}
    used = int(keep.sum())
    return keep, RowCounts(used + sum(dropped.values()), used, dropped)


def add_outcomes(battles: pd.DataFrame, protocol: Protocol) -> pd.DataFrame:
    """Add `outcome`, side a's share of the win, which is NaN for a vote to be dropped."""
    shares = OUTCOMES | ({"skip": 0.5} if protocol.skip == "tie" else {})
    absent = {column: np.nan for column in OPTIONAL_COLUMNS if column not in battles}
    return battles.assign(outcome=battles["winner"].map(shares).astype(float), **absent)


def encode_sorted(values: pd.Series) -> Codes:
    """Encode each value as its index among the sorted distinct values; -1 if it is missing."""
    return np.asarray(pd.factorize(values, sort=True)[0])


def encode_sides(votes: pd.DataFrame, prefix: str) -> Codes:
    """Encode the columns `{prefix}_a` and `{prefix}_b` together, shape (2, N)."""
    return encode_sorted(pd.concat([votes[f"{prefix}_a"], votes[f"{prefix}_b"]])).reshape(2, -1)


def sort_canonically(rows: pd.DataFrame, keys: Sequence[Codes]) -> pd.DataFrame:
    """Sort `rows` by `keys`, and add `cluster`: the clusters' ids, in order of appearance.

    A cluster's label can be a row number, so it is the last sort key.
    """
    labels = encode_sorted(rows["unit" if "unit" in rows else "image"])
    labels = np.where(labels < 0, -1 - np.arange(len(rows)), labels)
    order = np.lexsort([labels, *reversed(keys)])
    return rows.iloc[order].reset_index(drop=True).assign(cluster=pd.factorize(labels[order])[0])


def compute_sampling_weights(votes: pd.DataFrame) -> Floats:
    """Compute 1 / `probability`, scaled to a mean of 1. A vote without a probability gets 1."""
    inverse = 1 / votes["probability"].astype(float)
    return np.asarray((inverse / inverse.mean()).fillna(1).round(12))


def swap_sides(votes: pd.DataFrame, mask: Mask) -> dict[str, pd.Series]:
    """Return the columns of the two sides, exchanged in the rows of `mask`."""
    return {
        f"{prefix}_{side}": votes[f"{prefix}_{side}"].mask(mask, votes[f"{prefix}_{opposite}"])
        for prefix in SIDE_PREFIXES
        for side, opposite in ("ab", "ba")
        if f"{prefix}_a" in votes
    }


def canonicalize_votes(votes: pd.DataFrame) -> pd.DataFrame:
    """Sort the sides and the rows by content, and add `swapped`, `cluster` and `weight`."""
    model_codes = encode_sides(votes, "model")
    caption_codes = encode_sides(votes, "caption")
    side_keys = model_codes * (caption_codes.max(initial=0) + 2) + caption_codes
    outcome = votes["outcome"].to_numpy()
    swapped = (side_keys[0] > side_keys[1]) | ((side_keys[0] == side_keys[1]) & (outcome < 0.5))
    winner = votes["winner"]
    votes = votes.assign(
        **swap_sides(votes, swapped),
        winner=winner.mask(swapped & (winner == "a"), "b").mask(swapped & (winner == "b"), "a"),
        outcome=np.where(swapped, 1 - outcome, outcome),
        swapped=swapped,
    )
    tiebreakers = [encode_sorted(votes[column]) for column in ("outcome", "tier", "probability")]
    keys = [encode_sorted(votes["image"]), side_keys.min(axis=0), side_keys.max(axis=0)]
    return sort_canonically(votes, keys + tiebreakers).assign(weight=compute_sampling_weights)


def get_cluster_ids(rows: pd.DataFrame, protocol: Protocol) -> Codes:
    """Return the id of the cluster that each canonical row is resampled with."""
    return np.arange(len(rows)) if protocol.unit == "row" else np.asarray(rows["cluster"])
