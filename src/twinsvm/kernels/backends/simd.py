"""A tile of SIMD registers as a Numba type, for loops that must keep their sums in registers.

LLVM vectorises only an innermost loop, and a kernel's innermost loop is over the columns of X. A
`Tile` is a small matrix of generic LLVM vectors, one for each register, so the same source serves
every processor. Arithmetic broadcasts scalars and tiles of one row or one register's width, as
NumPy does. No function here checks bounds.

An intrinsic is called twice. While Numba infers types it gets its arguments' types, and returns its
signature with a function; that function later gets the values, and emits LLVM instructions. Numba
and llvmlite publish no types for the objects involved, so they are `Any` here.
"""

from collections.abc import Callable
from itertools import product
from typing import Any, NamedTuple

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

from twinsvm.runtime.jit import get_target_features

intrinsic: Any = extending.intrinsic  # Its annotations miss that callers omit the first argument.

_CACHE_LINE_BYTES = 64


class TileShape(NamedTuple):
    """The size of a register, and the rows and the registers per row of a full tile."""

    register_bytes: int
    rows: int
    columns: int


def select_tile_shape(features: str) -> TileShape:
    """Return a tile that takes half of a processor's registers, given its LLVM features.

    The rest hold its operands. With 16 registers, a larger tile was slower.
    """
    enabled = features.split(",")
    if "+avx512f" in enabled:
        return TileShape(64, 4, 4)
    return TileShape(32, 4, 2) if "+avx" in enabled else TileShape(16, 4, 4)


REGISTER_BYTES, TILE_ROWS, TILE_COLUMNS = select_tile_shape(get_target_features())
LONG_ROW_COLUMNS = 8
"""The registers in a long row: enough independent sums to hide the latency of a multiply-add."""
NARROW_COLUMNS = 2
"""The registers per row of a narrow tile, which leaves room for several temporary copies."""


class Tile(types.Type):
    """The type of `rows` × `columns` registers of float32 or float64."""

    def __init__(self, real: Any, rows: int, columns: int) -> None:
        self.real, self.rows, self.columns = real, rows, columns
        self.lanes = 8 * REGISTER_BYTES // real.bitwidth
        super().__init__(f"Tile({real}, {rows}, {columns}, {self.lanes})")

    @property
    def register_type(self) -> Any:
        """The LLVM type of one register."""
        element = ir.FloatType() if self.real.bitwidth == 32 else ir.DoubleType()
        return ir.VectorType(element, self.lanes)

    @property
    def positions(self) -> list[tuple[int, int]]:
        """The row and column of each register."""
        return list(product(range(self.rows), range(self.columns)))


@extending.register_model(Tile)
class _TileModel(extending.models.PrimitiveModel):
    def __init__(self, manager: Any, tile: Tile) -> None:
        super().__init__(manager, tile, ir.ArrayType(tile.register_type, len(tile.positions)))


def call_llvm(builder: Any, name: str, *values: Any) -> Any:
    """Emit a call of the intrinsic `llvm.<name>` on scalars or vectors."""
    value_type = values[0].type
    is_vector = isinstance(value_type, ir.VectorType)
    scalar_name = (value_type.element if is_vector else value_type).intrinsic_name
    suffix = f"v{len(value_type)}{scalar_name}" if is_vector else scalar_name
    signature = ir.FunctionType(value_type, [value_type] * len(values))
    function = builder.module.declare_intrinsic(f"llvm.{name}.{suffix}", fnty=signature)
    return builder.call(function, values)


def _emit_splat(builder: Any, tile: Tile, scalar: Any) -> Any:
    """Return a register with `scalar` in every lane."""
    first = builder.insert_element(tile.register_type(None), scalar, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), tile.lanes)(None))


def _emit_registers(context: Any, builder: Any, tile: Tile, kind: Any, value: Any) -> list[Any]:
    """Return the registers of `value`, whose Numba type is `kind`, broadcast to `tile`."""
    if not isinstance(kind, Tile):
        scalar = context.cast(builder, value, kind, tile.real)
        return [_emit_splat(builder, tile, scalar)] * len(tile.positions)
    registers = cgutils.unpack_tuple(builder, value)
    return [registers[i % kind.rows * kind.columns + j % kind.columns] for i, j in tile.positions]


