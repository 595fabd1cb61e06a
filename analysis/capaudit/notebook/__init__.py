"""The public helpers of the notebooks. The general ones also use `capaudit.notebook.general`."""

import ast
import hashlib
import re
from collections.abc import Iterable
from pathlib import Path

from IPython import get_ipython
from IPython.display import Image, display

from capaudit.analyses.analysis import Analysis, list_analyses
from capaudit.analyses.audit import Audit
from capaudit.errors import InputError
from capaudit.evaluation.agreement import find_disagreements
from capaudit.pipeline.explore import load_audit
from capaudit.pipeline.output import get_project_path as get_project_path
from capaudit.report.result import Result
from capaudit.tables.build import build_template
from capaudit.tables.images import find_images
from capaudit.tables.references import get_file_names

__all__ = [
    "build_template",
    "find_disagreements",
    "get_output_directory",
    "get_project_path",
    "load_audit",
    "require_any",
    "run_analysis",
    "save_results",
    "select_name",
    "show_image",
    "show_tables",
    "validate_parameters",
]

# The first line of the cell that papermill injects.
INJECTED_HEADER = "# Parameters\n"
LENGTH_BASELINES = ("length", "shorter")


def validate_parameters() -> None:
    """Raise if papermill injected a parameter that the notebook lacks; papermill only warns."""
    shell = get_ipython()
    cells = shell.user_ns["In"] if shell else []
    if len(cells) < 3 or not cells[-2].startswith(INJECTED_HEADER):
        return
    declared, injected = (_list_assigned_names(cell) for cell in cells[-3:-1])
    for name in injected:
        if name not in declared:
            raise InputError(
                f"This notebook has no parameter {name!r}. It has {', '.join(declared)}."
            )


def require_any(audit: Audit, *names: str) -> None:
    """Raise `NotTestedError` unless the data of `audit` allow one of the analyses `names`."""
    analyses = [_get_analysis(name) for name in names]
    if all(analysis.get_skip_reason(audit) for analysis in analyses):
        analyses[0].check(audit)


def run_analysis(audit: Audit, name: str) -> Result:
    """Run the analysis `name`. If the data do not allow it, the result has only a finding."""
    analysis = _get_analysis(name)
    if reason := analysis.get_skip_reason(audit):
        return Result(f"{analysis.question} Not tested: {reason}.")
    return analysis(audit)


def show_tables(result: Result, *names: str) -> None:
    """Display the non-empty tables `names` of `result`, with their figures; by default, all."""
    for name in names or result.visible_specs:
        if name in result.visible_specs:
            outputs = filter(None, (result.figure(name), result.table(name)))
            display(*outputs)  # type: ignore[no-untyped-call]


def show_image(audit: Audit, image: str) -> None:
    """Display `image`, if the study of `audit` has its file."""
    study = audit.study
    if study.images is None:
        return
    if path := find_images(study.images, [image], get_file_names(study.references))[image]:
        display(Image(path, width=320))  # type: ignore[no-untyped-call]


def select_name(choice: str | None, candidates: Iterable[str]) -> str:
    """Validate `choice`. Without one, prefer `cider`, then the first that is not a baseline."""
    names = list(dict.fromkeys(candidates))
    if choice is None:
        return min(names, key=lambda name: (name != "cider", name in LENGTH_BASELINES))
    if choice not in names:
        raise InputError(f"There is no {choice!r} here. Choose from {', '.join(names)}.")
    return choice


def get_output_directory(output: str | None, study: object = "general") -> Path:
    """Return `output`, which the pipeline passes, or else the scratch directory of `study`."""
    if output:
        return get_project_path(output)
    if not isinstance(study, str | Path):
        return get_project_path("scratch", "dataframe")
    if re.fullmatch(r"[\w-]+", str(study)):
        return get_project_path("scratch", str(study))
    # Files of one name in two directories are two studies.
    path = Path(study).resolve()
    digest = hashlib.sha256(bytes(path)).hexdigest()
    return get_project_path("scratch", f"{path.stem}-{digest[:6]}")


def save_results(directory: Path, **results: Result) -> None:
    """Display each finding, and save each tested result in `directory`, under its keyword."""
    for name, result in results.items():
        # The summary of a study without votes has a signature but no table.
        if result.tables or result.signature:
            result.save(directory / name)
        display(result)  # type: ignore[no-untyped-call]


def _get_analysis(name: str) -> Analysis:
    analyses = {analysis.name: analysis for analysis in list_analyses()}
    return analyses[select_name(name, analyses)]


def _list_assigned_names(code: str) -> list[str]:
    names = [node for node in ast.walk(ast.parse(code)) if isinstance(node, ast.Name)]
    return [node.id for node in names if isinstance(node.ctx, ast.Store)]
