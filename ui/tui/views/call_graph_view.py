"""The call graph as a tree, a flame graph or a list of call sites, with the selection's source."""

from collections import defaultdict
from pathlib import Path
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding
from textual.widget import Widget

from callfold.ui.graph.call_tree import TreeBranch, call_tree
from callfold.ui.tui.data.findings import Findings, RowPlace
from callfold.ui.tui.data.summary import PatternRow
from callfold.ui.tui.keys import SEARCH
from callfold.ui.tui.styles import text
from callfold.ui.tui.views.view import Box, View
from callfold.ui.tui.widgets import place_text, site_table
from callfold.ui.tui.widgets.branch_table import BranchTable
from callfold.ui.tui.widgets.cursor_table import CursorTable
from callfold.ui.tui.widgets.flame import Flame
from callfold.ui.tui.widgets.line_widgets import Panel
from callfold.ui.tui.widgets.source_panel import SourcePanel

_TITLES = {
    False: "top-down: a function, then its callees",
    True: "bottom-up: a call, then its callers",
}
_LOOPS = ("loop", "polling", "ocall-burst")
_TREE_SHARE = 0.6  # On a narrow terminal the tree has this much of the view's height.


class CallGraphView(View):
    BINDINGS: ClassVar = [
        SEARCH,
        # Of the two bindings of a key, `check_action` keeps the one that leads somewhere else.
        Binding("f", "form('flame')", "Flame"),
        Binding("f", "form('tree')", "Tree"),
        Binding("s", "form('sites')", "Sites"),
        Binding("s", "form('tree')", "Tree"),
        Binding("b", "invert(True)", "Bottom-up"),
        Binding("b", "invert(False)", "Top-down"),
        Binding("r", "unfold", show=False),
    ]
    DEFAULT_CSS = """
    CallGraphView > CursorTable, CallGraphView > Flame { height: 3fr; }
    CallGraphView > Box { layout: horizontal; height: 2fr; }
    CallGraphView > Box > * { width: 1fr; height: 1fr; }
    """

    def __init__(self, findings: Findings, source: Path | None) -> None:
        super().__init__(id="graph", classes="beside")
        self._findings, self._words = findings, ""
        self._inverted, self._folds_recursion = False, True
        self._root = call_tree(())  # The real tree is made when the view is first shown.
        self._tree = BranchTable(findings.summary.transitions, self._remark_on)
        self._flame, self._list, self._sites = Flame(self._root), CursorTable(), list[RowPlace]()
        self._forms = {"tree": self._tree, "flame": self._flame, "sites": self._list}
        self._form: Widget = self._tree
        self._flame.display = self._list.display = False
        self._source, self._panel = SourcePanel(source), Panel()
        self._loops: dict[str, list[PatternRow]] = {}

    def compose(self) -> ComposeResult:
        yield from (self._tree, self._flame, self._list, Box(self._source, self._panel))

    def enter(self) -> None:
        if not self._root.children:
            self._rebuild()
        super().enter()

    def place(self) -> RowPlace | None:
        if self._form is self._list:
            return self._sites[self._list.cursor_row] if self._sites else None
        if branch := self._selected():
            return self._findings.place_of_branch(branch)
        return None

    def reveal(self, place: RowPlace) -> None:
        """Shows the tree, with the cursor where the place's heaviest route passes it."""
        self._inverted, self._words = False, ""
        self._rebuild()
        branch, route = self._root, place.routes[0]
        is_call = self._findings.call_of(route).name == place.name
        while below := [child for child in branch.children if route in child.routes]:
            branch = below[0]
            if not is_call and any(step.name == place.frame.function for step in branch.steps):
                break
        self._switch_to(self._tree, branch)

    def search(self, words: str) -> None:
        self._words = words.lower()
        self._show(None)

    def show_findings(self) -> None:
        self._loops = defaultdict(list)
        for pattern in self._findings.patterns:
            if pattern.kind in _LOOPS:
                self._loops[pattern.place.function].append(pattern)
        if self._root.children:
            self._tree.refill()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action == "form":
            return self._forms[str(parameters[0])] is not self._form
        if action == "invert":
            return self._form is not self._list and parameters[0] != self._inverted
        return True

    def action_form(self, name: str) -> None:
        self._switch_to(self._forms[name], self._selected())

    def action_invert(self, inverted: bool) -> None:
        self._inverted = inverted
        self._rebuild()
        self.refresh_bindings()

    def action_unfold(self) -> None:
        self._folds_recursion = not self._folds_recursion
        self._rebuild()
        self.notify(f"Recursion is {'folded' if self._folds_recursion else 'unfolded'}.")

    def on_cursor_table_moved(self) -> None:
        self._describe()

    def on_flame_moved(self) -> None:
        self._describe()

    def _selected(self) -> TreeBranch | None:
        branch = self._flame.selected if self._form is self._flame else self._tree.selected
        return branch if branch and branch.steps else None

    def _rebuild(self) -> None:
        routes = self._findings.summary.routes
        self._root = call_tree(
            routes, inverted=self._inverted, folds_recursion=self._folds_recursion
        )
        self._show(None)

    def _switch_to(self, form: Widget, selected: TreeBranch | None) -> None:
        self._form.display = False
        self._form, form.display = form, True
        self.set_class(form is not self._flame, "beside")  # A flame graph needs all of the width.
        self._show(selected)
        self.screen.set_focus(form)
        self.refresh_bindings()

    def _show(self, selected: TreeBranch | None) -> None:
        """Fills the form that is in view. By default the cursor goes to the heaviest call."""
        root, words = self._root, self._words
        tops = root.outermost(lambda branch: any(words in s.name.lower() for s in branch.steps))
        if not selected and tops:
            selected = tops[0] if words or self._inverted else root.heaviest_end()
        if self._form is self._list:
            sites = self._findings.call_sites
            self._sites = [s for s in sites if words in f"{s.name} {s.frame.function}".lower()]
            rows = site_table.rows(self._sites, self._findings)
            self._list.fill(("call site", *site_table.TITLES), rows, 0)
        elif self._form is self._flame:
            self._flame.show(root, selected or root, words)
        else:
            is_wide = self.screen.has_class("-wide")
            room = int((self.app.size.height - 2) * (1 if is_wide else _TREE_SHARE)) - 1
            self._tree.show(_TITLES[self._inverted], tops, selected, room)
        self._describe()

    def _remark_on(self, branch: TreeBranch) -> str:
        routes = set(branch.routes)
        loops = (loop for step in branch.steps for loop in self._loops.get(step.name, ()))
        remarks = {
            "  ocall": branch.steps[-1].kind == "ocall",
            "  ↻ loop": any(not routes.isdisjoint(loop.routes) for loop in loops),
            "  recursive": branch.is_recursive,
        }
        return "".join(remark for remark, holds in remarks.items() if holds)

    def _describe(self) -> None:
        if not (place := self.place()):
            self._source.show_message(f"Nothing matches '{self._words}'.")
            self._panel.show("", [])
            return
        self._source.show(place.frame)
        parts = [*place_text.suggestions(place, self._findings), text()]
        parts += place_text.details(place, self._findings)
        self._panel.show(place_text.headline(place, self._findings), parts)
