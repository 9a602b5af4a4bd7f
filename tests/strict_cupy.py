"""A fake CuPy that computes with NumPy, but rejects what CuPy rejects.

Its arrays are not NumPy's. They cannot be converted without `.get()`, mixed with a host array in
arithmetic, used to index one, or used while another device is current. A reduction gives a
zero-dimensional array, and only numeric dtypes exist. So code that uses the wrong device fails.

The CUDA kernels cannot run. Each has a NumPy equivalent below, which checks its arguments.
With the `fake_gpu` fixture, `import cupy` gives this module.
"""

import sys
import threading
from contextlib import contextmanager, nullcontext
from types import ModuleType, SimpleNamespace

import numpy as np
import pytest
import scipy.linalg
from numpy.lib.mixins import NDArrayOperatorsMixin
from scipy.spatial.distance import cdist

from twinsvm.kernels.kernel import EXPANDED, EXPONENTIAL, LAPLACIAN, SQUARED

_METRICS = {
    SQUARED: ("sqeuclidean", -0.5),
    LAPLACIAN: ("cityblock", -1),
    EXPONENTIAL: ("euclidean", -1),
}
_FUNCTIONS = """
    abs add all any argmax argmin argsort ascontiguousarray bincount clip column_stack concatenate
    count_nonzero cumsum diff dot einsum empty_like exp flatnonzero hstack isfinite isinf isnan log
    maximum mean minimum multiply ones_like outer repeat searchsorted sign sort sqrt stack subtract
    sum take tril unique vstack where zeros_like
""".split()  # noqa: SIM905
_CONSTRUCTORS = ("arange", "empty", "eye", "full", "ones", "zeros")
_METHODS = """
    all any argmax argmin argsort astype clip copy cumsum diagonal dot fill max mean min nonzero
    ravel repeat reshape round squeeze std sum swapaxes transpose var view
""".split()  # noqa: SIM905


class _ThreadState(threading.local):
    device_id = 0
    raises_linalg_errors = False


_state = _ThreadState()


def _to_device(result):
    if isinstance(result, tuple | list):
        return (
            type(result)(*map(_to_device, result))
            if hasattr(result, "_fields")
            else tuple(map(_to_device, result))
        )
    return ndarray(np.asarray(result)) if isinstance(result, np.ndarray | np.generic) else result


def _unwrap(argument, *, allow_host=False):
    """Return an argument with its device arrays replaced by their NumPy values."""
    if isinstance(argument, ndarray):
        if argument._device_id != _state.device_id:
            raise ValueError("The device where the array resides differs from the current device.")
        return argument._values
    if isinstance(argument, tuple | list):
        return type(argument)(_unwrap(item, allow_host=allow_host) for item in argument)
    if isinstance(argument, np.ndarray) and not allow_host:
        raise TypeError("Unsupported type <class 'numpy.ndarray'>")
    return argument


def _wrap_function(function):
    def call(*arguments, **options):
        keywords = {name: _unwrap(value) for name, value in options.items()}
        with np.errstate(all="ignore"):
            return _to_device(function(*_unwrap(arguments), **keywords))

    return call


class ndarray(NDArrayOperatorsMixin):
    """An array on the fake device."""

    __array_priority__ = 100

    def __init__(self, values):
        if values.dtype.kind not in "biufc":
            raise ValueError(f"Unsupported dtype {values.dtype}")
        self._values, self._device_id = values, _state.device_id

    def get(self):
        return self._values.copy()

    def __array__(self, dtype=None, copy=None):
        raise TypeError("Implicit conversion to a NumPy array is not allowed. Please use `.get()`.")

    def __array_ufunc__(self, ufunc, method, *inputs, **options):
        return _wrap_function(ufunc)(*inputs, **options) if method == "__call__" else NotImplemented

    def __array_function__(self, function, types, arguments, options):
        if function in (np.shape, np.ndim):
            return function(self._values)
        if function.__name__ not in _FUNCTIONS:
            return NotImplemented
        return getattr(cupy, function.__name__)(*arguments, **options)

    def __getattr__(self, name):
        if name in _METHODS:
            return _wrap_function(getattr(self._values, name))
        if name in (
            "shape",
            "ndim",
            "size",
            "dtype",
            "itemsize",
            "nbytes",
            "flags",
            "item",
            "tolist",
        ):
            return getattr(self._values, name)
        raise AttributeError(name)

    @property
    def T(self):
        return ndarray(self._values.T)

    def take(self, indices, axis=None):
        return _to_device(self._values.take(_unwrap(indices, allow_host=True), axis))

    def __getitem__(self, index):
        return _to_device(self._values[_unwrap(index, allow_host=True)])

    def __setitem__(self, index, value):
        self._values[_unwrap(index, allow_host=True)] = _unwrap(value)

    def __len__(self):
        return len(self._values)

    def __iter__(self):
        return (self[i] for i in range(len(self)))

    def __bool__(self):
        return bool(self._values)

    def __int__(self):
        return int(self._values)

    def __float__(self):
        return float(self._values)

    def __repr__(self):
        return f"device {self._values!r}"


