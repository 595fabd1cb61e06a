"""Groups of votes or ratings, and tests of whether a rater's statistic differs between them."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations

import numpy as np
import pandas as pd

from capaudit.errors import InputError
from capaudit.evaluation.audit import AuditContext
from capaudit.evaluation.comparison import BootstrapSample
from capaudit.evaluation.estimates import (
    MIN_CLUSTERS,
    TEST_COLUMNS,
    build_estimates,
    mark_different,
    to_columns,
)
from capaudit.evaluation.outcomes import OutcomeMatrix
from capaudit.evaluation.ratings import RatingMatrix
from capaudit.evaluation.votes import SKIPPED, RowCounts, compute_sampling_weights
from capaudit.stats.intervals import compute_interval, compute_standard_error
from capaudit.stats.significance import adjust_p_values, compute_p_value
from capaudit.study import Study, empty_table
from capaudit.tables.column_names import get_field_name, get_role_names
from capaudit.tables.table import Columns, ReadOptions

# The column with each row's group. In tables of estimates, `group` holds significance letters.
SUBSET = "subset"
LENGTH = "length"
QUARTILE_NAMES = ("Q1 (shortest)", "Q2", "Q3", "Q4 (longest)")
MISSING_VALUE = "(missing)"
MAX_GROUPS = 20
ROLE_COLUMNS = ("image", "model", "model_a", "model_b", "annotator", "tier", "aspect", "winner")
DROPPED_FROM_AUDIT = "the whole audit drops the row"

# Maps a rater and a measure to each group's sample of one statistic.
GroupSamples = Mapping[tuple[str, str], Mapping[str, BootstrapSample]]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class GroupedContext(AuditContext):
    """An audit of a study from `assign_groups`. `by` is the name of the grouping column."""

    by: str

    @cached_property
    def subsets(self) -> list[str]:
        """The groups' names in natural order, with 10 after 9."""
        tables = [table for table in (self.study.battles, self.study.ratings) if SUBSET in table]
        names = {name for table in tables for name in table[SUBSET].unique()}
        return sorted(names, key=_get_sort_key)

    def select_subset(self, subset: str) -> SubsetContext:
        """Select the votes and ratings of the group `subset`."""
        battles, ratings = (
            table[table[SUBSET] == subset] if SUBSET in table else table[:0]
            for table in (self.study.battles, self.study.ratings)
        )
        # A group whose rows were all dropped has no estimates.
        has_battles = len(battles) and self._count_used_rows("battles", subset)
        has_ratings = len(ratings) and self._count_used_rows("ratings", subset)
        study = replace(
            self.study,
            battles=battles if has_battles else empty_table("battles"),
            ratings=ratings if has_ratings else empty_table("ratings"),
            model_scores=empty_table("model_scores"),
        )
        return SubsetContext(study, self.protocol, self.computed, parent=self, subset=subset)

    def count_subset_rows(self, subset: str) -> RowCounts:
        """Count the votes of the group `subset`, or its ratings if the votes are not grouped."""
        if SUBSET in self.study.battles:
            kind, rows, counts = "battles", self.study.battles, self.outcomes.rows
        else:
            kind, rows, counts = "ratings", self.study.ratings, self.ratings.rows
        rows = rows[rows[SUBSET] == subset]
        used_count = self._count_used_rows(kind, subset)
        skipped_count = int((rows["winner"] == "skip").sum()) if SKIPPED in counts.dropped else 0
        reasons = counts.dropped.keys() - {SKIPPED, *self.study.count_dropped(kind)}
        reason = reasons.pop() if len(reasons) == 1 else DROPPED_FROM_AUDIT
        dropped = {SKIPPED: skipped_count, reason: len(rows) - used_count - skipped_count}
        return RowCounts(len(rows), used_count, {key: n for key, n in dropped.items() if n})

    def _count_used_rows(self, kind: str, subset: str) -> int:
        """Count the `kind` of rows in the group `subset` that some rater has."""
        if kind == "battles":
            rows, values = self.outcomes.votes, self.outcomes.table
        else:
            rows, values = self.ratings.table, self.ratings.scores
        is_used = values.notna().any(axis=1) | values.columns.empty
        return int((is_used & (rows[SUBSET] == subset)).sum())


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class SubsetContext(AuditContext):
    """One group of `parent`, with the scores, tie thresholds and tiers of the whole study."""

    parent: GroupedContext
    subset: str

    @cached_property
    def outcomes(self) -> OutcomeMatrix:
        outcomes = self.parent.outcomes
        mask = outcomes.votes[SUBSET] == self.subset
        votes = _select_clustered_rows(outcomes.votes, mask)
        return replace(
            outcomes,
            votes=votes.assign(weight=compute_sampling_weights),
            table=outcomes.table[mask].reset_index(drop=True),
            margins=outcomes.margins[mask].reset_index(drop=True),
            rows=RowCounts(len(votes), len(votes), {}),
        )

    @cached_property
    def ratings(self) -> RatingMatrix:
        ratings = self.parent.ratings
        mask = ratings.table[SUBSET] == self.subset
        table = _select_clustered_rows(ratings.table, mask)
        return replace(
            ratings,
            table=table,
            scores=ratings.scores[mask].reset_index(drop=True),
            aspects=tuple(table["aspect"].unique()),
            rows=RowCounts(len(table), len(table), {}),
        )


