"""The schema of params.yaml. An unknown key is an error, so a misspelling never gets a default."""

import re
from difflib import get_close_matches
from typing import TYPE_CHECKING, Annotated, Any

import yaml
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    ValidationError,
    model_validator,
)

from capaudit.errors import InputError
from capaudit.pipeline.output import get_project_path

if TYPE_CHECKING:
    from pydantic_core import ErrorDetails


def _convert_scalar(value: object) -> object:
    # YAML reads the labels in `winners: {1: a, true: a}` as numbers and booleans.
    return str(value) if isinstance(value, int | float) else value


def _validate_study_name(name: str) -> str:
    # The name becomes a directory name and a shell argument.
    if not re.fullmatch(r"[A-Za-z0-9][\w-]*", name, re.ASCII) or name == "general":
        raise ValueError("invalid study name. Use letters, digits and hyphens, and not `general`")
    return name


def _wrap_scalar(value: object) -> object:
    return [value] if isinstance(value, str | int | float) else value


def _validate_protocol_fields(fields: dict[str, Any]) -> dict[str, Any]:
    from capaudit.evaluation.protocol import Protocol, parse_protocol_fields

    try:
        parsed = parse_protocol_fields(fields)
        Protocol(**parsed)
    except InputError as error:
        raise ValueError(str(error).removesuffix(".")) from error
    return parsed


type StringList = Annotated[list[str], BeforeValidator(_wrap_scalar)]
type Label = Annotated[str, BeforeValidator(_convert_scalar)]
type LabelList = Annotated[list[Label], BeforeValidator(_wrap_scalar)]
type StudyName = Annotated[Label, AfterValidator(_validate_study_name)]


class _Config(BaseModel):
    model_config = ConfigDict(frozen=True, strict=True)

    @model_validator(mode="before")
    @classmethod
    def _validate_keys(cls, mapping: object) -> object:
        """Read an empty YAML node as the defaults, and reject unknown keys with a suggestion."""
        if mapping is None:
            return {}
        if not isinstance(mapping, dict):
            raise ValueError(f"expected a mapping of keys to values, not {mapping!r}")
        valid_keys = list(cls.model_fields)
        for key in mapping:
            if key in valid_keys:
                continue
            if matches := get_close_matches(str(key), valid_keys, n=1):
                raise ValueError(f"unknown key {key!r}. Did you mean {matches[0]}?")
            raise ValueError(f"unknown key {key!r}. Valid keys: {', '.join(valid_keys)}")
        return mapping


class StudyConfig(_Config):
    """One study's configuration. File names are relative to data/raw/<study>/, a DVC dependency."""

    title: str = ""
    votes: str = ""
    references: str = ""
    captions: str = ""
    images: str = ""
    simulated: bool = False
    columns: dict[Label, Label] = {}
    winners: dict[Label, Label] = {}
    encoding: str = ""
    where: dict[Label, LabelList] = {}
    objects: str = ""
    models: LabelList = []
    by: Label = ""
    scores: StringList = []
    lower_is_better: StringList = []
    verdicts: StringList = []
    judge_logs: StringList = []
    model_scores: str = ""
    metrics: StringList = []
    skip_metrics: StringList = []
    protocol: str = ""
    protocol_fields: Annotated[dict[str, Any], AfterValidator(_validate_protocol_fields)] = {}


class ProjectConfig(_Config):
    """The top level of params.yaml. `notebooks` maps a notebook's name to its parameters."""

    strict: bool = False
    protocol: str = "default"
    rounds: int = 1000
    seed: int = 0
    metrics: StringList = []
    studies: dict[StudyName, StudyConfig] = {}
    notebooks: dict[str, dict[str, Any]] = {}


def read_params() -> ProjectConfig:
    """Read and validate the project's params.yaml. `InputError` names the first invalid key."""
    try:
        document = yaml.safe_load(get_project_path("params.yaml").read_bytes())
        params = ProjectConfig.model_validate(document)
    except yaml.YAMLError as error:
        raise InputError(f"params.yaml is not valid YAML: {error}") from error
    except ValidationError as error:
        raise InputError(_format_error(error.errors()[0])) from error
    notebook_paths = get_project_path("notebooks").rglob("[0-9][0-9]_*.ipynb")
    notebook_names = {path.stem[3:] for path in notebook_paths}
    if unknown_names := sorted(params.notebooks.keys() - notebook_names):
        raise InputError(
            f"params.yaml, notebooks: there is no notebook called {unknown_names[0]!r}."
        )
    return params


def _format_error(error: ErrorDetails) -> str:
    key_path = ".".join(str(key) for key in error["loc"] if key != "[key]")
    location = f"params.yaml, {key_path}" if key_path else "params.yaml"
    if error["type"] == "value_error":
        cause = str(error["ctx"]["error"])
    else:
        cause = f"{error['msg']}, not {error['input']!r}"
    return f"{location}: {cause}" + ("" if cause.endswith("?") else ".")
