"""The part of an automatic estimator that is the same for every learning task."""

from collections.abc import Iterable
from dataclasses import fields
from numbers import Integral
from typing import TYPE_CHECKING, Any, Self

import pandas as pd
from sklearn.model_selection import BaseCrossValidator, PredefinedSplit

from twinsvm.auto.data.splitters import Split
from twinsvm.auto.estimators.base import PredictionBatch, TableEstimator
from twinsvm.auto.search.options import SearchOptions
from twinsvm.fitted.checks import check_field
from twinsvm.fitted.predictor import Predictor
from twinsvm.models.parameters import NONE, POSITIVE, Constraint, allow_integers_from
from twinsvm.runtime.arrays import Array, FloatArray
from twinsvm.runtime.formatting import format_count

if TYPE_CHECKING:
    from twinsvm.auto.data.training_table import TrainingTable
    from twinsvm.auto.tasks.base import AnyTask
    from twinsvm.columns.findings import Finding

_SPLITTER = Constraint(
    "a scikit-learn splitter",
    lambda cv: not isinstance(cv, str) and (hasattr(cv, "split") or isinstance(cv, Iterable)),
)
SEARCH_CONSTRAINTS = {
    "time_limit": NONE | POSITIVE,
    "cv": allow_integers_from(2) | _SPLITTER,
    "column_kinds": NONE | Constraint("a dict", lambda value: isinstance(value, dict)),
}
_PARAMETERS_DOC = """\
time_limit : float, default=None
    Seconds for the whole fit. The preprocessing and one small fit always finish, and `notes_`
    says what was stopped early. None sets no limit.
cv : int, scikit-learn splitter or iterable of splits, default=5
    The folds of the search. With a number, they respect any time order, shared ids and
    duplicate rows that are detected in the table. A splitter is used as it is. A large table
    uses only as many of the folds as give enough held-out rows.
column_kinds : dict, default=None
    From a column's name or index to "number", "date", "time", "category", "text", "tags",
    "vector" or "unused". The kinds of the other columns are inferred from their values.
n_landmarks : int, default=None
    With a number, each member is built on at most that many cluster centres. The model is then
    small, predicts fast and holds no training row, at some loss of accuracy. None lets the
    search keep training rows.
random_state : int, RandomState or None, default=0
    Seeds the folds and the samples. Without a `time_limit`, an int gives the same model every
    time."""


class AutomaticEstimator(TableEstimator):
    """An estimator whose `fit` calls `run_search`. It has the parameters of `SearchOptions`."""

    runs_search = True

    cv: int | BaseCrossValidator | Iterable[Split]
    n_jobs: int | None
    memory: int | str | None
    device: str
    predictor_: Predictor
    trials_: list[dict[str, Any]]

    def __init_subclass__(cls, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        cls.__doc__ = cls.__doc__ and cls.__doc__.replace("$search_parameters", _PARAMETERS_DOC)

    def _build_task(self, table: TrainingTable) -> AnyTask:
        raise NotImplementedError

    def _build_search_options(self, start_time: float) -> SearchOptions:
        names = {field.name for field in fields(SearchOptions)}
        params = {name: value for name, value in self.model_params.items() if name in names}
        return SearchOptions(name=type(self).__name__, start_time=start_time, **params)

    def predict_out_of_fold(
        self, table: TrainingTable, start_time: float
    ) -> tuple[FloatArray, list[Finding]]:
        """Search `table`, and return every row's held-out scores (NaN if none) and the findings."""
        from twinsvm.auto.search.runner import predict_out_of_fold

        options = self._build_search_options(start_time)
        scores, findings = predict_out_of_fold(table, self._build_task(table), options)
        return scores, table.collect_findings() + findings

    @property
    def splitter(self) -> BaseCrossValidator | Iterable[Split] | None:
        """The splitter or the splits in `cv`, or None if it is a number."""
        return None if isinstance(self.cv, int | Integral) else self.cv

    def clone_for_folds(self, classes: Array, class_totals: FloatArray) -> Self:
        """Return an unfitted copy. Fixed splits cannot be applied to a fold, so they are reset."""
        copy = super().clone_for_folds(classes, class_totals)
        is_fixed = isinstance(self.cv, Iterable | PredefinedSplit)
        return copy.set_model_params(cv=SearchOptions.cv) if is_fixed else copy

    @property
    def leaderboard(self) -> pd.DataFrame:
        """The trials, with the best of the deciding round first. Members have a `weight`."""
        return pd.DataFrame(self.trials_)

    leaderboard_ = leaderboard

    @property
    def predictor(self) -> Predictor:
        """The fitted members and their head."""
        return self.predictor_

    def predict_features(self, features: Array) -> PredictionBatch:
        """Return the predictions and the scores for the result of `prepare_features`."""
        predictor = self.predictor
        scores = predictor.predict_scores(features, self.n_jobs, self.device, self.memory)
        return PredictionBatch(predictor.head.select_codes(scores), scores)

    def describe_model(self) -> str:
        """Return a one-line description of the fitted model."""
        members = [trial for trial in self.trials_ if trial["weight"]]
        main = max(members, key=lambda trial: trial["weight"])
        prefix = f"an average of {len(members)} models, led by " if len(members) > 1 else ""
        return (
            f"{type(self).__name__}: {prefix}{main['model']} with the {main['kernel']} kernel "
            f"({format_count(len(self.trials_), 'candidate')} tried)"
        )

    def _check_fitted_state(self) -> None:
        self.predictor_.check()
        super()._check_fitted_state()
        check_field(len(self.leaderboard), "trials_", "at least one trial")
