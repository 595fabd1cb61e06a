"""Scoring on Dask across network namespaces, with a worker killed midway.

The scheduler with the client, and each of two workers, get a namespace and an empty cache. The
scores must equal those of a local run exactly. Needs Linux, root, iproute2, and the `models` and
`cluster` extras with the models downloaded.

    python benchmarks/cluster.py [IMAGE_COUNT [METRIC...]]
"""

import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import islice
from tempfile import TemporaryDirectory

import pandas as pd
from distributed import Client

from capaudit.metrics import workers
from capaudit.metrics.scoring import score_captions
from capaudit.studies.coco_sentences import load_coco_sentences

METRICS = ["embedding", "facts", "ensemble", "spice", "capture"]
SUBNET = "10.77.0"
SCHEDULER = f"tcp://{SUBNET}.1:8786"


def run_ip(command: str) -> None:
    subprocess.run(["ip", *command.split()], check=True)


def create_network(stack: ExitStack, namespaces: list[str]) -> None:
    """Create `namespaces`, joined by a bridge in the first; the host's network is not changed."""
    for namespace in namespaces:
        run_ip(f"netns add {namespace}")
        stack.callback(run_ip, f"netns delete {namespace}")
        run_ip(f"-n {namespace} link set lo up")
    hub = namespaces[0]
    run_ip(f"-n {hub} link add name net0 type bridge")
    for index, namespace in enumerate(namespaces):
        if namespace != hub:
            run_ip(f"-n {hub} link add port{index} type veth peer name net0 netns {namespace}")
            run_ip(f"-n {hub} link set port{index} master net0 up")
        run_ip(f"-n {namespace} address add {SUBNET}.{index + 1}/24 dev net0")
        run_ip(f"-n {namespace} link set net0 up")


def start_python(stack: ExitStack, namespace: str, *arguments: str) -> subprocess.Popen:
    """Start Python in `namespace`, with an empty cache. `stack` kills it on exit."""
    environment = {**os.environ, "CAPAUDIT_CACHE": stack.enter_context(TemporaryDirectory())}
    environment["DASK_LOGGING__DISTRIBUTED"] = "warning"
    command = ["ip", "netns", "exec", namespace, sys.executable, *arguments]
    process = stack.enter_context(subprocess.Popen(command, env=environment))
    stack.callback(process.kill)
    return process


def load_tables(image_count: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    images = list(islice(load_coco_sentences().items(), image_count))
    captions = [(image, text) for image, texts in images for text in texts[:2]]
    references = [(image, text) for image, texts in images for text in texts[2:]]
    return (
        pd.DataFrame(captions, columns=["image", "caption"]),
        pd.DataFrame(references, columns=["image", "reference"]),
    )


def kill_busy_worker(client: Client, scoring) -> None:
    """Kill one worker once it has finished two tasks and is executing another."""

    def get_status(dask_worker):
        return os.getpid(), dask_worker.state.executed_count, len(dask_worker.state.executing)

    while not scoring.done():
        for address, (process_id, finished_count, running_count) in client.run(get_status).items():
            if finished_count >= 2 and running_count:
                os.kill(process_id, 9)
                print(f"Killed {address} after {finished_count} tasks.", flush=True)
                return
        time.sleep(0.2)
    scoring.result()
    raise RuntimeError("Scoring ended before a worker was killed; raise IMAGE_COUNT.")


def compare_scores(image_count: int, metrics: list[str]) -> None:
    tables = load_tables(image_count)
    workers.CAPTIONS_PER_TASK = max(1, len(tables[0]) // 8)
    with Client(SCHEDULER, timeout=300) as client, ThreadPoolExecutor(1) as pool:
        client.wait_for_workers(2, timeout=300)
        scoring = pool.submit(score_captions, *tables, metrics, cluster=SCHEDULER)
        kill_busy_worker(client, scoring)
        actual = scoring.result()
        assert len(client.nthreads()) == 1
    expected = score_captions(*tables, metrics)
    assert list(actual.table) == metrics, actual.left_out
    pd.testing.assert_frame_equal(actual.table, expected.table, check_exact=True)
    pd.testing.assert_frame_equal(actual.parts, expected.parts, check_exact=True)
    assert (actual.corpus, actual.signature) == (expected.corpus, expected.signature)
    print(f"Equal on {len(actual.table):,} captions: {', '.join(metrics)}.")


def main() -> int:
    if sys.argv[1:2] == ["--client"]:
        compare_scores(int(sys.argv[2]), sys.argv[3:] or METRICS)
        return 0
    arguments = sys.argv[1:] or ["500"]
    namespaces = [f"capaudit-{os.getpid()}-{index}" for index in range(3)]
    with ExitStack() as stack:
        create_network(stack, namespaces)
        scheduler_options = ["--host", f"{SUBNET}.1", "--no-dashboard"]
        start_python(stack, namespaces[0], "-m", "dask", "scheduler", *scheduler_options)
        for namespace in namespaces[1:]:
            options = ["--interface", "net0", "--nthreads", "1", "--no-nanny", "--no-dashboard"]
            start_python(stack, namespace, "-m", "dask", "worker", SCHEDULER, *options)
        return start_python(stack, namespaces[0], __file__, "--client", *arguments).wait()


if __name__ == "__main__":
    sys.exit(main())