def _find_common_type(*operands: Any) -> Any:
    """Return the tile that all operands broadcast to, or among scalars the first one's type."""
    tiles = [each for each in operands if isinstance(each, Tile)]
    if not tiles:
        return operands[0]
    return Tile(tiles[0].real, max(t.rows for t in tiles), max(t.columns for t in tiles))


def _type_elementwise(emit_operation: Callable[..., Any], *operands: Any) -> Any:
    """Return an intrinsic's signature and code, given the code for one register or scalar."""
    result = _find_common_type(*operands)

    def emit_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        if not isinstance(result, Tile):
            return emit_operation(builder, *arguments)
        pairs = zip(operands, arguments, strict=True)
        registers = zip(
            *(_emit_registers(context, builder, result, *p) for p in pairs), strict=True
        )
        return cgutils.pack_array(builder, [emit_operation(builder, *each) for each in registers])

    return result(*(operands if isinstance(result, Tile) else [result] * len(operands))), emit_code


# An instruction that has a flag is left alone by Numba's fast-math pass, so is not reassociated.
ORDERED = ("nnan", "nsz")


def emit_selection(builder: Any, comparison: str, a: Any, b: Any) -> Any:
    """Return min(a, b) for "<" and max(a, b) for ">", in a form that becomes one instruction."""
    return builder.select(builder.fcmp_ordered(comparison, a, b, ORDERED), a, b, flags=ORDERED)


def _emit_multiply_add(builder: Any, a: Any, b: Any, c: Any) -> Any:
    return call_llvm(builder, "fmuladd", a, b, c)


@intrinsic
def add(typing: Any, a: Any, b: Any) -> Any:
    """Return a + b."""
    return _type_elementwise(lambda builder, a, b: builder.fadd(a, b, flags=ORDERED), a, b)


@intrinsic
def multiply(typing: Any, a: Any, b: Any) -> Any:
    """Return a·b."""
    return _type_elementwise(lambda builder, a, b: builder.fmul(a, b, flags=ORDERED), a, b)


@intrinsic
def multiply_add(typing: Any, a: Any, b: Any, c: Any) -> Any:
    """Return a·b + c, for tiles or scalars, as one instruction that LLVM does not reassociate."""
    return _type_elementwise(_emit_multiply_add, a, b, c)


# The next three are one intrinsic each, so that a register's temporary value is used at once. A
# whole tile of temporary values would not fit in the registers.
@intrinsic
def add_minimum(typing: Any, a: Any, b: Any, total: Any) -> Any:
    """Return total + min(a, b)."""

    def emit_operation(builder: Any, a: Any, b: Any, total: Any) -> Any:
        return builder.fadd(total, emit_selection(builder, "<", a, b), flags=ORDERED)

    return _type_elementwise(emit_operation, a, b, total)


@intrinsic
def subtract_distance(typing: Any, a: Any, b: Any, total: Any) -> Any:
    """Return total − |a − b|."""

    def emit_operation(builder: Any, a: Any, b: Any, total: Any) -> Any:
        distance = call_llvm(builder, "fabs", builder.fsub(a, b, flags=ORDERED))
        return builder.fsub(total, distance, flags=ORDERED)

    return _type_elementwise(emit_operation, a, b, total)


@intrinsic
def add_squared_distance(typing: Any, a: Any, b: Any, total: Any) -> Any:
    """Return total + (a − b)²."""

    def emit_operation(builder: Any, a: Any, b: Any, total: Any) -> Any:
        difference = builder.fsub(a, b, flags=ORDERED)
        return _emit_multiply_add(builder, difference, difference, total)

    return _type_elementwise(emit_operation, a, b, total)


@intrinsic
def sqrt(typing: Any, x: Any) -> Any:
    """Return √x."""
    return _type_elementwise(lambda builder, x: call_llvm(builder, "sqrt", x), x)


