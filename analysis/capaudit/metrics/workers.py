"""Worker pools that score chunks: local threads, or a Dask cluster."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from importlib.metadata import PackageNotFoundError, version
from math import ceil
from typing import Any

import numpy as np

from capaudit.errors import InputError, UnavailableError
from capaudit.metrics.base import Batch, CaptionError, Scores
from capaudit.metrics.compiled import run_interpreted
from capaudit.metrics.registry import load_metric
from capaudit.progress import progress

# Tokenizing holds the GIL, so more threads would only add memory.
_MAX_THREAD_COUNT = 8
_CONNECT_TIMEOUT_SECONDS = 10
# Captions in one task of a learned metric: some seconds of work, which a lost worker repeats.
CAPTIONS_PER_TASK = 500


@dataclass(frozen=True)
class Workers:
    """A worker pool.

    Attributes:
        count: The number of calls that can run at once.
        submit: Starts a call and returns its future.
        share: Sends a value to every worker once, and returns a handle to pass to calls.
    """

    count: int
    submit: Callable[..., Any]
    share: Callable[[Any], Any]

    def map[Result](
        self, function: Callable[..., Result], calls: Iterable[Any]
    ) -> Iterator[Result]:
        """Yield `function(*arguments)` for each of `calls` in order, with few calls pending."""
        futures: deque[Any] = deque()
        for arguments in calls:
            futures.append(self.submit(function, *arguments))
            if len(futures) > 2 * self.count:
                yield futures.popleft().result()
        while futures:
            yield futures.popleft().result()


@contextmanager
def start_workers(cluster: str | None = None, *, small: bool = False) -> Iterator[Workers]:
    """Connect to the Dask scheduler at `cluster`, or else start threads unless `small`."""
    if cluster is not None:
        with _connect_client(cluster) as client:
            thread_count = sum(client.nthreads().values())
            if thread_count == 0:
                raise InputError(f"The Dask cluster at {cluster} has no workers; start one first.")
            _check_versions(client, cluster)
            yield Workers(
                thread_count,
                partial(client.submit, pure=False),
                lambda value: client.scatter([value], broadcast=True, hash=False)[0],
            )
    elif small:
        with run_interpreted():
            yield Workers(1, _run_synchronously, lambda value: value)
    else:
        available_count = int(os.environ.get("NUMBA_NUM_THREADS") or os.process_cpu_count() or 1)
        thread_count = min(available_count, _MAX_THREAD_COUNT)
        pool = ThreadPoolExecutor(thread_count)
        try:
            yield Workers(thread_count, pool.submit, lambda value: value)
        finally:
            pool.shutdown(cancel_futures=True)


def score_on_cluster(name: str, batch: Batch, cluster: str) -> Scores:
    """Compute the built-in metric `name` on the Dask cluster at `cluster`, in chunks of `batch`.

    The metric must score each caption from its own text and references, and have the mean as
    its corpus score.
    """
    task_count = ceil(len(batch.captions) / CAPTIONS_PER_TASK)
    starts = range(0, len(batch.captions), CAPTIONS_PER_TASK)
    calls = ((name, _slice_batch(name, batch, start), start) for start in starts)
    with start_workers(cluster) as workers:
        results = [*progress(workers.map(_score_chunk, calls), name, task_count)]
    signatures = sorted({result.signature for result in results})
    if len(signatures) > 1:
        raise InputError(
            f"The workers of the cluster at {cluster} have different models for {name}: "
            f"{' and '.join(signatures)}. Install the same versions on each."
        )
    notes = [
        f"In chunk {number} of {task_count}: {note}" if task_count > 1 else note
        for number, result in enumerate(results, start=1)
        for note in result.notes
    ]
    first = results[0]
    return replace(
        first,
        values=np.concatenate([result.values for result in results]),
        parts={
            key: np.concatenate([result.parts[key] for result in results]) for key in first.parts
        },
        notes=tuple(notes),
    )


def _slice_batch(name: str, batch: Batch, start: int) -> Batch:
    rows = slice(start, start + CAPTIONS_PER_TASK)
    declared_options = load_metric(name).options
    options = {key: value for key, value in batch.options.items() if key in declared_options}
    return Batch(batch.captions[rows], batch.references[rows], batch.images[rows], options=options)


def _score_chunk(name: str, chunk: Batch, offset: int) -> Scores:
    try:
        return load_metric(name).compute(chunk)
    except CaptionError as error:
        raise CaptionError(offset + error.position, error.cause) from error
    except UnavailableError as error:
        raise UnavailableError(f"On a worker of the cluster: {error}") from error


def _run_synchronously[Result](function: Callable[..., Result], *arguments: Any) -> Future[Result]:
    future: Future[Result] = Future()
    future.set_result(function(*arguments))
    return future


def _check_versions(client: Any, address: str) -> None:
    local_version = version("capaudit")
    try:
        worker_versions = set(client.run(version, "capaudit").values())
    except PackageNotFoundError:
        worker_versions = set()
    if worker_versions != {local_version}:
        raise InputError(f"Each worker of the cluster at {address} needs capaudit {local_version}.")


def _connect_client(address: str) -> Any:
    try:
        from distributed import Client
    except ImportError as error:
        raise UnavailableError(
            'A cluster needs Dask: in the project directory, run pip install ".[cluster]"'
        ) from error
    try:
        return Client(address, timeout=_CONNECT_TIMEOUT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"No Dask scheduler answers at {address}: {error}") from error
