"""Leads the user through the dialogs that save the chosen suggestions as a plan or a patch."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from textual.app import App

from callfold.errors import CallfoldError
from callfold.progress import Progress
from callfold.ui.display.text import plain
from callfold.ui.tui.data.choices import Choices
from callfold.ui.tui.data.open_trace import OpenTrace
from callfold.ui.tui.data.patch_preview import PatchPreview, tree_of
from callfold.ui.tui.dialogs.basic import FileName, FolderName
from callfold.ui.tui.dialogs.patch_page import PatchPage
from callfold.ui.tui.dialogs.vouch_page import VouchPage
from callfold.ui.tui.widgets.job_bar import JobBar


@dataclass
class Exporter:
    app: App[object]
    open_trace: OpenTrace
    jobs: JobBar
    choices: Choices
    on_change: Callable[[], None]  # called after vouching, which may turn a suggestion on

    def save_plan(self) -> None:
        self._save(
            "Save the plan as", "plan.toml", lambda p: self.open_trace.save_plan(self.choices, p)
        )

    def make_patch(self, ids: set[int]) -> None:
        files = [choice.place.file for choice in self.choices.ranked if choice.id in ids]
        if tree := self.open_trace.source or tree_of(files):
            self._patch(ids, tree)
        else:
            self._ask_for_tree(ids, Path.cwd(), f"Cannot find {files[0] or 'the source'}.")

    def _patch(self, ids: set[int], tree: Path) -> None:
        async def work(progress: Progress) -> None:
            try:
                patch = await self.open_trace.patch(self.choices, ids, tree, progress)
            except CallfoldError as error:
                self._ask_for_tree(ids, tree, f"Cannot patch it: {error}")
            else:
                self.open_trace.source = tree
                self._show(ids, patch)

        self.jobs.start("Patching", work)

    def _ask_for_tree(self, ids: set[int], guess: Path, problem: str) -> None:
        question = FolderName("The program's source tree, with its EDL, is in", str(guess), problem)
        self.app.push_screen(question, lambda tree: self._patch(ids, tree) if tree else None)

    def _show(self, ids: set[int], patch: PatchPreview) -> None:
        def write() -> None:
            save = self.open_trace.save_patch
            self._save("Write the patch to", "callfold.patch", lambda path: save(patch, path))

        def vouch() -> None:
            page = VouchPage([choice for choice in self.choices.ranked if choice.id in ids])
            self.app.push_screen(page, answered)

        def answered(is_changed: bool | None) -> None:
            if is_changed:
                self.on_change()
                self._patch(ids, patch.source)
            else:
                self._show(ids, patch)

        self.app.push_screen(PatchPage(patch, write, vouch))

    def _save(self, question: str, name: str, save: Callable[[Path], None], why: str = "") -> None:
        """Asks for a file name and calls `save`. If saving fails, shows why and asks again."""

        def answered(path: Path | None) -> None:
            if not path:
                return
            try:
                save(path)
            except (CallfoldError, OSError) as error:
                self._save(question, str(path), save, str(error))
            else:
                self.app.notify(plain(f"Wrote {path}"), markup=False)

        self.app.push_screen(FileName(question, name, why), answered)
