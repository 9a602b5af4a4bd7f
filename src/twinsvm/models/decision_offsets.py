"""`decision="auto"`: replace the paper's decision rule where a fitted offset is more accurate.

The nearest-plane rule ignores the class priors, so on imbalanced classes its threshold is wrong
although its ranking is good. docs/twin-models.md describes the procedure.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import reduce
from typing import NamedTuple

import numpy as np
from scipy.ndimage import correlate1d

from twinsvm.data.dataset import Dataset
from twinsvm.fitted.rule import DecisionRule, MarginOffsets
from twinsvm.models.validation_sets import Splits, ValidationRows, sample_training_rows
from twinsvm.runtime.arrays import Array, BoolArray, FloatArray, IntArray, split_range, to_host
from twinsvm.runtime.resources import Resources
from twinsvm.training.held_out import Folds, list_class_planes
from twinsvm.training.results import FitResult

_MAX_BALANCED_RATIO = 1.5
"""Classes whose total weights are within this ratio keep the paper's rule without a test."""
_MIN_ROWS_PER_FEATURE = 20
"""With this many rows for each explicit feature, training values are as good as held-out ones."""
_MAX_STRIP_VALUES = 2**21
_MAX_HISTOGRAM_MARGINS = 2048
# The grid of candidate thresholds, in standard deviations of a margin.
_BIN_WIDTH, _BIN_COUNT, _BANDWIDTH = 0.05, 320, 0.15
_SMOOTHING_WEIGHTS = np.exp(-0.5 * (np.arange(-12, 13) * _BIN_WIDTH / _BANDWIDTH) ** 2)
_SMOOTHING_WEIGHTS /= _SMOOTHING_WEIGHTS.sum()


class OffsetCandidate(NamedTuple):
    """A model whose rule may be replaced."""

    kind: str
    """The `DecisionRule.kind` of the margins to which offsets are added."""
    class_weights: FloatArray


class _ValidationMargins(NamedTuple):
    """Test rows, with a column for each margin that involves the row's class."""

    paper: FloatArray
    alternative: FloatArray
    margin_indices: IntArray
    is_positive: BoolArray
    """Whether a positive margin is correct."""
    weights: FloatArray
    """Shape (n_rows, 1), as is `squared_weights`."""
    squared_weights: FloatArray


def is_imbalanced(class_totals: FloatArray) -> bool:
    """Return whether some classes differ enough in total weight for an offset to be tested."""
    return bool(class_totals.max() > _MAX_BALANCED_RATIO * class_totals[class_totals > 0].min())


def _mark_imbalanced_pairs(class_totals: FloatArray) -> BoolArray:
    """Return for every two classes whether `is_imbalanced` holds for them."""
    is_larger = class_totals[:, None] > _MAX_BALANCED_RATIO * class_totals
    return is_larger | is_larger.T


