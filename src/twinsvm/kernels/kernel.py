"""A kernel as plain data, and the constants that the backends share."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from twinsvm.runtime.arrays import Array

RADIAL_KERNELS = ("rbf", "laplacian", "exponential")
KERNEL_NAMES = ("linear", *RADIAL_KERNELS, "poly", "precomputed")

EXPANDED, SKIP_ZEROS, SQUARED, LAPLACIAN, EXPONENTIAL, MINIMA = range(6)
"""Forms of s in 2^−s. The first three are ½‖a − b‖²: from a·b and the norms, the same but skipping
a's zeros, and from the differences. The next are ‖a − b‖₁ and ‖a − b‖₂. `MINIMA` is ‖a − b‖₁ as
Σa + Σb − 2Σmin(a, b), which takes two instructions a column in place of three."""
MAX_EXPANDED_NORM = {np.dtype(np.float32): 1.6e4, np.dtype(np.float64): 1e8}
"""Above this ½‖b‖², a form that is not from the differences loses too much to cancellation: an RBF
value's third digit in float32, and its eighth in float64."""
MAX_COORDINATE = {np.dtype(np.float32): 1e15, np.dtype(np.float64): 1e150}
"""At this scaled coordinate a radial kernel is 0 with every other row, and the square is finite."""
MIN_EXPONENT = -60
"""Values are clamped to at least 2^−60. Smaller ones make denormal products, which are slow."""
FUSED_SUM_LENGTH = 32
"""The most terms that a fused product adds in the working precision, before using float64."""
_LOG2_E = math.log2(math.e)


@dataclass(frozen=True)
class Kernel:
    """A kernel's name, or a function of two blocks of rows, with its resolved parameters."""

    kind: str | Callable[[Array, Array], Array]
    gamma: float = 1.0
    degree: int = 3
    coef0: float = 0.0

    @property
    def scale(self) -> float:
        """The factor on rows that absorbs γ, and makes a radial kernel a power of two."""
        if self.kind == "rbf":
            return math.sqrt(2 * self.gamma * _LOG2_E)
        if self.kind in RADIAL_KERNELS:
            return self.gamma * _LOG2_E
        return math.sqrt(self.gamma) if self.kind == "poly" else 1.0
