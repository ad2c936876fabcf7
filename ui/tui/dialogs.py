"""The screens that come in front: a page to read, a question, and a file's name."""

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

from callfold.ui.tui import look
from callfold.ui.tui.footer import Footer
from callfold.ui.tui.widgets import Panel

_BOX = """
    align: center middle;
    & > Vertical {
        width: 76; max-width: 100%; height: auto; padding: 1 2; border: round $primary;
        border-title-style: bold; background: $surface;
    }
"""


class Page(ModalScreen[bool]):
    """It is dismissed with True if the user accepts what it offers."""

    BINDINGS: ClassVar = [
        Binding("escape,q,question_mark", "dismiss(False)", "Close", key_display="esc")
    ]
    AUTO_FOCUS = "Panel"
    DEFAULT_CSS = "Page { background: $background; }"

    def __init__(self, title: str, parts: Iterable[RenderableType]) -> None:
        super().__init__()
        self._heading, self._parts = title, parts

    def compose(self) -> ComposeResult:
        yield Panel()
        yield Footer()

    def on_mount(self) -> None:
        self.query_one(Panel).show(self._heading, self._parts)


class DiffPage(Page):
    BINDINGS: ClassVar = [("e", "dismiss(True)", "Export this patch"), ("y", "copy", "Copy")]
    _STYLES: ClassVar = {"+": look.GOOD, "-": "red", "@": look.CODE}
    _MOST_LINES = 1500

    def __init__(self, title: str, diff: str) -> None:
        self._diff, lines = diff, diff.expandtabs().split("\n")
        shown = [
            look.text(line, self._STYLES.get(line[:1], "")) for line in lines[: self._MOST_LINES]
        ]
        if (hidden := len(lines) - self._MOST_LINES) > 0:
            shown.append(look.text(f"and {hidden:,} more lines, which the export has", "dim"))
        super().__init__(title, [look.paragraphs("\n").join(shown)])

    def action_copy(self) -> None:
        self.app.copy_to_clipboard(self._diff.encode(errors="replace").decode())
        self.notify("Copied, if this terminal allows it.")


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


class FileName(ModalScreen[Path | None]):
    BINDINGS: ClassVar = [
        Binding("enter", "accept", "Write", priority=True),
        Binding("escape", "dismiss(None)", "Cancel"),
    ]
    AUTO_FOCUS = "Input"
    DEFAULT_CSS = f"FileName {{ {_BOX} }}"

    def __init__(self, question: str, name: str) -> None:
        super().__init__()
        self._question, self._proposed = question, name
        self._warned_of: Path | None = None

    def compose(self) -> ComposeResult:
        field = Input(self._proposed)
        field.cursor_blink = False
        yield Vertical(Static(look.text(self._question)), field, Static(id="warning"))
        yield Footer()

    def action_accept(self) -> None:
        if not (name := self.query_one(Input).value.strip()):
            return
        path = Path(os.path.expanduser(name))
        if os.path.lexists(path) and path != self._warned_of:
            self._warned_of = path
            warning = look.text(f"{path} exists. Enter again replaces it.", look.WARNING)
            self.query_one("#warning", Static).update(warning)
        else:
            self.dismiss(path)
