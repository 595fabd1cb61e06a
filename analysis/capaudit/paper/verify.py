"""Compare rebuilt results with those of a commit, and stored scores with recomputed ones."""

import io
import subprocess
import tarfile
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from capaudit.errors import InputError, UnavailableError
from capaudit.metrics.score_store import (
    SAMPLE_SIZE,
    TOLERANCE,
    ScoreStore,
    count_stored_scores,
    list_stored_studies,
)
from capaudit.pipeline.output import get_project_path, has_run
from capaudit.report.formatted_table import Cell, FormattedTable
from capaudit.report.stored import NUMBERS, ResultStore
from capaudit.studies.registry import load_study

# Another processor can move a score by 1e-7, which changes a few verdicts at a tie threshold.
ABSOLUTE_TOLERANCE = 0.002
RELATIVE_TOLERANCE = 0.002
NON_KEY_COLUMNS = (
    "label",
    "target_label",
    "heading",
    "group",
    "note",
    "status",
    "reason",
    "detail",
    "cluster_unit",
    "chance_rule",
    "separation",
)
MAX_DETAILS = 10


@dataclass
class Check:
    """The counts of one study's tracked numbers, by the result of their comparison."""

    study: str
    matched: int = 0
    differed: int = 0
    unchecked: int = 0
    details: list[str] = field(default_factory=list)


def compare_with(commit: str) -> list[Check]:
    """Compare the CSV files under figures/ with those of `commit`."""
    root = get_project_path()
    command = ["git", "archive", "--end-of-options", commit, "figures/*.csv"]
    process = subprocess.run(command, cwd=root, capture_output=True)
    if process.returncode:
        raise InputError(f"Cannot read the results of {commit}: {process.stderr.decode().strip()}")
    with TemporaryDirectory() as directory:
        with tarfile.open(fileobj=io.BytesIO(process.stdout)) as archive:
            archive.extractall(directory, filter="data")
        return _compare_results(ResultStore(Path(directory)), ResultStore(root))


def _compare_results(tracked: ResultStore, rebuilt: ResultStore) -> list[Check]:
    checks: dict[str, Check] = {}
    for (study, name), directory in tracked.directories.items():
        check = checks.setdefault(study, Check(study))
        expected = _index_numbers(tracked.read_table(study, name))
        if not has_run(study, directory.name):
            check.unchecked += int(expected.notna().sum())
            check.details.append(
                "Not rebuilt here: its data is missing, or `dvc repro` has not run."
            )
            continue
        actual, skipped_metrics = expected[:0], []
        if rebuilt.has_table(study, name):
            actual = _index_numbers(rebuilt.read_table(study, name))
            skipped_metrics = rebuilt.read_record(study, name)["metadata"].get("left_out", [])
        is_missing = ~expected.index.isin(actual.index)
        is_skipped = is_missing & bool(skipped_metrics)
        actual = actual.reindex(expected.index)
        is_close = np.isclose(
            actual, expected, RELATIVE_TOLERANCE, ABSOLUTE_TOLERANCE, equal_nan=True
        )
        is_different = (is_missing | ~is_close) & ~is_skipped
        check.matched += int((is_close & expected.notna()).sum())
        check.differed += int(is_different.sum())
        check.unchecked += int(is_skipped.sum())
        if is_skipped.any():
            check.details.append(f"Skipped here: {', '.join(skipped_metrics)}.")
        check.details += [
            f"{name}.csv, {key}: {expected[key]:g} is now {actual[key]:g}."
            for key in expected.index[is_different][:MAX_DETAILS]
        ]
    for study in rebuilt.studies:
        if study not in checks:
            checks[study] = Check(study, details=["Rebuilt here, but git has no results of it."])
    return list(checks.values())


def _index_numbers(table: pd.DataFrame) -> pd.Series:
    """Index the values and interval bounds of `table` by their row's keys and their column."""
    numbers = table.filter(NUMBERS) if "value" in table else table.select_dtypes("number")
    key_columns = table.select_dtypes("str").drop(columns=list(NON_KEY_COLUMNS), errors="ignore")
    key_rows = key_columns.fillna("").to_numpy()
    keys = pd.Series(map(", ".join, key_rows), index=table.index, dtype="str")
    occurrences = keys.groupby(keys).cumcount() + 1
    keys = keys.where(occurrences == 1, keys + " #" + occurrences.astype(str))
    columns = [numbers[column].set_axis(keys + f" ({column})") for column in numbers]
    return pd.concat(columns).astype(float) if columns else pd.Series(dtype=float)


def verify_scores(*, sample: bool) -> list[Check]:
    """Recompute the scores in data/scores/: all of them, or a `sample` from each study."""
    return [_verify_study_scores(name, sample) for name in list_stored_studies()]


def _verify_study_scores(study_name: str, sample: bool) -> Check:
    check = Check(study_name)
    try:
        study = load_study(study_name)
    except UnavailableError as error:
        check.unchecked = count_stored_scores(study_name)
        check.details.append(str(error))
        return check
    store = ScoreStore(study_name, study.captions.dropna(subset="caption"), study.references)
    indices = np.arange(store.pair_count)
    if sample:
        # Unseeded, so that successive runs cover different scores.
        indices = np.random.default_rng().permutation(indices)[:SAMPLE_SIZE]
    for metric_name in store.provenance:
        try:
            mismatch_count = store.count_mismatches(metric_name, indices)
        except UnavailableError as error:
            check.unchecked += len(indices)
            check.details.append(str(error))
            continue
        check.matched += len(indices) - mismatch_count
        check.differed += mismatch_count
        if mismatch_count:
            check.details.append(
                f"{metric_name} differs in value or signature for {mismatch_count:,} of "
                f"{len(indices):,} captions. To recompute it, delete data/scores/{study_name}.* "
                f"and run `dvc repro --force score@{study_name}`."
            )
    return check


def format_result_checks(checks: list[Check]) -> FormattedTable:
    """Format the `checks` that `compare_with` returns."""
    tolerance = f"{ABSOLUTE_TOLERANCE} plus {RELATIVE_TOLERANCE:.1%} of itself"
    title = "Tracked numbers against this rebuild"
    return _format_checks(checks, title, f"A number matches within {tolerance}.")


def format_score_checks(checks: list[Check]) -> FormattedTable:
    """Format the `checks` that `verify_scores` returns."""
    title = "Stored scores against recomputed ones"
    return _format_checks(checks, title, f"A score matches within {TOLERANCE:.5f}.")


def _format_checks(checks: list[Check], title: str, caption: str) -> FormattedTable:
    rows = []
    notes = []
    for check in checks:
        counts = (check.matched, check.differed, check.unchecked)
        rows.append((Cell(check.study), *(Cell(f"{count:,}") for count in counts)))
        details = list(dict.fromkeys(check.details))[:MAX_DETAILS]
        notes += [f"{check.study}: {detail}" for detail in details]
    header = ("Study", "Matched", "Differed", "Not checked")
    return FormattedTable(title, caption, header, tuple(rows), notes=tuple(notes))
