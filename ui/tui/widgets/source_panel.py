"""Shows the program's source code around a call."""

from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path
from textwrap import dedent

from rich.syntax import Syntax
from rich.text import Text

from callfold.errors import CallfoldError
from callfold.paths import read_text
from callfold.store import Frame
from callfold.ui.display.output import place
from callfold.ui.display.text import plain
from callfold.ui.tui import styles
from callfold.ui.tui.widgets.line_widgets import Lines

_LARGEST_FILE = 16 << 20
_LONGEST_LINE, _MARGIN = 300, 7
_NO_LINE = "No source line: it needs stacks, and a build with -g."
_C_LEXER = Syntax("", "c").lexer or "c"  # It is made on import, since making it would delay a key.


def locate(name: str, root: Path | None) -> Path | None:
    """Finds the source file that the trace calls `name`.

    For /build/src/app.c, this tries root/build/src/app.c, root/src/app.c and root/app.c, and then
    the name itself, which is where the file was compiled.
    """
    parts = Path(name).parts
    if Path(name).is_absolute():
        parts = parts[1:]
    moved = [root.joinpath(*parts[at:]) for at in range(len(parts))] if root else []
    for path in [*moved, Path(name)]:
        try:
            # A trace may name a device, a pipe or a file in /proc (whose size is 0). Reading any
            # of those could block or never end.
            if path.is_file() and 0 < path.stat().st_size <= _LARGEST_FILE:
                return path
        except OSError:
            continue
    return None


@lru_cache(maxsize=16)
def _lines(path: Path) -> list[str]:
    return read_text(path).replace("\f", "").split("\n")


class SourcePanel(Lines):
    DEFAULT_CLASSES = "titled"

    def __init__(self, root: Path | None) -> None:
        super().__init__()
        self._root, self._frame, self._message = root, Frame(""), ""

    def show(self, frame: Frame) -> None:
        self._frame, self._message = frame, _NO_LINE
        self.border_title = styles.text(place(frame) if frame.function else "Source")
        self.redraw()

    def show_message(self, message: str) -> None:
        self.show(Frame(""))
        self._message = message

    def draw(self) -> Iterable[Text]:
        if not (self._frame.file and self._frame.line):
            return styles.text(self._message, "dim").wrap(self.app.console, self.size.width)
        try:
            return self._around(self._frame.file, self._frame.line)
        except CallfoldError as error:
            return styles.text(error, styles.WARNING).wrap(self.app.console, self.size.width)

    def _around(self, name: str, line: int) -> list[Text]:
        if not (path := locate(name, self._root)):
            advice = "Give the program's source tree with --source DIR."
            raise CallfoldError(f"Cannot find {name}. {advice}")
        if line > len(lines := _lines(path)):
            raise CallfoldError(f"{path} has no line {line}: it has changed since.")
        first = max(line - 1 - (self.size.height - 1) // 2, 0)
        shown = lines[first : first + self.size.height]
        code = dedent("\n".join(plain(each[:_LONGEST_LINE].expandtabs()) for each in shown))
        syntax = Syntax(
            "", _C_LEXER, theme="ansi_dark" if self.app.current_theme.dark else "ansi_light"
        )
        rows, code_width = [], max(self.size.width - _MARGIN, 1)
        highlighted = syntax.highlight(code).split(allow_blank=True)[: len(shown)]
        for number, row in enumerate(highlighted, first + 1):
            if number == line:  # Only the call's own line is wrapped and not cut off.
                head, *rest = row.wrap(self.app.console, code_width)
                rows.append(Text.assemble((f"▶{number:>5}", "bold reverse"), " ", head))
                rows += [Text(" " * _MARGIN) + each for each in rest]
            else:
                row.truncate(code_width, overflow="ellipsis")
                rows.append(Text.assemble((f"{number:>6} ", "dim"), row))
        return rows
