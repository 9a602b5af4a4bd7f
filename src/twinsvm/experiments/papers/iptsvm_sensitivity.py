"""Sensitivity analysis for the cells of the IPTSVM paper's tables that are far from ours."""

from collections.abc import Callable
from itertools import product
from typing import Any

from sklearn.preprocessing import MinMaxScaler, minmax_scale

from twinsvm.experiments.papers.datasets import concatenate_holdouts
from twinsvm.experiments.papers.reproduction import Reproduction, split_datasets
from twinsvm.experiments.summary import build_score_table
from twinsvm.experiments.tuning import Tuned, get_powers_of_two


def run_sensitivity_analysis(run: Reproduction, build_model: Callable[[str, str], Tuned]) -> None:
    """Vary what the paper leaves open. `build_model` takes a model's name and a kernel."""

    def add_table(title: str, models: dict[str, Tuned], data: Any, **options: Any) -> None:
        result = run.run_comparison(title, models, data, **{"nested": False} | options)
        run.tables.append(build_score_table(result, title, "Accuracy in %.", average=False))

    X, y, _, splits = run.source.load_ripley()[0]
    train, test = (splits or ())[0][0]
    scale = MinMaxScaler().fit(X[train]).transform
    tests = {"by the training rows": scale(X[test]), "by their own range": minmax_scale(X[test])}
    ripley = {
        name: concatenate_holdouts([((scale(X[train]), y[train]), (rows, y[test]))])
        for name, rows in tests.items()
    }
    title, iptsvm = "Ripley, test rows scaled to [0, 1]", {"IPTSVM": build_model("IPTSVM", "rbf")}
    add_table(title, iptsvm, ripley, nested=True, inner_cv=10, prepare=None)

    sets = run.source.load_public_datasets(["Monk3", "Sonar"])
    coarse = {
        "C": list(product(get_powers_of_two(-8, 8, 2), repeat=2)),
        "alpha": get_powers_of_two(-8, 8, 2),
    }
    grids: dict[str, Any] = {
        "TBSVM": coarse,
        "PTSVM": {"C": list(product(get_powers_of_two(-8, 8), repeat=2))},
        "RPTSVM": coarse,
    }
    free = {
        name: Tuned(build_model(name, "linear").estimator, [grid]) for name, grid in grids.items()
    }
    add_table("Linear kernel, a C for each class", free, split_datasets(sets, 10, [run.seed]))
    if "Sonar" not in sets:
        return

    X, y = sets["Sonar"]
    scalings = split_datasets(
        {"unscaled": (X, y), "scaled to [0, 1]": (minmax_scale(X), y)}, 10, [run.seed]
    )
    robust = {"RPTSVM": build_model("RPTSVM", "rbf")}
    models = {"linear PTSVM": build_model("PTSVM", "linear")}
    models |= {f"RBF {name}": tuned for name, tuned in (robust | iptsvm).items()}
    add_table("Sonar, other scalings", models, scalings, prepare=None)
    shuffles = {
        f"shuffle {seed}": split_datasets(sets, 10, [seed])["Sonar"]
        for seed in range(run.seed + 1, run.seed + 5)
    }
    add_table("Sonar, RBF kernel, other shuffles", robust | iptsvm, shuffles)
