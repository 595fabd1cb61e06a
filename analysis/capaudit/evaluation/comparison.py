"""Estimates, paired tests and significance groups of raters, for any statistic."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import combinations

import numpy as np
import pandas as pd

from capaudit.evaluation.estimates import (
    MODEL_UNIT,
    TEST_COLUMNS,
    Block,
    Status,
    build_estimates,
    mark_different,
    mask_few_clusters,
    to_columns,
)
from capaudit.evaluation.leads import find_rater_lead
from capaudit.evaluation.raters import find_main_raters
from capaudit.stats.arrays import Codes, Floats, Mask
from capaudit.stats.intervals import ALPHA, compute_interval, compute_standard_error
from capaudit.stats.significance import adjust_p_values, assign_letter_groups, compute_p_value


@dataclass(frozen=True)
class BootstrapSample:
    """K statistics of one rater.

    Attributes:
        draws: Shape (1 + rounds, K), point estimates first. NaN where a statistic is undefined.
        columns: The `status`, flags and other columns of its estimates; scalars or K values.
        is_testable: Whether raters may be compared by these statistics.
        limits: The lowest and the highest value that an interval may contain.
    """

    draws: Floats
    n: Codes | int
    cluster_count: Codes | int
    columns: Block = field(default_factory=dict)
    is_testable: bool = True
    limits: tuple[Floats | float, Floats | float] = (-np.inf, np.inf)

    @classmethod
    def create_undefined(cls, columns: Block, statistic_count: int, rounds: int) -> BootstrapSample:
        """Create a sample of NaN, with the reason in `columns["status"]`."""
        return cls(np.full((1 + rounds, statistic_count), np.nan), 0, 0, columns)

    def to_block(self) -> Block:
        """Return the estimates' columns, without the keys."""
        bounds = compute_interval(np.clip(self.draws, *self.limits))
        counts = {"n": self.n, "cluster_count": self.cluster_count}
        return {**to_columns(bounds), **counts, **self.columns}


Bootstrap = Callable[[str, Mask], BootstrapSample]
Pair = tuple[str, str]


