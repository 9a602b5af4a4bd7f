"""Every use of scikit-learn's private API by `PathSearchCV`.

`GridSearchCV` has no public way to accept fits that were made elsewhere, and its loop costs more
per candidate than a small fit. So the fast path calls the helpers that `GridSearchCV.fit` calls for
routing, scoring and error handling. They are resolved at call time. If a release moves one or
changes its signature, `find_changed_helpers` names it and `GridSearchCV` runs the search.
"""

import pkgutil
from collections.abc import Callable, Mapping
from functools import cache
from inspect import signature
from typing import Any, NamedTuple, NotRequired, TypedDict

from sklearn.base import BaseEstimator, clone
from sklearn.model_selection import GridSearchCV

from twinsvm.runtime.arrays import Array, IntArray

type Scores = float | dict[str, float]
type Scorer = Callable[..., Scores]
type Metadata = dict[str, Any]
"""Arguments of `fit` or of a scorer, such as `sample_weight`, by name."""
type Candidate = dict[str, Any]
"""One point of the parameter grid."""

_SEARCH = "sklearn.model_selection:GridSearchCV."
_VALIDATION = "sklearn.model_selection._validation:"
_CHECK_METHOD_PARAMS = "sklearn.utils.validation:_check_method_params"
_LEADING_PARAMETERS = {
    _SEARCH + "_validate_params": "self",
    _SEARCH + "_get_scorers": "self",
    _SEARCH + "_get_routed_params_for_fit": "self params",
    _SEARCH + "_check_refit_for_multimetric": "self scores",
    _SEARCH + "_format_results": "self candidate_params n_splits out",
    _SEARCH + "_select_best_index": "refit refit_metric results",
    _VALIDATION + "_score": "estimator X_test y_test scorer score_params error_score",
    _VALIDATION + "_fit_and_score": "estimator X y scorer train test verbose parameters fit_params",
    _VALIDATION + "_warn_or_raise_about_fit_failures": "results error_score",
    _VALIDATION + "_insert_error_scores": "results error_score",
    _CHECK_METHOD_PARAMS: "X params indices",
}

_resolve_helper = cache(pkgutil.resolve_name)


class SplitResult(TypedDict):
    """The result of one candidate on one split, in scikit-learn's format."""

    fit_error: str | None
    test_scores: Scores
    train_scores: NotRequired[Scores]
    fit_time: float
    score_time: float


class RoutedMetadata(NamedTuple):
    """The metadata of a search, by the method that receives it."""

    fit: Metadata
    score: Metadata
    split: Metadata


@cache
def find_changed_helpers() -> list[str]:
    """Return the private helpers that are missing or whose leading parameters have changed."""
    changed = []
    for name, parameters in _LEADING_PARAMETERS.items():
        expected = parameters.split()
        try:
            actual = list(signature(pkgutil.resolve_name(name)).parameters)
        except ImportError, AttributeError:
            actual = []
        if actual[: len(expected)] != expected:
            changed.append(name)
    return changed


def build_scorer(search: GridSearchCV) -> Scorer:
    """Validate the search's parameters, and return its scorer."""
    search._validate_params()
    return search._get_scorers()[0]


def has_callbacks(estimator: object) -> bool:
    """Return whether `set_callbacks` has registered callbacks on the estimator."""
    return bool(getattr(estimator, "_skl_callbacks", None))


def route_metadata(search: GridSearchCV, X: Array, metadata: Metadata) -> RoutedMetadata:
    """Route the arguments of the search's `fit`, whether or not metadata routing is enabled."""
    routed = search._get_routed_params_for_fit(select_metadata(X, metadata, None))
    return RoutedMetadata(
        dict(routed.estimator.fit), dict(routed.scorer.score), routed.splitter.split
    )


def select_metadata(X: Array, metadata: Metadata, row_indices: IntArray | None) -> Metadata:
    """Select `row_indices` of each argument that has one value per row of X."""
    return _resolve_helper(_CHECK_METHOD_PARAMS)(X, params=metadata, indices=row_indices)


def unwrap_scorer(scorer: Scorer) -> Scorer | dict[str, Scorer]:
    """Return the value of `scorer_`: the scorer, or for several metrics a dict of scorers."""
    return getattr(scorer, "_scorers", scorer)


def get_response_methods(scorer: Scorer, estimator: BaseEstimator) -> set[str | None]:
    """Return the names of the estimator's methods that the scorer calls; None if unknown."""
    if isinstance(scorers := unwrap_scorer(scorer), dict):
        return set().union(*(get_response_methods(each, estimator) for each in scorers.values()))
    methods = getattr(scorer, "_response_method", ())
    names = [methods] if isinstance(methods, str) else methods
    return {next((name for name in names if hasattr(estimator, name)), None)}


def score_estimator(
    estimator: BaseEstimator,
    X: Array,
    y: Array,
    scorer: Scorer,
    metadata: Metadata,
    error_score: float | str,
) -> Scores:
    """Score a fitted estimator. A metric that fails warns and gives `error_score`, or raises."""
    return _resolve_helper(_VALIDATION + "_score")(estimator, X, y, scorer, metadata, error_score)


def fit_and_score(
    search: GridSearchCV,
    candidate: Candidate,
    data: tuple[Array, Array],
    split: tuple[IntArray, IntArray],
    scorer: Scorer,
    metadata: RoutedMetadata,
) -> SplitResult:
    """Evaluate one candidate on one split, exactly as `GridSearchCV` does."""
    return _resolve_helper(_VALIDATION + "_fit_and_score")(
        clone(search.estimator),
        *data,
        scorer=scorer,
        train=split[0],
        test=split[1],
        verbose=0,
        parameters=candidate,
        fit_params=metadata.fit,
        score_params=metadata.score,
        return_train_score=search.return_train_score,
        return_times=True,
        error_score=search.error_score,
    )


def build_cv_results(
    search: GridSearchCV, candidates: list[Candidate], results: list[SplitResult]
) -> dict[str, Any]:
    """Return `cv_results_`, from results that are ordered by candidate and then by split.

    It warns if some fits failed, and raises if all did.
    """
    _resolve_helper(_VALIDATION + "_warn_or_raise_about_fit_failures")(results, search.error_score)
    if callable(search.scoring):
        _resolve_helper(_VALIDATION + "_insert_error_scores")(results, search.error_score)
        if isinstance(results[0]["test_scores"], dict):
            search._check_refit_for_multimetric(results[0]["test_scores"])
    return search._format_results(candidates, len(results) // len(candidates), results)


def select_best_index(search: GridSearchCV, metric: str, cv_results: Mapping[str, Any]) -> int:
    """Return the index of the best candidate, or of the one that a callable `refit` selects."""
    return search._select_best_index(search.refit, metric, cv_results)
