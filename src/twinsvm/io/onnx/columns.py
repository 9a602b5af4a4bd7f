"""Convert a fitted preprocessor: from one input for each used column to the features."""

import numpy as np
import pyarrow as pa

from twinsvm.columns.encoders.calendar import DAYS_PER_YEAR, CalendarEncoder
from twinsvm.columns.encoders.categories import MISSING_ALIASES, CategoryEncoder
from twinsvm.columns.encoders.scaling import Scaling
from twinsvm.columns.parsing.dictionary import MISSING_TOKENS, DictionaryColumn
from twinsvm.columns.parsing.numbers import parse_number
from twinsvm.columns.parsing.times import SECONDS_PER_DAY
from twinsvm.columns.preprocessor import DensePreprocessor, Preprocessor, SparsePreprocessor
from twinsvm.columns.schema import DICTIONARY_KINDS, Schema
from twinsvm.fitted.learned import KnotGrid
from twinsvm.io.onnx.graph import ML_DOMAIN, Graph, Tensor, concatenate
from twinsvm.io.onnx.interpolation import locate_rows
from twinsvm.runtime.arrays import FloatArray, IntArray

_INPUT_DESCRIPTIONS = {
    "number": "A number, or NaN if missing.",
    "date": "A date in Unix seconds, or NaN if missing.",
    "time": "A duration or a time of day in seconds, or NaN if missing.",
    "vector": "A vector, with NaN for a missing element.",
    "category": "A category, or an empty string if missing.",
    "tags": "Tags joined by their separator in training, or an empty string if there are none.",
}

type FeatureBlock = tuple[Tensor, IntArray]
"""Some features, and the index of each one's source column."""


def convert_preprocessor(preprocessor: Preprocessor, graph: Graph) -> Tensor:
    """Declare the inputs of `graph`, and return the features."""
    schema, inputs = preprocessor.schema, {}
    if not isinstance(preprocessor, DensePreprocessor | SparsePreprocessor):
        return graph.add_input("X", np.float64, len(schema), "The rows, scaled as in training.")
    for index in schema.used_indices.tolist():
        kind, width = schema.get_kind(index), schema.vector_lengths.get(index, 1)
        dtype = object if kind in DICTIONARY_KINDS else np.float64
        name = schema.labels[index] if schema.labels else schema.get_name(index)
        inputs[index] = graph.add_input(name, dtype, width, _INPUT_DESCRIPTIONS[kind])
    if isinstance(preprocessor, DensePreprocessor):
        return _convert_dense_preprocessor(preprocessor, inputs)
    scaled = concatenate(list(inputs.values())) / preprocessor.scales
    return scaled.keep_where(_is_finite(scaled), 0).clip(-preprocessor.limit, preprocessor.limit)


def _convert_dense_preprocessor(
    preprocessor: DensePreprocessor, inputs: dict[int, Tensor]
) -> Tensor:
    has_numbers = len(preprocessor.scaling.centres) > 0
    blocks = _convert_numbers(preprocessor, inputs) if has_numbers else []
    if preprocessor.encoders:
        blocks += _convert_strings(preprocessor, inputs)
    # Within a column, the blocks are already in the order of its features.
    order = np.concatenate([columns for _, columns in blocks]).argsort(kind="stable")
    return concatenate([features for features, _ in blocks]).take(order)


