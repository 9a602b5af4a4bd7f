"""Every model as its objective states it, on explicit features, for general-purpose optimisers.

Nothing here uses twinsvm.
"""

import cvxpy as cp
import numpy as np
from scipy import linalg, optimize
from sklearn.metrics.pairwise import euclidean_distances, pairwise_kernels

CENTRED_MODELS = {"IPTSVM", "PTSVM", "RPTSVM", "LSPTSVM"}
POTENTIALS = {
    "l1-l2": lambda u, theta: np.sqrt(theta + u**2),
    "fair": lambda u, theta: abs(u) / theta - np.log(1 + abs(u) / theta),
    "log-cosh": lambda u, theta: np.logaddexp(theta * u, -theta * u) - np.log(2),
    "welsch": lambda u, theta: 1 - np.exp(-(u**2) / theta),
}
POTENTIAL_DERIVATIVES = {
    "l1-l2": lambda u, theta: u / np.sqrt(theta + u**2),
    "fair": lambda u, theta: np.sign(u) * (1 / theta - 1 / (theta + abs(u))),
    "log-cosh": lambda u, theta: theta * np.tanh(theta * u),
    "welsch": lambda u, theta: 2 * u / theta * np.exp(-(u**2) / theta),
}


def compute_kernel(params, A, B):
    if params["kernel"] == "exponential":
        return np.exp(-params["gamma"] * euclidean_distances(A, B))
    options = {name: params[name] for name in ("gamma", "degree", "coef0")}
    return pairwise_kernels(A, B, params["kernel"], filter_params=True, **options)


def compute_features(params, X, X_new, basis=None):
    """Return features of the training and new rows, and the matrix M for which ‖w‖² = wᵀMw."""
    if params["kernel"] == "linear":
        return X, X_new, np.eye(X.shape[1])
    basis = np.unique(X, axis=0) if basis is None else basis
    K = compute_kernel(params, basis, basis)
    if params["kernel_map"] == "empirical":
        return compute_kernel(params, X, basis), compute_kernel(params, X_new, basis), K
    values, vectors = np.linalg.eigh(K)
    whitening = vectors[:, values > 1e-11] / np.sqrt(values[values > 1e-11])
    return (
        compute_kernel(params, X, basis) @ whitening,
        compute_kernel(params, X_new, basis) @ whitening,
        np.eye(whitening.shape[1]),
    )


def append_ones(F):
    return np.column_stack([F, np.ones(len(F))])


def solve_twin_plane(name, params, side, F, own, weight):
    """Return one class's w and objective."""
    C = np.broadcast_to(params["C"], 2)[side]
    w = cp.Variable(F.shape[1])
    own_term, other_term = F[own] @ w, F[~own] @ w
    if name in ("IPTSVM", "NPSVM"):
        C_own = C if params["C_own"] is None else np.broadcast_to(params["C_own"], 2)[side]
        objective = cp.sum_squares(w) / 2 + C_own * weight[own] @ cp.pos(
            cp.abs(own_term) - params["epsilon"]
        )
    else:
        objective = params["alpha"] / 2 * cp.sum_squares(w) + weight[own] @ cp.square(own_term) / 2
    if name in ("LSPTSVM", "LSTSVM"):
        objective += C / 2 * weight[~own] @ cp.square(1 - other_term)
    else:
        objective += C * weight[~own] @ cp.pos(1 - other_term)
    problem = cp.Problem(cp.Minimize(objective))
    problem.solve(cp.CLARABEL, tol_gap_abs=1e-11, tol_gap_rel=1e-11, tol_feas=1e-11)
    return w.value, problem.value


def solve_eigen_plane(params, F, own, weight):
    A, B = ((F[rows].T * weight[rows]) @ F[rows] for rows in (own, ~own))
    values, vectors = linalg.eigh(B, A + params["alpha"] * np.eye(len(A)))
    return vectors[:, -1], 1 / values[-1]


def solve_twin(name, params, X, y, weight, X_new, basis=None):
    """Return both planes' objectives, and the new rows' distances to them, for y in {0, 1}."""
    F, F_new, metric = compute_features(params, X, X_new, basis)
    loss_weight = weight * np.array([(params.get("class_weight") or {}).get(c, 1) for c in y])
    objectives, distances = [], []
    for side in (0, 1):
        own = y == side
        mean = np.average(F[own], axis=0, weights=weight[own])
        G, G_new = (
            (F - mean, F_new - mean) if name in CENTRED_MODELS else map(append_ones, (F, F_new))
        )
        if name == "GEPSVM":
            w, objective = solve_eigen_plane(params, G, own, weight)
        else:
            w, objective = solve_twin_plane(name, params, side, G, own, loss_weight)
        distance = abs(G_new @ w)
        if name in ("TBSVM", "GEPSVM"):
            distance /= np.sqrt(w[:-1] @ metric @ w[:-1])
        if params.get("n_directions", 1) > 1:
            squares = 0
            for _ in range(params["n_directions"]):
                unit = w / np.linalg.norm(w)
                squares += (G_new @ unit) ** 2
                G, G_new = (H - np.outer(H @ unit, unit) for H in (G, G_new))
                w, _ = solve_twin_plane(name, params, side, G, own, loss_weight)
            distance = np.sqrt(squares)
        objectives.append(objective)
        distances.append(distance)
    return np.array(objectives), np.column_stack(distances)


