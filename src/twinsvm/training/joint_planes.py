"""Solve a plane together with its partner, as one problem in the difference of their f.

    minimise   Σₖ ½uₖᵀAₖuₖ + Σᵢ ℓᵢ((u₀ − u₁)·ψᵢ),   Aₖ = I + Σ cᵢψᵢψᵢᵀ over plane k's own rows

Here ψ = (φ, 1), and cᵢ is the curvature of a row's proximity loss. Given the multipliers θ of the
losses ℓ, and s = Σθᵢψᵢ, the planes are u₀ = A₀⁻¹s and u₁ = −A₁⁻¹s. Their difference is Ms, where
M = A₀⁻¹ + A₁⁻¹. So it solves the usual problem of one plane, under the inner product ψᵀMψ′.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from twinsvm.data.row_blocks import Rows, Sums
from twinsvm.kernels.feature_maps import AffineMap
from twinsvm.kernels.matrices.kernel_matrix import LinearMatrix, StoredMatrix
from twinsvm.objectives.losses import Loss
from twinsvm.objectives.plane_problem import PlaneProblem
from twinsvm.runtime.arrays import (
    Array,
    FloatArray,
    get_namespace,
    solve_lower_triangular,
    split_range,
    to_host,
)
from twinsvm.runtime.resources import Resources
from twinsvm.solvers.dual.gram import GramMatrix
from twinsvm.solvers.dual.solver import DualProblem
from twinsvm.solvers.interface import Algorithm
from twinsvm.solvers.linalg import compute_gram_matrix, factorise_with_jitter, solve_cholesky
from twinsvm.solvers.primal.block_steps import compute_scatter_matrix
from twinsvm.solvers.primal.solver import PrimalProblem, PrimalSolver
from twinsvm.solvers.stopping import SolverOptions, SolverResult
from twinsvm.training.spaces.dual_space import DualSpace
from twinsvm.training.spaces.primal_space import PrimalSpace
from twinsvm.training.spaces.space import Direction, Space

_CHUNK_ROWS = 1024


class JointSolver:
    """Solves the steps of one path, and reuses M while the proximity loss is unchanged."""

    def __init__(self, space: Space) -> None:
        self._space, self._proximity_table = space, np.empty(0)
        self._formulation: _PrimalForm | _StoredDualForm | _SparseDualForm | None = None

    def solve(
        self, problem: PlaneProblem, options: SolverOptions, start: Direction | None
    ) -> list[Direction]:
        """Return the plane and its partner. `start` is the plane of the previous step."""
        space, own_class, loss = self._space, problem.own_class, problem.proximity_loss
        assert loss is not None
        if self._formulation is None or not np.array_equal(loss.table, self._proximity_table):
            self._formulation, self._proximity_table = None, loss.table  # Free the old matrices.
            if isinstance(space, PrimalSpace):
                self._formulation = _PrimalForm(space, own_class, loss, options.resources)
            else:
                assert isinstance(space, DualSpace)
                if space.config.stores_matrix:
                    self._formulation = _StoredDualForm(space, own_class, loss, options.resources)
                else:
                    self._formulation = _SparseDualForm(space, own_class, loss)
        return self._formulation.solve(problem.loss, options, start.result if start else None)


@dataclass(frozen=True)
class _ChangeOfBasis(AffineMap):
    """Maps φ to Lᵀ(φ, 1), whose inner products are those of M = LLᵀ."""

    L: Array = None

    def expand_weights(self, w: Array) -> Array:
        return self.L @ w

    def reduce_sums(self, sums: Array) -> Array:
        return self.L.T @ sums


def _sum_scatter_matrices(
    rows: Rows, state: None, own_class: int, proximity_loss: Loss, feature_count: int
) -> tuple[None, Sums]:
    """Sum cᵢψᵢψᵢᵀ over a block's rows of `own_class`, and over its other rows."""
    curvature, is_own = 1 / proximity_loss.expand_to_rows(rows).rho, rows.codes == own_class
    return None, tuple(
        compute_scatter_matrix(rows, curvature * mask, feature_count) for mask in (is_own, ~is_own)
    )


