"""Solve planes for the rows' multipliers θ, given the inner products of their features."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy import sparse

from twinsvm.data.row_blocks import Rows
from twinsvm.kernels.feature_maps import KernelMap
from twinsvm.kernels.matrices.kernel_matrix import KernelMatrix, LinearMatrix, StoredMatrix
from twinsvm.objectives.losses import Loss
from twinsvm.objectives.plane_problem import PlaneProblem
from twinsvm.runtime.arrays import Array, FloatArray, IntArray, get_namespace, to_dense, to_host
from twinsvm.runtime.resources import Resources
from twinsvm.solvers.dual.gram import GramMatrix
from twinsvm.solvers.dual.solver import DualProblem
from twinsvm.solvers.linalg import compute_gram_matrix
from twinsvm.solvers.stopping import SolverOptions
from twinsvm.training.planning.plan import DualConfig
from twinsvm.training.spaces.space import Direction

if TYPE_CHECKING:  # It imports Numba.
    from twinsvm.solvers.dual.pair_matrices import ClassBlocks


class Centring(NamedTuple):
    """The map from φ to a plane's features ψ: subtract a class's mean, or append a constant 1."""

    u: FloatArray
    """As in `GramMatrix`."""
    weights: FloatArray | None = None
    """Each row's fraction of the weight of the class that ψ is centred on."""
    mean: FloatArray | None = None
    """Each row's mean kernel value with that class."""


def expand_theta(
    theta: FloatArray, bounds: IntArray, weights: FloatArray | None, mean: FloatArray | None
) -> tuple[FloatArray, FloatArray]:
    """Return the multipliers of φ and the offsets, for planes concatenated at `bounds`.

    `weights` and `mean` are as in `Centring`.
    """
    starts = bounds[:-1]
    sums = np.add.reduceat(theta, starts, axis=-1)
    if weights is None or mean is None:
        return theta, sums
    multipliers = theta - weights * sums.repeat(bounds[1:] - starts, axis=-1)
    return multipliers, -np.add.reduceat(mean * multipliers, starts, axis=-1)


@dataclass(frozen=True)
class DualSpace:
    """A `Space` that is defined by its inner products."""

    config: DualConfig
    get_matrix: Callable[[], KernelMatrix]
    """A matrix that caches rows is new on each call, because planes run concurrently."""
    rows: Rows
    """The rows' classes, weights and targets, in host memory."""
    basis: IntArray | None = None
    class_means: dict[int, FloatArray] | None = None
    """By class, each row's mean kernel value with that class, if precomputed."""
    features: Array = None
    """The explicit features, if any. Without them, the multipliers are the coefficients."""
    kernel_map: KernelMap | None = None
    training_row_count: int = 0
    """The number of rows in the whole fit, which a batch's `StoppingRule` takes."""
    class_blocks: ClassBlocks | None = None
    """The source of a batch's matrices, if `get_matrix` stores none."""
    _centrings: dict[int, Centring] = field(default_factory=dict)

    @staticmethod
    def from_features(
        config: DualConfig,
        rows: Rows,
        resources: Resources,
        kernel_map: KernelMap | None = None,
        basis: IntArray | None = None,
    ) -> DualSpace:
        """Return the space of rows whose X is their features."""
        X = rows.X.astype(np.float64, copy=False)
        K: KernelMatrix = LinearMatrix(X)
        if config.stores_matrix:
            is_sparse = sparse.issparse(X)
            K = StoredMatrix(to_dense(X @ X.T) if is_sparse else compute_gram_matrix(X, resources))
        return DualSpace(
            config, lambda: K, rows.without_X(), basis, features=X, kernel_map=kernel_map
        )

    def solve(
        self,
        problem: PlaneProblem,
        options: SolverOptions,
        start: Direction | None = None,
        removed: Sequence[Direction] = (),
    ) -> Direction:
        """Solve the dual for one direction, and express it on the basis."""
        K, row_count = (start and start.matrix) or self.get_matrix(), len(self.rows)
        centring = self.get_centring(K, problem)
        loss = problem.scaled_loss.expand_to_rows(self.rows)
        projections = np.array([d.projections for d in removed]).reshape(len(removed), row_count)
        Q = GramMatrix(K, centring.u, projections)
        if start is not None and start.result.products is not None:
            Q = replace(Q, known_product=(start.result.values, start.result.products))
        elif self.class_means and not (removed or problem.has_row_losses) and loss.is_linear.any():
            Q = replace(Q, known_product=self._multiply_fixed(self.class_means, centring.u, loss))
        result = self.config.solve(DualProblem(Q, loss), options, start.result if start else None)

        theta = result.values
        if removed:
            theta = theta - (projections @ theta) @ np.array([d.unit_vector for d in removed])
        multipliers, (offset,) = expand_theta(
            theta, np.array([0, row_count]), centring.weights, centring.mean
        )
        direction = Direction(self.compute_coefficients(multipliers), offset, result)
        if problem.direction_count == 1:
            squared_norm = None
            if self.features is None and result.products is not None:
                squared_norm = theta @ result.products - (centring.weights is None) * offset**2
            return direction._replace(matrix=K, squared_norm=squared_norm)
        f = Q.multiply_columns(np.arange(row_count), result.values)
        norm = max(f @ result.values, 0) ** 0.5
        scale = 1 / (norm or 1)
        return direction._replace(norm=norm, unit_vector=theta * scale, projections=f * scale)

    def restrict_rows(self, indices: IntArray) -> DualSpace:
        """Return the space of the rows at `indices`. It must have no explicit features."""
        K = self.get_matrix().restrict_rows(indices)
        basis = None if self.basis is None else self.basis[indices]
        return DualSpace(self.config, lambda: K, self.rows[indices], basis)

    def compute_loss_at_zero(self, loss: Loss) -> float:
        """Return Σ ℓᵢ(0)."""
        return float(loss.expand_to_rows(self.rows).total(np.zeros(len(self.rows))))

    def get_centring(self, K: KernelMatrix, problem: PlaneProblem) -> Centring:
        """Return the centring on the problem's own class, or else the constant feature."""
        own_class = problem.own_class
        if problem.bias != "centred":
            return Centring(np.full(len(self.rows), 0.5))
        if own_class in self._centrings:
            return self._centrings[own_class]
        weights = self.rows.weight * (self.rows.codes == own_class)
        weights /= weights.sum()
        if self.class_means is not None:
            mean = self.class_means[own_class]
            return Centring(mean @ weights / 2 - mean, weights, mean)
        own_rows = np.flatnonzero(weights)
        mean = K.multiply_columns(own_rows, weights[own_rows])
        centring = self._centrings[own_class] = Centring(mean @ weights / 2 - mean, weights, mean)
        return centring

    def compute_coefficients(self, multipliers: FloatArray) -> Array:
        """Convert multipliers of the rows to coefficients on the basis."""
        if self.features is None:
            return multipliers
        weights, kernel_map = get_namespace(self.features).asarray(multipliers), self.kernel_map
        weights = weights @ self.features
        return to_host(kernel_map.to_basis_coefficients(weights) if kernel_map else weights)

    def _multiply_fixed(
        self, class_means: dict[int, FloatArray], u: FloatArray, loss: Loss
    ) -> tuple[FloatArray, FloatArray]:
        """Return the θ that linear losses fix, and Qθ. In a class, θ is proportional to weight."""
        theta = loss.lower * loss.is_linear
        sums = np.bincount(self.rows.codes, theta)
        product = sum(sums[code] * class_means[code] for code in np.flatnonzero(sums).tolist())
        return theta, product + u * theta.sum() + u @ theta
