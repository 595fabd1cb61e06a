"""The analysis of `compare`: models' corpus scores, paired tests and leads at equal length."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import pandas as pd

from capaudit.analyses.compare_result import ALL, LENGTH, Comparison
from capaudit.errors import InputError
from capaudit.evaluation.equal_length import (
    MAX_RESCORED_PAIRS,
    ScoreFunction,
    add_equal_length_differences,
)
from capaudit.evaluation.model_comparison import (
    MIN_IMAGES,
    SharedCaptions,
    estimate_models,
    select_shared_captions,
)
from capaudit.evaluation.protocol import Protocol
from capaudit.metrics.scoring import ScoreTable
from capaudit.tables.captions import Captions
from capaudit.tables.references import get_file_names
from capaudit.tables.table import format_value, format_values

MAX_MODELS = 200
MAX_GROUPS = 100


def select_comparable_captions(loaded: Captions) -> Captions:
    """Keep the distinct captions of the images that all models share."""
    frame, name = loaded.frame, loaded.names[0]
    model_count = frame["model"].nunique()
    if column := loaded.run_column:
        raise InputError(
            f"{name}: a model has several captions of an image, which differ in "
            f"{format_value(column)}. Select one value (--where {column}=VALUE), split the table "
            f"(--by {column}), or delete the column to average the captions."
        )
    if model_count < 2:
        raise InputError(
            f"{name} has the captions of one model. To compare models, give a file for each, "
            "or one file with a model column."
        )
    if model_count > MAX_MODELS:
        raise InputError(
            f"{name} has {model_count:,} models; the limit for comparing is {MAX_MODELS}."
        )
    if frame["model"].hasnans:
        raise InputError(f"{name}, row {frame['row'][frame['model'].isna()].iloc[0]}: no model.")
    is_shared = loaded.shared()
    if not is_shared.any():
        raise InputError(f"No image has captions by all the models: {loaded.describe_coverage()}.")
    notes = loaded.notes if is_shared.all() else (*loaded.notes, loaded.describe_shared_images())
    comparable = frame[is_shared & loaded.get_distinct_mask()].reset_index(drop=True)
    return replace(loaded, frame=comparable, notes=notes)


def compare_models(
    loaded: Captions,
    scored: ScoreTable,
    rescore: ScoreFunction,
    protocol: Protocol,
    *,
    texts: Sequence[str],
    by: str | None,
    lower_is_better: Collection[str],
) -> Comparison:
    """Compare the models in `loaded`, which `select_comparable_captions` returned.

    Args:
        scored: The scores of `loaded`.
        rescore: Scores truncated captions with the settings of `scored`.
        texts: The captions as the metrics read them.
        by: The name of the column that `loaded` holds as `group`.
        lower_is_better: The metrics that rank models in ascending order.
    """
    groups, group_notes = _split_groups(loaded.frame, by)
    scores, tests = estimate_models(scored.scores, groups, protocol)
    captions = loaded.frame.assign(caption=texts)
    length_scores = scored.scores.get(LENGTH) or rescore(captions, [LENGTH])[LENGTH]
    captions["length"] = length_scores.values
    ranks = _rank_models(scores, lower_is_better)
    tests = add_equal_length_differences(tests, ranks, captions, groups, rescore, protocol)

    notes = [*loaded.notes, *group_notes, *scored.notes]
    notes += [f"For {scored.labels[name]}, a lower score is better." for name in lower_is_better]
    if unchecked_count := tests["length_could_explain"].isna().sum():
        notes.append(
            f"Significant leads that were not rescored at equal length: {unchecked_count:,}. That "
            f"is limited to the {MAX_RESCORED_PAIRS} best-ranked pairs of models, and to metrics "
            "that accept truncated captions."
        )
    resampling = f"unit:image|rounds:{protocol.rounds}|seed:{protocol.seed}|p:holm"
    return Comparison(
        scores=scores,
        paired_tests=tests,
        images={group: shared.image_count for group, shared in groups.items()},
        mean_lengths=groups[ALL].compute_model_means(length_scores.values),
        captions=loaded.frame[["image", "model", "caption"]].join(scored.table),
        references=loaded.references,
        labels=scored.labels,
        signature=f"{scored.signature}|{resampling}",
        notes=tuple(notes),
        metric_warnings={
            name: metric_scores.notes for name, metric_scores in scored.scores.items()
        },
        lower_is_better=tuple(lower_is_better),
        left_out=scored.left_out,
        by=by,
        image_directory=loaded.images,
        image_files={} if loaded.references is None else get_file_names(loaded.references),
    )


def _rank_models(scores: pd.DataFrame, lower_is_better: Collection[str]) -> pd.Series:
    values = scores["value"].mask(scores["metric"].isin(lower_is_better), -scores["value"])
    ranks = values.groupby([scores["group"], scores["metric"]]).rank(ascending=False)
    return ranks.set_axis(pd.MultiIndex.from_frame(scores[["group", "metric", "model"]]))


def _split_groups(
    captions: pd.DataFrame, by: str | None
) -> tuple[dict[str, SharedCaptions], list[str]]:
    """Return the shared captions of all images and of each group, and notes on the groups."""
    notes = []
    groups = {ALL: select_shared_captions(captions)}
    if by is not None:
        column = format_value(by)
        if (group_count := captions["group"].nunique()) > MAX_GROUPS:
            raise InputError(f"{column} has {group_count:,} values; the limit is {MAX_GROUPS}.")
        if missing_count := captions["image"][captions["group"].isna()].nunique():
            notes.append(f"{missing_count:,} images have no {column}, and count only in the total.")
        for group, rows in captions.groupby("group"):
            shared = select_shared_captions(rows)
            if len(shared.rows) == len(groups[ALL].rows):
                groups[group] = shared
            else:
                notes.append(f"{format_value(group)} is left out: not every model has its images.")
    small_groups = [
        group or "the total" for group, shared in groups.items() if shared.image_count < MIN_IMAGES
    ]
    if small_groups:
        scope = "" if by is None else f" for {format_values(small_groups)}"
        notes.append(f"No intervals or tests{scope}: they need {MIN_IMAGES} images.")
    return groups, notes
