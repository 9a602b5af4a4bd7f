"""Small fits that together call every compiled function, with every type that it is used with."""

import gc
import warnings
from collections.abc import Callable

import numpy as np
from joblib import Parallel, delayed
from scipy import sparse

from twinsvm.auto.estimators.prepared import Prepared
from twinsvm.auto.estimators.regressor import AutoSVR
from twinsvm.auto.explanation.explain import explain
from twinsvm.kernels.matrices.kernel_matrix import take_submatrix
from twinsvm.models.hyperplane import NPSVM
from twinsvm.models.projection import IPTSVM
from twinsvm.models.smooth import SSVM
from twinsvm.runtime.arrays import BoolArray, FloatArray
from twinsvm.solvers.dual.precompile import precompile_dual_solver

# The smallest tol makes the dual solver take its own steps in float64 too.
_SETTINGS = ("float32", 1e-3), ("float64", 1e-3), ("float64", 1e-6)
_SMALL = slice(600)


def precompile_functions(process_count: int = 1) -> None:
    """Fit and apply each kind of model once, which stores its machine code in Numba's cache.

    The two groups of fits share little code, so they can compile in two processes.
    """
    groups = _fit_dual_models, _fit_primal_models
    Parallel(min(process_count, len(groups)))(map(delayed(_run_fits), groups))


def _run_fits(fit_models: Callable[[FloatArray, BoolArray], None]) -> None:
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 4))
    gc.freeze()  # Compilation triggers many collections, which need not traverse the libraries.
    try:
        with warnings.catch_warnings(action="ignore"):
            fit_models(X, X[:, 0] + rng.normal(size=len(X)) > 0)
    finally:
        gc.unfreeze()


def _fit_dual_models(X: FloatArray, y: BoolArray) -> None:
    precompile_dual_solver()
    X_wide = np.tile(X[_SMALL], 60)
    for precision, tol in _SETTINGS:
        model = IPTSVM(decision="distance", precision=precision, tol=tol)
        model.fit(X, y).predict(X)
        model.fit(X_wide, y[_SMALL])
        take_submatrix(np.ones((1, 1), precision), np.arange(1), np.arange(1))
        NPSVM(bias="free", precision=precision, tol=tol).fit(X[_SMALL], y[_SMALL])
        NPSVM(bias="free", precision=precision, tol=tol).fit(X, y)
    X_sparse = sparse.random_array((len(X), 500), density=0.02, format="csr", rng=0)
    for index_type in (np.int32, np.int64):
        X_sparse.indices = X_sparse.indices.astype(index_type)
        X_sparse.indptr = X_sparse.indptr.astype(index_type)
        IPTSVM(kernel="linear").fit(X_sparse, y)
        IPTSVM().fit(X_sparse[_SMALL], y[_SMALL])


def _fit_primal_models(X: FloatArray, y: BoolArray) -> None:
    for precision, tol in _SETTINGS:
        SSVM(precision=precision, tol=tol).fit(X, y)
        SSVM(precision=precision, tol=tol).fit(X[_SMALL], np.digitize(X[_SMALL, 0], [-0.5, 0.5]))
    SSVM(kernel="poly", precision="float32", max_iter=1).fit(X, y)
    IPTSVM(kernel="linear").fit(X, y)
    AutoSVR(cv=2).fit(X[_SMALL], X[_SMALL].prod(axis=1))
    for precision in ("float32", "float64"):
        model = IPTSVM(decision="distance", precision=precision, solver="sor", max_iter=1)
        explain(Prepared(model).fit(X[_SMALL], y[_SMALL]), X[:1])
