"""Gather a saved model's predictions on a labelled file, in a few numbers a row."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from twinsvm.auto.estimators.base import TableEstimator
from twinsvm.auto.metrics.regression import NOMINAL_COVERAGE, RegressionPredictions
from twinsvm.cli.scoring import FileScorer
from twinsvm.columns.findings import FindingLog
from twinsvm.columns.labels import build_class_index
from twinsvm.columns.parsing.dictionary import (
    NUMERIC_MISSING_TOKENS,
    DictionaryColumn,
    get_loose_key,
)
from twinsvm.columns.parsing.formats import UNKNOWN_FORMAT
from twinsvm.io.prediction_input import PredictionInput
from twinsvm.io.tables import find_column
from twinsvm.runtime.arrays import FloatArray, IntArray
from twinsvm.runtime.formatting import format_values, quote_value
from twinsvm.runtime.limits import MAX_CLASSES
from twinsvm.runtime.messages import InputError, Option

_MAX_UNSAMPLED_CLASSES = 4  # With no more than this, every row's scores are kept.
_MAX_STORED_SCORES = (
    2**23
)  # Otherwise this many numbers at most (64 MB), from a random sample of rows.


class LabelledPredictions(NamedTuple):
    """The rows that have a label. Classes are given by their index in `names`."""

    names: list[str]
    """The model's classes, then any labels that are new to it."""
    codes: NDArray[np.int32]
    predicted_codes: NDArray[np.int32]
    scored_indices: IntArray
    """The rows whose scores were kept. None of them has a new label."""
    scores: FloatArray
    """Shape (len(scored), the model's number of classes)."""


class _LabelEncoder:
    """Finds each label among the model's classes, and numbers the others as they appear."""

    def __init__(self, model: TableEstimator) -> None:
        self.names, self.n_known = list(model.class_names), len(model.classes_)
        self._known = build_class_index(self.names)
        self._new: dict[object, int] = {}
        numbers = model.classes_.dtype.kind in "iuf"
        self.missing = NUMERIC_MISSING_TOKENS if numbers else frozenset()

    def encode_labels(self, words: DictionaryColumn, column: str) -> IntArray:
        """Return each row's index in `names`, or -1 if it has no label."""
        codes = np.array([self._encode_label(value) for value in words.values], np.intp)
        if len(self.names) > 2 * MAX_CLASSES:
            raise InputError(
                f"column {quote_value(column)} is not a label. Choose one with --target."
            )
        return words.expand_to_rows(codes, -1)

    def _encode_label(self, value: str) -> int:
        if (code := self._known.find_index(value)) >= 0:
            return code
        code = self._new.setdefault(get_loose_key(value), len(self.names))
        if code == len(self.names):
            self.names.append(value)
        return code


class _ScoreSample:
    """Holds rows' scores. With many classes, it drops half whenever they outgrow a limit."""

    def __init__(self) -> None:
        self.rows: list[IntArray] = []
        self.scores: list[FloatArray] = []
        self.fraction = 1.0
        self._random = np.random.default_rng(0)

    def add_block(self, rows: IntArray, scores: FloatArray) -> None:
        """Take in a block, of which every row is as likely to be kept as any earlier one."""
        kept = self._random.random(len(rows)) < self.fraction
        self.rows.append(rows[kept])
        self.scores.append(scores[kept])
        while (
            scores.shape[1] > _MAX_UNSAMPLED_CLASSES
            and sum(map(np.size, self.scores)) > _MAX_STORED_SCORES
        ):
            self.fraction /= 2
            for index, block in enumerate(self.rows):
                kept = self._random.random(len(block)) < 0.5
                self.rows[index], self.scores[index] = block[kept], self.scores[index][kept]


