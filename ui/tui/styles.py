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
from callfold.ui.display.text import percent, plain
from callfold.ui.tui.data.summary import PatternRow

# These are ANSI colour names, which each theme maps to colours that are readable in it.
KINDS = {"function": "", "ecall": "cyan", "ocall": "italic magenta"}
CODE, LOOP, GOOD, WARNING, BAD = "cyan", "yellow", "green", "yellow", "bold red"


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


def heat(part: float, whole: float) -> str:
    """Returns the colour of a share, so that the heavy rows stand out."""
    return "red" if 5 * part >= whole else "yellow" if 20 * part >= whole else ""


def share_bar(part: float, whole: float, width: int) -> str:
    return f"{percent(part, whole):>5} {bar(part / whole if whole else 0, width)}"


def column_of(eighths: int) -> str:
    """Returns the character that fills so many eighths of a cell, from the bottom."""
    return " ▁▂▃▄▅▆▇█"[min(max(eighths, 0), 8)]


def unwrapped(line: Text) -> Text:
    """Makes a line end in an ellipsis where it would otherwise wrap."""
    line.no_wrap, line.overflow = True, "ellipsis"
    return line


def pattern_lines(pattern: PatternRow, *, in_full: bool = False) -> list[RenderableType]:
    code = pattern.code if in_full else pattern.first_lines
    return [
        text(pattern.title, "bold"),
        *(unwrapped(text(f"  {line}", LOOP if line.endswith(":") else CODE)) for line in code),
        *(indented(remark, "dim") for remark in pattern.remarks[: None if in_full else 1]),
    ]
