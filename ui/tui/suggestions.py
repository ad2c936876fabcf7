"""The suggestions: choose among them, replay them, and write the plan or the patch."""

from collections.abc import Callable
from pathlib import Path
from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Vertical
from textual.widgets import Static

from callfold.errors import CallfoldError
from callfold.progress import Progress
from callfold.ui.output import place
from callfold.ui.text import plain
from callfold.ui.tui import evidence, look
from callfold.ui.tui.advice import Advice, Choice
from callfold.ui.tui.dialogs import DiffPage, FileName, Page, Question
from callfold.ui.tui.job_bar import JobBar
from callfold.ui.tui.look import text
from callfold.ui.tui.session import Patch, Session
from callfold.ui.tui.summary import Summary
from callfold.ui.tui.table import Table
from callfold.ui.tui.widgets import SEARCH, Panel, View

_TITLES = ("on", "id>", "kind", "in", "basis", "predicted>", "measured>")
_BESIDE_THE_PLACE = 58


class Suggestions(View):
    BINDINGS: ClassVar = [
        SEARCH,
        Binding("space,enter", "toggle_one", "On/off", key_display="␣"),
        Binding("a", "toggle_all", show=False),
        Binding("r", "replay", "Replay"),
        Binding("d", "preview", "Diff"),
        Binding("e", "export", "Export"),
        Binding("s", "save", "Save plan"),
        Binding("w", "remarks", show=False),
    ]
    DEFAULT_CSS = """
    Suggestions > Vertical { height: 2fr; }
    Suggestions > Panel { height: 3fr; }
    Suggestions Table { height: 1fr; }
    Suggestions #status { padding: 0 1; max-height: 4; }
    """

    def __init__(self, summary: Summary, session: Session, jobs: JobBar) -> None:
        super().__init__(id="suggestions", classes="beside")
        self._summary, self._session, self._jobs = summary, session, jobs
        self._advice, self._shown = Advice([], [], [], ""), list[Choice]()
        self._words, self._trusted = "", False
        self._lack = "Looking for suggestions …"

    def compose(self) -> ComposeResult:
        yield Vertical(Table(), Static(id="status"))
        yield Panel()

    def on_resize(self) -> None:
        self._fill_table()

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
        return action == "remarks" or bool(self._advice.plan and self._advice.choices) or None

    def action_toggle_one(self) -> None:
        if (choice := self._selected()) and self._advice.plan:
            choice.enabled = not choice.enabled
            self._fill_table()

    def action_toggle_all(self) -> None:
        enabled = not any(choice.enabled for choice in self._shown)
        for choice in self._shown:
            choice.enabled = enabled
        self._fill()

    def action_remarks(self) -> None:
        parts = list(evidence.remarks(self._advice)) or [text("None.")]
        self.app.push_screen(Page("Warnings, and what was declined", parts))

    def action_replay(self) -> None:
        async def replay(progress: Progress) -> None:
            await self._session.replay(self._advice, progress)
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
            lines = [
                "A replay runs the code of the files that the trace names:",
                *files,
                "",
                "Run it?",
            ]
            self.app.push_screen(Question(lines), answered)

    def action_save(self) -> None:
        def save(path: Path) -> None:
            async def work(_: Progress) -> None:
                await self._session.save_plan(self._advice, path)
                self.notify(plain(f"Wrote {path}"), markup=False)

            self._jobs.start("Saving the plan", work)

        self._ask_for_file("Save the plan as", "plan.toml", save)

    def action_preview(self) -> None:
        def show(patch: Patch) -> None:
            page = DiffPage("The patch for this suggestion alone", patch.diff)
            self.app.push_screen(page, lambda wanted: self._export(patch) if wanted else None)

        if choice := self._selected():
            self._patch({choice.id}, show)

    def action_export(self) -> None:
        if self._any_is_on():
            self._patch(self._advice.enabled_ids, self._export)

    def _patch(self, ids: set[int], then: Callable[[Patch], object]) -> None:
        async def work(progress: Progress) -> None:
            then(await self._session.patch(self._advice, ids, progress))

        self._jobs.start("Patching", work)

    def _export(self, patch: Patch, name: str = "callfold.patch", problem: str = "") -> None:
        def write(path: Path) -> None:
            try:
                self._session.save_patch(patch, path)
                self.notify(plain(f"Wrote {path}"), markup=False)
            except (CallfoldError, OSError) as error:
                self._export(patch, str(path), str(error))

        said = problem or "".join(patch.notes[-1:])
        self._ask_for_file(f"{said}. " * bool(said) + "Write the patch to", name, write)

    def _ask_for_file(self, question: str, name: str, then: Callable[[Path], None]) -> None:
        self.app.push_screen(FileName(question, name), lambda path: then(path) if path else None)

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
        room = table.size.width - _BESIDE_THE_PLACE
        cursor = self._shown.index(selected) if selected in self._shown else 0
        table.fill(_TITLES, [_cells(choice, room) for choice in self._shown], cursor)
        self.query_one("#status", Static).update(
            "" if self._lack else evidence.status(self._advice)
        )

    def _describe(self) -> None:
        if choice := self._selected():
            where = f" in {place(choice.place)}" * bool(choice.place.function)
            parts = evidence.describe(choice, self._summary.patterns)
            self.query_one(Panel).show(f"{choice.id}. {choice.kind}{where}", parts)
        else:
            why = self._lack or f"No suggestion matches '{self._words}'."
            self.query_one(Panel).show("", [look.paragraphs(why), *evidence.remarks(self._advice)])


def _cells(choice: Choice, room: int) -> list[Text]:
    return [
        text("[x]" if choice.enabled else "[ ]", "bold" if choice.enabled else "dim"),
        look.number(choice.id),
        text(choice.kind),
        look.clipped(choice.place.function or ", ".join(choice.calls), room),
        text(choice.basis),
        look.time(choice.predicted_ns),
        evidence.measured(choice),
    ]
