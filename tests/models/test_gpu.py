"""Fits on a GPU match those on the CPU. Without a GPU, the tests run on a fake CuPy."""

import subprocess
import sys

import numpy as np
import pytest
import strict_cupy
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_classification

import twinsvm
from twinsvm import IPTSVM, AutoSVM, PathSearchCV, save
from twinsvm.kernels.evaluator import KernelEvaluator
from twinsvm.kernels.kernel import Kernel
from twinsvm.runtime.arrays import get_device_namespace
from twinsvm.runtime.resources import SERIAL

MODELS = twinsvm.PLAIN_CLASSIFIERS


@pytest.fixture
def cupy(request):
    try:
        return get_device_namespace("cuda")
    except ImportError, RuntimeError:
        return request.getfixturevalue("fake_gpu")


def is_real_gpu(cupy):
    """Return whether this is a real GPU, which is fast enough for more rows than the fake."""
    return cupy is not strict_cupy.cupy


def generate_rows(row_count, class_count=2):
    return make_classification(row_count, 8, n_informative=5, n_classes=class_count, random_state=0)


@pytest.mark.parametrize(
    ("kind", "offset"), [("rbf", 0), ("rbf", 1e6), ("laplacian", 0), ("exponential", 0)]
)
@pytest.mark.parametrize(
    ("a_count", "b_count", "depth", "output_count"),
    [(1, 1, 1, 1), (129, 127, 17, 2), (3, 40_000, 5, 12), (1000, 700, 130, 1), (300, 200, 250, 13)],
)
def test_radial_tiles_and_products_match_cpu(
    cupy, kind, offset, a_count, b_count, depth, output_count
):
    """Two clusters `offset` apart need the RBF form that subtracts coordinates, in float64."""
    random, kernel = np.random.default_rng(0), Kernel(kind, 1 / depth)
    A, B = random.normal(size=(a_count, depth)), random.normal(size=(b_count, depth))
    A[::2], B[::2] = A[::2] + offset, B[::2] + offset
    a_coef, b_coef = random.normal(size=a_count), random.normal(size=(b_count, output_count))
    cpu = KernelEvaluator(kernel, B, np.float64)
    K = cpu.compute_matrix(cpu.prepare_points(A), cpu.basis)
    for dtype, tolerance in [(np.float64, 1e-9), (np.float32, 2e-6)][: 1 if offset else 2]:
        gpu = KernelEvaluator(kernel, cupy.asarray(B), dtype)
        a, b = gpu.prepare_points(cupy.asarray(A)), gpu.basis
        assert_allclose(gpu.compute_matrix(a, b).get(), K, atol=tolerance)
        vectors = (cupy.asarray(coef, dtype) for coef in (a_coef, b_coef[:, 0]))
        products = (
            gpu.compute_product(a, b, cupy.asarray(b_coef)),
            *gpu.compute_both_products(a, b, *vectors, SERIAL),
        )
        expected_products = K @ b_coef, K @ b_coef[:, 0], a_coef @ K
        for product, expected in zip(products, expected_products, strict=True):
            assert_allclose(product.get(), expected, atol=tolerance * (a_count + b_count) ** 0.5)


def test_fit_raises_without_cupy(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    with pytest.raises(ImportError, match=r"needs CuPy.*\[gpu\]"):
        IPTSVM(device="cuda").fit(*generate_rows(30))


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("settings", [{}, {"kernel": "linear"}, {"n_landmarks": 20}], ids=str)
def test_fit_reaches_cpu_optimum(cupy, name, settings):
    X, y = generate_rows(700 if is_real_gpu(cupy) else 45, class_count=3)
    X[1], weight = X[0], np.arange(len(y)) % 3
    model = getattr(twinsvm, name)
    settings = settings | ({} if name == "GEPSVM" else {"tol": 1e-8})
    cpu = model(**settings).fit(X, y, weight)
    gpu = model(device="cuda", **settings).fit(X, y, weight)
    assert_allclose(gpu.objective_, cpu.objective_, rtol=1e-6)
    assert np.mean(gpu.predict(X) == cpu.predict(X)) > 0.995


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"C": 10},
        {"kernel": "laplacian"},
        {"kernel": "exponential"},
        {"kernel": "poly", "degree": 2, "coef0": 1, "C": 0.1},
        {"n_directions": 2},
        {"n_landmarks": 300},
        {"n_landmarks": 300, "memory": "30MB"},
        {"tol": 1e-6},
    ],
    ids=str,
)
def test_float32_working_set_fit_matches_cpu(cupy, settings):
    X, y = generate_rows(9000 if is_real_gpu(cupy) else 1600)
    cpu, gpu = IPTSVM(**settings).fit(X, y), IPTSVM(device="cuda", **settings).fit(X, y)
    assert_allclose(gpu.objective_, cpu.objective_, rtol=1.2 * cpu.tol)
    assert np.mean(gpu.predict(X) == cpu.predict(X)) > 0.995


