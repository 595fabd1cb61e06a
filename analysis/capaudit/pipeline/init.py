"""Create a project for a user's own study around the installed package."""

import shutil
import subprocess
from importlib.metadata import distributions
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import yaml

from capaudit.errors import InputError, UnavailableError
from capaudit.filesystem import get_packaged_path

# The other stages make results that only our paper shows.
STAGES = ("prepare", "score", "analyse", "paper")
# Each path in a new project, and its source in the repository.
FILES = {
    ".dvc/config": ".dvc/config",
    ".dvc/.gitignore": ".dvc/.gitignore",
    ".dvcignore": ".dvcignore",
    ".gitignore": ".gitignore",
    "examples": "examples",
    "notebooks/study": "notebooks/study",
    "paper/paper.typ": "paper/own.typ",
    "paper/support.typ": "paper/support.typ",
    "paper/references.yml": "paper/references.yml",
}
TEMPLATE_DIRECTORY = Path(__file__).with_name("project_template")


def create_project(directory: Path) -> None:
    """Create a project in `directory`, which must be missing or empty."""
    if directory.exists() and any(directory.iterdir()):
        raise InputError(f"{directory} is not empty; choose a new directory.")
    if not all(map(find_spec, ("dvc", "papermill", "typst"))):
        raise UnavailableError(
            "Building the paper needs the `paper` extra: install capaudit again with it, as in "
            '`pip install ".[paper,models]"` in a clone.'
        )
    if not shutil.which("git"):
        raise UnavailableError("DVC needs git; install it first.")
    _copy_files(TEMPLATE_DIRECTORY, directory)
    for target, source in FILES.items():
        _copy_files(get_packaged_path(source), directory / target)
    (directory / "data/raw/my-study").mkdir(parents=True)

    # DVC watches the installed code through links, since .dvcignore applies only inside a project.
    links = {
        "analysis/capaudit": Path(__file__).parents[1],
        "data/published": get_packaged_path("data/published"),
    }
    for name, installed_path in links.items():
        (directory / name).parent.mkdir(exist_ok=True)
        (directory / name).symlink_to(installed_path, target_is_directory=True)
    pipeline = yaml.safe_dump(_derive_pipeline(directory), sort_keys=False, width=100)
    (directory / "dvc.yaml").write_text(pipeline, "utf-8")
    pins = {f"{package.name}=={package.version}\n" for package in distributions()}
    (directory / "requirements.txt").write_text("".join(sorted(pins, key=str.lower)), "utf-8")
    subprocess.run(["git", "init", "--quiet"], cwd=directory, check=True)


def _copy_files(source: Path, target: Path) -> None:
    """Copy a file or a directory without the files' modes, since a package may be read-only."""
    paths = [source] if source.is_file() else source.rglob("*.*")
    for path in paths:
        relative_path = path.relative_to(source)
        if path.is_file() and not {"__pycache__", ".ipynb_checkpoints"} & set(relative_path.parts):
            (target / relative_path).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, target / relative_path)


def _derive_pipeline(directory: Path) -> dict[str, Any]:
    """Reduce our dvc.yaml to `STAGES`, and to the paper's files that `directory` has."""
    pipeline = yaml.safe_load(get_packaged_path("dvc.yaml").read_bytes())
    stages = {name: pipeline["stages"][name] for name in STAGES}
    stages["score"]["do"]["deps"].append("metrics")
    stages["paper"]["deps"] = [
        path
        for path in stages["paper"]["deps"]
        if not path.startswith("paper/") or (directory / path).exists()
    ]
    return {**pipeline, "stages": stages}
