"""Simulated votes and ratings with a grouping column, for a metric named `mine`."""

import numpy as np
import pandas as pd

MODELS = ("m1", "m2", "m3", "m4")


def make_grouped_votes(noise_by_domain, image_count=60, seed=0):
    """Return battles, ratings and scores in which every image occurs in every domain.

    `noise_by_domain` is the standard deviation of the metric's error. It is multiplied by a
    factor of the image, so that the domains' estimates are correlated.
    """
    rng = np.random.default_rng(seed)
    index = pd.MultiIndex.from_product(
        [range(image_count), noise_by_domain, MODELS], names=["image", "domain", "model"]
    )
    captions = index.to_frame(index=False)
    quality = rng.normal(size=len(captions))
    image_factor = rng.lognormal(0, 0.7, image_count)[captions["image"]]
    noise = captions["domain"].map(noise_by_domain) * image_factor
    padding = [" word" * count for count in rng.integers(0, 30, len(captions))]
    captions["caption"] = [f"text{row}{words}" for row, words in enumerate(padding)]
    captions["mine"] = quality + noise * rng.normal(size=len(captions))
    captions["rating"] = np.clip(np.round(3 + quality), 1, 5)
    captions["quality"] = quality
    battles = captions.merge(captions, on=["image", "domain"], suffixes=("_a", "_b"))
    battles = battles[battles["model_a"] < battles["model_b"]]
    gap = battles["quality_a"] - battles["quality_b"]
    battles = battles.assign(winner=np.select([gap > 0.3, gap < -0.3], ["a", "b"], "tie"))
    sides = ["model_a", "model_b", "caption_a", "caption_b"]
    return (
        battles[["image", "domain", *sides, "winner"]].reset_index(drop=True),
        captions[["image", "domain", "model", "caption", "rating"]],
        captions[["image", "model", "caption", "mine"]],
    )