@intrinsic
def sum_products(typing: Any, tile: Any, weights: Any) -> Any:
    """Return Σ tile·weights, over the rows for a column of weights, or the registers for a row."""
    sums_rows = weights.rows > 1
    result = Tile(tile.real, *((1, tile.columns) if sums_rows else (tile.rows, 1)))

    def emit_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values = cgutils.unpack_tuple(builder, arguments[0])
        factors = _emit_registers(context, builder, tile, weights, arguments[1])
        sums: dict[int, Any] = {}
        for (i, j), value, factor in zip(tile.positions, values, factors, strict=True):
            if (index := j if sums_rows else i) in sums:
                sums[index] = _emit_multiply_add(builder, value, factor, sums[index])
            else:
                sums[index] = builder.fmul(value, factor, flags=ORDERED)
        return cgutils.pack_array(builder, list(sums.values()))

    return result(tile, weights), emit_code


def _get_array(context: Any, builder: Any, array_type: Any, value: Any) -> Any:
    """Return the fields of a C-contiguous matrix."""
    if (array_type.ndim, array_type.layout) != (2, "C"):
        raise TypeError(f"Tile access needs a C-contiguous matrix; got {array_type}.")
    return context.make_array(array_type)(context, builder, value)


def _emit_address(builder: Any, array: Any, row: Any, column: Any) -> Any:
    """Return a pointer to array[row, column]."""
    row_start = builder.gep(array.data, [builder.mul(row, builder.extract_value(array.shape, 1))])
    return builder.gep(row_start, [column])


def _emit_addresses(builder: Any, tile: Tile, array: Any, row: Any, column: Any) -> list[Any]:
    """Return a pointer to each register's elements, for a tile from array[row, column] on."""
    pointer_type = ir.VectorType(array.data.type.pointee, tile.lanes).as_pointer()
    rows = [builder.add(row, row.type(i)) for i in range(tile.rows)]
    starts = [builder.bitcast(_emit_address(builder, array, i, column), pointer_type) for i in rows]
    return [builder.gep(starts[i], [row.type(j)]) for i, j in tile.positions]


def _define_load(rows: int, columns: int) -> Any:
    """Return an intrinsic that loads `rows` × `columns` registers from array[row, column] on."""

    def load_registers(typing: Any, array: Any, row: Any, column: Any) -> Any:
        tile = Tile(array.dtype, rows, columns)

        def emit_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            fields = _get_array(context, builder, array, arguments[0])
            addresses = _emit_addresses(builder, tile, fields, *arguments[1:])
            return cgutils.pack_array(builder, [builder.load(p, align=4) for p in addresses])

        return tile(array, types.intp, types.intp), emit_code

    return intrinsic(load_registers)


load_row = _define_load(1, TILE_COLUMNS)
load_long_row = _define_load(1, LONG_ROW_COLUMNS)
load_narrow_tile = _define_load(TILE_ROWS, NARROW_COLUMNS)
load_narrow_row = _define_load(1, NARROW_COLUMNS)


def _emit_column_loads(builder: Any, array: Any, row: Any, column: Any) -> list[Any]:
    """Return array[row + i, column] for a tile's rows. Rows past the end repeat the last."""
    last_row, scalars = builder.sub(builder.extract_value(array.shape, 0), row.type(1)), []
    for i in range(TILE_ROWS):
        index = builder.add(row, row.type(i))
        index = builder.select(builder.icmp_signed("<", index, last_row), index, last_row)
        scalars.append(builder.load(_emit_address(builder, array, index, column)))
    return scalars


@intrinsic
def broadcast_column(typing: Any, array: Any, row: Any, column: Any) -> Any:
    """Return array[row + i, column] in every lane of row i. Rows past the end repeat the last."""
    tile = Tile(array.dtype, TILE_ROWS, 1)

    def emit_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        fields = _get_array(context, builder, array, arguments[0])
        scalars = _emit_column_loads(builder, fields, *arguments[1:])
        return cgutils.pack_array(builder, [_emit_splat(builder, tile, x) for x in scalars])

    return tile(array, types.intp, types.intp), emit_code


