"""What the browser and `top` share: the themes, the help page, and the way out."""

import asyncio
import gc
import os
import signal
import sys
from collections.abc import Iterator, Mapping
from typing import ClassVar

from rich.console import RenderableType
from rich.terminal_theme import TerminalTheme
from textual.app import App
from textual.binding import Binding

from callfold.ui.tui import look
from callfold.ui.tui.dialogs import Page

_WIDE = 140  # columns from which panels lie side by side
# Black, red, green, yellow, blue, magenta, cyan and white. Textual's own are too pale to read.
_ON_LIGHT = TerminalTheme(
    (224, 224, 224),
    (0, 0, 0),
    [
        *((0, 0, 0), (176, 16, 16), (0, 104, 24), (144, 72, 0)),
        *((16, 56, 176), (128, 24, 144), (0, 88, 128), (96, 96, 96)),
    ],
)


class BaseApp(App[None]):
    KEYS: ClassVar[Mapping[str, Mapping[str, str]]] = {}  # keys and what they do, by topic
    CSS = """
    Table, .titled { scrollbar-size: 1 1; }
    .titled {
        border-top: solid $foreground 30%; border-title-color: $foreground;
        border-title-style: bold; padding: 0 1;
    }
    .titled:focus { border-top: heavy $primary; }
    """
    ENABLE_COMMAND_PALETTE = False
    BINDINGS: ClassVar = [
        Binding("question_mark", "help", "Help"),
        Binding("q", "quit", "Quit"),
        Binding("ctrl+c", "quit", show=False),
        Binding("t", "toggle_dark", show=False),
    ]

    def __init__(self) -> None:
        super().__init__()
        self.HORIZONTAL_BREAKPOINTS = [(0, "-narrow"), (_WIDE, "-wide")]
        self.animation_level = "none"  # over ssh, each frame costs
        self.ansi_theme_light = _ON_LIGHT
        # Some terminals give their colours as `foreground;background`.
        if os.environ.get("COLORFGBG", "").rpartition(";")[2] in ("7", "15"):
            self.theme = "textual-light"

    def on_load(self) -> None:
        # So that no child outlives a dropped connection.
        for number in () if self.is_headless else (signal.SIGHUP, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, self.exit)

    def on_ready(self) -> None:
        if not self.is_headless:
            # A full collection holds up a key, and so does waiting for the thread that writes.
            gc.freeze()
            gc.set_threshold(2000, 10, 1000)
            sys.setswitchinterval(0.001)

    def action_help(self) -> None:
        self.push_screen(Page("Keys", self._help()))

    def _help(self) -> Iterator[RenderableType]:
        for topic, keys in self.KEYS.items():
            yield look.text(topic, "bold")
            for key, does in keys.items():
                yield look.text(f"  {key:<16}", look.CODE) + does
