"""Compare classifiers on the same folds of several data sets."""

import os
from collections.abc import Iterable, Iterator, Mapping
from numbers import Integral, Real
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.metrics import get_scorer
from sklearn.utils import check_consistent_length, column_or_1d
from sklearn.utils.multiclass import type_of_target

from twinsvm.auto.data.splitters import build_stratified_folds
from twinsvm.auto.data.training_table import read_training_table
from twinsvm.columns.frames import check_table
from twinsvm.experiments.catalogue import resolve_models
from twinsvm.experiments.default_search import find_untuned_parameters
from twinsvm.experiments.journal import Records, compute_fingerprint, open_journal
from twinsvm.experiments.results import Comparison, NoiseComparison
from twinsvm.experiments.trials import Data, Fold, Protocol, Trial, run_trial
from twinsvm.experiments.tuning import Tuned
from twinsvm.runtime.messages import InputError, convert_validation_errors, prefix_errors
from twinsvm.runtime.progress import show_progress_bar
from twinsvm.runtime.task_dispatch import dispatch_tasks

_RULE_DESCRIPTIONS = {
    "auto": ", which may fit an offset on imbalanced classes; the papers' rule is 'distance'",
    "distance": ", the papers' rule",
}


class _PlannedTrial(NamedTuple):
    """A trial, the cell of the table that it belongs to, and its key in the journal."""

    dataset: str
    model: str
    key: str
    trial: Trial


def compare(
    models: Mapping[str, Any] | Iterable[Any],
    datasets: Mapping[str, Any] | Iterable[Any],
    *,
    cv: int = 10,
    repeats: int = 1,
    inner_cv: int = 5,
    nested: bool = True,
    noise: float | Mapping[Any, float] | Iterable[float] = 0.0,
    scoring: Any = "accuracy",
    prepare: str | None = "table",
    random_state: int = 0,
    n_jobs: int | None = None,
    resume: str | os.PathLike[str] | None = None,
    verbose: bool = False,
) -> Comparison | NoiseComparison:
    """Score every model on the same folds of every data set, tuning inside each training fold.

    The default searches and the significance tests are described in docs/compare.md.

    Parameters
    ----------
    models : list, or dict by name
        Each is a name such as "iptsvm" or "svc", a classifier, a pair (classifier, grid), or a
        `Tuned`. A name or a bare classifier gets a default search over those of its parameters
        that are at their defaults: C, γ, our models' further parameters, and any that its class
        lists in `tuning_grid`. `(classifier, {})` is not tuned.
    datasets : list of files, or dict by name
        Each is a file, "example:NAME", a pair (X, y), or a `Data`.
    cv : int, default=10
        The number of stratified folds. Identical rows stay in one fold, unless the columns are so
        coarse that new data would repeat too.
    repeats : int, default=1
        The number of times to shuffle the rows and cross-validate.
    inner_cv : int, default=5
        The folds that tune a model inside each training fold.
    nested : bool, default=True
        False tunes once, on the first repeat's folds, and then scores on those same rows, as many
        papers do. Those scores are optimistic.
    noise : float, dict or list of float, default=0.0
        The fraction of each class's training labels to flip. Test labels are never flipped. A dict
        gives a fraction for each class. A list runs the comparison at each level on the same folds.
    scoring : str or callable, default="accuracy"
        A scikit-learn scorer, for both tuning and testing.
    prepare : "table", "standardise" or None, default="table"
        What is fitted to each training fold first: the preparation of `Prepared`, a
        `StandardScaler`, or nothing.
    random_state : int, default=0
        Seeds the folds and the flips.
    n_jobs : int, default=None
        The number of processes; None is one, and -1 is one for each core. While a Dask client is
        open, its cluster does the work instead.
    resume : path, default=None
        A directory that stores each finished trial. A later call runs only what is new or failed.
    verbose : bool, default=False
        Whether to show a progress bar.

    Returns
    -------
    Comparison or NoiseComparison
        The second if `noise` is a list. A fit that raised an error is listed in its `failures`, and
        the other fits are kept.

    Examples
    --------
    >>> from twinsvm import compare
    >>> result = compare({"twin": ("lstsvm", {"C": [0.1, 1]})}, ["example:iris"], cv=3)
    >>> result.means.shape, len(result.scores)
    ((1, 1), 3)
    """
    counts = {"cv": (cv, 2), "inner_cv": (inner_cv, 2), "repeats": (repeats, 1)}
    for option, (value, minimum) in (counts | {"random_state": (random_state, 0)}).items():
        if not isinstance(value, Integral) or value < minimum:
            raise InputError(f"{option} must be a whole number from {minimum}, not {value!r}.")
    if prepare not in ("table", "standardise", None):
        raise InputError(f"prepare must be 'table', 'standardise' or None, not {prepare!r}.")
    with convert_validation_errors():
        get_scorer(scoring)
    several_levels = isinstance(noise, Iterable) and not isinstance(noise, Mapping | str)
    protocols = [
        Protocol(nested, inner_cv, level, scoring, prepare, int(random_state))
        for level in (_check_noise_levels(noise) if several_levels else [_check_noise_level(noise)])
    ]
    tuned = resolve_models(models)

    notes: list[str] = []
    planned: list[_PlannedTrial] = []
    for name, source in _index_datasets_by_name(datasets).items():
        data = _load_dataset(name, source)
        with prefix_errors(name):
            for protocol in protocols:
                protocol.flip_training_labels(data.y, 0, 0)  # Refuses a rate for an unknown class.
            data, folds, split_notes = _split_dataset(data, cv, repeats, int(random_state))
        notes += [f"{name}: {note}" for note in split_notes]
        for protocol in protocols:
            planned += _plan_trials(name, data, folds, tuned, protocol)
    notes += _describe_untuned_parameters(tuned) + _describe_decision_rules(tuned)

    trial_records = _run_trials(planned, None if resume is None else Path(resume), n_jobs, verbose)
    comparisons = []
    for protocol in protocols:
        rows = [
            {"dataset": plan.dataset, "model": plan.model} | record
            for plan, records in zip(planned, trial_records, strict=True)
            if plan.trial.protocol is protocol
            for record in records
        ]
        comparisons.append(Comparison.from_records(rows, protocol, notes))
    return NoiseComparison.from_comparisons(comparisons) if several_levels else comparisons[0]


