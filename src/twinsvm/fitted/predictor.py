"""A fitted model as plain data, independent of the estimator that trained it."""

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from functools import partial
from types import ModuleType

import numpy as np

from twinsvm.fitted.checks import check_field
from twinsvm.fitted.heads import OutputHead, RuleHead
from twinsvm.fitted.local import LocalMember
from twinsvm.fitted.member import Member
from twinsvm.kernels.evaluator import MIN_COMPILED_ROWS
from twinsvm.runtime.arrays import (
    Array,
    FloatArray,
    get_device_namespace,
    get_namespace,
    is_dask,
    is_on_gpu,
    move_to_device,
)
from twinsvm.runtime.messages import InputError
from twinsvm.runtime.resources import SERIAL, Resources, open_resources

_MIN_THREADED_COST_NS = 1e6  # Starting the threads takes a fifth of this.
_MIN_PINNED_COST_NS = 1e4  # BLAS does less work than this on one thread in any case.


def _open_prediction_resources(
    X: Array, cost_ns: float, xp: ModuleType, n_jobs: int | None, memory: int | str | None
) -> AbstractContextManager[Resources]:
    """Start threads, or only pin BLAS, or do neither, as work of `cost_ns` on X repays."""
    if cost_ns > _MIN_THREADED_COST_NS:
        return open_resources(n_jobs if xp is np else 1, memory)
    is_small = cost_ns <= _MIN_PINNED_COST_NS or X.shape[0] < MIN_COMPILED_ROWS
    return nullcontext(SERIAL) if is_small else open_resources(1, memory)


@dataclass(frozen=True)
class Predictor:
    """Members, and the head that converts their values to scores. A plain model has one member."""

    classes: Array
    feature_count: int
    members: tuple[Member | LocalMember, ...]
    head: OutputHead = field(default_factory=RuleHead)

    def check(self) -> None:
        """Raise ValueError unless the fields are consistent."""
        classes = self.classes
        is_vector = isinstance(classes, np.ndarray) and classes.ndim == 1
        has_labels = is_vector and all(np.ndim(c) == 0 and c is not None for c in classes)
        check_field(has_labels, "Predictor.classes", "a vector of labels")
        check_field(self.members, "Predictor.members", "at least one member")
        is_regression = self.members[0].rule.is_regression
        check_field(len(classes) > 1 or is_regression, "Predictor.classes", "at least two")
        for member in self.members:
            member.check(self.feature_count, len(classes))
        self.head.check([member.rule for member in self.members])

    def evaluate_member(
        self,
        X: Array,
        postprocess: Callable[[Array], Array],
        member_index: int = 0,
        n_jobs: int | None = None,
        device: str = "cpu",
        memory: int | str | None = None,
    ) -> Array:
        """Return postprocess(f(X)) for one member's planes f, as the same kind of array as X."""
        if is_dask(X):
            evaluate_block = partial(self._evaluate_dask_block, postprocess, member_index)
            sample = evaluate_block(np.zeros((1, X.shape[1])))
            X = X.rechunk({1: -1})
            chunks = (X.chunks[0], *((size,) for size in sample.shape[1:]))
            drop_axis = [1] if sample.ndim == 1 else []
            return X.map_blocks(evaluate_block, chunks=chunks, drop_axis=drop_axis, meta=sample[:0])
        expansion = self.members[member_index].expansion
        xp = get_namespace(X) if is_on_gpu(X) else get_device_namespace(device)
        cost_ns = expansion.estimate_cost_ns(X.shape[0])
        with _open_prediction_resources(X, cost_ns, xp, n_jobs, memory) as resources:
            result = expansion.evaluate(X, resources, xp, postprocess)
        return move_to_device(result, get_namespace(X))

    def _evaluate_dask_block(
        self, postprocess: Callable[[Array], Array], member_index: int, X: Array
    ) -> Array:
        if not np.isfinite(X).all():
            raise InputError("Input X contains NaN or infinity.")
        return self.evaluate_member(X, postprocess, member_index, n_jobs=1)

    def predict_scores(
        self,
        X: Array,
        n_jobs: int | None = None,
        device: str = "cpu",
        memory: int | str | None = None,
    ) -> FloatArray:
        """Return the head's scores for features X, which are in main memory."""
        xp, scores = get_device_namespace(device), []
        cost_ns = max(member.expansion.estimate_cost_ns(X.shape[0]) for member in self.members)
        with _open_prediction_resources(X, cost_ns, xp, n_jobs, memory) as resources:
            for index, member in enumerate(self.members):
                transform = partial(self.head.transform_values, index, member.rule)
                scores.append(member.expansion.evaluate(X, resources, xp, transform))
        return self.head.combine_scores(scores)

    def combine_values(self, member_values: Iterable[Array]) -> FloatArray:
        """Return the head's scores, from the values of each member's planes."""
        pairs = enumerate(zip(self.members, member_values, strict=True))
        return self.head.combine_scores(
            [self.head.transform_values(i, member.rule, values) for i, (member, values) in pairs]
        )
