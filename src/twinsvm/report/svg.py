"""Render a matplotlib figure as inline SVG."""

import re
import warnings
from io import StringIO

from markupsafe import Markup
from matplotlib import rc_context
from matplotlib.figure import Figure

_NO_METADATA = dict.fromkeys(["Creator", "Date", "Format", "Type"])


def render_inline_svg(figure: Figure) -> Markup:
    """Return an `<svg>` element that is deterministic and keeps text as text.

    Examples
    --------
    >>> render_inline_svg(Figure()).startswith("<svg")
    True
    """
    file = StringIO()
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "twinsvm"}), warnings.catch_warnings():
        # The browser draws the text, with fonts for scripts that matplotlib's own font lacks.
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not")
        figure.savefig(file, format="svg", metadata=_NO_METADATA)
    document = file.getvalue()
    # Groups are numbered from 1 in each figure, so their ids would repeat within a page.
    return Markup(re.sub(r'<g id="\w+_\d+"', "<g", document[document.index("<svg") :]))
