"""Showing an explanation, in a notebook or in a browser."""

import html
import sys
import tempfile
import webbrowser
from pathlib import Path
from typing import Any

from . import plot
from ._explanation import Explanation
from ._page import Page
from ._term_explanations import GlobalExplanation, LocalExplanation
from .errors import DataTypeError, ParameterError
from .plot._style import Figure, require_plotly

_MOST_ROWS = 50
_MOST_BYTES = 20e6


def show(what: Any, key: int | str | None = None) -> Path | None:
    """Shows an explanation or a figure, with no server.

    In a notebook it appears below the cell. Elsewhere it goes to a temporary file that opens in the
    browser, and whose path is returned.

    Args:
        what: An EBM's global or local explanation, an `Explanation`, or a Plotly figure.
        key: One term of a global explanation, or one row of the others. Without it, there is a
            list to pick from.
    """
    figure, page = _figure(what, key), Page(getattr(what, "name", "Glasswood"))
    shell = getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)()
    if figure is None:
        _add_list(page, what)
    if hasattr(shell, "kernel"):
        from IPython.display import display

        if figure is None:
            size = 'width="100%" height="860" style="border: 0"'
            frame = f'<iframe {size} srcdoc="{html.escape(page.render())}"></iframe>'
            display({"text/html": frame}, raw=True)
        else:
            display(figure)
        return None
    if figure is not None:
        page.figures([figure])
    with tempfile.NamedTemporaryFile(
        "wb", prefix="glasswood-", suffix=".html", delete=False
    ) as file:
        file.write(page.render().encode())
    path = Path(file.name)
    if not webbrowser.open(path.as_uri()):
        print(f"No browser was found; the page is at {path}", file=sys.stderr)
    return path


def _figure(what: Any, key: Any) -> Figure | None:
    """None if a list of them is to be shown."""
    if isinstance(what, GlobalExplanation):
        return None if key is None else plot.shape(what, key)
    if isinstance(what, Explanation | LocalExplanation):
        return None if key is None and len(what) > 1 else plot.waterfall(what, key)
    if not isinstance(what, require_plotly().Figure):
        raise DataTypeError(f"show takes an explanation or a figure, not {type(what).__name__}")
    if key is not None:
        raise ParameterError("a figure has no terms or rows to pick from; drop the key")
    return what


def _add_list(page: Page, why: Any) -> None:
    if isinstance(why, GlobalExplanation):
        order = why._drawable()
        entries = ((why.feature_names[at], plot.shape(why, at)) for at in order)
        noun, count, summary = (
            "Terms",
            len(why.feature_names),
            [("Importance", plot.importance(why))],
        )
    else:
        entries = (
            (f"row {at}", plot.waterfall(why, at)) for at in range(min(len(why), _MOST_ROWS))
        )
        noun, count = "Rows", len(why)
        summary = [("Shapley values", plot.beeswarm(why))] if isinstance(why, Explanation) else []
    shown = page.browser(noun.lower(), {"Summary": summary, noun: entries}, _MOST_BYTES)[1]
    if shown < count:
        page.note(f"The list has {shown:,} of {count:,} {noun.lower()}; pass a key for any other.")
