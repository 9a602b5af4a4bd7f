"""Each converter computes what its fitted record does."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from mixed_tables import build_learned_expansion, build_local_expansion
from numpy.testing import assert_allclose, assert_array_equal
from onnx_sessions import run_converter
from samples import generate_blobs
from scipy import sparse

from twinsvm import IPTSVM, SSVM, TBSVM
from twinsvm.fitted.calibration import Calibration
from twinsvm.fitted.heads import ProbabilityHead, RegressionHead
from twinsvm.fitted.member import Member
from twinsvm.fitted.predictor import Predictor
from twinsvm.fitted.rule import DecisionRule, MarginOffsets
from twinsvm.io.onnx.expansions import convert_expansion
from twinsvm.io.onnx.heads import convert_class_selection
from twinsvm.io.onnx.model import convert_predictor
from twinsvm.runtime.resources import SERIAL

X, y = generate_blobs(48, n_classes=4)
X = np.column_stack([X, X[:, 0] > 0.5, np.zeros(48)])
NEW_ROWS = 1.5 * np.random.default_rng(1).normal(size=(30, 6))


def assert_same_values(expansion, rows=NEW_ROWS, tolerance=1e-9):
    actual = run_converter(partial(convert_expansion, expansion), rows, expansion.n_outputs)
    assert_allclose(actual, expansion.evaluate(rows, SERIAL), atol=tolerance, rtol=tolerance)


def assert_same_scores(predictor):
    expected = predictor.predict_scores(NEW_ROWS)
    actual = run_converter(partial(convert_predictor, predictor), NEW_ROWS, expected.shape[1])
    assert_allclose(actual, expected, atol=1e-8)
    return expected


@pytest.mark.parametrize("kernel", ["linear", "rbf", "laplacian", "exponential", "poly"])
@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
def test_expansion_matches_each_kernel(kernel, convert):
    model = SSVM(kernel=kernel, coef0=0.5, precision="float64").fit(convert(X * (X > 0)), y)
    assert_same_values(model.predictor_.members[0].expansion, tolerance=1e-7)


@pytest.mark.parametrize("kernel", ["rbf", "laplacian"])
def test_expansion_in_float32_tolerates_offset_and_huge_values(kernel):
    fitted = SSVM(kernel=kernel, gamma=0.2).fit(X + 1e6, y).predictor_.members[0].expansion
    expansion = replace(fitted, precision="float32", scale=np.full(6, 0.5))
    assert_same_values(expansion, 2 * (NEW_ROWS + 1e6), tolerance=1e-5)
    values = run_converter(partial(convert_expansion, expansion), 1e200 * NEW_ROWS, 6)
    assert_allclose(values - expansion.offsets, 0, atol=1e-12)


def test_expansion_matches_precomputed_kernel():
    model = SSVM(kernel="precomputed").fit(X @ X.T, y)
    assert_same_values(model.predictor_.members[0].expansion, NEW_ROWS @ X.T)


def test_learned_expansion_matches_at_and_between_knots():
    expansion = build_learned_expansion(X, n_outputs=3)
    values = np.r_[expansion.grid.knots, expansion.grid.knots + 4e-11]
    assert_same_values(expansion, np.r_[NEW_ROWS, values[:, None].repeat(6, axis=1)])


@pytest.mark.parametrize("kernel", ["rbf", "laplacian", "exponential"])
@pytest.mark.parametrize("uses_float64", [False, True])
def test_local_expansion_matches(kernel, uses_float64):
    expansion = build_local_expansion(X, 2, kernel, uses_float64)
    assert_same_values(expansion, tolerance=1e-9 if uses_float64 else 1e-5)


@pytest.mark.parametrize(
    "options",
    [
        {"decision": "signed"},
        {"decision": "distance", "multi_class": "ovr"},
        {"n_directions": 2},
        {"class_weight": {1: 0}},
        {"class_weight": {1: 0}, "multi_class": "ovr"},
    ],
    ids=str,
)
def test_rule_head_matches_decision_function(options):
    assert_same_scores(IPTSVM(precision="float64", **options).fit(X, y).predictor_)


def test_rule_head_matches_margin_offsets():
    predictor = TBSVM(kernel="linear").fit(X, y).predictor_
    offsets = MarginOffsets("largest", np.array([4, 1]), np.array([0.3, -0.7]))
    member = replace(predictor.members[0], rule=replace(predictor.members[0].rule, offsets=offsets))
    assert_same_scores(replace(predictor, members=(member,)))


@pytest.mark.parametrize(
    ("n_classes", "head_fields"),
    [(2, {"positive_index": 0}), (2, {"positive_index": 1, "fixed_threshold": 0.9}), (4, {})],
)
def test_probability_head_matches_probabilities_and_classes(n_classes, head_fields):
    rng, weights = np.random.default_rng(0), 1.0 * (y != 2)
    models = [TBSVM(kernel="linear"), SSVM(kernel="linear", multi_class="ovr")]
    members = [each.fit(X, y % n_classes, weights).predictor_.members[0] for each in models]
    shifts = tuple(rng.normal(size=len(member.rule.class_pairs)) for member in members)
    bias, floor = rng.normal(size=n_classes), 0.01 * (np.arange(n_classes) != 2)
    calibration = Calibration(np.array([9.0, 40]), shifts, np.array([0.3, 0.7]), 0.2, bias, floor)
    head = ProbabilityHead(calibration, 0.2 ** np.arange(n_classes), **head_fields)
    scores = assert_same_scores(Predictor(np.arange(n_classes), 6, tuple(members), head))
    codes = run_converter(lambda s: convert_class_selection(head, s).reshape(-1, 1), scores, 1)
    assert_array_equal(codes[:, 0], head.select_codes(scores))
    assert (codes[:, 0] != scores.argmax(axis=1)).any()


def test_regression_head_matches_squares_and_limits():
    expansion = build_learned_expansion(X, n_outputs=1)
    rules = [DecisionRule(k, 1, np.array([[0, -1]]), np.ones(1)) for k in ("value", "square")]
    slopes, shifts, weights = np.array([[0.9, 1.1], [0.2, -0.4], [0.25, 0.75]])
    head = RegressionHead(slopes, shifts, weights, 50.0, 8.0, (-np.inf, np.inf))
    predictor = Predictor(np.zeros(1), 6, tuple(Member(expansion, rule) for rule in rules), head)
    median = float(np.median(assert_same_scores(predictor)))
    assert_same_scores(replace(predictor, head=replace(head, limits=(median, np.inf))))


@pytest.mark.parametrize("row_count", [0, 1, 7, 8, 30])
def test_map_blocks_covers_every_row_count(row_count):
    def convert(rows):
        return rows.graph.map_blocks(lambda block: block * 2, rows, max_rows=7, width=6)

    assert_array_equal(run_converter(convert, NEW_ROWS[:row_count], 6), 2 * NEW_ROWS[:row_count])
