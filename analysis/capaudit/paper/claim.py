"""A claim: a sentence, and the rule that computes its status from the stored results."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from capaudit.paper.evidence import Evidence, NotCheckedError, Number, get_qualified_name
from capaudit.report.stored import ResultStore
from capaudit.stats.intervals import ALPHA


class ClaimStatus(StrEnum):
    SUPPORTED = "supported"
    CONTRADICTED = "contradicted"
    INCONCLUSIVE = "inconclusive"
    # The data is present, but does not meet the conditions of the rule's test.
    NOT_TESTED = "not tested"
    NOT_CHECKED = "not checked"


Rule = Callable[..., ClaimStatus]


@dataclass(frozen=True)
class Claim:
    """The docstring of `rule` states it in words. The parts of one claim share its number.

    Attributes:
        disclosure: What was known of the result when `rule` was written.
    """

    id: str
    sentence: str
    rule: Rule
    arguments: tuple[object, ...]
    disclosure: str = ""

    def check(self, store: ResultStore) -> dict[str, Any]:
        """Apply `rule` to the results in `store`, and return the record for claims.json."""
        evidence = Evidence(store)
        missing_input = ""
        try:
            status = self.rule(evidence, *self.arguments)
        except NotCheckedError as error:
            status = ClaimStatus.NOT_CHECKED
            missing_input = str(error)
        return {
            "id": self.id,
            "claim": self.sentence,
            "status": str(status),
            "rule": " ".join((inspect.getdoc(self.rule) or "").split()),
            "function": get_qualified_name(self.rule),
            "disclosure": self.disclosure,
            "needs": missing_input,
            "evidence": list(evidence.items.values()),
            "inputs": evidence.inputs,
        }


CLAIMS: list[Claim] = []


def register_claim(
    id: str, sentence: str, *arguments: object, disclosure: str = ""
) -> Callable[[Rule], Rule]:
    """Add a claim to `CLAIMS`. The decorated rule is called with an `Evidence` and `arguments`."""

    def register(rule: Rule) -> Rule:
        CLAIMS.append(Claim(id, sentence, rule, arguments, disclosure))
        return rule

    return register


def check_condition(condition: bool) -> ClaimStatus:
    return ClaimStatus.SUPPORTED if condition else ClaimStatus.CONTRADICTED


def check_above(number: Number, threshold: Number | float) -> ClaimStatus:
    """Check that the whole interval of `number` is above `threshold`, or above its interval.

    Against a `threshold` of 0, a `number` that has a test is decided only if the test rejects.
    """
    if not isinstance(threshold, Number):
        threshold = Number(threshold, threshold, threshold)
    is_zero = threshold.low == threshold.high == 0
    if is_zero and number.p is not None and not number.p < ALPHA:
        return ClaimStatus.INCONCLUSIVE
    if number.low > threshold.high:
        return ClaimStatus.SUPPORTED
    return ClaimStatus.CONTRADICTED if number.high <= threshold.low else ClaimStatus.INCONCLUSIVE


def check_below(number: Number, threshold: Number | float) -> ClaimStatus:
    return check_above(-number, -threshold)


def check_all(*statuses: ClaimStatus) -> ClaimStatus:
    """Combine the `statuses` of conditions that must all hold."""
    if ClaimStatus.CONTRADICTED in statuses:
        return ClaimStatus.CONTRADICTED
    is_supported = set(statuses) == {ClaimStatus.SUPPORTED}
    return ClaimStatus.SUPPORTED if is_supported else ClaimStatus.INCONCLUSIVE
