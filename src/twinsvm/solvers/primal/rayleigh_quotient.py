"""GEPSVM's generalised eigenproblem.

    minimise over u   (Σ_own f² + α‖u‖²) / Σ_other f²,   f = u·(φ, 1)

The minimiser has the largest eigenvalue of B·u = λ(A + αI)·u, where A and B are the two scatter
matrices. Lanczos iteration finds it, to machine precision, from products with B and solves with
A + αI.
"""

from collections.abc import Callable

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg, eigsh

from twinsvm.kernels.feature_maps import AffineMap
from twinsvm.objectives.losses import Loss, no_loss, squared
from twinsvm.runtime.arrays import Array, FloatArray, to_host
from twinsvm.solvers.linalg import factorise_with_jitter, solve_cholesky
from twinsvm.solvers.primal.iterate import FeatureBlocks, PrimalIterate
from twinsvm.solvers.stopping import SolverOptions, SolverResult


def minimise_rayleigh_quotient(
    features: FeatureBlocks,
    own_loss: Loss,
    alpha: float,
    options: SolverOptions,
    *,
    direct: bool,
) -> SolverResult:
    """Return the optimal unit vector u, signed so that the other rows' mean f is positive.

    `own_loss` is ½f² on the own rows and zero on the others. A + αI is factorised if `direct`,
    and otherwise solved by conjugate gradients.
    """
    size, xp = features.width + 1, features.xp
    # The Hessian of a squared loss is the scatter matrix. With a target of 1, its negative gradient
    # at u = 0 is Σ (φ, 1).
    other_loss = Loss.where(own_loss.is_squared, no_loss(), squared(1, 1))
    own, other = (PrimalIterate(features, AffineMap(), loss) for loss in (own_loss, other_loss))
    own.take_step()
    other.take_step()

    def build_operator(function: Callable[[Array], Array]) -> LinearOperator:
        def multiply_vector(u: FloatArray) -> Array:
            options.resources.check_interrupt()
            return to_host(function(xp.asarray(u)))

        return LinearOperator((size, size), multiply_vector, dtype=np.float64)

    A = build_operator(lambda u: own.multiply_hessian(u) + alpha * u)
    # ARPACK can break down if B has rank one, as with constant columns.
    B = build_operator(lambda u: other.multiply_hessian(u) + 1e-12 * alpha * u)
    if direct:
        scatter = own.compute_hessian(features.blocks, features.width, rebuild=True, stride=1)
        factor = factorise_with_jitter(scatter, alpha, options.resources)
        inverse = build_operator(lambda u: solve_cholesky(factor, u))
    else:
        inverse = build_operator(lambda u: cg(A, u, rtol=1e-10)[0])
    other_sum = to_host(other.negative_gradient)
    start = inverse @ (other_sum / np.linalg.norm(other_sum) + 1e-3 * np.cos(np.arange(size)))
    _, vectors = eigsh(B, 1, A, Minv=inverse, which="LA", v0=start, ncv=min(size, 12), tol=1e-10)
    u = vectors[:, 0] / np.linalg.norm(vectors) * (1 if vectors[:, 0] @ other_sum >= 0 else -1)
    return SolverResult(xp.asarray(u), float((u @ (A @ u)) / (u @ (B @ u))), 1, converged=True)
