"""Format the columns that had the largest effect on each prediction."""

from collections.abc import Callable

import numpy as np

from twinsvm.auto.estimators.base import TableEstimator
from twinsvm.auto.metrics.primary_metric import format_quantity
from twinsvm.cli.scoring import ScoredBlock
from twinsvm.columns.parsing.dictionary import cast_to_string
from twinsvm.columns.schema import Schema
from twinsvm.io.prediction_input import PredictionInput, get_first_index
from twinsvm.runtime.arrays import Array

_MAX_CELL_LENGTH = 60


def build_reason_columns(block: ScoredBlock, model: TableEstimator, count: int) -> dict[str, Array]:
    """Return `reason_1` to `reason_{count}`, the largest effect first, padded with None."""
    effects = block.effects
    assert effects is not None
    format_cell = _create_cell_formatter(block.inputs, model.schema_)
    format_effect = _select_effect_formatter(model)
    reasons = np.full((count, effects.shape[0]), None, object)
    for row in range(effects.shape[0]):
        entries = slice(effects.indptr[row], effects.indptr[row + 1])
        values, columns = effects.data[entries], effects.indices[entries]
        for rank, index in enumerate(np.argsort(-abs(values), kind="stable")):
            cell, effect = format_cell(row, columns[index]), format_effect(values[index])
            reasons[rank, row] = f"{cell} ({effect})"
    return {f"reason_{rank}": texts for rank, texts in enumerate(reasons, 1)}


def _select_effect_formatter(model: TableEstimator) -> Callable[[float], str]:
    if model.task == "regression":
        return lambda effect: format_quantity(effect, "+").replace(",", "")
    return ("{:+.3f}" if model.has_probabilities else "{:+.3g}").format


def _create_cell_formatter(inputs: PredictionInput, schema: Schema) -> Callable[[int, int], str]:
    """Return a function from a row and an index into the used columns to "name = cell"."""

    def format_sparse_cell(row: int, column: int) -> str:
        index = schema.used_indices[column]
        name = schema.get_name(index) if schema.names else f"feature {index + first_index}"
        return f"{name} = {inputs.table.numbers[row, column]:.10g}"

    if inputs.cells.matrix is not None:
        first_index = get_first_index(schema)
        return format_sparse_cell

    names = list(inputs.used_columns)
    texts = [cast_to_string(cells).to_pylist() for cells in inputs.used_columns.values()]

    def format_cell(row: int, column: int) -> str:
        name = names[column]
        text = " ".join((texts[column][row] or "").split())
        if len(text) > _MAX_CELL_LENGTH:
            text = text[: _MAX_CELL_LENGTH - 3] + "..."
        return f"{name} = {text}" if text else f"{name} is empty"

    return format_cell
