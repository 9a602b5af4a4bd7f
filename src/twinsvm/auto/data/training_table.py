"""The training table: its parsed columns, its labels, and the findings about them."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.model_selection import BaseCrossValidator
from sklearn.utils.metadata_routing import get_routing_for_object

from twinsvm.auto.data.dependence import Dependence, find_dependence
from twinsvm.auto.data.duplicates import Duplicates, find_duplicates
from twinsvm.auto.data.leakage import Screening, screen_columns
from twinsvm.auto.data.splitters import Split
from twinsvm.auto.data.targets import (
    BAND_COUNT,
    StandardisedTarget,
    compute_normal_scores,
    compute_strata,
    read_numeric_target,
    standardise_target,
)
from twinsvm.columns.encoders.target_encoding import EncodingTargets
from twinsvm.columns.findings import Finding, FindingLog
from twinsvm.columns.fitting import TrainingFeatures, fit_preprocessor
from twinsvm.columns.frames import (
    TableLike,
    check_index_alignment,
    check_table,
    convert_to_arrow,
    parse_table,
    take_rows,
)
from twinsvm.columns.inference.kinds import InferredSchema, infer_schema, resolve_declared_kinds
from twinsvm.columns.labels import merge_table_labels
from twinsvm.columns.parsing.table_parser import TableParser
from twinsvm.columns.schema import ColumnKinds, Origin, Schema, Table, read_times
from twinsvm.models.validation import (
    CHECK_Y_HINT,
    encode_labels,
    validate_sample_weight,
)
from twinsvm.runtime.arrays import Array, FloatArray, IntArray, to_host
from twinsvm.runtime.formatting import format_values, quote_value
from twinsvm.runtime.messages import InputError, Option, convert_validation_errors


@dataclass(frozen=True)
class TrainingTable:
    """The rows of a table that have a positive weight. Every array has an entry for each."""

    parsed: TableLike
    """All input rows, with text cells parsed into numbers, times and categories."""
    rows: IntArray
    """The indices in `parsed` of the rows with a positive weight."""
    inferred_schema: InferredSchema
    """Each column's kind, and the columns that are repeated ids."""
    table: Table
    """The values of the used columns."""
    classes: Array
    """The sorted labels, including any whose rows all have weight 0."""
    codes: IntArray
    """Each row's index in `classes`. In a regression they are quantile bands, as strata."""
    labels: Array
    """What the columns and rows are tested on: `codes`, or a numeric target's normal scores."""
    weights: FloatArray
    given_groups: IntArray | None
    given_times: FloatArray | None
    input_findings: list[Finding]
    """The findings of validating and parsing X and y."""
    regression_target: FloatArray | None = None

    @property
    def schema(self) -> Schema:
        """The names and kinds of the columns."""
        return self.inferred_schema.schema

    @property
    def class_totals(self) -> FloatArray:
        """The total weight of each class."""
        return np.bincount(self.codes, self.weights, len(self.classes)).astype(np.float64)

    @cached_property
    def standardised_target(self) -> StandardisedTarget:
        """A regression's target, in standard deviations from its mean."""
        assert self.regression_target is not None
        return standardise_target(self.regression_target, self.weights)

    @cached_property
    def duplicates(self) -> Duplicates:
        """The rows that were derived from other rows."""
        return find_duplicates(self.schema, self.table, self.labels)

    @cached_property
    def dependence(self) -> Dependence:
        """How the rows depend on each other."""
        ids, groups, times = self.inferred_schema.repeated_ids, self.given_groups, self.given_times
        return find_dependence(
            self.schema, self.table, self.labels, ids, self.duplicates, groups, times
        )

    @cached_property
    def screening(self) -> Screening:
        """Each column's association with the label."""
        return screen_columns(self.schema, self.table, self.labels, self.dependence.groups)

    def apply_splitter(self, splitter: BaseCrossValidator) -> list[Split]:
        """Return the folds of a scikit-learn splitter, without the rows of weight 0."""
        if self.given_times is not None:
            raise InputError(
                t"Both {Option('times')} and a splitter in {Option('cv')} define the folds. "
                t"Give one of them."
            )
        indices = np.full(self.parsed.shape[0], -1)
        indices[self.rows] = np.arange(len(self.rows))
        groups = self.given_groups
        if groups is None and get_routing_for_object(splitter).consumes("split", ["groups"]):
            groups = self.dependence.groups
        # A row of weight 0 takes the label and group of the first row, and is dropped afterwards.
        labels, groups = self.codes[indices.clip(0)], take_rows(groups, indices.clip(0))
        with convert_validation_errors():
            splits = list(splitter.split(self.parsed, labels, groups))
        has_classes, folds = self.regression_target is None, []
        class_count = len(np.unique(self.codes)) if has_classes else 1
        for split in splits:
            train, test = (indices[rows][indices[rows] >= 0] for rows in split)
            if len(test) and len(np.unique(self.codes[train])) >= class_count:
                folds.append((train, test))
        if not folds:
            lacking = "a class among its training rows" if has_classes else "training or test rows"
            raise InputError(t"Each fold of {Option('cv')} lacks {lacking}.")
        return folds

    def collect_findings(self) -> list[Finding]:
        """Return the findings about the cells, the columns and the rows."""
        log = FindingLog()
        log.extend([*self.input_findings, *self.inferred_schema.findings])
        for column in self.schema.entity_indices:
            name = self.schema.get_name(column)
            log.add(
                "repeated values",
                f"Column {quote_value(name)} is an id that several rows share. The model uses a "
                "value that occurred in training, and otherwise predicts from the other columns.",
                column=name,
            )
        has_classes = self.regression_target is None
        noun = "label" if has_classes else "target"
        for name in map(self.schema.get_name, self.screening.leaking_columns[:5]):
            log.add(
                "target leakage",
                t"Column {quote_value(name)} shows target leakage: it determines the {noun} by "
                t"itself. If it is recorded after the {noun} is known, the score is meaningless: "
                t"exclude it with {Option('column_kinds', 'unused')}.",
                "caution",
                column=name,
            )
        if codes := list(self.duplicates.interpolated_classes):
            rows, hint = "Some rows", "with weights if some matter more"
            if has_classes:
                rows = f"Rows labelled {format_values(self.classes[codes], 5)}"
                hint = "and weight the classes instead"
            log.add(
                "interpolated rows",
                f"{rows} are interpolated between other rows, as by SMOTE oversampling. Test rows "
                "then derive from training rows, so the score is far too optimistic. Train on the "
                f"original rows, {hint}.",
                "caution",
            )
        return log.findings

    def fit_preprocessor(self, memory: int, *, compress_tails: bool = False) -> TrainingFeatures:
        """Fit the preprocessor and encode the rows, within a budget of `memory` bytes."""

        def get_units() -> IntArray | None:
            return self.dependence.independent_units

        if self.regression_target is None:
            targets = EncodingTargets.from_classes(self.codes, self.weights, get_units)
        else:
            targets = EncodingTargets(
                self.standardised_target.values[:, None], self.weights, get_units
            )
        return fit_preprocessor(
            self.schema, self.table, targets, memory, compress_tails=compress_tails
        )


