"""Score the coalitions along the walks of `shapley`.

Any model can predict each coalition's row from scratch. But a step changes only one column, so for
a linear, RBF, Laplacian or learned kernel it suffices to update running sums, at a cost that is
independent of the number of columns.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import sparse
from sklearn.metrics import pairwise_distances

from twinsvm.auto.explanation.shapley import CoalitionEvaluator, Toggles, Walks
from twinsvm.fitted.learned import LearnedExpansion, interpolate_table
from twinsvm.fitted.local import LocalExpansion
from twinsvm.fitted.member import Expansion
from twinsvm.kernels.backends.exponential import exp2
from twinsvm.kernels.kernel import Kernel
from twinsvm.runtime.arrays import (
    Array,
    FloatArray,
    IntArray,
    RealArray,
    split_range,
    stack_rows,
    to_dense,
)
from twinsvm.runtime.jit import compile_function
from twinsvm.runtime.resources import SERIAL

_BATCH_CELLS = 2**21


def build_model_evaluator(
    score: Callable[[Array], FloatArray], background: Array
) -> CoalitionEvaluator:
    """Return an evaluator that builds each coalition's row and passes it to `score`."""
    width, is_sparse = background.shape[1], sparse.issparse(background)

    def evaluate(walks: Walks) -> FloatArray:
        differences, path = walks.toggles.compute_differences(width), walks.path
        n_walks, n_steps, n_columns = len(walks.starts), len(path.columns), walks.column_count
        # A column is in the coalition after an odd number of its steps.
        toggles_column = path.columns[:, None] == np.arange(n_columns)
        in_coalition = np.logical_xor.accumulate(toggles_column, axis=0)
        scores = []
        for span in split_range(
            n_walks * n_steps, 1 + _BATCH_CELLS // (n_columns if is_sparse else width)
        ):
            walk_indices, step_indices = np.divmod(np.arange(span.start, span.stop), n_steps)
            batch_rows, columns = in_coalition[step_indices].nonzero()
            indices = batch_rows, n_columns * walk_indices[batch_rows] + columns
            shape = len(walk_indices), differences.shape[0]
            selection = sparse.csr_array((np.ones(len(batch_rows)), indices), shape)
            scores.append(score(background[walks.starts[walk_indices]] + selection @ differences))
        return stack_rows(scores)

    return evaluate


def build_plane_evaluator(
    expansion: Expansion | LearnedExpansion | LocalExpansion, background: Array
) -> CoalitionEvaluator:
    """Return an evaluator of the plane values, which is incremental if the kernel allows it."""
    match expansion:
        case LearnedExpansion():
            return _build_learned_evaluator(expansion, to_dense(background))
        case Expansion(kernel=Kernel(kind="linear")):
            return _build_linear_evaluator(expansion, background)
        case Expansion(kernel=Kernel(kind="rbf" | "laplacian")):
            return _build_radial_evaluator(expansion, background)
    # For local models, a step may lead to another leaf.
    return build_model_evaluator(lambda rows: expansion.evaluate(rows, SERIAL), background)


def _accumulate_changes(
    walks: Walks, initial_values: FloatArray, changes: FloatArray
) -> FloatArray:
    """Return an additive function along the walks, from its change for each toggle's addition."""
    changes = changes[walks.steps]
    changes[:, ~walks.path.is_addition] *= -1
    values = initial_values[walks.starts, None] + changes.cumsum(axis=1)
    return values.reshape(-1, initial_values.shape[1])


def _build_linear_evaluator(expansion: Expansion, background: Array) -> CoalitionEvaluator:
    initial_values, coef = expansion.evaluate(background, SERIAL), expansion.coef
    coef = np.ascontiguousarray(
        coef if expansion.scale is None else coef * expansion.scale[:, None]
    )
    return lambda walks: _accumulate_changes(
        walks, initial_values, walks.toggles.compute_differences(len(coef)) @ coef
    )


def _build_learned_evaluator(
    expansion: LearnedExpansion, background: FloatArray
) -> CoalitionEvaluator:
    """Return the sum of the additive effects, and of the Laplacian term on warped toggles."""
    grid, warp, effects = expansion.grid, expansion.warp, expansion.effects
    location = grid.locate_rows(background)
    initial_effects = interpolate_table(effects, *location).sum(axis=2).T
    evaluate_laplacian = _build_radial_evaluator(
        expansion.laplacian, interpolate_table(warp, *location)
    )

    def evaluate(walks: Walks) -> FloatArray:
        toggles, end_rows = walks.toggles, background[walks.starts]
        entry_counts = np.diff(toggles.bounds[:: walks.column_count])
        entry_walks = np.arange(len(end_rows)).repeat(entry_counts)
        end_rows[entry_walks, toggles.features] = toggles.row_values
        old = _select_cells(location, walks.starts[entry_walks], toggles.features)
        new = _select_cells(grid.locate_rows(end_rows), entry_walks, toggles.features)
        changes = np.subtract(interpolate_table(effects, *new), interpolate_table(effects, *old))
        changes = np.add.reduceat(changes.T, toggles.bounds[:-1])
        warped = toggles._replace(
            background_values=interpolate_table(warp, *old),
            row_values=interpolate_table(warp, *new),
        )
        laplacian_values = evaluate_laplacian(walks._replace(toggles=warped))
        return laplacian_values + _accumulate_changes(walks, initial_effects, changes)

    return evaluate


