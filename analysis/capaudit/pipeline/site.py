"""Export the executed notebooks: all as offline pages, and one of each for the repository."""

import re
from pathlib import Path

import nbformat
from nbconvert import HTMLExporter

from capaudit.pipeline.output import get_executed_path, get_project_path, has_run, list_notebooks
from capaudit.pipeline.params import read_params
from capaudit.report.templating import render

QUOTES_DATA = "quotes-data"
REDACTION = "This cell shows captions or votes from a data set. Run the notebook to see them."


def export_site() -> None:
    """Write build/notebooks/ and notebooks/executed/ from build/executed/.

    A published notebook that has no source is deleted.
    """
    exporter = HTMLExporter(template_name="basic", exclude_anchor_links=True)
    exporter.exclude_input_prompt = exporter.exclude_output_prompt = True
    site_directory = get_project_path("build", "notebooks")
    site_directory.mkdir(parents=True, exist_ok=True)
    studies = list(read_params().studies)
    pages: dict[str, dict[str, str]] = {}
    sources = list_notebooks(get_project_path())
    source_names = {source.name for source in sources.values()}
    for path in get_project_path("notebooks", "executed").glob("[0-9][0-9]_*.ipynb"):
        if path.name not in source_names:
            path.unlink()
    for name, source in sources.items():
        publish_notebook(name, source, studies)
        for study in ("general", *studies):
            if not has_run(study, name):
                continue
            notebook = nbformat.read(get_executed_path(study, name), as_version=4)
            question = notebook.cells[0].source.splitlines()[0].lstrip("# ")
            body, _ = exporter.from_notebook_node(notebook)
            page = site_directory / study / f"{source.stem}.html"
            page.parent.mkdir(exist_ok=True)
            html = render("notebook.html", title=question, study=study, body=body)
            page.write_text(html, encoding="utf-8")
            pages.setdefault(study, {})[question] = page.relative_to(site_directory).as_posix()
    index = render("notebooks.html", pages=dict(sorted(pages.items())))
    (site_directory / "index.html").write_text(index, encoding="utf-8")


def publish_notebook(name: str, source: Path, studies: list[str]) -> None:
    """Copy the run of `source` on its default study, if there was one, to notebooks/executed/.

    If the default is not among the project's `studies`, the first of them that ran is used.
    """
    target = get_project_path("notebooks", "executed", source.name)
    target.parent.mkdir(exist_ok=True)
    code = "\n".join(cell.source for cell in nbformat.read(source, as_version=4).cells)
    defaults = re.findall(r'^study = "([\w-]+)"', code, re.MULTILINE)
    candidates = [study for study in defaults if study in studies] or studies
    for study in ("general", *candidates):
        if has_run(study, name):
            notebook = nbformat.read(get_executed_path(study, name), as_version=4)
            nbformat.write(redact_quoted_data(notebook), target)
            return


def redact_quoted_data(notebook: nbformat.NotebookNode) -> nbformat.NotebookNode:
    """Replace the output of each cell of `notebook` that is tagged `quotes-data`."""
    for cell in notebook.cells:
        if QUOTES_DATA in cell.metadata.tags:
            cell.outputs = [nbformat.v4.new_output("stream", name="stdout", text=REDACTION)]
    return notebook
