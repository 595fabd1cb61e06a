"""`capaudit.compare`: several models' captions in, a table with intervals and tests out."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from os import PathLike

import pandas as pd

from capaudit.analyses.compare import compare_models, select_comparable_captions
from capaudit.analyses.compare_result import LENGTH, Comparison
from capaudit.api.metric_choice import (
    Choices,
    add_objects_option,
    apply_lower_is_better,
    choose_metrics,
    decode_frequencies,
)
from capaudit.api.score import score_loaded_captions
from capaudit.api.sources import Sources, list_sources
from capaudit.errors import InputError
from capaudit.evaluation.protocol import Protocol
from capaudit.metrics.base import Scores
from capaudit.metrics.markup import strip_markup
from capaudit.metrics.registry import METRICS
from capaudit.metrics.scoring import resolve_metrics, score_captions
from capaudit.tables.captions import load_captions
from capaudit.tables.table import Columns, ReadOptions, Source, Where, format_values


def compare(
    captions: Sources | Mapping[str, Source],
    references: Source | None = None,
    *,
    metrics: Choices = None,
    by: str | None = None,
    images: str | PathLike[str] | None = None,
    columns: Columns = None,
    frequencies: Source = "images",
    lower_is_better: str | Sequence[str] = (),
    encoding: str | None = None,
    where: Where = None,
    objects: Source | None = None,
    options: Mapping[str, object] | None = None,
    rounds: int = 2000,
    seed: int = 0,
) -> Comparison:
    """Compare models on the images that all of them have captions of.

    Args:
        captions: A file or DataFrame with `image, caption, model`; or one for each model, in a
            list or under the model's name.
        references: The same with `image, reference`. The captions may carry them instead.
        metrics: Names, or functions of a caption and its references. The default is `classic`.
        by: A column of the captions or the references, such as a domain, that splits the table.
        images: The directory of images, for the metrics that look at them and for the page.
        columns: Maps a canonical column name to yours, as in `{"caption": "hyp"}`.
        frequencies: What CIDEr counts n-grams in: `images`, `rows`, `coco-val2014`, or a table.
        lower_is_better: The names of your functions where a lower score is better.
        encoding: The encoding of text files that are neither UTF-8 nor marked by a BOM.
        where: Keep only the rows with these values, as in `{"split": "test"}`.
        objects: For CHAIR, `image, object` rows or COCO's instances file.
        options: Settings of the metrics, by name.
        rounds: The number of resamples of the images.
    """
    protocol = Protocol(rounds=rounds, seed=seed)
    sources = captions if isinstance(captions, Mapping) else list_sources(captions)
    metrics, unknown_names = apply_lower_is_better(metrics, lower_is_better)
    if unknown_names:
        raise InputError(
            f"--lower-is-better: --metrics has no function {format_values(unknown_names)}."
        )
    read_options = ReadOptions(columns, None, encoding, where)
    loaded = select_comparable_captions(load_captions(sources, references, read_options, by))
    options = add_objects_option(options, objects, encoding) or {}
    files = sources.values() if isinstance(sources, Mapping) else sources
    inputs = (*files, references, frequencies, objects)
    frequencies = decode_frequencies(frequencies, encoding)
    scored = score_loaded_captions(
        loaded, metrics, images, frequencies=frequencies, options=options
    )
    if list(scored.scores) == [LENGTH] and loaded.references is None and scored.left_out:
        raise InputError(f"{loaded.names[0]} has no references. Give them with --references FILE.")
    image_directory = loaded.images if images is None else images
    required, optional = choose_metrics(metrics, has_images=image_directory is not None)
    resolved = resolve_metrics([LENGTH, *optional]) | resolve_metrics(required)

    # The rows that are rescored are truncations, so their count per image means nothing.
    counts_rows = isinstance(frequencies, str) and frequencies == "rows"
    score_table = partial(
        score_captions,
        references=loaded.references,
        images=image_directory,
        frequencies="images" if counts_rows else frequencies,
    )

    def score_truncations(table: pd.DataFrame, names: Sequence[str]) -> dict[str, Scores]:
        scores: dict[str, Scores] = {}
        built_in = [resolved[name] for name in names if name in METRICS]
        custom = [[resolved[name]] for name in names if name not in METRICS]
        for batch in filter(None, (built_in, *custom)):
            declared = {"markup", *(key for metric in batch for key in metric.options)}
            batch_options = {key: value for key, value in options.items() if key in declared}
            # A function may look its scores up by caption, and so reject a truncated one.
            with suppress(InputError):
                scores |= score_table(table, metrics=batch, options=batch_options).scores
        return scores

    texts = loaded.frame["caption"].fillna("").tolist()
    if options.get("markup") == "strip":
        texts = [strip_markup(text) for text in texts]
    ascending = [name for name in scored.scores if resolved[name].lower_is_better]
    comparison = compare_models(
        loaded, scored, score_truncations, protocol, texts=texts, by=by, lower_is_better=ascending
    )
    return replace(comparison, image_directory=image_directory, inputs=inputs)