class _PrimalForm:
    """Forms M from explicit features, and solves by proximal Newton. Result values are u₀ − u₁."""

    def __init__(
        self, space: PrimalSpace, own_class: int, proximity_loss: Loss, resources: Resources
    ) -> None:
        features, xp = space.features, space.features.xp
        _, scatters = features.blocks.step(
            _sum_scatter_matrices, None, own_class, proximity_loss, features.width
        )
        identity = xp.eye(features.width + 1)
        self._space = space
        self._inverses = [
            solve_cholesky(factorise_with_jitter(scatter, 1.0, resources), identity)
            for scatter in scatters
        ]
        M = self._inverses[0] + self._inverses[1]
        self._L = xp.tril(factorise_with_jitter(M, 0.0, resources))

    def solve(
        self, loss: Loss, options: SolverOptions, start: SolverResult | None
    ) -> list[Direction]:
        space, L = self._space, self._L
        if start is not None:
            start = start._replace(values=solve_lower_triangular(L, start.values))
        problem = PrimalProblem(space.features, _ChangeOfBasis(L=L), loss)
        result = PrimalSolver(algorithm=Algorithm.PROXIMAL_NEWTON).solve(problem, options, start)
        s = solve_lower_triangular(L, result.values, transposed=True)
        result = result._replace(values=L @ result.values)
        own, partner = (space.build_direction(inverse @ s, result) for inverse in self._inverses)
        return [own, partner.scale(-1)]


class _StoredDualForm:
    """Eliminates each plane's proximity loss from the stored Q = ΨΨᵀ. Result values are θ.

    If LₖLₖᵀ = Qₖₖ + diag(1/c) on plane k's own rows, and Bₖ = Lₖ⁻¹Qₖ, then ΨAₖ⁻¹Ψᵀ = Q − BₖᵀBₖ.
    """

    def __init__(
        self, space: DualSpace, own_class: int, proximity_loss: Loss, resources: Resources
    ) -> None:
        K, is_own = space.get_matrix().values, space.rows.codes == own_class
        xp, rho = get_namespace(K), proximity_loss.expand_to_rows(space.rows).rho
        self._space, self._B = space, xp.empty(K.shape)
        self._row_indices = [xp.asarray(np.flatnonzero(mask)) for mask in (is_own, ~is_own)]
        self._factors = []
        for indices in self._row_indices:
            Q_rows = K[indices]
            Q_rows += 1
            factor = factorise_with_jitter(Q_rows[:, indices], xp.asarray(rho)[indices], resources)
            self._factors.append(factor)
            for columns in split_range(len(K), _CHUNK_ROWS):
                resources.check_interrupt()
                self._B[indices, columns] = solve_lower_triangular(factor, Q_rows[:, columns])
        Q = compute_gram_matrix(self._B.T, resources)
        for rows in split_range(len(K), _CHUNK_ROWS):
            Q[rows] = 2 * (K[rows] + 1) - Q[rows]
        self._Q = GramMatrix.from_kernel(StoredMatrix(Q), len(Q))

    def solve(
        self, loss: Loss, options: SolverOptions, start: SolverResult | None
    ) -> list[Direction]:
        space, xp = self._space, get_namespace(self._B)
        problem = DualProblem(self._Q, loss.expand_to_rows(space.rows))
        # The elimination that `config.name` reports was done in the constructor.
        result = replace(space.config, eliminates=False).solve(problem, options, start)
        result = result._replace(solver_name=space.config.name)
        product, directions = self._B @ xp.asarray(result.values), []
        for sign, indices, factor in zip((1, -1), self._row_indices, self._factors, strict=True):
            multipliers = result.values.copy()
            correction = solve_lower_triangular(factor, product[indices], transposed=True)
            multipliers[to_host(indices)] -= to_host(correction)
            directions.append(_build_direction(space, sign * multipliers, result))
        return directions


class _SparseDualForm:
    """Solves for (u₀, u₁) together, where M is too large. Result values are θ of both losses.

    Each row occurs twice: with the features (ψ, 0) or (0, ψ) for its proximity loss, and with
    (ψ, −ψ) for its other loss.
    """

    def __init__(self, space: DualSpace, own_class: int, proximity_loss: Loss) -> None:
        self._space, self._proximity_loss = space, proximity_loss.expand_to_rows(space.rows)
        self._is_own = is_own = space.rows.codes == own_class
        psi = sparse.hstack([space.features, np.ones((len(space.rows), 1))], format="csr")
        own, opposed = (sparse.diags_array(1.0 * mask) @ psi for mask in (is_own, ~is_own))
        stacked = sparse.block_array([[own, opposed], [psi, -psi]], format="csr")
        self._Q = GramMatrix.from_kernel(LinearMatrix(stacked), stacked.shape[0])

    def solve(
        self, loss: Loss, options: SolverOptions, start: SolverResult | None
    ) -> list[Direction]:
        space, is_own = self._space, self._is_own
        table = np.hstack([self._proximity_loss.table, loss.expand_to_rows(space.rows).table])
        result = space.config.solve(DualProblem(self._Q, Loss(table)), options, start)
        proximity_theta, theta = np.split(result.values, 2)
        multipliers = proximity_theta * is_own + theta, proximity_theta * ~is_own - theta
        return [_build_direction(space, each, result) for each in multipliers]


def _build_direction(space: DualSpace, multipliers: FloatArray, result: SolverResult) -> Direction:
    return Direction(space.compute_coefficients(multipliers), multipliers.sum(), result)
