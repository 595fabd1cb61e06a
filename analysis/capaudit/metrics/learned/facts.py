"""The metric `facts`: how much of a caption the references support, and how much it covers."""

from collections.abc import Sequence

import numpy as np

from capaudit.metrics.base import Batch, Metric, Scores
from capaudit.metrics.learned.checking import Check, check_captions, get_signature
from capaudit.metrics.learned.embedding import compute_harmonic_mean
from capaudit.metrics.learned.encoder import SEEN

# Precision is support / (support + doubt). The prior makes captions without any support differ by
# their doubt.
PRIOR_SUPPORT = 1
DOUBT_WEIGHT = 0.75


def score_checks(checks: Sequence[Check]) -> Scores:
    """Compute precision, recall and their harmonic mean from each of `checks`."""
    support = np.array([check.support for check in checks]) + PRIOR_SUPPORT
    doubt = np.array([check.doubt for check in checks])
    recall = np.array([check.recall for check in checks])
    precision = support / (support + DOUBT_WEIGHT * doubt)
    precision *= [bool(check.statements) for check in checks]
    return Scores(
        compute_harmonic_mean(precision, recall),
        parts={"precision": precision, "recall": recall},
        signature=get_signature(),
    )


def compute_facts(batch: Batch) -> Scores:
    """Score each caption of `batch` against its references."""
    return score_checks(check_captions(batch.captions, batch.references))


# The calibrator is fitted on half of FactVC.
FACTS = Metric("facts", "Facts", compute_facts, english_only=True, seen=(*SEEN, "factvc"))
