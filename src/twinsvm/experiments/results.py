"""What `compare` returns: the scores of all folds, which print, plot and save themselves."""

import os
from abc import ABC, abstractmethod
from dataclasses import dataclass

from matplotlib.axes import Axes

from twinsvm.experiments.document import Document
from twinsvm.experiments.fold_scores import FoldScores, NoiseScores
from twinsvm.experiments.summary import summarise_comparison, summarise_noise
from twinsvm.runtime.formatting import format_count, format_values


class _Printable(ABC):
    """A result that prints, and saves, as a document."""

    @abstractmethod
    def build_document(self) -> Document:
        """Return the notes, tables and figures."""

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write the tables as CSV, Markdown, LaTeX and HTML, with the figures and `scores`.

        Parameters
        ----------
        folder : str or path
            Where to write the files, which docs/compare.md lists.
        """
        self.build_document().save(folder)

    def __str__(self) -> str:
        return self.build_document().format_text()

    def _repr_html_(self) -> str:
        return self.build_document().format_html_fragment()


@dataclass(frozen=True, repr=False, eq=False)
class Comparison(FoldScores, _Printable):
    """What `compare` returns. `print` or a notebook shows its tables, and `save` writes them.

    A model has a mean on a data set only if every one of its folds finished. How to read the tests
    is explained in docs/compare.md.

    Attributes
    ----------
    means : DataFrame
        The mean test score, with a row for each data set and a column for each model.
    scores : DataFrame
        A row for each data set, model and fold, with its scores, times, chosen parameters, and any
        warning or error.
    failures : DataFrame
        The rows of `scores` whose fit raised an error.
    complete : DataFrame
        The part of `means` that is ranked. It leaves out any model that failed everywhere, and then
        any data set with a failure.
    ranks : Series
        Each model's mean rank over the data sets, best first.
    friedman_p : float
        The p-value of Friedman's test that all models rank alike.
    wilcoxon : DataFrame
        The signed-rank test over the data sets for each pair of models `a` and `b`, with its `p`,
        and `p_holm` after Holm's correction.
    models : list of str
        The models' names, in the order given.
    protocol : Protocol
        The settings of `compare` that every fit shared, such as `scoring` and `noise`.
    notes : list of str
        What was decided about the folds and the tuning.

    Examples
    --------
    >>> from twinsvm import compare
    >>> result = compare(["GaussianNB", "DummyClassifier"], ["example:iris"], cv=3)
    >>> result.ranks.index.tolist()
    ['GaussianNB', 'DummyClassifier']
    """

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the critical-difference diagram of the models' mean ranks.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw. None makes a new figure.

        Returns
        -------
        matplotlib Axes
            The axes that were drawn on.
        """
        from twinsvm.experiments.figures import plot_critical_difference

        return plot_critical_difference(self.ranks, self.wilcoxon, ax)

    def build_document(self) -> Document:
        """Return the notes, tables and figures."""
        return summarise_comparison(self)

    def __repr__(self) -> str:
        return f"<Comparison of {_describe_size(self)}>"


@dataclass(frozen=True, repr=False, eq=False)
class NoiseComparison(NoiseScores[Comparison], _Printable):
    """What `compare` returns for several noise levels. `print` shows it, and `save` writes it.

    Attributes
    ----------
    levels : dict
        From each noise level, lowest first, to its whole `Comparison`, with the significance tests.
    lowest : Comparison
        The comparison with the least noise.
    means : DataFrame
        The mean test score, with a row for each data set and level, and a column for each model.
    scores, failures : DataFrame
        As in `Comparison`, with one more column, `noise`.
    models : list of str
        The models' names, in the order given.

    Examples
    --------
    >>> from twinsvm import compare
    >>> result = compare(["GaussianNB"], ["example:iris"], cv=3, noise=[0, 0.3])
    >>> result.means.index.tolist()
    [('iris', 0.0), ('iris', 0.3)]
    >>> len(result.levels[0.3].scores)
    3
    """

    def plot(self, ax: Axes | None = None, dataset: str | None = None) -> Axes:
        """Draw each model's score against the fraction of flipped labels.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw. None makes a new figure.
        dataset : str, default=None
            The name of the data set to draw. None draws the mean over all of them.

        Returns
        -------
        matplotlib Axes
            The axes that were drawn on.
        """
        from twinsvm.experiments.figures import plot_noise_curves

        return plot_noise_curves(self, ax, dataset)

    def build_document(self) -> Document:
        """Return the notes, tables and figures."""
        return summarise_noise(self)

    def __repr__(self) -> str:
        levels = format_count(len(self.levels), "noise level")
        return f"<NoiseComparison of {_describe_size(self.lowest)}, at {levels}>"


def _describe_size(result: Comparison) -> str:
    models, count = result.models, len(result.means)
    names = format_values(models, max_items=3)
    return f"{format_count(len(models), 'model')} ({names}) on {format_count(count, 'data set')}"
