"""The first stage: create the dependencies that DVC requires to exist."""

from collections.abc import Callable

from capaudit.errors import UnavailableError
from capaudit.pipeline.output import get_project_path, read_stages
from capaudit.pipeline.params import ProjectConfig, read_params
from capaudit.report.writer import write_json


def prepare_project() -> list[str]:
    """Create the raw directories, fetch the models in use, and return each unavailable one's error.

    The score stage depends on the models' signatures, so a newly available model reruns it.
    """
    params = read_params()
    # The general notebooks read studies and models whether or not params.yaml lists them.
    general_dependencies = read_stages().get("general", {}).get("deps", [])
    directories = [
        "data/raw",
        *(f"data/raw/{study}" for study in params.studies),
        *(path for path in general_dependencies if path.startswith("data/raw/")),
    ]
    for directory in directories:
        if get_project_path(directory).is_file():
            continue
        marker = get_project_path(directory, ".watched")
        marker.parent.mkdir(parents=True, exist_ok=True)
        marker.write_bytes(b"DVC watches this directory for the studies' files.\n")
    needs_models = general_dependencies or _has_learned_metric(params)
    signatures, messages = _fetch_models() if needs_models else ({}, [])
    write_json(signatures, get_project_path("data", "derived", "models.json"))
    return messages


def _has_learned_metric(params: ProjectConfig) -> bool:
    """Return whether `params` selects a metric that needs the parser or the encoder."""
    from capaudit.api.metric_choice import LEARNED_METRICS

    configs = params.studies.values()
    names = [*params.metrics, *(name for config in configs for name in config.metrics)]
    parent_names = {name.lower().partition(".")[0] for name in names if ".py:" not in name}
    # A study's `images` add `ensemble-image`.
    has_images = any(config.images for config in configs)
    return has_images or not parent_names.isdisjoint({*LEARNED_METRICS, "ensemble-image", "all"})


def _fetch_models() -> tuple[dict[str, str], list[str]]:
    """Return the signature of each available model, and the error message of each other one."""
    from capaudit.metrics.learned.encoder import load_encoder
    from capaudit.metrics.scene_graph.parser import get_parser_signature

    signature_getters: dict[str, Callable[[], str]] = {
        "parser": get_parser_signature,
        "encoder": lambda: load_encoder(even_offline=True).signature,
    }
    signatures, messages = {}, []
    for name, get_signature in signature_getters.items():
        try:
            signatures[name] = get_signature()
        except UnavailableError as error:
            messages.append(str(error))
    return signatures, messages
