"""Build an ONNX graph from NumPy-like expressions."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike, DTypeLike
from onnx import helper, numpy_helper

from twinsvm.runtime.arrays import IntArray
from twinsvm.runtime.memory import format_size
from twinsvm.runtime.messages import InputError, Option

ML_DOMAIN = "ai.onnx.ml"
_OPSETS = {"": 20, ML_DOMAIN: 3}
_MAX_CONSTANT_BYTES = 2e9  # A Protocol Buffers message is limited to 2 GiB.

type Operand = Tensor | ArrayLike
"""A value that is not a `Tensor` becomes a constant."""


@dataclass(frozen=True)
class Tensor:
    """A named value in a graph. Arithmetic with it adds a node."""

    graph: Graph
    name: str
    dtype: np.dtype[Any]

    __array_ufunc__ = None  # NumPy then defers to the reflected operators.

    def apply(self, operator: str, *operands: Operand, **attributes: Any) -> Tensor:
        """Apply an operator whose constant operands and result have this tensor's dtype."""
        return self.graph.add_node(operator, self._convert(self, *operands), **attributes)

    def _convert(self, *operands: Operand) -> list[Operand]:
        return [x if isinstance(x, Tensor) else np.asarray(x, self.dtype) for x in operands]

    def __add__(self, other: Operand) -> Tensor:
        return self.apply("Add", other)

    def __sub__(self, other: Operand) -> Tensor:
        return self.apply("Sub", other)

    def __rsub__(self, other: Operand) -> Tensor:
        return self.graph.add_node("Sub", self._convert(other, self))

    def __mul__(self, other: Operand) -> Tensor:
        return self.apply("Mul", other)

    def __truediv__(self, other: Operand) -> Tensor:
        return self.apply("Div", other)

    def __matmul__(self, other: Operand) -> Tensor:
        return self.apply("MatMul", other)

    def __rmatmul__(self, other: Operand) -> Tensor:
        return self.graph.add_node("MatMul", self._convert(other, self))

    def __neg__(self) -> Tensor:
        return self.apply("Neg")

    def __abs__(self) -> Tensor:
        return self.apply("Abs")

    def compare(self, operator: str, other: Operand) -> Tensor:
        """Return the Boolean result of a comparison such as "Greater"."""
        return self.graph.add_node(operator, self._convert(self, other), dtype=bool)

    def keep_where(self, condition: Operand, otherwise: Operand) -> Tensor:
        """Return these values where `condition` holds, and `otherwise` elsewhere."""
        operands = [condition, *self._convert(self, otherwise)]
        return self.graph.add_node("Where", operands, dtype=self.dtype)

    def cast(self, dtype: DTypeLike) -> Tensor:
        """Return the values as `dtype`."""
        if self.dtype == dtype:
            return self
        return self.graph.add_node("Cast", [self], dtype=dtype, to=_get_element_type(dtype))

    def clip(self, low: ArrayLike, high: ArrayLike) -> Tensor:
        """Limit the values to a range, whose bounds may be arrays."""
        if np.ndim(low) == np.ndim(high) == 0:
            return self.apply("Clip", low, high)
        return self.apply("Max", low).apply("Min", high)

    def reshape(self, *shape: int) -> Tensor:
        """Return the values in `shape`, in which 0 keeps an axis's length and −1 infers it."""
        return self.graph.add_node("Reshape", [self, np.array(shape, np.int64)])

    def reduce(self, operator: str, axis: int, *, keepdims: bool = False) -> Tensor:
        """Apply a reduction such as "ReduceSum" along one axis."""
        return self.graph.add_node(operator, [self, [axis]], keepdims=int(keepdims))

    def take(self, indices: Operand, axis: int = 1) -> Tensor:
        """Return the entries at `indices` along `axis`, as `numpy.take` does."""
        return self.graph.add_node("Gather", [self, indices], axis=axis)

    def take_range(self, start: int, stop: int) -> Tensor:
        """Return a range of columns."""
        return self.graph.add_node("Slice", [self, [start], [stop], [1]])

    def look_up(self, table: ArrayLike) -> Tensor:
        """Return `table[self]`."""
        return self.graph.add_node("Gather", [table, self])

    def sum_by_index(self, indices: IntArray, size: int) -> Tensor:
        """Return `size` columns, of which column i sums the columns whose index is i."""
        if np.array_equal(indices, np.arange(size)):
            return self
        order, counts = np.argsort(indices, kind="stable"), np.bincount(indices, minlength=size)
        sources = np.full((size, counts.max()), len(indices))
        sources[np.arange(counts.max()) < counts[:, None]] = order
        padded = self.graph.add_node("Pad", [self, [0, 0, 0, 1]])
        return padded.take(sources).reduce("ReduceSum", 2)


