"""The statistic that papers report on each study, which the study declares in `statistics`."""

from dataclasses import dataclass, replace

import pandas as pd

from capaudit.analyses.ratings import DEFAULT_STATISTIC, compare_on_aspect
from capaudit.evaluation.agreement import ALL_TIERS, compare_agreement
from capaudit.evaluation.estimates import concat_estimates
from capaudit.evaluation.outcomes import build_outcome_matrix
from capaudit.evaluation.protocol import Protocol
from capaudit.evaluation.ratings import OVERALL, build_rating_matrix, get_aspects
from capaudit.evaluation.votes import RowCounts
from capaudit.report.notes import add_notes
from capaudit.study import Study


@dataclass(frozen=True)
class CustomaryResults:
    """Every rater on one study. A `part` is `overall`, an aspect of ratings or a tier of battles.

    Attributes:
        estimates: Keys: rater, part, statistic.
        tests: Keys: rater, other, part, statistic. A value is rater minus other.
    """

    estimates: pd.DataFrame
    tests: pd.DataFrame
    rows: RowCounts


def get_customary_statistics(study: Study) -> dict[str, str]:
    """Return the statistic of each aspect: by default tau-c, or accuracy for battles."""
    if study.ratings.empty:
        return {} if study.battles.empty else {OVERALL: "accuracy"}
    aspects = get_aspects(study).unique()
    return {aspect: study.statistics.get(aspect, DEFAULT_STATISTIC) for aspect in aspects}


def estimate_customary_results(
    study: Study, scores: pd.DataFrame | None, protocol: Protocol
) -> CustomaryResults:
    """Estimate the study's statistic for `scores` (caption_id, rater, score) and its own raters.

    It comes from the ratings if there are any. Accuracy is the share of decisive votes that a rater
    agrees with, with equal scores as 0.5.
    """
    if not study.ratings.empty:
        ratings = build_rating_matrix(study, scores, protocol)
        statistics = get_customary_statistics(study)
        comparisons = [
            compare_on_aspect(ratings, name, statistics[name]) for name in ratings.aspects
        ]
        estimates = concat_estimates(comparison.estimate_raters() for comparison in comparisons)
        tests = concat_estimates(comparison.test_pairs() for comparison in comparisons)
        return CustomaryResults(_label_parts(estimates), _label_parts(tests), ratings.rows)
    is_tie = study.battles["winner"].isin(["tie", "both_bad"])
    dropped = {**study.dropped, "the human vote is a tie": int(is_tie.sum())}
    decisive = replace(study, battles=study.battles[~is_tie], dropped=dropped)
    outcomes = build_outcome_matrix(decisive, scores, replace(protocol, ties="exact", skip="drop"))
    comparison = compare_agreement(outcomes)
    estimates = _select_accuracy(comparison.estimate_raters())
    return CustomaryResults(estimates, _select_accuracy(comparison.test_pairs()), outcomes.rows)


def _label_parts(table: pd.DataFrame) -> pd.DataFrame:
    return add_notes(table.rename(columns={"aspect": "part"}))


def _select_accuracy(table: pd.DataFrame) -> pd.DataFrame:
    rows = table[table["statistic"] == "agreement"].reset_index(drop=True)
    parts = rows.pop("tier").replace(ALL_TIERS, OVERALL)
    rows.insert(rows.columns.get_loc("statistic"), "part", parts)
    return add_notes(rows.assign(statistic="accuracy"))
