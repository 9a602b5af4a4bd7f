"""The score of every fold of a comparison, and the statistics that are computed from them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self, cast

import pandas as pd

from twinsvm.experiments import statistics
from twinsvm.experiments.trials import Protocol
from twinsvm.runtime.messages import InputError

_COLUMNS = [
    *("dataset", "model", "repeat", "fold", "score", "train_score", "tuning_score"),
    *("fit_seconds", "tuning_seconds", "train_rows", "test_rows", "parameters", "warning", "error"),
]
_T_TEST_COLUMNS = ["dataset", "model", "difference", "p", "p_corrected"]


def stack_tables(tables: Mapping[Any, pd.DataFrame], column: str) -> pd.DataFrame:
    """Put tables one above another, with each one's key in a new first column."""
    return pd.concat(tables, names=[column]).reset_index(0).reset_index(drop=True)


@dataclass(frozen=True, repr=False, eq=False)
class FoldScores:
    """The scores at one noise level."""

    scores: pd.DataFrame
    """One row for each data set, model and fold."""
    protocol: Protocol
    notes: Sequence[str]

    @classmethod
    def from_records(cls, rows: list[dict[str, Any]], protocol: Protocol, notes: list[str]) -> Self:
        """Collect the trials' records."""
        return cls(pd.DataFrame(rows, columns=_COLUMNS), protocol, notes)

    @property
    def models(self) -> list[str]:
        """The models' names, in the order given."""
        return list(self.scores.model.unique())

    @property
    def failures(self) -> pd.DataFrame:
        """The rows of `scores` whose trial raised."""
        return self.scores[self.scores.error != ""]

    def table(self, column: str = "score", how: str = "mean") -> pd.DataFrame:
        """Summarise a column of `scores` over the folds.

        Parameters
        ----------
        column : str, default="score"
            A column of numbers, such as "train_score" or "fit_seconds".
        how : str, default="mean"
            The name of a pandas aggregation, such as "std" or "median".

        Returns
        -------
        DataFrame
            A row for each data set, and a column for each model.
        """
        cells = self.scores.groupby(["dataset", "model"])[column]
        aggregates = cells.agg(how).where(cells.count() == cells.size())
        return aggregates.unstack().loc[self.scores.dataset.unique(), self.models]

    @property
    def means(self) -> pd.DataFrame:
        """The mean test score, as data sets × models."""
        return self.table()

    @property
    def complete(self) -> pd.DataFrame:
        """The means that can be ranked: no model that failed everywhere, no set with a failure."""
        return self.means.dropna(axis=1, how="all").dropna()

    def t_tests(self, reference: str | None = None) -> pd.DataFrame:
        """Test one model against each of the others on each data set, with paired t-tests.

        Parameters
        ----------
        reference : str, default=None
            That model's name. None is the first model.

        Returns
        -------
        DataFrame
            A row for each `dataset` and other `model`. `difference` is the reference's mean minus
            the other's. `p_corrected` allows for the overlap of the training sets; `p` does not.
        """
        reference = self.models[0] if reference is None else reference
        if reference not in self.models:
            raise InputError(f"There is no model {reference!r} among {', '.join(self.models)}.")
        rows = []
        for dataset, part in self.scores.groupby("dataset", sort=False):
            folds = part.pivot(index=["repeat", "fold"], columns="model", values="score")
            folds, overlap = folds.dropna(axis=1), part.test_rows.sum() / part.train_rows.sum()
            for model in self.models:
                if model != reference and {model, reference} <= set(folds):
                    a, b = folds[reference], folds[model]
                    difference = float(statistics.compute_differences(a.mean(), b.mean()))
                    p = [
                        statistics.compute_paired_t_p_value(a, b, correction)
                        for correction in (0, overlap)
                    ]
                    rows.append((dataset, model, difference, *p))
        return pd.DataFrame(rows, columns=_T_TEST_COLUMNS)

    def win_tie_loss(
        self, reference: str | None = None, *, significant: bool = False
    ) -> pd.DataFrame:
        """Count the data sets on which one model beats, ties and trails each of the others.

        Parameters
        ----------
        reference : str, default=None
            That model's name. None is the first model.
        significant : bool, default=False
            Whether to count a difference as a tie unless the corrected t-test has p < 0.05.

        Returns
        -------
        DataFrame
            A row for each other model, with the columns `win`, `tie` and `loss`.
        """
        tests = self.t_tests(reference)
        differences = tests.difference
        if significant:
            differences = differences.where(tests.p_corrected < statistics.SIGNIFICANCE_LEVEL, 0)
        by_model = differences.groupby(tests.model, sort=False)
        counts = {model: statistics.count_win_tie_loss(part) for model, part in by_model}
        return pd.DataFrame(list(counts.values()), list(counts), ["win", "tie", "loss"])

    @property
    def ranks(self) -> pd.Series:
        """Each model's mean rank over the data sets, best first."""
        return statistics.compute_mean_ranks(self.complete)

    @property
    def friedman_p(self) -> float:
        """The p-value of Friedman's test that all models rank alike."""
        return statistics.compute_friedman_p_value(self.complete)

    @property
    def wilcoxon(self) -> pd.DataFrame:
        """The signed-rank test over the data sets for each pair of models: a, b, p, p_holm."""
        return statistics.run_wilcoxon_tests(self.complete)


@dataclass(frozen=True, repr=False, eq=False)
class NoiseScores[Level: FoldScores]:
    """The scores at several noise levels."""

    levels: Mapping[float, Level]
    """The whole comparison at each level, lowest first, with its significance tests."""

    @classmethod
    def from_comparisons(cls, comparisons: Sequence[Level]) -> Self:
        """Collect comparisons that differ only in their noise level."""
        return cls({cast(float, result.protocol.noise): result for result in comparisons})

    @property
    def lowest(self) -> Level:
        """The comparison with the least noise."""
        return self.levels[min(self.levels)]

    @property
    def models(self) -> list[str]:
        """The models' names, in the order given."""
        return self.lowest.models

    @property
    def scores(self) -> pd.DataFrame:
        """One row for each noise level, data set, model and fold."""
        return stack_tables(
            {level: result.scores for level, result in self.levels.items()}, "noise"
        )

    @property
    def failures(self) -> pd.DataFrame:
        """The rows of `scores` whose trial raised."""
        return self.scores.query("error != ''")

    def table(self, column: str = "score", how: str = "mean") -> pd.DataFrame:
        """Summarise a column of `scores` over the folds.

        Parameters
        ----------
        column, how
            As in `Comparison.table`.

        Returns
        -------
        DataFrame
            A row for each data set and noise level, and a column for each model.
        """
        tables = {level: result.table(column, how) for level, result in self.levels.items()}
        rows = pd.MultiIndex.from_product(
            [self.lowest.means.index, list(self.levels)], names=["dataset", "noise"]
        )
        return pd.concat(tables).swaplevel().reindex(rows)

    @property
    def means(self) -> pd.DataFrame:
        """The mean test score, as (data set, noise level) × models."""
        return self.table()
