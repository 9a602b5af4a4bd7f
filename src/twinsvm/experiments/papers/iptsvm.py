"""The experiments of Chen and Wu, *Improved Projection Twin Support Vector Machine*."""

from dataclasses import replace
from functools import partial
from typing import Any

import pandas as pd
from matplotlib.figure import Figure
from sklearn.svm import SVC

from twinsvm.experiments.catalogue import create_classifier
from twinsvm.experiments.document import Document, LazyFigure
from twinsvm.experiments.formats import Table
from twinsvm.experiments.papers.datasets import LabelledRows
from twinsvm.experiments.papers.iptsvm_sensitivity import run_sensitivity_analysis
from twinsvm.experiments.papers.reproduction import Reproduction, select_names, split_datasets
from twinsvm.experiments.summary import (
    build_score_table,
    build_t_test_tables,
    build_time_table,
    format_score,
)
from twinsvm.experiments.tuning import Neighbourhood, Tuned, get_powers_of_two
from twinsvm.plot import style

PARTS = ("ripley", "linear", "rbf", "nested")
MODELS = ("TBSVM", "PTSVM", "RPTSVM", "IPTSVM", "SVC")
_POWERS = get_powers_of_two(-8, 8)
_EPSILONS = tuple(step / 20 for step in range(1, 11))
_SECOND_PENALTY = {"TBSVM": "alpha", "RPTSVM": "alpha", "IPTSVM": "C_own"}

_PUBLISHED_RIPLEY = {
    "TBSVM": (88.40, 85.10),
    "PTSVM": (88.40, 84.50),
    "RPTSVM": (88.80, 85.20),
    "IPTSVM": (89.20, 85.50),
}
_PUBLISHED = {
    "linear": {
        "Australian": (86.10, 86.81, 86.67, 87.10),
        "House votes": (95.47, 95.17, 95.56, 95.64),
        "Heart-c": (85.13, 84.50, 85.36, 85.16),
        "Heart-Statlog": (84.81, 83.70, 85.19, 85.19),
        "Monk3": (84.91, 83.88, 83.97, 84.33),
        "Sonar": (80.13, 79.33, 80.54, 80.33),
        "SPECTF": (80.19, 80.16, 80.33, 80.46),
    },
    "rbf": {
        "Australian": (86.96, 86.81, 87.10, 87.25),
        "House votes": (95.87, 95.40, 95.87, 96.09),
        "Heart-c": (85.13, 84.81, 85.19, 85.19),
        "Heart-Statlog": (84.44, 84.48, 84.81, 85.56),
        "Monk3": (98.26, 98.06, 98.14, 98.23),
        "Sonar": (89.26, 88.94, 90.38, 89.62),
        "SPECTF": (82.37, 82.25, 82.85, 82.64),
    },
}
_KERNELS = {"linear": ("Table 2", "linear"), "rbf": ("Table 3", "RBF")}
_SEARCH_DESCRIPTIONS = {
    "quick": "This is a quick run, on a few points of the paper's grid and with fewer folds: it "
    "shows that the experiments run, and its figures are not a reproduction.",
    "staged": "The paper's grid is searched in stages, from every second power of two to the "
    "neighbours of the best point. A full run searches all of it.",
    "full": "Every point of the paper's grid is searched; the nested tables search it in stages.",
}


