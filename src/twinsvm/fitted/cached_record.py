"""The base class of fitted records that cache derived arrays."""

from dataclasses import dataclass, fields


@dataclass(frozen=True)
class CachedRecord:
    """A dataclass whose pickle and copies hold its fields, but not its cached properties."""

    def __getstate__(self) -> dict[str, object]:
        return {field.name: getattr(self, field.name) for field in fields(self)}
