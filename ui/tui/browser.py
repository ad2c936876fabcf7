"""The app of `callfold ui`, which shows a trace's views and starts the jobs that fill them."""

from collections.abc import Awaitable, Callable
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding
from textual.screen import Screen
from textual.widgets import ContentSwitcher, Input, Static

from callfold.progress import Progress
from callfold.store.trace.reading.call_reader import CallReader
from callfold.ui.tui import styles
from callfold.ui.tui.base_app import BaseApp
from callfold.ui.tui.data.choices import Choice, Choices
from callfold.ui.tui.data.findings import Findings, RowPlace
from callfold.ui.tui.data.open_trace import OpenTrace
from callfold.ui.tui.data.summary import PatternRow, Summary
from callfold.ui.tui.data.tracks import Tracks
from callfold.ui.tui.dialogs.basic import Page
from callfold.ui.tui.dialogs.place_page import PlacePage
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
_NOTHING = "Nothing to fold."
_STILL_READING = "The loops and any source are still being read: ids and counts may change."


# `BLANK` keeps Textual from styling the lines of a container whose children cover them anyway.
class _Switcher(ContentSwitcher):
    BLANK = True


class _Screen(Screen[None]):
    BLANK = True


class Browser(BaseApp):
    """Shows a trace. The views open once its calls are counted, and jobs then add to them.

    The planner starts at once, beside the count. It first leaves out the source, which can take
    minutes to read, and the bundles, which need it. The patterns follow the count, and the full
    plan comes last.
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
    .-wide CallGraphView.beside > CursorTable { width: 55%; }
    .-wide CallGraphView.beside > Box { layout: vertical; }
    .-wide SuggestionsView > Panel { margin-left: 1; }
    .-narrow CallGraphView Panel { display: none; }
    .-wide Overview > Box { layout: grid; grid-size: 2; grid-gutter: 1 2; }
    .-wide Overview > Box > PanelTable { height: 1fr; max-height: 100%; }
    PlacePage.-wide > Box { layout: horizontal; }
    PlacePage.-wide > Box > * { width: 1fr; height: 1fr; }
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
        self._findings: Findings | None = None
        self._first_choices: Choices | str | None = None  # those without a source, or why not
        self._retries: list[Callable[[], None]] = []  # These start failed or cancelled jobs again.

    def get_default_screen(self) -> Screen[None]:
        return _Screen()

    def compose(self) -> ComposeResult:
        yield from (self._tabs, self._switcher, self._search_field, self._jobs, Footer())

    async def on_mount(self) -> None:
        self._first_choices = self._open_trace.cached_choices()
        if not self._first_choices:
            self._plan()
        if analysed := self._open_trace.cached():
            await self._open(*analysed)
        else:
            self._analyse()

    @property
    def _current_view(self) -> View | None:
        return self._views.get(self._switcher.current or "")

    def _start(
        self,
        title: str,
        work: Callable[[Progress], Awaitable[None]],
        show_why: Callable[[str], None],
        retry: Callable[[], None],
    ) -> None:
        def failed(why: str) -> None:
            self._retries.append(retry)
            self.refresh_bindings()
            show_why(why)

        self._jobs.start(title, work, failed)

    def _analyse(self) -> None:
        async def work(progress: Progress) -> None:
            self.call_later(self._open, *await self._open_trace.analyse(progress))

        def show_why(why: str) -> None:
            self._message.update(styles.paragraphs(why, styles.WARNING))

        name = self._open_trace.trace.name
        self._message.update(styles.text(f"Analysing {name}. Next time it opens at once."))
        self._start("The analysis", work, show_why, self._analyse)

    async def _open(self, summary: Summary, tracks: Tracks) -> None:
        if not summary.tracks:
            self._message.update(styles.paragraphs(_NO_CALLS.format(self._open_trace.trace.name)))
            return
        findings = Findings(summary)
        self._graph = CallGraphView(findings, self._open_trace.source)
        self._suggestions = SuggestionsView(findings, self._open_trace, self._jobs)
        views = [
            Overview(findings),
            CallsView(findings),
            self._graph,
            TimelineView(findings, tracks, CallReader(self._open_trace.trace)),
            self._suggestions,
        ]
        if summary.memory.working_set_notes or summary.memory.exit_notes:
            views.append(MemoryView(summary.memory))
            self._titles = _WITH_MEMORY
            self._tabs.set_titles(self._titles)
        for view in views:
            view.display = False
        await self._switcher.mount_all(views)
        self._findings, self._views = findings, dict(zip(self._titles, views, strict=True))
        if (patterns := self._open_trace.cached_patterns(tracks)) is not None:
            self._show_patterns(findings, patterns)
        else:
            self._find_patterns(findings, tracks)
        if self._first_choices:
            self._take_first_choices(self._first_choices)
        self.action_show(self._tabs.active)

    def _find_patterns(self, findings: Findings, tracks: Tracks) -> None:
        async def work(progress: Progress) -> None:
            self._show_patterns(findings, await self._open_trace.find_patterns(tracks, progress))

        def show_why(why: str) -> None:
            findings.why_no_patterns = why
            self._show_findings()

        self._start(
            "Finding patterns", work, show_why, lambda: self._find_patterns(findings, tracks)
        )

    def _show_patterns(self, findings: Findings, patterns: list[PatternRow]) -> None:
        findings.patterns, findings.why_no_patterns = patterns, "None."
        self._show_findings()

    def _plan(self) -> None:
        async def work(progress: Progress) -> None:
            self._take_first_choices(await self._open_trace.suggest(progress, in_full=False))

        self._start("Planning", work, self._take_first_choices, self._plan)

    def _take_first_choices(self, choices: Choices | str) -> None:
        """Shows the plan without a source, or why there is none, once the views are open."""
        self._first_choices = choices
        if not (findings := self._findings):
            return
        if isinstance(choices, str):
            findings.why_no_choices = choices
        else:
            self._open_trace.cache_choices(choices)
            findings.choices = choices
            self._plan_in_full(findings)
        self._show_findings()

    def _plan_in_full(self, findings: Findings) -> None:
        async def work(progress: Progress) -> None:
            choices = await self._open_trace.suggest(progress, in_full=True)
            choices.inherit(findings.choices)
            findings.choices = choices
            show_why("")

        def show_why(why: str) -> None:
            findings.why_provisional, findings.why_no_choices = why, why or _NOTHING
            self._show_findings()

        show_why(_STILL_READING)
        self._start(
            "Planning in full",
            work,
            lambda why: show_why(f"Only the suggestions that need no source are here. {why}"),
            lambda: self._plan_in_full(findings),
        )

    def _show_findings(self) -> None:
        for view in self._views.values():
            view.show_findings()
        if isinstance(self.screen, PlacePage):
            self.screen.show_findings()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action != "retry" or bool(self._retries)

    def action_retry(self) -> None:
        retries, self._retries = self._retries, []
        self.refresh_bindings()
        for retry in retries:
            retry()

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
        parts = list(remarks(self._findings)) if self._findings else []
        self.push_screen(Page("Warnings, and what was declined", parts or [styles.text("None.")]))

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

    def on_view_opened(self, event: View.Opened) -> None:
        assert self._findings
        page = PlacePage(event.place, self._findings, self._open_trace.source)
        # Without the class for this width, the page would first be drawn for another.
        self.push_screen(page.add_class(*self.screen.classes), self._go_to)

    def on_overview_chosen(self, event: Overview.Chosen) -> None:
        self._go_to(event.choice)

    def _go_to(self, target: Choice | RowPlace | None) -> None:
        if isinstance(target, Choice):
            self._searches["suggestions"] = ""
            self.action_show("suggestions")
            self._suggestions.select(target)
        elif target:
            self._searches["graph"] = ""
            self.action_show("graph")
            self._graph.reveal(target)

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
