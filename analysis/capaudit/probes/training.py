"""Measure how training on a reward changes the toy captioner's held-out captions."""

import numpy as np
import pandas as pd

from capaudit.probes.captioner import Task, build_vocabulary, build_word_matrix, train_captioner
from capaudit.probes.estimation import (
    Metrics,
    bootstrap_means,
    bootstrap_row_weights,
    divide_draws,
    score_rows,
    stack_tables,
    summarise_draws,
)
from capaudit.stats.arrays import Floats

# Tables of captions have a row for each test image, these columns, and one for each reward.
UNTRAINED = "untrained"
HUMAN = "people"
# The range of this many runs is a 95% prediction interval for one more.
RANDOM_RUN_COUNT = 39


def compute_overlap(captions: list[str], weights: Floats) -> Floats:
    """Return the mean pairwise Jaccard index of the words of `captions`, per row of `weights`."""
    words = build_word_matrix(captions, build_vocabulary(captions))
    intersections = words @ words.T
    sizes = words.sum(axis=1)
    jaccard = intersections / (sizes + sizes[:, None] - intersections)
    off_diagonal = 1 - np.eye(len(words))
    weighted_sums = ((weights @ (jaccard * off_diagonal)) * weights).sum(axis=1)
    pair_counts = ((weights @ off_diagonal) * weights).sum(axis=1)
    return np.asarray(weighted_sums / pair_counts)


def estimate_caption_similarity(captions: pd.DataFrame) -> pd.DataFrame:
    """Estimate the similarity between the captions of different images.

    Returns:
        statistic, target (the column), value, low, high, n. The statistics: `overlap`, the share
        of their words that two images' captions have in common; `overlap_change`, its change
        relative to the untrained captioner's; and `distinct`, the share of distinct captions.
    """
    weights = bootstrap_row_weights(len(captions))
    draws = pd.DataFrame(
        {key: compute_overlap(list(texts), weights) for key, texts in captions.items()}
    )
    relative_changes = draws.div(draws[UNTRAINED], axis="index") - 1
    distinct = (captions.nunique() / len(captions)).rename_axis("rater").reset_index(name="value")
    tables: dict[tuple[object, ...], pd.DataFrame] = {
        ("overlap",): summarise_draws(draws.to_numpy(), captions),
        ("overlap_change",): summarise_draws(relative_changes.to_numpy(), captions),
        ("distinct",): distinct.assign(n=len(captions)),
    }
    return (
        stack_tables(tables, ["statistic"]).rename(columns={"rater": "target"}).drop(columns="note")
    )


def estimate_chance_overlap_change(task: Task, steps: int, seed: int) -> dict[str, float]:
    """Return the median and range of `overlap_change` in runs whose rewards are random numbers.

    This is the control: training can make captions similar without any metric.
    """
    random, weights = np.random.default_rng([seed, 1]), np.ones((1, len(task.test)))
    captioners = [task.untrained] + [
        train_captioner(task, lambda captions, _: random.random(len(captions)), steps, seed)
        for _ in range(RANDOM_RUN_COUNT)
    ]
    caption_lists = (captioner.describe(task.test_features) for captioner in captioners)
    initial, *finals = (compute_overlap(captions, weights)[0] for captions in caption_lists)
    relative_changes = np.array(finals) / initial - 1
    return {
        "value": float(np.median(relative_changes)),
        "low": relative_changes.min(),
        "high": relative_changes.max(),
    }


def estimate_score_gains(
    task: Task, captions: pd.DataFrame, metrics: Metrics
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Estimate each metric's change on the test images, and each reward's excess gain.

    Returns:
        target (the column), statistic, rater, value, low, high, n, note. The statistics: `score`;
        `score_change`, relative to the untrained captioner's; and `gain`, the change in units of
        the difference between a human caption and a caption of another image.

        target, rater, value, low, high, n, note: the excess gain of `rater` minus that of `target`.
        A metric's excess gain is its gain when it is the reward, minus the mean gain under the
        other metrics. The target `none` gives the excess gain itself.
    """
    versions = captions.assign(unrelated=np.roll(captions[HUMAN], 1))
    rows = pd.concat({key: task.test.assign(caption=texts) for key, texts in versions.items()})
    scores = score_rows(rows, metrics)
    draws = {key: bootstrap_means(scores.loc[key]) for key in versions}
    baseline = draws[HUMAN] - draws.pop("unrelated")
    initial, template = draws[UNTRAINED], scores.loc[UNTRAINED]

    tables: dict[tuple[object, ...], pd.DataFrame] = {}
    excess = {}
    for target, target_draws in draws.items():
        gains = pd.DataFrame(divide_draws(target_draws - initial, baseline), columns=scores.columns)
        tables[target, "score"] = summarise_draws(target_draws, template)
        tables[target, "score_change"] = summarise_draws(
            divide_draws(target_draws - initial, initial), template
        )
        tables[target, "gain"] = summarise_draws(gains.to_numpy(), template)
        if target in scores:
            excess[target] = gains[target] - gains.drop(columns=target).mean(axis="columns")
    excess_gains = pd.DataFrame(excess)
    difference_tables: dict[tuple[object, ...], pd.DataFrame] = {
        (other,): summarise_draws(
            excess_gains.sub(subtrahend, axis="index").to_numpy(), template[excess_gains.columns]
        )
        for other, subtrahend in {"none": 0, **excess}.items()
    }
    excess_differences = stack_tables(difference_tables, ["target"]).query("target != rater")
    return stack_tables(tables, ["target", "statistic"]), excess_differences
