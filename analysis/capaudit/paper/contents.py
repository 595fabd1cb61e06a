"""Everything that the paper's source reads: the studies' states, numbers, tables and figures."""

from collections.abc import Mapping, Sequence
from typing import Any

from capaudit.analyses.general.calibration import SCENARIOS
from capaudit.evaluation.estimates import MIN_CLUSTERS
from capaudit.evaluation.favouritism import MIN_MODEL_CLUSTERS, MIN_TESTED_MODELS
from capaudit.metrics.learned.ensemble import WEIGHTS
from capaudit.report.formatted_table import FormattedTable
from capaudit.report.stored import ResultStore
from capaudit.simulation import arena
from capaudit.simulation.permutation import BONUS_WIN_RATE
from capaudit.stats.favouritism import CORRECTION_ERROR, EQUIVALENCE_MARGIN, SLOPE_PRIOR_SCALE
from capaudit.stats.outliers import REWEIGHTING_STEPS
from capaudit.stats.ties import FOLD_COUNT
from capaudit.studies.registry import STUDIES

REBUILT, STORED, NOT_BUILT = "rebuilt", "stored, not rebuilt here", "not built"
# The paper's description of the method prints these as `method.KEY`.
METHOD_CONSTANTS = {
    "bonus": 100 * BONUS_WIN_RATE,
    "correction-error": CORRECTION_ERROR,
    "equivalence-margin": EQUIVALENCE_MARGIN,
    "folds": FOLD_COUNT,
    "min-clusters": MIN_CLUSTERS,
    "min-model-clusters": MIN_MODEL_CLUSTERS,
    "min-models": MIN_TESTED_MODELS,
    "reweighting-steps": REWEIGHTING_STEPS,
    "slope-prior": SLOPE_PRIOR_SCALE,
    "arena-judge-fidelity": arena.JUDGE_FIDELITY,
    "arena-metric-noise": arena.METRIC_NOISE,
    "arena-sharp-noise": arena.SHARP_NOISE,
    "arena-tie-margin": arena.TIE_MARGIN,
    "arena-voter-noise": arena.VOTER_NOISE,
    **{f"{name}.models": len(design.strengths) for name, design in SCENARIOS.items()},
    **{f"{name}.battles": design.battles for name, design in SCENARIOS.items()},
    **{f"{name}.images": design.images for name, design in SCENARIOS.items()},
    **{f"{name}.top-strength": max(design.strengths) for name, design in SCENARIOS.items()},
    **{f"weight-{part}": weight for part, weight in WEIGHTS.items()},
}


def describe_study(store: ResultStore, study: str, is_available: bool) -> dict[str, Any]:
    """Describe `study` for contents.json. `is_available` says whether its data is present."""
    records = store.read_records(study)
    metadata: dict[str, Any] = next((record["metadata"] for record in records.values()), {})
    skipped_metrics = {
        metric for record in records.values() for metric in record["metadata"].get("left_out", ())
    }
    return {
        **{"title": study, "credit": "", "counts": {}, "own": []},
        **metadata,
        "state": (REBUILT if is_available else STORED) if records else NOT_BUILT,
        "built_in": study in STUDIES,
        "simulated": any(record["simulated"] for record in records.values()),
        "signature": store.read_signature(study),
        "protocol": store.read_protocol(study),
        "findings": {analysis: record["finding"] for analysis, record in records.items()},
        "left_out": sorted(skipped_metrics),
    }


def collect_numbers(
    claims: Sequence[Mapping[str, Any]], studies: Mapping[str, Mapping[str, Any]]
) -> dict[str, str]:
    """Format every number that the prose may print, by key."""
    numbers = {f"method.{key}": f"{value:,g}" for key, value in METHOD_CONSTANTS.items()}
    for name, study in studies.items():
        counts = study["counts"]
        numbers |= {f"{name}.{kind}": f"{count:,}" for kind, count in counts.items() if count}
    for claim in claims:
        for item in claim["evidence"]:
            key = f"{claim['id']}.{item['key']}"
            numbers[key] = item["text"]
            numbers[f"{key}.full"] = f"{item['text']} {item['interval']}".strip()
    return numbers


def index_records(store: ResultStore, studies: list[str]) -> dict[str, dict[str, str]]:
    """Map each `study/name` of `tables` and `figures` to the directory whose record has it."""
    index: dict[str, dict[str, str]] = {"tables": {}, "figures": {}}
    for (study, name), directory in store.directories.items():
        if study in studies:
            record = store.read_record(study, name)
            for kind, directories in index.items():
                if name in record[kind]:
                    directories[f"{study}/{name}"] = directory.relative_to(store.root).as_posix()
    return index


def read_tables_and_figures(
    store: ResultStore, index: Mapping[str, Mapping[str, str]]
) -> tuple[dict[str, FormattedTable], dict[str, Any]]:
    """Read the tables and the figures in `index`, by `study/name`."""
    tables, figures = {}, {}
    for key in index["tables"]:
        study, name = key.split("/")
        tables[key] = FormattedTable.from_json(store.read_record(study, name)["tables"][name])
    for key, directory in index["figures"].items():
        study, name = key.split("/")
        figure = store.read_record(study, name)["figures"][name]
        figures[key] = figure | {"path": f"{directory}/{name}.pdf"}
    return tables, figures
