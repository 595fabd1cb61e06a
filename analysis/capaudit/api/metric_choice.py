"""Resolve a user's choice of metrics, their direction and their options."""

import runpy
from collections.abc import Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path

from capaudit.errors import InputError
from capaudit.metrics.base import Metric
from capaudit.metrics.classic.corpus import COCO, DOCUMENT_UNITS
from capaudit.metrics.custom import MetricFunction, create_metric
from capaudit.metrics.registry import CLASSIC
from capaudit.tables.read import read_references
from capaudit.tables.sources import load_table
from capaudit.tables.table import InputTable, ReadOptions, Source

Choice = str | Metric | MetricFunction
Choices = Choice | Sequence[Choice] | None

LEARNED_METRICS = ("spice", "capture", "embedding", "facts", "ensemble")
IMAGE_METRICS = ("clipscore", "refclipscore", "ensemble-image")


def choose_metrics(metrics: Choices, *, has_images: bool) -> tuple[list[Choice], list[str]]:
    """Return the required metrics, and those that are computed only if they apply.

    Besides metrics' names, there are `classic` (the default), `all`, `none` and `FILE.py:NAME`.
    """
    metric_sets = {
        "none": (),
        "classic": CLASSIC,
        "all": CLASSIC + LEARNED_METRICS + (IMAGE_METRICS if has_images else ()),
    }
    required: list[Choice] = []
    optional: list[str] = []
    for metric in _list_choices(metrics):
        if not isinstance(metric, str):
            required.append(metric)
        elif metric.lower() in metric_sets:
            optional += metric_sets[metric.lower()]
        else:
            required.append(metric.lower())
    return required, optional


def apply_lower_is_better(
    metrics: Choices, names: str | Sequence[str]
) -> tuple[list[Choice], list[str]]:
    """Set `lower_is_better` on the user's functions among `metrics` that `names` lists.

    Returns the metrics, and the other `names`, which must be columns of scores.
    """
    remaining_names = [names] if isinstance(names, str) else list(names)
    choices: list[Choice] = []
    for choice in _list_choices(metrics):
        if not isinstance(choice, str):
            metric = choice if isinstance(choice, Metric) else create_metric(choice)
            if metric.name in remaining_names:
                remaining_names = [name for name in remaining_names if name != metric.name]
                choices.append(replace(metric, lower_is_better=True))
                continue
        choices.append(choice)
    return choices, remaining_names


def add_objects_option(
    options: Mapping[str, object] | None, objects: Source | None, encoding: str | None = None
) -> Mapping[str, object] | None:
    """Return the metric `options` with `objects`, if that is given. `encoding` is its file's."""
    if objects is None:
        return options
    if "objects" in (options or {}):
        raise InputError("objects is given twice: as --objects and as an --option.")
    table: Source | InputTable = objects
    # CHAIR has its own reader for COCO's instances file, which is JSON and so Unicode.
    if encoding and _is_file(objects) and Path(str(objects)).suffix.lower() != ".json":
        table = load_table(objects, "objects", ReadOptions(encoding=encoding), ("image", "object"))
    return {**(options or {}), "objects": table}


def decode_frequencies(frequencies: Source, encoding: str | None) -> Source:
    """Read `frequencies` as a table of references if it is a file and `encoding` is given."""
    if not encoding or not _is_file(frequencies) or frequencies in (*DOCUMENT_UNITS, COCO):
        return frequencies
    table = load_table(frequencies, "references", ReadOptions(encoding=encoding))
    return read_references(table).frame[["image", "reference"]]


def _is_file(source: Source) -> bool:
    return isinstance(source, str | PathLike) and Path(source).is_file()


def _list_choices(metrics: Choices) -> list[Choice]:
    """Return `metrics` as a list, with each `FILE.py:NAME` loaded."""
    if isinstance(metrics, str):
        metrics = [name.strip() for name in metrics.split(",") if name.strip()]
    elif not isinstance(metrics, Sequence):
        metrics = ["classic" if metrics is None else metrics]
    return [
        _load_function(metric) if isinstance(metric, str) and ".py:" in metric else metric
        for metric in metrics
    ]


def _load_function(reference: str) -> Metric | MetricFunction:
    file, _, name = reference.rpartition(":")
    if not Path(file).is_file():
        raise InputError(f"{file} does not exist, so the metric {name} cannot be loaded.")
    try:
        function: Metric | MetricFunction | None = runpy.run_path(file).get(name)
    except Exception as error:  # The file is the user's, and may raise anything.
        raise InputError(f"{file} failed to load: {type(error).__name__}: {error}") from error
    if function is None:
        raise InputError(f"{file} defines no {name}.")
    return function
