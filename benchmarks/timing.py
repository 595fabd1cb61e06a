"""Shared by the benchmarks: the command line, measurement of processes, and Markdown output."""

import argparse
import os
import subprocess
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile

import psutil

# A job takes a temporary directory and the value of --scale. It yields a header, then rows.
type Job = Callable[[Path, float], Iterator[Sequence[object]]]


@dataclass(frozen=True)
class Run:
    """Wall-clock time, peak resident memory including child processes, and standard output."""

    seconds: float
    megabytes: float
    output: str


def run_jobs(jobs: Mapping[str, Job], description: str | None) -> None:
    """Print the table of each of `jobs` that the command line names; by default, of all."""
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("jobs", nargs="*", choices=jobs)
    parser.add_argument("--scale", type=float, default=1, help="factor on the input sizes")
    arguments = parser.parse_args()
    for name in arguments.jobs or jobs:
        with TemporaryDirectory() as directory:
            rows = jobs[name](Path(directory), arguments.scale)
            print_table(next(rows), rows)


def scale_count(count: int, scale: float, minimum: int = 1) -> int:
    """Return `count` times `scale`, rounded, and at least `minimum`."""
    return max(minimum, round(count * scale))


def measure_command(command: Sequence[object], env: Mapping[str, str] | None = None) -> Run:
    """Run `command` with `env` added to the environment. Raise if its exit code is nonzero."""
    with TemporaryFile() as output, TemporaryFile() as errors:
        start, peak_bytes = time.perf_counter(), 0
        process = subprocess.Popen(
            [str(part) for part in command],
            env={**os.environ, **(env or {})},
            stdout=output,
            stderr=errors,
        )
        while process.poll() is None:
            peak_bytes = max(peak_bytes, _get_resident_bytes(process.pid))
            with suppress(subprocess.TimeoutExpired):
                process.wait(timeout=0.03)
        seconds = time.perf_counter() - start
        output.seek(0)
        errors.seek(0)
        if process.returncode:
            raise RuntimeError(f"{command} failed:\n{errors.read().decode(errors='replace')}")
        return Run(seconds, peak_bytes / 1e6, output.read().decode())


def measure_median(
    command: Sequence[object], runs: int = 3, env: Mapping[str, str] | None = None
) -> Run:
    """Run `command` `runs` times, and return the run with the median time."""
    results = [measure_command(command, env) for _ in range(runs)]
    results.sort(key=lambda result: result.seconds)
    return results[runs // 2]


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a Markdown table, flushing each of `rows` as soon as it is produced."""
    print(f"| {' | '.join(header)} |\n|{'---|' * len(header)}", flush=True)
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)
    print()


def _get_resident_bytes(pid: int) -> int:
    try:
        parent = psutil.Process(pid)
        processes = [parent, *parent.children(recursive=True)]
        return sum(process.memory_info().rss for process in processes)
    except psutil.NoSuchProcess:
        return 0
