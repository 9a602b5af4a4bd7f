"""One round of the search: candidates trained on the same rows, and scored on the same rows."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from twinsvm.auto.search.candidates import (
    AnyCandidate,
    Candidate,
    MarginScale,
    MemberFit,
    ModelFamily,
    group_by_family_class,
)
from twinsvm.auto.search.search_data import RoundData
from twinsvm.auto.tasks.base import Link, compute_mean_loss
from twinsvm.runtime.arrays import FloatArray
from twinsvm.runtime.resources import Resources


@dataclass(frozen=True)
class Trial:
    """A candidate's held-out predictions, and the link that gave them."""

    predictions: FloatArray
    loss: float
    link: Link
    scale: MarginScale
    """The scale of the margins that `link` takes, which is the mean of the folds' scales."""
    first_fit: MemberFit
    """The fit on the first fold, without its test margins."""

    def convert_link(self, scale: MarginScale) -> Link:
        """Return the link for another fit of the candidate, whose margins have `scale`."""
        slope, shift = self.link
        offsets = scale.convert_margins(0.0, self.scale)
        return Link(slope * scale.compute_factor(self.scale), slope * offsets + shift)


class Round(RoundData):
    """The rows of a round, and the trials that were run on them."""

    @cached_property
    def trials(self) -> dict[AnyCandidate, Trial]:
        """The trials, in the order in which they were run."""
        return {}

    def run_trials(self, candidates: Iterable[AnyCandidate], resources: Resources) -> None:
        """Fit and score those of `candidates` that have no trial yet."""
        pending = sorted(set(candidates) - self.trials.keys(), key=str)
        for family_class, group in group_by_family_class(pending).items():
            fits = family_class.fit_folds(group, self, resources)
            for candidate, fold_fits in zip(group, fits, strict=True):
                self.trials[candidate] = self._score_fits(fold_fits)

    def _score_fits(self, fits: list[MemberFit]) -> Trial:
        task, scale = self.data.task, MarginScale.average_scales(fit.scale for fit in fits)
        margins = np.concatenate([f.scale.convert_margins(f.test_margins, scale) for f in fits])
        link, predictions = task.fit_link(margins, fits[0].rule, self.validation)
        loss = compute_mean_loss(task, predictions, self.validation)
        first_fit = fits[0]._replace(test_margins=margins[:0].copy())
        return Trial(predictions, loss, link, scale, first_fit)

    def get_losses[F: ModelFamily](self, family_class: type[F]) -> dict[Candidate[F], float]:
        """Return the loss of each candidate of `family_class`, in the order of trial."""
        trials = self.trials.items()
        return {each: trial.loss for each, trial in trials if type(each.family) is family_class}

    def get_best_trial(self, *family_classes: type[ModelFamily]) -> Trial:
        """Return the trial of any of `family_classes` that has the lowest loss."""
        trials = (
            trial for each, trial in self.trials.items() if type(each.family) in family_classes
        )
        return min(trials, key=lambda trial: trial.loss)

    def compute_subset_loss(self, trial: Trial, smaller: RoundData) -> float:
        """Return the loss of `trial` on the test rows of a smaller round, which are a subset."""
        order = np.argsort(self.test_rows)
        subset = order[np.searchsorted(self.test_rows, smaller.test_rows, sorter=order)]
        return compute_mean_loss(self.data.task, trial.predictions[subset], smaller.validation)
