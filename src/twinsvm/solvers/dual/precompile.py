"""Compile the dual solver's inner loops, which take longest, without importing the estimators."""

import gc

import numpy as np

from twinsvm.objectives.losses import hinge
from twinsvm.solvers.dual.block_matrix import wrap_matrix
from twinsvm.solvers.dual.iterate import StoredDual
from twinsvm.solvers.dual.pair_descent import StoppingRule, run_pair_descent
from twinsvm.solvers.dual.scaled_problem import compute_cache_size
from twinsvm.solvers.dual.working_set_selection import (
    compute_sampling_weights,
    get_parameters,
    sample_rows,
)


def precompile_dual_solver() -> None:
    """Solve a problem of one row with float32 steps, and sample a working set from it."""
    loss, theta, residual = hinge(1.0), np.zeros(1), np.ones(1)
    problem = StoredDual(wrap_matrix(np.ones((1, 1))), np.zeros(1), loss.table, theta, residual)
    row_cache = np.empty(compute_cache_size(1, 0), np.float32)
    run_pair_descent(problem, 0.0, StoppingRule(1e-3, 0.0, 1), row_cache)
    parameters = get_parameters(loss, is_on_gpu=False)
    sample_rows(*compute_sampling_weights(loss.table, theta, residual, parameters, 1), 0.0)


if __name__ == "__main__":
    gc.disable()  # The process is short, and collections would traverse Numba's many objects.
    precompile_dual_solver()
