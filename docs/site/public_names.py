"""The public names, by page of the reference. The site and the docstring tests read this."""

import inspect
from importlib import import_module

import twinsvm

MODULES = ["twinsvm.plot", "twinsvm.datasets", "twinsvm.extend"]
"""Each of these is one page, with everything in its `__all__`."""

_WARNINGS = "TableWarning NewRowsWarning UnseenCategoryWarning OutOfRangeWarning EmptyColumnWarning"
_ASSESSMENT_KINDS = ("", "Classification", "Regression")
_BESIDE = {
    "assess": [f"twinsvm.auto.assessment.{kind}Assessment" for kind in _ASSESSMENT_KINDS],
    "compare": [
        "twinsvm.experiments.results.Comparison",
        "twinsvm.experiments.results.NoiseComparison",
        "twinsvm.experiments.trials.Data",
        "twinsvm.experiments.tuning.Tuned",
    ],
}

# A class's other methods are for the package's own use, or are documented by scikit-learn.
_METHODS = [
    *("fit", "predict", "predict_proba", "predict_interval", "decision_function", "distances"),
    *("transform", "fit_transform", "score", "summary"),
    *("at_threshold", "cost", "table", "t_tests", "win_tie_loss", "plot", "save"),
]
_EXTENSION_METHODS = {
    "Loss": ["of", "where", "mirrored", "total"],
    "Twin": ["_loss", "_row_weights", "_row_loss", "_bias"],
}


def resolve(name: str) -> object:
    """Return the object with a full dotted name."""
    module, _, attribute = name.rpartition(".")
    return getattr(import_module(module), attribute)


def methods(cls: type) -> list[str]:
    """Return the names of the methods that the reference shows for a class."""
    ours = [
        name
        for name in _METHODS
        if inspect.isfunction(method := getattr(cls, name, None))
        and method.__module__.startswith("twinsvm.")
    ]
    return _EXTENSION_METHODS.get(cls.__name__, ours)


def _exports(module: str) -> list[str]:
    names = (f"{module}.{name}" for name in import_module(module).__all__)
    return [name for name in names if callable(resolve(name))]


PAGES = {
    **{name: [f"twinsvm.{name}", *_BESIDE.get(name, [])] for name in twinsvm.__all__},
    "load_labelled": ["twinsvm.io.tables.load_labelled"],
    **{module: _exports(module) for module in MODULES},
    "Warnings": [f"twinsvm.columns.findings.{name}" for name in _WARNINGS.split()],
}
"""From a page's title to the full names that it describes."""
