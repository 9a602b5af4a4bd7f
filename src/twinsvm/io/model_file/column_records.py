"""The stored names of schemas, preprocessors and findings, and their migration from version 2."""

from twinsvm.columns.drift.summary import TableSummary
from twinsvm.columns.encoders.calendar import CalendarEncoder
from twinsvm.columns.encoders.categories import CategoryEncoder
from twinsvm.columns.encoders.scaling import Scaling
from twinsvm.columns.encoders.target_encoding import TargetEncoding
from twinsvm.columns.encoders.text import TextEncoder
from twinsvm.columns.findings import Finding
from twinsvm.columns.parsing.formats import ColumnFormat
from twinsvm.columns.preprocessor import DensePreprocessor, SparsePreprocessor
from twinsvm.columns.schema import Origin, Schema
from twinsvm.io.model_file.record import Migration, Record, RecordFormat, rename_record
from twinsvm.runtime.messages import Message, Option

FORMATS = (
    RecordFormat(
        "dense_preprocessor",
        DensePreprocessor,
        (
            *("schema", "summary", "scaling", "sentinels", "calendars", "encoders"),
            *("missing_fractions", "n_rows", "clips"),
        ),
    ),
    RecordFormat(
        "sparse_preprocessor", SparsePreprocessor, ("schema", "summary", "scales", "limit")
    ),
    RecordFormat(
        "table_summary",
        TableSummary,
        (
            *("row_count", "level_counts", "sample_size", "measured_indices", "means"),
            *("deviations", "is_integer", "edges", "edge_counts"),
        ),
    ),
    RecordFormat(
        "schema",
        Schema,
        (
            *("names", "kind_codes", "unused_reasons", "formats", "entity_indices", "labels"),
            *("is_sparse", "origin"),
        ),
    ),
    RecordFormat(
        "column_format", ColumnFormat, ("decimal_mark", "date_order", "unit", "vector_length")
    ),
    RecordFormat(
        "origin",
        Origin,
        (
            *("target", "columns", "has_header", "separator", "quote", "missing", "spellings"),
            *("first_index", "target_format"),
        ),
    ),
    RecordFormat(
        "scaling",
        Scaling,
        ("lows", "highs", "centres", "scales", "compressed", "asinh_centres", "asinh_scales"),
    ),
    RecordFormat("calendar_encoder", CalendarEncoder, ("periods",)),
    RecordFormat(
        "category_encoder", CategoryEncoder, ("levels", "n_indicators", "scores", "tag_separator")
    ),
    RecordFormat("text_encoder", TextEncoder, ("terms", "idf", "scores")),
    RecordFormat("target_encoding", TargetEncoding, ("coefficients", "offsets")),
    RecordFormat("finding", Finding, ("code", "message", "severity", "parameters")),
    RecordFormat("message", Message, ("parts",)),
    RecordFormat("option", Option, ("name", "value")),
)


def _migrate_finding(old: Record) -> Record:
    fields = {
        "code": old["topic"],
        "message": Record("message", {"parts": (old["text"],)}),
        "severity": "caution" if old["caution"] else "note",
        "parameters": {},
    }
    return Record("finding", fields)


def _build_format(**known: str) -> Record:
    unknown = dict.fromkeys(("decimal_mark", "date_order", "unit", "vector_length"))
    return Record("column_format", unknown | known)


def _migrate_schema(old: Record) -> Record:
    """Give each number and date column the decimal mark or date order of the whole table."""
    by_kind_code = {
        code: _build_format(**{name: old["conventions"][key]})
        for code, key, name in ((0, "decimal", "decimal_mark"), (1, "dates", "date_order"))
        if key in old["conventions"]
    }
    codes = old["kind_codes"].tolist() if by_kind_code else []
    fields = {
        "names": old["names"],
        "kind_codes": old["kind_codes"],
        "unused_reasons": old["reasons"],
        "formats": {i: by_kind_code[code] for i, code in enumerate(codes) if code in by_kind_code},
        "entity_indices": (),
        "labels": None,
        "is_sparse": old["stays_sparse"],
        "origin": old["origin"],
    }
    return Record("schema", fields)


def _migrate_origin(old: Record) -> Record:
    fields = {name: value for name, value in old.fields.items() if name != "conventions"}
    return Record("origin", fields | {"quote": '"', "target_format": _build_format()})


def _migrate_dense_preprocessor(old: Record) -> Record:
    renamed = rename_record("dense_preprocessor", missing_shares="missing_fractions")(old)
    return Record(renamed.name, renamed.fields | {"summary": None, "sentinels": {}, "clips": True})


def _migrate_sparse_preprocessor(old: Record) -> Record:
    return Record("sparse_preprocessor", old.fields | {"summary": None})


def _migrate_category_encoder(old: Record) -> Record:
    return Record("category_encoder", old.fields | {"tag_separator": None})


MIGRATIONS: dict[str, Migration] = {
    "DensePreparation": _migrate_dense_preprocessor,
    "SparsePreparation": _migrate_sparse_preprocessor,
    "Schema": _migrate_schema,
    "Origin": _migrate_origin,
    "Scaling": rename_record("scaling"),
    "CalendarEncoder": rename_record("calendar_encoder", parts="periods"),
    "CategoryEncoder": _migrate_category_encoder,
    "TextEncoder": rename_record("text_encoder"),
    "LabelScores": rename_record("target_encoding"),
    "Finding": _migrate_finding,
}
"""By the name of a version 2 record or estimator. The records within it are migrated first."""
