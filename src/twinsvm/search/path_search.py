"""Grid search that shares work between the candidates."""

import time
from contextlib import suppress
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn import get_config
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.model_selection import GridSearchCV, ParameterGrid, check_cv
from sklearn.utils import Tags, get_tags, indexable
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import type_of_target

from twinsvm.columns.labels import has_spelling_variants
from twinsvm.runtime.arrays import Array, to_host
from twinsvm.search import sklearn_private
from twinsvm.search.candidates import (
    CandidateGroup,
    UnsupportedSearchError,
    check_fit_arguments,
    check_input_type,
    group_candidates,
)
from twinsvm.search.fast_path import run_fast_path
from twinsvm.search.folds import Split
from twinsvm.search.scoring import ScoringMode, SearchInputs
from twinsvm.search.sklearn_private import Candidate, Metadata, Scorer


class PathSearchCV(GridSearchCV):
    """`GridSearchCV`, made faster for this package's models by sharing work between candidates.

    In each fold it fits a pipeline's earlier steps once, computes a kernel once for each γ,
    warm-starts each C from the solution at the previous C, and predicts for all of those in one
    pass. It accepts any estimator: `GridSearchCV` itself runs any search that this fast path is not
    known to run exactly. See docs/path-search.md.

    Parameters
    ----------
    estimator : estimator
        For the fast path, one of this package's models, alone or at the end of a `Pipeline`.
    param_grid : dict or list of dicts
        The values to try for each parameter.
    scoring, refit, cv, error_score, return_train_score, pre_dispatch
        As in `GridSearchCV`.
    n_jobs : int, default=None
        On the fast path, the number of threads: by default one for each core. While a Dask client
        is open, its cluster does the work. Off the fast path, as in `GridSearchCV`.
    verbose : int, default=0
        On the fast path, any value above 0 shows a progress bar.

    Attributes
    ----------
    fallback_reason_ : str or None
        Why `GridSearchCV` ran the search, or None if the fast path did.
    cv_results_ : dict of arrays
        As in `GridSearchCV`. Candidates that were fitted together share their fit time evenly.
    best_estimator_, best_score_, best_params_, best_index_, scorer_, n_splits_, refit_time_
        As in `GridSearchCV`.
    multimetric_, classes_, n_features_in_, feature_names_in_
        As in `GridSearchCV`.

    Notes
    -----
    Each fit is solved to the model's `tol`, but from a warm start and usually in float32, so the
    prediction for a row on the decision boundary can differ from that of a separate fit.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from twinsvm import IPTSVM, PathSearchCV
    >>> search = PathSearchCV(IPTSVM(), {"C": [0.1, 1, 10], "gamma": [0.1, 1]})
    >>> bool(search.fit(*load_iris(return_X_y=True)).best_score_ > 0.95)
    True
    >>> print(search.fallback_reason_)
    None
    """

    def fit(self, X: Array, y: ArrayLike | None = None, **params: Any) -> Self:
        """Score every candidate on every fold, then fit the best on all rows.

        Parameters
        ----------
        X : array-like, sparse matrix, CuPy or Dask array of shape (n_samples, n_features)
            The rows, as the estimator takes them.
        y : array-like of shape (n_samples,)
            Their classes, or for a regressor the numbers to predict.
        **params
            Metadata such as `sample_weight` and `groups`, which reaches the estimator, the scorer
            and the splitter as it does in `GridSearchCV`.

        Returns
        -------
        self
            The fitted search.
        """
        # scikit-learn's splitters and metrics cannot read arrays that are on a GPU.
        y, params = to_host(y), {name: to_host(value) for name, value in params.items()}
        try:
            candidates, groups, inputs = self._prepare_fast_path(X, y, params)
        except UnsupportedSearchError as error:
            fallback_reason = str(error)
        else:
            self._search_candidates(candidates, groups, inputs)
            self.fallback_reason_: str | None = None
            return self
        super().fit(X, y, **params)
        self.fallback_reason_ = fallback_reason
        return self

    def _prepare_fast_path(
        self, X: Array, y: Array, params: Metadata
    ) -> tuple[list[Candidate], list[CandidateGroup], SearchInputs]:
        """Return the fast path's inputs, or raise UnsupportedSearchError before any fit."""
        if changed := sklearn_private.find_changed_helpers():
            raise UnsupportedSearchError(f"scikit-learn has changed {', '.join(changed)}.")
        scorer = sklearn_private.build_scorer(self)
        if sklearn_private.has_callbacks(self):
            raise UnsupportedSearchError("The search has callbacks.")
        check_input_type(X)
        candidates = list(ParameterGrid(self.param_grid))
        groups = group_candidates(self.estimator, candidates)
        if not groups:
            raise UnsupportedSearchError("No candidate has valid parameters.")
        X, y = indexable(X, y)
        metadata = sklearn_private.route_metadata(self, X, params)
        check_fit_arguments(groups, metadata.fit)
        inputs = SearchInputs(
            X,
            y,
            metadata,
            scorer,
            self._choose_scoring_mode(scorer, groups, y, metadata.score),
            self.error_score,
            self.return_train_score,
            get_config(),
        )
        return candidates, groups, inputs

    def _choose_scoring_mode(
        self, scorer: Scorer, groups: list[CandidateGroup], y: Array, metadata: Metadata
    ) -> ScoringMode:
        """Return the cheapest scoring mode that gives the scorer's own result."""
        models = [group.models[0] for group in groups]
        # With metadata routing, a pipeline's `score` does routing of its own, which can fail.
        is_routed = groups[0].pipeline is not None and get_config()["enable_metadata_routing"]
        uses_score_method = self.scoring is None and not is_routed
        are_regressors = list(map(is_regressor, models))
        if uses_score_method and all(are_regressors):
            return ScoringMode.PREDICTIONS
        uses_accuracy = uses_score_method or self.scoring == "accuracy"
        if uses_accuracy and not any(are_regressors) and _is_accuracy_defined(y, metadata):
            return ScoringMode.ACCURACY
        methods = set().union(*(sklearn_private.get_response_methods(scorer, m) for m in models))
        if methods <= {"predict", "decision_function"}:
            return ScoringMode.PREDICTIONS
        return ScoringMode.ESTIMATOR

    def _list_splits(self, inputs: SearchInputs) -> list[Split]:
        """Return the splits. Invalid ones raise a plain ValueError, as in `GridSearchCV`."""
        X, y, metadata = inputs.X, inputs.y, inputs.metadata.split
        with np.errstate(invalid="ignore"):  # An infinite label raises without a warning.
            splitter = check_cv(self.cv, y, classifier=is_classifier(self.estimator))
        expected_count = splitter.get_n_splits(X, y, **metadata)
        splits = [
            (np.asarray(train), np.asarray(test))
            for train, test in splitter.split(X, y, **metadata)
        ]
        if len(splits) != expected_count:
            raise ValueError(
                f"cv.split gave {len(splits)} splits, but cv.get_n_splits gave {expected_count}."
            )
        if not splits:
            raise ValueError("No fits were performed, because cv gave no splits.")
        return splits

    def _search_candidates(
        self, candidates: list[Candidate], groups: list[CandidateGroup], inputs: SearchInputs
    ) -> None:
        """Score the candidates, and set the attributes that `GridSearchCV.fit` sets."""
        data, scorer, metadata = (inputs.X, inputs.y), inputs.scorer, inputs.metadata
        splits = self._list_splits(inputs)
        completed = run_fast_path(inputs, groups, splits, self.n_jobs, verbose=bool(self.verbose))
        results = [
            completed.get((candidate_index, split_index))
            or sklearn_private.fit_and_score(self, candidate, data, split, scorer, metadata)
            for candidate_index, candidate in enumerate(candidates)
            for split_index, split in enumerate(splits)
        ]
        self.cv_results_ = sklearn_private.build_cv_results(self, candidates, results)
        self.n_splits_ = len(splits)
        self.scorer_ = sklearn_private.unwrap_scorer(scorer)
        self.multimetric_ = isinstance(results[0]["test_scores"], dict)
        if self.refit or not self.multimetric_:
            metric = self.refit if self.multimetric_ else "score"
            self.best_index_ = sklearn_private.select_best_index(self, metric, self.cv_results_)
            self.best_params_ = candidates[self.best_index_]
            if not callable(self.refit):
                self.best_score_ = self.cv_results_[f"mean_test_{metric}"][self.best_index_]
        if self.refit:
            self._refit_best_candidate(*data, metadata.fit)

    def _refit_best_candidate(self, X: Array, y: Array, metadata: Metadata) -> None:
        estimator = clone(self.estimator).set_params(**clone(self.best_params_, safe=False))
        start = time.perf_counter()
        self.best_estimator_ = estimator.fit(X, y, **metadata)
        self.refit_time_ = time.perf_counter() - start
        if hasattr(estimator, "feature_names_in_"):
            self.feature_names_in_ = estimator.feature_names_in_

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags = get_tags(self.estimator).transformer_tags
        return tags

    @available_if(lambda self: hasattr(self.estimator, "transform"))
    def fit_transform(self, X: Array, y: ArrayLike | None = None, **params: Any) -> Array:
        """Search, then return the best estimator's transform of the same rows.

        Parameters
        ----------
        X, y, **params
            As in `fit`.

        Returns
        -------
        array of shape (n_samples, n_features_out)
            What `best_estimator_.transform(X)` returns.
        """
        return self.fit(X, y, **params).transform(X)


def _is_accuracy_defined(y: Array, metadata: Metadata) -> bool:
    """Return whether accuracy is an equality test of these labels, on any subset of the rows."""
    with suppress(TypeError, ValueError), np.errstate(invalid="ignore"):
        weight = metadata.get("sample_weight")
        has_valid_weights = weight is None or (
            np.shape(weight) == np.shape(y) and np.isfinite(weight).all()
        )
        has_class_labels = np.ndim(y) == 1 and type_of_target(y) in ("binary", "multiclass")
        if has_valid_weights and has_class_labels and metadata.keys() <= {"sample_weight"}:
            # `score` maps a spelling that a fold's training rows lack to the equivalent class.
            return not has_spelling_variants(np.unique(y).tolist())
    return False
