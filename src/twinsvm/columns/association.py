"""Statistics of the association between a binned column and the target."""

import numpy as np

from twinsvm.runtime.arrays import Array, FloatArray, IntArray


def is_numeric_target(labels: Array) -> bool:
    """Return whether `labels` are the normal scores of a numeric target, and not class indices."""
    return bool(labels.dtype.kind == "f")


def encode_frequent_labels(labels: Array, max_classes: int = 10) -> FloatArray:
    """Return indicators of the most frequent classes, or a numeric target as one column."""
    if is_numeric_target(labels):
        return labels[:, None]
    classes, sizes = np.unique_counts(labels)
    return (labels[:, None] == classes[np.argsort(-sizes)[:max_classes]]).astype(np.float64)


def are_labels_sorted(labels: Array) -> bool:
    """Return whether numbers are monotone, or whether each class forms about one run."""
    steps = np.diff(labels)
    if is_numeric_target(labels):
        return bool((steps >= 0).all() or (steps <= 0).all())
    return bool(np.count_nonzero(steps) < 2 * len(np.unique(labels)))


def compute_chi_square(bins: IntArray, labels: IntArray) -> tuple[float, int]:
    """Return Pearson's χ² for non-negative `bins` and `labels`, and its degrees of freedom.

    Examples
    --------
    >>> compute_chi_square(np.array([0, 0, 2, 2]), np.array([0, 0, 1, 1]))
    (4.0, 1)
    """
    bin_sizes, class_sizes = np.bincount(bins), np.bincount(labels)
    cells, counts = np.unique_counts(bins.astype(np.int64) * len(class_sizes) + labels)
    cell_bins, cell_labels = np.divmod(cells, len(class_sizes))
    ratios = counts / bin_sizes[cell_bins] * counts / class_sizes[cell_labels]
    degrees = (np.count_nonzero(bin_sizes) - 1) * (np.count_nonzero(class_sizes) - 1)
    return float(len(labels) * (ratios.sum() - 1)), int(degrees)


def sum_between_squares(bins: IntArray, targets: FloatArray) -> tuple[FloatArray, int]:
    """Return each centred target's between-bin sum of squares, and the number of occupied bins."""
    sizes = np.bincount(bins)
    sums = np.array([np.bincount(bins, target) for target in targets.T])
    return (sums**2 / np.maximum(sizes, 1)).sum(axis=1), int(np.count_nonzero(sizes))
