"""The raters' scores and the rules for dropping rows, shared by votes and ratings."""

from collections.abc import Collection, Mapping

import numpy as np
import pandas as pd

from capaudit.errors import InputError
from capaudit.evaluation.protocol import Protocol
from capaudit.evaluation.votes import RowCounts, filter_rows
from capaudit.stats.arrays import Mask
from capaudit.study import Study
from capaudit.tables.references import is_reference

HUMAN = "people"
CHANCE = "chance"
# Reserved values of the column `rater`.
BASELINES = (CHANCE, HUMAN)
LENGTH = "length"
# The negated length, which is added where it is the stronger baseline.
SHORTER = "shorter"
LABELS = {HUMAN: "People", CHANCE: "Chance baseline", SHORTER: "Shorter wins (baseline)"}


def validate_rater_names(raters: list[str]) -> None:
    """Raise `InputError` if a name in `raters` is repeated or reserved."""
    names = pd.Series([*BASELINES, *raters])
    if names.duplicated().any():
        name = names[names.duplicated()].iloc[0]
        raise InputError(f"The rater name {name!r} is already taken; rename it.")


def drop_baselines(table: pd.DataFrame) -> pd.DataFrame:
    """Drop the rows of the chance and the human baseline."""
    return table[~table["rater"].isin(BASELINES)]


def split_by_rater(table: pd.DataFrame, key: str, column: str) -> dict[str, pd.Series]:
    """Return each rater's `column` indexed by `key`, with the raters in order of appearance."""
    series = {}
    for rater, rows in table.groupby("rater", sort=False):
        values = rows.set_index(key)[column]
        if not values.index.is_unique:
            duplicate = values.index[values.index.duplicated()][0]
            raise InputError(f"{rater} has more than one {column} for {key} {duplicate}.")
        series[str(rater)] = values
    return series


def collect_scores(study: Study, scores: pd.DataFrame | None) -> dict[str, pd.Series]:
    """Return each rater's finite scores by caption id: from `scores`, then from `study`."""
    tables = [study.scores] if scores is None else [scores, study.scores]
    items = [
        item for table in tables for item in split_by_rater(table, "caption_id", "score").items()
    ]
    validate_rater_names([rater for rater, _ in items])
    return {rater: values[np.isfinite(values.astype(float))] for rater, values in items}


def can_negate_length(study: Study, raters: Collection[str]) -> bool:
    """Return whether `raters` has the built-in length baseline, but not yet its negation."""
    is_built_in = LENGTH in raters and not (study.scores["rater"] == LENGTH).any()
    return is_built_in and SHORTER not in raters


def find_excluded_captions(study: Study, protocol: Protocol) -> dict[str, pd.Series]:
    """Return the ids of the human-written captions that `protocol` excludes, by reason."""
    human = study.captions[study.captions["by_human"].astype(bool)]
    if protocol.exclude_humans == "all":
        return {"a caption was written by a person": human["caption_id"]}
    if protocol.exclude_humans == "none" or human.empty:
        return {}
    is_leaked = is_reference(human, study.references)
    return {"the human caption is also a reference": human["caption_id"][is_leaked]}


def select_study_rows(
    study: Study,
    kind: str,
    values: pd.DataFrame,
    protocol: Protocol,
    excluded: Mapping[str, Mask],
    judges: Collection[str] = (),
) -> tuple[Mask, RowCounts]:
    """Return the mask of the `kind` of rows to keep, and their counts. Raise if none is usable.

    A row without any of the raters' `values` counts as dropped. Unless `protocol.max_missing` is
    set, it is kept, so that folds, tiers and resamples do not depend on which raters are present.
    """
    reasons = {**excluded, **_find_missing_rows(values, protocol, excluded, judges)}
    keep, counts = filter_rows(len(values), reasons, study.count_dropped(kind))
    if not counts.used:
        causes = f" ({counts.format_reasons()})" if counts.dropped else ""
        raise InputError(f"{study.name} has no usable {kind}{causes}.")
    return keep if protocol.max_missing else filter_rows(len(values), excluded)[0], counts


def _find_missing_rows(
    values: pd.DataFrame,
    protocol: Protocol,
    excluded: Mapping[str, Mask],
    judges: Collection[str],
) -> dict[str, Mask]:
    """Return the rows to drop for all raters because a column of `values` lacks them, by reason.

    At most `protocol.max_missing` of the rows not yet `excluded` are dropped, starting with the
    rater that lacks the fewest. Rows that no rater has are always among them.
    """
    is_missing = values.isna()
    is_unrated = is_missing.all(axis=1).to_numpy()
    gaps = is_missing[~np.any([is_unrated, *excluded.values()], axis=0)]
    absorbed_raters = set()
    is_dropped = np.zeros(len(gaps), dtype=bool)
    for rater in gaps.sum().sort_index().sort_values(kind="stable").index:
        candidate = is_dropped | gaps[rater].to_numpy()
        if candidate.sum() <= protocol.max_missing * len(gaps):
            absorbed_raters.add(rater)
            is_dropped = candidate
    reasons = {}
    for rater in values:
        reason = f"no {'verdict' if rater in judges else 'score'} from {rater}"
        reasons[reason] = is_missing[rater].to_numpy() if rater in absorbed_raters else is_unrated
    return reasons


def find_partial_raters(values: pd.DataFrame) -> tuple[str, ...]:
    """Return the columns of `values` that lack some row that another column has."""
    return tuple(values.columns[values.dropna(how="all").isna().any()])


def find_main_raters(values: pd.DataFrame) -> tuple[str, ...]:
    """Return the columns of `values` that have the most rows, whose tests are one family."""
    row_counts = values.count()
    return tuple(values.columns[row_counts == row_counts.max()])
