"""Shows what a row stands for: its source, its suggestions and its patterns."""

from pathlib import Path
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding
from textual.screen import ModalScreen
from textual.widgets import Static

from callfold.store import Frame
from callfold.ui.tui import styles
from callfold.ui.tui.data.choices import Choice
from callfold.ui.tui.data.findings import Findings, RowPlace
from callfold.ui.tui.views.view import Box
from callfold.ui.tui.widgets import place_text, suggestion_text
from callfold.ui.tui.widgets.cursor_table import CursorTable
from callfold.ui.tui.widgets.footer import Footer
from callfold.ui.tui.widgets.line_widgets import Panel
from callfold.ui.tui.widgets.source_panel import SourcePanel


class PlacePage(ModalScreen[Choice | RowPlace | None]):
    """Its result is where to go next: a suggestion, or the place in the call graph."""

    BINDINGS: ClassVar = [
        Binding("enter", "choose", "Suggestion", key_display="⏎"),
        Binding("h,left", "follow(-1)", "Caller"),
        Binding("l,right", "follow(1)", "Callee"),
        Binding("c", "graph", "Call graph"),
        Binding("tab", "app.focus_next", "Read", key_display="⇥"),
        Binding("escape,q", "dismiss(None)", "Close", key_display="esc"),
    ]
    AUTO_FOCUS, BLANK = "CursorTable", True
    DEFAULT_CSS = """
    PlacePage {
        background: $background;
        #headline { height: 1; padding: 0 1; background: $panel; text-style: bold; }
        #none { height: 1; padding: 0 1; }
        SourcePanel { height: 2fr; }
        CursorTable { max-height: 35%; }
        Box Box { height: 3fr; }
    }
    """

    def __init__(self, place: RowPlace, findings: Findings, source: Path | None) -> None:
        super().__init__()
        self._place, self._findings, self._choices = place, findings, list[Choice]()
        self._source = SourcePanel(source)
        self._table = CursorTable(suggestion_text.TITLES.index("where"))
        self._frames, self._at = _stack_through(place, findings)

    def compose(self) -> ComposeResult:
        yield Static(styles.text(place_text.headline(self._place, self._findings)), id="headline")
        yield Box(self._source, Box(self._table, Static(id="none"), Panel()))
        yield Footer()

    def on_mount(self) -> None:
        self._source.show(self._frames[self._at])
        self.show_findings()

    def show_findings(self) -> None:
        findings, place = self._findings, self._place
        self._choices = findings.choices_at(place)
        titles = [*suggestion_text.TITLES]
        titles[titles.index("kind")] = "suggestion"
        rows = [suggestion_text.cells(choice, findings) for choice in self._choices]
        self._table.fill(titles, rows, self._table.cursor_row)
        self._table.styles.height = 1 + len(rows)
        none = self.query_one("#none", Static)
        why = "None for these calls."
        none.update(styles.text(why if findings.choices.ranked else findings.why_no_choices, "dim"))
        none.display = not rows
        self.query_one(Panel).show("Patterns", place_text.details(place, findings))
        self.refresh_bindings()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        lacking = {"choose": not self._choices, "graph": not self._place.routes}
        return None if lacking.get(action) else True

    def action_choose(self) -> None:
        self.dismiss(self._choices[self._table.cursor_row])

    def action_graph(self) -> None:
        self.dismiss(self._place)

    def action_follow(self, direction: int) -> None:
        self._at = min(max(self._at + direction, 0), len(self._frames) - 1)
        self._source.show(self._frames[self._at])


def _stack_through(place: RowPlace, findings: Findings) -> tuple[list[Frame], int]:
    """Returns the lines of the heaviest stack with the place's function, and its index there."""
    for route in place.routes:
        steps = findings.summary.routes[route].steps
        frames = [step.frame for step in steps if step.line]
        names = [frame.function for frame in frames]
        if place.frame.function in names:
            at = len(names) - 1 - names[::-1].index(place.frame.function)
            return [*frames[:at], place.frame, *frames[at + 1 :]], at
    return [place.frame], 0
