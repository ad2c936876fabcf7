"""The colours and text helpers of the views.

Every string from a trace must go through `text` or `paragraphs`, which escape control characters
and never read markup.
"""

from collections.abc import Iterable

from rich.console import RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from callfold.store import Frame
from callfold.ui.display.output import in_function
from callfold.ui.display.text import plain
from callfold.ui.tui.data.summary import PatternRow

# These are ANSI colour names, which each theme maps to colours that are readable in it.
KINDS = {"function": "", "ecall": "cyan", "ocall": "italic magenta"}
CODE, LOOP, GOOD, WARNING, BAD = "cyan", "yellow", "green", "yellow", "bold red"
MARKS = {"loop": "↻", "polling": "↻", "sequence": "→", "branch": "?"}
MARKS |= {"ocall-burst": "↻", "ocall-sequence": "→", "ocall-branch": "?"}


def text(words: object = "", style: str = "") -> Text:
    """Returns `words` as safe text. The style covers only them, and not text appended later."""
    return Text.assemble((plain(str(words)), style))


def paragraphs(words: str, style: str = "") -> Text:
    return Text(plain(words, lines=True).expandtabs(4), style)


def indented(words: object, style: str = "", by: int = 2) -> RenderableType:
    return Padding(text(words, style), (0, 0, 0, by))


def heading(words: str) -> Text:
    return Text("\n") + text(words, "bold")


def bullets(items: Iterable[str], by: int = 2) -> RenderableType:
    grid = Table.grid()
    for item in items:
        grid.add_row(Text(" " * by + "- "), text(item))
    return grid


def suggestion(number: int, kind: str, where: Frame) -> str:
    """Returns a suggestion's title, such as "2. bundle in forward (app.c:31)"."""
    return f"{number}. {kind}{in_function(where)}"


def clipped(words: str, width: int, style: str = "") -> Text:
    short = text(words, style)
    short.truncate(max(width, 1), overflow="ellipsis")
    return short


def bar(share: float, width: int) -> str:
    """Returns a horizontal bar of `width` characters, filled to `share` (from 0 to 1)."""
    eighths = round(min(max(share, 0), 1) * width * 8)
    return ("█" * (eighths // 8) + " ▏▎▍▌▋▊▉"[eighths % 8].strip()).ljust(width)


def column_of(eighths: int) -> str:
    """Returns the character that fills so many eighths of a cell, from the bottom."""
    return " ▁▂▃▄▅▆▇█"[min(max(eighths, 0), 8)]


def pattern_lines(patterns: Iterable[PatternRow]) -> list[RenderableType]:
    return [
        line
        for pattern in patterns
        for line in (
            text(pattern.title, LOOP),
            indented(pattern.expression, CODE),
            *map(indented, pattern.remarks),
        )
    ]