def _check_noise_level(noise: Any) -> float | Mapping[Any, float]:
    if isinstance(noise, Mapping):
        return noise
    if not (isinstance(noise, Real) and 0 <= float(noise) <= 1):
        raise InputError(f"A noise level is a fraction between 0 and 1, not {noise!r}.")
    return float(noise)


def _check_noise_levels(noise: Any) -> list[float]:
    """Return the distinct levels of a list, lowest first."""
    levels = [_check_noise_level(level) for level in noise]
    numbers = [level for level in levels if isinstance(level, float)]
    if not levels or numbers != levels:
        raise InputError("A list of noise levels must hold numbers, such as [0, 0.1, 0.2].")
    return sorted(set(numbers))


def _plan_trials(
    dataset: str, data: Data, folds: list[Fold], models: Mapping[str, Tuned], protocol: Protocol
) -> Iterator[_PlannedTrial]:
    """Yield the trials of one data set at one noise level."""
    data_key = compute_fingerprint(data, protocol, protocol.scoring)
    model_keys = {
        name: compute_fingerprint(model.estimator, model.grids) for name, model in models.items()
    }
    for part in [[fold] for fold in folds] if protocol.nested else [folds]:
        part_key = data_key + compute_fingerprint(part)
        for name, model in models.items():
            trial = Trial(data, model, part, protocol)
            yield _PlannedTrial(dataset, name, part_key + model_keys[name], trial)


def _describe_untuned_parameters(models: Mapping[str, Tuned]) -> list[str]:
    """Return notes on the models and the parameters that no search tunes."""
    notes = []
    if as_given := [name for name, model in models.items() if not model.grids]:
        notes.append(f"Not tuned, but used as given: {', '.join(as_given)}.")
    for name, model in models.items():
        if model.grids and (untuned := find_untuned_parameters(model)):
            values = ", ".join(f"{parameter}={value!r}" for parameter, value in untuned.items())
            notes.append(
                f"{name}: these parameters were not tuned: {values}. To tune them, give a grid, "
                "or list their values in the class's tuning_grid."
            )
    return notes


def _describe_decision_rules(models: Mapping[str, Tuned]) -> list[str]:
    """Return a note for each value of `decision`, which lists the twin models that ran with it."""
    names_by_rule: dict[str, list[str]] = {}
    for name, model in models.items():
        for parameter, default in model.estimator.get_params().items():
            if parameter.rpartition("__")[2] == "decision":
                rules = dict.fromkeys(model.get_searched_values(parameter) or [default])
                text = " or ".join(f"decision={r!r}{_RULE_DESCRIPTIONS.get(r, '')}" for r in rules)
                names_by_rule.setdefault(text, []).append(name)
    return [
        f"Decision rule of {', '.join(names)}: {rule}." for rule, names in names_by_rule.items()
    ]