def _copy_array(values, dtype=None, order="K"):
    return ndarray(np.array(_unwrap(values, allow_host=True), dtype, order=order))


def _convert_array(values, dtype=None):
    if isinstance(values, ndarray):
        return values.astype(dtype or values.dtype, copy=False)
    return _copy_array(values, dtype)


@contextmanager
def _set_error_state(*, linalg):
    previous, _state.raises_linalg_errors = _state.raises_linalg_errors, linalg == "raise"
    try:
        yield
    finally:
        _state.raises_linalg_errors = previous


def _factorise_cholesky(matrix):
    """On failure, raise only inside `errstate(linalg="raise")`. CuPy's result may be finite."""
    try:
        return np.linalg.cholesky(matrix)
    except np.linalg.LinAlgError:
        if _state.raises_linalg_errors:
            raise
        return np.tril(matrix)


def _convert_products_to_rbf(row_norms, column_norms, tile):
    assert row_norms.dtype == column_norms.dtype == tile.dtype
    tile[...] = np.exp2(np.minimum(tile - (row_norms + column_norms), 0))


def _run_radial_kernel(defines, grid, a, a_norms, b, b_norms, a_count, b_count, depth, *arrays):
    """Emulate both kernels of radial.cu."""
    assert (*a.shape, *b.shape) == (a_count, depth, b_count, depth)
    assert all(array.flags.c_contiguous for array in (a, a_norms, b, b_norms, *arrays))
    assert a.dtype == a_norms.dtype == b.dtype == b_norms.dtype == arrays[0].dtype
    assert min(a_count, b_count, *grid) > 0
    if (form := int(defines["FORM"])) == EXPANDED:
        K = a @ b.T
        _convert_products_to_rbf(a_norms[:, None], b_norms, K)
    else:
        metric, factor = _METRICS[form]
        K = np.exp2(factor * cdist(a, b, metric)).astype(a.dtype)
    if len(arrays) == 1:
        arrays[0][...] = K
        return
    coef, partial_sums = arrays
    assert partial_sums.shape == (8 * grid[1], int(defines["OUTPUTS"]), b_count)
    partial_sums[...] = coef.T.astype(float) @ K / len(partial_sums)