@intrinsic
def transpose_column(
    typing: Any, array: Any, row: Any, column: Any, out: Any, out_row: Any, out_column: Any
) -> Any:
    """Copy the values that `broadcast_column` reads to out[out_row, out_column:]."""

    def emit_code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        source = _get_array(context, builder, array, arguments[0])
        target = _get_array(context, builder, out, arguments[3])
        address = _emit_address(builder, target, *arguments[4:])
        for i, scalar in enumerate(_emit_column_loads(builder, source, *arguments[1:3])):
            builder.store(scalar, cgutils.gep(builder, address, i))

    return types.void(array, types.intp, types.intp, out, types.intp, types.intp), emit_code


def _type_store(array: Any, tile: Tile, *, accumulates: bool) -> Any:
    def emit_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        fields = _get_array(context, builder, array, arguments[0])
        addresses = _emit_addresses(builder, tile, fields, *arguments[1:3])
        registers = cgutils.unpack_tuple(builder, arguments[3])
        for register, address in zip(registers, addresses, strict=True):
            value = builder.fpext(register, address.type.pointee)  # It returns an equal type as is.
            if accumulates:
                value = builder.fadd(builder.load(address, align=4), value, flags=ORDERED)
            builder.store(value, address, align=4)

    return types.void(array, types.intp, types.intp, tile), emit_code


@intrinsic
def store(typing: Any, array: Any, row: Any, column: Any, tile: Any) -> Any:
    """Store `tile` from array[row, column] on."""
    return _type_store(array, tile, accumulates=False)


@intrinsic
def accumulate(typing: Any, array: Any, row: Any, column: Any, tile: Any) -> Any:
    """Add `tile` to the elements from array[row, column] on, which may have a higher precision."""
    return _type_store(array, tile, accumulates=True)


@intrinsic
def drain_lanes(typing: Any, array: Any, row: Any) -> Any:
    """Return the sum of the register at the start of array[row], and set the register to zero."""
    tile = Tile(array.dtype, 1, 1)

    def emit_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        fields, row = _get_array(context, builder, array, arguments[0]), arguments[1]
        (address,) = _emit_addresses(builder, tile, fields, row, row.type(0))
        total = builder.load(address, align=4)
        builder.store(tile.register_type(None), address, align=4)
        while half := len(total.type) // 2:
            masks = (ir.VectorType(ir.IntType(32), half)([*range(i, i + half)]) for i in (0, half))
            low, high = (builder.shuffle_vector(total, total, mask) for mask in masks)
            total = builder.fadd(low, high, flags=ORDERED)
        return builder.extract_element(total, row.type(0))

    return array.dtype(array, types.intp), emit_code


@intrinsic
def disable_vectoriser(typing: Any) -> Any:
    """Stop LLVM from vectorising the caller's scalar loops, which would double its code."""

    def emit_code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.function.attributes.add("noimplicitfloat")

    return types.void(), emit_code


@intrinsic
def allocate_matrix(typing: Any, rows: Any, columns: Any, dtype: Any) -> Any:
    """Return a matrix of zeros that starts at a cache line, which `np.zeros` does not ensure."""
    result = types.Array(dtype.dtype, 2, "C")

    def emit_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        rows, columns, _ = arguments
        itemsize = rows.type(result.dtype.bitwidth // 8)
        row_bytes = builder.mul(columns, itemsize)
        size = builder.mul(rows, row_bytes)
        memory = context.nrt.meminfo_alloc_aligned(builder, size, _CACHE_LINE_BYTES)
        array, data = (
            context.make_array(result)(context, builder),
            context.nrt.meminfo_data(builder, memory),
        )
        cgutils.memset(builder, data, size, 0)
        data = builder.bitcast(data, array.data.type)
        shape, strides = [rows, columns], [row_bytes, itemsize]
        context.populate_array(
            array, data=data, shape=shape, strides=strides, itemsize=itemsize, meminfo=memory
        )
        return array._getvalue()

    return result(types.intp, types.intp, dtype), emit_code