@pytest.mark.parametrize("name", ["SSVM", "RSSVM"])
def test_empirical_map_fit_matches_cpu(cupy, name):
    X, y = generate_rows(1500 if is_real_gpu(cupy) else 500)
    cpu, gpu = (getattr(twinsvm, name)(C=30, device=d).fit(X, y) for d in ("cpu", "cuda"))
    assert_allclose(gpu.objective_, cpu.objective_, rtol=1e-3)


def test_cupy_input_gives_cupy_output(cupy):
    X, y = generate_rows(3000 if is_real_gpu(cupy) else 300, class_count=3)
    model = IPTSVM(device="cuda").fit(cupy.asarray(X), cupy.asarray(y))
    for method in (model.predict, model.decision_function, model.distances, model.transform):
        result = method(cupy.asarray(X))
        assert isinstance(result, cupy.ndarray)
        assert_allclose(result.get(), method(X), atol=1e-5)
    with pytest.raises(ValueError, match=r"Set device=.cuda."):
        IPTSVM().fit(cupy.asarray(X), y)
    with pytest.raises(ValueError, match="NaN"):
        model.predict(cupy.full((2, 8), np.nan))


def test_precomputed_kernel_matches_cpu(cupy):
    X, y = generate_rows(300 if is_real_gpu(cupy) else 40)
    cpu, gpu = (
        IPTSVM(kernel="precomputed", tol=1e-8, device=d).fit(X @ X.T, y) for d in ("cpu", "cuda")
    )
    assert_allclose(gpu.decision_function(X @ X.T), cpu.decision_function(X @ X.T), atol=1e-3)


def test_searches_match_cpu(cupy):
    X, y = generate_rows(2500 if is_real_gpu(cupy) else 250)
    grid = {"C": [0.5, 4], "gamma": [0.03, 0.3]}
    cpu = PathSearchCV(IPTSVM(), grid, cv=3).fit(X, y)
    gpu = PathSearchCV(IPTSVM(device="cuda"), grid, cv=3).fit(cupy.asarray(X), cupy.asarray(y))
    assert_allclose(
        gpu.cv_results_["mean_test_score"], cpu.cv_results_["mean_test_score"], atol=0.005
    )
    X, y = generate_rows(2500)
    train = slice(1500 if is_real_gpu(cupy) else 100)
    scores = [
        AutoSVM(device=d, cv=2).fit(X[train], y[train]).score(X[1500:], y[1500:])
        for d in ("cpu", "cuda")
    ]
    assert scores[1] == pytest.approx(scores[0], abs=0.015)


def test_weighted_search_accepts_cupy_arrays(cupy):
    X, y = generate_rows(200)
    weight, grid = 1.0 + np.arange(200) % 3, {"C": [0.5, 4]}
    cpu = PathSearchCV(IPTSVM(), grid, cv=2).fit(X, y, sample_weight=weight)
    X, y, weight = map(cupy.asarray, (X, y, weight))
    gpu = PathSearchCV(IPTSVM(device="cuda"), grid, cv=2).fit(X, y, sample_weight=weight)
    assert gpu.best_score_ == pytest.approx(cpu.best_score_, abs=0.01)
    assert gpu.score(X, y) > 0.7


def test_pool_threads_use_caller_device(fake_gpu):
    """The fake has two devices, and rejects an array that is not on the current one."""
    X, y = generate_rows(450, class_count=3)
    with fake_gpu.cuda.Device(1):
        model = IPTSVM(device="cuda", n_jobs=2).fit(fake_gpu.asarray(X), y)
        labels = model.predict(X)
    assert_array_equal(model.predict(X), labels)


def test_fit_uses_caller_stream(cupy):
    X, y = generate_rows(6000 if is_real_gpu(cupy) else 300, class_count=3)
    expected = IPTSVM(device="cuda").fit(X, y)
    with cupy.cuda.Stream(non_blocking=True):
        model = IPTSVM(device="cuda", n_jobs=4).fit(cupy.asarray(X), y)
    assert_array_equal(model.objective_, expected.objective_)


def test_saved_model_predicts_without_cupy(cupy, tmp_path):
    X, y = generate_rows(600 if is_real_gpu(cupy) else 150)
    model = IPTSVM(device="cuda").fit(X, y)
    save(model, tmp_path / "model.twinsvm")
    np.save(tmp_path / "X.npy", X)
    script = (
        "import sys; sys.modules['cupy'] = None; import numpy as np, twinsvm;"
        "np.save('out.npy', twinsvm.load('model.twinsvm').predict(np.load('X.npy')))"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    assert_array_equal(np.load(tmp_path / "out.npy"), model.predict(X))
