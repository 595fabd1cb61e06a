"""Rank reversals: pairs of models that humans and a rater significantly order in opposite ways."""

import numpy as np
import pandas as pd

from capaudit.evaluation.estimates import TEST_COLUMNS, Block, Status, build_estimates
from capaudit.evaluation.favouritism import find_testable_models, get_battles
from capaudit.evaluation.outcomes import OutcomeMatrix
from capaudit.evaluation.pairings import Pairings
from capaudit.evaluation.raters import HUMAN
from capaudit.stats.arrays import Codes
from capaudit.stats.intervals import ALPHA
from capaudit.stats.reversals import compute_reversal_p_values, estimate_leads
from capaudit.stats.significance import adjust_p_values

KEYS = ("rater", "human_winner", "rater_winner")
EXTRA_COLUMNS = ("human_value", "human_low", "human_high", *TEST_COLUMNS)


def estimate_reversals(outcomes: OutcomeMatrix) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the significant reversals, and each rater's count of them among `n` tested pairs.

    In the first table, `value` is the rater's lead for `rater_winner` and `human_value` the human
    lead for `human_winner`, both in win rate. `p_adjusted` is adjusted over one rater's pairs.
    """
    reversals, counts = [], []
    for rater in outcomes.raters:
        pairings = outcomes.get_pairings(rater)
        columns = {"rater": rater, "coverage": outcomes.get_coverage(rater)}
        count = {**columns, "n": 0, "cluster_count": pairings.cluster_count}
        pairs = _find_testable_pairs(pairings)
        if pairings.problem or not pairs.size:
            counts.append({**count, **(pairings.problem or {"status": Status.NO_TESTABLE_PAIRS})})
            continue
        block = _find_reversals(outcomes, rater, pairs)
        reversals.append({**columns, **block})
        counts.append({**count, "value": len(block["p"]), "n": pairs.shape[1]})
    return (
        build_estimates(reversals, KEYS, outcomes.cluster_unit, EXTRA_COLUMNS),
        build_estimates(counts, ["rater"], outcomes.cluster_unit),
    )


def _find_testable_pairs(pairings: Pairings) -> Codes:
    """Return the pairs (2, P) of testable models that met."""
    is_testable = find_testable_models(pairings)
    has_met = pairings.pair_counts > 0 if is_testable.any() else False
    return np.array(np.nonzero(np.triu(has_met & np.outer(is_testable, is_testable), 1)))


def _find_reversals(outcomes: OutcomeMatrix, rater: str, pairs: Codes) -> Block:
    pairings = outcomes.get_pairings(rater)
    battles = get_battles(outcomes, pairings)
    human = estimate_leads(battles, outcomes.get_column(HUMAN)[pairings.rows], pairs)
    rated = estimate_leads(battles, outcomes.get_column(rater)[pairings.rows], pairs)
    p_values = compute_reversal_p_values(human, rated)
    p_adjusted = adjust_p_values(p_values)

    models = np.array(pairings.models)
    human_winners, rater_winners = np.where(human.value > 0, pairs, pairs[::-1])
    columns = {
        "human_winner": models[human_winners],
        "rater_winner": models[rater_winners],
        "n": pairings.battle_counts[pairs].min(axis=0),
        "cluster_count": pairings.cluster_counts[pairs].min(axis=0),
        "p": p_values,
        "p_adjusted": p_adjusted,
    }
    for prefix, leads in (("", rated), ("human_", human)):
        size = np.abs(leads.value)
        columns[f"{prefix}value"] = size
        columns[f"{prefix}low"] = size - leads.half_width
        columns[f"{prefix}high"] = size + leads.half_width
    order = np.argsort(p_values, kind="stable")
    significant = order[p_adjusted[order] < ALPHA]
    return {name: values[significant] for name, values in columns.items()}