def build_grids(model: str, kernel: str, effort: str) -> list[dict[str, Any]]:
    """Return a model's search. Every value is on the paper's grid."""
    first = ["C", "gamma"] if kernel == "rbf" else ["C"]
    second = [_SECOND_PENALTY[model]] if model in _SECOND_PENALTY else []
    tube = {"epsilon": _EPSILONS} if model == "IPTSVM" else {}
    full_grid = dict.fromkeys(first + second, _POWERS) | tube
    stages: list[dict[str, Any]]
    if effort == "full":
        stages = [full_grid]
    elif effort == "staged":
        even = get_powers_of_two(-8, 8, 2)
        # Each model's first stage has a third axis of three values, if it has one to search.
        third = (
            {"epsilon": (0.1, 0.3, 0.5)}
            if tube
            else dict.fromkeys(second, get_powers_of_two(-6, 6, 6))
        )
        stages = [
            dict.fromkeys(["C", "gamma"] if kernel == "rbf" else ["C", *second], even),
            dict.fromkeys(["C", *second], even) if second and kernel == "rbf" else {},
            tube,
            {name: Neighbourhood(values) for name, values in full_grid.items()},
        ]
        stages[0] = third | stages[0]
    elif effort == "coarse":
        axes = {"C": get_powers_of_two(-6, 6, 3), "gamma": get_powers_of_two(-8, 0, 2)}
        stages = [
            {name: axes[name] for name in first},
            dict.fromkeys(second, get_powers_of_two(-8, 8, 2)),
            dict.fromkeys(tube, (0.05, 0.35, 0.5)),
        ]
    else:
        axes = {"C": get_powers_of_two(-3, 3, 3), "gamma": get_powers_of_two(-7, -1, 3)}
        stages = [{name: axes[name] for name in first}]
    return [stage for stage in stages if stage]


def _build_tuned_model(run: Reproduction, effort: str, name: str, kernel: str) -> Tuned:
    settings = {"device": run.device, "decision": "distance"}  # The paper's decision rule.
    model = SVC() if name == "SVC" else create_classifier(name).set_params(**settings)
    return Tuned(model.set_params(kernel=kernel), build_grids(name, kernel, effort))


def _build_models(
    run: Reproduction, kernel: str, effort: str, *, svc: bool = False
) -> dict[str, Tuned]:
    names = select_names(run.models, MODELS, "models")
    return {
        name: _build_tuned_model(run, effort, name, kernel)
        for name in names
        if svc or name != "SVC"
    }


def _run_ripley(run: Reproduction) -> None:
    data, is_original = run.source.load_ripley()
    models, sets = _build_models(run, "rbf", run.effort), {"Ripley": data}
    result = run.run_comparison("Table 1", models, sets, inner_cv=5 if run.is_quick else 10)
    scores = result.scores.set_index("model")
    labels = {"tuning_score": "cross-validation, 250 rows", "score": "test, 1,000 rows"}
    rows = [
        [label]
        + [
            format_score(scores[column][model])
            + f" [{_PUBLISHED_RIPLEY[model][line]:.2f}]" * is_original
            for model in models
        ]
        for line, (column, label) in enumerate(labels.items())
    ]
    run.tables.append(Table("Table 1: Ripley, RBF kernel", ["accuracy, %", *models], rows))
    if "IPTSVM" not in models or scores.error["IPTSVM"]:
        return
    best = models["IPTSVM"].build_estimator(scores.parameters["IPTSVM"])
    sweep = {f"ε = {value:.2f}": (best, {"epsilon": [value]}) for value in _EPSILONS}
    curve = run.run_comparison("Figure 1", sweep, sets, inner_cv=result.protocol.inner_cv).scores
    caption = "Figure 1: IPTSVM's accuracy on Ripley against ε, the other parameters as in Table 1."
    run.figures.append(LazyFigure("iptsvm-epsilon", caption, partial(_draw_curve, curve, labels)))
    rows = [[line.model, *map(format_score, line[list(labels)])] for _, line in curve.iterrows()]
    run.tables.append(Table("Figure 1: IPTSVM on Ripley", ["accuracy, %", *labels.values()], rows))


def _draw_curve(curve: pd.DataFrame, labels: dict[str, str]) -> Figure:
    figure = Figure((5.5, 3.2), layout="constrained")
    ax = figure.subplots()
    for index, (column, label) in enumerate(labels.items()):
        ax.plot(
            _EPSILONS,
            100 * curve[column],
            marker="os"[index],
            color=style.get_colour(index),
            label=label,
        )
    ax.set(xlabel="ε", ylabel="accuracy, %", xticks=_EPSILONS)
    ax.legend(fontsize="small", loc="center left")
    return figure


