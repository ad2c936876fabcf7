"""The app of `callfold ui`, which shows a trace's views and starts the jobs that fill them."""

from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding
from textual.screen import Screen
from textual.widgets import ContentSwitcher, Input, Static

from callfold.progress import Progress
from callfold.store.trace.reading.call_reader import CallReader
from callfold.ui.tui import styles
from callfold.ui.tui.base_app import BaseApp
from callfold.ui.tui.data.choices import Choices
from callfold.ui.tui.data.open_trace import OpenTrace
from callfold.ui.tui.data.summary import Summary
from callfold.ui.tui.data.tracks import Tracks
from callfold.ui.tui.dialogs.basic import Page
from callfold.ui.tui.keys import BROWSER_KEYS
from callfold.ui.tui.views.call_graph_view import CallGraphView
from callfold.ui.tui.views.calls_view import CallsView
from callfold.ui.tui.views.memory_view import MemoryView
from callfold.ui.tui.views.overview import Overview
from callfold.ui.tui.views.suggestions_view import SuggestionsView
from callfold.ui.tui.views.timeline_view import TimelineView
from callfold.ui.tui.views.view import View
from callfold.ui.tui.widgets.footer import Footer
from callfold.ui.tui.widgets.job_bar import JobBar
from callfold.ui.tui.widgets.suggestion_text import remarks
from callfold.ui.tui.widgets.tabs import Tabs

_VIEWS = {
    "overview": "Overview",
    "calls": "Calls",
    "graph": "Call graph",
    "timeline": "Timeline",
    "suggestions": "Suggestions",
}
_WITH_MEMORY = {**_VIEWS, "memory": "Memory"}  # for a trace with working sets or exits
_NO_CALLS = (
    "{} holds no calls.\n\nRecord again while the program uses its enclave, and with no --only "
    "or --exclude that leaves everything out:\n\n  callfold record --edl Enclave.edl -- ./app"
)


# `BLANK` keeps Textual from styling the lines of a container whose children cover them anyway.
class _Switcher(ContentSwitcher):
    BLANK = True


class _Screen(Screen[None]):
    BLANK = True


