"""Small problems for the smooth models on the empirical map, and two reference solvers."""

from dataclasses import replace
from unittest.mock import patch

import cvxpy as cp
import numpy as np
import oracle
from plans import override_planner
from samples import generate_blobs

from twinsvm import SSVR
from twinsvm.training.planning.planner import make_plan
from twinsvm.training.planning.solver_choice import SolverChoice

ROW_COUNT = 70


def clone_with_newton_solver(estimator):
    """Return a copy that stores the whole matrix in float64, and takes exact Newton steps."""
    copy = type(estimator)(
        **estimator.get_params() | {"tol": 1e-9, "memory": None, "precision": "auto"}
    )

    def plan_newton(*arguments):
        with patch.object(SolverChoice, "_prefers_empirical_family", return_value=False):
            plan = make_plan(*arguments)
        changes = {"conjugate_gradients": False}
        return replace(plan, configs={n: replace(c, **changes) for n, c in plan.configs.items()})

    return override_planner(copy, plan_newton)


def make_smooth_problem(seed, classes=2):
    """Return rows of which one is repeated within its class, and one in another class."""
    X, y = generate_blobs(ROW_COUNT + 20, classes, seed=seed)
    X[1], y[1] = X[0], y[0]
    X[3], y[3] = X[2], (y[2] + 1) % classes
    return (
        X[:ROW_COUNT],
        y[:ROW_COUNT],
        np.random.default_rng(seed).uniform(0.2, 3, ROW_COUNT),
        X[ROW_COUNT:],
    )


def build_cvxpy_penalty(params, u):
    potential, theta = params.get("potential"), params.get("theta")
    if potential == "l1-l2":
        return cp.sum(cp.norm(cp.vstack([u, np.full(u.size, theta**0.5)]), axis=0)), []
    if potential == "log-cosh":
        return cp.sum(cp.logistic(2 * theta * u) - theta * u - np.log(2)), []
    if potential == "fair":
        magnitude = cp.Variable(u.size)
        return cp.sum(magnitude / theta - cp.log1p(magnitude / theta)), [magnitude >= cp.abs(u)]
    return cp.sum_squares(u), []


def solve_with_cvxpy(estimator, X, y, weight, X_new):
    """Return the minimum objective, and the new rows' f there."""
    params = estimator.get_params()
    F, F_new = map(oracle.append_ones, oracle.compute_features(params, X, X_new)[:2])
    u = cp.Variable(F.shape[1])
    if isinstance(estimator, SSVR):
        offset = np.average(y, weights=weight)  # SSVR fits y minus its weighted mean.
        slack = cp.abs(y - offset - F @ u) - params["epsilon"]
    else:
        offset, slack = 0, 1 - cp.multiply(2 * y - 1, F @ u)
    scale = params["smoothing"]
    plus = cp.pos(slack) if scale is None else cp.logistic(scale * slack) / scale
    penalty, constraints = build_cvxpy_penalty(params, u)
    objective = (params["C"] * weight @ cp.square(plus) + penalty) / 2
    problem = cp.Problem(cp.Minimize(objective), constraints)
    problem.solve(cp.CLARABEL)
    return problem.value, F_new @ u.value + offset
