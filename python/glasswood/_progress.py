"""A progress bar for fits that turn out to be long, where someone is watching."""

import sys
import time
from typing import Any

DELAY_SECONDS = 2.0


class ProgressBar:
    def __init__(
        self, total: int | None, *, enabled: bool, unit: str = "round", title: str = "Boosting"
    ) -> None:
        self._total = total
        self._title = title
        self._unit = unit
        self._enabled = enabled and _is_watched()
        self._started = time.monotonic()
        self._bar: Any = None

    def show(self, finished: int) -> None:
        if self._bar is not None:
            self._bar.update(finished - self._bar.n)
        elif self._enabled and time.monotonic() - self._started >= DELAY_SECONDS:
            # The plain bar works in notebooks too, and needs no widget extension.
            from tqdm import tqdm

            self._bar = tqdm(
                desc=self._title, total=self._total, initial=finished, unit=self._unit, leave=False
            )

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()


def _is_watched() -> bool:
    is_terminal = getattr(sys.stderr, "isatty", bool)()
    return is_terminal or type(sys.stderr).__module__.startswith(("ipykernel", "marimo"))
