"""A generated table with every kind of column but text, and fitted records built by hand."""

import numpy as np
import pandas as pd

from twinsvm.fitted.learned import KnotGrid, LearnedExpansion
from twinsvm.fitted.local import LeafModels, LocalExpansion, Partition


def generate_mixed_table(row_count=150, seed=0):
    """Return a table that has missing values and sentinels, and a number that depends on it."""
    rng = np.random.default_rng(seed)
    size, hours = rng.normal(size=row_count), rng.uniform(0, 24 * 1100, row_count)
    table = pd.DataFrame(
        {
            "colour": rng.choice(np.array(["red", "Dark blue", "7", None]), row_count),
            "size": np.where(rng.random(row_count) < 0.1, np.nan, size),
            "income": rng.lognormal(0, 1.2, row_count),
            "depth": np.where(rng.random(row_count) < 0.1, -9999, rng.normal(size=row_count)),
            "day": pd.Timestamp("1968-06-01") + pd.to_timedelta((3600 * hours).round(), "s"),
            "wait": pd.to_timedelta(rng.integers(0, 5000, row_count), "s"),
            "shop": [f"shop {code}" for code in rng.integers(0, 90, row_count)],
            "tags": [";".join(rng.choice(list("abcd"), 1 + i % 3)) for i in range(row_count)],
            "vector": list(rng.normal(size=(row_count, 3))),
            "constant": 1.0,
        }
    )
    table.loc[0, "day"], table.at[1, "vector"] = pd.NaT, np.full(3, np.nan)
    return table, size + (table["colour"] == "red") + 0.3 * rng.normal(size=row_count)


MIXED_KINDS = {"shop": "category", "tags": "tags", "vector": "vector"}


def build_learned_expansion(basis, n_outputs, precision="float64"):
    """Return random functions, on 2 to 19 knots for each feature, of which two nearly coincide."""
    rng = np.random.default_rng(0)
    knots = [np.sort(rng.normal(size=2 + 17 * index % 20)) for index in range(basis.shape[1])]
    knots[1][5] = knots[1][4] + 1e-10
    grid = KnotGrid(np.concatenate(knots), np.cumsum([0, *map(len, knots)]))
    warp, *effects = 0.3 * rng.normal(size=(1 + n_outputs, len(grid.knots)))
    coef, offsets = rng.normal(size=(len(basis), n_outputs)), rng.normal(size=n_outputs)
    return LearnedExpansion(grid, warp, np.array(effects), basis, coef, offsets, precision)


def build_local_expansion(basis, n_outputs, kernel="rbf", uses_float64=False):
    """Return random leaves on a tree of one leaf and two unbalanced trees. Some are constant."""
    rng, width = np.random.default_rng(0), basis.shape[1]
    trees = []
    for children in ([], [[~0, 1], [2, ~1], [~2, ~3]], [[1, ~2], [~1, ~0]]):
        count = len(children)
        sizes = np.array([9, 0, 5, 7][: count + 1])
        children = np.array(children, np.intp).reshape(count, 2)
        tree = LeafModels(
            Partition(np.arange(count), 0.3 * rng.normal(size=count), children),
            bounds=np.cumsum([0, *sizes]),
            basis_rows=rng.integers(len(basis), size=sizes.sum()),
            coef=rng.normal(size=(sizes.sum(), n_outputs)),
            offsets=rng.normal(size=(count + 1, n_outputs)),
            scales=rng.uniform(0.2, 2, (count + 1, width)),
            gammas=rng.uniform(0.05, 0.2, count + 1),
            uses_float64=np.full(count + 1, uses_float64),
        )
        trees.append(tree)
    return LocalExpansion(kernel, basis.astype(np.float32), tuple(trees))
