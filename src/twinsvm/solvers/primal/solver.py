"""The primal family's problem and configuration."""

from dataclasses import dataclass, replace
from typing import NamedTuple

from twinsvm.kernels.feature_maps import AffineMap
from twinsvm.objectives.losses import Loss
from twinsvm.objectives.penalties import Penalty, Potential, Ridge
from twinsvm.solvers.interface import Algorithm, Solver
from twinsvm.solvers.primal.half_quadratic import solve_half_quadratic
from twinsvm.solvers.primal.iterate import FeatureBlocks, PrimalIterate
from twinsvm.solvers.primal.newton_armijo import solve_newton_armijo
from twinsvm.solvers.primal.newton_systems import DirectSystem, IterativeSystem, NewtonSystem
from twinsvm.solvers.primal.proximal_newton import solve_proximal_newton
from twinsvm.solvers.primal.rayleigh_quotient import minimise_rayleigh_quotient
from twinsvm.solvers.stopping import SolverOptions, SolverResult, ignore_progress


class PrimalProblem(NamedTuple):
    """Minimise penalty(w) + Σ ℓᵢ(w·ψᵢ). The result's `values` are w.

    For LANCZOS it is the ratio that `rayleigh_quotient` states, with α the ridge's strength.
    """

    features: FeatureBlocks
    affine_map: AffineMap
    """The map from a row's features φ to ψ."""
    loss: Loss
    """A column for each class, or `RowLosses`. It must be smooth, except for PROXIMAL_NEWTON."""
    penalty: Penalty = Ridge()
    """PROXIMAL_NEWTON takes only the default."""


@dataclass(frozen=True, kw_only=True)
class PrimalSolver(Solver[PrimalProblem]):
    """Solves a `PrimalProblem` by PROXIMAL_NEWTON, NEWTON_ARMIJO, HALF_QUADRATIC or LANCZOS."""

    algorithm: Algorithm
    conjugate_gradients: bool = False
    """Whether linear systems are solved by iteration rather than by factorisation."""
    samples_hessian: bool = False
    """Whether a factorised Hessian may be estimated from a sample of the rows."""
    cache_bytes: float = 0.0
    """The memory available for a factorisation, if conjugate gradients converge slowly."""

    @property
    def name(self) -> str:
        """Return the name of the configured algorithm."""
        return f"{self.algorithm}" + " with conjugate gradients" * self.conjugate_gradients

    def solve(
        self, problem: PrimalProblem, options: SolverOptions, start: SolverResult | None = None
    ) -> SolverResult:
        """Return the optimal w. Only the `values` of `start` are read."""
        return self._run_algorithm(problem, options, start)._replace(solver_name=self.name)

    def _run_algorithm(
        self, problem: PrimalProblem, options: SolverOptions, start: SolverResult | None
    ) -> SolverResult:
        features, affine_map, loss, penalty = problem
        if self.algorithm == Algorithm.LANCZOS:
            assert isinstance(penalty, Ridge)
            return minimise_rayleigh_quotient(
                features, loss, penalty.strength, options, direct=not self.conjugate_gradients
            )

        iterate = PrimalIterate(features, affine_map, loss, start.values if start else None)
        system: NewtonSystem
        if self.conjugate_gradients:
            system = IterativeSystem(iterate, options.resources, self.cache_bytes)
        else:
            system = DirectSystem(iterate, options.resources, may_sample=self.samples_hessian)
        if self.algorithm == Algorithm.PROXIMAL_NEWTON:
            return solve_proximal_newton(iterate, system, options)

        iterate.take_step()
        if not penalty.is_convex:  # It has many local minima, so start from the ridge solution.
            silent_options = replace(options, report_progress=ignore_progress)
            solve_newton_armijo(iterate, system, Ridge(), silent_options)
        if self.algorithm == Algorithm.HALF_QUADRATIC and isinstance(penalty, Potential):
            return solve_half_quadratic(iterate, system, penalty, options)
        return solve_newton_armijo(iterate, system, penalty, options)