def assign_groups(study: Study, by: str, columns: Columns = None) -> Study:
    """Add the column `SUBSET` to those of the study's battles and ratings that have `by`.

    `by` is a column of the votes, or `length` for quartiles of caption length. `columns` is the
    mapping of column names that the study was read with.
    """
    tables = {"battles": study.battles, "ratings": study.ratings}
    tables = {kind: table.drop(columns=SUBSET, errors="ignore") for kind, table in tables.items()}
    study = replace(study, battles=tables["battles"], ratings=tables["ratings"])
    tables = {kind: table for kind, table in tables.items() if len(table)}
    if not tables:
        raise InputError(f"{study.name} has no votes or ratings to group by {by!r}.")
    if by in study.extra_columns:
        groups = {next(iter(tables)): _format_values(study.extra_columns[by])}
    elif by == LENGTH:
        groups = _assign_length_quartiles(study, tables)
    else:
        groups = _get_role_values(study, tables, by, columns)
    group_count = pd.concat(groups.values()).nunique()
    if group_count > MAX_GROUPS:
        raise InputError(
            f"Cannot group {study.name} by {by!r}: the column has {group_count:,} values, and the "
            f"limit is {MAX_GROUPS}. Add a column with fewer values, or select rows with --where."
        )
    return replace(
        study, **{kind: tables[kind].assign(**{SUBSET: names}) for kind, names in groups.items()}
    )


def estimate_groups(samples: GroupSamples, cluster_unit: str) -> pd.DataFrame:
    """Tabulate `samples`. Keys: rater, measure, subset."""
    blocks = [
        {"rater": rater, "measure": measure, SUBSET: subset, **sample.to_block()}
        for (rater, measure), group_samples in samples.items()
        for subset, sample in group_samples.items()
    ]
    return build_estimates(blocks, ["rater", "measure", SUBSET], cluster_unit)


def compare_groups(samples: GroupSamples, cluster_unit: str) -> pd.DataFrame:
    """Test each rater's difference between each pair of groups, `subset` minus `other`.

    Groups may share clusters, so `samples` must come from the same resamples. A group with fewer
    than `MIN_CLUSTERS` clusters is not tested. All tests are adjusted as one family.
    """
    blocks = []
    for (rater, measure), group_samples in samples.items():
        testable = {
            subset: sample
            for subset, sample in group_samples.items()
            if np.min(sample.cluster_count) >= MIN_CLUSTERS and np.isfinite(sample.draws[0, 0])
        }
        for (subset, first), (other, second) in combinations(testable.items(), 2):
            difference = first.draws - second.draws
            cluster_count = np.minimum(first.cluster_count, second.cluster_count)
            standard_error = compute_standard_error(difference)
            block = {
                "rater": rater,
                "measure": measure,
                SUBSET: subset,
                "other": other,
                **to_columns(compute_interval(difference)),
                "n": first.n + second.n,
                "cluster_count": cluster_count,
                "p": compute_p_value(difference[0], standard_error, cluster_count),
            }
            blocks.append(block)
    keys = ["rater", "measure", SUBSET, "other"]
    tests = build_estimates(blocks, keys, cluster_unit, TEST_COLUMNS)
    return mark_different(tests.assign(p_adjusted=adjust_p_values(tests["p"].to_numpy(float))))


