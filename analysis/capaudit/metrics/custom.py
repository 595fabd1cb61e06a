"""A user's function as a metric. Its parameter names determine its arguments."""

import inspect
import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from capaudit.errors import InputError
from capaudit.metrics.base import Batch, CaptionError, Metric, Scores
from capaudit.progress import progress

MetricFunction = Callable[..., Any]

_REFERENCE_PARAMETERS = ("references", "refs")
_IMAGE_PARAMETERS = ("image", "images")


def create_metric(function: MetricFunction, name: str | None = None) -> Metric:
    """Create a metric from `function(caption, references)`, which returns a number.

    - A parameter `image` receives the image's path; without an image directory, its file name
      or else its id. The function may then omit `references`.
    - If the first parameter is `captions`, the function is called once with lists, as in
      `function(captions, references, images)`, and returns a number for each caption.
    - Any further parameter with a default is an option, which `--option` sets.
    """
    name = name or getattr(function, "__name__", type(function).__name__).strip("<>")
    parameters = _get_parameters(function)
    parameter_names = [parameter.name for parameter in parameters]
    takes_batch = parameter_names[:1] == ["captions"]
    image_key = next((key for key in parameter_names[1:] if key in _IMAGE_PARAMETERS), None)
    remaining = [parameter for parameter in parameters[1:] if parameter.name != image_key]
    # In `function(caption, image, weight=2)`, `weight` is an option and not the references.
    takes_references = not image_key or any(map(_is_reference_parameter, remaining[:1]))
    reference_parameter = remaining.pop(0) if takes_references and remaining else None
    defaults = {
        parameter.name: parameter.default
        for parameter in remaining
        if parameter.default is not parameter.empty
    }

    def call_function(options: Mapping[str, object], text: Any, references: Any, file: Any) -> Any:
        keywords = {**options, image_key: file} if image_key else options
        if not takes_references:
            return function(text, **keywords)
        if reference_parameter and (
            image_key or reference_parameter.kind is inspect.Parameter.KEYWORD_ONLY
        ):
            return function(text, **{reference_parameter.name: references}, **keywords)
        return function(text, references, **keywords)

    def compute_scores(batch: Batch) -> Scores:
        options = {
            option: _parse_option(option, batch.options[option], default)
            for option, default in defaults.items()
            if option in batch.options
        }
        call = partial(call_function, options)
        references = [list(texts) for texts in batch.references]
        files = _get_image_files(batch, resolve_paths=bool(image_key))
        if takes_batch:
            values = _score_batch(name, call, list(batch.captions), references, files)
        else:
            rows = zip(batch.captions, references, files, strict=True)
            indexed_rows = progress(enumerate(rows), name, len(batch.captions))
            values = [_score_caption(index, call, *row) for index, row in indexed_rows]
        signature = ",".join(f"{option}={value}" for option, value in options.items())
        return Scores(np.array(values, dtype=np.float64), signature=signature)

    return Metric(name, name, compute_scores, needs_references=False, options=tuple(defaults))


def _get_parameters(function: MetricFunction) -> list[inspect.Parameter]:
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:  # A compiled function may have no signature.
        return []
    except TypeError as error:
        raise InputError(f"{function!r} is not a metric: give a name or a function.") from error
    variadic_kinds = inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD
    return [parameter for parameter in parameters if parameter.kind not in variadic_kinds]


def _is_reference_parameter(parameter: inspect.Parameter) -> bool:
    return parameter.name in _REFERENCE_PARAMETERS or parameter.default is parameter.empty


def _get_image_files(batch: Batch, *, resolve_paths: bool) -> list[str]:
    files: Mapping[str, object] = batch.image_files
    if resolve_paths and batch.image_folder is not None:
        from capaudit.tables.images import find_images

        files = find_images(batch.image_folder, batch.images, batch.image_files)
    return [str(files.get(image, image)) for image in batch.images]


def _parse_option(option: str, value: object, default: object) -> object:
    """Convert a command-line string `value` to the type of `default`."""
    if not isinstance(value, str) or not isinstance(default, int | float):
        return value
    try:
        if isinstance(default, bool):
            return {"true": True, "false": False}[value.lower()]
        return int(value) if isinstance(default, int) and value.isdecimal() else float(value)
    except KeyError, ValueError:
        expected = "true or false" if isinstance(default, bool) else "a number"
        raise InputError(f"The option {option} is {value!r}, and must be {expected}.") from None


def _score_caption(index: int, call: MetricFunction, *arguments: object) -> float:
    try:
        value = call(*arguments)
    except Exception as error:
        raise CaptionError(index, f"raised {type(error).__name__}: {error}") from error
    return _convert_score(index, value)


def _score_batch(name: str, call: MetricFunction, *arguments: object) -> list[float]:
    try:
        values = call(*arguments)
    except Exception as error:
        raise InputError(f"{name} raised {type(error).__name__}: {error}") from error
    if isinstance(values, str | Mapping) or not np.iterable(values):
        raise InputError(
            f"{name} takes `captions`, so it must return a list with a number for each of them; "
            f"it returned a {type(values).__name__}."
        )
    return [_convert_score(index, value) for index, value in enumerate(values)]


def _convert_score(index: int, value: Any) -> float:
    try:
        return math.fsum([value])  # Unlike `float`, this rejects strings.
    except (TypeError, ValueError) as error:
        raise CaptionError(index, f"returned {value!r}, which is not a number") from error