def _run_published_protocol(run: Reproduction, sets: dict[str, LabelledRows], kernel: str) -> None:
    name, kind = _KERNELS[kernel]
    folds, repeat_count = (5, run.repeats or 1) if run.is_quick else (10, run.repeats or 10)
    data = split_datasets(sets, folds, range(run.seed, run.seed + 1 + repeat_count))
    result = run.run_comparison(name, _build_models(run, kernel, run.effort), data, nested=False)
    tuned_folds = run.results[name] = replace(result, scores=result.scores.query("repeat == 0"))
    new_folds = replace(result, scores=result.scores.query("repeat > 0"))
    run.results[f"{name}, new folds"] = new_folds
    published = pd.DataFrame(_PUBLISHED[kernel], MODELS[:4]).T
    run.tables += [
        build_score_table(
            tuned_folds,
            f"{name}: {kind} kernel, the paper's protocol",
            f"Accuracy in %, mean ± standard deviation over the {folds} folds that also chose the "
            "parameters, and so optimistic.",
            published=published,
        ),
        *_build_t_test_tables(tuned_folds, name),
        build_score_table(
            new_folds,
            f"{name}: the same parameters on new folds",
            f"New shuffles of the same rows: {repeat_count}. Less optimistic, but still biased.",
        ),
        build_time_table(result, f"{name}: time to fit, in milliseconds"),
    ]


def _build_t_test_tables(result: Any, name: str) -> list[Table]:
    title = f"{name}: IPTSVM against the others"
    return build_t_test_tables(result, "IPTSVM", title) if "IPTSVM" in result.models else []


def _run_nested_protocol(run: Reproduction, sets: dict[str, LabelledRows], kernel: str) -> None:
    effort = {"quick": "quick", "staged": "coarse", "full": "staged"}[run.effort]
    name, (outer, inner) = (
        f"Nested, {_KERNELS[kernel][1]} kernel",
        (3, 2) if run.is_quick else (10, 5),
    )
    models = _build_models(run, kernel, effort, svc=True)
    result = run.run_comparison(
        name, models, split_datasets(sets, outer, [run.seed]), inner_cv=inner
    )
    note = (
        f"Accuracy in %, mean ± standard deviation over {outer} folds, each tuned by {inner}-fold "
        f"cross-validation of its own training rows with the {effort} search."
    )
    run.tables += [build_score_table(result, name, note), *_build_t_test_tables(result, name)]
    run.add_ranking(result, f"{name}: ranks", f"iptsvm-ranks-{kernel}")


def run_experiments(run: Reproduction) -> Document:
    """Run Tables 1 to 3 and Figure 1 as published, then the tables with nested tuning and `SVC`."""
    parts = select_names(run.parts or PARTS, (*PARTS, "gaps"), "parts")
    if not _build_models(run, "linear", "quick"):
        parts = [part for part in parts if part == "nested"]
    run.notes += [
        "Published figures are in square brackets. The paper leaves two things open: here the "
        "columns are standardised, and both classes share their constants (C1 = C3 is C_own, "
        "C2 = C4 is C).",
        _SEARCH_DESCRIPTIONS[run.effort],
    ]
    sets = (
        run.source.load_public_datasets(_PUBLISHED["rbf"])
        if set(parts) - {"ripley", "gaps"}
        else {}
    )
    if "ripley" in parts:
        _run_ripley(run)
    for kernel in _KERNELS:
        if kernel in parts:
            _run_published_protocol(run, sets, kernel)
    if "nested" in parts:
        for kernel in _KERNELS:
            _run_nested_protocol(run, sets, kernel)
    if "gaps" in parts:
        run_sensitivity_analysis(run, partial(_build_tuned_model, run, run.effort))
    return run.build_document("Improved projection twin SVM: the paper's experiments")
