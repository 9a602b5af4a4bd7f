"""The planner's inputs and outputs, all of which are plain data."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Literal, NamedTuple, Self

from twinsvm.data.dataset import Classes
from twinsvm.kernels.kernel import Kernel
from twinsvm.kernels.profile import KernelProfile
from twinsvm.objectives.plane_problem import PlaneProblem
from twinsvm.solvers.dual.solver import DualSolver
from twinsvm.solvers.empirical.solver import EmpiricalSolver
from twinsvm.solvers.primal.solver import PrimalSolver


class TrainingSettings(NamedTuple):
    """The parameters that all models of a path share, with γ and the seed resolved."""

    kernel: Kernel
    kernel_map: str = "implicit"
    n_landmarks: int | None = None
    precision: str = "auto"
    solver: str = "auto"
    tol: float = 1e-3
    max_iter: int | None = None
    seed: int = 0


class ProblemStatistics(NamedTuple):
    """The size and storage of the training rows, and the number of planes to solve on them."""

    class_sizes: dict[int, int]
    """The number of distinct rows of each class that has planes."""
    column_count: int
    plane_count: int
    model_count: int = 1
    is_pairwise: bool = False
    """Whether each plane involves two of several classes, rather than all the rows."""
    device: Literal["cpu", "cuda", "cluster"] = "cpu"
    is_sparse: bool = False
    dtype: str = "float64"
    values_per_row: float = 0.0
    """The mean number of values that X stores per row."""
    is_merged: bool = True
    """Whether the rows are distinct and sorted by class."""
    has_targets: bool = False
    has_inner_products: bool = False
    """Whether the dataset already holds the rows' inner products."""
    has_radial_rows: bool = False
    """Whether compiled code can evaluate the kernel in float32."""
    weight_norm: float = 1.0
    """An estimate of the norm of the row weights. Multiplied by C, it bounds the norm of θ."""
    scoring_only: bool = False
    """Whether the fit will only be scored, so that a small row count does not select float64."""

    @property
    def row_count(self) -> int:
        """The number of rows in the classes that have planes."""
        return sum(self.class_sizes.values())

    @property
    def max_plane_rows(self) -> int:
        """The maximum number of rows that one plane involves."""
        return sum(sorted(self.class_sizes.values())[-2:]) if self.is_pairwise else self.row_count


class FeatureMap(StrEnum):
    """The definition of φ(x). The methods page describes each."""

    RAW = "raw"
    IMPLICIT = "implicit"
    EMPIRICAL = "empirical"
    NYSTROEM = "Nyström"
    REDUCED = "reduced"

    @property
    def is_exact_kernel(self) -> bool:
        """Whether every training row is in the basis."""
        return self in (FeatureMap.IMPLICIT, FeatureMap.EMPIRICAL)

    @property
    def uses_landmarks(self) -> bool:
        """Whether the basis is a set of landmarks."""
        return self in (FeatureMap.NYSTROEM, FeatureMap.REDUCED)


@dataclass(frozen=True, kw_only=True)
class _MemoryConfig:
    """The memory that a solver uses on one subproblem."""

    required_bytes: float
    """The minimum for a solve."""
    cache_bytes: float = 0.0
    """Additional memory for speed: a matrix, cached rows, features or a factorisation."""
    max_concurrent_planes: int | None = None

    def limit_cache(self, max_bytes: float) -> Self:
        """Return the configuration with its cache reduced to `max_bytes`, which is less."""
        return replace(self, cache_bytes=max_bytes)


@dataclass(frozen=True, kw_only=True)
class DualConfig(_MemoryConfig, DualSolver):
    """A dual solver, and how its matrix of inner products is stored."""

    stores_matrix: bool = False
    """Whether the whole matrix is computed before solving."""
    row_cache_bytes: int = 0
    """The size of each plane's cache of kernel rows, if the matrix is not stored."""

    def limit_cache(self, max_bytes: float) -> Self:
        """Reduce the row caches of two concurrent planes. A stored matrix cannot be reduced."""
        if self.stores_matrix:
            return self
        row_cache_bytes = min(self.row_cache_bytes, int(max_bytes / 2))
        return replace(self, cache_bytes=max_bytes, row_cache_bytes=row_cache_bytes)


@dataclass(frozen=True, kw_only=True)
class PrimalConfig(_MemoryConfig, PrimalSolver):
    """A primal solver, and how its features are stored."""

    cached_fraction: float = 1.0
    """The fraction of the blocks whose features are cached."""
    whitens_rows: bool = False
    """Whether to cache Nyström features, rather than their kernel values."""
    serialises_solves: bool = False
    """Whether a solve is mostly small NumPy calls, which are faster under one lock."""

    def limit_cache(self, max_bytes: float) -> Self:
        """Cache the features of proportionally fewer blocks."""
        return replace(self, cache_bytes=max_bytes, cached_fraction=max_bytes / self.cache_bytes)


@dataclass(frozen=True, kw_only=True)
class EmpiricalConfig(_MemoryConfig, EmpiricalSolver):
    """A solver for smooth planes on the empirical map, and how its kernel values are cached."""

    uses_16_bits: bool = False
    """Whether the cached kernel values are rounded to 16 bits."""


@dataclass(frozen=True, kw_only=True)
class DualBatchConfig(DualConfig):
    """Pair descent on a stored matrix, for the paths of several planes in one compiled call."""

    batch_size: int


@dataclass(frozen=True, kw_only=True)
class PrimalBatchConfig(PrimalConfig):
    """Proximal Newton on raw features, for the paths of several planes in one compiled call."""

    batch_size: int


@dataclass(frozen=True, kw_only=True)
class EmpiricalBatchConfig(EmpiricalConfig):
    """Active-set Newton on a stored matrix, for several planes in one compiled call."""

    batch_size: int


type SolverConfig = DualConfig | PrimalConfig | EmpiricalConfig
type MatrixSource = Literal["computed", "class squares", "class blocks", "inner products"]
"""The source of a stored kernel matrix.

It is computed directly; or each class's diagonal block is computed once for all its pairs, and is
copied into a pair's matrix, or with "class blocks" is read in place by compiled code; or it is
derived from the inner products that the dataset holds for every γ.
"""


@dataclass(frozen=True)
class Plan:
    """Every decision that is made before a fit starts.

    A subproblem is the rows of some classes, prepared once for all the planes among them. A plane
    is solved in the subproblem that consists of its two classes' blocks. So one block gives one
    subproblem, and a block per class gives one subproblem per pair.
    """

    feature_map: FeatureMap
    precision: str
    """The dtype of the kernel values, or of the raw features."""
    tol: float
    class_blocks: list[Classes]
    configs: dict[int, SolverConfig]
    """By the number of rows in a subproblem."""
    matrix_source: MatrixSource
    max_concurrent_subproblems: int
    working_set_bytes: float


type Planner = Callable[
    [ProblemStatistics, KernelProfile, PlaneProblem, TrainingSettings, float], Plan
]


def needs_class_means(problem: PlaneProblem, configs: Iterable[SolverConfig]) -> bool:
    """Return whether to precompute each row's mean kernel value with each class."""
    return problem.uses_class_means and any(
        isinstance(config, DualConfig) and not config.stores_matrix for config in configs
    )
