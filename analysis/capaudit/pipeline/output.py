"""The paths of a project's notebooks and outputs."""

from pathlib import Path
from typing import Any

import yaml

from capaudit.errors import InputError
from capaudit.filesystem import find_project_root

NOT_RUN = b"Not run here, for lack of data.\n"
# The analyses that are saved by a notebook of another name.
NOTEBOOK_BY_ANALYSIS = {
    "scores": "data",
    "groups": "summary",
    "robustness": "agreement",
    "model_agreement": "ranking",
    "model_scores": "ranking",
    "causes": "bias",
    "training": "probes",
}


def get_project_path(*parts: str) -> Path:
    """Join `parts` to the project's root."""
    root = find_project_root()
    if root is None:
        raise InputError(
            f"There is no capaudit project in or above {Path.cwd()}. Work inside a clone, "
            "or in a directory created by `capaudit init DIR`."
        )
    return root.joinpath(*parts)


def read_stages() -> dict[str, Any]:
    """Read the stages of the project's dvc.yaml, by name."""
    return dict(yaml.safe_load(get_project_path("dvc.yaml").read_bytes())["stages"])


def get_scores_path(study: str) -> Path:
    return get_project_path("data", "derived", study, "scores.parquet")


def is_available(study: str) -> bool:
    """Return whether the last `dvc repro` found the data of `study`."""
    return get_scores_path(study).is_file()


def list_notebooks(root: Path) -> dict[str, Path]:
    """Return the source notebooks under `root` in reading order, by name without the number."""
    paths = [
        path
        for kind in ("study", "general")
        for path in root.glob(f"notebooks/{kind}/[0-9][0-9]_*.ipynb")
    ]
    return {path.stem[3:]: path for path in sorted(paths, key=lambda path: path.name)}


def find_notebook(analysis: str, root: Path) -> Path | None:
    """Return the source notebook under `root` that saves `analysis`."""
    return list_notebooks(root).get(NOTEBOOK_BY_ANALYSIS.get(analysis, analysis))


def get_executed_path(study: str, notebook: str) -> Path:
    return get_project_path("build", "executed", study, f"{notebook}.ipynb")


def has_run(study: str, analysis: str) -> bool:
    """Return whether the last `dvc repro` ran the notebook of `analysis` on `study`."""
    path = get_executed_path(study, NOTEBOOK_BY_ANALYSIS.get(analysis, analysis))
    return path.is_file() and path.stat().st_size > len(NOT_RUN)
