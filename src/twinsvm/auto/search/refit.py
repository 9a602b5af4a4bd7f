"""Refit the selected members on all rows, or on as many as their family and the time allow."""

import time
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import partial

from twinsvm.auto.search.candidates import (
    AnyCandidate,
    MemberFit,
    ReportProgress,
    group_by_family_class,
)
from twinsvm.auto.search.rounds import Round
from twinsvm.runtime.resources import Resources


def refit_members(
    round_: Round,
    candidates: Collection[AnyCandidate],
    resources: Resources,
    report_progress: ReportProgress,
) -> list[MemberFit]:
    """Return the final fit of each of `candidates`. The families that scale best run first."""
    groups = group_by_family_class(candidates)
    final_fits: dict[AnyCandidate, MemberFit] = {}
    for family_class in sorted(groups, key=lambda each: each.time_exponent):
        group, best_fit = groups[family_class], round_.get_best_trial(family_class).first_fit
        max_rows = min(round_.data.row_count, group[0].family.get_max_refit_rows(round_, best_fit))
        refit = partial(family_class.refit_members, group, round_, resources, report_progress)
        if (deadline := resources.deadline) is None:
            fits = refit(max_rows)
        else:
            fits = [round_.trials[candidate].first_fit for candidate in group]
            fits = _refit_until(deadline, refit, fits, max_rows, family_class.time_exponent)
        final_fits.update(zip(group, fits, strict=True))
    return [final_fits[candidate] for candidate in candidates]


def _refit_until(
    deadline: float,
    refit: Callable[[int], list[MemberFit]],
    fits: list[MemberFit],
    max_rows: int,
    time_exponent: int,
) -> list[MemberFit]:
    """Replace `fits` by larger fits for as long as those are expected to meet `deadline`."""
    seconds = min(fit.seconds for fit in fits) * len(fits)
    with suppress(TimeoutError):
        while (rows := fits[0].row_count) < max_rows and (start := time.monotonic()) < deadline:
            feasible_rows = rows * (0.7 * (deadline - start) / seconds) ** (1 / time_exponent)
            if feasible_rows < min(max_rows, 1.2 * rows):
                break
            fits = refit(min(max_rows, int(feasible_rows)))
            seconds = time.monotonic() - start
    return fits
