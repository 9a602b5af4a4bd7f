"""Assemble the graph of a whole model: inputs, features, scores and outputs."""

import json

import numpy as np
import onnx

import twinsvm
from twinsvm.columns.preprocessor import Preprocessor
from twinsvm.fitted.predictor import Predictor
from twinsvm.io.onnx.columns import convert_preprocessor
from twinsvm.io.onnx.expansions import convert_expansion, count_row_values
from twinsvm.io.onnx.graph import Graph, Tensor
from twinsvm.io.onnx.heads import convert_class_selection, convert_head
from twinsvm.runtime.arrays import Array

_BLOCK_VALUES = 2**19  # The size of the largest tensor for one block of rows, which fits in cache.


def build_model(preprocessor: Preprocessor, predictor: Predictor) -> onnx.ModelProto:
    """Return the model whose outputs are `prediction` and any `probabilities`."""
    graph, metadata = Graph(set(preprocessor.schema.names or preprocessor.schema.labels or ())), {}
    scores = convert_predictor(predictor, convert_preprocessor(preprocessor, graph))
    if predictor.members[0].rule.is_regression:
        graph.add_output("prediction", scores.take(0))
    else:
        labels = _convert_labels(predictor.classes)
        codes = convert_class_selection(predictor.head, scores)
        graph.add_output("prediction", codes.look_up(labels))
        metadata["classes"] = json.dumps(labels.tolist(), ensure_ascii=False)
    if predictor.head.has_probabilities:
        graph.add_output("probabilities", scores, len(predictor.classes))
    return graph.build_model(twinsvm.__version__, metadata)


def convert_predictor(predictor: Predictor, features: Tensor) -> Tensor:
    """Return the scores of `Predictor.predict_scores`, computed on blocks of rows."""
    expansions = [member.expansion for member in predictor.members]

    def convert_block(block: Tensor) -> Tensor:
        return convert_head(predictor, [convert_expansion(each, block) for each in expansions])

    row_values = max(predictor.feature_count, *map(count_row_values, expansions))
    max_rows = max(1, _BLOCK_VALUES // row_values)
    return features.graph.map_blocks(convert_block, features, max_rows, len(predictor.classes))


def _convert_labels(classes: Array) -> Array:
    """Return the labels as bool, int64 or float64, or as strings if they are not numbers."""
    labels = np.array(classes.tolist()) if classes.dtype == object else classes
    return np.array(labels.tolist() if labels.dtype.kind in "biuf" else list(map(str, classes)))
