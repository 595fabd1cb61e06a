"""A run's file, in the layout of CapArena's `MODEL.json`, which its own scripts can score.

Each record has two additional fields: `status`, and `capaudit`, which names judge and test set.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from capaudit.errors import InputError
from capaudit.judge.auto.testset import OFFICIAL_BASELINES, read_document, write_document

if TYPE_CHECKING:
    from capaudit.judge.auto.contest import Contest

UNRECORDED = "unrecorded"
_TEXT_FIELDS = ("img", "source1", "source2", "caption1", "caption2", "ref_model")


@dataclass(frozen=True)
class AutoRun:
    """One model's battles.

    Attributes:
        battles: `image, baseline, outcome, is_requested, length, baseline_length`. The outcome is
            1, 0 or -1 for the model, and missing where there is no verdict.
        bounds: If the run is a sample, bounds on the score of a full run.
    """

    model: str
    judge: str
    test_set: str
    baselines: tuple[str, ...]
    battles: pd.DataFrame
    bounds: tuple[float, float] | None = None


def write_run(
    contest: Contest,
    verdicts: pd.DataFrame,
    bounds: tuple[float, float] | None,
    path: Path,
    *,
    force: bool = False,
) -> None:
    """Write a run. Caption 1 was shown first; a battle without a verdict has no `judge` field."""
    metadata = {
        "judge": verdicts["rater"].iloc[0],
        "test_set": contest.test_set_digest,
        "baselines": contest.baselines,
        "bounds": bounds,
    }
    references = contest.battles.frame["reference"].fillna("")
    records = []
    for row, reference in zip(verdicts.to_dict("records"), references, strict=True):
        first, second = "ba" if row["shown_first"] == "b" else "ab"
        record = {
            "img": row["image"],
            "source1": row[f"model_{first}"],
            "source2": row[f"model_{second}"],
            "caption1": row[f"caption_{first}"],
            "caption2": row[f"caption_{second}"],
            "ref": reference,
            "ref_model": row["model_b"],
        }
        if pd.notna(row["winner"]):
            labels = {first: _format_win(1), second: _format_win(2), "tie": "Tie"}
            record["judge"] = labels[row["winner"]]
        if pd.notna(row["reason"]):
            record["judge_reason"] = row["reason"]
        records.append(record | {"status": row["status"], "capaudit": metadata})
    write_document(records, path, force=force)


def read_runs(paths: Iterable[Path]) -> list[AutoRun]:
    """Read runs from files and directories. A directory's test sets and submissions are skipped."""
    runs = []
    for path in paths:
        if path.is_dir():
            runs += _read_directory(path)
        else:
            runs.append(_parse_run(read_document(path), path))
    return runs


def _read_directory(directory: Path) -> list[AutoRun]:
    runs = []
    for path in sorted(directory.glob("*.json")):
        document = read_document(path)
        if isinstance(document, list):
            runs.append(_parse_run(document, path))
    if not runs:
        raise InputError(f"{directory} holds no run: no .json file with a list of battles.")
    return runs


def _format_win(side: int) -> str:
    return f"Caption {side} is better"


def _parse_run(records: Any, path: Path) -> AutoRun:
    if not isinstance(records, list) or not records:
        raise InputError(f"{path} is not a run: expected a list of battles.")
    rows = [
        _parse_battle(record, f"{path}, row {number}") for number, record in enumerate(records, 1)
    ]
    for column, description in {"model": "model", "metadata": "judge or test set"}.items():
        for number, row in enumerate(rows, 1):
            if row[column] != rows[0][column]:
                raise InputError(f"{path}, row {number}: the {description} differs from row 1.")
    battles = pd.DataFrame(rows).astype({"outcome": float})
    is_duplicate = battles["image"].duplicated()
    if is_duplicate.any():
        number = int(is_duplicate.argmax()) + 1
        raise InputError(f"{path}, row {number}: a second battle on the same image.")
    model, metadata = rows[0]["model"], rows[0]["metadata"]
    opponents = list(battles["baseline"].unique())
    baselines = metadata.get("baselines") or []
    # An official baseline's own file has no battles against itself.
    if not baselines and {*opponents, model} >= set(OFFICIAL_BASELINES.values()):
        baselines = list(OFFICIAL_BASELINES.values())
    return AutoRun(
        model,
        metadata.get("judge", UNRECORDED),
        metadata.get("test_set", UNRECORDED),
        tuple(dict.fromkeys([*baselines, *opponents])),
        battles.drop(columns=["model", "metadata"]),
        tuple(metadata["bounds"]) if metadata.get("bounds") else None,
    )


def _parse_battle(record: Any, location: str) -> dict[str, Any]:
    for name in _TEXT_FIELDS:
        if not isinstance(record, dict) or not isinstance(record.get(name), str):
            raise InputError(f"{location}: a battle needs the text field {name}.")
    sources = record["source1"], record["source2"]
    if sources.count(record["ref_model"]) != 1:
        raise InputError(f"{location}: exactly one of source1 and source2 must be the ref_model.")
    model_side, baseline_side = (2, 1) if sources[0] == record["ref_model"] else (1, 2)
    outcomes = {_format_win(model_side): 1, "Tie": 0, _format_win(baseline_side): -1}
    has_reply = record.get("status") not in (None, "not_asked", "error")
    return {
        "model": record[f"source{model_side}"],
        "metadata": record.get("capaudit", {}),
        "image": record["img"],
        "baseline": record["ref_model"],
        "outcome": outcomes.get(str(record.get("judge")).removesuffix(".")),
        "is_requested": "judge" in record or has_reply,
        # The official script splits on single spaces.
        "length": len(record[f"caption{model_side}"].split(" ")),
        "baseline_length": len(record[f"caption{baseline_side}"].split(" ")),
    }
