"""Seeded battles for comparing the rating estimators with reference implementations."""

import numpy as np

MODEL_COUNT, BATTLE_COUNT, CLUSTER_COUNT = 6, 900, 120
RANDOM = np.random.default_rng(0)
A = RANDOM.integers(MODEL_COUNT, size=BATTLE_COUNT)
B = (A + RANDOM.integers(1, MODEL_COUNT, size=BATTLE_COUNT)) % MODEL_COUNT
CLUSTER_IDS = RANDOM.permutation(np.arange(BATTLE_COUNT) % CLUSTER_COUNT)
MARGIN = 0.4 * (A - B) + RANDOM.logistic(size=BATTLE_COUNT)
OUTCOME = np.where(np.abs(MARGIN) < 0.3, 0.5, 1.0 * (MARGIN > 0))
WEIGHT = RANDOM.uniform(0.2, 3, BATTLE_COUNT)
# The first model is the reference level.
DESIGN_MATRIX = (np.eye(MODEL_COUNT)[A] - np.eye(MODEL_COUNT)[B])[:, 1:]
CONTRASTS = np.eye(MODEL_COUNT)[1:] - np.eye(MODEL_COUNT)[0]
CLUSTER_OPTIONS = {
    "cov_type": "cluster",
    "cov_kwds": {"groups": CLUSTER_IDS, "use_correction": False},
}
