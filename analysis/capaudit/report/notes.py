"""The notes on an estimate, made from its `status`, `coverage` and flags. Nothing parses them."""

from collections.abc import Mapping
from math import floor
from typing import Any

import pandas as pd

from capaudit.evaluation.estimates import MIN_CLUSTERS, MIN_MODELS, Status
from capaudit.evaluation.favouritism import MIN_MODEL_CLUSTERS, MIN_TESTED_MODELS

Row = Mapping[str, Any]

# Each template is filled from the row's columns.
STATUS_NOTES: dict[str, str] = {
    Status.OK: "",
    Status.NO_MODELS: "no battle is between two named models",
    Status.DISCONNECTED: "no joint ranking, because these groups of models never meet: {detail}",
    Status.NO_OUTCOMES: "it has no verdict here",
    Status.NO_SCORES: "it scored none of the captions",
    Status.NO_OVERLAP: "the two raters have no rows in common",
    Status.NO_USABLE_BATTLES: "this variant drops every battle",
    Status.NO_HUMAN_VOTES: "no human vote on this model",
    Status.NO_REPEATED_VOTES: "no battle has votes of several annotators",
    Status.NO_REPEATED_RATINGS: "no caption has ratings of several annotators",
    Status.NO_DECISIVE_BATTLES: "in every battle the vote or the verdict is a tie",
    Status.EMPTY_TIER: "no battles in this tier",
    Status.CONSTANT_RATINGS: "the ratings are all the same",
    Status.CONSTANT_SCORES: "its scores are all the same",
    Status.CONSTANT_MODEL_SCORES: "all models have the same score",
    Status.CONSTANT_HUMAN_RANKING: "humans rank all models equally",
    Status.CONSTANT_RATER_RANKING: "it ranks all models alike",
    Status.CONSTANT_REMAINING_RANKING: "one ranking ties all the other models",
    Status.CONSTANT_WITHIN_MODELS: "its verdicts, or the votes, do not vary within any model",
    Status.UNDER_THREE_MODELS: "a correlation needs three models or more",
    Status.UNDER_FOUR_MODELS: "leaving one model out needs four models or more",
    Status.CONSTANT_FEATURE: "the two captions of a battle never differ in this",
    Status.COLLINEAR_FEATURE: "this cannot be separated from the models and the other features",
    Status.RARE_FEATURE: "the captions differ in this on too few {cluster_unit}s",
    Status.ORDER_INVARIANT: "a metric scores each caption alone, so position has no effect",
    Status.ZERO_DIFFERENCE: "the two are equal, so no number of battles would separate them",
    Status.NO_TESTABLE_PAIRS: (
        f"the test needs 2 models with votes on {MIN_MODEL_CLUSTERS} {{cluster_unit}}s or more each"
    ),
    Status.FEW_TESTABLE_MODELS: (
        f"the test needs {MIN_TESTED_MODELS} models with votes on {MIN_MODEL_CLUSTERS} "
        "{cluster_unit}s or more each"
    ),
    Status.FEW_MODEL_CLUSTERS: f"has votes on fewer than {MIN_MODEL_CLUSTERS} {{cluster_unit}}s",
    Status.UNCORRELATED: (
        "the verdicts do not follow the votes, so noise cannot be told from favouritism"
    ),
    Status.WITHIN_NOISE: "within what the rater's noise explains",
    Status.ABOVE_NOISE_UNDERRATED: "above what the rater's noise explains, yet underrated",
    Status.BELOW_NOISE_OVERRATED: "below what the rater's noise explains, yet overrated",
}
FLAG_NOTES = {
    "few_models": (
        f"too few models to say which rater is better ({{n:.0f}}, fewer than {MIN_MODELS})"
    ),
    "few_clusters": (
        "too few {cluster_unit}s for a reliable interval "
        f"({{cluster_count:.0f}}, fewer than {MIN_CLUSTERS})"
    ),
    "provisional": "provisional: it has too few battles to count in the other models' ranks",
    "fixed_models": "the interval is about these {n:.0f} models only",
    "exceeds_resamples": (
        "the interval reaches above every resample, to allow for noise lowering the value"
    ),
    "half_named": "the test names half of the models or more, but assumes that most are unbiased",
    "always_ties": "it calls every battle a tie",
    "pooled_noise": "follows human votes only across models, so equal noise is assumed for all",
}
SEPARATION_NOTES = {
    "unbeaten": "unbeaten",
    "winless": "winless",
    "group": "in a group of models that won, or lost, every battle against another group",
}
CHANCE_RULE_NOTES = {
    "tie": "always calling a tie",
    "coin": "tossing a coin",
    "coin_or_identical": "tossing a coin, with a tie for identical captions",
}


def describe_status(row: Row) -> str:
    """Describe why the value of `row` is missing; empty if its status is ok."""
    # The favouritism table uses `status` for the test's decision, and `reason` for the code.
    return STATUS_NOTES.get(row.get("reason", row.get("status")), "").format_map(row)


def list_notes(row: Row) -> list[str]:
    """List the notes on `row`. A row outside the estimates schema can bring its own `note`."""
    if "coverage" not in row:
        note = row.get("note")
        return [note.rstrip(".")] if isinstance(note, str) and note else []
    notes = [describe_status(row), CHANCE_RULE_NOTES.get(row.get("chance_rule", ""), "")]
    if separation := SEPARATION_NOTES.get(row.get("separation", "")):
        notes.append(separation + ": its rating rests on the prior" * row["depends_on_prior"])
    flags = [flag for flag in FLAG_NOTES if row.get(flag) is True]
    if "provisional" in flags and "few_clusters" in flags:
        flags.remove("few_clusters")
    notes += [FLAG_NOTES[flag].format_map(row) for flag in flags]
    if row.get("provisional_count", 0) > 0:
        notes.append(f"models left out for having too few battles: {row['provisional_count']:.0f}")
    if 0 < row["coverage"] < 1:
        # Rounded down, so that a small gap never prints as 100%.
        notes.append(f"measured on {floor(1000 * row['coverage'] + 1e-9) / 10:g}% of the study")
    return [note for note in notes if note]


def add_notes(table: pd.DataFrame) -> pd.DataFrame:
    """Add the column `note` to a table of estimates. Other tables are returned unchanged."""
    if "coverage" not in table or "note" in table:
        return table
    notes = ["; ".join(list_notes(row)) for row in table.to_dict("records")]
    return table.assign(note=pd.Series(notes, index=table.index, dtype="str"))
