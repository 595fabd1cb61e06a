"""`capaudit.audit`: metrics and judges against human judgments."""

from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Any

from capaudit.analyses.audit import Audit
from capaudit.analyses.groups import GroupedAudit
from capaudit.api.metric_choice import Choices, add_objects_option, apply_lower_is_better
from capaudit.api.sources import Models, Sources, list_sources, open_study
from capaudit.api.study_scores import score_study
from capaudit.evaluation.groups import assign_groups
from capaudit.evaluation.protocol import Protocol, parse_protocol_fields, resolve_protocol
from capaudit.study import Study
from capaudit.tables.table import Columns, Source, Where


def audit(
    study: Source | Study,
    *,
    references: Source | None = None,
    captions: Source | None = None,
    scores: Sources = (),
    verdicts: Sources = (),
    judge_logs: Sources = (),
    images: str | PathLike[str] | None = None,
    metrics: Choices = None,
    protocol: str | Protocol = "default",
    protocol_fields: Mapping[str, Any] | None = None,
    models: Models = None,
    by: str | None = None,
    lower_is_better: str | Sequence[str] = (),
    columns: Columns = None,
    winners: Mapping[str, str] | None = None,
    encoding: str | None = None,
    where: Where = None,
    objects: Source | None = None,
    options: Mapping[str, object] | None = None,
) -> Audit:
    """Compare metrics and judges with human votes or ratings.

    Args:
        study: The name of a study, or a file or DataFrame of battles or of ratings.
        references: Your references, for your own battles or ratings.
        captions: The texts, if your battles name only the image and the models.
        scores: Your metrics' scores: `image, model` and/or `caption`, then a column for each.
        verdicts: Your judges' verdicts, in the battles' columns.
        judge_logs: Logs of `capaudit judge`, which are replayed without a call.
        images: The directory of images, for the metrics that use them.
        metrics: Names, or functions of a caption and its references. The default is `classic`.
        protocol: `default`, `caparena`, or a `Protocol`.
        protocol_fields: Changes to the protocol, as in `{"ties": "exact", "tier_count": 3}`.
        models: Use only the battles among these models, and the ratings of their captions.
        by: Repeat the estimates in each group of votes or ratings, and test the differences.
            The name of a column, or `length` for quartiles of caption length.
        lower_is_better: The columns of `scores`, and your functions, where lower is better.
        columns: Maps a canonical column name to yours, as in `{"caption": "hyp"}`.
        winners: Maps your winner labels to outcomes, as in `{"1": "a", "2": "b"}`.
        encoding: The encoding of text files that are neither UTF-8 nor marked by a BOM.
        where: Keep only the rows with these values, as in `{"split": "test"}`.
        objects: For CHAIR, `image, object` rows or COCO's instances file.
        options: Settings of the metrics, by name.
    """
    fields = parse_protocol_fields(protocol_fields)
    choices, negated_columns = apply_lower_is_better(metrics, lower_is_better)
    loaded_study = open_study(
        study,
        references=references,
        captions=captions,
        images=images,
        scores=scores,
        verdicts=verdicts,
        judge_logs=judge_logs,
        lower_is_better=negated_columns,
        columns=columns,
        winners=winners,
        encoding=encoding,
        where=where,
        models=models,
    )
    if by:
        loaded_study = assign_groups(loaded_study, by, columns)
    resolved_protocol = resolve_protocol(protocol, loaded_study, **fields)
    inputs = (study, references, captions, objects, *list_sources(scores), *list_sources(verdicts))
    metric_options = add_objects_option(options, objects, encoding)
    computed = score_study(loaded_study, resolved_protocol, choices, metric_options)
    if by:
        return GroupedAudit(loaded_study, resolved_protocol, computed, inputs, by=by)
    return Audit(loaded_study, resolved_protocol, computed, inputs)
