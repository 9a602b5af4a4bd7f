"""A record as the model file stores it, independent of the class that it is built into."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Any

type Fields = dict[str, Any]
type Migration = Callable[[Record], Any]


@dataclass(frozen=True)
class Record:
    """A stored name and its fields. An estimator has the fields "parameters" and "attributes"."""

    name: str
    fields: Fields

    def __getitem__(self, key: str) -> Any:
        return self.fields[key]


@dataclass(frozen=True)
class RecordFormat:
    """The names under which a dataclass and its fields are stored."""

    name: str
    record_type: type[Any]
    field_names: tuple[str, ...]
    """The stored name of each field, in the order of the dataclass."""

    def get_attribute_names(self) -> dict[str, str]:
        """Return the attribute of the dataclass for each stored name."""
        attributes = (field.name for field in fields(self.record_type))
        return dict(zip(self.field_names, attributes, strict=True))


def rename_record(name: str, /, **new_field_names: str) -> Migration:
    """Return a migration that only renames a record and some of its fields."""

    def migrate(record: Record) -> Record:
        return Record(name, {new_field_names.get(k, k): v for k, v in record.fields.items()})

    return migrate


def map_records(value: Any, convert: Migration) -> Any:
    """Replace each record within `value` by `convert(record)`, innermost first."""
    match value:
        case Record():
            return convert(Record(value.name, map_records(value.fields, convert)))
        case dict():
            return {key: map_records(item, convert) for key, item in value.items()}
        case list() | tuple():
            return type(value)(map_records(item, convert) for item in value)
    return value


def migrate_records(value: Any, migrations: dict[str, Migration]) -> Any:
    """Apply the migration for each record's name, if there is one, innermost first."""
    return map_records(value, lambda r: migrations[r.name](r) if r.name in migrations else r)