class RuleSelector:
    """Compares the rules of some models of one path on test rows.

    `feature_count` is the number of explicit features, which is infinite for an exact kernel.
    """

    def __init__(
        self,
        candidates: Sequence[OffsetCandidate],
        data: Dataset,
        feature_count: float,
        resources: Resources,
    ) -> None:
        self._candidates, self._data, self._resources = candidates, data, resources
        self._splits: Splits | None = None
        self.folds: Folds | None = None
        """The folds to solve together with the fit, if it can."""
        if (
            data.rows is not None
            and data.class_counts.sum() < _MIN_ROWS_PER_FEATURE * feature_count
        ):
            self._splits = splits = Splits(data)
            if splits.is_cross_validation:
                totals = [data.class_weight_sums * each.class_weights for each in candidates]
                is_tested = reduce(np.logical_or, map(_mark_imbalanced_pairs, totals))
                self.folds = Folds(splits.training_weights, is_tested)

    def select_rules(
        self, fits: list[FitResult], refit: Callable[[Dataset], list[FitResult]]
    ) -> list[DecisionRule]:
        """Return each candidate's rule, with the offsets that are more accurate on test rows.

        `fits` are the candidates' fits to all rows, and `refit` fits them to a subset.
        """
        candidates = self._candidates
        class_planes = list_class_planes(fits[0].rule.planes, len(self._data.labels))
        parts: list[list[_ValidationMargins]] = [[] for _ in fits]
        for rows, values in self._evaluate_test_rows(fits, refit, class_planes):
            for index, each in enumerate(values):
                rule = fits[index].rule
                parts[index].append(
                    _compute_margins(candidates[index], rule, each, rows, class_planes)
                )
        return [
            _select_rule(candidate, fit.rule, collected, self._data.class_weight_sums)
            for candidate, fit, collected in zip(candidates, fits, parts, strict=True)
        ]

    def _evaluate_test_rows(
        self,
        fits: list[FitResult],
        refit: Callable[[Dataset], list[FitResult]],
        class_planes: IntArray,
    ) -> Iterator[tuple[ValidationRows, list[FloatArray]]]:
        """Yield test rows, with each candidate's values on the planes that involve their class."""
        data, splits, resources = self._data, self._splits, self._resources
        evaluations: Iterable[tuple[list[FitResult], ValidationRows]]
        if splits is None:
            evaluations = ((fits, rows) for rows in sample_training_rows(data, resources))
        elif fits[0].held_out_values is None:
            evaluations = ((refit(each), rows) for each, rows in splits.generate_subsets(resources))
        else:
            index, rows = splits.list_test_rows()
            if len(rows.codes):
                yield rows, [np.asarray(fit.held_out_values)[index] for fit in fits]
            return
        for split_fits, test_rows in evaluations:
            expansion, kernel = split_fits[0].path_expansion, data.precomputed_kernel
            strip_length = max(1, _MAX_STRIP_VALUES // expansion.n_outputs)
            for strip in split_range(len(test_rows.codes), strip_length):
                rows = ValidationRows._make(field[strip] for field in test_rows)
                X = rows.X if kernel is None else kernel[rows.X[:, 0]]
                values = to_host(expansion.evaluate(X, resources, data.xp))
                planes = class_planes[rows.codes]
                yield rows, [_select_plane_values(fit, values, planes) for fit in split_fits]


def _select_plane_values(fit: FitResult, path_values: FloatArray, planes: IntArray) -> FloatArray:
    """Return the values of each row's `planes`, divided by `DecisionRule.weight_norms`."""
    values = path_values[:, fit.output_slice].reshape(len(planes), len(fit.rule.planes), -1)
    values = values[np.arange(len(planes))[:, None], planes] / fit.rule.weight_norms[planes, None]
    return values.reshape(len(planes), -1)


def _compute_margins(
    candidate: OffsetCandidate,
    rule: DecisionRule,
    values: FloatArray,
    rows: ValidationRows,
    class_planes: IntArray,
) -> _ValidationMargins:
    is_used = candidate.class_weights[rows.codes] > 0
    values, codes, plane_count = values[is_used], rows.codes[is_used], class_planes.shape[1]
    indices = (class_planes[:, ::2] // 2 if rule.is_pairwise else class_planes)[codes]
    class_rule = DecisionRule(
        rule.kind, rule.n_classes, rule.planes[:plane_count], np.ones(plane_count)
    )
    paper = class_rule.compute_twin_margins(values, rule.kind)
    alternative = class_rule.compute_twin_margins(values, candidate.kind)
    unit_weights = (rows.unit_weights[is_used] * candidate.class_weights[codes])[:, None]
    weights = rows.counts[is_used, None] * unit_weights
    is_positive = rule.class_pairs[:, 0][indices] == codes[:, None]
    return _ValidationMargins(
        paper, alternative, indices, is_positive, weights, weights * unit_weights
    )


def _select_rule(
    candidate: OffsetCandidate,
    rule: DecisionRule,
    parts: list[_ValidationMargins],
    class_weight_sums: FloatArray,
) -> DecisionRule:
    """Keep the paper's rule unless the offsets gain more than one standard error of accuracy."""
    if not parts:
        return rule
    margins = parts[0]
    if len(parts) > 1:
        margins = _ValidationMargins(*map(np.concatenate, zip(*parts, strict=True)))
    margin_count, indices = len(rule.class_pairs), margins.margin_indices
    offsets = -_fit_thresholds(margins, margin_count)
    shifted = margins.alternative + offsets[indices]
    if rule.is_pairwise:
        gains = ((shifted > 0) == margins.is_positive) * 1.0
        gains -= (margins.paper > 0) == margins.is_positive
        net_gains = _sum_by_margin(margins, gains * margins.weights, margin_count)
        variances = _sum_by_margin(margins, gains**2 * margins.squared_weights, margin_count)
        variances += _compute_mean_unit_weights(margins, margin_count) ** 2
        is_tested = _mark_imbalanced_pairs(class_weight_sums * candidate.class_weights)
        is_tested = is_tested[rule.class_pairs[:, 0], rule.class_pairs[:, 1]]
        (selected,) = (is_tested & _is_significant(net_gains, variances)).nonzero()
    else:  # One-against-rest margins are compared with each other, so all or none are replaced.
        is_correct, was_correct = (
            np.take_along_axis(margins.is_positive, scores.argmax(axis=1, keepdims=True), axis=1)
            for scores in (shifted, margins.paper)
        )
        gains = is_correct * 1.0 - was_correct
        net_gain = np.vdot(gains, margins.weights)
        variance = np.vdot(gains**2, margins.squared_weights)
        variance += _compute_mean_unit_weights(margins, margin_count)[0] ** 2
        selected = np.arange(margin_count if _is_significant(net_gain, variance) else 0)
    if not len(selected):
        return rule
    return replace(rule, offsets=MarginOffsets(candidate.kind, selected, offsets[selected]))


def _compute_mean_unit_weights(margins: _ValidationMargins, margin_count: int) -> FloatArray:
    """Return the typical weight of one observation, for each margin.

    A variance includes one unobserved error of this weight. Otherwise a gain on a few rows of
    negligible weight would be significant.
    """
    totals = _sum_by_margin(margins, margins.weights, margin_count)
    return _sum_by_margin(margins, margins.squared_weights, margin_count) / np.where(
        totals, totals, 1
    )


def _is_significant(net_gains: Array, variances: Array) -> Array:
    # Counts often equal their standard error exactly, and rounding must not decide that case.
    return net_gains > (1 + 1e-9) * np.sqrt(variances)


def _sum_by_margin(margins: _ValidationMargins, terms: FloatArray, margin_count: int) -> FloatArray:
    indices = margins.margin_indices
    terms = terms if terms.shape == indices.shape else terms.repeat(indices.shape[1], axis=1)
    sums = np.bincount(indices.ravel(), terms.ravel(), margin_count)
    return sums.astype(np.float64, copy=False)


def _fit_thresholds(margins: _ValidationMargins, margin_count: int) -> FloatArray:
    """Return the threshold of each alternative margin that maximises the smoothed accuracy."""
    values, indices, weights = margins.alternative, margins.margin_indices, margins.weights
    totals = _sum_by_margin(margins, weights, margin_count)
    totals[totals == 0] = 1
    means = _sum_by_margin(margins, weights * values, margin_count) / totals
    deviations = values - means[indices]
    scales = np.sqrt(_sum_by_margin(margins, weights * deviations**2, margin_count) / totals)
    # Constant margins, as from w = 0, still need a threshold on one side of them.
    widths = _BIN_WIDTH * np.where(scales > 1e-9 * abs(means), scales, abs(means) + 1)
    bins = (deviations / widths[indices] + _BIN_COUNT / 2).clip(1, _BIN_COUNT - 1).astype(np.intp)
    signed_weights = np.where(margins.is_positive, -weights, weights)

    edges = np.empty(margin_count)
    for batch in split_range(margin_count, _MAX_HISTOGRAM_MARGINS):
        in_batch = (indices >= batch.start) & (indices < batch.stop)
        cells = (indices[in_batch] - batch.start) * _BIN_COUNT + bins[in_batch]
        histograms = np.bincount(cells, signed_weights[in_batch], len(edges[batch]) * _BIN_COUNT)
        # Up to a constant, this is the correct weight with the threshold at each bin's upper edge.
        accuracies = histograms.reshape(-1, _BIN_COUNT).cumsum(axis=1) / totals[batch, None]
        accuracies = correlate1d(accuracies, _SMOOTHING_WEIGHTS, mode="nearest")
        is_best = accuracies >= accuracies.max(axis=1, keepdims=True) - 1e-9
        first, last = is_best.argmax(axis=1), _BIN_COUNT - 1 - is_best[:, ::-1].argmax(axis=1)
        edges[batch] = (first + last) / 2 + 1
    thresholds: FloatArray = means + (edges - _BIN_COUNT / 2) * widths
    return thresholds
