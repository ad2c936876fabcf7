"""The base class of the browser and `top`, with their themes, help page and signal handling."""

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

from callfold.ui.tui import styles
from callfold.ui.tui.dialogs.basic import Page

_WIDE = 140  # In a terminal with at least this many columns, panels lie side by side.
# Textual's ANSI colours are too pale to read on a light background, so these replace them. The list
# gives black, red, green, yellow, blue, magenta, cyan and white.
_LIGHT_COLOURS = TerminalTheme(
    (224, 224, 224),
    (0, 0, 0),
    [
        *((0, 0, 0), (176, 16, 16), (0, 104, 24), (144, 72, 0)),
        *((16, 56, 176), (128, 24, 144), (0, 88, 128), (96, 96, 96)),
    ],
)


class BaseApp(App[None]):
    KEYS: ClassVar[Mapping[str, Mapping[str, str]]] = {}  # the help page: topic → key → its effect
    CSS = """
    CursorTable, .titled { scrollbar-size: 1 1; }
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
        self.animation_level = "none"  # Over ssh, every frame of an animation adds delay.
        self.ansi_theme_light = _LIGHT_COLOURS
        # Some terminals set this to `foreground;background`. Colours 7 and 15 are white.
        if os.environ.get("COLORFGBG", "").rpartition(";")[2] in ("7", "15"):
            self.theme = "textual-light"

    def on_load(self) -> None:
        if not self.is_headless:
            # An orderly exit cancels the jobs, so no child process outlives a dropped connection.
            for number in (signal.SIGHUP, signal.SIGTERM):
                asyncio.get_running_loop().add_signal_handler(number, self.exit)

    def on_ready(self) -> None:
        if not self.is_headless:
            # These settings keep keys responsive. A full garbage collection would delay a key, and
            # so would waiting to get the GIL from Textual's output thread.
            gc.freeze()
            gc.set_threshold(2000, 10, 1000)
            sys.setswitchinterval(0.001)

    def action_help(self) -> None:
        self.push_screen(Page("Keys", self._help()))

    def _help(self) -> Iterator[RenderableType]:
        for topic, keys in self.KEYS.items():
            yield styles.text(topic, "bold")
            for key, effect in keys.items():
                yield styles.text(f"  {key:<16}", styles.CODE) + effect
