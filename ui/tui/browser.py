"""`callfold ui`: the five views of a trace, and the work that fills them."""

from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding
from textual.screen import Screen
from textual.widgets import ContentSwitcher, Input, Static

from callfold.progress import Progress
from callfold.store.call_reader import CallReader
from callfold.ui.tui import look
from callfold.ui.tui.advice import Advice
from callfold.ui.tui.base import BaseApp
from callfold.ui.tui.call_graph import CallGraph
from callfold.ui.tui.calls import Calls
from callfold.ui.tui.dialogs import Page
from callfold.ui.tui.evidence import remarks
from callfold.ui.tui.footer import Footer
from callfold.ui.tui.job_bar import JobBar
from callfold.ui.tui.keys import BROWSER_KEYS
from callfold.ui.tui.overview import Overview
from callfold.ui.tui.session import Session
from callfold.ui.tui.suggestions import Suggestions
from callfold.ui.tui.summary import Summary
from callfold.ui.tui.tabs import Tabs
from callfold.ui.tui.timeline import Timeline
from callfold.ui.tui.tracks import Tracks
from callfold.ui.tui.view import View

_VIEWS = {
    "overview": "Overview",
    "calls": "Calls",
    "graph": "Call graph",
    "timeline": "Timeline",
    "suggestions": "Suggestions",
}
_EMPTY = (
    "{} holds no calls.\n\nRecord again while the program uses its enclave, and with no --only "
    "or --exclude that leaves everything out:\n\n  callfold record --edl Enclave.edl -- ./app"
)


class _Switcher(ContentSwitcher):
    BLANK = True


class _Screen(Screen[None]):
    BLANK = True


class Browser(BaseApp):
    TITLE = "callfold"
    KEYS = BROWSER_KEYS
    AUTO_FOCUS = ""
    BINDINGS: ClassVar = [
        *(Binding(str(n), f"show('{view}')", show=False) for n, view in enumerate(_VIEWS, 1)),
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
    .-wide Calls.beside > Table { width: 90; }
    .-wide Calls.beside > Histogram { height: 22; }
    .-wide Suggestions Table { height: 1fr; }
    .-wide CallGraph > Box { layout: vertical; }
    .-narrow CallGraph Source { width: 55%; }
    """
    )

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session, self._jobs, self._tabs = session, JobBar(), Tabs(_VIEWS)
        self._message = Static(id="message")
        self._switcher = _Switcher(self._message, initial="message")
        self._field = Input(id="search", placeholder="Search by name", compact=True)
        self._field.cursor_blink = False
        self._views: dict[str, View] = {}
        self._stale: set[View] = set()  # in the colours of the other theme
        self._searches = dict.fromkeys(_VIEWS, "")
        self._advice, self._is_stuck = Advice([], [], [], ""), False

    def get_default_screen(self) -> Screen[None]:
        return _Screen()

    def compose(self) -> ComposeResult:
        yield from (self._tabs, self._switcher, self._field, self._jobs, Footer())

    async def on_mount(self) -> None:
        if analysed := self._session.cached():
            await self._open(*analysed)
        else:
            self._analyse()

    @property
    def _view(self) -> View | None:
        return self._views.get(self._switcher.current or "")

    def _analyse(self) -> None:
        async def work(progress: Progress) -> None:
            self.call_later(self._open, *await self._session.analyse(progress))

        def failed(why: str) -> None:
            self._set_stuck(True)
            self._message.update(look.paragraphs(why, look.WARNING))

        name = self._session.trace.name
        self._message.update(look.text(f"Analysing {name}. Next time it opens at once."))
        self._jobs.start("The analysis", work, failed)

    async def _open(self, summary: Summary, tracks: Tracks) -> None:
        if not summary.tracks:
            self._message.update(look.paragraphs(_EMPTY.format(self._session.trace.name)))
            return
        self._summary, self._overview = summary, Overview(summary)
        self._suggestions = Suggestions(summary, self._session, self._jobs)
        views = (
            self._overview,
            Calls(summary),
            CallGraph(summary, self._session.source),
            Timeline(summary, tracks, CallReader(self._session.trace)),
            self._suggestions,
        )
        for view in views:
            view.display = False
        await self._switcher.mount_all(views)
        self._views = dict(zip(_VIEWS, views, strict=True))
        self.action_show(self._tabs.active)
        if advice := self._session.cached_advice():
            self._show_advice(advice)
        else:
            self._suggest()

    def _suggest(self) -> None:
        async def work(progress: Progress) -> None:
            self._show_advice(await self._session.suggest(self._summary, progress))

        def failed(why: str) -> None:
            self._set_stuck(True)
            self._overview.show_lack(why)
            self._suggestions.show_lack(why)

        self._jobs.start("Planning", work, failed)

    def _show_advice(self, advice: Advice) -> None:
        self._advice = advice
        self._overview.show_advice(advice)
        self._suggestions.show_advice(advice)

    def _set_stuck(self, is_stuck: bool) -> None:
        self._is_stuck = is_stuck
        self.refresh_bindings()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action != "retry" or self._is_stuck

    def action_retry(self) -> None:
        self._set_stuck(False)
        if self._views:
            self._suggest()
        else:
            self._analyse()

    def refresh_css(self, animate: bool = True) -> None:
        """Textual would restyle the hidden views too, which makes a change of theme slow."""
        self.stylesheet.set_variables(self.get_css_variables())
        self.stylesheet.reparse()
        self._stale = {view for view in self._views.values() if view is not self._view}
        hidden = {node for view in self._stale for node in view.walk_children(with_self=True)}
        nodes = (n for screen in self.screen_stack for n in screen.walk_children(with_self=True))
        self.stylesheet.update_nodes([self, *(node for node in nodes if node not in hidden)])
        for screen in self.screen_stack:
            screen.refresh(layout=True)

    def action_warnings(self) -> None:
        parts = list(remarks(self._advice)) or [look.text("None.")]
        self.push_screen(Page("Warnings, and what was declined", parts))

    def action_show(self, name: str) -> None:
        self._tabs.show(name, self._searches[name])
        if name in self._views:
            if (view := self._views[name]) in self._stale:
                self._stale.remove(view)
                self.stylesheet.update(view)
            self._switcher.current = name
            view.enter()

    def action_step(self, direction: int) -> None:
        names = list(_VIEWS)
        self.action_show(names[(names.index(self._tabs.active) + direction) % len(names)])

    def on_overview_chosen(self, event: Overview.Chosen) -> None:
        self._searches["suggestions"] = ""
        self.action_show("suggestions")
        self._suggestions.select(event.choice)

    def action_search(self) -> None:
        self._field.value, self._field.display = self._searches[self._tabs.active], True
        self.screen.set_focus(self._field)

    def on_input_changed(self, event: Input.Changed) -> None:
        words, name = self._field.value, self._tabs.active
        if event.input is self._field and self._view and words != self._searches[name]:
            self._searches[name] = words
            self._tabs.show(name, words)
            self._view.search(words)

    def on_input_submitted(self) -> None:
        self.action_show(self._tabs.active)

    def on_input_blurred(self) -> None:
        self._field.display = False

    def action_cancel(self) -> None:
        self._jobs.cancel()

    def action_escape(self) -> None:
        if self._view and (self._field.display or self._searches[self._tabs.active]):
            self._searches[self._tabs.active] = ""
            self._view.search("")
            self.action_show(self._tabs.active)
        else:
            self._jobs.cancel()
