import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from twinsvm.objectives.losses import hinge, squared, squared_hinge, tube
from twinsvm.solvers.dual import coordinate

LOSSES = [
    (hinge(3), lambda f: 3 * max(1 - f, 0)),
    (hinge(3).mirrored(), lambda f: 3 * max(1 + f, 0)),
    (tube(2, 0.3), lambda f: 2 * max(abs(f) - 0.3, 0)),
    (squared(4, 0.5), lambda f: 2 * (0.5 - f) ** 2),
    (squared_hinge(6).apply_weight(0.5), lambda f: 1.5 * max(1 - f, 0) ** 2),
]


@pytest.mark.parametrize(("loss", "formula"), LOSSES)
@given(f=st.floats(-5, 5), theta=st.floats(-9, 9))
def test_loss_table_matches_formula_and_duality_gap(loss, formula, f, theta):
    values, theta = np.array([f]), np.clip([theta], loss.table[1], loss.table[2])
    assert loss.total(values) == pytest.approx(formula(f), abs=1e-9)
    gap = coordinate.compute_duality_gap(loss.table, theta, loss.target - values)
    assert gap == pytest.approx(formula(f) - loss.compute_lower_bound(theta, values), abs=1e-9)
    assert gap >= -1e-9
