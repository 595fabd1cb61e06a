"""Whether the first of a ranking is significantly ahead. Findings and bold cells both use this."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import StrEnum, auto

import pandas as pd

from capaudit.stats.intervals import ALPHA, TOLERANCE

# Whether a test separates two names; None if the pair was not tested.
PairTest = Callable[[str, str], bool | None]


class LeadStatus(StrEnum):
    UNOPPOSED = auto()
    TIED = auto()
    NOT_TESTED = auto()
    NOT_SIGNIFICANT = auto()
    FEW_CLUSTERS = auto()
    SIGNIFICANT = auto()


@dataclass(frozen=True)
class Lead:
    """The first of a ranking. `rivals` are the `others` that tie with it or are not separated.

    `untested` are the names that have no test against `leader`, if `others` have one.
    """

    leader: str
    others: tuple[str, ...]
    status: LeadStatus
    rivals: tuple[str, ...] = ()
    untested: tuple[str, ...] = ()

    @property
    def is_significant(self) -> bool:
        return self.status is LeadStatus.SIGNIFICANT


def find_lead(
    values: Mapping[str, float], is_different: PairTest, *, few_clusters: bool = False
) -> Lead:
    """Classify the lead of the first name in `values`, which must be sorted best first."""
    leader, *remaining = values
    others = tuple(remaining)
    if not others:
        return Lead(leader, others, LeadStatus.UNOPPOSED)
    if tied := tuple(name for name in others if abs(values[name] - values[leader]) <= TOLERANCE):
        return Lead(leader, others, LeadStatus.TIED, tied)
    decisions = {name: is_different(leader, name) for name in others}
    if None in decisions.values():
        return Lead(leader, others, LeadStatus.NOT_TESTED)
    if rivals := tuple(name for name in others if not decisions[name]):
        return Lead(leader, others, LeadStatus.NOT_SIGNIFICANT, rivals)
    return Lead(leader, others, LeadStatus.FEW_CLUSTERS if few_clusters else LeadStatus.SIGNIFICANT)


def build_group_test(groups: Mapping[str, str]) -> PairTest:
    """Build the test that separates two raters if their `groups` share no letter."""

    def is_different(first: str, second: str) -> bool | None:
        if not groups[first] or not groups[second]:
            return None
        return set(groups[first]).isdisjoint(groups[second])

    return is_different


def orient_tests(tests: pd.DataFrame, rater: str) -> pd.DataFrame:
    """Return `value` (`rater` minus the other) and `p_adjusted`, indexed by the other rater."""
    rows = tests[(tests["rater"] == rater) | (tests["other"] == rater)]
    is_first = rows["rater"] == rater
    columns = {
        "value": rows["value"].where(is_first, -rows["value"]),
        "p_adjusted": rows["p_adjusted"],
    }
    return pd.DataFrame(columns).set_axis(rows["other"].where(is_first, rows["rater"]))


def find_rater_lead(rows: pd.DataFrame, tests: pd.DataFrame, sign: int = 1) -> Lead:
    """Find the best of `rows`, one estimate per rater, and classify its lead by their `tests`.

    Estimates on different rows are not comparable, so the leader is the tested rater that is behind
    in the fewest paired differences; without tests, the best value.
    `sign` is -1 if lower values are better.
    """
    raters = rows["rater"].iloc[(-sign * rows["value"]).round(9).argsort(kind="stable")].tolist()
    tests = tests[tests["rater"].isin(raters) & tests["other"].isin(raters)]
    tested = tests[tests["p_adjusted"].notna()]
    decided = tested[tested["value"].abs() > TOLERANCE]
    loss_counts = (
        decided["other"].where(sign * decided["value"] > 0, decided["rater"]).value_counts()
    )
    compared = {*tested["rater"], *tested["other"]}
    leader = min(raters, key=lambda name: (name not in compared, loss_counts.get(name, 0)))
    others = tuple(name for name in raters if name != leader)
    if not others:
        return Lead(leader, others, LeadStatus.UNOPPOSED)
    pairs = orient_tests(tested if len(tested) else tests, leader).reindex(others)
    if tied := tuple(pairs.index[pairs["value"].abs() <= TOLERANCE]):
        return Lead(leader, others, LeadStatus.TIED, tied)
    untested = tuple(pairs.index[pairs["p_adjusted"].isna()])
    if untested == others:
        return Lead(leader, others, LeadStatus.NOT_TESTED)
    pairs = pairs.drop(index=list(untested))
    is_beaten = (pairs["p_adjusted"] < ALPHA) & (sign * pairs["value"] > 0)
    status = LeadStatus.SIGNIFICANT if is_beaten.all() else LeadStatus.NOT_SIGNIFICANT
    return Lead(leader, tuple(pairs.index), status, tuple(pairs.index[~is_beaten]), untested)
