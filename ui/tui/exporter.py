"""Leads the user from the chosen suggestions to a file: the plan, or the patch."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from textual.app import App

from callfold.errors import CallfoldError
from callfold.progress import Progress
from callfold.ui.text import plain
from callfold.ui.tui.advice import Advice
from callfold.ui.tui.dialogs import FileName, FolderName
from callfold.ui.tui.job_bar import JobBar
from callfold.ui.tui.patch_page import PatchPage
from callfold.ui.tui.patches import Patch, tree_of
from callfold.ui.tui.session import Session


@dataclass
class Exporter:
    app: App[object]
    session: Session
    jobs: JobBar
    advice: Advice

    def save_plan(self) -> None:
        self._save(
            "Save the plan as", "plan.toml", lambda p: self.session.save_plan(self.advice, p)
        )

    def make_patch(self, ids: set[int]) -> None:
        files = [choice.place.file for choice in self.advice.choices if choice.id in ids]
        if tree := self.session.source or tree_of(files):
            self._patch(ids, tree)
        else:
            self._ask_for_tree(ids, Path.cwd(), f"Cannot find {files[0] or 'the source'}.")

    def _patch(self, ids: set[int], tree: Path) -> None:
        async def work(progress: Progress) -> None:
            try:
                patch = await self.session.patch(self.advice, ids, tree, progress)
            except CallfoldError as error:
                self._ask_for_tree(ids, tree, f"Cannot patch it: {error}")
            else:
                self.session.source = tree
                self._show(ids, patch)

        self.jobs.start("Patching", work)

    def _ask_for_tree(self, ids: set[int], guess: Path, problem: str) -> None:
        question = FolderName("The program's source tree, with its EDL, is in", str(guess), problem)
        self.app.push_screen(question, lambda tree: self._patch(ids, tree) if tree else None)

    def _show(self, ids: set[int], patch: Patch) -> None:
        def write() -> None:
            save = self.session.save_patch
            self._save("Write the patch to", "callfold.patch", lambda path: save(patch, path))

        def vouch() -> None:
            self.advice.vouched |= {outcome["id"] for outcome in patch.having("needs-yes")}
            self._patch(ids, patch.source)

        self.app.push_screen(PatchPage(patch, write, vouch))

    def _save(self, question: str, name: str, save: Callable[[Path], None], why: str = "") -> None:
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
