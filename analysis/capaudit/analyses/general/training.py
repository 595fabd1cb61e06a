"""Does training on a metric raise its score while the captions become more similar?"""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import pandas as pd

from capaudit.evaluation.estimates import select_rows
from capaudit.probes.captioner import FEATURES, Reward, Task, train_captioner
from capaudit.probes.estimation import Metrics, select_metrics
from capaudit.probes.training import (
    HUMAN,
    RANDOM_RUN_COUNT,
    UNTRAINED,
    estimate_caption_similarity,
    estimate_chance_overlap_change,
    estimate_score_gains,
)
from capaudit.report.findings import join_sentences
from capaudit.report.numbers import NumberFormat
from capaudit.report.result import Result
from capaudit.report.specs import FigureSpec, TableSpec

if TYPE_CHECKING:
    from capaudit.report.style import NotebookFigure

RANDOM = "random"
SIGNED = NumberFormat(digits=0, scale=100, signed=True)
GAIN_SCALE = "100 is the gap between a caption of another image and a human caption"


def plot_training_changes(table: pd.DataFrame) -> NotebookFigure:
    from capaudit.plots.dots import plot_dots

    return plot_dots(
        table,
        "target",
        "Change in training (%)",
        panels="measure",
        scale=100,
        lines={"": 0},
        share_x=False,
    )


def plot_gains(table: pd.DataFrame) -> NotebookFigure:
    from capaudit.plots.heatmap import plot_heatmap

    trained = table[~table["target"].isin([UNTRAINED, HUMAN])]
    is_reward = trained["target"] == trained["rater"]
    trained = trained.assign(target_label="Trained on " + trained["target_label"])
    return plot_heatmap(
        trained, "target", "rater", "Gain in score", SIGNED, centre=0, boxed=is_reward
    )


SPECS = {
    "training_summary": FigureSpec(
        "Rewarded score and caption overlap after training",
        "A toy captioner is trained by policy gradient on each reward, and then describes held-out "
        "images. Left: the change in the rewarded metric. Right: the change in the share of their "
        "words that the captions of two images have in common. Intervals are 95%, over images; "
        f"for random rewards the line is the range of {RANDOM_RUN_COUNT} runs.",
        plot=plot_training_changes,
    ),
    "training_scores": FigureSpec(
        "What training on one metric does to the others",
        f"The gain in each metric's score of held-out images, where {GAIN_SCALE}. Framed: the "
        "metric that was the reward.",
        only={"statistic": "gain"},
        plot=plot_gains,
    ),
    "training_weights": TableSpec(
        "The weights under each reward",
        "The captioner's weights after training. The first row is where every run starts.",
        rows=("target",),
        columns="feature",
        headings={"target": "Reward"},
        unit=NumberFormat(digits=2),
    ),
}


def analyse_training(
    task: Task, rewards: Mapping[str, Reward], metrics: Metrics, steps: int = 20, seed: int = 0
) -> Result:
    """Train on each reward, and score the held-out images' captions with each metric.

    Args:
        rewards: By the name of the metric among `metrics` that each computes.
    """
    selection = select_metrics(metrics)
    labels = {**selection.labels, RANDOM: "Random rewards", HUMAN: "Human", UNTRAINED: "Untrained"}
    captioners = {UNTRAINED: task.untrained}
    captioners |= {
        name: train_captioner(task, reward, steps, seed) for name, reward in rewards.items()
    }
    captions = pd.DataFrame(
        {name: captioner.describe(task.test_features) for name, captioner in captioners.items()}
    )
    captions[HUMAN] = task.test["caption"]
    weights = pd.DataFrame(
        {"target": name, "feature": feature, "value": value}
        for name, captioner in captioners.items()
        for feature, value in zip(FEATURES, captioner.weights, strict=True)
    )

    scores, gaming = estimate_score_gains(task, captions, selection.metrics)
    similarity = estimate_caption_similarity(captions)
    gains = select_rows(scores.query("target == rater"), statistic="score_change")
    chance = {
        "target": RANDOM,
        **estimate_chance_overlap_change(task, steps, seed),
        "n": RANDOM_RUN_COUNT,
    }
    overlap = select_rows(
        similarity[similarity["target"].isin(rewards)], statistic="overlap_change"
    )
    overlap = pd.concat([overlap, pd.DataFrame([chance])])
    summary = pd.concat(
        [
            gains.assign(measure="Rewarded score"),
            overlap.assign(measure="Overlap between captions"),
        ],
        ignore_index=True,
    )[["target", "measure", "value", "low", "high", "n"]]
    tables = {
        "training_summary": summary,
        "training_scores": scores,
        "training_likeness": similarity,
        "training_gaming": gaming,
        "training_weights": weights,
    }
    for name, table in tables.items():
        tables[name] = table.assign(target_label=[labels.get(key, key) for key in table["target"]])
    findings = _describe_training(gains.set_index("target"), overlap.set_index("target"), labels)
    finding = join_sentences(*findings, selection.describe_skipped())
    result = Result(finding, tables, SPECS, labels=labels)
    return selection.annotate_result(result)


def _describe_training(
    gains: pd.DataFrame, overlap: pd.DataFrame, labels: Mapping[str, str]
) -> list[str]:
    significant = gains.index[(gains["low"] > 0) & (overlap.loc[gains.index, "low"] > 0)]
    chance = overlap.loc[RANDOM]
    above_chance_count = (overlap.loc[gains.index, "value"] > chance["high"]).sum()
    name = gains.index[0]
    return [
        f"Training on {labels[name]} changes that score by "
        f"{SIGNED.format_value(gains.loc[name, 'value'])}% "
        "on held-out images, and the overlap between captions by "
        f"{SIGNED.format_value(overlap.loc[name, 'value'])}%.",
        f"For {len(significant)} of the {len(gains)} rewards, both the score and the overlap "
        "between captions rise significantly.",
        f"For {above_chance_count} of the {len(gains)}, the overlap rises more than in any of "
        f"{RANDOM_RUN_COUNT} runs on random rewards.",
    ]
