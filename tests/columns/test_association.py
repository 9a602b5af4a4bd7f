"""The association statistics."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from twinsvm.columns.association import compute_chi_square


@pytest.mark.parametrize("seed", range(3))
def test_chi_square_matches_scipy(seed):
    rng = np.random.default_rng(seed)
    bins, labels = 2 * rng.integers(6, size=200), rng.choice([0, 1, 4], 200)
    expected = stats.chi2_contingency(pd.crosstab(bins, labels))
    assert compute_chi_square(bins, labels) == pytest.approx((expected.statistic, expected.dof))
