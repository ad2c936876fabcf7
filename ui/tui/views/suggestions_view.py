"""The view of suggestions, in which the user turns them on, replays them and exports them."""

from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding
from textual.widgets import Static

from callfold.progress import Progress
from callfold.ui.display.text import duration
from callfold.ui.tui import styles
from callfold.ui.tui.data.choices import Choice, Choices
from callfold.ui.tui.data.open_trace import OpenTrace
from callfold.ui.tui.data.summary import Summary
from callfold.ui.tui.dialogs.basic import Question
from callfold.ui.tui.dialogs.exporter import Exporter
from callfold.ui.tui.dialogs.vouch_page import VouchPage
from callfold.ui.tui.keys import SEARCH
from callfold.ui.tui.views.view import Box, View
from callfold.ui.tui.widgets import suggestion_text
from callfold.ui.tui.widgets.cursor_table import CursorTable, TableCell
from callfold.ui.tui.widgets.job_bar import JobBar
from callfold.ui.tui.widgets.line_widgets import Panel

_TITLES = ("on", "id>", "kind", "what", "basis", "predicted>", "measured>")


class SuggestionsView(View):
    BINDINGS: ClassVar = [
        SEARCH,
        Binding("space,enter", "toggle_one", "On/off", key_display="␣"),
        Binding("a", "toggle_all", show=False),
        Binding("tab", "app.focus_next", "Read", key_display="⇥"),
        Binding("v", "vouch", show=False),
        Binding("r", "replay", "Replay"),
        Binding("d", "preview", "Diff"),
        Binding("e", "export", "Export"),
        Binding("s", "save", "Save"),
    ]
    DEFAULT_CSS = """
    SuggestionsView > Box { height: auto; }
    SuggestionsView CursorTable { height: 30vh; }
    SuggestionsView #status { padding: 0 1; max-height: 4; }
    """

    def __init__(self, summary: Summary, open_trace: OpenTrace, jobs: JobBar) -> None:
        super().__init__(id="suggestions", classes="beside")
        self._summary, self._open_trace, self._jobs = summary, open_trace, jobs
        self._choices, self._shown = Choices([], [], [], ""), list[Choice]()
        self._words = ""
        self._may_replay = (
            False  # whether the user has agreed to run the files that the trace names
        )
        self._why_empty = "Looking for suggestions …"

    def compose(self) -> ComposeResult:
        yield Box(CursorTable(_TITLES.index("what")), Static(id="status"))
        yield Panel()

    def on_mount(self) -> None:
        self._fill()

    def show_choices(self, choices: Choices) -> None:
        self._choices = choices
        self._why_empty = "" if choices.ranked else "Nothing to fold."
        self.refresh_bindings()
        self._fill()

    def show_why_empty(self, why: str) -> None:
        self._why_empty = why
        self._fill()

    def search(self, words: str) -> None:
        self._words = words.lower()
        self._fill()

    def select(self, choice: Choice) -> None:
        self._words = ""
        self._fill(choice)

    def on_cursor_table_moved(self) -> None:
        self._describe()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        # For None, Textual disables a key but keeps it in the footer. False would hide it.
        return True if self._choices.plan and self._choices.ranked else None

    def action_toggle_one(self) -> None:
        if (choice := self._selected()) and self._choices.plan:
            if choice.kind == "bundle" and choice.needs_approval and not choice.enabled:
                self.action_vouch()
                return
            choice.enabled = not choice.enabled
            self._fill_table()

    def action_vouch(self) -> None:
        if (choice := self._selected()) and choice.needs:
            self.app.push_screen(VouchPage([choice]), lambda _: self._fill())
        else:
            self.notify("This one needs no approval.")

    def action_toggle_all(self) -> None:
        enabled = not any(choice.enabled for choice in self._shown)
        for choice in self._shown:
            choice.enabled = enabled
        self._fill()

    def action_replay(self) -> None:
        async def replay(progress: Progress) -> None:
            await self._open_trace.replay(self._summary, self._choices, progress)
            self._fill()

        def answered(agreed: bool | None) -> None:
            if agreed:
                self._may_replay = True
                self._jobs.start("Replay", replay)

        if not self._any_is_on():
            return
        if self._may_replay:
            answered(True)
        else:
            files = (f"  {path}" for path in self._summary.binaries)
            warning = "A replay runs the code of the files that the trace names:"
            self.app.push_screen(Question([warning, *files, "", "Run it?"]), answered)

    def action_save(self) -> None:
        self._exporter().save_plan()

    def action_preview(self) -> None:
        if choice := self._selected():
            self._exporter().make_patch({choice.id})

    def action_export(self) -> None:
        if self._any_is_on():
            self._exporter().make_patch(self._choices.enabled_ids | self._choices.patch_only)

    def _exporter(self) -> Exporter:
        return Exporter(self.app, self._open_trace, self._jobs, self._choices, self._fill)

    def _any_is_on(self) -> bool:
        """Returns whether any suggestion is on, and tells the user if none is."""
        if not self._choices.enabled_ids:
            self.notify("No suggestion is on: Space turns one on.")
        return bool(self._choices.enabled_ids)

    def _selected(self) -> Choice | None:
        row = self.query_one(CursorTable).cursor_row
        return self._shown[row] if row < len(self._shown) else None

    def _fill(self, selected: Choice | None = None) -> None:
        self._fill_table(selected)
        self._describe()

    def _fill_table(self, selected: Choice | None = None) -> None:
        selected, table = selected or self._selected(), self.query_one(CursorTable)
        self._shown = [
            choice
            for choice in self._choices.ranked
            if self._words in " ".join([choice.kind, choice.place.function, *choice.calls]).lower()
        ]
        cursor = self._shown.index(selected) if selected in self._shown else 0
        table.fill(_TITLES, list(map(_cells, self._shown)), cursor)
        self.query_one("#status", Static).update(
            "" if self._why_empty else suggestion_text.status(self._choices)
        )

    def _describe(self) -> None:
        if choice := self._selected():
            title = styles.suggestion(choice.id, choice.kind, choice.place)
            self.query_one(Panel).show(
                title, suggestion_text.describe(choice, self._summary.patterns)
            )
        else:
            why = self._why_empty or f"No suggestion matches '{self._words}'."
            self.query_one(Panel).show(
                "", [styles.paragraphs(why), *suggestion_text.remarks(self._choices)]
            )


def _cells(choice: Choice) -> list[TableCell]:
    # A bundle applies in one function, so the table names that function. Any other rewrite applies
    # wherever its calls are made, so the table names the calls.
    if choice.kind == "bundle" and choice.place.function:
        what = TableCell(choice.place.function)
    elif len(choice.calls) > 1:
        what = TableCell(f"{choice.calls[0]} +{len(choice.calls) - 1}", styles.CODE)
    else:
        what = TableCell("".join(choice.calls), styles.CODE)
    return [
        TableCell("[x]", "bold") if choice.enabled else TableCell("[ ]", "dim"),
        TableCell(str(choice.id)),
        TableCell(choice.kind),
        what,
        TableCell(choice.basis),
        TableCell(duration(choice.predicted_ns)),
        suggestion_text.measured(choice),
    ]
