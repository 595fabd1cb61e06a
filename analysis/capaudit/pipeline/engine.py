"""Execute one notebook through papermill, on a kernel that is already connected."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import nbformat
import papermill
from jupyter_client.asynchronous.client import AsyncKernelClient
from nbformat import NotebookNode
from papermill.clientwrap import PapermillNotebookClient
from papermill.engines import Engine, papermill_engines

from capaudit.errors import InputError

ENGINE_NAME = "connected"
RESET_CELL = "%reset -f\n%xmode Minimal"


class ConnectedEngine(Engine):  # type: ignore[misc]
    """Reuses the kernel client, which saves 0.3 s for each notebook."""

    @classmethod
    def execute_managed_notebook(cls, nb_man: Any, kernel_name: str, **options: Any) -> Any:
        # Without coalescing, the chunks of printed text depend on timing.
        runner = PapermillNotebookClient(nb_man, km=options["client"].parent, coalesce_streams=True)
        runner.kc = options["client"]
        return runner.execute()


papermill_engines.register(ENGINE_NAME, ConnectedEngine)


def execute_notebook(
    source: Path, parameters: Mapping[str, object], client: AsyncKernelClient, target: Path
) -> None:
    """Execute `source` and write it to `target`, unless it raises `NotTestedError`."""
    declared = papermill.inspect_notebook(str(source))
    if unknown_names := sorted(parameters.keys() - declared.keys()):
        raise InputError(
            f"{source.name} has no parameter {unknown_names[0]!r}. It has {', '.join(declared)}."
        )
    notebook = nbformat.read(source, as_version=4)
    notebook.cells.insert(0, nbformat.v4.new_code_cell(RESET_CELL))
    try:
        executed = papermill.execute_notebook(
            notebook, None, parameters, ENGINE_NAME, progress_bar=False, client=client
        )
    except papermill.PapermillExecutionError as error:
        if error.ename == "NotTestedError":
            return
        if error.ename in ("InputError", "UnavailableError"):
            raise InputError(f"{source.name}: {error.evalue}") from error
        raise
    del executed.cells[0]
    normalize_notebook(executed)
    nbformat.write(executed, target)


def normalize_notebook(notebook: NotebookNode) -> None:
    """Remove the timings, random ids, progress bars and kernel's counter from `notebook`."""
    del notebook.metadata["papermill"]
    notebook.metadata["language_info"] = {"name": "python"}
    for index, cell in enumerate(notebook.cells):
        cell.id = f"cell-{index}"
        cell.metadata = {"tags": cell.metadata.get("tags", [])}
    code_cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    for execution_count, cell in enumerate(code_cells, 1):
        cell.outputs = [output for output in cell.outputs if output.get("name") != "stderr"]
        for node in (cell, *cell.outputs):
            if "execution_count" in node:
                node.execution_count = execution_count
