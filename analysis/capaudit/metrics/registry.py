"""The built-in metrics and their sub-scores by name. Modules are imported on demand."""

from dataclasses import replace
from difflib import get_close_matches
from functools import cache, partial
from importlib import import_module
from typing import Any

import numpy as np
from numpy.typing import NDArray

from capaudit.errors import InputError
from capaudit.metrics.base import Batch, Metric, Scores
from capaudit.metrics.classic import FAMILIES

# Each module defines its metric as a constant: `rouge-l` is `ROUGE_L`.
_MODULES = {
    "length": "classic.length",
    **dict.fromkeys(FAMILIES, "classic.overlap"),
    "chair-s": "chair",
    "chair-i": "chair",
    "spice": "scene_graph.spice",
    "spice-java": "scene_graph.spice",
    "capture": "scene_graph.capture",
    "embedding": "learned.embedding",
    "facts": "learned.facts",
    "ensemble": "learned.ensemble",
    "ensemble-image": "learned.ensemble",
    "bertscore": "learned.bertscore",
    "clipscore": "learned.clipscore",
    "refclipscore": "learned.clipscore",
}

_PRECISION_RECALL = ("precision", "recall")
_TUPLE_KINDS = ("object", "attribute", "relation")
_SPICE_KINDS = (*_TUPLE_KINDS, "colour", "count", "size")
_SUFFIXES = ("", "_precision", "_recall")

# The keys of each metric's `Scores.parts`, declared so that a typo fails before any computation.
SUB_SCORES = {
    "chair-s": ("hallucinated", "mentions"),
    "chair-i": ("hallucinated", "mentions"),
    "spice": (*_PRECISION_RECALL, *(kind + end for kind in _SPICE_KINDS for end in _SUFFIXES)),
    "spice-java": (*_PRECISION_RECALL, *_TUPLE_KINDS),
    "capture": (*_PRECISION_RECALL, *(kind + end for kind in _TUPLE_KINDS for end in _SUFFIXES)),
    "embedding": _PRECISION_RECALL,
    "facts": _PRECISION_RECALL,
    "ensemble": ("meaning", *_PRECISION_RECALL),
    "ensemble-image": ("meaning", *_PRECISION_RECALL, "image"),
    "bertscore": _PRECISION_RECALL,
    "clipscore": ("cosine", "too_long"),
    "refclipscore": ("cosine", "too_long"),
}

# Every name that `load_metric` accepts.
METRICS = (*_MODULES, *(f"{name}.{part}" for name, parts in SUB_SCORES.items() for part in parts))
# These need no model and no download.
CLASSIC = ("length", *FAMILIES)
# These score each caption from its text and references alone, so chunks can run on a cluster.
CHUNKABLE = ("spice", "capture", "embedding", "facts", "ensemble", "bertscore")


@cache
def load_metric(name: str) -> Metric:
    """Load the built-in metric or sub-score `name`, such as `facts` or `facts.precision`."""
    if name not in METRICS:
        raise InputError(_describe_unknown_name(name))
    parent_name, _, part = name.partition(".")
    if part:
        return create_sub_metric(load_metric(parent_name), part)
    module = import_module(f"capaudit.metrics.{_MODULES[name]}")
    metric: Metric = getattr(module, name.upper().replace("-", "_"))
    return metric


def create_sub_metric(parent: Metric, part: str) -> Metric:
    """Create the metric for the sub-score `part`, with the requirements of `parent`."""
    return replace(
        parent,
        name=f"{parent.name}.{part}",
        label=_format_label(parent.label, part),
        compute=partial(_compute_sub_score, parent, part),
        parent=parent,
    )


def select_sub_score(parent: Metric, part: str, scores: Scores) -> Scores:
    """Select the sub-score `part` from `scores`, which `parent` computed.

    Its corpus score is the mean over the captions for which it is defined.
    """
    if part not in scores.parts:
        raise InputError(_describe_unknown_part(parent.name, part, [*scores.parts]))
    values = np.asarray(scores.parts[part], dtype=np.float64)
    is_defined = ~np.isnan(values)
    if len(values) and not is_defined.any():
        raise InputError(f"{parent.name}.{part} is undefined for all {len(values):,} captions.")
    notes = scores.notes
    if not is_defined.all():
        notes += (
            f"{parent.name}.{part} is undefined for {np.sum(~is_defined):,} of {len(values):,} "
            "captions, which have no score and are excluded from its mean.",
        )
    return Scores(
        values,
        signature=scores.signature,
        notes=notes,
        label=_format_label(scores.label or parent.label, part),
        statistics=np.column_stack([np.where(is_defined, values, 0), is_defined]),
        pool=_divide_totals,
    )


def _compute_sub_score(parent: Metric, part: str, batch: Batch) -> Scores:
    return select_sub_score(parent, part, parent.compute(batch))


def _divide_totals(totals: NDArray[Any]) -> NDArray[np.float64]:
    """Divide the sums of scores by their counts; NaN where the count is 0."""
    with np.errstate(invalid="ignore"):
        return np.asarray(totals[:, 0] / totals[:, 1])


def _format_label(parent_label: str, part: str) -> str:
    return f"{parent_label} {part.replace('_', ' ')}"


def _describe_unknown_name(name: str) -> str:
    parent_name, _, part = name.partition(".")
    if parent_name in _MODULES:
        return _describe_unknown_part(parent_name, part, [*SUB_SCORES.get(parent_name, ())])
    matches = get_close_matches(name.lower(), METRICS, n=1)
    suggestion = f" Did you mean {matches[0]}?" if matches else ""
    return f"No metric is called {name!r}.{suggestion} There are: {', '.join(_MODULES)}."


def _describe_unknown_part(name: str, part: str, parts: list[str]) -> str:
    return f"{name} has no sub-score {part!r}. Its sub-scores: {', '.join(parts) or 'none'}."
