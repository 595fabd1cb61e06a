"""The stage that loads a study, if it is available, and scores it."""

import shutil
from pathlib import Path

from capaudit.api.metric_choice import IMAGE_METRICS
from capaudit.api.study_scores import score_study
from capaudit.errors import InputError, UnavailableError
from capaudit.evaluation.protocol import resolve_protocol
from capaudit.metrics.registry import load_metric
from capaudit.metrics.score_store import get_store_directory
from capaudit.pipeline.output import get_project_path, get_scores_path, read_stages
from capaudit.pipeline.params import StudyConfig, read_params
from capaudit.pipeline.study_inputs import (
    get_metric_options,
    hash_scoring_inputs,
    list_project_metrics,
    list_user_metrics,
    load_configured_study,
    write_stored_scores,
)
from capaudit.study import Study


def score_stage(name: str) -> list[str]:
    """Write the scores of the study `name`, and return the notes for the user."""
    params = read_params()
    config = params.studies[name]
    path = get_scores_path(name)
    shutil.rmtree(path.parent, ignore_errors=True)
    path.parent.mkdir(parents=True)
    try:
        study = load_configured_study(name, config, with_judges=False)
    except UnavailableError as error:
        if params.strict:
            raise
        path.with_name("missing").write_text("The study's data was not found.\n", "utf-8")
        return [str(error), f"Skipping the study {name}; its tracked results are unchanged."]

    for reference in list_project_metrics(config):
        _validate_is_dependency(reference)
    protocol = resolve_protocol(config.protocol or params.protocol, study)
    scores = score_study(
        study,
        protocol,
        list_user_metrics(study, config),
        get_metric_options(name, config),
        if_possible=_select_built_in_metrics(params.metrics, config, study),
        update_store=_can_update_store(config),
    )
    notes = [f"Skipped {metric} on {name}: {reason}" for metric, reason in scores.left_out.items()]
    if notes and params.strict:
        raise UnavailableError(" ".join(notes))
    write_stored_scores(scores, hash_scoring_inputs(study, protocol), path)
    return [*notes, "After that, run `capaudit fetch` and `dvc repro`."] if notes else []


def _select_built_in_metrics(metrics: list[str], config: StudyConfig, study: Study) -> list[str]:
    """Return the built-in `metrics` that apply to `study`, and that `config` does not skip."""
    skipped = {load_metric(name).name for name in config.skip_metrics if ".py:" not in name}
    names = [*metrics, *(IMAGE_METRICS if study.images else ())]
    built_in = [name for name in names if ".py:" not in name and name not in skipped]
    if study.references.empty:
        return [name for name in built_in if not load_metric(name).needs_references]
    return built_in


def _validate_is_dependency(reference: str) -> None:
    """Raise unless DVC watches the file in `reference`, a `FILE.py:FUNCTION`."""
    file = reference.rpartition(":")[0]
    dependencies = read_stages()["score"]["do"]["deps"]
    if ".." in Path(file).parts or not any(map(Path(file).is_relative_to, dependencies)):
        raise InputError(
            f"params.yaml, metrics: a change to {file} would not rescore. Add it, or its "
            "directory, to the `deps` of the `score` stage in dvc.yaml."
        )


def _can_update_store(config: StudyConfig) -> bool:
    """Update the store only in its own clone, and only with a whole public study."""
    is_clone = get_store_directory().resolve() == get_project_path().resolve() / "data" / "scores"
    return is_clone and not (config.votes or config.models or config.where)
