"""The Jinja environment of the report and of the pages of `compare` and `reproduce`."""

from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined, Template

from twinsvm.runtime.formatting import format_count, format_percent


@cache
def load_template(path: str) -> Template:
    """Return the template at a path within the package. Every value is escaped, as text."""
    environment = Environment(
        loader=PackageLoader("twinsvm", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        percent=format_percent, counted=format_count, count=_format_weight, score=_format_score
    )
    return environment.get_template(path)


def _format_weight(weight: float) -> str:
    """Format a row count, which is fractional for weighted rows."""
    return f"{weight:,.0f}" if weight >= 10 else f"{weight:.2g}"


def _format_score(value: float | None) -> str:
    return "–" if value is None or value != value else f"{value:.3f}"
