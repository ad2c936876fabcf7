"""A call's latencies, on a logarithmic scale."""

import math
from collections.abc import Sequence

from rich.text import Text

from callfold.ui.text import counted
from callfold.ui.tui import look
from callfold.ui.tui.lines import Lines
from callfold.ui.tui.summary import BINS_A_DECADE

_MARGIN = 16


class Histogram(Lines):
    DEFAULT_CLASSES = "titled"
    _counts: Sequence[int] = ()

    def show(self, title: str, counts: Sequence[int]) -> None:
        self.border_title, self._counts = look.text(title), counts
        self.redraw()

    def draw(self) -> list[Text]:
        if not any(self._counts):
            return [look.text("No call that succeeded.", "dim")]
        return _lines(self._counts, self.size.width - _MARGIN, self.size.height - 2)


def _lines(counts: Sequence[int], room: int, height: int) -> list[Text]:
    first = next(n for n, count in enumerate(counts) if count) // BINS_A_DECADE
    decades = math.ceil(len(counts) / BINS_A_DECADE) - first
    steps = (1, 2, 3, 4, 6, 12)
    merged = next((n for n in steps if decades * BINS_A_DECADE // n <= room), steps[-1])
    bins = range(first * BINS_A_DECADE, (first + decades) * BINS_A_DECADE, merged)
    bars = [sum(counts[at : at + merged]) for at in bins]
    width, most = max(room // len(bars), 1), max(bars)
    lines = []
    for row in reversed(range(height)):
        # Rounded up, so that a single slow call shows.
        cells = (look.column_of(math.ceil(8 * height * bar / most) - 8 * row) for bar in bars)
        scale = counted(most, "call") if row == height - 1 else ""
        drawn = "".join(cell * width for cell in cells)
        lines.append(Text.assemble((f"{scale:>{_MARGIN - 1}}│", "dim"), (drawn, look.CODE)))
    decade = width * BINS_A_DECADE // merged
    axis = f"{0:>{_MARGIN - 1}}└" + "┬".ljust(decade, "─") * decades
    labels = "".join(_power(first + n).ljust(decade)[:decade] for n in range(decades))
    return [*lines, Text(axis, "dim"), Text(" " * _MARGIN + labels)]


def _power(exponent: int) -> str:
    unit = min(exponent // 3, 3)
    return f"{10 ** (exponent - 3 * unit)} {('ns', 'µs', 'ms', 's')[unit]}"
