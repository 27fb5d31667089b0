"""Text and figures as one HTML file that needs no network."""

import html
import string
from collections.abc import Iterable, Mapping, Sequence
from importlib import resources

from .plot._style import Figure, require_plotly


class Page:
    """All text that it is given stays text."""

    def __init__(self, title: str) -> None:
        require_plotly()
        self._title = title
        self._body: list[str] = []
        self._figures: list[str] = []

    def heading(self, text: str) -> None:
        self._body.append(_tag("h2", text))

    def note(self, text: str, *, is_lead: bool = False) -> None:
        self._body.append(_tag("p", text, ' class="lead"' * is_lead))

    def table(self, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
        top = "".join(_tag("th", cell) for cell in header)
        lines = "".join(
            f"<tr>{_tag('th', name)}{''.join(_tag('td', cell) for cell in cells)}</tr>"
            for name, *cells in rows
        )
        self._body.append(f"<table><thead><tr>{top}</tr></thead><tbody>{lines}</tbody></table>")

    def figures(self, figures: Iterable[Figure]) -> None:
        """Side by side, where there is room."""
        places = (f'<div class="figure" data-figure="{self._add(each)}"></div>' for each in figures)
        self._body.append(f'<div class="row">{"".join(places)}</div>')

    def browser(
        self,
        name: str,
        groups: Mapping[str, Iterable[tuple[str, Figure]]],
        most_bytes: float = 1e12,
    ) -> list[int]:
        """A list from which to pick a figure. Returns how many of each group it took.

        Each group gets an equal share of what those before it have left of `most_bytes`.
        """
        lists = ""
        counts: list[int] = []
        for title, entries in groups.items():
            options: list[str] = []
            room = most_bytes / (len(groups) - len(counts))
            for label, figure in entries:
                number = self._add(figure)
                if (size := len(self._figures[number])) > room:
                    self._figures.pop()
                    break
                room, most_bytes = room - size, most_bytes - size
                chosen = " selected" * (not lists and not options)
                options.append(
                    _tag("option", label, f' value="{number}" title="{html.escape(label)}"{chosen}')
                )
            if options:
                lists += f'<optgroup label="{html.escape(title)}">{"".join(options)}</optgroup>'
            counts.append(len(options))
        if lists:
            select = f'<select id="{name}" aria-label="{name}" size="18">{lists}</select>'
            self._body.append(f'<div class="browser">{select}<div class="figure"></div></div>')
        return counts

    def render(self) -> str:
        from plotly.offline import get_plotlyjs

        template = resources.files(__package__).joinpath("_page.html").read_text("utf-8")
        return string.Template(template).substitute(
            title=html.escape(self._title),
            body="\n".join(self._body),
            plotly=get_plotlyjs(),
            figures=f"[{','.join(self._figures)}]",
        )

    def _add(self, figure: Figure) -> int:
        # Plotly escapes "<" in its JSON, so no text can end the script that holds it.
        self._figures.append(figure.to_json())
        return len(self._figures) - 1


def _tag(name: str, text: str, attributes: str = "") -> str:
    return f"<{name}{attributes}>{html.escape(text)}</{name}>"