def _index_datasets_by_name(datasets: Any) -> dict[str, Any]:
    if not isinstance(datasets, Mapping):
        sources = [datasets] if isinstance(datasets, str | os.PathLike) else list(datasets)
        if not all(isinstance(source, str | os.PathLike) for source in sources):
            raise InputError('Give arrays a name: datasets={"mine": (X, y)}.')
        datasets = dict(zip(get_dataset_names(sources), sources, strict=True))
    if not datasets:
        raise InputError("There are no data sets to compare on.")
    return {str(name): source for name, source in datasets.items()}


def get_dataset_names(sources: Iterable[Any]) -> list[str]:
    """Name files by their stems, or by their whole paths where two stems are the same."""
    paths = [os.fspath(source) for source in sources]
    if len({Path(path).resolve() for path in paths}) < len(paths):
        raise InputError("A data set is given twice, and would count twice in the tests.")
    stems = [Path(path.removeprefix("example:")).stem for path in paths]
    return [
        stem if stems.count(stem) == 1 else path for stem, path in zip(stems, paths, strict=True)
    ]


def _load_dataset(name: str, source: Any) -> Data:
    if isinstance(source, str | os.PathLike):
        from twinsvm.io.tables import read_labelled_table

        table = read_labelled_table(source)  # Unlike load_labelled, it refuses measurements.
        source = table.X, table.y
    if not isinstance(source, tuple) or not 2 <= len(source) <= len(Data._fields):
        raise InputError(f"{name} must be a file, a pair (X, y) or a Data.")
    X, y, groups, splits = Data(*source)
    X, y = check_table(X), column_or_1d(y)
    check_consistent_length(X, y, groups)
    if pd.isna(y).any() or type_of_target(y) not in ("binary", "multiclass") or len(set(y)) < 2:
        raise InputError(f"{name}: the labels must be two or more classes, with none missing.")
    return Data(X, y, None if groups is None else np.asarray(groups), splits)


def _split_dataset(
    data: Data, cv: int, repeats: int, seed: int
) -> tuple[Data, list[Fold], list[str]]:
    """Return the data with the groups that its folds respect, the folds, and any notes."""
    X, y, groups, splits = data
    notes = []
    if splits is None:
        dependence = read_training_table(X, y, groups=groups).dependence
        groups = dependence.groups
        splits = [build_stratified_folds(y, cv, groups, seed + repeat) for repeat in range(repeats)]
        if groups is not None:
            notes += [finding.text for finding in dependence.findings if finding.topic == "folds"]
        if dependence.times is not None:
            notes.append("labels come in runs over time, so random folds overestimate every score.")
        if unscored := len(y) - sum(len(test) for _, test in splits[0]):
            notes.append(f"rows of classes too small to hold out ({unscored:,}) are not scored.")
    folds = [
        Fold(repeat, fold_index, np.asarray(train), np.asarray(test))
        for repeat, parts in enumerate(splits)
        for fold_index, (train, test) in enumerate(parts)
    ]
    if not folds:
        raise InputError("no row can be held out. Each class needs at least two rows.")
    for _, _, train, test in folds:
        if train.dtype.kind not in "iu" or not len(test) or np.isin(test, train).any():
            raise InputError("a split must be two lists of row indices with no row in both.")
    return Data(X, y, groups), folds, notes


def _run_trials(
    planned: list[_PlannedTrial], directory: Path | None, n_jobs: int | None, verbose: bool
) -> list[Records]:
    """Return each trial's records, from the directory's journal where it has them."""
    with open_journal(directory) as journal:
        trial_records = [journal.get_records(plan.key) or [] for plan in planned]
        unfinished = [index for index, records in enumerate(trial_records) if not records]
        trials = [planned[index].trial for index in unfinished]
        with show_progress_bar(
            "Comparing", len(trials), visible=verbose and bool(trials)
        ) as advance:
            for trial_index, records in dispatch_tasks(run_trial, trials, n_jobs):
                index = unfinished[trial_index]
                trial_records[index] = records
                if not records[0]["error"]:
                    journal.put_records(planned[index].key, records)
                advance(trial_index, 1.0)
    return trial_records
