"""The routines that the compiled solvers of several families share."""

import numpy as np

from twinsvm.objectives.losses import EPSILON, LOWER, RHO, TARGET, UPPER
from twinsvm.runtime.arrays import FloatArray
from twinsvm.runtime.jit import compile_inline, compile_subroutine
from twinsvm.solvers import line_search
from twinsvm.solvers.interface import ProblemBatch

find_step_by_newton = compile_inline(line_search.find_step_by_newton)


@compile_inline
def compute_dot(a: FloatArray, b: FloatArray) -> float:
    """Return a @ b, without the overhead of a BLAS call."""
    total = 0.0
    for k in range(len(a)):
        total += a[k] * b[k]
    return total


@compile_inline
def add_multiple(total: FloatArray, factor: float, vector: FloatArray) -> None:
    """Add factor·vector to `total`."""
    for k in range(len(total)):
        total[k] += factor * vector[k]


@compile_subroutine
def build_loss_table(batch: ProblemBatch, step: int, p: int) -> FloatArray:
    """Return problem p's loss table at a step of its path, weighted as by `Loss.apply_weight`."""
    offset, tables = batch.bounds[p], batch.tables
    table = np.empty((5, batch.bounds[p + 1] - offset))
    for i in range(table.shape[1]):
        column, weight = np.uintp(batch.columns[offset + i]), batch.weight[offset + i]
        table[TARGET, i] = tables[TARGET, step, column]
        table[LOWER, i] = tables[LOWER, step, column] * weight if weight else 0.0
        table[UPPER, i] = tables[UPPER, step, column] * weight if weight else 0.0
        table[EPSILON, i] = tables[EPSILON, step, column]
        table[RHO, i] = tables[RHO, step, column] / weight if weight else 0.0
    return table