class Graph:
    """Collects nodes and constants. Generated names avoid `reserved_names`."""

    def __init__(self, reserved_names: Collection[str]) -> None:
        names = (f"t{index}" for index in count())
        self._names = (name for name in names if name not in reserved_names)
        self._nodes: list[onnx.NodeProto] = []
        self._inputs: list[onnx.ValueInfoProto] = []
        self._outputs: list[onnx.ValueInfoProto] = []
        self._constants: dict[object, onnx.TensorProto] = {}
        self._constant_bytes = 0

    def add_input(self, name: str, dtype: DTypeLike, width: int, description: str) -> Tensor:
        """Declare an input of shape (n, width)."""
        element_type = _get_element_type(dtype)
        self._inputs.append(
            helper.make_tensor_value_info(name, element_type, ["n", width], description)
        )
        return Tensor(self, name, np.dtype(dtype))

    def add_output(self, name: str, value: Tensor, *shape: int) -> None:
        """Declare an output of shape (n, *shape)."""
        self._nodes.append(helper.make_node("Identity", [value.name], [name]))
        element_type = _get_element_type(value.dtype)
        self._outputs.append(helper.make_tensor_value_info(name, element_type, ["n", *shape]))

    def add_constant(self, value: ArrayLike) -> Tensor:
        """Return a constant. Equal constants are stored once."""
        array = np.asarray(value)
        array = array.astype(object) if array.dtype.kind == "U" else array
        content = tuple(array.flat) if array.dtype == object else array.tobytes()
        if (key := (array.dtype, array.shape, content)) not in self._constants:
            self._constant_bytes += array.nbytes
            if self._constant_bytes > _MAX_CONSTANT_BYTES:
                raise InputError(
                    t"The model exceeds {format_size(_MAX_CONSTANT_BYTES)}, the limit of an ONNX "
                    t"file. Train a smaller one with {Option('n_landmarks')}."
                )
            self._constants[key] = numpy_helper.from_array(array, next(self._names))
        return Tensor(self, self._constants[key].name, array.dtype)

    def add_node(
        self,
        operator: str,
        operands: Sequence[Operand],
        dtype: DTypeLike | None = None,
        output_count: int = 1,
        **attributes: Any,
    ) -> Tensor:
        """Return a new node's first output, which by default has the first operand's dtype."""
        inputs = [x if isinstance(x, Tensor) else self.add_constant(x) for x in operands]
        outputs = [next(self._names) for _ in range(output_count)]
        node = helper.make_node(operator, [each.name for each in inputs], outputs, **attributes)
        self._nodes.append(node)
        return Tensor(self, outputs[0], inputs[0].dtype if dtype is None else np.dtype(dtype))

    def map_rows(self, function: Callable[..., Tensor], *sequences: Tensor) -> Tensor:
        """Stack the results of `function` on each entry of the first axis of `sequences`."""
        outer_nodes, self._nodes = self._nodes, []
        entries = [Tensor(self, next(self._names), each.dtype) for each in sequences]
        result = function(*entries)
        *inputs, output = (
            helper.make_tensor_value_info(each.name, _get_element_type(each.dtype), None)
            for each in (*entries, result)
        )
        body = helper.make_graph(self._nodes, next(self._names), inputs, [output])
        self._nodes = outer_nodes
        return self.add_node(
            "Scan", sequences, result.dtype, body=body, num_scan_inputs=len(sequences)
        )

    def map_blocks(
        self, function: Callable[[Tensor], Tensor], X: Tensor, max_rows: int, width: int
    ) -> Tensor:
        """Return the `width` columns of function(X), computed on at most `max_rows` at a time.

        The blocks of a scan have one height, so X is padded with fewer rows than there are blocks.
        """
        row_count = self.add_node("Shape", [X], np.int64, end=1)
        block_count = (row_count + (max_rows - 1)).apply("Max", max_rows) / max_rows
        height = (row_count + (block_count - 1)).apply("Max", 1) / block_count
        padding = (block_count * height - row_count) * [0, 0, 1, 0]
        shape = concatenate([block_count, height, self.add_constant([-1])], axis=0)
        blocks = self.add_node("Reshape", [self.add_node("Pad", [X, padding]), shape])
        result = self.map_rows(function, blocks).reshape(-1, width)
        return self.add_node("Slice", [result, [0], row_count])

    def build_model(self, producer_version: str, metadata: Mapping[str, str]) -> onnx.ModelProto:
        """Return the finished graph as a model."""
        constants = list(self._constants.values())
        graph = helper.make_graph(self._nodes, "twinsvm", self._inputs, self._outputs, constants)
        domains = {"", *(node.domain for node in self._nodes)}
        model = helper.make_model_gen_version(
            graph,
            opset_imports=[helper.make_opsetid(name, _OPSETS[name]) for name in sorted(domains)],
            producer_name="twinsvm",
            producer_version=producer_version,
        )
        helper.set_model_props(model, dict(metadata))
        return model


def concatenate(parts: Sequence[Tensor], axis: int = 1) -> Tensor:
    """Join tensors along `axis`."""
    return parts[0] if len(parts) == 1 else parts[0].apply("Concat", *parts[1:], axis=axis)


def add_tensors(terms: Sequence[Tensor]) -> Tensor:
    """Return the sum of one or more tensors."""
    return sum(terms[1:], terms[0])


def _get_element_type(dtype: DTypeLike) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