def read_training_table(
    X: TableLike,
    y: ArrayLike,
    sample_weight: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    times: ArrayLike | None = None,
    *,
    column_kinds: ColumnKinds = None,
    origin: Origin | None = None,
    regression: bool = False,
) -> TrainingTable:
    """Validate the arguments of `fit`, parse the columns, and infer their kinds."""
    X, log = check_table(X), FindingLog()
    row_count = X.shape[0]
    values: Array
    if regression:
        classes, values = np.arange(BAND_COUNT), read_numeric_target(y, row_count)
    else:
        # scikit-learn would convert Boolean categories to floats.
        is_categorical = isinstance(getattr(y, "dtype", None), pd.CategoricalDtype)
        encoded = encode_labels(np.asarray(y) if is_categorical else y, row_count)
        classes, values = merge_table_labels(y, *encoded, log, CHECK_Y_HINT)
    check_index_alignment(X, y, log)
    weights = validate_sample_weight(sample_weight, row_count)
    rows = np.flatnonzero(weights)
    if regression and len(rows) == 1:
        raise InputError("y has 1 sample with a positive weight; a regressor needs at least two.")
    labels = compute_normal_scores(values[rows]) if regression else values[rows]
    group_codes = time_values = None
    if groups is not None:
        group_codes = pd.factorize(validate_column(groups, row_count, "groups"))[0][rows]
    if times is not None:
        time_values = _parse_times(validate_column(times, row_count, "times"))[rows]

    declared = resolve_declared_kinds(X, column_kinds)
    parsed = parse_table(X, TableParser(log=log), declared)
    weighted = parsed if len(rows) == row_count else take_rows(parsed, rows)
    inferred = infer_schema(
        weighted, labels, declared, detect_ids=isinstance(X, pd.DataFrame), groups=group_codes
    )
    schema = replace(inferred.schema, origin=origin)
    return TrainingTable(
        parsed=parsed,
        rows=rows,
        inferred_schema=replace(inferred, schema=schema),
        table=schema.read_table(weighted),
        classes=classes,
        codes=compute_strata(labels),
        labels=labels,
        weights=weights[rows],
        given_groups=group_codes,
        given_times=time_values,
        input_findings=log.findings,
        regression_target=values[rows] if regression else None,
    )


def validate_column(values: ArrayLike, row_count: int, name: str) -> pd.Series:
    """Return the argument `name` as a Series, if it has one value for each row."""
    if np.shape(values) != (row_count,):
        raise InputError(f"{name} has shape {np.shape(values)}; expected ({row_count},).")
    return pd.Series(to_host(values))


def _parse_times(times: pd.Series) -> FloatArray:
    cells = convert_to_arrow(times, "times")
    return read_times(TableParser().create_column_parser("times", cells, np.asarray(times.index)))
