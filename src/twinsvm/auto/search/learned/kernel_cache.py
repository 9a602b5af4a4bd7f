"""The learned kernels of one search, each learnt from the training rows of one fold."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from twinsvm.auto.search.learned.basis import AdditiveBasis
from twinsvm.auto.search.learned.landmarks import select_landmark_count
from twinsvm.auto.search.learned.likelihood import LearnedKernel, build_kernel, learn_kernel
from twinsvm.auto.search.search_data import SearchData
from twinsvm.runtime.arrays import FloatArray, IntArray
from twinsvm.runtime.resources import Resources

_MAX_FEATURES = 2000
_MIN_MEMORY_BYTES = 2**24
_MAX_BASIS_VALUES = 2**22
# The most additive features, and the most landmarks. A regression makes one pass over them, whereas
# a classifier makes one for each Newton step.
_REGRESSION_LIMITS, _CLASSIFICATION_LIMITS = (1500, 2000), (680, 500)
_MAX_TARGET_COLUMNS = 32
_MANY_ROWS = 3500
# The knots of a feature's ramps, the steps and the batch size: up to _MANY_ROWS rows, and beyond.
_SCHEDULES = (18, 15, 400), (40, 30, 700)
_ROOT_MARGIN = 0.1  # The distance from the square root's origin to the nearest target.


def can_learn_kernel(data: SearchData) -> bool:
    """Return whether the features are dense and few enough, and the budget holds one batch."""
    features = data.columns.features
    is_narrow = not sparse.issparse(features) and features.shape[1] <= _MAX_FEATURES
    return is_narrow and data.memory >= _MIN_MEMORY_BYTES


class SizedKernel(NamedTuple):
    """A kernel, and the number of landmarks that approximate it."""

    kernel: LearnedKernel
    landmark_count: int


class KernelCache:
    """The kernel of each fold. They share one basis, which does not depend on the targets."""

    def __init__(self, data: SearchData) -> None:
        self.data, features = data, data.columns.features
        ramp_count, self._step_count, self._batch_size = _SCHEDULES[data.row_count > _MANY_ROWS]
        rows = data.sample_rows(min(data.row_count, _MAX_BASIS_VALUES // features.shape[1]))
        is_regression = data.task.classes is None
        max_width, max_landmarks = _REGRESSION_LIMITS if is_regression else _CLASSIFICATION_LIMITS
        max_width = min(max_width, int(data.memory**0.5 / 16))
        columns = data.columns.preprocessor.feature_columns
        self.basis = AdditiveBasis.from_rows(features[rows], columns, ramp_count, max_width)
        self.max_landmarks = data.landmark_count or min(max_landmarks, int(data.memory**0.5 / 12))
        self._logarithms: dict[int, FloatArray] = {}
        self._kernels: dict[int, SizedKernel] = {}

    @cached_property
    def regression_targets(self) -> FloatArray:
        """The standardised target, and a square root that shortens its longer tail.

        The root r keeps the sign of that tail, so r·|r| is the target plus a constant.
        """
        y = self.data.targets
        sign = 1 if _compute_skewness(y) >= 0 else -1
        return np.column_stack([y, sign * np.sqrt(sign * y - (sign * y).min() + _ROOT_MARGIN)])

    @cached_property
    def prefers_root(self) -> bool:
        """Whether this is a regression whose target is more skewed than its square root."""
        if self.data.task.classes is not None:
            return False
        plain, root = (abs(_compute_skewness(column)) for column in self.regression_targets.T)
        return root < plain

    def get_fold_kernel(self, fold: int, resources: Resources) -> SizedKernel:
        """Return the kernel of `fold`, which is learnt on first use."""
        if fold not in self._kernels:
            data, train = self.data, self.data.folds[fold][0]
            max_rows = data.memory // (64 * self.basis.tables.shape[1])
            rows = train[: min(self._step_count * self._batch_size, max_rows)]
            X = data.get_fold_features(fold)[rows]
            self._logarithms[fold] = logarithms = learn_kernel(
                self.basis,
                X,
                self._encode_targets(rows),
                data.weights[rows],
                row_count=len(train),
                step_count=self._step_count,
                batch_size=self._batch_size,
                seed=data.seed + fold,
                resources=resources,
            )
            kernel = build_kernel(self.basis, logarithms)
            count = data.landmark_count or select_landmark_count(kernel, X, self.max_landmarks)
            self._kernels[fold] = SizedKernel(kernel, count)
        return self._kernels[fold]

    def _encode_targets(self, rows: IntArray) -> FloatArray:
        """Return the columns whose likelihood is maximised: centred, with a mean variance of 1."""
        data, weights = self.data, self.data.weights[rows]
        if data.task.classes is None:
            targets = self.regression_targets[rows, int(self.prefers_root), None]
        else:
            targets = 1.0 * data.task.encode_targets(data.targets[rows], _MAX_TARGET_COLUMNS)
        targets -= np.average(targets, axis=0, weights=weights)
        return targets / (np.average(targets**2, axis=0, weights=weights).mean() ** 0.5 or 1)

    def average_kernels(self) -> SizedKernel:
        """Return the geometric mean of the folds' parameters, and their largest landmark count."""
        logarithms = [self._logarithms[fold] for fold in sorted(self._kernels)]
        count = max(each.landmark_count for each in self._kernels.values())
        return SizedKernel(build_kernel(self.basis, np.mean(logarithms, axis=0)), count)


def get_kernel_cache(data: SearchData) -> KernelCache:
    """Return the search's cache, which is created on first use."""
    if KernelCache not in data.family_state:
        data.family_state[KernelCache] = KernelCache(data)
    cache: KernelCache = data.family_state[KernelCache]
    return cache


def _compute_skewness(values: FloatArray) -> float:
    centred = values - values.mean()
    return float(np.mean(centred**3) / (np.mean(centred**2) ** 1.5 or 1))
