"""The view of suggestions, in which the user turns them on, replays them and exports them."""

from collections.abc import Awaitable, Callable
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding
from textual.widgets import Static

from callfold.progress import Progress
from callfold.ui.tui import styles
from callfold.ui.tui.data.choices import Choice, Choices
from callfold.ui.tui.data.findings import Findings, RowPlace
from callfold.ui.tui.data.open_trace import OpenTrace
from callfold.ui.tui.data.replays import ROUNDS_TO_COUNT, ROUNDS_TO_TIME, rules_of
from callfold.ui.tui.dialogs.basic import Question
from callfold.ui.tui.dialogs.exporter import Exporter
from callfold.ui.tui.dialogs.vouch_page import VouchPage
from callfold.ui.tui.keys import SEARCH
from callfold.ui.tui.views.view import Box, View
from callfold.ui.tui.widgets import suggestion_text
from callfold.ui.tui.widgets.cursor_table import CursorTable
from callfold.ui.tui.widgets.job_bar import JobBar
from callfold.ui.tui.widgets.line_widgets import Panel


class SuggestionsView(View):
    BINDINGS: ClassVar = [
        SEARCH,
        Binding("space", "toggle_one", "On/off"),
        Binding("a", "toggle_all", show=False),
        Binding("v", "vouch", show=False),
        Binding("r", "replay", "Replay"),
        Binding("m", "time", "Time it"),
        Binding("d", "preview", show=False),
        Binding("e", "export", "Patch"),
        Binding("s", "save", show=False),
    ]
    DEFAULT_CSS = """
    SuggestionsView > Box { height: auto; }
    SuggestionsView CursorTable { height: 35vh; }
    SuggestionsView #status { padding: 0 1; max-height: 7; }
    """

    def __init__(self, findings: Findings, open_trace: OpenTrace, jobs: JobBar) -> None:
        super().__init__(id="suggestions", classes="beside")
        self._findings, self._open_trace, self._jobs = findings, open_trace, jobs
        self._shown, self._words = list[Choice](), ""
        self._may_replay = False  # whether the user has agreed to run what the trace names

    @property
    def _choices(self) -> Choices:
        return self._findings.choices

    def compose(self) -> ComposeResult:
        yield Box(CursorTable(suggestion_text.TITLES.index("where")), Static(id="status"))
        yield Panel()

    def on_mount(self) -> None:
        self._fill()

    def show_findings(self) -> None:
        self.refresh_bindings()
        self._fill()

    def place(self) -> RowPlace | None:
        choice = self._selected()
        return self._findings.place_of_choice(choice) if choice else None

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
        return True if self._choices.ranked and (self._choices.plan or action == "open") else None

    def action_toggle_one(self) -> None:
        if not (choice := self._selected()):
            return
        if choice.enabled or not choice.needs_approval:
            choice.enabled = not choice.enabled
            self._fill()
        elif choice.needs_vouching:
            self.action_vouch()
        else:
            self._ask_for_approval(choice)

    def _ask_for_approval(self, choice: Choice) -> None:
        def answered(agreed: bool | None) -> None:
            choice.enabled = choice.is_approved = bool(agreed)
            self._fill()

        head = f"Suggestion {choice.id} needs your approval. It assumes that:"
        lines = [head, *(f"  - {each}" for each in choice.assumes), "", "Turn it on?"]
        self.app.push_screen(Question(lines), answered)

    def action_vouch(self) -> None:
        if (choice := self._selected()) and choice.needs:
            self.app.push_screen(VouchPage([choice]), lambda _: self._fill())
        else:
            self.notify("This one has nothing to vouch for.")

    def action_toggle_all(self) -> None:
        """Turns all listed suggestions off, or else turns on those that are known to be safe."""
        turns_on = not any(choice.enabled for choice in self._shown)
        for choice in self._shown:
            choice.enabled = turns_on and not (choice.needs_approval or choice.is_unchecked)
        if turns_on and (left := sum(not choice.enabled for choice in self._shown)):
            self.notify(f"Left off: {left}. Each needs your approval, with Space.")
        self._fill()

    def action_replay(self) -> None:
        choices, chosen = self._choices, self._choices.enabled

        async def replay(progress: Progress) -> None:
            done = await self._open_trace.replay(choices, chosen, ROUNDS_TO_COUNT, progress)
            self._findings.replay = done
            self._fill()

        if self._any_is_on():
            self._start_replay(replay)

    def action_time(self) -> None:
        choices, choice = self._choices, self._selected()

        async def replay(progress: Progress) -> None:
            assert choice
            done = await self._open_trace.replay(choices, [choice], ROUNDS_TO_TIME, progress)
            self._findings.timings[rules_of(choice)] = done
            self._fill()

        if choice:
            self._start_replay(replay)

    def _start_replay(self, replay: Callable[[Progress], Awaitable[None]]) -> None:
        def answered(agreed: bool | None) -> None:
            if agreed:
                self._may_replay = True
                self._jobs.start("Replay", replay)

        if self._may_replay:
            answered(True)
        else:
            files = (f"  {path}" for path in self._findings.summary.binaries)
            warning = "A replay runs the code of the files that the trace names:"
            self.app.push_screen(Question([warning, *files, "", "Run it?"]), answered)

    def action_save(self) -> None:
        self._exporter().save_plan()

    def action_preview(self) -> None:
        if choice := self._selected():
            self._exporter().make_patch({choice.id})

    def action_export(self) -> None:
        if self._any_is_on():
            self._exporter().make_patch(self._choices.worth_patching)

    def _exporter(self) -> Exporter:
        return Exporter(self.app, self._open_trace, self._jobs, self._choices, self._fill)

    def _any_is_on(self) -> bool:
        """Returns whether any suggestion is on, and tells the user if none is."""
        if not self._choices.enabled:
            self.notify("No suggestion is on: Space turns one on.")
        return bool(self._choices.enabled)

    def _selected(self) -> Choice | None:
        row = self.query_one(CursorTable).cursor_row
        return self._shown[row] if row < len(self._shown) else None

    def _fill(self, selected: Choice | None = None) -> None:
        selected, findings = selected or self._selected(), self._findings
        self._shown = [
            choice
            for choice in self._choices.ranked
            if self._words in " ".join([choice.kind, choice.place.function, *choice.calls]).lower()
        ]
        titles: list[str] = list(suggestion_text.TITLES)
        rows = [suggestion_text.cells(choice, findings) for choice in self._shown]
        if (replay := findings.replay) and replay.is_of(self._choices.enabled):
            titles.append("replayed>")
            for row, choice in zip(rows, self._shown, strict=True):
                row.append(suggestion_text.replayed(choice, replay))
        if findings.timings:
            titles.append("timed>")
            for row, choice in zip(rows, self._shown, strict=True):
                row.append(suggestion_text.timed(findings.timings.get(rules_of(choice))))
        same = (n for n, c in enumerate(self._shown) if selected and c.subject == selected.subject)
        self.query_one(CursorTable).fill(titles, rows, next(same, 0))
        status = suggestion_text.status(findings) if self._choices.ranked else ""
        self.query_one("#status", Static).update(status)
        self._describe()

    def _describe(self) -> None:
        findings, panel = self._findings, self.query_one(Panel)
        if choice := self._selected():
            title = styles.suggestion(choice.id, choice.kind, choice.place)
            panel.show(title, suggestion_text.describe(choice, findings))
        else:
            unmatched = f"No suggestion matches '{self._words}'."
            why = unmatched if self._choices.ranked else findings.why_no_choices
            panel.show("", [styles.paragraphs(why), *suggestion_text.remarks(findings)])
