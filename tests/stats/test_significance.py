from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from statsmodels.stats.multitest import multipletests

from capaudit.stats.significance import adjust_p_values, assign_letter_groups


@pytest.mark.parametrize(
    "p", [[0.3], [0.04, 0.01, 0.011, 0.5, 0.01], [0.9, 0, 0.6, 1], np.linspace(0.2, 0, 40) ** 2]
)
def test_holm_adjustment_matches_statsmodels_and_skips_nan(p):
    adjusted = adjust_p_values(np.array([np.nan, *p]))
    assert np.isnan(adjusted[0])
    assert adjusted[1:] == pytest.approx(multipletests(p, method="holm")[1])


@given(st.lists(st.booleans(), min_size=15, max_size=15))
def test_letter_groups_overlap_only_without_significant_difference(differences):
    is_different = np.zeros((6, 6), dtype=bool)
    is_different[np.triu_indices(6, 1)] = differences
    letters = assign_letter_groups(np.arange(6.0), is_different | is_different.T)
    assert "a" in letters[-1]
    for first, second in combinations(range(6), 2):
        assert set(letters[first]).isdisjoint(letters[second]) == is_different[first, second]
