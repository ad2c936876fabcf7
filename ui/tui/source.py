"""The program's source around a call."""

from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path
from textwrap import dedent

from rich.syntax import Syntax
from rich.text import Text

from callfold.errors import CallfoldError
from callfold.paths import read_text
from callfold.store import Frame
from callfold.ui.text import plain
from callfold.ui.tui import look
from callfold.ui.tui.lines import Lines

_LARGEST_FILE = 16 << 20
_LONGEST_LINE, _MARGIN = 300, 7
_C = Syntax("", "c").lexer or "c"  # now, since making it would hold up a key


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
    return read_text(path).replace("\f", "").split("\n")


class Source(Lines):
    DEFAULT_CLASSES = "titled"

    def __init__(self, root: Path | None) -> None:
        super().__init__()
        self._root, self._frame = root, Frame("")

    def show(self, frame: Frame) -> None:
        self._frame = frame
        self.border_title = look.text(frame.position or "Source")
        self.redraw()

    def draw(self) -> Iterable[Text]:
        if not (self._frame.file and self._frame.line):
            lack = look.text("No source line: it needs stacks, and a build with -g.", "dim")
            return lack.wrap(self.app.console, self.size.width)
        try:
            return self._around(self._frame.file, self._frame.line)
        except CallfoldError as error:
            return look.text(error, look.WARNING).wrap(self.app.console, self.size.width)

    def _around(self, name: str, line: int) -> list[Text]:
        if not (path := locate(name, self._root)):
            advice = "Give the program's source tree with --source DIR."
            raise CallfoldError(f"Cannot find {name}. {advice}")
        if line > len(lines := _lines(path)):
            raise CallfoldError(f"{path} has no line {line}: it has changed since.")
        first = max(line - 1 - (self.size.height - 1) // 2, 0)
        shown = lines[first : first + self.size.height]
        code = dedent("\n".join(plain(each[:_LONGEST_LINE].expandtabs()) for each in shown))
        syntax = Syntax("", _C, theme="ansi_dark" if self.app.current_theme.dark else "ansi_light")
        rows, room = [], max(self.size.width - _MARGIN, 1)
        highlighted = syntax.highlight(code).split(allow_blank=True)[: len(shown)]
        for number, row in enumerate(highlighted, first + 1):
            if number == line:  # the one line that must be read whole
                head, *rest = row.wrap(self.app.console, room)
                rows.append(Text.assemble((f"▶{number:>5}", "bold reverse"), " ", head))
                rows += [Text(" " * _MARGIN) + each for each in rest]
            else:
                row.truncate(room, overflow="ellipsis")
                rows.append(Text.assemble((f"{number:>6} ", "dim"), row))
        return rows
