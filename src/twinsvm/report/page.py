"""Assemble the report: one self-contained HTML page."""

import os
from collections.abc import Callable, Mapping, Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from twinsvm import __version__
from twinsvm.auto.assessment.assess import suppress_fold_warnings
from twinsvm.auto.assessment.result import (
    Assessment,
    ClassificationAssessment,
    RegressionAssessment,
)
from twinsvm.auto.data.training_table import TrainingTable, read_training_table, validate_column
from twinsvm.auto.estimators.base import TableEstimator
from twinsvm.auto.estimators.prepared import to_table_estimator
from twinsvm.columns.findings import merge_findings
from twinsvm.columns.frames import TableLike, check_table, is_numeric_table
from twinsvm.columns.schema import Schema
from twinsvm.io.atomic import open_atomic_file
from twinsvm.report.classification import build_classification_context
from twinsvm.report.effects import compute_effects
from twinsvm.report.figures import draw_effects
from twinsvm.report.importance import compute_importance
from twinsvm.report.perturbation import HeldOutData
from twinsvm.report.regression import build_regression_context
from twinsvm.report.search import summarise_search
from twinsvm.report.templating import load_template
from twinsvm.runtime.messages import InputError, Option


def write_report(
    path: str | os.PathLike[str],
    *,
    model: BaseEstimator,
    X: TableLike,
    y: ArrayLike,
    assessment: Assessment,
    source: str = "a table",
    target: str | None = None,
    source_rows: ArrayLike | None = None,
    ids: Mapping[str, ArrayLike] | pd.DataFrame | None = None,
    notes: Sequence[str] = (),
    command: str = "",
    format_option: Callable[[Option], str] = str,
) -> None:
    """Write an HTML report on a fitted model and its held-out score.

    The report is one file that needs no network, and is written atomically. Its contents
    are described in docs/report.md.

    Parameters
    ----------
    path : str or path
        The HTML file to write.
    model : AutoSVM, AutoSVR, Prepared, or a plain estimator
        Fitted, or loaded from a file. A plain estimator, such as `SSVR`, needs a numeric X.
    X, y
        What it was fitted on.
    assessment : Assessment
        What `twinsvm.assess` gave for the same model and rows.
    source : str, default="a table"
        The name to show for the table.
    target : str, default=None
        The name to show for its target column. None is "label", or "target" for a regression.
    source_rows : array-like of shape (n_samples,), default=None
        Each row's number in the file. By default rows are counted from 1.
    ids : DataFrame or dict of array-likes of shape (n_samples,), default=None
        Columns that identify the rows, shown beside the suspect labels or targets.
    notes : list of str, default=()
        Shown with the model's and the assessment's own.
    command : str, default=""
        The command line that reproduces this report.
    format_option : callable, default=str
        Spells the options that the page mentions. By default they are Python parameters.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> from twinsvm import IPTSVM, Prepared, assess, datasets, write_report
    >>> X, y = datasets.make_ripley(random_state=0)
    >>> model = Prepared(IPTSVM()).fit(X, y)
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     path = pathlib.Path(directory, "report.html")
    ...     write_report(path, model=model, X=X, y=y, assessment=assess(model, X, y))
    ...     path.read_bytes()[:15]
    b'<!doctype html>'
    """
    if not hasattr(model, "n_features_in_"):
        raise InputError(f"A report needs a fitted model. Fit the {type(model).__name__} first.")
    if type(assessment.fits[0][0]) is not type(model):
        raise InputError("`assessment` is not of `model`. Assess the model to report on.")
    if not (isinstance(model, TableEstimator) or is_numeric_table(check_table(X))):
        raise InputError("X has columns that are not numbers, so a report needs Prepared(model).")
    model = to_table_estimator(model)
    is_regression = model.task == "regression"
    table = read_training_table(X, y, column_kinds=model.column_kinds, regression=is_regression)
    _check_assessment(model, table, assessment)
    row_count = len(table.rows)

    def validate_row_names(values: ArrayLike, name: str) -> np.ndarray:
        return validate_column(values, row_count, name).to_numpy(object, na_value="")

    messages: dict[str, list[str]] = {"note": list(notes), "caution": []}
    for finding in merge_findings(assessment.findings, model.findings_):
        messages[finding.severity].append(finding.message.format(format_option))
    source_rows = np.arange(1, row_count + 1) if source_rows is None else source_rows
    id_columns = {} if ids is None else dict(ids.items())
    data = HeldOutData(table.parsed, assessment)
    with suppress_fold_warnings():
        context = _build_column_context(data, model.schema_, table.screening.ranked_columns)
        match assessment:
            case ClassificationAssessment():
                context |= build_classification_context(model, assessment, data)
            case RegressionAssessment():
                context |= build_regression_context(assessment)
    page = load_template(f"report/templates/{model.task}.html").render(
        version=__version__,
        source=source,
        target=("target" if is_regression else "label") if target is None else target,
        command=command,
        format_option=lambda name: format_option(Option(name)).strip("`"),
        row_count=row_count,
        schema=model.schema_,
        row_numbers=validate_row_names(source_rows, "source_rows"),
        ids={name: validate_row_names(values, "ids") for name, values in id_columns.items()},
        cautions=messages["caution"],
        notes=list(dict.fromkeys(messages["note"])),
        result=assessment,
        is_weighted=np.ptp(assessment.weights) > 0,
        search=summarise_search(model),
        summary=model.describe_model(),
        **context,
    )
    with open_atomic_file(path) as file:
        file.write(page.encode(errors="replace"))  # A file name may hold undecodable bytes.


def _check_assessment(model: TableEstimator, table: TrainingTable, result: Assessment) -> None:
    """Raise InputError unless `model`, `table` and `result` are of the same rows and columns."""
    targets, schema = table.regression_target, model.schema_
    targets = table.classes[table.codes] if targets is None else targets
    if result.rows[-1] >= len(targets) or not np.array_equal(targets[result.rows], result.truth):
        raise InputError("The assessment is of other rows than X and y.")
    if table.schema.names != schema.names or len(table.schema) != len(schema):
        raise InputError("X must have the columns that the model was fitted on, in their order.")
    positive_indices = (None, getattr(result, "positive_index", None))
    if model.positive_index not in positive_indices:
        raise InputError("The assessment has another positive class than the model.")


def _build_column_context(
    data: HeldOutData, schema: Schema, ranked_columns: list[int]
) -> dict[str, object]:
    """Return the importance and the effects, which need new predictions from the folds' models."""
    columns = [column for column in ranked_columns if schema.get_kind(column) != "unused"]
    importance = compute_importance(data, columns)
    effects = compute_effects(data, schema, list(importance.losses))
    figures = draw_effects(effects, is_probability=data.assessment.task == "classification")
    return {"importance": importance, "effects": list(zip(effects, figures, strict=True))}
