"""Runs one piece of long work at a time, and shows how far it is."""

from collections.abc import Awaitable, Callable
from time import monotonic

from rich.text import Text
from textual.worker import Worker

from callfold.errors import CallfoldError
from callfold.progress import Progress
from callfold.ui.tui import look
from callfold.ui.tui.dialogs import Page
from callfold.ui.tui.lines import Lines

_WIDTH, _PULSE = 16, 3


class JobBar(Lines):
    DEFAULT_CSS = "JobBar { height: 1; padding: 0 1; background: $panel; display: none; }"

    def __init__(self) -> None:
        super().__init__()
        self._worker: Worker[None] | None = None
        self._title = self._stage = self._hint = ""
        self._done = self._started = 0.0

    def start(
        self,
        title: str,
        work: Callable[[Progress], Awaitable[None]],
        otherwise: Callable[[str], None] | None = None,
        *,
        can_cancel: bool = True,
    ) -> None:
        """`otherwise` hears of a failure or a cancellation. Without it, a failure gets a page."""
        if self.display:
            self.notify(f"{self._title} is still under way{self._hint}.", markup=False)
            return
        self._title, self._stage, self._done, self._started = title, "", 0, monotonic()
        self._otherwise, self.display, self.auto_refresh = otherwise, True, 0.25
        self._hint = "; X cancels" * can_cancel
        self.redraw()

        async def run() -> None:
            try:
                await work(self._progress)
            except (CallfoldError, OSError) as error:
                self._end()
                if otherwise:
                    otherwise(str(error))
                else:
                    self.app.push_screen(Page(f"{title} failed", [look.paragraphs(str(error))]))
            else:
                self._end()

        self._worker = self.run_worker(run)

    def cancel(self) -> None:
        if self._worker and self.display:
            self._worker.cancel()
            self._end()
            if self._otherwise:
                self._otherwise(f"{self._title} was cancelled.")

    def _end(self) -> None:
        self.display, self.auto_refresh = False, None

    def _progress(self, stage: str, done: float = 0, /) -> None:
        self._stage, self._done = stage, done

    def automatic_refresh(self) -> None:
        if self.screen.is_active:  # or the page in front would be drawn again
            self.redraw()

    def draw(self) -> list[Text]:
        elapsed = monotonic() - self._started
        pulse = (" " * (int(4 * elapsed) % (_WIDTH - _PULSE + 1)) + "█" * _PULSE).ljust(_WIDTH)
        bar = (look.bar(self._done, _WIDTH) if self._done else pulse).replace(" ", "░")
        words = look.text(f" {self._title}{f': {self._stage}' * bool(self._stage)}")
        end = f"{elapsed:.0f} s{self._hint}"
        words.truncate(max(self.size.width - _WIDTH - len(end), 1), overflow="ellipsis", pad=True)
        return [Text.assemble((bar, look.CODE), words, (end, "dim"))]
