import numpy as np
import pytest

from capaudit.stats import elo
from support.paired_battles import (
    BATTLE_COUNT,
    CLUSTER_IDS,
    MODEL_COUNT,
    OUTCOME,
    WEIGHT,
    A,
    B,
)

K_FACTORS = np.full(BATTLE_COUNT, 4)


def compute_reference_elo(rows, outcomes=OUTCOME, k=K_FACTORS):
    ratings = [1000.0] * MODEL_COUNT
    for a, b, outcome, step in zip(A[rows], B[rows], outcomes[rows], k[rows], strict=True):
        expected_a = 1 / (1 + 10 ** ((ratings[b] - ratings[a]) / 400))
        expected_b = 1 / (1 + 10 ** ((ratings[a] - ratings[b]) / 400))
        ratings[a] += step * (outcome - expected_a)
        ratings[b] += step * (1 - outcome - expected_b)
    return ratings


@pytest.mark.parametrize(
    "cluster_ids",
    [np.arange(BATTLE_COUNT), CLUSTER_IDS, 2 * CLUSTER_IDS],
    ids=["row", "image", "gaps"],
)
def test_compute_ratings_matches_reference_loop(cluster_ids):
    sampled_clusters = np.random.default_rng(2).integers(
        cluster_ids.max() + 3, size=(200, 3), dtype=np.uint32
    )
    expected = [
        compute_reference_elo(
            np.concatenate([np.flatnonzero(cluster_ids == cluster_id) for cluster_id in column])
        )
        for column in sampled_clusters.T
    ]
    assert elo.compute_ratings(
        A, B, OUTCOME, cluster_ids, sampled_clusters, MODEL_COUNT
    ) == pytest.approx(np.array(expected))


def test_compute_ratings_supports_weights_and_multiple_raters():
    rows, weight = np.arange(BATTLE_COUNT, dtype=np.uint32), WEIGHT**3
    outcomes = np.column_stack([np.roll(OUTCOME, shift) for shift in range(9)])
    expected = np.transpose(
        [compute_reference_elo(rows, column, 4 * weight) for column in outcomes.T]
    )
    actual = elo.compute_ratings(A, B, outcomes, rows, rows[:, None], MODEL_COUNT, weight)
    assert actual[0] == pytest.approx(expected, abs=1e-6)


def test_bootstrap_distribution_matches_reference_resamples():
    rows = np.arange(BATTLE_COUNT)
    actual = np.array(
        [
            *elo.bootstrap_ratings(
                A, B, OUTCOME, rows, (MODEL_COUNT, BATTLE_COUNT), rounds=700, seed=0
            )
        ]
    )
    random = np.random.default_rng(3)
    expected = np.array(
        [compute_reference_elo(random.choice(rows, BATTLE_COUNT)) for _ in range(100)]
    )
    assert len(np.unique(actual, axis=0)) == 700
    assert actual.mean(axis=0) == pytest.approx(expected.mean(axis=0), abs=5)
    assert actual.std(axis=0) == pytest.approx(expected.std(axis=0), rel=0.25)
