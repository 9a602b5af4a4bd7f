"""Periodic features of a date: its weekday, its hour and its season."""

from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc

from twinsvm.columns.association import sum_between_squares
from twinsvm.columns.encoders.target_encoding import EncodingTargets
from twinsvm.fitted.checks import check_field
from twinsvm.runtime.arrays import FloatArray, IntArray

DAYS_PER_YEAR = 365.2425
_WIDTHS = {"weekday": 7, "hour": 2, "season": 2}
_SIGNIFICANCE_LEVEL = 0.002
# The variance between a period's phases, over that between repeats of one phase. Above 2, the
# other repeats predict a held-out one better than the overall mean does.
_MIN_F_RATIO = 3
# Every feature dilutes a kernel's distances, so a period must explain this fraction of the
# target's variance or, in a long table, the variance of this many rows.
_MIN_EXPLAINED_FRACTION, _MIN_EXPLAINED_ROWS = 0.03, 100


@dataclass(frozen=True)
class CalendarEncoder:
    """An indicator for each weekday, and a cosine and a sine for the hour and for the season."""

    periods: tuple[str, ...]

    @property
    def width(self) -> int:
        """The number of features."""
        return sum(_WIDTHS[period] for period in self.periods)

    def check(self) -> None:
        """Raise ValueError if a field that was loaded from a model file is invalid."""
        is_valid = self.periods and set(self.periods) <= set(_WIDTHS)
        check_field(is_valid, "CalendarEncoder.periods", "weekday, hour or season")

    def encode(self, days: FloatArray, out: FloatArray) -> None:
        """Write the features of days since 1970 into the zeroed array `out`."""
        rows = ~np.isnan(days)
        out[rows] = np.hstack([_build_period_features(name, days[rows]) for name in self.periods])


def _build_period_features(period: str, days: FloatArray) -> FloatArray:
    if period == "weekday":
        return np.eye(7)[_get_interval_indices(days, 7, 7) % 7]
    angles = 2 * np.pi * (days % 1 if period == "hour" else days % DAYS_PER_YEAR / DAYS_PER_YEAR)
    return np.sqrt(2) * np.column_stack([np.cos(angles), np.sin(angles)])  # Unit variance.


def _get_interval_indices(days: FloatArray, period: float, n_phases: int) -> IntArray:
    """Return the index of each row's time interval, where `n_phases` intervals make a period."""
    return np.floor(days * (n_phases / period) + 1e-6).astype(np.intp)


def fit_calendar_encoder(days: FloatArray, targets: EncodingTargets) -> CalendarEncoder | None:
    """Return an encoder of the periods with which the target repeats, or None if there is none."""
    rows = np.flatnonzero(~np.isnan(days))
    if len(rows) < 2:
        return None
    days, values = days[rows], targets[rows].centre_values()
    # A trend is left to the date's own value. Its variance would hide the effect of a period.
    elapsed = (days - days.mean())[:, None]
    values = values - elapsed * (elapsed.T @ values) / ((elapsed**2).sum() or 1)

    def repeats_with(period: float, n_phases: int) -> bool:
        intervals = _get_interval_indices(days, period, n_phases)
        return _has_recurring_effect(intervals % n_phases, values, intervals)

    three_hours = _get_interval_indices(days, 1, 8)
    weekday, hour = three_hours // 8 % 7, three_hours % 8
    is_used = {
        "weekday": repeats_with(7, 7) or _has_recurring_effect(weekday, values, three_hours, hour),
        "hour": repeats_with(1, 8)
        or repeats_with(1, 24)
        or _has_recurring_effect(hour, values, three_hours, weekday),
        "season": repeats_with(DAYS_PER_YEAR, 12),
    }
    periods = tuple(period for period in is_used if is_used[period])
    return CalendarEncoder(periods) if periods else None


def fit_clock_encoder(days: FloatArray, targets: EncodingTargets) -> CalendarEncoder | None:
    """Return an encoder of the hour, if times of day span the day and the target varies with them.

    It makes 23:50 adjacent to 00:10, which the time's own value does not.
    """
    rows = np.flatnonzero(~np.isnan(days))
    days = days[rows]
    if not (len(days) and 0 <= days.min() < 1 / 8 and 7 / 8 < days.max() <= 1):
        return None
    values, repeats = targets[rows].centre_values(), np.arange(len(days))
    phases = (_get_interval_indices(days, 1, n_phases) % n_phases for n_phases in (8, 24))
    has_effect = any(_has_recurring_effect(each, values, repeats) for each in phases)
    return CalendarEncoder(("hour",)) if has_effect else None


def _has_recurring_effect(
    phases: IntArray, targets: FloatArray, intervals: IntArray, strata: IntArray | None = None
) -> bool:
    """Test by analysis of variance whether `targets` vary with `phases`, within any `strata`.

    Rows that are close in time may have similar targets for any reason. So only the phases that
    occur in several `intervals` count, they must be the majority, and their effect must exceed the
    variation between those intervals: the Marches must resemble each other more than other months.
    """
    strata = np.zeros_like(phases) if strata is None else strata
    cells = strata * (phases.max() + 1) + phases
    _, first_rows, intervals = np.unique(intervals, return_index=True, return_inverse=True)
    repeat_counts = np.bincount(cells[first_rows])
    if 2 * np.count_nonzero(repeat_counts > 1) <= np.count_nonzero(repeat_counts):
        return False
    rows = repeat_counts[cells] > 1
    targets = targets[rows] - targets[rows].mean(axis=0)
    cell_squares, n_cells = sum_between_squares(cells[rows], targets)
    stratum_squares, n_strata = sum_between_squares(strata[rows], targets)
    interval_squares, n_intervals = sum_between_squares(intervals[rows], targets)
    effect, degrees = np.maximum(cell_squares - stratum_squares, 0), n_cells - n_strata
    if not degrees:
        return False
    statistic = effect / np.maximum((targets**2).mean(axis=0), 1e-300)
    is_significant = chdtrc(degrees, statistic) * len(effect) < _SIGNIFICANCE_LEVEL
    min_gain = min(_MIN_EXPLAINED_FRACTION * len(targets), _MIN_EXPLAINED_ROWS)
    repeat_variance = (interval_squares - cell_squares) / (n_intervals - n_cells)
    recurs = effect / degrees > _MIN_F_RATIO * repeat_variance
    return bool((is_significant & (statistic - degrees > min_gain) & recurs).any())
