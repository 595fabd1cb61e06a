"""Load the audit of a study for a notebook."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import capaudit
from capaudit.analyses.audit import Audit
from capaudit.analyses.groups import group_audit
from capaudit.api.metric_choice import Choices, add_objects_option, apply_lower_is_better
from capaudit.api.sources import Models, Sources, list_sources, select_models
from capaudit.errors import InputError
from capaudit.evaluation.protocol import Protocol, resolve_protocol
from capaudit.evaluation.study_scores import StudyScores
from capaudit.pipeline.output import get_project_path, get_scores_path
from capaudit.pipeline.params import read_params
from capaudit.pipeline.study_inputs import (
    get_metric_options,
    list_user_metrics,
    load_configured_study,
    read_stored_scores,
    split_lower_is_better,
)
from capaudit.study import Study
from capaudit.tables.table import Source, Where


def load_audit(study: Source, **options: Any) -> Audit:
    """Return `capaudit.audit(study, **options)`. An option that is None is ignored.

    A study of params.yaml starts from its settings there. Without `metrics`, it has the scores of
    the last `dvc repro`, or else those of the classic metrics and the user's.
    """
    options = {name: value for name, value in options.items() if value is not None}
    if not isinstance(study, str) or study not in read_params().studies:
        return capaudit.audit(study, **options)
    if "references" in options:
        raise InputError(f"The study {study} has its own captions and references.")
    if options:
        return _build_audit(study, **options)
    paths = [
        get_project_path("params.yaml"),
        get_scores_path(study),
        *get_project_path("data/raw", study).glob("*"),
    ]
    modification_times = tuple(path.stat().st_mtime_ns for path in paths if path.exists())
    return _build_cached_audit(study, modification_times)


@lru_cache(maxsize=1)
def _build_cached_audit(name: str, modification_times: tuple[int, ...]) -> Audit:
    """Share one audit among a kernel's notebooks, until `modification_times` change."""
    return _build_audit(name)


def _build_audit(
    name: str,
    *,
    scores: Sources = (),
    verdicts: Sources = (),
    metrics: Choices = None,
    lower_is_better: str | Sequence[str] = (),
    models: Models = None,
    by: str = "",
    protocol: str | Protocol = "",
    protocol_fields: Mapping[str, Any] | None = None,
    where: Where = None,
    encoding: str = "",
    objects: Source | None = None,
    images: str = "",
) -> Audit:
    """Audit the study `name` of params.yaml, with options as in `capaudit.audit`."""
    params = read_params()
    config = params.studies[name]
    choices, negated_columns = apply_lower_is_better(metrics, lower_is_better)
    overrides = {
        "lower_is_better": [*config.lower_is_better, *list_sources(negated_columns)],
        "where": {**config.where, **(where or {})},
        "encoding": encoding or config.encoding,
    }
    config = config.model_copy(update=overrides)
    study = load_configured_study(
        name, config, scores=list_sources(scores), verdicts=list_sources(verdicts)
    )
    if images:
        study = replace(study, images=Path(images))

    fields = dict(protocol_fields or {})
    if not isinstance(protocol, Protocol):
        fields = {"rounds": params.rounds, "seed": params.seed} | config.protocol_fields | fields
    protocol = resolve_protocol(protocol or config.protocol or params.protocol, study, **fields)

    # The last build's scores do not apply if `lower_is_better` reverses one of the user's metrics.
    score_columns = split_lower_is_better(name, config)[1] if negated_columns else []
    can_reuse_scores = metrics is None and set(negated_columns) <= set(score_columns)
    computed = _read_current_scores(study, protocol) if can_reuse_scores else None
    study = select_models(study, models)
    if computed is None:
        from capaudit.api.study_scores import score_study

        choices = ["classic", *list_user_metrics(study, config)] if metrics is None else choices
        configured_options = get_metric_options(name, config)
        options = configured_options if objects is None else add_objects_option(None, objects)
        computed = score_study(study, protocol, choices, options)
    elif models:
        is_selected = computed.table["caption_id"].isin(study.captions["caption_id"])
        computed = replace(computed, table=computed.table[is_selected])

    inputs = (objects, *list_sources(scores), *list_sources(verdicts))
    audit = Audit(study, protocol, computed, inputs, require_raters=False)
    by = by or config.by
    return group_audit(audit, by) if by else audit


def _read_current_scores(study: Study, protocol: Protocol) -> StudyScores | None:
    """Read the last build's scores, and reject a rater of `study` that has a metric's name."""
    computed = read_stored_scores(study, protocol)
    raters = {*study.scores["rater"].unique(), *study.verdicts["rater"].unique()}
    if computed and (duplicates := sorted(raters.intersection(computed.labels))):
        raise InputError(
            f"Your {duplicates[0]!r} has the name of a metric of the last build. Rename it, or "
            "set `metrics`."
        )
    return computed