def _run_greedy_descent(K, state, size, target_gap, tol, max_steps):
    """Emulate coordinate.cu: update the most violating row until the gap is small enough."""
    assert K.flags.c_contiguous
    assert (K.shape, state.shape, state.dtype) == ((size, size), (8 * size + 1,), np.float64)
    _, lower, upper, epsilon, rho, u, residual, theta = state[:-1].reshape(8, size)
    residual, curvature, total_gain = residual.copy(), np.maximum(K.diagonal() + 2 * u, 0), 0.0

    def minimise_coordinate(slope, curvature):
        shrunk = slope - np.minimum(np.maximum(slope, -epsilon), epsilon)
        return np.minimum(np.maximum(shrunk / np.maximum(curvature + rho, 1e-100), lower), upper)

    def compute_gain(new_theta):
        smooth = (new_theta - theta) * (residual - 0.5 * rho * (new_theta + theta))
        return smooth - epsilon * (abs(new_theta) - abs(theta))

    for update in range(1, max_steps + 1):
        new_theta = minimise_coordinate(residual + curvature * theta, curvature)
        i = (abs(new_theta - theta) * (curvature + rho)).argmax()
        if new_theta[i] == theta[i]:
            break
        if (
            update % (size // 8 + 8) == 0
            and compute_gain(minimise_coordinate(residual, 0)).sum() - tol * total_gain
            <= target_gap
        ):
            break
        step = new_theta[i] - theta[i]
        total_gain += compute_gain(new_theta)[i] - 0.5 * curvature[i] * step**2
        theta[i] = new_theta[i]
        residual -= step * (K[i] + u + u[i])
    state[-1] = total_gain


class _RawKernel:
    def __init__(self, source, name, options):
        assert f"\n{name}(" in source
        self._name = name
        self._defines = dict(option.removeprefix("-D").split("=") for option in options)

    def __call__(self, grid, block, arguments):
        dtype = {"float": np.float32, "double": np.float64}[self._defines["REAL"]]
        scalar_types = [type(x) for x in arguments if not isinstance(x, ndarray)]
        assert arguments[0].dtype == dtype
        if self._name == "greedy":
            assert scalar_types == [np.int32, np.float64, np.float64, np.int32]
            assert arguments[2] <= min(int(self._defines["EACH"]) * block[0], 4096)
            _wrap_function(_run_greedy_descent)(*arguments)
        else:
            assert scalar_types == [np.int64, np.int64, np.int32]
            _wrap_function(_run_radial_kernel)(self._defines, grid, *arguments)


class _Device:
    mem_info = (8 * 10**9, 8 * 10**9)

    def __init__(self, device_id=None):
        self.id = _state.device_id if device_id is None else device_id

    def use(self):
        _state.device_id = self.id

    def __enter__(self):
        self._previous_id, _state.device_id = _state.device_id, self.id

    def __exit__(self, *exception):
        _state.device_id = self._previous_id


class _Stream(nullcontext):
    def __init__(self, non_blocking=False):
        super().__init__()

    def use(self):
        pass

    def record(self):
        return self

    def wait_event(self, event):
        assert isinstance(event, _Stream)


def _build_module(name, **members):
    module = ModuleType(name)
    vars(module).update(members)
    return module


cupy = _build_module(
    "cupy",
    ndarray=ndarray,
    array=_copy_array,
    asarray=_convert_array,
    asnumpy=lambda array: array.get() if isinstance(array, ndarray) else np.asarray(array),
    linalg=SimpleNamespace(
        cholesky=_wrap_function(_factorise_cholesky), eigh=_wrap_function(np.linalg.eigh)
    ),
    ElementwiseKernel=lambda inputs, outputs, source, name: _wrap_function(
        _convert_products_to_rbf
    ),
    RawKernel=_RawKernel,
    cuda=SimpleNamespace(
        runtime=SimpleNamespace(getDeviceCount=lambda: 2),
        Device=_Device,
        Stream=_Stream,
        get_current_stream=_Stream,
    ),
    **{name: _wrap_function(getattr(np, name)) for name in (*_FUNCTIONS, *_CONSTRUCTORS)},
)
_MODULES = {
    "cupy": cupy,
    "cupyx": _build_module("cupyx", errstate=_set_error_state),
    "cupyx.scipy": _build_module("cupyx.scipy"),
    "cupyx.scipy.linalg": _build_module(
        "cupyx.scipy.linalg", solve_triangular=_wrap_function(scipy.linalg.solve_triangular)
    ),
}
_CUDA_MODULES = ("twinsvm.kernels.backends.cuda", "twinsvm.solvers.dual.coordinate_cuda")


def _unload_cuda_modules():
    """Unload the modules that import CuPy, since other tests may use the real one."""
    for name in _CUDA_MODULES:
        if sys.modules.pop(name, None):
            package, _, attribute = name.rpartition(".")
            delattr(sys.modules[package], attribute)


@pytest.fixture
def fake_gpu(monkeypatch):
    """Make `device="cuda"` and `import cupy` use the fake, and return it."""
    for name, module in _MODULES.items():
        monkeypatch.setitem(sys.modules, name, module)
    _unload_cuda_modules()
    yield cupy
    _unload_cuda_modules()