def _convert_numbers(
    preprocessor: DensePreprocessor, inputs: dict[int, Tensor]
) -> list[FeatureBlock]:
    """Return the standardised values, then the missing, sentinel and calendar features."""
    schema, scaling = preprocessor.schema, preprocessor.scaling
    lengths = dict.fromkeys(schema.numeric_indices.tolist(), 1) | schema.vector_lengths
    columns = np.repeat(list(lengths), list(lengths.values()))
    values = concatenate([inputs[index] for index in lengths])
    if (is_seconds := np.isin(columns, schema.get_indices("date", "time"))).any():
        values = values / np.where(is_seconds, SECONDS_PER_DAY, 1)
    is_present = _is_finite(values)
    for token in _get_missing_tokens(schema):
        if not np.isnan(numbers := _parse_token(schema, token, columns)).all():
            is_present = is_present.apply("And", values.compare("Equal", numbers).apply("Not"))
    values, presence = values.keep_where(is_present, scaling.centres), is_present.cast(np.float64)

    clipped = values.clip(scaling.lows, scaling.highs) if preprocessor.clips else values
    standardised, blocks = _convert_scaling(scaling, clipped) * presence, []
    if len(flagged := np.intersect1d(np.flatnonzero(preprocessor.missing_fractions), columns)):
        positions = np.flatnonzero(np.isin(columns, flagged))
        counts = (1 - presence.take(positions)).sum_by_index(
            flagged.searchsorted(columns[positions]), len(flagged)
        )
        blocks.append((counts.apply("Min", 1), flagged))
    if sentinels := preprocessor.sentinels:
        sources = np.repeat(list(sentinels), [len(each) for each in sentinels.values()])
        positions = schema.numeric_indices.searchsorted(sources)
        weights = _convert_sentinels(preprocessor, values.take(positions), positions)
        weights = weights * presence.take(positions)
        standardised = standardised * (1 - weights.sum_by_index(positions, len(columns)))
        blocks.append((weights, sources))
    for index, calendar in preprocessor.calendars.items():
        position = schema.numeric_indices.searchsorted([index])
        days = values.take(position)
        features = _convert_calendar(calendar, days) * presence.take(position)
        for sentinel in sentinels.get(index, ()):
            features = features * days.compare("Equal", sentinel).apply("Not").cast(np.float64)
        blocks.append((features, np.full(calendar.width, index)))
    return [(standardised, columns), *blocks]


def _is_finite(values: Tensor) -> Tensor:
    return abs(values).compare("Less", np.inf)


def _get_missing_tokens(schema: Schema) -> tuple[str, ...]:
    """Return the user's own tokens for a missing value."""
    return () if schema.origin is None else schema.origin.missing


def _parse_token(schema: Schema, token: str, columns: IntArray) -> FloatArray:
    """Return the number that `token` is in each of `columns`, or NaN."""
    by_mark, numbers = parse_number(token), np.full(len(schema), np.nan)
    for index in schema.get_indices("number").tolist():
        mark = schema.formats[index].decimal_mark if index in schema.formats else None
        numbers[index] = by_mark.get(mark or ".", np.nan)
    return numbers[columns]


def _convert_scaling(scaling: Scaling, values: Tensor) -> Tensor:
    z = (values - scaling.centres) / scaling.scales
    if not scaling.compressed.any():
        return z
    # onnxruntime has no Asinh for float64.
    asinh = z.apply("Sign") * (abs(z) + (z * z + 1).apply("Sqrt")).apply("Log")
    compressed = (asinh - scaling.asinh_centres) / scaling.asinh_scales
    return compressed.keep_where(scaling.compressed, z)


def _convert_sentinels(
    preprocessor: DensePreprocessor, values: Tensor, positions: IntArray
) -> Tensor:
    """Return each sentinel's interpolated indicator, from a copy of its column in `values`."""
    scaling, knots, indicators = preprocessor.scaling, [], []
    pairs = [(value, group) for group in preprocessor.sentinels.values() for value in group]
    for position, (sentinel, group) in zip(positions, pairs, strict=True):
        knots.append(np.unique([*group, scaling.lows[position], scaling.highs[position]]))
        indicators.append(1.0 * (knots[-1] == sentinel))
    grid = KnotGrid(np.concatenate(knots), np.cumsum([0, *map(len, knots)]))
    return locate_rows(grid, values).interpolate(np.concatenate(indicators))


def _convert_calendar(calendar: CalendarEncoder, days: Tensor) -> Tensor:
    blocks = []
    for period in calendar.periods:
        if period == "weekday":
            weekdays = (days + 1e-6).apply("Floor").cast(np.int64).apply("Mod", 7)
            blocks.append(weekdays.compare("Equal", np.arange(7)).cast(np.float64))
        else:
            turns = days / (1 if period == "hour" else DAYS_PER_YEAR)
            angles = (turns - turns.apply("Floor")) * (2 * np.pi) + [np.pi / 2, 0]
            blocks.append(angles.apply("Sin") * np.sqrt(2))
    return concatenate(blocks)


def _convert_strings(
    preprocessor: DensePreprocessor, inputs: dict[int, Tensor]
) -> list[FeatureBlock]:
    tokens, blocks = _get_missing_tokens(preprocessor.schema), []
    strings = _strip_spaces(concatenate([inputs[index] for index in preprocessor.encoders]))
    for position, (index, encoder) in enumerate(preprocessor.encoders.items()):
        assert isinstance(encoder, CategoryEncoder)
        convert = _convert_tags if encoder.tag_separator else _convert_categories
        features = convert(encoder, strings.take(position), tokens)
        blocks.append((features, np.full(encoder.width, index)))
    return blocks


