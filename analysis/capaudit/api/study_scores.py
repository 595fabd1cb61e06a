"""Score every caption of a study."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import pandas as pd

from capaudit.api.metric_choice import Choices, choose_metrics
from capaudit.errors import InputError
from capaudit.evaluation.protocol import Protocol
from capaudit.evaluation.study_scores import StudyScores
from capaudit.metrics.base import Metric, Scores
from capaudit.metrics.registry import METRICS
from capaudit.metrics.score_store import STORED_METRICS, ScoreStore, list_stored_studies
from capaudit.metrics.scoring import ScoreTable, resolve_metrics, score_captions
from capaudit.study import Study


def score_study(
    study: Study,
    protocol: Protocol,
    metrics: Choices = None,
    options: Mapping[str, object] | None = None,
    if_possible: Sequence[str] = (),
    *,
    update_store: bool = False,
) -> StudyScores:
    """Score the captions of `study`. A metric with `lower_is_better` is negated.

    Current scores in data/scores/ are read, not computed. `update_store` writes the others there.
    """
    required, optional = choose_metrics(metrics, has_images=study.images is not None)
    optional += if_possible
    captions = study.captions.dropna(subset="caption")
    if captions.empty and required:
        raise InputError(f"{study.name} has no caption texts, so no metric can score it.")
    if captions.empty or not (required or optional):
        return StudyScores()
    if protocol.cider_frequencies == "rows":
        captions = repeat_by_judgment_count(captions, study)
    required_metrics = resolve_metrics(required)
    resolved = resolve_metrics(optional) | required_metrics
    store = None
    is_storable = not study.references.empty and (options or {}).get("markup") != "strip"
    is_tracked = update_store or study.name in list_stored_studies()
    if is_storable and is_tracked and resolved.keys() & STORED_METRICS:
        store = ScoreStore(study.name, captions, study.references)
    stored_scores = store.get_scores(resolved) if store else {}
    scored = score_captions(
        captions,
        study.references,
        [metric for name, metric in required_metrics.items() if name not in stored_scores],
        optional=[name for name in optional if name not in stored_scores],
        images=study.images,
        frequencies=protocol.cider_frequencies,
        options=options,
        names=(study.name, "the references"),
    )
    if stored_scores:
        scored = _merge_scores(scored, stored_scores, resolved)
    if store and update_store:
        store.update(scored.scores)
    user_raters = {*study.scores["rater"], *study.verdicts["rater"]}
    if duplicates := sorted(user_raters.intersection(scored.table)):
        raise InputError(
            f"Your {duplicates[0]!r} has the name of a metric that is computed here. Rename it, "
            "or choose the metrics to compute, as with `--metrics none`."
        )
    negated = [name for name in scored.table if resolved[name].lower_is_better]
    wide = scored.table.assign(**{name: -scored.table[name] for name in negated})
    wide = wide.assign(caption_id=captions["caption_id"]).drop_duplicates("caption_id")
    notes = [f"{name} is negated, since a lower score is better." for name in negated]
    return StudyScores(
        wide.melt("caption_id", var_name="rater", value_name="score"),
        scored.labels,
        scored.signature,
        (*scored.notes, *notes),
        scored.left_out,
        tuple(name for name in scored.table if name not in METRICS),
        tuple(name for name in scored.table if study.name in resolved[name].seen),
    )


def _merge_scores(
    computed: ScoreTable, stored_scores: Mapping[str, Scores], metrics: Mapping[str, Metric]
) -> ScoreTable:
    """Add `stored_scores` to `computed`, as if all had been computed in the order of `metrics`."""
    available = {**computed.scores, **stored_scores}
    scores = {name: available[name] for name in metrics if name in available}
    settings = computed.signature.removesuffix(_join_signatures(computed.scores))
    metric_notes = [note for result in scores.values() for note in result.notes]
    input_notes = [note for note in computed.notes if note not in metric_notes]
    values = {name: result.values for name, result in scores.items()}
    return replace(
        computed,
        table=pd.DataFrame(values, computed.table.index),
        labels={name: result.label or metrics[name].label for name, result in scores.items()},
        signature=settings + _join_signatures(scores),
        notes=tuple(dict.fromkeys(input_notes + metric_notes)),
        scores=scores,
    )


def _join_signatures(scores: Mapping[str, Scores]) -> str:
    signatures = {name: result.signature for name, result in scores.items() if result.signature}
    return "".join(f"|{name}:{signature}" for name, signature in signatures.items())


def repeat_by_judgment_count(captions: pd.DataFrame, study: Study) -> pd.DataFrame:
    """Repeat each of `captions` once for each judgment, as published CIDEr figures do."""
    sides = pd.concat([study.battles["id_a"], study.battles["id_b"]])
    by_aspect = study.ratings.value_counts(["caption_id", "aspect"], dropna=False)
    judgment_counts = (
        by_aspect.groupby("caption_id").max() if len(by_aspect) else sides.value_counts()
    )
    repeat_counts = captions["caption_id"].map(judgment_counts).fillna(1).astype(int)
    return captions.loc[captions.index.repeat(repeat_counts)].reset_index(drop=True)
