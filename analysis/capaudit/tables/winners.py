"""Convert the labels in a `winner` column to outcomes."""

import re

import numpy as np
import pandas as pd

from capaudit.errors import InputError
from capaudit.study import WINNERS
from capaudit.tables.cells import NUMBER
from capaudit.tables.column_names import get_field_name, normalize_name
from capaudit.tables.table import InputTable, Winners, format_value, get_header_hint, reject_rows

SPELLINGS = {
    "a": "a left first leftvote winner.x",
    "b": "b right second rightvote winner.y",
    "tie": "tie tied draw equal same both_good tie_(inconsistent) tievote winner.draw",
    "both_bad": "both_bad tie_(bothbad) bothbad_vote both_are_bad bad neither",
    "skip": "skip skipped",
}
LABELS = {
    normalize_name(label): winner
    for winner, labels in SPELLINGS.items()
    for label in labels.split()
}
# Such as `model_a`, `Caption 2 is better` and `A wins`.
SIDE = re.compile(
    "(?:(?:model|caption|response|output|answer|system|generator|option)([ab12])|([ab]))"
    "(?:(?:is)?better|wins)?"
)
COMPARISONS = {"a>b": "a", "a>>b": "a", "b>a": "b", "b>>a": "b", "a=b": "tie"}
SWAPPED = {"a": "b", "b": "a"}


def parse_label(label: str) -> str | None:
    """Return the outcome that `label` stands for, or None if it is unknown."""
    if side := SIDE.fullmatch(normalize_name(label)):
        return "a" if (side[1] or side[2]) in "a1" else "b"
    return LABELS.get(normalize_name(label)) or COMPARISONS.get(
        label.lower().strip("[]").replace(" ", "")
    )


def _parse_numeric_labels(table: InputTable, labels: list[str]) -> dict[str, str]:
    """Return the outcomes of numeric `labels`, if the model columns end in 1 and 2.

    AlpacaEval's preference runs from 1 to 2; 1.5, or 0 in older files, is a draw.
    """
    sides = [get_field_name(table.roles[role]) for role in ("model_a", "model_b")]
    numbers = {label: float(label) for label in labels if re.fullmatch(NUMBER, label)}
    if [side[-1:] for side in sides] != ["1", "2"]:
        return {}
    if sides[0] != "generator1":
        return {label: "ab"[int(value) - 1] for label, value in numbers.items() if value in (1, 2)}
    draws = (1.5, 0) if max(numbers.values(), default=0) > 1 else ()
    return {
        label: "tie" if value in draws else "ab"[value > 1.5]
        for label, value in numbers.items()
        if 1 <= value <= 2 or value in draws
    }


def _parse_user_labels(winners: Winners, labels: list[str]) -> dict[str, str]:
    """Return the outcomes that the mapping `winners` gives to `labels`."""
    outcomes = {}
    for label, outcome in (winners or {}).items():
        if outcome not in WINNERS:
            raise InputError(
                f"The winner {format_value(label)} cannot mean {format_value(outcome)}: "
                f"use {', '.join(WINNERS)}."
            )
        outcomes[str(label).strip().casefold()] = outcome
    integer_labels = {label: re.sub(r"(?<=\d)\.0$", "", label.casefold()) for label in labels}
    matches = {
        label: outcomes.get(label.casefold()) or outcomes.get(integer_labels[label])
        for label in labels
    }
    return {label: outcome for label, outcome in matches.items() if outcome}


def parse_winners(table: InputTable, winners: Winners = None) -> pd.Series:
    """Return one of `WINNERS` for each row; missing if the label is empty or names both models.

    A label is a side or a model's name. Where it could be either, as with a model called `A`,
    the rest of the file must show which is meant. What `winners` says a label means is final.
    """
    frame, name = table.frame, table.name
    labels = frame["winner"].dropna().unique().tolist()
    outcomes = {text: parse_label(text) for text in labels} | _parse_numeric_labels(table, labels)
    models = {*frame["model_a"].dropna().unique(), *frame["model_b"].dropna().unique()}
    has_names = not set(map(str.lower, models)).isdisjoint(map(str.lower, labels))
    if not winners and not has_names and all(outcomes.values()):
        return frame["winner"].map(outcomes).astype("str")
    by_user = frame["winner"].map(_parse_user_labels(winners, labels)).astype("str")
    label = frame["winner"].mask(by_user.notna())
    by_side = label.map(outcomes).astype("str").fillna(by_user)
    is_a, is_b = label == frame["model_a"], label == frame["model_b"]
    is_exact = is_a | is_b
    is_a |= ~is_exact & (label.str.lower() == frame["model_a"].str.lower())
    is_b |= ~is_exact & (label.str.lower() == frame["model_b"].str.lower())
    is_model = is_a | is_b
    is_unknown = label.notna() & by_side.isna() & ~is_model
    reject_rows(
        name,
        is_unknown,
        "the winner {} is neither of the row's models, nor a, b, tie, both_bad or skip. "
        "Say what it means with --winner LABEL=MEANING, as in --winner 0=a."
        + get_header_hint(is_unknown),
        label,
    )
    if not is_model.any():
        return by_side
    by_name = pd.Series(np.where(is_a, "a", "b"), frame.index, dtype="str").where(is_a ^ is_b)
    is_ambiguous = by_side.notna() & by_name.notna() & (by_side != by_name)
    uses_sides = (by_side.isin(SWAPPED) & ~is_model).any()
    uses_names = (is_model & by_side.isna()).any()
    if not uses_names and (uses_sides or not is_exact.any()):
        return by_side
    # In a file of names, `tie` is still needed for ties, so a model of that name is never clear.
    is_resolved = by_side.isin(SWAPPED) & (uses_names and not uses_sides)
    reject_rows(
        name,
        is_ambiguous & ~is_resolved,
        "the winner {} is both a model's name and a label for another outcome. "
        "Write the winners as left, right and draw, or rename the model.",
        label,
    )
    return by_name.fillna(by_side)
