"""Pairs that share blocks of the kernel matrix, and folds that share a fit's matrices."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from plans import override_planner

from twinsvm import IPTSVM, NPSVM, SSVM, TPMSVM
from twinsvm.runtime.resources import SERIAL
from twinsvm.training import held_out
from twinsvm.training.planning.planner import make_plan
from twinsvm.training.train import train_path


def generate_classes(class_sizes):
    rng = np.random.default_rng(0)
    y = np.arange(len(class_sizes)).repeat(class_sizes)
    X = rng.normal(size=(len(class_sizes), 5))[y] + rng.normal(size=(len(y), 5))
    return X, y, rng.uniform(0.5, 2, len(y))


def require_class_blocks(estimator):
    def make_checked_plan(*arguments):
        plan = make_plan(*arguments)
        assert plan.matrix_source == "class blocks"
        return plan

    return override_planner(estimator, make_checked_plan)


@pytest.mark.parametrize(
    ("model", "settings"),
    [
        (IPTSVM, {"decision": "distance"}),
        (IPTSVM, {"decision": "distance", "kernel": "laplacian", "class_weight": {2: 0}}),
        (SSVM, {"kernel_map": "implicit"}),
        (TPMSVM, {"decision": "distance"}),
    ],
    ids=str,
)
def test_class_blocks_match_stored_float64_matrix(model, settings):
    X, y, weight = generate_classes([130, 1, 47, 16, 250])
    expected = model(tol=1e-8, precision="float64", **settings).fit(X, y, weight)
    serial, threaded = (
        require_class_blocks(model(tol=2e-5, precision="float32", n_jobs=n_jobs, **settings))
        for n_jobs in (1, 3)
    )
    assert_allclose(serial.fit(X, y, weight).objective_, expected.objective_, rtol=5e-5)
    assert np.mean(serial.predict(X) == expected.predict(X)) > 0.99
    assert_array_equal(threaded.fit(X, y, weight).decision_function(X), serial.decision_function(X))


@pytest.mark.parametrize(
    ("model", "class_sizes"),
    [
        (IPTSVM(), [60, 20]),
        (IPTSVM(precision="float32", class_weight={1: 0}), [150, 20, 30, 60, 40]),
        (IPTSVM(multi_class="ovr"), [40, 20, 10]),
        (NPSVM(bias="free"), [40, 20, 10]),
    ],
    ids=str,
)
def test_held_out_values_match_fits_to_folds(model, class_sizes):
    X, y, weight = generate_classes(class_sizes)
    data = model.set_params(gamma=0.2, tol=1e-7, decision="distance")._load_dataset(
        X, y, weight, SERIAL
    )
    rows, spec = data.rows, model._build_spec(data, SERIAL)
    fold_weights = rows.weight * (np.arange(len(y)) % 2 == np.arange(2)[:, None])
    folds = held_out.Folds(fold_weights, np.ones((len(class_sizes),) * 2, bool))
    path = [replace(spec, class_weights=factor * spec.class_weights) for factor in (0.1, 1)]
    fit = train_path(path, data, SERIAL, folds=folds)[1]

    is_used = spec.class_weights[rows.codes] > 0
    planes = held_out.list_class_planes(fit.rule.planes, len(class_sizes))[rows.codes]
    for actual, fold_weight in zip(fit.held_out_values, fold_weights, strict=True):
        member = model.fit(rows.X, rows.codes, fold_weight).predictor_.members[0]
        values = member.expansion.evaluate(rows.X, SERIAL) / member.rule.weight_norms
        assert_allclose(actual[is_used], np.take_along_axis(values, planes, 1)[is_used], atol=0.01)
