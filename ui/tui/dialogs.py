"""The screens that come in front: a page to read, a question, and a path to type."""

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

from callfold.ui.text import plain
from callfold.ui.tui import look
from callfold.ui.tui.footer import Footer
from callfold.ui.tui.lines import Panel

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
        self._words = look.paragraphs("\n").join(map(look.text, lines))

    def compose(self) -> ComposeResult:
        yield Vertical(Static(self._words))
        yield Footer()


class _Field(Input):
    # Its own key: one of the screen's would overtake what was typed just before.
    BINDINGS: ClassVar = [("enter", "submit", "OK")]


class _Name(ModalScreen[Path | None]):
    BINDINGS: ClassVar = [("escape", "dismiss(None)", "Cancel")]
    AUTO_FOCUS = "Input"
    DEFAULT_CSS = f"_Name {{ {_BOX} Static {{ max-height: 12; }} Input {{ margin: 1 0; }} }}"

    def __init__(self, question: str, name: str, problem: str = "") -> None:
        super().__init__()
        self._question, self._field = question, _Field(plain(name), compact=True)
        self._problem = Static(look.paragraphs(problem, look.WARNING))
        self._field.cursor_blink = False

    def compose(self) -> ComposeResult:
        yield Vertical(Static(look.text(self._question)), self._field, self._problem)
        yield Footer()

    def objection(self, path: Path) -> str:
        raise NotImplementedError

    def on_input_submitted(self, event: Input.Submitted) -> None:
        event.stop()
        if not (name := event.value.strip()):
            return
        if objection := self.objection(path := Path(os.path.expanduser(name))):
            self._problem.update(look.text(objection, look.WARNING))
        else:
            self.dismiss(path)


class FileName(_Name):
    _warned_of: Path | None = None

    def objection(self, path: Path) -> str:
        is_new, self._warned_of = path != self._warned_of, path
        return f"{path} exists. Enter again replaces it." * (is_new and os.path.lexists(path))


class FolderName(_Name):
    def objection(self, path: Path) -> str:
        return "" if os.path.isdir(path) else f"{path} is not a folder."
