"""The unit of work of a comparison: tune one model on some rows, then score it on some splits."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np
from sklearn.metrics import check_scoring
from sklearn.preprocessing import StandardScaler
from sklearn.utils.validation import has_fit_parameter

from twinsvm.auto.data.splitters import Split, build_stratified_folds
from twinsvm.auto.data.training_table import read_training_table
from twinsvm.columns.frames import TableLike, take_rows
from twinsvm.datasets import flip_labels
from twinsvm.experiments.journal import Records
from twinsvm.experiments.tuning import Tuned
from twinsvm.runtime.arrays import Array, IntArray
from twinsvm.runtime.blas import pin_blas_threads
from twinsvm.runtime.memory import get_memory_budget
from twinsvm.runtime.messages import InputError

PERCENT_METRICS = ("accuracy", "balanced_accuracy")


class Data(NamedTuple):
    """A data set for `compare`, with groups or folds of its own.

    Parameters
    ----------
    X, y : array-like
        The rows and their labels.
    groups : array-like of shape (n_samples,), default=None
        Rows of one group stay in one fold.
    splits : list of lists, default=None
        Replaces the folds. It is a list of repeats, each a list of (train, test) row indices.

    Examples
    --------
    >>> from twinsvm.experiments.trials import Data
    >>> Data([[0], [1], [2], [3]], [0, 1, 0, 1], splits=[[([0, 1], [2, 3])]]).groups is None
    True
    """

    X: Any
    y: Any
    groups: Any = None
    splits: Sequence[Sequence[Split]] | None = None


class Fold(NamedTuple):
    """One split, and its index among the repeats."""

    repeat: int
    fold_index: int
    train: IntArray
    test: IntArray


@dataclass(frozen=True)
class Protocol:
    """The settings of `compare` that every trial shares."""

    nested: bool
    inner_cv: int
    noise: float | Mapping[Any, float]
    scoring: Any
    prepare: str | None
    seed: int

    @property
    def in_percent(self) -> bool:
        """Whether scores are shown in per cent, as accuracies are."""
        return self.scoring in PERCENT_METRICS

    @property
    def score_title(self) -> str:
        """The heading of a table or an axis of test scores."""
        metric = self.scoring if isinstance(self.scoring, str) else "score"
        return f"Test {metric}, %" if self.in_percent else f"Test {metric}"

    def flip_training_labels(self, y: Array, repeat: int, fold_index: int) -> Array:
        """Return the labels as every model sees them on one fold."""
        if not self.noise:
            return y
        seed = np.random.SeedSequence([self.seed, repeat, fold_index]).generate_state(1)[0]
        return flip_labels(y, self.noise, int(seed))


@dataclass(frozen=True)
class Trial:
    """A nested trial has one fold and tunes inside its training rows; any other has every fold."""

    data: Data
    model: Tuned
    folds: Sequence[Fold]
    protocol: Protocol


def run_trial(trial: Trial) -> Records:
    """Return a record for each fold. An error is returned in the records, not raised."""
    with warnings.catch_warnings(record=True) as caught, pin_blas_threads():
        warnings.simplefilter("default")
        try:
            records = _run_nested_trial(trial) if trial.protocol.nested else _run_flat_trial(trial)
        except Exception as error:
            records = [{"error": f"{type(error).__name__}: {error}"} for _ in trial.folds]
    warning = ", ".join(sorted({entry.category.__name__ for entry in caught}))
    return [
        {"repeat": repeat, "fold": fold_index, "train_rows": len(train), "test_rows": len(test)}
        | {"warning": warning, "error": ""}
        | record
        for (repeat, fold_index, train, test), record in zip(trial.folds, records, strict=True)
    ]


def _run_nested_trial(trial: Trial) -> Records:
    (X, y, groups, _), protocol = trial.data, trial.protocol
    repeat, fold_index, train, test = trial.folds[0]
    labels = protocol.flip_training_labels(y[train], repeat, fold_index)
    groups = None if groups is None else groups[train]
    X_train, X_test = _preprocess_rows(
        protocol.prepare, Data(take_rows(X, train), labels, groups), take_rows(X, test)
    )
    inner = build_stratified_folds(labels, protocol.inner_cv, groups, protocol.seed)
    best, tuning = _tune_model(trial, X_train, labels, inner)
    return [
        tuning | _score_model(trial, best, Data(X_train, labels, groups), Data(X_test, y[test]))
    ]


def _run_flat_trial(trial: Trial) -> Records:
    (X, y, groups, _), protocol = trial.data, trial.protocol
    labels = protocol.flip_training_labels(y, 0, 0)
    (X,) = _preprocess_rows(protocol.prepare, Data(X, labels, groups))
    first = [(fold.train, fold.test) for fold in trial.folds if fold.repeat == 0]
    best, tuning = _tune_model(trial, X, labels, first)
    records = []
    for _, _, train, test in trial.folds:
        training = Data(
            take_rows(X, train), labels[train], None if groups is None else groups[train]
        )
        records.append(
            tuning | _score_model(trial, best, training, Data(take_rows(X, test), y[test]))
        )
    return records


def _preprocess_rows(method: str | None, training: Data, *others: TableLike) -> list[TableLike]:
    """Return the features of the rows that the preprocessor is fitted on, then of any others."""
    if method is None:
        return [training.X, *others]
    if method == "table":
        table = read_training_table(training.X, training.y, groups=training.groups)
        columns = table.fit_preprocessor(get_memory_budget())
        return [columns.features, *map(columns.preprocessor.transform, others)]
    scaler = StandardScaler().fit(training.X)
    return [scaler.transform(X) for X in (training.X, *others)]


def _tune_model(trial: Trial, X: Any, y: Array, folds: list[Split]) -> tuple[Any, dict[str, Any]]:
    if not trial.model.grids:
        return {}, {"parameters": {}, "tuning_score": np.nan, "tuning_seconds": 0.0}
    start = perf_counter()
    best, score = trial.model.search_grids(X, y, folds, trial.protocol.scoring)
    plain = {name: _convert_to_json(value) for name, value in best.items()}
    seconds = perf_counter() - start
    return best, {"parameters": plain, "tuning_score": score, "tuning_seconds": seconds}


def _convert_to_json(value: Any) -> Any:
    value = value.item() if isinstance(value, np.generic) else value
    return value if isinstance(value, str | int | float | None) else repr(value)


def _score_model(
    trial: Trial, best: Mapping[str, Any], train: Data, test: Data
) -> dict[str, float]:
    model = trial.model.build_estimator(best)
    grouped = has_fit_parameter(model, "groups")
    start = perf_counter()
    model.fit(train.X, train.y, **({"groups": train.groups} if grouped else {}))
    seconds, scorer = perf_counter() - start, check_scoring(model, trial.protocol.scoring)
    score = float(scorer(model, test.X, test.y))
    if not np.isfinite(score):
        raise InputError(f"The score is {score} on a test fold of {len(test.y)} rows.")
    train_score = float(scorer(model, train.X, train.y))
    return {"score": score, "train_score": train_score, "fit_seconds": seconds}
