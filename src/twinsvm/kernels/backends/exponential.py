"""A power of two for scalars and tiles, since Numba's own `exp` does not vectorise.

2^x is a polynomial in the fraction of x, with the integer part added to the result's exponent.
"""

from collections.abc import Sequence
from functools import cache
from itertools import batched
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numpy.polynomial import Chebyshev, Polynomial

from twinsvm.kernels.backends.simd import ORDERED, call_llvm, emit_selection, intrinsic
from twinsvm.kernels.kernel import MIN_EXPONENT

_DEGREE = {32: 5, 64: 11}  # Both tables are keyed by the float's width in bits.
_MANTISSA_BITS = {32: 23, 64: 52}
_GROUP_SIZE = 4  # Each value in progress takes three registers, and AVX2 has 16.


@cache
def _fit_polynomial(degree: int) -> list[float]:
    """Return the coefficients of 2^r for |r| ≤ ½, the highest first."""
    # Fitting (2^r - 1) / r keeps 2^0 exact. An even number of nodes leaves out r = 0.
    fit = Chebyshev.interpolate(
        lambda r: np.expm1(r * np.log(2)) / r, degree | 1, domain=[-0.5, 0.5]
    ).truncate(degree)
    return [*map(float, fit.convert(kind=Polynomial).coef[::-1]), 1.0]


def _emit_exp2(builder: Any, bits: int, values: Sequence[Any]) -> list[Any]:
    """Emit each step for all `values` before the next step, so that their latencies overlap."""
    real, integer = values[0].type, ir.IntType(bits)
    if isinstance(real, ir.VectorType):
        integer = ir.VectorType(integer, len(real))
    values = [emit_selection(builder, ">", x, real(float(MIN_EXPONENT))) for x in values]
    fractions = [builder.fsub(x, call_llvm(builder, "rint", x), flags=ORDERED) for x in values]
    leading_coefficient, *coefficients = map(real, _fit_polynomial(_DEGREE[bits]))
    powers = [leading_coefficient] * len(values)
    for coefficient in coefficients:
        pairs = zip(powers, fractions, strict=True)
        powers = [call_llvm(builder, "fmuladd", *pair, coefficient) for pair in pairs]
    # Adding this rounds to an integer, and leaves that integer in the lowest bits.
    rounding_constant, shift = real(1.5 * 2 ** _MANTISSA_BITS[bits]), integer(_MANTISSA_BITS[bits])
    shifted = [builder.fadd(x, rounding_constant, flags=ORDERED) for x in values]
    exponents = [builder.shl(builder.bitcast(x, integer), shift) for x in shifted]
    return [
        builder.bitcast(builder.add(builder.bitcast(power, integer), exponent), real)
        for power, exponent in zip(powers, exponents, strict=True)
    ]


@intrinsic
def exp2(typing: Any, x: Any) -> Any:
    """Return 2^min(x, 0) to within a few units in the last place of the scalar x's type."""

    def emit_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        exponent = emit_selection(builder, "<", arguments[0], arguments[0].type(0.0))
        return _emit_exp2(builder, x.bitwidth, [exponent])[0]

    return x(x), emit_code


@intrinsic
def exp2_tile(typing: Any, x: Any) -> Any:
    """Return 2^x for a tile. It is not clamped above, so x must be far from overflowing."""

    def emit_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        groups = batched(cgutils.unpack_tuple(builder, arguments[0]), _GROUP_SIZE, strict=True)
        powers = [y for group in groups for y in _emit_exp2(builder, x.real.bitwidth, group)]
        return cgutils.pack_array(builder, powers)

    return x(x), emit_code
