"""Write a fitted model as an ONNX file."""

import os
from importlib.util import find_spec

from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from twinsvm.auto.estimators.base import TableEstimator
from twinsvm.auto.estimators.prepared import to_table_estimator
from twinsvm.columns.preprocessor import PassthroughPreprocessor
from twinsvm.columns.schema import Schema
from twinsvm.fitted.predictor import Predictor
from twinsvm.io.atomic import open_atomic_file
from twinsvm.models.base import KernelModel
from twinsvm.runtime.formatting import quote_value
from twinsvm.runtime.messages import InputError, Option

_RESERVED_NAMES = ("", "prediction", "probabilities")


def export_onnx(model: BaseEstimator, path: str | os.PathLike[str]) -> None:
    """Write a fitted model as an ONNX file, which predicts without Python or this package.

    It needs the extra `twinsvm[onnx]`. The graph includes the preprocessing, the calibration and
    the threshold. The file is written atomically, and holds the same training rows as the model.

    A model of a table has one input of shape (n, 1) for each used column, with the column's name:
    float64 with NaN for a missing number, float64 Unix seconds for a date, and a string for a
    category, with "" for a missing one. A plain model has one float64 input, `X`. The outputs are
    `prediction`, and `probabilities` if the model has them. docs/deployment.md has the details.

    Parameters
    ----------
    model : estimator
        A fitted `AutoSVM` or `AutoSVR`, a plain model with a named kernel, or a `Prepared` one.
    path : str or path
        The file to write. One that exists is replaced.

    Raises
    ------
    ValueError
        If the model has a text column, a callable kernel or another library's estimator.

    Examples
    --------
    >>> from tempfile import TemporaryDirectory
    >>> from onnxruntime import InferenceSession
    >>> from twinsvm import IPTSVM, export_onnx
    >>> model = IPTSVM().fit([[0], [1], [4], [5]], ["a", "a", "b", "b"])
    >>> with TemporaryDirectory() as directory:
    ...     export_onnx(model, f"{directory}/model.onnx")
    ...     session = InferenceSession(f"{directory}/model.onnx")
    >>> session.run(["prediction"], {"X": [[4.5]]})[0].tolist()
    ['b']
    """
    predictor = _get_exportable_predictor(model)
    preprocessor = to_table_estimator(model).preparation_
    if not isinstance(preprocessor, PassthroughPreprocessor):
        _check_columns(preprocessor.schema)
    if find_spec("onnx") is None:
        raise InputError("Export needs the extra twinsvm[onnx]. To add it, run: pip install onnx")
    from twinsvm.io.onnx.model import build_model

    content = build_model(preprocessor, predictor).SerializeToString()
    with open_atomic_file(path) as file:
        file.write(content)


def _get_exportable_predictor(model: BaseEstimator) -> Predictor:
    """Return the predictor of `model`, or raise an error if its prediction runs other code."""
    if isinstance(model, TableEstimator | KernelModel):
        check_is_fitted(model)
        table_model = to_table_estimator(model)
        if callable(table_model.model_params.get("kernel")):
            raise InputError(
                t"Cannot export a callable kernel. Train with a named one, such as "
                t"{Option('kernel', 'rbf')}."
            )
        if (predictor := table_model.predictor) is not None:
            return predictor
    raise InputError(
        f"Cannot export a {type(getattr(model, 'estimator_', model)).__name__}. Export a plain "
        "model of this package, Prepared with one, AutoSVM or AutoSVR. For a search, export its "
        "best_estimator_."
    )


def _check_columns(schema: Schema) -> None:
    """Raise an error for a column that cannot be an input of the graph."""
    for index in schema.used_indices.tolist():
        name = schema.get_name(index)
        if schema.get_kind(index) == "text":
            raise InputError(
                f"Cannot export column {quote_value(name)}, because it holds free text, which "
                "ONNX's standard operators cannot tokenise as training did. Train without that "
                "column, or serve the saved model from Python with twinsvm.load."
            )
        if name in _RESERVED_NAMES:
            raise InputError(
                f"Cannot export column {quote_value(name)}, because an input's name must not be "
                "empty or that of an output. Rename the column, and train again."
            )
