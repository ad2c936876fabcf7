"""The program's source around a call."""

from functools import lru_cache
from pathlib import Path
from textwrap import dedent

from rich.syntax import Syntax
from rich.text import Text
from textual.widget import Widget

from callfold.errors import CallfoldError
from callfold.paths import read_text
from callfold.store import Frame
from callfold.ui.text import plain
from callfold.ui.tui import look

_LARGEST_FILE = 16 << 20
_LONGEST_LINE = 300


def locate(name: str, root: Path | None) -> Path | None:
    """Under `root`, by the longest ending of its name; or else where it was compiled."""
    parts = Path(name).parts[Path(name).is_absolute() :]
    moved = [root.joinpath(*parts[at:]) for at in range(len(parts))] if root else []
    for path in [*moved, Path(name)]:
        try:
            # A trace may name a device or a pipe, and files in /proc have no size.
            if path.is_file() and 0 < path.stat().st_size <= _LARGEST_FILE:
                return path
        except OSError:
            continue
    return None


@lru_cache(maxsize=16)
def _lines(path: Path) -> list[str]:
    return read_text(path).split("\n")


class Source(Widget):
    DEFAULT_CLASSES = "titled"

    def __init__(self, root: Path | None) -> None:
        super().__init__()
        self._root, self._frame = root, Frame("")

    def show(self, frame: Frame) -> None:
        self._frame = frame
        self.border_title = look.text(frame.position or "Source")
        self.refresh()

    def render(self) -> Text:
        _, name, line = self._frame
        if not (name and line):
            return look.text("No source line: it needs stacks, and a build with -g.", "dim")
        if not (path := locate(name, self._root)):
            advice = "Give the program's source tree with --source DIR."
            return look.text(f"Cannot find {name}. {advice}", look.WARNING)
        try:
            lines = _lines(path)
        except CallfoldError as error:
            return look.text(error, look.WARNING)
        if line > len(lines):
            return look.text(f"{path} has no line {line}: it has changed since.", look.WARNING)
        first = max(line - 1 - (self.size.height - 1) // 2, 0)
        shown = lines[first : first + self.size.height]
        code = dedent("\n".join(plain(each[:_LONGEST_LINE].expandtabs()) for each in shown))
        syntax = Syntax("", "c", theme="ansi_dark" if self.app.current_theme.dark else "ansi_light")
        rows = []
        for number, row in enumerate(
            syntax.highlight(code).split(allow_blank=True)[: len(shown)], first + 1
        ):
            margin = (
                (f"▶{number:>5} ", "bold reverse") if number == line else (f"{number:>6} ", "dim")
            )
            rows.append(Text.assemble(margin, " ", row))
            rows[-1].truncate(self.size.width, overflow="ellipsis")
        return Text("\n").join(rows)
