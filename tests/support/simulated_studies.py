"""Small seeded studies, as the DataFrames that a user would bring."""

import numpy as np
import pandas as pd

import capaudit
from capaudit.evaluation.protocol import Protocol
from capaudit.report.notes import add_notes

QUICK = Protocol(rounds=200)
OPPOSITE = {"a": "b", "b": "a"}


def build_battles(*records):
    """Build battles from `records` of (model a, model b, winner, count)."""
    rows = [record[:3] for record in records for _ in range(record[3])]
    return pd.DataFrame(rows, columns=["model_a", "model_b", "winner"])


def simulate_arena(strengths=(1.0, 0.4, -0.3, -1.1), images=150, per_image=4, seed=0):
    """Simulate battles, and the scores of a `good` and a `poor` metric."""
    random, models = np.random.default_rng(seed), len(strengths)
    names = np.array([f"m{number}" for number in range(models)])
    quality = strengths + random.normal(size=(images, models))
    words = random.integers(3, 25, size=quality.shape)
    texts = np.array(
        [[f"{i} by {m}" + " word" * words[i, m] for m in range(models)] for i in range(images)]
    )
    image = np.arange(images).repeat(per_image)
    a = random.integers(models, size=len(image))
    b = (a + random.integers(1, models, size=len(image))) % models
    margin = quality[image, a] - quality[image, b] + random.normal(size=len(image))
    battles = {
        "image": image.astype(str),
        "model_a": names[a],
        "model_b": names[b],
        "caption_a": texts[image, a],
        "caption_b": texts[image, b],
        "winner": np.where(np.abs(margin) < 0.4, "tie", np.where(margin > 0, "a", "b")),
    }
    scores = {
        "image": np.arange(images).repeat(models).astype(str),
        "model": np.tile(names, images),
        "good": (quality + 0.5 * random.normal(size=quality.shape)).ravel(),
        "poor": (quality + 4 * random.normal(size=quality.shape)).ravel(),
    }
    return pd.DataFrame(battles), pd.DataFrame(scores)


def swap_sides(battles):
    """Exchange the sides of `battles`."""
    new_names = {f"{n}_{x}": f"{n}_{y}" for n in ("model", "caption") for x, y in OPPOSITE.items()}
    return battles.rename(columns=new_names).replace({"winner": OPPOSITE})


def run_audit(battles, scores=(), protocol=QUICK, metrics="none", **options):
    return capaudit.audit(battles, scores=scores, metrics=metrics, protocol=protocol, **options)


def rank_models(battles, protocol=QUICK):
    """Return each model's entry in the leaderboard, best first."""
    models = capaudit.rank(battles, protocol=protocol).to_json()["models"]
    return {entry["model"]: entry for entry in models}


def get_row(table, **keys):
    """Return the only row of `table` that matches `keys`."""
    table = add_notes(table)
    matches = table[(table[list(keys)] == pd.Series(keys)).all(axis=1)]
    assert len(matches) == 1
    return matches.iloc[0]