class RaterComparison:
    """Estimates each rater on the rows that it has, and tests each pair on the rows that both have.

    The pairs with a rater that has fewer rows are adjusted as a separate family, so that such a
    rater changes no p-value among the others.

    Args:
        values: A column per rater; NaN where the rater lacks the row.
        bootstrap: `bootstrap(rater, row_mask)` returns one statistic per entry of `keys`.
        keys: The key columns of the K statistics.
        cluster_unit: What the bootstrap resamples.
    """

    def __init__(
        self,
        values: pd.DataFrame,
        bootstrap: Bootstrap,
        keys: Mapping[str, Sequence[str]],
        cluster_unit: str,
        *,
        lower_is_better: bool = False,
    ) -> None:
        self._bootstrap = bootstrap
        self._keys = keys
        self._cluster_unit = cluster_unit
        self._sign = -1 if lower_is_better else 1
        self._statistic_count = len(next(iter(keys.values())))
        self._masks = {rater: values[rater].notna().to_numpy() for rater in values}
        self._main_raters = find_main_raters(values)
        self._samples: dict[tuple[str, bytes], BootstrapSample] = {}

    def get_sample(self, rater: str, mask: Mask | None = None) -> BootstrapSample:
        """Return the sample of `rater` on the rows in `mask`; by default, on all its rows."""
        mask = self._masks[rater] if mask is None else mask
        key = (rater, mask.tobytes())
        if key not in self._samples:
            self._samples[key] = self._bootstrap(rater, mask)
        return self._samples[key]

    def estimate_raters(self, *, with_tests: bool = True) -> pd.DataFrame:
        """Return the estimates, by `rater` and the keys. `with_tests` sets `group`, `is_best`."""
        blocks = [
            {
                "rater": rater,
                **self._keys,
                "coverage": mask.mean(),
                **(self._marks[rater] if with_tests else {"group": "", "is_best": False}),
                **self.get_sample(rater).to_block(),
            }
            for rater, mask in self._masks.items()
        ]
        return build_estimates(blocks, ["rater", *self._keys], self._cluster_unit, ["group"])

    def test_pairs(self) -> pd.DataFrame:
        """Return the tests, by `rater`, `other` and the keys. A value is rater minus other."""
        blocks = [{**test, **self._estimate_difference(pair)} for pair, test in self._tests.items()]
        keys = ["rater", "other", *self._keys]
        return mark_different(build_estimates(blocks, keys, self._cluster_unit, TEST_COLUMNS))

    def _get_shared_mask(self, pair: Pair) -> Mask:
        return np.asarray(self._masks[pair[0]] & self._masks[pair[1]])

    def _get_paired_samples(self, pair: Pair) -> tuple[BootstrapSample, BootstrapSample]:
        mask = self._get_shared_mask(pair)
        return self.get_sample(pair[0], mask), self.get_sample(pair[1], mask)

    def _estimate_difference(self, pair: Pair) -> Block:
        first, second = self._get_paired_samples(pair)
        mask = self._get_shared_mask(pair)
        status = np.where(
            np.isnan(second.draws[0]),
            second.columns.get("status", Status.OK),
            first.columns.get("status", Status.OK),
        )
        return {
            "rater": pair[0],
            "other": pair[1],
            **self._keys,
            **to_columns(compute_interval(first.draws - second.draws)),
            "n": first.n,
            "cluster_count": first.cluster_count,
            "coverage": mask.mean(),
            "status": status if mask.any() else Status.NO_OVERLAP,
            **{
                name: first.columns[name]
                for name in ("detail", "few_models")
                if name in first.columns
            },
        }

    def _test_pair(self, pair: Pair) -> tuple[Floats, Floats]:
        """Return the differences and their p-values, each of shape (K,); NaN if not tested."""
        undefined = np.full(self._statistic_count, np.nan)
        if not all(self.get_sample(rater).is_testable for rater in pair):
            return undefined, undefined
        first, second = self._get_paired_samples(pair)
        if not first.is_testable:
            return undefined, undefined
        draws = first.draws - second.draws
        p_values = compute_p_value(draws[0], compute_standard_error(draws), first.cluster_count)
        if self._cluster_unit != MODEL_UNIT:
            p_values = mask_few_clusters(p_values, first.cluster_count)
        return draws[0], p_values

    @cached_property
    def _tests(self) -> dict[Pair, dict[str, Floats]]:
        """Each pair's `value`, `p` and Holm-adjusted `p_adjusted`, per statistic."""
        main_pairs = list(combinations(self._main_raters, 2))
        partial_pairs = [pair for pair in combinations(self._masks, 2) if pair not in main_pairs]
        tests = {}
        for family in filter(None, (main_pairs, partial_pairs)):
            values, p_values = np.stack([self._test_pair(pair) for pair in family], axis=1)
            adjusted = np.column_stack([adjust_p_values(column) for column in p_values.T])
            for pair, value, p, p_adjusted in zip(family, values, p_values, adjusted, strict=True):
                tests[pair] = {"value": value, "p": p, "p_adjusted": p_adjusted}
        return tests

    @cached_property
    def _marks(self) -> dict[str, Block]:
        """Each rater's `group` and `is_best`, per statistic."""
        raters = list(self._masks)
        shape = (len(raters), len(raters), self._statistic_count)
        differences, p_adjusted = np.full(shape, np.nan), np.full(shape, np.nan)
        for pair, test in self._tests.items():
            first, second = map(raters.index, pair)
            differences[first, second] = test["value"]
            p_adjusted[first, second] = p_adjusted[second, first] = test["p_adjusted"]
        values = np.reshape([self.get_sample(rater).draws[0] for rater in raters], shape[1:])
        letters, leaders = [], []
        for index in range(self._statistic_count):
            letters.append(self._assign_groups(values[:, index], p_adjusted[..., index]))
            leaders.append(
                self._find_significant_leader(
                    values[:, index], differences[..., index], p_adjusted[..., index]
                )
            )
        return {
            rater: {
                "group": [column[index] for column in letters],
                "is_best": [leader == rater for leader in leaders],
            }
            for index, rater in enumerate(raters)
        }

    def _assign_groups(self, values: Floats, p_adjusted: Floats) -> list[str]:
        """Assign letters to raters that were all tested against each other, by falling coverage."""
        is_tested = ~np.isnan(p_adjusted)
        row_counts = np.array([mask.sum() for mask in self._masks.values()])
        is_member = np.zeros(len(values), dtype=bool)
        for index in np.argsort(-row_counts, kind="stable"):
            is_member[index] = is_tested[index].any() and is_tested[index, is_member].all()
        scores = np.where(is_member, self._sign * values, np.nan)
        return assign_letter_groups(scores, p_adjusted < ALPHA)

    def _find_significant_leader(
        self, values: Floats, differences: Floats, p_adjusted: Floats
    ) -> str | None:
        """Return the rater that is significantly ahead of all that it was tested against."""
        is_separated = (p_adjusted < ALPHA).any(axis=1) & ~(p_adjusted >= ALPHA).any(axis=1)
        if not is_separated.any():
            return None
        raters = np.array(list(self._masks))
        first, second = np.triu_indices(len(raters), 1)
        rows = pd.DataFrame({"rater": raters, "value": values}).dropna()
        tests = {
            "rater": raters[first],
            "other": raters[second],
            "value": differences[first, second],
            "p_adjusted": p_adjusted[first, second],
        }
        lead = find_rater_lead(rows, pd.DataFrame(tests), self._sign)
        return lead.leader if lead.is_significant else None
