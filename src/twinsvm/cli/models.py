"""Build the model that a command's options describe, and describe a fitted one."""

import ast
import difflib
import math
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import twinsvm
from twinsvm.runtime.formatting import format_count, format_values, quote_value
from twinsvm.runtime.messages import InputError, prefix_errors

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator

    from twinsvm.auto.estimators.base import TableEstimator
    from twinsvm.columns.labels import Task
    from twinsvm.columns.schema import Schema
    from twinsvm.io.tables import ColumnRoles, LabelledTable

MODELS = ("auto", *(name.lower() for name in twinsvm.PLAIN_CLASSIFIERS), "ssvr")
_LITERALS = {"true": True, "false": False, "none": None}
_NOUNS = {"category": ("category", "categories"), "tags": ("list of tags", "lists of tags")}


@dataclass(frozen=True)
class ModelOptions:
    """The options that select a model. With --model auto, its task may depend on the table."""

    name: str
    settings: list[str] | None
    device: str
    metric: str | None = None
    time_limit: float | None = None

    def resolve_roles(self, roles: ColumnRoles) -> ColumnRoles:
        """Validate the options, and return `roles` with the tasks that the model allows.

        This precedes reading the file, so that an error is immediate and does not name the file.
        """
        self._check_options(roles.task)
        if self.name == "ssvr":
            roles = replace(roles, task="regression")
        try:
            self._create_model(roles.task or "classification")
        except InputError as error:
            if roles.task or self.name != "auto":
                raise
            try:
                self._create_model("regression")
            except InputError:
                raise error from None
        return replace(roles, allow_regression=self.name == "auto")

    def build_model(self, table: LabelledTable) -> TableEstimator:
        """Return an unfitted model for the task and the declared column kinds of `table`."""
        model = self._create_model(table.task)
        return model.set_params(column_kinds=table.column_kinds) if table.column_kinds else model

    def _check_options(self, task: Task | None) -> None:
        name, time_limit = self.name, self.time_limit
        if name not in MODELS:
            raise InputError(
                f"There is no model {name!r}. Give --model one of: {', '.join(MODELS)}."
            )
        if name == "ssvr" and task == "classification":
            raise InputError("--model ssvr is a regressor, and --task is classification.")
        if name not in ("auto", "ssvr") and task == "regression":
            raise InputError(
                f"--model {name} is a classifier. For --task regression, use --model auto or ssvr."
            )
        if name != "auto" and (self.metric or time_limit is not None):
            option = "--metric" if self.metric else "--time-limit"
            raise InputError(
                f"{option} controls the search of --model auto, and --model {name} does not "
                "search. Leave one of them out."
            )
        if time_limit is not None and not 0 < time_limit < math.inf:
            raise InputError(f"--time-limit is {time_limit:g}; give a number of seconds above 0.")
        check_device(self.device)

    def _create_model(self, task: Task) -> TableEstimator:
        if self.name != "auto":
            model = getattr(twinsvm, self.name.upper())()
        elif task == "classification":
            model = twinsvm.AutoSVM(scoring=self.metric, time_limit=self.time_limit)
        else:
            refuse_classifier_options(metric=self.metric)
            model = twinsvm.AutoSVR(time_limit=self.time_limit)
        settings = dict(_parse_setting(text, self.name, model) for text in self.settings or ())
        model.set_params(**{"device": self.device} | settings)
        table_model: TableEstimator = model if self.name == "auto" else twinsvm.Prepared(model)
        table_model.check_params()
        return table_model


def refuse_classifier_options(**values: object) -> None:
    """Raise InputError if a regression is given any of these options, named without the dashes."""
    for name, value in values.items():
        if value is not None:
            raise InputError(f"--{name} is for classification, and the task is regression.")


def set_decision_options(
    model: TableEstimator,
    table: LabelledTable,
    positive: str | None,
    costs: list[str] | None,
    threshold: float | None,
) -> None:
    """Pass on --positive, --cost and --threshold, whose labels are written as in the file."""
    if model.task == "regression":
        refuse_classifier_options(positive=positive, cost=costs or None, threshold=threshold)
    if (positive is not None or threshold is not None) and "threshold" not in model.model_params:
        raise InputError("--positive and --threshold need the probabilities of --model auto.")
    if positive is not None:
        index = _find_class_index(table.origin.spellings, positive, "--positive")
        model.set_model_params(positive=table.classes[index])
    if threshold is not None:
        model.set_model_params(threshold=threshold)
    if costs:
        if "class_weight" not in model.model_params:
            raise InputError("This model takes no --cost. Choose another --model.")
        given = dict(_parse_cost(table, text) for text in costs)
        model.set_model_params(class_weight=dict.fromkeys(table.classes, 1.0) | given)
        model.check_params()


