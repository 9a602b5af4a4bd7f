"""Successive over-relaxation, the IPTSVM paper's solver.

It takes cyclic coordinate steps times a constant relaxation factor, on the dual that `coordinate`
states, until gap ≤ tol·|dual|. An iteration is one pass over the rows.
"""

from functools import partial

import numpy as np

from twinsvm.objectives.losses import RHO, Loss
from twinsvm.runtime.arrays import FloatArray, IntArray, split_range
from twinsvm.runtime.jit import compile_function
from twinsvm.solvers.dual.coordinate import compute_gain, maximise_coordinate
from twinsvm.solvers.dual.gram import GramMatrix
from twinsvm.solvers.dual.iterate import DualConvergenceMonitor, DualIterate, StoredDual
from twinsvm.solvers.stopping import SolverOptions, SolverResult

_RELAXATION_FACTOR = 0.3  # On kernel matrices, 0.2 to 0.4 need fewer passes than factors above 1.
_BLOCK_ROWS = 256


def solve_sor(
    Q: GramMatrix, loss: Loss, options: SolverOptions, start: FloatArray | None = None
) -> SolverResult:
    """Return the optimal θ, from zero or from a feasible `start`."""
    iterate = DualIterate.from_start(Q, loss, start)
    # With a linear kernel the gap can plateau for thousands of passes while the dual increases.
    monitor = DualConvergenceMonitor(options, iterate, 500 + 10**9 // len(iterate) ** 2)
    # The rows are sorted by class, which is the slowest order for cyclic updates.
    permutation = monitor.rng.permutation(len(iterate))
    blocks = [permutation[span] for span in split_range(len(iterate), _BLOCK_ROWS)]
    indices_and_orders = [(np.sort(block), block.argsort().argsort()) for block in blocks]
    while monitor.should_continue(iterate.compute_gap()):
        # A single block needs no residual update between passes, so one call can run many.
        requested = min(1 + monitor.iterations.count // 8, 1000) if len(blocks) == 1 else 1
        n_passes = monitor.iterations.limit_iterations(requested)
        monitor.iterations.count += n_passes - 1
        for index, order in indices_and_orders:
            options.resources.check_interrupt()
            inner_loop = partial(_run_passes, order=order, n_passes=n_passes)
            monitor.objective += iterate.solve_subproblem(index, Q.get_submatrix(index), inner_loop)
    return monitor.build_result(iterate)


@compile_function
def _run_passes(problem: StoredDual, order: IntArray, n_passes: int) -> float:
    """Relax the coordinates in `order`, `n_passes` times, and return the increase of the dual."""
    K, table, theta = problem.K, problem.table, problem.theta
    increase, u, residual = 0.0, problem.u.astype(K.dtype), problem.residual.astype(K.dtype)
    for count in range(n_passes * len(order)):
        i = order[count % len(order)]
        old, slope, curvature = theta[i], float(residual[i]), max(float(K[i, i] + 2 * u[i]), 0.0)
        relaxed = (curvature + table[RHO, i]) / _RELAXATION_FACTOR - table[RHO, i]
        theta[i] = new = maximise_coordinate(slope + relaxed * old, relaxed, table, i)
        if new != old:
            increase += compute_gain(old, new, slope, table, i) - 0.5 * curvature * (new - old) ** 2
            step, row, u_i = K.dtype.type(new - old), K[i], u[i]
            for j in range(len(theta)):
                residual[j] -= step * (row[j] + (u[j] + u_i))
    return increase
