"""Classification and regression with twin and robust smooth support vector machines.

Start with one of these. Each has its own `help`.

- `AutoSVM` takes a raw table, tunes itself and gives probabilities.
- `AutoSVR` does the same for a numeric target, and gives prediction intervals.
- `IPTSVM`, `SSVM`, `RSSVM` and the other plain models take a numeric X, as `SVC` does.
- `PathSearchCV` tunes a plain model, as `GridSearchCV` does but faster.
- `assess`, `explain` and `suspect_labels` give a held-out score, the reasons for a prediction, and
  the rows whose labels look wrong.
- `check_drift` says which columns of new rows are unlike the training rows.
- `save` and `load` write and read a model file that holds no pickle.
- `export_onnx` writes a model that predicts without Python.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from twinsvm.auto.assessment.assess import assess as assess
    from twinsvm.auto.drift import check_drift as check_drift
    from twinsvm.auto.estimators.classifier import AutoSVM as AutoSVM
    from twinsvm.auto.estimators.prepared import Prepared as Prepared
    from twinsvm.auto.estimators.regressor import AutoSVR as AutoSVR
    from twinsvm.auto.explanation.explain import explain as explain
    from twinsvm.auto.label_quality.audit import suspect_labels as suspect_labels
    from twinsvm.columns.findings import DriftWarning as DriftWarning
    from twinsvm.experiments.comparison import compare as compare
    from twinsvm.io.model_file.archive import load as load
    from twinsvm.io.model_file.archive import save as save
    from twinsvm.io.onnx.export import export_onnx as export_onnx
    from twinsvm.models.hyperplane import GEPSVM as GEPSVM
    from twinsvm.models.hyperplane import LSTSVM as LSTSVM
    from twinsvm.models.hyperplane import NPSVM as NPSVM
    from twinsvm.models.hyperplane import TBSVM as TBSVM
    from twinsvm.models.hyperplane import TWSVM as TWSVM
    from twinsvm.models.nonparallel_hyperplane import NHSVM as NHSVM
    from twinsvm.models.parametric_margin import TPMSVM as TPMSVM
    from twinsvm.models.projection import IPTSVM as IPTSVM
    from twinsvm.models.projection import LSPTSVM as LSPTSVM
    from twinsvm.models.projection import PTSVM as PTSVM
    from twinsvm.models.projection import RPTSVM as RPTSVM
    from twinsvm.models.regression import SSVR as SSVR
    from twinsvm.models.smooth import RSSVM as RSSVM
    from twinsvm.models.smooth import SSVM as SSVM
    from twinsvm.report.page import write_report as write_report
    from twinsvm.search.path_search import PathSearchCV as PathSearchCV

__version__ = "0.3.0"

# Names are imported on first use, so that the command line's help does not wait for the numerics.
_HOMES = {
    name: module
    for module, names in {
        "auto.assessment.assess": ("assess",),
        "auto.drift": ("check_drift",),
        "columns.findings": ("DriftWarning",),
        "auto.label_quality.audit": ("suspect_labels",),
        "auto.estimators.classifier": ("AutoSVM",),
        "auto.estimators.regressor": ("AutoSVR",),
        "auto.explanation.explain": ("explain",),
        "search.path_search": ("PathSearchCV",),
        "auto.estimators.prepared": ("Prepared",),
        "experiments.comparison": ("compare",),
        "io.model_file.archive": ("load", "save"),
        "io.onnx.export": ("export_onnx",),
        "models.hyperplane": ("GEPSVM", "LSTSVM", "NPSVM", "TBSVM", "TWSVM"),
        "models.nonparallel_hyperplane": ("NHSVM",),
        "models.parametric_margin": ("TPMSVM",),
        "models.projection": ("IPTSVM", "LSPTSVM", "PTSVM", "RPTSVM"),
        "models.regression": ("SSVR",),
        "models.smooth": ("RSSVM", "SSVM"),
        "report.page": ("write_report",),
    }.items()
    for name in names
}
__all__ = sorted(_HOMES)

PLAIN_CLASSIFIERS = tuple(name for name in __all__ if name.isupper() and name != "SSVR")
"""The names of the classifiers that solve one stated objective."""


def __getattr__(name: str) -> Any:
    if name in ("datasets", "plot"):
        return import_module(f"twinsvm.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'twinsvm' has no attribute {name!r}")
    return getattr(import_module(f"twinsvm.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "datasets", "plot"]
