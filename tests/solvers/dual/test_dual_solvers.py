"""The compiled dual solvers, against the duality gap as plain NumPy computes it."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from plans import override_plan
from samples import generate_blobs, generate_clusters
from scipy import sparse
from scipy.spatial.distance import cdist

from twinsvm import IPTSVM
from twinsvm.kernels.matrices.kernel_matrix import LinearMatrix, StoredMatrix
from twinsvm.objectives.losses import Loss, hinge, squared, squared_hinge, tube
from twinsvm.solvers.dual.gram import GramMatrix
from twinsvm.solvers.dual.pair_descent_batch import solve_dual_batch
from twinsvm.solvers.dual.pair_matrices import wrap_stored_matrix
from twinsvm.solvers.dual.solver import DualProblem, DualSolver
from twinsvm.solvers.dual.sparse_descent import solve_sparse_dual
from twinsvm.solvers.dual.working_set import solve_by_working_sets
from twinsvm.solvers.interface import Algorithm, ProblemBatch
from twinsvm.solvers.stopping import SolverOptions

UNSTORED = {"solver": Algorithm.WORKING_SETS, "stores_matrix": False, "batch_size": 0}


def make_mixed_loss(rng, size, C):
    """Return a random loss for each row, of every kind."""
    kinds = [hinge(C), tube(C, 0.2), squared_hinge(C), hinge(C).mirrored(), squared(C, 0.5)]
    table = np.hstack([kind.table for kind in kinds])
    return Loss(table)[rng.integers(5, size=size)].apply_weight(rng.uniform(0.5, 2, size))


def compute_relative_gap(K, loss, theta):
    """Return (primal − dual) / primal for Q = K + 1, and the primal."""
    assert ((theta >= loss.table[1]) & (theta <= loss.table[2])).all()
    f = (K + 1) @ theta
    primal = theta @ f / 2 + loss.total(f)
    return 1 - (loss.compute_lower_bound(theta, f) + theta @ f / 2) / primal, primal


def make_kernel_matrix(rng, size):
    X = rng.normal(size=(size, 3)).round(1)
    X[-1] = X[0]
    return np.exp(-0.5 * cdist(X, X, "sqeuclidean"))


@given(
    size=st.integers(2, 400),
    C=st.sampled_from([0.01, 1, 100]),
    tol=st.sampled_from([1e-3, 1e-9]),
    working_set_bytes=st.sampled_from([1, 1e5, 1e7]),
)
def test_working_set_solver_converges_with_any_row_cache_size(size, C, tol, working_set_bytes):
    rng = np.random.default_rng(size)
    K, loss = make_kernel_matrix(rng, size), make_mixed_loss(rng, size, C)
    Q = GramMatrix(StoredMatrix(K), np.full(size, 0.5), np.empty((0, size)))
    result = solve_by_working_sets(Q, loss, SolverOptions(tol, working_set_bytes=working_set_bytes))
    gap, primal = compute_relative_gap(K, loss, result.values)
    assert result.converged
    assert gap <= 1.01 * tol
    assert result.objective == pytest.approx(primal)


@given(size=st.integers(2, 300), C=st.sampled_from([0.01, 1, 30]), has_warm_start=st.booleans())
def test_sparse_descent_reaches_tolerance(size, C, has_warm_start):
    rng = np.random.default_rng(size)
    X = rng.random((size, 90)) * (rng.random((size, 90)) < 0.05)
    loss = make_mixed_loss(rng, size, C)
    Q = GramMatrix(LinearMatrix(sparse.csr_array(X)), np.full(size, 0.5), np.empty((0, size)))
    start = rng.normal(size=size).clip(*loss.table[1:3]) if has_warm_start else None
    result = solve_sparse_dual(Q, loss, SolverOptions(1e-7), start)
    gap, primal = compute_relative_gap(X @ X.T, loss, result.values)
    assert result.converged
    assert gap <= 1.01e-7
    assert result.objective == pytest.approx(primal)


@pytest.mark.parametrize("iterations", [50, 1], ids=["compiled", "continued"])
def test_dual_batch_solves_paths_on_submatrices(iterations):
    rng = np.random.default_rng(0)
    K, class_sizes = make_kernel_matrix(rng, 300), [2, 3, 145, 150]
    codes = np.arange(4).repeat(class_sizes)
    class_subsets = [(0, 1), (0, 1, 2, 3), (0, 3), (1, 2)]
    row_subsets = [np.flatnonzero(np.isin(codes, classes)) for classes in class_subsets]
    rows, bounds = np.concatenate(row_subsets), np.cumsum([0, *map(len, row_subsets)])
    is_odd = np.arange(16) % 2 == 1  # Every problem has an odd class, so its minimum is not 0.
    base_loss = Loss.where(is_odd, hinge(1), make_mixed_loss(rng, 16, 1))
    last_loss = Loss.where(is_odd, squared_hinge(2), make_mixed_loss(rng, 16, 2))
    columns = codes[rows] + 4 * np.arange(4).repeat(np.diff(bounds))
    steps = [base_loss.apply_weight(C) for C in (0.1, 0.4, 3, 1)] + [last_loss]
    tables = np.stack([step.table for step in steps], axis=1).copy()
    weight = rng.uniform(0.5, 2, len(rows))
    batch = ProblemBatch(bounds, rows, np.empty(0), columns, weight, tables)
    source, options = wrap_stored_matrix(K), SolverOptions(1e-6)
    results = solve_dual_batch(StoredMatrix(K), source, batch, options, 300, iterations)
    assert results.converged.all()
    for step, p in np.ndindex(results.objectives.shape):
        span = np.arange(bounds[p], bounds[p + 1])
        submatrix = K[np.ix_(row_subsets[p], row_subsets[p])]
        loss = steps[step][columns[span]].apply_weight(weight[span])
        gap, primal = compute_relative_gap(submatrix, loss, results.theta[step, span])
        assert gap <= 1.01e-6
        assert results.objectives[step, p] == pytest.approx(primal)


@pytest.mark.parametrize(("C", "gamma"), [(1, 0.02), (3, 0.5), (3000, 0.002)])
def test_working_set_solver_reaches_optimum(C, gamma):
    """A large gamma makes the working sets grow, and a large C needs float64."""
    X, y = generate_clusters(1500)
    model = override_plan(IPTSVM(C=C, gamma=gamma), **UNSTORED).fit(X, y)
    planes = model.predictor_.members[0].expansion
    kernel_times_coef = np.exp(-gamma * cdist(planes.basis, X, "sqeuclidean")).T @ planes.coef
    f = kernel_times_coef + planes.offsets
    K = np.exp(-gamma * cdist(planes.basis, planes.basis, "sqeuclidean"))
    for c, coef in enumerate(planes.coef.T):
        loss = (abs(f[y == c, c]) - 0.2).clip(0).sum() + (1 - f[y != c, c]).clip(0).sum()
        assert model.objective_[c] == pytest.approx(coef @ K @ coef / 2 + C * loss, rel=1e-4)
    assert_allclose(
        model.objective_, IPTSVM(C=C, gamma=gamma, tol=1e-6).fit(X, y).objective_, rtol=1.1e-3
    )


def test_distances_are_independent_of_batch():
    X, y = generate_blobs(300, n_classes=5, n_columns=5)
    model = IPTSVM().fit(X, y)
    single_row_distances = np.vstack([model.distances(X[i : i + 1]) for i in range(20)])
    assert_allclose(single_row_distances, model.distances(X)[:20], atol=1e-10)


@pytest.mark.parametrize("eliminates", [False, True])
@pytest.mark.parametrize("algorithm", [Algorithm.PAIRS, Algorithm.SOR])
def test_dual_solver_warm_starts_from_previous_result(algorithm, eliminates):
    rng = np.random.default_rng(0)
    K, loss = make_kernel_matrix(rng, 60), make_mixed_loss(rng, 60, 1)
    problem = DualProblem(GramMatrix.from_kernel(StoredMatrix(K + 1), 60), loss)
    solver = DualSolver(algorithm=algorithm, eliminates=eliminates)
    cold = solver.solve(problem, SolverOptions(1e-8))
    warm = solver.solve(problem, SolverOptions(1e-7), start=cold)
    assert compute_relative_gap(K, loss, warm.values)[0] <= 1.01e-8
    assert cold.n_iter > warm.n_iter == 0
    assert warm.solver_name == "Cholesky elimination, then " * eliminates + algorithm
