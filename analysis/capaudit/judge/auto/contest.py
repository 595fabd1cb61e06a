"""A submission's battles against the baselines, and the sample that `--precision` takes."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from capaudit.errors import InputError
from capaudit.judge.auto.testset import (
    fill_test_set,
    read_captions_by_model,
    read_first_references,
    read_test_set,
    validate_complete,
)
from capaudit.judge.requests import compute_digest
from capaudit.judge.run import JudgeBattles
from capaudit.judge.verdicts import OUTCOME_FOR_A
from capaudit.stats.arrays import Floats
from capaudit.stats.intervals import CRITICAL_Z
from capaudit.tables.table import InputTable, Source, format_value, format_values


@dataclass(frozen=True)
class Contest:
    """Side A is the submission. Battles are in rounds, each a random image of every baseline.

    Attributes:
        test_set_digest: Separates runs on different test sets.
    """

    battles: JudgeBattles
    baselines: tuple[str, ...]
    test_set_digest: str


def load_contest(
    submission: Source | InputTable,
    name: str,
    test_set_path: Path,
    *,
    captions: Source | InputTable | None = None,
    references: Source | InputTable | None = None,
    show_references: bool = True,
    seed: int = 0,
) -> Contest:
    """Pair `submission` with the test set, whose missing cells `captions` and `references` fill."""
    rows = read_test_set(test_set_path)
    rows = fill_test_set(
        rows,
        None if captions is None else read_captions_by_model(captions, rows["image"]),
        None if references is None else read_first_references(references, rows["image"]),
    )
    message = f"{test_set_path} needs --captions: no baseline's caption for"
    validate_complete(rows, "caption", message)
    show_references = show_references and rows["reference"].notna().any()
    if show_references:
        validate_complete(rows, "reference", f"{test_set_path} has references, but none for")
    baselines = tuple(rows["baseline"].unique())
    content = sorted(rows[["image", "baseline", "caption"]].to_numpy().tolist())

    rows = rows[rows["baseline"] != name]
    if rows.empty:
        raise InputError(
            f"{format_value(name)} is the only baseline of {test_set_path}, so it has no opponent."
        )
    rows = rows.assign(caption_a=_read_submission(submission, name, rows["image"]).array)
    validate_complete(rows, "caption_a", f"{submission} has no caption for")
    shuffle_keys = rows["image"].map(lambda image: compute_digest(seed, image))
    rows = rows.loc[shuffle_keys.sort_values().index]
    rows = rows.assign(round=rows.groupby("baseline").cumcount())
    rows = rows.sort_values(["round", "baseline"], ignore_index=True)
    frame = rows.rename(columns={"baseline": "model_b", "caption": "caption_b"})
    frame = frame.assign(model_a=name, winner=None)
    battles = JudgeBattles(frame, rows[["image", "reference"]] if show_references else None)
    return Contest(battles, baselines, compute_digest(content)[:8])


def compute_sample_size(contest: Contest, precision: float | None) -> int:
    """Count the battles, in whole rounds, that estimate the full score to within `precision`."""
    frame = contest.battles.frame
    if precision is None:
        return len(frame)
    population_sizes = frame["model_b"].value_counts().to_numpy(float)
    round_count = 1
    while True:
        sample_sizes = np.minimum(round_count, population_sizes)
        if _compute_margin(sample_sizes, population_sizes, len(contest.baselines)) <= precision:
            return int(sample_sizes.sum())
        round_count += 1


def estimate_score_bounds(
    contest: Contest, verdicts: pd.DataFrame, sample_size: int
) -> tuple[float, float] | None:
    """Estimate 95% bounds on the full score from the first `sample_size` rows of `verdicts`.

    Return None if the sample is the whole test set, or is unfinished. A failed reply's image
    leaves the population, as it does in a full run.
    """
    sample = verdicts.iloc[:sample_size]
    if sample_size == len(verdicts) or sample["status"].isin(["not_asked", "error"]).any():
        return None
    outcomes = sample["winner"].map(OUTCOME_FOR_A).astype(float).groupby(sample["model_b"])
    baseline_count = len(contest.baselines)
    max_score = 100 * outcomes.ngroups / baseline_count
    sample_sizes = outcomes.count()
    if sample_sizes.min() == 0:
        return -max_score, max_score
    failure_counts = outcomes.size() - sample_sizes
    population_sizes = verdicts.groupby("model_b").size() - failure_counts
    margin = _compute_margin(
        sample_sizes.to_numpy(float), population_sizes.to_numpy(float), baseline_count
    )
    score = float(100 * outcomes.mean().sum() / baseline_count)
    return max(score - margin, -max_score), min(score + margin, max_score)


def _compute_margin(sample_sizes: Floats, population_sizes: Floats, baseline_count: int) -> float:
    """Compute the 95% margin of error of a score, for sampling without replacement.

    The normal approximation uses an outcome's maximum variance, 1, so it suits any submission.
    """
    corrections = (population_sizes - sample_sizes) / np.maximum(population_sizes - 1, 1)
    standard_error = np.sqrt((corrections / sample_sizes).sum()) / baseline_count
    return float(100 * CRITICAL_Z * standard_error)


def _read_submission(submission: Source | InputTable, name: str, images: pd.Series) -> pd.Series:
    captions = read_captions_by_model(submission, images)
    if name in captions:
        return captions[name]
    if len(captions.columns) > 1:
        models = format_values(captions.columns)
        raise InputError(f"{submission} has the models {models}; choose one with --name.")
    return captions.iloc[:, 0]
