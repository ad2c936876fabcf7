"""The call graph, with the source and the neighbours of the branch at the cursor."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import ClassVar

from rich.console import RenderableType
from rich.text import Text
from textual.app import ComposeResult
from textual.widgets import Tree
from textual.widgets.tree import TreeNode

from callfold.ui.tui import look
from callfold.ui.tui.branches import BottomUp, Branch, TopDown
from callfold.ui.tui.keys import SEARCH, vi_keys
from callfold.ui.tui.lines import Panel
from callfold.ui.tui.look import text
from callfold.ui.tui.source import Source
from callfold.ui.tui.summary import PatternRow, Summary
from callfold.ui.tui.view import Box, View

_OPEN_SHARE = 0.25  # a branch with so much of the transitions starts open
_MOST_OPENED = 60
_RANKED = 5


class _Tree(Tree[Branch]):
    BINDINGS: ClassVar = vi_keys(
        "cursor_down", "cursor_up", "scroll_home", "scroll_end", "close", "open"
    )

    def action_open(self) -> None:
        if (node := self.cursor_node) and node.allow_expand:
            if node.is_expanded:
                self.action_cursor_down()
            node.expand()

    def action_close(self) -> None:
        if (node := self.cursor_node) and node.allow_expand and node.is_expanded:
            node.collapse()
        elif node and node.parent is not self.root:
            self.action_cursor_parent()


class CallGraph(View):
    BINDINGS: ClassVar = [SEARCH, ("b", "turn", "Bottom-up/top-down")]
    DEFAULT_CSS = """
    CallGraph > _Tree { background: $background; height: 3fr; }
    CallGraph > _Tree:focus { background-tint: $foreground 0%; }
    CallGraph > Box { layout: horizontal; height: 2fr; }
    CallGraph > Box > * { width: 1fr; height: 1fr; }
    """

    def __init__(self, summary: Summary, source: Path | None) -> None:
        super().__init__(id="graph", classes="beside")
        self._summary, self._source, self._words = summary, source, ""
        self._ways = [TopDown(summary.nodes), BottomUp(summary.nodes)]
        self._patterns: dict[str, list[PatternRow]] = defaultdict(list)
        for pattern in summary.patterns:
            if pattern.kind in look.MARKS:
                for name in [pattern.function] if pattern.function else pattern.calls:
                    self._patterns[name].append(pattern)

    def compose(self) -> ComposeResult:
        yield _Tree("", classes="titled")
        yield Box(Source(self._source), Panel())

    def on_mount(self) -> None:
        tree = self.query_one(_Tree)
        tree.show_root, tree.guide_depth = False, 2
        self._plant()

    def action_turn(self) -> None:
        self._ways.reverse()
        self._plant()

    def search(self, words: str) -> None:
        self._words = words.lower()
        self._plant()

    def on_tree_node_expanded(self, event: Tree.NodeExpanded[Branch]) -> None:
        """What leads only to one call or caller, as a wrapper does, opens with it."""
        if len(grown := self._grow(event.node)) == 1 and grown[0].allow_expand:
            grown[0].expand()

    def on_tree_node_highlighted(self, event: Tree.NodeHighlighted[Branch]) -> None:
        if event.node.data:
            self._describe(event.node.data)

    def _plant(self) -> None:
        tree, way = self.query_one(_Tree), self._ways[0]
        tree.clear()
        tree.border_title = text(way.title)
        roots = self._matching(way.below(None)) if self._words else way.below(None)
        pending = [self._add(tree.root, branch) for branch in roots]
        for node in pending:
            assert node.data
            is_heavy = node.data.transitions >= _OPEN_SHARE * self._summary.transitions
            if is_heavy and len(pending) < _MOST_OPENED:
                pending += self._grow(node)
                with tree.prevent(Tree.NodeExpanded):
                    node.expand()
        tree.cursor_line = 0
        self._describe(roots[0] if roots else None)

    def _matching(self, branches: list[Branch]) -> list[Branch]:
        """The outermost branches that have the words in their names."""
        found = []
        for branch in branches:
            if self._words in branch.name.lower():
                found.append(branch)
            else:
                branches += self._ways[0].below(branch)
        return sorted(found, key=lambda branch: -branch.transitions)

    def _grow(self, node: TreeNode[Branch]) -> list[TreeNode[Branch]]:
        if node.children or not node.data:
            return []
        return [self._add(node, branch) for branch in self._ways[0].below(node.data)]

    def _add(self, parent: TreeNode[Branch], branch: Branch) -> TreeNode[Branch]:
        label = text(f"{branch.transitions:,} ", "bold") + text(
            branch.name, look.KINDS.get(branch.kind, "")
        )
        label += text(f" {branch.kind}" * (branch.kind != "function"), "dim")
        for kind in dict.fromkeys(pattern.kind for pattern in self._patterns[branch.name]):
            label += text(f"  {look.MARKS[kind]} {kind}", look.LOOP)
        is_leaf = not self._ways[0].below(branch)
        return parent.add(Text("  " * is_leaf) + label, branch, allow_expand=not is_leaf)

    def _describe(self, branch: Branch | None) -> None:
        if not branch:
            self.query_one(Panel).show("", [text(f"Nothing matches '{self._words}'.")])
            return
        site = branch.site
        if not site.line and branch.kind == "function":  # nothing calls it: show what it calls
            site = next((below.site for below in self._ways[0].below(branch)), site)
        self.query_one(Source).show(site)
        lists = self._neighbours(branch) if branch.kind != "function" else self._calls(branch)
        patterns = look.pattern_lines(self._patterns[branch.name])
        self.query_one(Panel).show(branch.name, [*patterns, *lists])

    def _calls(self, branch: Branch) -> Iterator[RenderableType]:
        return _ranking("Calls at and below it", self._ways[0].calls_under(branch))

    def _neighbours(self, branch: Branch) -> Iterator[RenderableType]:
        pairs, name = self._summary.successions, branch.name
        yield from _ranking("Preceded by", [(p.earlier, p.times) for p in pairs if p.later == name])
        yield from _ranking("Followed by", [(p.later, p.times) for p in pairs if p.earlier == name])


def _ranking(title: str, counts: list[tuple[str, int]]) -> Iterator[RenderableType]:
    if counts:
        yield text(title, "dim")
    for name, times in counts[:_RANKED]:
        line = text(f"{times:>{len(f'{counts[0][1]:,}') + 1},} ") + text(name, look.CODE)
        line.no_wrap, line.overflow = True, "ellipsis"
        yield line