def _find_class_index(spellings: Sequence[str], written: str, option: str) -> int:
    from twinsvm.columns.parsing.dictionary import SpellingIndex

    if (index := SpellingIndex(spellings).find_index(written)) < 0:
        raise InputError(
            f"{option} names {quote_value(written)}, but the classes are "
            f"{format_values(spellings)}."
        )
    return index


def _parse_cost(table: LabelledTable, text: str) -> tuple[str | int, float]:
    label, equals, number = text.rpartition("=")
    try:
        cost = float(number)
    except ValueError:
        cost = math.nan
    if not (equals and 0 < cost < math.inf):
        raise InputError(f"--cost takes LABEL=NUMBER with a number above 0, not {text!r}.")
    return table.classes[_find_class_index(table.origin.spellings, label, "--cost")], cost


def check_device(device: str, *, here: bool = True) -> None:
    """Refuse a device that is unknown, or that is required on this machine and is missing."""
    from twinsvm.runtime.arrays import get_device_namespace

    if device not in ("cpu", "cuda"):
        raise InputError(f"--device is cpu or cuda, not {device!r}.")
    try:
        get_device_namespace(device if here else "cpu")
    except (ImportError, RuntimeError) as error:
        raise InputError(f"--device {device}: {error}") from None


def _parse_setting(text: str, model_name: str, model: BaseEstimator) -> tuple[str, Any]:
    known = model.get_params()
    name, equals, value = (part.strip() for part in text.partition("="))
    if not equals:
        raise InputError(f"--set takes NAME=VALUE, such as C=10, not {text!r}.")
    if name not in known:
        close = [other for other in known if other.lower() == name.lower()]
        close = close or difflib.get_close_matches(name, known, 1)
        hint = f"Did you mean {close[0]}?" if close else f"It has: {', '.join(known)}."
        if model_name == "auto":
            if model.task == "regression" and name in twinsvm.AutoSVM().get_params():
                hint = "It is for classification, and the task is regression."
            elif name in twinsvm.IPTSVM().get_params() | twinsvm.SSVR().get_params():
                hint = "It searches for such values itself; to fix them, choose another --model."
        raise InputError(f"--set: the model {model_name} has no parameter {name!r}. {hint}")
    return name, parse_value(value)


def parse_value(text: str) -> object:
    """Parse a Python literal. Any other text is a string, except true, false and none."""
    try:
        return ast.literal_eval(text)
    except ValueError, SyntaxError, TypeError:
        return _LITERALS.get(text.lower(), text)


def prefix_errors_with_table(source: str) -> AbstractContextManager[None]:
    """Name the table in any `InputError` that reading, fitting or predicting it raises."""
    from twinsvm.io.readers.sources import get_source_name

    return prefix_errors(get_source_name(source))


def open_model(
    path: Path, device: str = "cpu", threshold: float | None = None, positive: str | None = None
) -> TableEstimator:
    """Load a model, to predict on `device` and optionally at another threshold."""
    from twinsvm.auto.estimators.prepared import to_table_estimator

    check_device(device)
    model = to_table_estimator(twinsvm.load(path)).set_model_params(device=device)
    if model.task == "regression":
        refuse_classifier_options(threshold=threshold, positive=positive)
    if (threshold is not None or positive is not None) and model.decision_threshold is None:
        raise InputError(
            "--threshold and --positive are for a model of two classes from --model auto."
        )
    if positive is not None:
        index = _find_class_index(model.class_names, positive, "--positive")
        model.set_model_params(positive=model.classes_.tolist()[index])
    if threshold is not None:
        model.set_model_params(threshold=threshold)
    return model


def describe_stored_rows(model: TableEstimator, row_count: int) -> str:
    """Return a clause that says how many training rows the file of `model` holds."""
    if not row_count:
        return "holds no training rows"
    hint = " (none with --set n_landmarks=500)" if model.runs_search else ""
    return f"holds {format_count(row_count, 'training row')}{hint}"


def get_unused_columns(schema: Schema) -> dict[str, str]:
    """Return the columns that a model leaves out, each with the reason."""
    return {schema.get_name(index): reason for index, reason in schema.unused_reasons.items()}


def describe_columns(schema: Schema) -> list[tuple[str, str]]:
    """Return which columns a model uses, and why it leaves out the others, as labelled lines."""
    from twinsvm.columns.schema import KINDS

    fields = [("Features", format_count(len(schema.used_indices), "column"))]
    for kind in KINDS:
        if kind != "unused" and len(indices := schema.get_indices(kind)):
            names = format_values(map(schema.get_name, indices.tolist()), 6)
            fields.append(("", f"{format_count(len(indices), *_NOUNS.get(kind, [kind]))}: {names}"))
    reasons = get_unused_columns(schema)
    for reason in dict.fromkeys(reasons.values()):
        names = format_values((name for name in reasons if reasons[name] == reason), 6)
        fields.append(("Left out", f"{names}: {reason}"))
    return fields
