"""The experiments of *Robust Smooth Support Vector Machine*."""

from functools import partial
from typing import Any

import pandas as pd
from matplotlib.figure import Figure
from sklearn.model_selection import StratifiedShuffleSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from twinsvm.datasets import make_two_moons
from twinsvm.experiments.document import Document, LazyFigure
from twinsvm.experiments.papers.datasets import DATASETS, concatenate_holdouts
from twinsvm.experiments.papers.reproduction import Reproduction, select_names
from twinsvm.experiments.results import Comparison
from twinsvm.experiments.summary import build_ranking, build_score_table, build_t_test_tables
from twinsvm.experiments.trials import Data
from twinsvm.experiments.tuning import GammaMultiples, Neighbourhood, Tuned, get_powers_of_two
from twinsvm.models.smooth import RSSVM, SSVM
from twinsvm.plot import boundary

PARTS = ("synthetic", "public")
_POTENTIALS = {"RSSVM": "l1-l2", "Fair": "fair", "Log-cosh": "log-cosh", "Welsch": "welsch"}
MODELS = ("SSVM", *_POTENTIALS)
_NOISE = 0.2
_PUBLISHED = {"Two-Moon": {"SSVM": 86.0, "RSSVM": 99.0}, "Ripley": {"SSVM": 80.4, "RSSVM": 85.1}}


def _build_models(run: Reproduction, names: Any) -> dict[str, Tuned]:
    """Give every model the same search over C and γ; a potential's θ is searched as well."""
    C, gamma, theta = (
        get_powers_of_two(-6, 6, 2),
        get_powers_of_two(-3, 3, 2),
        get_powers_of_two(-4, 4, 4),
    )
    if run.is_quick:
        C, gamma = get_powers_of_two(-4, 4, 4), get_powers_of_two(-1, 3, 2)
    elif run.effort == "full":
        C, gamma = get_powers_of_two(-8, 8), get_powers_of_two(-4, 4)
    first = {"C": C, "gamma": GammaMultiples(gamma)}
    finer = {"C": Neighbourhood(get_powers_of_two(-8, 8))}
    searches: dict[str, tuple[list[Any], list[Any]]] = {
        "quick": ([first], [first]),
        "staged": ([first, finer], [first, finer | {"theta": theta}]),
        "full": ([first], [first | {"theta": get_powers_of_two(-4, 4, 2)}]),
    }
    smooth, robust = searches[run.effort]
    return {
        name: Tuned(SSVM(device=run.device), smooth)
        if name == "SSVM"
        else Tuned(RSSVM(potential=_POTENTIALS[name], device=run.device), robust)
        for name in select_names(run.models, MODELS, "models")
        if name in names
    }


def _build_t_test_tables(result: Comparison, name: str, *, corrected: bool) -> Any:
    title = f"{name}: RSSVM against the others"
    return (
        build_t_test_tables(result, "RSSVM", title, corrected=corrected)
        if "RSSVM" in result.models
        else []
    )


def _run_synthetic_experiments(run: Reproduction) -> None:
    draws = run.repeats or (3 if run.is_quick else 20)
    moons = concatenate_holdouts(
        (make_two_moons(200, random_state=2 * n), make_two_moons(1000, random_state=2 * n + 1))
        for n in range(run.seed, run.seed + draws)
    )
    ripley, is_original = run.source.load_ripley()
    sets = {"Two-Moon": moons, "Ripley": ripley._replace(splits=list(ripley.splits or ()) * draws)}
    models, name = _build_models(run, MODELS), "Two-Moon and Ripley"
    result = run.run_comparison(name, models, sets, noise=_NOISE, inner_cv=3 if run.is_quick else 5)
    published = pd.DataFrame(_PUBLISHED).T
    note = (
        f"Accuracy in % on 1,000 other rows with true labels, mean ± standard deviation over "
        f"{draws} draws. Each draw has new flips, and for Two-Moon new rows."
    )
    run.tables += [
        build_score_table(
            result,
            f"{name}, 20% of the training labels flipped",
            note,
            published=published if is_original else published.drop("Ripley"),
        ),
        # The draws are independent, so the plain test is the right one.
        *_build_t_test_tables(result, name, corrected=False),
    ]
    plotted_models = _build_models(run, MODELS[:2])
    if plotted_models and result.failures.empty:
        caption = "Figure 1: the first draw's training rows, flips included, and each boundary."
        draw = partial(_draw_boundaries, result, plotted_models, sets)
        run.figures.append(LazyFigure("rssvm-boundaries", caption, draw))


def _draw_boundaries(result: Comparison, models: dict[str, Tuned], sets: dict[str, Data]) -> Figure:
    figure = Figure((4 * len(models), 6), layout="constrained")
    first = result.scores.query("repeat == 0").set_index(["dataset", "model"])
    panels = figure.subplots(len(sets), len(models), squeeze=False)
    for axes, (name, (X, y, _, splits)) in zip(panels, sets.items(), strict=True):
        train = (splits or ())[0][0][0]
        X, y = X[train], result.protocol.flip_training_labels(y[train], 0, 0)
        for ax, (label, model) in zip(axes, models.items(), strict=True):
            record = first.loc[name, label]
            fitted = make_pipeline(StandardScaler(), model.build_estimator(record.parameters)).fit(
                X, y
            )
            boundary(fitted, X, y, ax, planes=False)
            ax.set_title(f"{name}, {label}: {record.score:.1%} on the test rows", fontsize="medium")
    return figure


def _run_public_experiments(run: Reproduction) -> None:
    models, count = _build_models(run, MODELS[:2]), run.repeats or (2 if run.is_quick else 100)
    if not models:
        return
    halves = StratifiedShuffleSplit(count, test_size=0.5, random_state=run.seed)
    sets = {
        name: Data(X, y, splits=[[split] for split in halves.split(X, y)])
        for name, (X, y) in run.source.load_public_datasets(DATASETS).items()
    }
    note = f"Accuracy in %, mean ± standard deviation over {count} half-and-half splits."
    for name, noise in (("Public sets, true labels", 0.0), ("Public sets, 20% flipped", _NOISE)):
        result = run.run_comparison(
            name, models, sets, noise=noise, inner_cv=3 if run.is_quick else 5
        )
        run.tables += [
            build_score_table(
                result, f"{name}: training half, as labelled", note, column="train_score"
            ),
            build_score_table(result, f"{name}: test half", note),
            *_build_t_test_tables(result, name, corrected=True),
        ]
        run.tables += build_ranking(result, f"{name}: ranks")[0]


def run_experiments(run: Reproduction) -> Document:
    """Run the noisy Two-Moon and Ripley experiments, Figure 1, and the half-and-half protocol."""
    parts = select_names(run.parts, PARTS, "parts")
    run.notes.append(
        "Published figures are in square brackets. RSSVM has the paper's L1-L2 potential; Fair, "
        "Log-cosh and Welsch are RSSVM with the other three. Columns are standardised, and every "
        "model is tuned by cross-validation on its training labels, flips included."
    )
    if run.is_quick:
        run.notes.append(
            "This is a quick run, with a coarse grid and few repeats: it shows that the "
            "experiments run, and its figures are not a reproduction."
        )
    if "synthetic" in parts:
        _run_synthetic_experiments(run)
    if "public" in parts:
        run.notes.append("The public sets are our choice; the paper's own ten are not known.")
        _run_public_experiments(run)
    return run.build_document("Robust smooth SVM: the paper's experiments")
