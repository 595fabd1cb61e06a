"""One simulated study, with its outcomes computed by pandas alone."""

from dataclasses import replace

import pandas as pd

from support.simulated_studies import (
    QUICK,
    simulate_arena,
    swap_sides,
)

BATTLES, SCORES = simulate_arena(images=500)
SHARE = {"a": 1, "tie": 0.5, "b": 0}
EXACT = replace(QUICK, ties="exact")


def add_exact_outcomes(battles, rater):
    """Add side a's outcome under the votes and under `rater`, with no tie threshold."""
    score = SCORES.set_index(["image", "model"])[rater]
    a, b = (battles.join(score, on=["image", f"model_{side}"])[rater] for side in "ab")
    return battles.assign(people=battles["winner"].map(SHARE), rated=1.0 * (a > b))


def stack_sides(table):
    """List each battle once from either side; the model is `model_a`."""
    mirrored = swap_sides(table).assign(people=1 - table["people"], rated=1 - table["rated"])
    return pd.concat([table, mirrored], ignore_index=True)


def build_design(battles):
    return pd.get_dummies(battles["model_a"], dtype=float) - pd.get_dummies(battles["model_b"])