def predict_labelled_file(scorer: FileScorer, target: str | None) -> LabelledPredictions:
    """Predict a file a block at a time, and read its labels as the model spells them."""
    model, log = scorer.model, scorer.log
    labels, sample = _LabelEncoder(model), _ScoreSample()
    all_codes, all_predicted, n_rows = [], [], 0
    for block in scorer.score_blocks((target,) if target else ()):
        cells, column = block.inputs.cells, _find_label_column(model, block.inputs, target, log)
        words = block.inputs.parser.create_column_parser(
            column, cells[column], cells.row_numbers
        ).parse_strings()
        codes = labels.encode_labels(words.mask_values(labels.missing), column)
        log.add_rows(
            "unlabelled rows", "Left out for having no label", cells.row_numbers[codes < 0]
        )
        for code in np.unique(codes[codes >= labels.n_known]).tolist():
            text = (
                f"The label {quote_value(labels.names[code])} is new to the model, so it counts as "
                "an error in the accuracy, and is left out of the scores that cannot count it"
            )
            log.add_rows("new label", text, cells.row_numbers[codes == code])
        labelled = np.flatnonzero(codes >= 0)
        known = np.flatnonzero(codes[labelled] < labels.n_known)
        sample.add_block(n_rows + known, block.scores[labelled[known]])
        all_codes.append(codes[labelled].astype(np.int32))
        all_predicted.append(block.class_indices[labelled].astype(np.int32))
        n_rows += len(labelled)

    scored = np.concatenate(sample.rows)
    if not len(scored):
        description = (
            f"the labels {format_values(labels.names[labels.n_known :])}" if n_rows else "no labels"
        )
        raise InputError(
            f"column {quote_value(column)} has {description}, but the model predicts "
            f"{format_values(model.class_names)}. Choose the label column with --target, or "
            "write the labels as in training."
        )
    if sample.fraction < 1:
        log.add(
            "sample",
            f"To save memory, a random {len(scored):,} rows represent all rows in every score but "
            "accuracy, balanced accuracy, cost, recall and precision.",
        )
    return LabelledPredictions(
        names=labels.names,
        codes=np.concatenate(all_codes),
        predicted_codes=np.concatenate(all_predicted),
        scored_indices=scored,
        scores=np.concatenate(sample.scores),
    )


def predict_target_file(scorer: FileScorer, target: str | None) -> RegressionPredictions:
    """Predict a file a block at a time with a regressor, and read its targets as in training."""
    model, log = scorer.model, scorer.log
    coverage, origin = NOMINAL_COVERAGE if model.has_intervals else None, model.schema_.origin
    target_format, parts = UNKNOWN_FORMAT if origin is None else origin.target_format, []
    for block in scorer.score_blocks((target,) if target else (), coverage=coverage):
        cells, column = block.inputs.cells, _find_label_column(model, block.inputs, target, log)
        parser = block.inputs.parser.create_column_parser(column, cells[column], cells.row_numbers)
        parser.format = target_format
        targets, target_format = parser.parse_numbers(), parser.format
        if target_format.unit == "%" and np.nan_to_num(targets).any():
            _check_percent_sign(column, cells[column])
        is_missing = np.isnan(targets)
        text = "Left out for a missing or infinite target"
        log.add_rows("unlabelled rows", text, cells.row_numbers[is_missing])
        bounds = [] if block.bounds is None else [block.bounds]
        parts.append(np.column_stack([targets, block.scores, *bounds])[~is_missing])
    values = np.concatenate(parts)
    if not len(values):
        raise InputError(
            f"column {quote_value(column)} has no finite number. Choose the target column with "
            "--target; for rows with no target, use `twinsvm predict`."
        )
    return RegressionPredictions(
        values[:, 0], values[:, 1], np.ones(len(values)), values[:, 2:] if coverage else None
    )


def _check_percent_sign(column: str, cells: pa.Array) -> None:
    """Refuse text without a % sign. A typed number, as a spreadsheet stores it, is a fraction."""
    is_text = pa.types.is_string(cells.type) or pa.types.is_large_string(cells.type)
    if is_text and not pc.any(pc.match_substring(cells, "%")).as_py():
        raise InputError(
            f"column {quote_value(column)} could hold percentages or fractions, because it had a % "
            "sign in training and has none here. Write the sign in every cell."
        )


def _find_label_column(
    model: TableEstimator, rows: PredictionInput, target: str | None, log: FindingLog
) -> str:
    if target:
        return find_column(rows.cells.names, target, Option("target"))
    if rows.label_column:
        return str(rows.label_column)
    trained_on, last = model.schema_.origin and model.schema_.origin.target, rows.cells.names[-1:]
    if trained_on or not rows.cells.has_header or last[0] in (model.schema_.names or last):
        raise InputError(
            f"it has no label column{f' {quote_value(trained_on)}' if trained_on else ''}. Name "
            "one with --target; for rows with no label, use `twinsvm predict`."
        )
    log.add(
        "label column",
        f"The label is the last column, {quote_value(last[0])}; --target chooses another.",
    )
    return str(last[0])