def build_smooth_objective(params, F, y, weight):
    """Return the function from u to the objective and its gradient."""
    signed, scale = append_ones(F) * (2 * y - 1)[:, None], params["smoothing"]

    def objective(u):
        z = 1 - signed @ u
        plus = np.maximum(z, 0) if scale is None else np.logaddexp(0, scale * z) / scale
        slope = 1 if scale is None else np.exp(-np.logaddexp(0, -scale * z))
        value, gradient = (
            params["C"] / 2 * weight @ plus**2,
            -params["C"] * (weight * plus * slope) @ signed,
        )
        if "potential" not in params:
            return value + u @ u / 2, gradient + u
        form, theta = params["potential"], params["theta"]
        return value + POTENTIALS[form](u, theta).sum() / 2, gradient + POTENTIAL_DERIVATIVES[form](
            u, theta
        ) / 2

    return objective


def solve_smooth(params, X, y, weight, X_new):
    """Return the objective, and the new rows' f."""
    F, F_new, _ = compute_features(params, X, X_new)
    objective, start = build_smooth_objective(params, F, y, weight), np.zeros(F.shape[1] + 1)
    result = optimize.minimize(objective, start, jac=True, method="BFGS", options={"gtol": 1e-8})
    return result.fun, append_ones(F_new) @ result.x


def minimise_objective(objective):
    problem = cp.Problem(cp.Minimize(objective))
    return problem.solve(cp.CLARABEL, tol_gap_abs=1e-12, tol_gap_rel=1e-11, tol_feas=1e-11)


def solve_free_bias_npsvm(params, F, own, weight):
    """Return one class's w, b and objective."""
    w, b = cp.Variable(F.shape[1]), cp.Variable()
    own_term = weight[own] @ cp.pos(cp.abs(F[own] @ w + b) - params["epsilon"])
    other_term = weight[~own] @ cp.pos(1 - F[~own] @ w - b)
    objective = minimise_objective(
        cp.sum_squares(w) / 2
        + (params["C_own"] or params["C"]) * own_term
        + params["C"] * other_term
    )
    return w.value, b.value, objective


def solve_tpmsvm(params, F, own, weight):
    """Return one class's w, b and objective."""
    w, b = cp.Variable(F.shape[1]), cp.Variable()
    other_mean = weight[~own] @ (F[~own] @ w + b) / weight[~own].sum()
    own_loss = weight[own] @ cp.pos(-F[own] @ w - b) / weight[own].sum()
    objective = minimise_objective(
        cp.sum_squares(w) / 2 + params["nu"] * other_mean + params["C"] * own_loss
    )
    return w.value, b.value, objective


def solve_nhsvm(params, F, y, weight):
    """Return a column (w, b) for each class of y in {0, 1}, and the joint objective."""
    U = cp.Variable((F.shape[1] + 1, 2))
    objective = cp.sum_squares(U) / 2
    for side in (0, 1):
        f, class_weights = append_ones(F[y == side]) @ U, weight[y == side]
        objective += (params["C_own"] or params["C"]) / 2 * class_weights @ cp.square(f[:, side])
        objective += params["C"] * class_weights @ cp.pos(1 - f[:, side] + f[:, 1 - side])
    minimum = minimise_objective(objective)
    return U.value, minimum


def solve_ssvr(params, F, y, weight):
    """Return (w, b) and the objective."""
    G, scale = append_ones(F), params["smoothing"]
    if scale is None:
        u = cp.Variable(G.shape[1])
        excess = cp.pos(cp.abs(y - G @ u) - params["epsilon"])
        minimum = minimise_objective(
            cp.sum_squares(u) / 2 + params["C"] / 2 * weight @ cp.square(excess)
        )
        return u.value, minimum

    def objective(u):
        z = np.outer([1, -1], y - G @ u) - params["epsilon"]
        plus, slope = np.logaddexp(0, scale * z) / scale, np.exp(-np.logaddexp(0, -scale * z))
        value = u @ u / 2 + params["C"] / 2 * (plus**2).sum(axis=0) @ weight
        return value, u - params["C"] * ([1, -1] @ (plus * slope) * weight) @ G

    result = optimize.minimize(objective, np.zeros(G.shape[1]), jac=True, options={"gtol": 1e-8})
    return result.x, result.fun
