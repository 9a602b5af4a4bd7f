from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from twinsvm.fitted.learned import KnotGrid, LearnedExpansion
from twinsvm.runtime.resources import SERIAL


@pytest.fixture(scope="module")
def expansion():
    rng = np.random.default_rng(0)
    knots = [np.array([0.0, 1]), np.array([-2, 0, 1e-6, 3.0]), np.sort(rng.normal(size=9))]
    return LearnedExpansion(
        grid=KnotGrid(np.concatenate(knots), np.array([0, 2, 6, 15])),
        warp=rng.normal(size=15),
        effects=rng.normal(size=(2, 15)),
        basis=rng.normal(size=(20, 3)),
        coef=rng.normal(size=(20, 2)),
        offsets=np.array([1.0, -1]),
        precision="float64",
    )


@pytest.mark.parametrize("row_count", [0, 1, 300])
def test_learned_expansion_matches_its_formula(expansion, row_count):
    knots, bounds = expansion.grid.knots, expansion.grid.bounds[1:-1]

    def interpolate(table, X):
        columns = zip(X.T, np.split(knots, bounds), np.split(table, bounds), strict=True)
        return np.column_stack([np.interp(*column) for column in columns])

    X = 3 * np.random.default_rng(1).normal(size=(row_count, 3))
    X[::3, 1], X[::5, 2] = 4e-7, knots[-1]
    warped, basis = interpolate(expansion.warp, X), interpolate(expansion.warp, expansion.basis)
    expected = np.exp(-cdist(warped, basis, "cityblock")) @ expansion.coef + expansion.offsets
    expected += np.column_stack([interpolate(table, X).sum(axis=1) for table in expansion.effects])
    np.testing.assert_allclose(expansion.evaluate(X, SERIAL), expected, atol=1e-9)
    second = expansion.select_outputs(slice(1, 2)).evaluate(X, SERIAL)
    np.testing.assert_allclose(second, expected[:, 1:], atol=1e-9)


def test_learned_expansion_rejects_inconsistent_fields(expansion):
    expansion.check(3)
    grid = expansion.grid
    for name, change in [
        ("KnotGrid.knots", {"grid": replace(grid, knots=grid.knots[::-1])}),
        ("KnotGrid.bounds", {"grid": replace(grid, bounds=np.array([0, 1, 6, 15]))}),
        ("LearnedExpansion.effects", {"effects": expansion.effects.T}),
        ("LearnedExpansion.coef", {"coef": expansion.coef[1:]}),
    ]:
        with pytest.raises(ValueError, match=name):
            replace(expansion, **change).check(3)
