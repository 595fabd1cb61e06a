import numpy as np
import pytest
import statsmodels.api as sm

from capaudit.stats.paired import DesignMatrix
from support.paired_battles import (
    BATTLE_COUNT,
    CLUSTER_IDS,
    CLUSTER_OPTIONS,
    DESIGN_MATRIX,
    MODEL_COUNT,
    OUTCOME,
    A,
    B,
)


def test_logistic_fit_and_cluster_errors_match_statsmodels():
    covariate = np.random.default_rng(1).normal(size=(BATTLE_COUNT, 1))
    fit = DesignMatrix(A, B, MODEL_COUNT, CLUSTER_IDS, covariate).fit_logistic(OUTCOME, ridge=1e-4)
    expected = sm.Logit(OUTCOME, np.hstack([DESIGN_MATRIX, covariate])).fit(
        disp=False, **CLUSTER_OPTIONS
    )
    contrast = np.eye(MODEL_COUNT + 1)[1:]
    contrast[:-1, 0] = -1
    assert contrast @ fit.coefficients == pytest.approx(expected.params, abs=1e-4)
    errors = np.sqrt(np.diag(contrast @ fit.estimate_covariance() @ contrast.T))
    assert errors == pytest.approx(expected.bse, rel=1e-3)
