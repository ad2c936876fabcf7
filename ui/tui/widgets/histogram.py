"""Draws a histogram of a call's latencies, on a logarithmic scale."""

import math
from collections.abc import Sequence

from rich.text import Text

from callfold.ui.display.text import counted
from callfold.ui.tui import styles
from callfold.ui.tui.data.summary import BINS_A_DECADE
from callfold.ui.tui.widgets.line_widgets import Lines

_MARGIN = 16


class Histogram(Lines):
    DEFAULT_CLASSES = "titled"
    _counts: Sequence[int] = ()

    def show(self, title: str, counts: Sequence[int]) -> None:
        self.border_title, self._counts = styles.text(title), counts
        self.redraw()

    def draw(self) -> list[Text]:
        if not any(self._counts):
            return [styles.text("No call that succeeded.", "dim")]
        return _lines(self._counts, self.size.width - _MARGIN, self.size.height - 2)


def _lines(counts: Sequence[int], columns: int, height: int) -> list[Text]:
    first_decade = next(n for n, count in enumerate(counts) if count) // BINS_A_DECADE
    decades = math.ceil(len(counts) / BINS_A_DECADE) - first_decade
    # A bar merges as few bins as will fit. That number must divide the bins of a decade.
    steps = (1, 2, 3, 4, 6, 12)
    bins_a_bar = next((n for n in steps if decades * BINS_A_DECADE // n <= columns), steps[-1])
    bins = range(first_decade * BINS_A_DECADE, (first_decade + decades) * BINS_A_DECADE, bins_a_bar)
    bars = [sum(counts[at : at + bins_a_bar]) for at in bins]
    bar_width, most = max(columns // len(bars), 1), max(bars)
    lines = []
    for row in reversed(range(height)):
        # Heights are rounded up, so that even a single slow call shows.
        cells = (styles.column_of(math.ceil(8 * height * bar / most) - 8 * row) for bar in bars)
        scale = counted(most, "call") if row == height - 1 else ""
        drawn = "".join(cell * bar_width for cell in cells)
        lines.append(Text.assemble((f"{scale:>{_MARGIN - 1}}│", "dim"), (drawn, styles.CODE)))
    decade = bar_width * BINS_A_DECADE // bins_a_bar
    axis = f"{0:>{_MARGIN - 1}}└" + "┬".ljust(decade, "─") * decades
    labels = "".join(_power(first_decade + n).ljust(decade)[:decade] for n in range(decades))
    return [*lines, Text(axis, "dim"), Text(" " * _MARGIN + labels)]


def _power(exponent: int) -> str:
    """Returns the label of 10 ** exponent nanoseconds, such as "10 µs" for 4."""
    unit = min(exponent // 3, 3)
    return f"{10 ** (exponent - 3 * unit)} {('ns', 'µs', 'ms', 's')[unit]}"
