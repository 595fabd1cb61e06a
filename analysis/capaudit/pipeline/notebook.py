"""The stages that run notebooks on a pool of kernels, and replace their results."""

import os
import shutil
from collections import deque
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import AsyncKernelManager
from jupyter_core.utils import run_sync

from capaudit.errors import InputError
from capaudit.overwrite import MANIFEST
from capaudit.pipeline.output import (
    NOT_RUN,
    get_executed_path,
    get_project_path,
    is_available,
    list_notebooks,
)
from capaudit.pipeline.params import read_params

README_IMAGE = "figures/thumb/bias/worked.png"
# The kernels share the cores, so BLAS threads would only contend with each other.
KERNEL_ENVIRONMENT = {"OPENBLAS_NUM_THREADS": "1"}
KERNEL_OPTIONS = [
    "--IPKernelApp.exec_lines=import gc; gc.set_threshold(200_000, 20, 100)",
    "--HistoryManager.enabled=False",
    "--Completer.use_jedi=False",
]

# `across` reads figures/, so it cannot write there. The other two save no tracked result.
OUTPUT_DIRECTORIES = {"across": "paper/generated", "tutorial": "build", "claims": "build"}
# General notebooks share no cache, so more kernels repeat no work.
MAX_GENERAL_KERNELS = 4


@dataclass(frozen=True)
class Job:
    """One run of the notebook `source`.

    Attributes:
        output: The directory that gets a subdirectory for each saved analysis.
        executed: The path of the executed copy.
    """

    source: Path
    parameters: Mapping[str, object]
    output: Path
    executed: Path

    @property
    def staging_directory(self) -> Path:
        # The name is fixed because the executed notebook shows it, and its hash enters dvc.lock.
        return self.executed.with_suffix("")


def run_notebooks(
    jobs: Sequence[Job], obsolete_directories: Sequence[Path] = (), max_kernels: int = 2
) -> None:
    """Run `jobs`. Only if all succeed, delete `obsolete_directories` and replace the results.

    Kernels take jobs from alternate ends of `jobs`, so that neighbours share a kernel's caches.
    """
    queue = deque(jobs)
    kernel_count = min(len(jobs), os.process_cpu_count() or 1, max_kernels)
    with ThreadPoolExecutor() as pool:
        workers = [pool.submit(run_kernel, queue, index % 2 == 1) for index in range(kernel_count)]
        for worker in workers:
            worker.result()
    for directory in obsolete_directories:
        shutil.rmtree(directory, ignore_errors=True)
    for job in jobs:
        for staged in job.staging_directory.glob("*/"):
            target = job.output / staged.name
            shutil.rmtree(target, ignore_errors=True)
            job.output.mkdir(parents=True, exist_ok=True)
            shutil.move(staged, target)
            remove_untracked_files(target)
        shutil.rmtree(job.staging_directory, ignore_errors=True)


def remove_untracked_files(directory: Path) -> None:
    """Keep a tracked result as PDF and CSV. The pipeline replaces it whole, with no manifest."""
    if directory.is_relative_to(get_project_path("build")):
        return
    (directory / MANIFEST).unlink(missing_ok=True)
    for path in directory.glob("*.png"):
        if path != get_project_path(README_IMAGE):
            path.unlink()


def run_kernel(queue: deque[Job], from_end: bool) -> None:
    """Start a kernel, and run jobs from one end of the shared `queue` until it is empty."""
    # Use this environment's Python, whichever kernels the user has registered.
    specs = KernelSpecManager(kernel_dirs=[])
    kernel = AsyncKernelManager(kernel_spec_manager=specs, transport_encryption="auto")
    run_sync(kernel.start_kernel)(
        cwd=get_project_path(), env=os.environ | KERNEL_ENVIRONMENT, extra_arguments=KERNEL_OPTIONS
    )
    client = kernel.client()
    try:
        # papermill loads while the kernel starts.
        from capaudit.pipeline.engine import execute_notebook

        client.start_channels()
        run_sync(client.wait_for_ready)(timeout=120)
        client.allow_stdin = False
        while job := pop_job(queue, from_end):
            shutil.rmtree(job.staging_directory, ignore_errors=True)
            job.executed.unlink(missing_ok=True)
            job.executed.parent.mkdir(parents=True, exist_ok=True)
            output = job.staging_directory.relative_to(get_project_path()).as_posix()
            execute_notebook(job.source, {**job.parameters, "output": output}, client, job.executed)
    finally:
        # After a failure, the other kernels take no further job.
        queue.clear()
        client.stop_channels()
        run_sync(kernel.shutdown_kernel)(now=True)


def pop_job(queue: deque[Job], from_end: bool) -> Job | None:
    try:
        return queue.pop() if from_end else queue.popleft()
    except IndexError:
        return None


def run_study_stage(study: str, names: Sequence[str] = ()) -> None:
    """Run the notebooks `names` on `study`; by default, all in notebooks/study/.

    An unavailable study keeps its tracked results.
    """
    figures, executed = (
        get_project_path("figures", study),
        get_project_path("build", "executed", study),
    )
    shutil.rmtree(executed, ignore_errors=True)
    if is_available(study):
        sources = list_notebooks(get_project_path())
        names = names or [name for name, path in sources.items() if path.parent.name == "study"]
        run_notebooks([build_job(name, study, {"study": study}) for name in names], [figures])
    mark_if_empty(figures)
    mark_if_empty(executed)


def run_general_stage(names: Sequence[str]) -> None:
    """Run the notebooks `names`. One whose data are unavailable keeps its tracked results."""
    parameters = read_params().notebooks
    jobs = [build_job(name, "general", parameters.get(name) or {}) for name in names]
    run_notebooks(jobs, max_kernels=MAX_GENERAL_KERNELS)
    for name, job in zip(names, jobs, strict=True):
        if not job.executed.exists():
            job.executed.write_bytes(NOT_RUN)
            mark_if_empty(job.output / name)


def build_job(name: str, study: str, parameters: Mapping[str, object]) -> Job:
    source = list_notebooks(get_project_path()).get(name)
    if source is None:
        raise InputError(f"There is no NN_{name}.ipynb in notebooks/study/ or notebooks/general/.")
    output = get_project_path(OUTPUT_DIRECTORIES.get(name, f"figures/{study}"))
    return Job(source, parameters, output, get_executed_path(study, name))


def mark_if_empty(directory: Path) -> None:
    """Write a marker in an empty `directory`: DVC warns of an empty output."""
    if not any(directory.glob("*")):
        directory.mkdir(parents=True, exist_ok=True)
        (directory / ".not-run").write_bytes(NOT_RUN)
