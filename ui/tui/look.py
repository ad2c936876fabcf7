"""How text looks. Whatever comes from a trace goes through `text`, and is never read as markup."""

from collections.abc import Iterable

from rich.console import RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from callfold.store import Frame
from callfold.ui.output import place
from callfold.ui.text import plain
from callfold.ui.tui.summary import PatternRow

# The terminal's own colours, which each theme maps to something readable.
KINDS = {"function": "", "ecall": "cyan", "ocall": "italic magenta"}
CODE, LOOP, GOOD, WARNING, BAD = "cyan", "yellow", "green", "yellow", "bold red"
MARKS = {"loop": "↻", "polling": "↻", "sequence": "→", "branch": "?"}


def text(words: object = "", style: str = "") -> Text:
    """The style is a span, so that it does not spread to what is added."""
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
    return f"{number}. {kind}" + f" in {place(where)}" * bool(where.function)


def clipped(words: str, width: int, style: str = "") -> Text:
    short = text(words, style)
    short.truncate(max(width, 1), overflow="ellipsis")
    return short


def bar(share: float, width: int) -> str:
    eighths = round(min(max(share, 0), 1) * width * 8)
    return ("█" * (eighths // 8) + " ▏▎▍▌▋▊▉"[eighths % 8].strip()).ljust(width)


def column_of(eighths: int) -> str:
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
