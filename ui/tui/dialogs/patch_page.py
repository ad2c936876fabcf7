"""Shows a patch before it is written: what became of each suggestion, then the diff."""

from collections.abc import Callable, Iterator
from typing import ClassVar

from rich.console import RenderableType
from textual.binding import Binding

from callfold.store import Frame
from callfold.ui.tui import styles
from callfold.ui.tui.data.choices import Json
from callfold.ui.tui.data.patch_preview import PatchPreview
from callfold.ui.tui.dialogs.basic import Page
from callfold.ui.tui.styles import indented, text

# The page lists the statuses in this order, with those that need the user's attention first.
_STATUSES = {
    "needs-yes": ("waiting for your approval", styles.WARNING),
    "declined": ("declined", styles.WARNING),
    "covered": ("covered by the others", "bold"),
    "patched": ("patched", styles.GOOD),
}
_DIFF_STYLES = {"+": styles.GOOD, "-": "red", "@": styles.CODE}
_MOST_LINES = 1500


class PatchPage(Page):
    BINDINGS: ClassVar = [
        Binding("enter,e", "write", "Write to a file"),
        Binding("v", "vouch", "Vouch"),
        Binding("y", "copy", "Copy"),
    ]

    def __init__(
        self, patch: PatchPreview, write: Callable[[], None], vouch: Callable[[], None]
    ) -> None:
        counts = ((len(patch.having(status)), words) for status, (words, _) in _STATUSES.items())
        title = ", ".join(reversed([f"{n} {words}" for n, words in counts if n]))
        super().__init__(title, [*_outcomes(patch), *_diff(patch)])
        self._patch, self._write, self._vouch = patch, write, vouch

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action == "vouch":
            return bool(self._patch.having("needs-yes"))
        return bool(self._patch.diff) or action not in ("write", "copy")

    def action_write(self) -> None:
        self.dismiss()
        self._write()

    def action_vouch(self) -> None:
        self.dismiss()
        self._vouch()

    def action_copy(self) -> None:
        self.app.copy_to_clipboard(self._patch.diff.encode(errors="replace").decode())
        self.notify("Copied, if this terminal allows it.")


def _outcomes(patch: PatchPreview) -> Iterator[RenderableType]:
    for status, (words, style) in _STATUSES.items():
        if outcomes := patch.having(status):
            yield text(words.capitalize(), f"bold {style}")
            if status == "needs-yes":
                yield text("v says what each of these means, and lets you vouch for it.")
            for outcome in outcomes:
                place = Frame(outcome["function"], outcome["file"], outcome["line"])
                yield text(
                    f"  {styles.suggestion(outcome['id'], outcome['kind'], place)}", styles.CODE
                )
                if status == "needs-yes":
                    yield styles.bullets(_unvouched(outcome), 4)
                elif outcome["reason"]:
                    yield indented(outcome["reason"], by=4)
            yield text()


def _unvouched(outcome: Json) -> Iterator[str]:
    for need in outcome["needs"]:
        if not (need["vouched"] or need["optional"]):
            yield f"{need['name']}: {need['why']}"


def _diff(patch: PatchPreview) -> Iterator[RenderableType]:
    if not patch.diff:
        yield text("Nothing could be patched.")
        return
    yield text(f"The patch, for {patch.source}", "bold")
    lines = patch.diff.expandtabs().split("\n")
    yield from (text(line, _DIFF_STYLES.get(line[:1], "")) for line in lines[:_MOST_LINES])
    if (hidden := len(lines) - _MOST_LINES) > 0:
        yield text(f"and {hidden:,} more lines, which the file will have", "dim")