def _select_cells(
    location: tuple[IntArray, FloatArray], rows: IntArray, features: IntArray
) -> tuple[IntArray, FloatArray]:
    return location[0][rows, features], location[1][rows, features]


class _Basis(NamedTuple):
    """An expansion's basis, scaled so that a kernel value is 2 to the power of minus a distance."""

    squared: bool
    """Whether the distance sums squared differences (RBF), or absolute ones (Laplacian)."""
    bounds: IntArray
    """Feature i has `values[bounds[i]:bounds[i + 1]]`: in every basis row, or those of `rows`."""
    rows: IntArray
    values: RealArray
    coef: RealArray
    """The expansion's, transposed. `segments` and `outputs` are its `segments` and `columns`."""
    segments: IntArray
    outputs: IntArray


def _build_radial_evaluator(expansion: Expansion, background: Array) -> CoalitionEvaluator:
    squared, dtype = expansion.kernel.kind == "rbf", np.dtype(expansion.precision)
    factor = (expansion.kernel.gamma * math.log2(math.e)) ** (0.5 if squared else 1)
    points, (n_basis, width) = expansion.basis * factor, expansion.basis.shape
    scale = factor * (np.ones(width) if expansion.scale is None else expansion.scale)
    if sparse.issparse(points):
        centre, by_feature = np.zeros(width), sparse.csc_array(points)
        bounds, rows, values = by_feature.indptr, by_feature.indices, by_feature.data
        # csr_matrix narrows the indices to 32 bits, which scikit-learn's distances need.
        starts = sparse.csr_array(background) @ sparse.diags_array(scale)
        points, starts = (
            sparse.csr_matrix((part.data, part.indices, part.indptr), part.shape)
            for part in (sparse.csr_array(points), starts)
        )
    else:
        centre = points.mean(axis=0, dtype=np.float64)  # Small values lose less to rounding.
        points, starts = points - centre, to_dense(background) * scale - centre
        bounds, rows, values = n_basis * np.arange(width + 1), np.zeros(0), points.T.ravel()
    initial_values = pairwise_distances(
        starts, points, metric="euclidean" if squared else "manhattan"
    )
    initial_values = (initial_values**2 if squared else initial_values).astype(dtype, order="C")
    basis = _Basis(
        squared,
        bounds.astype(np.intp),
        rows.astype(np.intp),
        values.astype(dtype, copy=False),
        expansion.coef.T.astype(dtype, order="C"),
        expansion.segments.astype(np.intp),
        expansion.columns.astype(np.intp, order="C"),
    )

    def evaluate(walks: Walks) -> FloatArray:
        steps = walks.steps
        out = np.tile(expansion.offsets, (*steps.shape, 1))
        scratch = np.empty((3, n_basis), dtype)
        path = walks.starts, steps, walks.path.is_addition
        _evaluate_radial_walks(
            basis, initial_values, walks.toggles, scale, centre, *path, scratch, out
        )
        return out.reshape(-1, len(expansion.offsets))

    return evaluate


@compile_function
def _evaluate_radial_walks(
    basis: _Basis,
    initial_values: RealArray,
    toggles: Toggles,
    scale: FloatArray,
    centre: FloatArray,
    starts: IntArray,
    steps: IntArray,
    is_addition: Array,
    scratch: RealArray,
    out: FloatArray,
) -> None:
    """Add Σ coef·k(row, basis) to `out`, of shape (n_walks, n_steps, n_outputs).

    `initial_values` has the distances from each background row to the basis rows.
    """
    distances, kernel_values, dense_values = scratch[0], scratch[1], scratch[2]
    n_basis, real = len(distances), scratch.dtype.type
    for walk in range(len(starts)):
        for j in range(n_basis):
            distances[j] = initial_values[starts[walk], j]
        for step in range(len(is_addition)):
            toggle = steps[walk, step]
            for i in range(toggles.bounds[toggle], toggles.bounds[toggle + 1]):
                feature = toggles.features[i]
                old = real(toggles.background_values[i] * scale[feature] - centre[feature])
                new = real(toggles.row_values[i] * scale[feature] - centre[feature])
                if not is_addition[step]:
                    old, new = new, old
                first, last = basis.bounds[feature], basis.bounds[feature + 1]
                values = basis.values[first:last]
                if len(values) < n_basis:
                    for j in range(n_basis):
                        dense_values[j] = 0
                    for j in range(len(values)):
                        dense_values[basis.rows[first + j]] = values[j]
                    values = dense_values
                if basis.squared:
                    for j in range(n_basis):
                        distances[j] += (new - old) * (new + old - values[j] - values[j])
                else:
                    for j in range(n_basis):
                        distances[j] += abs(new - values[j]) - abs(old - values[j])
            for j in range(n_basis):
                kernel_values[j] = exp2(-distances[j])
            for segment in range(len(basis.outputs)):
                first, last = basis.segments[segment], basis.segments[segment + 1]
                values = kernel_values[first:last]
                for slot in range(len(basis.coef)):
                    coef, total = basis.coef[slot, first:last], real(0)
                    for j in range(len(values)):
                        total += coef[j] * values[j]
                    out[walk, step, basis.outputs[segment, slot]] += total
