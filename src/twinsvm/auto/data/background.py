"""Select the background rows that a model stores, so that `explain` needs no training data.

A kernel model already stores training rows, so it may store a few more. A model that stores none,
such as a linear one or one on landmarks, stores only means of many rows.
"""

import numpy as np
from scipy import sparse

from twinsvm.fitted.member import Expansion
from twinsvm.fitted.predictor import Predictor
from twinsvm.kernels.evaluator import KernelEvaluator
from twinsvm.kernels.kernel import Kernel
from twinsvm.runtime.arrays import Array, FloatArray, IntArray

_BACKGROUND_ROWS = 100
_MAX_CANDIDATES, _MAX_CANDIDATE_CELLS = 2000, 2**21
_SWEEPS = 3
_MAX_MEANS, _MAX_SPARSE_MEANS = 32, 4  # A mean of sparse rows is much denser than they are.
_MIN_ROWS_PER_MEAN = 10
_MEAN_STEP = 1 / 32  # In standard deviations of a feature.


def select_background(
    predictor: Predictor | None,
    features: Array,
    codes: IntArray,
    weights: FloatArray,
    *,
    may_store_rows: bool = True,
) -> Array:
    """Return a few rows of features that represent the weighted training rows."""
    if predictor is None:
        return _compute_stratum_means(features, weights, np.argsort(codes, kind="stable"))
    is_linear = all(member.expansion.basis is None for member in predictor.members)
    has_few_rows = len(codes) <= _BACKGROUND_ROWS
    if is_linear or (has_few_rows and not may_store_rows):
        return _compute_stratum_means(features, weights, _sort_by_score(predictor, features))
    if has_few_rows and not np.ptp(weights):
        return features.copy()
    # The sample is systematic, so rows are shuffled first in case their order is periodic.
    shuffled = np.random.default_rng(0).permutation(len(codes))
    by_class = shuffled[np.argsort(codes[shuffled], kind="stable")]
    cumulative_weights = np.cumsum(weights[by_class]) / weights.sum()
    max_count = min(_MAX_CANDIDATES, _MAX_CANDIDATE_CELLS * len(codes) // max(features.size, 1))
    count = max(min(max_count, len(codes)), _BACKGROUND_ROWS)
    rows = by_class[cumulative_weights.searchsorted((np.arange(count) + 0.5) / count)]
    similarity = _compute_similarity(predictor, features[rows])
    selected = _select_representatives(similarity, _sort_by_score(predictor, features[rows]))
    if may_store_rows:
        return features[rows[selected]]
    rows, first_indices = np.unique(rows, return_index=True)  # A heavy row is sampled repeatedly.
    if len(rows) <= _MIN_ROWS_PER_MEAN:
        return _compute_stratum_means(features, weights, by_class)
    return _average_neighbours(features[rows], similarity[np.ix_(selected, first_indices)])


def build_background_from_basis(predictor: Predictor) -> Array:
    """Return a sample of the largest basis as the background, or without one a row of zeros."""
    expansion = _get_largest_expansion(predictor)
    if expansion is None or expansion.basis is None or expansion.kernel.kind == "precomputed":
        return np.zeros((1, predictor.feature_count))
    rows = expansion.basis[:: 1 + len(expansion.coef) // _BACKGROUND_ROWS]
    if expansion.scale is None:
        return rows
    return rows / np.where(expansion.scale > 0, expansion.scale, 1)


def _get_largest_expansion(predictor: Predictor) -> Expansion | None:
    """Return the expansion of a single kernel that has the most basis rows, if there is one."""
    expansions = [m.expansion for m in predictor.members if isinstance(m.expansion, Expansion)]
    return max(expansions, key=lambda e: 0 if e.basis is None else len(e.coef), default=None)


def _sort_by_score(predictor: Predictor, features: Array) -> IntArray:
    """Return the order of the rows by their highest-scoring class, then by that score."""
    scores = predictor.predict_scores(features, None, "cpu")
    scores = scores[:, 1:] if scores.shape[1] == 2 else scores
    return np.lexsort((scores.max(axis=1), scores.argmax(axis=1)))


def _compute_stratum_means(features: Array, weights: FloatArray, order: IntArray) -> Array:
    """Divide the rows, in `order`, into strata of equal weight, and return each one's mean.

    A row on a boundary is split between two strata, so that the overall mean is preserved exactly.
    """
    max_count = _MAX_SPARSE_MEANS if sparse.issparse(features) else _MAX_MEANS
    count = int(np.clip(weights.sum() / weights.max() // _MIN_ROWS_PER_MEAN, 1, max_count))
    masses = count * weights[order] / weights.sum()
    starts = np.cumsum(masses) - masses
    strata = starts.astype(np.intp).clip(max=count - 1)
    first_masses = np.minimum(masses, strata + 1 - starts)
    indices = np.r_[strata, (strata + 1).clip(max=count - 1)], np.r_[order, order]
    values = np.r_[first_masses, masses - first_masses]
    return sparse.csr_array((values, indices), (count, len(order))) @ features


def _compute_similarity(predictor: Predictor, rows: Array) -> FloatArray:
    """Return an RBF kernel matrix of `rows`, under the model's feature weights if it has any."""
    if (expansion := _get_largest_expansion(predictor)) and expansion.scale is not None:
        rows = rows * expansion.scale
    rows = rows.astype(np.float32)
    is_sparse = sparse.issparse(rows)
    means = rows.mean(axis=0, dtype=np.float64)
    squares = rows.power(2).sum() if is_sparse else np.einsum("ij,ij", rows, rows, dtype=np.float64)
    variance = float(squares / rows.shape[0] - means @ means)
    evaluator = KernelEvaluator(
        Kernel("rbf", gamma=0.5 / (abs(variance) + 1e-12)), rows, np.float32
    )
    return evaluator.compute_matrix(evaluator.basis, evaluator.basis)


def _average_neighbours(rows: Array, similarity: FloatArray) -> Array:
    """Return, for each row of `similarity`, the mean of the `rows` that are most similar to it."""
    nearest = np.argpartition(-similarity, _MIN_ROWS_PER_MEAN)[:, :_MIN_ROWS_PER_MEAN]
    fractions = np.zeros(similarity.shape)
    np.put_along_axis(fractions, nearest, 1 / _MIN_ROWS_PER_MEAN, axis=1)
    means = sparse.csr_array(fractions) @ rows
    # The model file stores a column of few distinct values in a byte a cell.
    return means if sparse.issparse(means) else np.round(means / _MEAN_STEP) * _MEAN_STEP


def _select_representatives(similarity: FloatArray, order: IntArray) -> IntArray:
    """Return the indices of rows that match the distribution of all scores and features.

    Each stratum in the `order` of the scores contributes one row. Coordinate descent over the
    strata minimises the maximum mean discrepancy between the selected rows and all rows.
    """
    strata = np.split(order, np.arange(1, _BACKGROUND_ROWS) * len(order) // _BACKGROUND_ROWS)
    selected = np.array([stratum[len(stratum) // 2] for stratum in strata])
    # Each row's similarity to the selected rows, minus its expected similarity to as many rows.
    excess = similarity[selected].sum(axis=0) - _BACKGROUND_ROWS * similarity.mean(axis=0)
    for _ in range(_SWEEPS):
        for index, stratum in enumerate(strata):
            excess -= similarity[selected[index]]
            selected[index] = stratum[excess[stratum].argmin()]
            excess += similarity[selected[index]]
    return selected
