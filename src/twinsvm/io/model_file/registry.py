"""Convert between objects and records. Only the classes registered here can be stored or built."""

from typing import Any

import twinsvm
from twinsvm.io.model_file import auto_records, column_records, plain_records
from twinsvm.io.model_file.record import Record, map_records, migrate_records

_MODULES = (plain_records, column_records, auto_records)
_FORMATS_BY_NAME = {entry.name: entry for module in _MODULES for entry in module.FORMATS}
_FORMATS_BY_TYPE = {entry.record_type: entry for entry in _FORMATS_BY_NAME.values()}
_VERSION_2_MIGRATIONS = {k: v for module in _MODULES for k, v in module.MIGRATIONS.items()}


def _find_estimator_class(name: str) -> Any:
    """Return the public estimator class of this name, if it can be saved."""
    candidate = getattr(twinsvm, name) if name in twinsvm.__all__ else None
    return candidate if hasattr(candidate, "_check_fitted_state") else None


def convert_to_record(value: Any) -> Record | None:
    """Return the record of one object, or None if its class is not registered."""
    if entry := _FORMATS_BY_TYPE.get(type(value)):
        names = entry.get_attribute_names()
        return Record(entry.name, {key: getattr(value, name) for key, name in names.items()})
    if type(value) is _find_estimator_class(type(value).__name__):
        attributes = {k: v for k, v in vars(value).items() if k.endswith("_") and k[0] != "_"}
        state = {"parameters": value.get_params(deep=False), "attributes": attributes}
        return Record(type(value).__name__, state)
    return None


def migrate_version_2(value: Any) -> Any:
    """Migrate the records within `value` from version 2 to version 3."""
    return migrate_records(value, _VERSION_2_MIGRATIONS)


def build_objects(value: Any) -> Any:
    """Replace the records within `value`, which are of the current version, by their objects."""
    return map_records(value, _build_object)


def _build_object(record: Record) -> object:
    if entry := _FORMATS_BY_NAME.get(record.name):
        names = entry.get_attribute_names()
        return entry.record_type(**{name: record[key] for key, name in names.items()})
    if not (estimator_class := _find_estimator_class(record.name)):
        raise ValueError(f"it holds an unknown record, {record.name[:60]!r}")
    estimator = estimator_class(**record["parameters"])
    if record["attributes"]:
        vars(estimator).update({k: v for k, v in record["attributes"].items() if k.endswith("_")})
        estimator._check_fitted_state()
    return estimator
