"""Checks of the scoring input: errors, reasons to skip a metric, and warnings."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from capaudit.errors import InputError
from capaudit.metrics.base import Metric
from capaudit.metrics.classic import FAMILIES
from capaudit.metrics.language import find_wordless_texts
from capaudit.metrics.markup import CONTROL, find_control_tokens, find_texts_with_markup
from capaudit.metrics.registry import METRICS, load_metric
from capaudit.metrics.workload import Workload

_MAX_LISTED_TOKENS = 3
_MAX_SEARCHED_CAPTIONS = 1000


@dataclass(frozen=True)
class ScoringInput:
    """The input tables, which messages cite, and the workload built from them."""

    captions: pd.DataFrame
    references: pd.DataFrame
    table_names: tuple[str, str]
    workload: Workload
    image_directory: Path | None
    has_corpus: bool

    def locate_caption(self, pair_index: int) -> str:
        """Format the table name, row and image of the workload's caption at `pair_index`."""
        row_index = self.workload.row_of_pair[pair_index]
        return _format_location(self.table_names[0], self.captions, row_index)

    def locate_reference(self, reference_index: int) -> str:
        """Format the table name, row and image of the workload's reference."""
        row_index = self.workload.reference_rows[reference_index]
        return _format_location(self.table_names[1], self.references, row_index)


def check_options(options: Mapping[str, object], metrics: Iterable[Metric]) -> list[str]:
    """Raise on an unknown key of `options`; return a warning for each that `metrics` ignore."""
    if options.get("markup", "keep") not in ("keep", "strip"):
        raise InputError(f"The option markup is {options['markup']!r}, and must be keep or strip.")
    used_options = {"markup"}.union(*(metric.options for metric in metrics))
    unused_options = [option for option in options if option not in used_options]
    if not unused_options:
        return []
    known_options = sorted(used_options.union(*(load_metric(name).options for name in METRICS)))
    for option in unused_options:
        if option not in known_options:
            matches = get_close_matches(str(option).lower(), known_options, n=1)
            suggestion = f" Did you mean {matches[0]}?" if matches else ""
            raise InputError(
                f"No metric has an option {option!r}.{suggestion} There are: "
                f"{', '.join(known_options)}. A custom metric declares an option as a parameter "
                "with a default, or in `Metric.options`."
            )
    return [
        f"The option {option} has no effect: no selected metric reads it."
        for option in unused_options
    ]


def check_references(inputs: ScoringInput) -> None:
    """Raise unless every caption has a reference and every reference has a word."""
    workload = inputs.workload
    reference_counts = np.diff(workload.reference_starts)[workload.images]
    unmatched_indices = np.flatnonzero(reference_counts == 0)
    if len(unmatched_indices):
        raise InputError(
            f"{inputs.locate_caption(unmatched_indices[0])}: {inputs.table_names[1]} has no "
            f"reference for this image{_format_count(len(unmatched_indices), 'captions')}."
        )
    empty_indices = np.flatnonzero(find_wordless_texts(workload.references))
    if len(empty_indices):
        raise InputError(
            f"{inputs.locate_reference(empty_indices[0])}: the reference is empty or has no words"
            f"{_format_count(len(empty_indices), 'references')}. Remove it."
        )


def get_skip_reason(
    metric: Metric, inputs: ScoringInput, options: Mapping[str, object]
) -> str | None:
    """Return why `metric` cannot score `inputs`, with a hint; None if it can."""
    has_objects = "objects" in metric.options and options.get("objects") is not None
    if metric.needs_references and inputs.references.empty and not has_objects:
        return f"{metric.name} needs references, and none were given."
    if metric.needs_images and inputs.image_directory is None:
        return f"{metric.name} needs the images: pass their directory with --images."
    if metric.english_only and (location := _locate_non_english(inputs, metric.needs_references)):
        return f"{location}: the text is not English, and {metric.name} is for English only."
    if FAMILIES.get(metric.name) == "cider" and not inputs.has_corpus:
        workload = inputs.workload
        corpus_sizes = np.bincount(workload.corpora)
        corpus_of_pair = workload.corpora[workload.images]
        single_indices = np.flatnonzero(corpus_sizes[corpus_of_pair] == 1)
        if len(single_indices):
            return (
                f"{inputs.locate_caption(single_indices[0])}: {metric.name} weights n-grams by "
                "inverse document frequency, so one image alone always scores 0. Score more "
                "images, or give `score` a corpus (--frequencies coco-val2014, or a file)."
            )
    return None


def describe_empty_captions(workload: Workload) -> list[str]:
    """Return a warning with the count of captions that have no word, if there are any."""
    is_empty = find_wordless_texts(workload.captions)[workload.pair_of_row]
    if not is_empty.any():
        return []
    return [
        f"{is_empty.sum():,} of {len(is_empty):,} captions are empty or only punctuation; "
        "the built-in metrics score them 0."
    ]


def describe_markup(captions: pd.DataFrame, workload: Workload, *, stripped: bool) -> list[str]:
    """Return a warning for each kind of markup in `captions`, with its count by model."""
    notes = []
    for kind, pair_indices in find_texts_with_markup(workload.captions).items():
        if kind == CONTROL:
            texts = workload.captions.take(pair_indices[:_MAX_SEARCHED_CAPTIONS]).to_pylist()
            tokens = [*dict.fromkeys(find_control_tokens(" ".join(texts)))]
            suffix = ", and others" if len(tokens) > _MAX_LISTED_TOKENS else ""
            kind = f"{kind} ({', '.join(tokens[:_MAX_LISTED_TOKENS])}{suffix})"
        has_markup = np.isin(workload.pair_of_row, pair_indices)
        model_counts = _format_model_counts(captions, has_markup)
        notes.append(
            f"{has_markup.sum():,} of {len(has_markup):,} captions have {kind}{model_counts}."
        )
    if notes and stripped:
        notes[-1] += " This markup was stripped before scoring."
    elif notes:
        notes[-1] += (
            " BLEU, ROUGE-L, METEOR and CIDEr-D score such markup as text, as pycocoevalcap does."
            " To strip it first, add --option markup=strip."
        )
    return notes


def _locate_non_english(inputs: ScoringInput, with_references: bool) -> str | None:
    if inputs.workload.non_english_captions:
        return inputs.locate_caption(min(inputs.workload.non_english_captions))
    if with_references and inputs.workload.non_english_references:
        return inputs.locate_reference(min(inputs.workload.non_english_references))
    return None


def _format_location(table_name: str, table: pd.DataFrame, index: int) -> str:
    row_number = table["row"].iloc[index] if "row" in table else index + 1
    image = str(table["image"].iloc[index])
    return f"{table_name}, row {row_number} (image {image!r})"


def _format_count(count: int, noun: str) -> str:
    return f" (the first of {count:,} such {noun})" if count > 1 else ""


def _format_model_counts(captions: pd.DataFrame, mask: NDArray[np.bool_]) -> str:
    if "model" not in captions or captions["model"].nunique() < 2:
        return ""
    counts = pd.Series(mask).groupby(captions["model"].to_numpy()).agg(["sum", "size"])
    phrases = [
        f"{count:,} of {total:,} by {model}" for model, count, total in counts.itertuples() if count
    ]
    return f": {', '.join(phrases)}" if phrases else ""