def _select_clustered_rows(rows: pd.DataFrame, mask: pd.Series) -> pd.DataFrame:
    rows = rows[mask].reset_index(drop=True)
    return rows.assign(cluster=pd.factorize(rows["cluster"])[0])


def _get_sort_key(name: str) -> tuple[bool, str]:
    return name == MISSING_VALUE, re.sub(r"\d+", lambda match: match[0].zfill(20), name)


def _format_values(values: pd.Series) -> pd.Series:
    """Convert `values` to group names. A missing or blank value becomes `MISSING_VALUE`."""
    names = values.convert_dtypes().astype("str").str.strip()
    return names.mask(values.isna() | (names == ""), MISSING_VALUE)


def _get_role_values(
    study: Study, tables: Mapping[str, pd.DataFrame], by: str, columns: Columns
) -> dict[str, pd.Series]:
    """Return, for each of `tables` that has it, the canonical column that `by` names."""
    captions = study.captions.set_index("caption_id")[["image", "model"]]
    values_by_role: dict[str, dict[str, pd.Series]] = {}
    for kind, table in tables.items():
        table = table.join(captions, on="caption_id") if kind == "ratings" else table
        for role, values in table.filter(ROLE_COLUMNS).dropna(axis=1, how="all").items():
            values_by_role.setdefault(str(role), {})[kind] = values
    role = _find_role(by, values_by_role, columns)
    if role is None:
        choices = ", ".join(map(str, [LENGTH, *study.extra_columns, *values_by_role]))
        raise InputError(f"{study.name} has no column {by!r} to group by. Use one of {choices}.")
    return {kind: _format_values(values) for kind, values in values_by_role[role].items()}


def _find_role(name: str, roles: Iterable[str], columns: Columns) -> str | None:
    """Find the one of `roles` that a user's column `name` was read as."""
    for role in roles:
        if get_field_name(name) in get_role_names(role, ReadOptions(columns)):
            return role
    return None


def _assign_length_quartiles(
    study: Study, tables: Mapping[str, pd.DataFrame]
) -> dict[str, pd.Series]:
    """Name each row's quartile of word count. A battle has the mean of its two captions.

    Equal lengths share a quartile. Battles and ratings have different boundaries, so the names
    state the ranges only if `tables` has one of them.
    """
    texts = study.captions.set_index("caption_id")["caption"].dropna()
    word_counts = texts.map(lambda text: len(text.split())).astype(float)
    names = {}
    for kind, table in tables.items():
        ids = table[["id_a", "id_b"] if kind == "battles" else ["caption_id"]]
        lengths = ids.apply(lambda column: column.map(word_counts)).mean(axis=1, skipna=False)
        if lengths.isna().all():
            raise InputError(f"Cannot group {study.name} by length: it has no caption texts.")
        boundaries = lengths.quantile([0.25, 0.5, 0.75])
        quartiles = pd.Series(boundaries.searchsorted(lengths), table.index).where(lengths.notna())
        labels = dict(enumerate(QUARTILE_NAMES))
        if len(tables) == 1:
            ranges = lengths.groupby(quartiles).agg(["min", "max"])
            labels = {
                quartile: f"Q{quartile + 1:g} ({_format_range(minimum, maximum)} words)"
                for quartile, minimum, maximum in ranges.itertuples()
            }
        names[kind] = quartiles.map(labels).fillna(MISSING_VALUE)
    return names


def _format_range(minimum: float, maximum: float) -> str:
    return f"{minimum:g}" if minimum == maximum else f"{minimum:g}-{maximum:g}"