class Browser(BaseApp):
    """Shows a trace. It first analyses the trace, then opens the views, then runs the planner.

    The results of the analysis and of the planner come from the cache if it has them.
    """

    TITLE = "callfold"
    KEYS = BROWSER_KEYS
    AUTO_FOCUS = ""
    BINDINGS: ClassVar = [
        *(Binding(str(n), f"show('{view}')", show=False) for n, view in enumerate(_WITH_MEMORY, 1)),
        Binding("left_square_bracket", "step(-1)", show=False),
        Binding("right_square_bracket", "step(1)", show=False),
        Binding("escape", "escape", show=False),
        Binding("X", "cancel", show=False),
        Binding("w", "warnings", show=False),
        Binding("R", "retry", "Try again"),
    ]
    CSS = (
        BaseApp.CSS
        + """
    Screen { layers: base search; }
    ContentSwitcher { height: 1fr; }
    #message { padding: 1 2; }
    #search { display: none; dock: bottom; layer: search; padding: 0 1; }
    .-wide View.beside { layout: horizontal; }
    .-wide View.beside > * { height: 1fr; }
    .-wide CallsView.beside > CursorTable { width: 90; }
    .-wide CallsView.beside > Histogram { height: 22; }
    .-wide SuggestionsView CursorTable { height: 1fr; }
    .-wide CallGraphView > Box { layout: vertical; }
    .-narrow CallGraphView SourcePanel { width: 55%; }
    """
    )

    def __init__(self, open_trace: OpenTrace) -> None:
        super().__init__()
        self._open_trace, self._jobs, self._tabs = open_trace, JobBar(), Tabs(_VIEWS)
        self._message = Static(id="message")
        self._switcher = _Switcher(self._message, initial="message")
        self._search_field = Input(id="search", placeholder="Search by name", compact=True)
        self._search_field.cursor_blink = False
        self._views: dict[str, View] = {}
        self._stale: set[View] = set()  # hidden views that still have the old theme
        self._searches = dict.fromkeys(_WITH_MEMORY, "")
        self._titles = _VIEWS
        self._choices = Choices([], [], [], "")
        self._can_retry = False  # whether the analysis or the planner failed or was cancelled

    def get_default_screen(self) -> Screen[None]:
        return _Screen()

    def compose(self) -> ComposeResult:
        yield from (self._tabs, self._switcher, self._search_field, self._jobs, Footer())

    async def on_mount(self) -> None:
        if analysed := self._open_trace.cached():
            await self._open(*analysed)
        else:
            self._analyse()

    @property
    def _current_view(self) -> View | None:
        return self._views.get(self._switcher.current or "")

    def _analyse(self) -> None:
        async def work(progress: Progress) -> None:
            self.call_later(self._open, *await self._open_trace.analyse(progress))

        def failed(why: str) -> None:
            self._set_can_retry(True)
            self._message.update(styles.paragraphs(why, styles.WARNING))

        name = self._open_trace.trace.name
        self._message.update(styles.text(f"Analysing {name}. Next time it opens at once."))
        self._jobs.start("The analysis", work, failed)

    async def _open(self, summary: Summary, tracks: Tracks) -> None:
        if not summary.tracks:
            self._message.update(styles.paragraphs(_NO_CALLS.format(self._open_trace.trace.name)))
            return
        self._summary, self._overview = summary, Overview(summary)
        self._suggestions = SuggestionsView(summary, self._open_trace, self._jobs)
        views = [
            self._overview,
            CallsView(summary),
            CallGraphView(summary, self._open_trace.source),
            TimelineView(summary, tracks, CallReader(self._open_trace.trace)),
            self._suggestions,
        ]
        if summary.memory.working_set_notes or summary.memory.exit_notes:
            views.append(MemoryView(summary.memory))
            self._titles = _WITH_MEMORY
            self._tabs.set_titles(self._titles)
        for view in views:
            view.display = False
        await self._switcher.mount_all(views)
        self._views = dict(zip(self._titles, views, strict=True))
        self.action_show(self._tabs.active)
        if choices := self._open_trace.cached_choices():
            self._show_choices(choices)
        else:
            self._suggest()

    def _suggest(self) -> None:
        async def work(progress: Progress) -> None:
            self._show_choices(await self._open_trace.suggest(self._summary, progress))

        def failed(why: str) -> None:
            self._set_can_retry(True)
            self._overview.show_why_empty(why)
            self._suggestions.show_why_empty(why)

        self._jobs.start("Planning", work, failed)

    def _show_choices(self, choices: Choices) -> None:
        self._choices = choices
        self._overview.show_choices(choices)
        self._suggestions.show_choices(choices)

    def _set_can_retry(self, can_retry: bool) -> None:
        self._can_retry = can_retry
        self.refresh_bindings()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action != "retry" or self._can_retry

    def action_retry(self) -> None:
        self._set_can_retry(False)
        if self._views:
            self._suggest()
        else:
            self._analyse()

    def refresh_css(self, animate: bool = True) -> None:
        """Restyles all but the hidden views, which `action_show` restyles when it shows them.

        Textual's own method restyles the hidden views too, which makes a change of theme slow.
        """
        self.stylesheet.set_variables(self.get_css_variables())
        self.stylesheet.reparse()
        self._stale = {view for view in self._views.values() if view is not self._current_view}
        hidden = {node for view in self._stale for node in view.walk_children(with_self=True)}
        nodes = (n for screen in self.screen_stack for n in screen.walk_children(with_self=True))
        self.stylesheet.update_nodes([self, *(node for node in nodes if node not in hidden)])
        for screen in self.screen_stack:
            screen.refresh(layout=True)

    def action_warnings(self) -> None:
        parts = list(remarks(self._choices)) or [styles.text("None.")]
        self.push_screen(Page("Warnings, and what was declined", parts))

    def action_show(self, name: str) -> None:
        if name not in self._titles:
            self.notify("Record with --working-set or --exits to get that view.")
            return
        self._tabs.show(name, self._searches[name])
        if name in self._views:
            if (view := self._views[name]) in self._stale:
                self._stale.remove(view)
                self.stylesheet.update(view)
            self._switcher.current = name
            view.enter()

    def action_step(self, direction: int) -> None:
        names = list(self._titles)
        self.action_show(names[(names.index(self._tabs.active) + direction) % len(names)])

    def on_overview_chosen(self, event: Overview.Chosen) -> None:
        self._searches["suggestions"] = ""
        self.action_show("suggestions")
        self._suggestions.select(event.choice)

    def action_search(self) -> None:
        self._search_field.value, self._search_field.display = (
            self._searches[self._tabs.active],
            True,
        )
        self.screen.set_focus(self._search_field)

    def on_input_changed(self, event: Input.Changed) -> None:
        words, name = self._search_field.value, self._tabs.active
        if (
            event.input is self._search_field
            and self._current_view
            and words != self._searches[name]
        ):
            self._searches[name] = words
            self._tabs.show(name, words)
            self._current_view.search(words)

    def on_input_submitted(self) -> None:
        self.action_show(self._tabs.active)

    def on_input_blurred(self) -> None:
        self._search_field.display = False

    def action_cancel(self) -> None:
        self._jobs.cancel()

    def action_escape(self) -> None:
        """Clears the search if there is one, and otherwise cancels the running job."""
        if self._current_view and (self._search_field.display or self._searches[self._tabs.active]):
            self._searches[self._tabs.active] = ""
            self._current_view.search("")
            self.action_show(self._tabs.active)
        else:
            self._jobs.cancel()