def _strip_spaces(strings: Tensor) -> Tensor:
    """Remove outer spaces by a split into one piece. With only "", there would be no piece."""
    graph, extended = strings.graph, strings.reshape(-1).apply("Concat", ["x"], axis=0)
    pieces = graph.add_node("StringSplit", [extended], output_count=2, maxsplit=0)
    stripped = graph.add_node("Slice", [pieces, [0], [-1]])
    shape = graph.add_node("Shape", [strings], np.int64)
    return graph.add_node("Reshape", [stripped, shape], allowzero=1)


def _convert_categories(
    encoder: CategoryEncoder, strings: Tensor, tokens: tuple[str, ...]
) -> Tensor:
    spellings = _list_spellings(encoder, tokens)
    table, codes = _tabulate_features(encoder, spellings, tokens)
    return _encode_strings(strings, spellings, codes).look_up(table)


def _convert_tags(encoder: CategoryEncoder, strings: Tensor, tokens: tuple[str, ...]) -> Tensor:
    """Add the effect of each distinct tag. A missing cell has features of its own."""
    graph, absent = strings.graph, _list_missing_spellings(tokens)
    spellings = [each for each in _list_spellings(encoder, ()) if each not in absent]
    table, codes = _tabulate_features(encoder, ["", *spellings], tokens)
    missing, unseen = table[codes[[0, -1]]]
    cells, separator = strings.reshape(-1, 1), encoder.tag_separator
    tags = graph.add_node("StringSplit", [cells], output_count=2, delimiter=separator)
    tag_codes = _encode_strings(_strip_spaces(tags), spellings, codes[1:])  # (n_rows, 1, max_tags)
    is_equal = tag_codes.compare("Equal", tag_codes.apply("Transpose", perm=[0, 2, 1]))
    weights = is_equal.cast(np.float64).reduce("ReduceSum", 1, keepdims=True).apply("Reciprocal")
    effects = weights @ tag_codes.take(0).look_up(table - unseen)
    is_present = _encode_strings(cells, absent, np.r_[np.zeros(len(absent), int), 1]).cast(bool)
    return (effects.take(0) + unseen).keep_where(is_present, missing)


def _list_missing_spellings(tokens: tuple[str, ...]) -> list[str]:
    words = sorted({*MISSING_TOKENS, *tokens})
    return list(dict.fromkeys([*words, *map(str.upper, words), *map(str.lower, words)]))


def _list_spellings(encoder: CategoryEncoder, tokens: tuple[str, ...]) -> list[str]:
    """Return the levels and their usual variants, since a graph cannot normalise a string."""
    levels = encoder.levels
    variants = [f(level) for f in (str.lower, str.upper, str.title) for level in levels]
    variants += [f"{level}.0" for level in levels if level.removeprefix("-").isdecimal()]
    variants += [*MISSING_ALIASES, *_list_missing_spellings(tokens)]
    return list(dict.fromkeys([*levels, *variants]))


def _tabulate_features(
    encoder: CategoryEncoder, spellings: list[str], tokens: tuple[str, ...]
) -> tuple[FloatArray, IntArray]:
    """Return the features of each level and then of an unseen one, and each spelling's row."""
    unseen = "x" * (1 + max(map(len, [*spellings, *encoder.levels])))
    missing = MISSING_TOKENS | {token.strip().lower() for token in tokens}
    column = DictionaryColumn.from_arrow(pa.array([*spellings, unseen], pa.string()), missing)
    rows, levels, _ = encoder.match_levels(column)
    codes = np.full(len(column.codes), len(encoder.levels))
    codes[rows] = levels
    distinct, first_rows = np.unique(codes, return_index=True)
    features = np.zeros((len(distinct), encoder.width))
    encoder.encode(column[first_rows], features)
    return features, distinct.searchsorted(codes)


def _encode_strings(strings: Tensor, spellings: list[str], codes: IntArray) -> Tensor:
    """Return the code of each string among `spellings`, or else the last of `codes`."""
    return strings.graph.add_node(
        "LabelEncoder",
        [strings],
        np.int64,
        domain=ML_DOMAIN,
        keys_strings=spellings,
        values_int64s=codes[:-1].tolist(),
        default_int64=int(codes[-1]),
    )
