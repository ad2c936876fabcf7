"""The general dialogs: a page to read, a yes-or-no question, and a prompt for a path."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import ClassVar

from rich.console import RenderableType
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Vertical
from textual.screen import ModalScreen
from textual.widgets import Input, Static

from callfold.ui.display.text import plain
from callfold.ui.tui import styles
from callfold.ui.tui.widgets.footer import Footer
from callfold.ui.tui.widgets.line_widgets import Panel

_BOX = """
    align: center middle;
    & > Vertical {
        width: 76; max-width: 100%; height: auto; padding: 1 2; border: round $primary;
        border-title-style: bold; background: $surface;
    }
"""


class Page(ModalScreen[None]):
    BINDINGS: ClassVar = [Binding("escape,q,question_mark", "dismiss", "Close", key_display="esc")]
    AUTO_FOCUS, BLANK = "Panel", True
    DEFAULT_CSS = "Page { background: $background; }"

    def __init__(self, title: str, parts: Iterable[RenderableType]) -> None:
        super().__init__()
        self._heading, self._parts = title, parts

    def compose(self) -> ComposeResult:
        yield Panel()
        yield Footer()

    def on_mount(self) -> None:
        self.query_one(Panel).show(self._heading, self._parts)


class Question(ModalScreen[bool]):
    BINDINGS: ClassVar = [
        Binding("y,enter", "dismiss(True)", "Yes"),
        Binding("n,escape", "dismiss(False)", "No"),
    ]
    DEFAULT_CSS = f"Question {{ {_BOX} }}"

    def __init__(self, lines: Iterable[str]) -> None:
        super().__init__()
        self._words = styles.paragraphs("\n").join(map(styles.text, lines))

    def compose(self) -> ComposeResult:
        yield Vertical(Static(self._words))
        yield Footer()


class _Field(Input):
    # Enter is bound here. Bound on the screen, it could be handled before the last typed letters.
    BINDINGS: ClassVar = [("enter", "submit", "OK")]


class _Name(ModalScreen[Path | None]):
    """Asks for a path. Its result is that path, or None if the user cancels."""

    BINDINGS: ClassVar = [("escape", "dismiss(None)", "Cancel")]
    AUTO_FOCUS = "Input"
    DEFAULT_CSS = f"_Name {{ {_BOX} Static {{ max-height: 12; }} Input {{ margin: 1 0; }} }}"

    def __init__(self, question: str, name: str, problem: str = "") -> None:
        super().__init__()
        self._question, self._field = question, _Field(plain(name), compact=True)
        self._problem = Static(styles.paragraphs(problem, styles.WARNING))
        self._field.cursor_blink = False

    def compose(self) -> ComposeResult:
        yield Vertical(Static(styles.text(self._question)), self._field, self._problem)
        yield Footer()

    def objection(self, path: Path) -> str:
        """Returns why `path` cannot be used, or "" if it can."""
        raise NotImplementedError

    def on_input_submitted(self, event: Input.Submitted) -> None:
        event.stop()
        if not (name := event.value.strip()):
            return
        if objection := self.objection(path := Path(os.path.expanduser(name))):
            self._problem.update(styles.text(objection, styles.WARNING))
        else:
            self.dismiss(path)


class FileName(_Name):
    """Asks for a file to write. The name of an existing file must be entered twice."""

    _warned_of: Path | None = None

    def objection(self, path: Path) -> str:
        if path == self._warned_of:
            return ""
        self._warned_of = path
        return f"{path} exists. Enter again replaces it." if os.path.lexists(path) else ""


class FolderName(_Name):
    def objection(self, path: Path) -> str:
        return "" if os.path.isdir(path) else f"{path} is not a folder."
