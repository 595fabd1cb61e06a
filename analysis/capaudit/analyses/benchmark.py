"""The analysis of `benchmark`: metrics on several studies, each with its customary statistic."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import pandas as pd

from capaudit.analyses.benchmark_result import Benchmark
from capaudit.analyses.customary import CustomaryResults, estimate_customary_results
from capaudit.analyses.ratings import STATISTIC_LABELS
from capaudit.errors import InputError
from capaudit.evaluation.protocol import Protocol, resolve_protocol
from capaudit.evaluation.raters import LABELS
from capaudit.evaluation.study_scores import StudyScores
from capaudit.studies.published import read_published_table
from capaudit.study import Study


@dataclass(frozen=True)
class _Run:
    study: Study
    protocol: Protocol
    computed: StudyScores
    results: CustomaryResults


def benchmark_studies(
    studies: Sequence[Study],
    user_scores: pd.DataFrame,
    score: Callable[[Study, Protocol], StudyScores],
    input_notes: Sequence[str],
    unavailable: Mapping[str, str],
) -> Benchmark:
    """Estimate each metric's customary statistic on each of `studies`.

    Args:
        user_scores: `study, caption_id, rater, score`, from the user's files.
        score: Computes the other metrics on a study.
        input_notes: Warnings from reading `user_scores`.
        unavailable: The reason for each study that could not be loaded.
    """
    notes, left_out = list(input_notes), dict(unavailable)
    runs, warnings = [], {}
    for full_study in studies:
        protocol = resolve_protocol("default", full_study)
        study, coverage_notes = _keep_complete_raters(full_study, user_scores)
        computed = score(study, protocol)
        if computed.table.empty and study.scores.empty and study.verdicts.empty:
            left_out[study.name] = f"No metric has scores on {study.name}."
        else:
            results = estimate_customary_results(study, computed.table, protocol)
            run = _Run(study, protocol, computed, results)
            runs.append(run)
            warnings[study.name] = (*_list_warnings(run), *coverage_notes)
            notes += [*_list_warnings(run), *_list_estimate_notes(run)]
        notes += coverage_notes
        left_out |= computed.left_out
    if not runs:
        reasons = [*notes, *left_out.values()]
        raise InputError(" ".join(["There is nothing to benchmark.", *dict.fromkeys(reasons)]))

    user_functions = dict.fromkeys(name for run in runs for name in run.computed.own)
    labels: dict[str, str] = {}
    for run in runs:
        labels |= {**run.study.labels, **run.computed.labels}
    return Benchmark(
        results=_collect_results(runs),
        tests=_stack_tables({run.study.name: run.results.tests for run in runs}),
        studies=tuple(run.study for run in runs),
        user_raters=(*user_scores["rater"].unique(), *user_functions),
        labels=LABELS | labels,
        signature=_format_signature(runs),
        notes=tuple(dict.fromkeys(notes)),
        study_warnings=warnings,
        left_out=left_out,
    )


def _collect_results(runs: Sequence[_Run]) -> pd.DataFrame:
    """Stack the estimates of `runs`, with the flag `seen`, above the published results."""
    estimates = _stack_tables({run.study.name: run.results.estimates for run in runs})
    seen_keys = {(metric, run.study.name) for run in runs for metric in run.computed.seen}
    keys = zip(estimates["metric"], estimates["study"], strict=True)
    estimates["seen"] = [key in seen_keys for key in keys]
    quoted = _get_quoted_results(estimates).assign(seen=False)
    return pd.concat([estimates, quoted], ignore_index=True)


def _keep_complete_raters(study: Study, user_scores: pd.DataFrame) -> tuple[Study, list[str]]:
    """Add `user_scores` to `study`, and drop each rater that lacks a caption, with a note.

    A result on a subset is comparable with neither the computed nor the published results.
    """
    study_scores = user_scores[user_scores["study"] == study.name].drop(columns="study")
    if duplicates := sorted(set(study_scores["rater"].unique()).intersection(study.labels)):
        raise InputError(f"{study.name} already has a rater named {duplicates[0]!r}. Rename yours.")
    parts = [part for part in (study_scores, study.scores) if len(part)]
    scores = pd.concat(parts, ignore_index=True) if parts else study.scores
    counts, total = scores["rater"].value_counts(), len(study.captions)
    notes = [
        f"{rater} has no result on {study.name}: it scores {counts.get(rater, 0):,} of the "
        f"{total:,} captions, and needs all."
        for rater in user_scores["rater"].unique()
        if counts.get(rater, 0) < total
    ]
    verdict_counts = study.verdicts.groupby("rater")["battle"].transform("size")
    verdicts = study.verdicts[verdict_counts == study.battles["battle"].nunique()]
    scores = scores[scores["rater"].map(counts) == total]
    return replace(study, scores=scores, verdicts=verdicts), notes


def _list_warnings(run: _Run) -> list[str]:
    """List the metrics' warnings and the dropped rows of `run`."""
    notes = list(run.computed.notes)
    if run.results.rows.dropped:
        notes.append(f"Rows left out ({run.results.rows.format_reasons()}).")
    return [f"{run.study.name}: {note}" for note in notes]


def _list_estimate_notes(run: _Run) -> list[str]:
    rows = run.results.estimates.query("note != ''").drop_duplicates(["rater", "note"])
    raters_by_note = rows.groupby("note")["rater"]
    return [f"{run.study.name}: {', '.join(raters)}: {note}." for note, raters in raters_by_note]


def _stack_tables(tables: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    table = pd.concat(tables, names=["study"]).reset_index("study").reset_index(drop=True)
    table.insert(0, "metric", table.pop("rater"))
    return table.assign(statistic=table["statistic"].map(STATISTIC_LABELS))


def _get_quoted_results(estimates: pd.DataFrame) -> pd.DataFrame:
    """Return the published results for the columns of `estimates`, as shares."""
    columns = estimates[["study", "part", "statistic"]].drop_duplicates()
    published = read_published_table("metric_correlations").merge(columns)
    return published.assign(value=(published["value"] / 100).round(3))


def _format_signature(runs: Sequence[_Run]) -> str:
    """Format the settings of `runs`. A setting that differs by study names its studies."""
    studies = defaultdict(list)
    for run in runs:
        protocol = run.protocol
        resampling = [
            f"unit:{protocol.resampled}",
            f"rounds:{protocol.rounds}",
            f"seed:{protocol.seed}",
        ]
        for part in filter(None, (*run.computed.signature.split("|"), *resampling)):
            studies[part].append(run.study.name)
    return "|".join(
        part if len(names) == len(runs) else f"{part}({','.join(names)})"
        for part, names in studies.items()
    )
