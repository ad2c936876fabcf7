"""The suggestions: to choose among, to replay, and to export."""

from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding
from textual.widgets import Static

from callfold.progress import Progress
from callfold.ui.text import duration
from callfold.ui.tui import evidence, look
from callfold.ui.tui.advice import Advice, Choice
from callfold.ui.tui.dialogs import Question
from callfold.ui.tui.exporter import Exporter
from callfold.ui.tui.job_bar import JobBar
from callfold.ui.tui.keys import SEARCH
from callfold.ui.tui.lines import Panel
from callfold.ui.tui.session import Session
from callfold.ui.tui.summary import Summary
from callfold.ui.tui.table import Cell, Table
from callfold.ui.tui.view import Box, View

_TITLES = ("on", "id>", "kind", "what", "basis", "predicted>", "measured>")


class Suggestions(View):
    BINDINGS: ClassVar = [
        SEARCH,
        Binding("space,enter", "toggle_one", "On/off", key_display="␣"),
        Binding("a", "toggle_all", show=False),
        Binding("tab", "app.focus_next", "Read", key_display="⇥"),
        Binding("r", "replay", "Replay"),
        Binding("d", "preview", "Diff"),
        Binding("e", "export", "Export"),
        Binding("s", "save", "Save"),
    ]
    DEFAULT_CSS = """
    Suggestions > Box { height: auto; }
    Suggestions Table { height: 30vh; }
    Suggestions #status { padding: 0 1; max-height: 4; }
    """

    def __init__(self, summary: Summary, session: Session, jobs: JobBar) -> None:
        super().__init__(id="suggestions", classes="beside")
        self._summary, self._session, self._jobs = summary, session, jobs
        self._advice, self._shown = Advice([], [], [], ""), list[Choice]()
        self._words, self._trusted = "", False
        self._lack = "Looking for suggestions …"

    def compose(self) -> ComposeResult:
        yield Box(Table(_TITLES.index("what")), Static(id="status"))
        yield Panel()

    def on_mount(self) -> None:
        self._fill()

    def show_advice(self, advice: Advice) -> None:
        self._advice, self._lack = advice, "" if advice.choices else "Nothing to fold."
        self.refresh_bindings()
        self._fill()

    def show_lack(self, why: str) -> None:
        self._lack = why
        self._fill()

    def search(self, words: str) -> None:
        self._words = words.lower()
        self._fill()

    def select(self, choice: Choice) -> None:
        self._words = ""
        self._fill(choice)

    def on_table_moved(self) -> None:
        self._describe()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        return bool(self._advice.plan and self._advice.choices) or None

    def action_toggle_one(self) -> None:
        if (choice := self._selected()) and self._advice.plan:
            choice.enabled = not choice.enabled
            self._fill_table()

    def action_toggle_all(self) -> None:
        enabled = not any(choice.enabled for choice in self._shown)
        for choice in self._shown:
            choice.enabled = enabled
        self._fill()

    def action_replay(self) -> None:
        async def replay(progress: Progress) -> None:
            await self._session.replay(self._summary, self._advice, progress)
            self._fill()

        def answered(agreed: bool | None) -> None:
            if agreed:
                self._trusted = True
                self._jobs.start("Replay", replay)

        if not self._any_is_on():
            return
        if self._trusted:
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
            self._exporter().make_patch(self._advice.enabled_ids)

    def _exporter(self) -> Exporter:
        return Exporter(self.app, self._session, self._jobs, self._advice)

    def _any_is_on(self) -> bool:
        if not self._advice.enabled_ids:
            self.notify("No suggestion is on: Space turns one on.")
        return bool(self._advice.enabled_ids)

    def _selected(self) -> Choice | None:
        row = self.query_one(Table).cursor_row
        return self._shown[row] if row < len(self._shown) else None

    def _fill(self, selected: Choice | None = None) -> None:
        self._fill_table(selected)
        self._describe()

    def _fill_table(self, selected: Choice | None = None) -> None:
        selected, table = selected or self._selected(), self.query_one(Table)
        self._shown = [
            choice
            for choice in self._advice.choices
            if self._words in " ".join([choice.kind, choice.place.function, *choice.calls]).lower()
        ]
        cursor = self._shown.index(selected) if selected in self._shown else 0
        table.fill(_TITLES, list(map(_cells, self._shown)), cursor)
        self.query_one("#status", Static).update(
            "" if self._lack else evidence.status(self._advice)
        )

    def _describe(self) -> None:
        if choice := self._selected():
            title = look.suggestion(choice.id, choice.kind, choice.place)
            self.query_one(Panel).show(title, evidence.describe(choice, self._summary.patterns))
        else:
            why = self._lack or f"No suggestion matches '{self._words}'."
            self.query_one(Panel).show("", [look.paragraphs(why), *evidence.remarks(self._advice)])


def _cells(choice: Choice) -> list[Cell]:
    """A bundle is known by its place. Any other rewrite holds wherever its calls are made."""
    others = len(choice.calls) - 1
    what = Cell("".join(choice.calls[:1]) + f" +{others}" * (others > 0), look.CODE)
    if choice.kind == "bundle" and choice.place.function:
        what = Cell(choice.place.function)
    return [
        Cell("[x]", "bold") if choice.enabled else Cell("[ ]", "dim"),
        Cell(str(choice.id)),
        Cell(choice.kind),
        what,
        Cell(choice.basis),
        Cell(duration(choice.predicted_ns)),
        evidence.measured(choice),
    ]
