"""Runs long jobs side by side, and shows the progress of the one that began last."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from time import monotonic

from rich.text import Text
from textual.worker import Worker

from callfold.errors import CallfoldError
from callfold.progress import Progress
from callfold.ui.tui import styles
from callfold.ui.tui.dialogs.basic import Page
from callfold.ui.tui.widgets.line_widgets import Lines

_WIDTH, _PULSE = 16, 3


@dataclass(eq=False)
class _Job:
    title: str
    on_failure: Callable[[str], None] | None
    hint: str
    stage: str = ""
    done: float = 0
    started: float = field(default_factory=monotonic)

    def report(self, stage: str, done: float = 0, /) -> None:
        self.stage, self.done = stage, done


class JobBar(Lines):
    DEFAULT_CSS = "JobBar { height: 1; padding: 0 1; background: $panel; display: none; }"

    def __init__(self) -> None:
        super().__init__()
        self._jobs: dict[_Job, Worker[None]] = {}  # in the order in which they began

    @property
    def is_busy(self) -> bool:
        return bool(self._jobs)

    def start(
        self,
        title: str,
        work: Callable[[Progress], Awaitable[None]],
        on_failure: Callable[[str], None] | None = None,
        *,
        can_cancel: bool = True,
    ) -> None:
        """Runs `work` in the background, unless a job with that title is running.

        If the job fails or is cancelled, `on_failure` gets the reason. Without `on_failure`, a page
        shows the error. `can_cancel` only decides whether the bar names the key that cancels.
        """
        job = _Job(title, on_failure, "; X cancels" if can_cancel else "")
        if any(other.title == title for other in self._jobs):
            self.notify(f"{title} is still under way{job.hint}.", markup=False)
            return

        async def run() -> None:
            try:
                await work(job.report)
            except (CallfoldError, OSError) as error:
                if on_failure:
                    on_failure(str(error))
                else:
                    self.app.push_screen(Page(f"{title} failed", [styles.paragraphs(str(error))]))
            self._end(job)

        self._jobs[job] = self.run_worker(run)
        self.display, self.auto_refresh = True, 0.25
        self.redraw()

    def cancel(self) -> None:
        """Cancels the job that the bar shows."""
        if self._jobs:
            *_, job = self._jobs
            self._jobs[job].cancel()
            self._end(job)
            if job.on_failure:
                job.on_failure(f"{job.title} was cancelled.")

    def _end(self, job: _Job) -> None:
        self._jobs.pop(job, None)
        if not self._jobs:
            self.display, self.auto_refresh = False, None
        self.redraw()

    def automatic_refresh(self) -> None:
        if self.screen.is_active:  # Behind a dialog, each redraw would redraw the dialog too.
            self.redraw()

    def draw(self) -> list[Text]:
        if not self._jobs:
            return []
        *others, job = self._jobs
        elapsed = monotonic() - job.started
        if job.done:
            bar = styles.bar(job.done, _WIDTH)
        else:  # The progress is unknown, so a short block travels along the bar.
            position = int(4 * elapsed) % (_WIDTH - _PULSE + 1)
            bar = (" " * position + "█" * _PULSE).ljust(_WIDTH)
        bar = bar.replace(" ", "░")
        words = styles.text(f" {job.title}: {job.stage}" if job.stage else f" {job.title}")
        if others:
            words += styles.text(f"  and {len(others)} more", "dim")
        end = f"{elapsed:.0f} s{job.hint}"
        words.truncate(max(self.size.width - _WIDTH - len(end), 1), overflow="ellipsis", pad=True)
        return [Text.assemble((bar, styles.CODE), words, (end, "dim"))]
