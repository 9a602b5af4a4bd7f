"""The fused loop, in the tile shape of every processor, against SciPy's distances."""

import importlib
import sys
from unittest.mock import patch

import numba
import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist

from twinsvm.kernels import backends
from twinsvm.kernels.backends import radial, simd
from twinsvm.kernels.kernel import EXPANDED, EXPONENTIAL, LAPLACIAN, MINIMA, SKIP_ZEROS, SQUARED
from twinsvm.runtime import jit

METRICS = {
    **dict.fromkeys([EXPANDED, SKIP_ZEROS, SQUARED], ("sqeuclidean", 0.5)),
    **dict.fromkeys([LAPLACIAN, MINIMA], ("cityblock", 1.0)),
    EXPONENTIAL: ("euclidean", 1.0),
}
FEATURES = {"avx512": "+avx,+avx512f", "avx2": "+avx,+avx2,-avx512f", "neon": "+neon"}


def import_with_tile_shape(features):
    """Return the loop with another processor's tile, which LLVM maps to this one's registers."""
    if simd.select_tile_shape(features) == simd.select_tile_shape(jit.get_target_features()):
        return radial.evaluate_radial_block
    with (
        patch.dict(sys.modules),
        patch.dict(vars(backends)),
        patch.object(jit, "get_target_features", lambda: features),
        patch.object(jit, "compile_function", numba.njit),
    ):
        for name in ("simd", "exponential", "radial"):
            del sys.modules[f"{backends.__name__}.{name}"]
        return importlib.import_module(radial.__name__).evaluate_radial_block


@pytest.fixture(scope="module", params=[*FEATURES, "float64"])
def routine(request):
    if request.param == "float64":
        return radial.evaluate_radial_block, np.float64, 1e-12
    return import_with_tile_shape(FEATURES[request.param]), np.float32, 2e-5


@settings(max_examples=60)
@given(
    form=st.sampled_from(list(METRICS)),
    shape=st.tuples(st.integers(0, 70), st.integers(0, 600), st.integers(1, 70)),
    output_count=st.integers(0, 3),
    stores=st.booleans(),
    sums_rows=st.booleans(),
)
@example(form=SKIP_ZEROS, shape=(1, 2500, 30), output_count=1, stores=True, sums_rows=True)
@example(form=MINIMA, shape=(65, 257, 300), output_count=2, stores=False, sums_rows=True)
def test_block_matches_reference(routine, form, shape, output_count, stores, sums_rows):
    (evaluate, dtype, tolerance), (height, width, depth) = routine, shape
    random, (metric, factor) = np.random.default_rng(shape), METRICS[form]
    a, b = (random.normal(size=(n, depth)).astype(dtype) / depth**0.75 for n in (height, width))
    a *= random.random(a.shape) < 0.6
    a[-1:, 0] = 40 * (height > 1)  # The tile's padding repeats this row, and must not overflow.
    b[:1, 0] = 6
    K = np.exp2(-factor * cdist(a, b, metric))
    a_coef = random.normal(size=(height, output_count)).astype(dtype)
    b_coef = random.normal(size=width * sums_rows).astype(dtype)
    out = np.full(((height + 1) * stores, width + 3), -1, dtype)
    b_total, a_total = np.ones((output_count, width)), np.ones(height * sums_rows)

    a_norms, b_norms = (a * a).sum(axis=1) / 2, (b * b).sum(axis=1) / 2
    evaluate(form, a, a_norms, b, b_norms, out, a_coef, b_total, b_coef, a_total)

    assert_allclose(b_total, 1 + a_coef.T @ K, rtol=0, atol=tolerance)
    if sums_rows:
        assert_allclose(a_total, 1 + K @ b_coef, rtol=0, atol=tolerance)
    if stores:
        assert_allclose(out, np.pad(K, [(0, 1), (0, 3)], constant_values=-1), atol=tolerance / 4)


def test_tile_shape_follows_processor():
    shapes = {name: simd.select_tile_shape(features) for name, features in FEATURES.items()}
    assert shapes == {"avx512": (64, 4, 4), "avx2": (32, 4, 2), "neon": (16, 4, 4)}
