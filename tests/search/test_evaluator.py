import time
import tracemalloc
import weakref
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import create_exact_model, generate_blobs
from sklearn.base import clone

from twinsvm import IPTSVM, LSTSVM, SSVM, PathSearchCV
from twinsvm.runtime.memory import MemoryLimitError
from twinsvm.runtime.messages import InputError
from twinsvm.runtime.resources import SERIAL, open_resources
from twinsvm.search import evaluator
from twinsvm.search.evaluator import EvaluationTask, evaluate_models
from twinsvm.search.folds import Fold, LazyFold

X, y = generate_blobs(90, n_classes=3)


def make_fold():
    return Fold(X[:60], y[:60], None, X[60:])


def compute_scores(fold, evaluation):
    return evaluation.evaluate_test_rows(evaluation.rule.compute_scores)


def test_evaluation_matches_separate_fit():
    first = [
        create_exact_model(IPTSVM, C=4),
        create_exact_model(SSVM, kernel="linear"),
        create_exact_model(IPTSVM, C=0.5),
    ]
    weighted = Fold(2 * X[30:], y[30:], np.arange(60) % 3, 2 * X[:30])
    tasks = [
        EvaluationTask(make_fold(), first),
        EvaluationTask(weighted, [create_exact_model(LSTSVM, gamma=0.1)]),
        EvaluationTask(make_fold(), []),
    ]
    with open_resources(2) as resources:
        summaries = evaluate_models(tasks, compute_scores, resources)
    for task, results in zip(tasks, summaries, strict=True):
        rows = task.fold
        for model, result in zip(task.models, results, strict=True):
            separate = clone(model).fit(rows.X_train, rows.y_train, rows.sample_weight)
            assert_allclose(result, separate.decision_function(rows.X_test), atol=1e-4)


def test_fold_keeps_score_column_of_absent_class():
    selected = y != 1
    incomplete_fold = Fold(X[selected], y[selected], None, X, classes=np.array(["a", "b", "c"]))
    ((summaries,),) = evaluate_models(
        [EvaluationTask(incomplete_fold, [SSVM()])], compute_scores, SERIAL
    )
    assert summaries.shape == (90, 3)
    assert set(summaries.argmax(axis=1)) == {0, 2}


def test_fold_loads_dataset_once(monkeypatch):
    loads, load, selected = [], SSVM._load_dataset, make_fold()
    monkeypatch.setattr(
        SSVM, "_load_dataset", lambda *arguments: loads.append(1) or load(*arguments)
    )
    for gamma in (1, 2):
        evaluate_models(
            [EvaluationTask(selected, [SSVM(gamma=gamma), SSVM(kernel="laplacian")])],
            compute_scores,
            SERIAL,
        )
    assert len(loads) == 1


def test_lazy_fold_is_built_once_and_released():
    live_folds, live_counts = weakref.WeakSet(), []

    def build_fold():
        live_folds.add(fold := make_fold())
        live_counts.append(len(live_folds))
        return fold

    evaluate_models(
        [EvaluationTask(LazyFold(build_fold, 60), [SSVM(gamma=1), SSVM(gamma=2)])] * 5,
        compute_scores,
        SERIAL,
    )
    assert live_counts == [1] * 5


def test_evaluator_handles_errors_and_deadline():
    tasks = [EvaluationTask(make_fold(), [IPTSVM(C=(1, 2)), SSVM()])]
    with pytest.raises(ValueError, match="has 2 values"):
        evaluate_models(tasks, compute_scores, SERIAL)
    with open_resources(2) as resources:
        assert evaluate_models(tasks, lambda *_: "fitted", resources, on_error=type) == [
            [InputError, "fitted"]
        ]
    with pytest.raises(TimeoutError):
        evaluate_models(
            tasks, compute_scores, replace(SERIAL, deadline=time.monotonic() - 1), on_error=type
        )


@pytest.fixture
def budgets(monkeypatch):
    """Record the budget of each path, and reject one with less than its model's `degree` in MB."""
    recorded, train = [], evaluator.fit_path

    def record_budget(models, data, resources, **options):
        recorded.append(resources.memory)
        if resources.memory < 1e6 * models[0].degree:
            raise MemoryLimitError("The budget is too small.")
        return train(models, data, resources, **options)

    monkeypatch.setattr(evaluator, "fit_path", record_budget)
    return recorded


@pytest.mark.parametrize(("n_jobs", "expected_budget"), [(64, 200e6), (1, 400e6)])
def test_budget_is_divided_among_concurrent_paths(budgets, n_jobs, expected_budget):
    PathSearchCV(SSVM(memory="400MB"), {"C": [1, 2]}, cv=2, n_jobs=n_jobs).fit(X, y)
    assert budgets == [expected_budget, expected_budget]


def test_path_is_retried_with_full_budget(budgets):
    tasks = [EvaluationTask(LazyFold(make_fold, 60), [SSVM(degree=300), SSVM(degree=500), SSVM()])]
    with open_resources(2, "400MB") as resources:
        summaries = evaluate_models(tasks, lambda *_: "fitted", resources, on_error=type)
    assert summaries == [["fitted", MemoryLimitError, "fitted"]]
    assert budgets == [200e6] * 3 + [400e6] * 2


def test_evaluator_respects_budget_with_many_classes():
    """In one array, these models' values on the test rows would take 75 MB."""
    rng = np.random.default_rng(0)
    centres, labels = 9 * rng.normal(size=(40, 4)), np.arange(1700) % 40
    rows = centres[labels] + rng.normal(size=(1700, 4))
    models = [IPTSVM(C=C, gamma=0.02) for C in (0.5, 1, 2, 4)]
    tasks = [EvaluationTask(Fold(rows[:200], labels[:200], None, rows[200:]), models)]
    expected = clone(models[0]).fit(rows[:200], labels[:200]).predict(rows[200:])

    def predict_classes(fold, evaluation):
        return evaluation.evaluate_test_rows(
            lambda f: evaluation.rule.compute_scores(f).argmax(axis=1)
        )

    tracemalloc.start()
    try:
        with open_resources(2, "40MB") as resources:
            (summaries,) = evaluate_models(tasks, predict_classes, resources, scoring_only=False)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 40e6
    assert_array_equal(summaries[0], expected)
