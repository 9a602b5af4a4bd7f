"""Run exported models in onnxruntime."""

import numpy as np
import onnx
import onnxruntime
import pandas as pd

from twinsvm.io.onnx.graph import Graph


def create_session(model):
    """Return a session for a ModelProto, which must be valid and have only standard operators."""
    onnx.checker.check_model(model, full_check=True)
    assert {opset.domain for opset in model.opset_import} <= {"", "ai.onnx.ml"}
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def build_feed(session, rows):
    """Return the inputs for a DataFrame or, for a plain model, an array."""
    if not isinstance(rows, pd.DataFrame):
        return {"X": rows}
    feed = {}
    for name, data_type in ((each.name, each.type) for each in session.get_inputs()):
        column = rows[name]
        if data_type == "tensor(string)":
            values = column.astype(object).where(column.notna(), "").map(str).to_numpy(object)
        elif column.dtype.kind in "mM":
            origin = pd.Timestamp(0) if column.dtype.kind == "M" else pd.Timedelta(0)
            values = (column - origin).dt.total_seconds().to_numpy()
        else:
            values = np.array(column.tolist(), float)
        feed[name] = values.reshape(len(rows), -1)
    return feed


def run_converter(convert, X, width):
    """Return the `width` columns that the graph `convert(X)` computes."""
    graph = Graph(())
    graph.add_output("result", convert(graph.add_input("X", float, X.shape[1], "")), width)
    return create_session(graph.build_model("", {})).run(None, {"X": X})[0]
