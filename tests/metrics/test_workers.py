import socket

import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from capaudit.errors import InputError
from capaudit.metrics import workers, workload
from capaudit.metrics.scoring import score_captions
from capaudit.studies.coco_sentences import load_coco_sentences

distributed = pytest.importorskip("distributed")

LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}


@pytest.fixture(scope="module")
def tables():
    images = list(load_coco_sentences().items())[:120]
    return (
        pd.DataFrame(
            [(image, text) for image, texts in images for text in texts[:2]],
            columns=["image", "caption"],
        ),
        pd.DataFrame(
            [(image, text) for image, texts in images for text in texts[2:]],
            columns=["image", "reference"],
        ),
    )


@pytest.mark.slow
def test_cluster_scores_equal_local_scores(tables, monkeypatch):
    choices = ["images", "rows", tables[1][:100]]
    local_results = [score_captions(*tables, frequencies=choice) for choice in choices]
    monkeypatch.setattr(workload, "CHUNK_BYTES", 5000)
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, **LOOPBACK) as cluster:
        for choice, expected in zip(choices, local_results, strict=True):
            actual = score_captions(*tables, frequencies=choice, cluster=cluster.scheduler_address)
            assert_frame_equal(actual.table, expected.table, check_exact=True)
            assert (actual.corpus, actual.signature) == (expected.corpus, expected.signature)
        with distributed.Client(cluster) as client:
            tasks = client.run(lambda dask_worker: dask_worker.state.executed_count)
    assert len(tasks) == 2 and min(tasks.values()) > 0


def test_cluster_without_workers_raises(tables):
    with (
        distributed.LocalCluster(n_workers=0, **LOOPBACK) as cluster,
        pytest.raises(InputError, match="has no workers"),
    ):
        score_captions(*tables, cluster=cluster.scheduler_address)


def test_unreachable_scheduler_raises_with_address(tables, monkeypatch):
    monkeypatch.setattr(workers, "_CONNECT_TIMEOUT_SECONDS", 0.2)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unused.getsockname()[1]}"
        with pytest.raises(InputError, match=f"No Dask scheduler answers at {address}"):
            score_captions(*tables, cluster=address)


@pytest.mark.slow
def test_learned_metrics_on_cluster_equal_local_scores(tables, monkeypatch, tmp_path):
    captions, references = tables[0][:10], tables[1]
    metrics = ["embedding", "embedding.recall"]
    expected = score_captions(captions, references, metrics)
    if expected.left_out:
        pytest.skip(expected.left_out["embedding"])
    monkeypatch.setenv("CAPAUDIT_CACHE", str(tmp_path))
    monkeypatch.setattr(workers, "CAPTIONS_PER_TASK", 3)
    with distributed.LocalCluster(n_workers=1, threads_per_worker=2, **LOOPBACK) as cluster:
        actual = score_captions(captions, references, metrics, cluster=cluster.scheduler_address)
        with distributed.Client(cluster) as client:
            task_counts = client.run(lambda dask_worker: dask_worker.state.executed_count)
    assert sum(task_counts.values()) == 4
    assert_frame_equal(actual.table, expected.table, check_exact=True)
    assert_frame_equal(actual.parts, expected.parts, check_exact=True)
    assert actual.signature == expected.signature
