"""A study's inputs to the notebooks: its files in params.yaml, and its scores in data/derived/."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from capaudit.api.metric_choice import Choice, apply_lower_is_better
from capaudit.api.sources import open_study, read_long_model_scores
from capaudit.errors import InputError, UnavailableError
from capaudit.evaluation.protocol import Protocol
from capaudit.evaluation.study_scores import StudyScores
from capaudit.pipeline.output import get_project_path, get_scores_path
from capaudit.pipeline.params import StudyConfig, read_params
from capaudit.studies.registry import STUDIES, load_study
from capaudit.study import Study
from capaudit.tables.table import Source


def resolve_study_file(study: str, file: str) -> Path:
    """Return the path of `file`, which must exist in data/raw/`study`/."""
    if Path(file).is_absolute() or ".." in Path(file).parts:
        raise InputError(
            f"params.yaml, study {study}: {file} is outside data/raw/{study}/, where DVC would "
            "not see it change. Copy or link it there, and give its name alone."
        )
    path = get_project_path("data", "raw", study, file)
    if not path.exists():
        raise UnavailableError(f"Cannot get the study {study}: put {file} in data/raw/{study}/.")
    return path


def load_configured_study(
    name: str,
    config: StudyConfig,
    *,
    with_judges: bool = True,
    scores: Sequence[Source] = (),
    verdicts: Sequence[Source] = (),
) -> Study:
    """Load the study `name` with the files of `config`, and the additional `scores` and `verdicts`.

    Scoring sets `with_judges` to False, and so does not depend on the judge's code.
    """

    def resolve_optional(file: str) -> Path | None:
        return resolve_study_file(name, file) if file else None

    def resolve_all(files: list[str]) -> list[Path]:
        return [resolve_study_file(name, file) for file in files]

    if (name in STUDIES) == bool(config.votes):
        problem = (
            "is built in, so give yours another name" if config.votes else "needs `votes: FILE`"
        )
        raise InputError(
            f"params.yaml: the study {name} {problem}. Built in: {', '.join(STUDIES)}."
        )
    judge_logs = resolve_all(config.judge_logs)
    negated_columns = split_lower_is_better(name, config)[1] if config.lower_is_better else ()
    study = open_study(
        resolve_optional(config.votes) or load_study(name),
        references=resolve_optional(config.references),
        captions=resolve_optional(config.captions),
        images=resolve_optional(config.images),
        scores=[*resolve_all(config.scores), *scores],
        verdicts=[*resolve_all(config.verdicts), *verdicts],
        judge_logs=judge_logs if with_judges else [],
        lower_is_better=negated_columns,
        columns=config.columns,
        winners=config.winners or None,
        encoding=config.encoding or None,
        where=config.where or None,
        models=config.models,
    )
    if model_scores_path := resolve_optional(config.model_scores):
        user_scores = read_long_model_scores(model_scores_path).assign(by_human=False)
        tables = [table for table in (study.model_scores, user_scores) if len(table)]
        study = replace(study, model_scores=pd.concat(tables, ignore_index=True))
    return replace(
        study,
        name=name,
        title=config.title or study.title or name,
        simulated=config.simulated or study.simulated,
        protocol={**study.protocol, **config.protocol_fields},
    )


def list_user_metrics(study: Study, config: StudyConfig) -> list[Choice]:
    """Return the user's top-level metrics and those of `config`, with `lower_is_better` applied.

    The top-level ones are omitted if `study` has no caption texts.
    """
    metrics, _ = split_lower_is_better(study.name, config)
    has_texts = study.captions["caption"].notna().any()
    return metrics if has_texts else metrics[len(list_project_metrics(config)) :]


def list_project_metrics(config: StudyConfig) -> list[str]:
    """Return each top-level `FILE.py:FUNCTION` of params.yaml that `config` does not skip."""
    references = [metric for metric in read_params().metrics if ".py:" in metric]
    return [reference for reference in references if reference not in config.skip_metrics]


def get_metric_options(name: str, config: StudyConfig) -> dict[str, object]:
    """Return the `options` of `score_study` for the study `name`."""
    return {"objects": resolve_study_file(name, config.objects)} if config.objects else {}


def split_lower_is_better(name: str, config: StudyConfig) -> tuple[list[Choice], list[str]]:
    """Return the user's metrics, and the names in `lower_is_better` that are score columns."""
    metrics = [str(get_project_path(reference)) for reference in list_project_metrics(config)]
    for metric in config.metrics:
        file, _, function = metric.rpartition(":")
        metrics.append(f"{resolve_study_file(name, file)}:{function}" if file else metric)
    return apply_lower_is_better(metrics, config.lower_is_better)


def hash_scoring_inputs(study: Study, protocol: Protocol) -> str:
    """Hash the inputs of scoring, so that no scores are joined to other captions."""
    digest = hashlib.sha256(protocol.cider_frequencies.encode())
    for table in (study.captions, study.references):
        digest.update(pd.util.hash_pandas_object(table).to_numpy().tobytes())
    return digest.hexdigest()


def write_stored_scores(scores: StudyScores, input_digest: str, path: Path) -> None:
    """Write `scores` to the Parquet file `path`, with the `input_digest` of their study."""
    # A skip reason may contain a local path, and the file's hash enters dvc.lock.
    reasons = dict.fromkeys(scores.left_out, "it cannot run here")
    metadata = vars(replace(scores, left_out=reasons))
    table = metadata.pop("table").copy()
    table.attrs = {"metadata": json.dumps(metadata), "fingerprint": input_digest}
    table.to_parquet(path, index=False)


def read_stored_scores(study: Study, protocol: Protocol) -> StudyScores | None:
    """Read the scores of the last `dvc repro`; None if they are not of the captions of `study`."""
    path = get_scores_path(study.name)
    if not path.is_file():
        return None
    table = pd.read_parquet(path)
    attributes, table.attrs = table.attrs, {}
    if attributes.get("fingerprint") != hash_scoring_inputs(study, protocol):
        return None
    metadata = json.loads(attributes["metadata"])
    metadata |= {name: tuple(value) for name, value in metadata.items() if isinstance(value, list)}
    return StudyScores(table, **metadata)
