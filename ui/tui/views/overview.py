"""The first view, which shows what the transitions cost, the best suggestions and patterns."""

from collections.abc import Iterator
from typing import ClassVar

from rich.console import Group, RenderableType
from textual.app import ComposeResult
from textual.message import Message
from textual.widgets import OptionList, Static

from callfold.ui.display.output import in_function
from callfold.ui.display.text import counted, duration
from callfold.ui.tui import styles
from callfold.ui.tui.data.choices import Choice, Choices
from callfold.ui.tui.data.summary import Summary
from callfold.ui.tui.keys import vi_keys
from callfold.ui.tui.styles import clipped, heading, text
from callfold.ui.tui.views.view import View
from callfold.ui.tui.widgets.line_widgets import Panel

_MOST_SUGGESTIONS, _MOST_PATTERNS = 3, 10


class _Best(OptionList):
    BINDINGS: ClassVar = [
        *vi_keys("cursor_down", "cursor_up", "first", "last"),
        ("enter", "select", "Open this suggestion"),
    ]


class Overview(View):
    DEFAULT_CSS = """
    Overview > #totals { height: auto; padding: 0 1; }
    Overview > _Best, Overview > _Best:focus {
        height: auto; border: none; padding: 0 1; background: $background;
        text-wrap: nowrap; text-overflow: ellipsis;
    }
    Overview > #warning { height: 1; padding: 0 1; text-wrap: nowrap; text-overflow: ellipsis; }
    """

    class Chosen(Message):
        """The user has picked one of the best suggestions, to see it in the view of suggestions."""

        def __init__(self, choice: Choice) -> None:
            super().__init__()
            self.choice = choice

    def __init__(self, summary: Summary) -> None:
        super().__init__(id="overview")
        self._summary = summary
        self._best: list[Choice] = []

    def compose(self) -> ComposeResult:
        yield Static(Group(*_totals(self._summary), heading("Best suggestions")), id="totals")
        yield _Best(text("Looking for suggestions …", "dim"))
        yield Static(id="warning")
        yield Panel()

    def on_mount(self) -> None:
        patterns = styles.pattern_lines(self._summary.patterns[:_MOST_PATTERNS])
        self.query_one(Panel).show("Costliest patterns", patterns or [text("None.")])

    def show_choices(self, choices: Choices) -> None:
        self._best = choices.ranked[:_MOST_SUGGESTIONS]
        options = self.query_one(_Best)
        options.set_options(list(map(_option, self._best)) or [text("Nothing to fold.")])
        if choices.warnings:
            warning = f"{counted(len(choices.warnings), 'warning')} (w): {choices.warnings[0]}"
            self.query_one("#warning", Static).update(text(warning, styles.WARNING))
        options.highlighted = 0 if self._best else None

    def show_why_empty(self, why: str) -> None:
        """Shows why there are no suggestions, such as that the planner failed."""
        self.query_one(_Best).set_options([text(why, styles.WARNING)])

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        if self._best:
            self.post_message(self.Chosen(self._best[event.option_index]))


def _totals(summary: Summary) -> Iterator[RenderableType]:
    lost = text(f"{duration(summary.transitions_ns)} lost to transitions", "bold")
    yield lost + text(" (predicted)")
    made = f"{counted(summary.transitions, 'transition')} on {counted(summary.threads, 'thread')}"
    yield text(f"{made}, over {duration(summary.end_ns - summary.start_ns)}")
    if summary.command:
        program = clipped(f"Program: {' '.join(summary.command)}", 400, "dim")
        program.no_wrap, program.overflow = True, "ellipsis"
        yield program
    yield text(f"Backend: {summary.backend}", "dim")
    yield text(f"Model:   {summary.cost_model}", "dim")
    yield from (text(caveat, styles.WARNING) for caveat in summary.caveats)


def _option(choice: Choice) -> RenderableType:
    where = in_function(choice.place)
    gain = text(f"{duration(choice.predicted_ns):>9}  ", "bold")
    return gain + text(f"{choice.kind}{where}") + "\n" + text(f"{'':11}{choice.summary}")
