"""Runs one long job at a time, and shows its progress."""

from collections.abc import Awaitable, Callable
from time import monotonic

from rich.text import Text
from textual.worker import Worker

from callfold.errors import CallfoldError
from callfold.progress import Progress
from callfold.ui.tui import styles
from callfold.ui.tui.dialogs.basic import Page
from callfold.ui.tui.widgets.line_widgets import Lines

_WIDTH, _PULSE = 16, 3


class JobBar(Lines):
    DEFAULT_CSS = "JobBar { height: 1; padding: 0 1; background: $panel; display: none; }"

    def __init__(self) -> None:
        super().__init__()
        self._worker: Worker[None] | None = None
        self._title = self._stage = self._hint = ""
        self._done = self._started = 0.0

    @property
    def is_busy(self) -> bool:
        return self.display  # The bar is shown exactly while a job runs.

    def start(
        self,
        title: str,
        work: Callable[[Progress], Awaitable[None]],
        on_failure: Callable[[str], None] | None = None,
        *,
        can_cancel: bool = True,
    ) -> None:
        """Runs `work` in the background, unless another job is running.

        If the job fails or is cancelled, `on_failure` gets the reason. Without `on_failure`, a page
        shows the error. `can_cancel` only decides whether the bar names the key that cancels.
        """
        if self.is_busy:
            self.notify(f"{self._title} is still under way{self._hint}.", markup=False)
            return
        self._title, self._stage, self._done, self._started = title, "", 0, monotonic()
        self._failure_callback, self.display, self.auto_refresh = on_failure, True, 0.25
        self._hint = "; X cancels" if can_cancel else ""
        self.redraw()

        async def run() -> None:
            try:
                await work(self._progress)
            except (CallfoldError, OSError) as error:
                self._end()
                if on_failure:
                    on_failure(str(error))
                else:
                    self.app.push_screen(Page(f"{title} failed", [styles.paragraphs(str(error))]))
            else:
                self._end()

        self._worker = self.run_worker(run)

    def cancel(self) -> None:
        if self._worker and self.is_busy:
            self._worker.cancel()
            self._end()
            if self._failure_callback:
                self._failure_callback(f"{self._title} was cancelled.")

    def _end(self) -> None:
        self.display, self.auto_refresh = False, None

    def _progress(self, stage: str, done: float = 0, /) -> None:
        self._stage, self._done = stage, done

    def automatic_refresh(self) -> None:
        if self.screen.is_active:  # Behind a dialog, each redraw would redraw the dialog too.
            self.redraw()

    def draw(self) -> list[Text]:
        elapsed = monotonic() - self._started
        if self._done:
            bar = styles.bar(self._done, _WIDTH)
        else:  # The progress is unknown, so a short block travels along the bar.
            position = int(4 * elapsed) % (_WIDTH - _PULSE + 1)
            bar = (" " * position + "█" * _PULSE).ljust(_WIDTH)
        bar = bar.replace(" ", "░")
        words = styles.text(f" {self._title}: {self._stage}" if self._stage else f" {self._title}")
        end = f"{elapsed:.0f} s{self._hint}"
        words.truncate(max(self.size.width - _WIDTH - len(end), 1), overflow="ellipsis", pad=True)
        return [Text.assemble((bar, styles.CODE), words, (end, "dim"))]
