"""The view of the call graph: a tree, and the source and statistics of the node at the cursor."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import ClassVar

from rich.console import RenderableType
from rich.text import Text
from textual.app import ComposeResult
from textual.widgets import Tree
from textual.widgets.tree import TreeNode

from callfold.ui.tui import styles
from callfold.ui.tui.data.call_tree import BottomUp, CallTreeNode, TopDown
from callfold.ui.tui.data.summary import PatternRow, Summary
from callfold.ui.tui.keys import SEARCH, vi_keys
from callfold.ui.tui.styles import text
from callfold.ui.tui.views.view import Box, View
from callfold.ui.tui.widgets.line_widgets import Panel
from callfold.ui.tui.widgets.source_panel import SourcePanel

_OPEN_SHARE = 0.25  # A node with at least this share of all transitions starts expanded.
_MOST_OPENED = 60  # No more nodes start expanded once the tree has this many.
_RANKED = 5  # Each list of calls in the panel has at most this many lines.


class _Tree(Tree[CallTreeNode]):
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


class CallGraphView(View):
    BINDINGS: ClassVar = [SEARCH, ("b", "invert", "Bottom-up/top-down")]
    DEFAULT_CSS = """
    CallGraphView > _Tree { background: $background; height: 3fr; }
    CallGraphView > _Tree:focus { background-tint: $foreground 0%; }
    CallGraphView > Box { layout: horizontal; height: 2fr; }
    CallGraphView > Box > * { width: 1fr; height: 1fr; }
    """

    def __init__(self, summary: Summary, source: Path | None) -> None:
        super().__init__(id="graph", classes="beside")
        self._summary, self._source, self._words = summary, source, ""
        self._call_tree: TopDown = TopDown(summary.nodes)
        self._inverse_tree: TopDown = BottomUp(summary.nodes)
        self._patterns: dict[str, list[PatternRow]] = defaultdict(list)
        for pattern in summary.patterns:
            if pattern.kind in styles.MARKS:
                for name in [pattern.function] if pattern.function else pattern.calls:
                    self._patterns[name].append(pattern)

    def compose(self) -> ComposeResult:
        yield _Tree("", classes="titled")
        yield Box(SourcePanel(self._source), Panel())

    def on_mount(self) -> None:
        tree = self.query_one(_Tree)
        tree.show_root, tree.guide_depth = False, 2
        self._rebuild()

    def action_invert(self) -> None:
        self._call_tree, self._inverse_tree = self._inverse_tree, self._call_tree
        self._rebuild()

    def search(self, words: str) -> None:
        self._words = words.lower()
        self._rebuild()

    def on_tree_node_expanded(self, event: Tree.NodeExpanded[CallTreeNode]) -> None:
        """Adds the node's children. An only child, as below a wrapper, is expanded too."""
        if len(added := self._populate(event.node)) == 1 and added[0].allow_expand:
            added[0].expand()

    def on_tree_node_highlighted(self, event: Tree.NodeHighlighted[CallTreeNode]) -> None:
        if event.node.data:
            self._describe(event.node.data)

    def _rebuild(self) -> None:
        tree = self.query_one(_Tree)
        tree.clear()
        tree.border_title = text(self._call_tree.title)
        roots = self._call_tree.children(None)
        if self._words:
            roots = self._matching(roots)
        pending = [self._add(tree.root, call_node) for call_node in roots]
        for node in pending:
            assert node.data
            is_heavy = node.data.transitions >= _OPEN_SHARE * self._summary.transitions
            if is_heavy and len(pending) < _MOST_OPENED:
                pending += self._populate(node)
                with tree.prevent(Tree.NodeExpanded):
                    node.expand()
        tree.cursor_line = 0
        self._describe(roots[0] if roots else None)

    def _matching(self, call_nodes: list[CallTreeNode]) -> list[CallTreeNode]:
        """Finds the outermost nodes, at or below `call_nodes`, whose names match the search."""
        found = []
        for call_node in call_nodes:
            if self._words in call_node.name.lower():
                found.append(call_node)
            else:
                call_nodes += self._call_tree.children(call_node)
        return sorted(found, key=lambda call_node: -call_node.transitions)

    def _populate(self, node: TreeNode[CallTreeNode]) -> list[TreeNode[CallTreeNode]]:
        if node.children or not node.data:
            return []
        return [self._add(node, call_node) for call_node in self._call_tree.children(node.data)]

    def _add(
        self, parent: TreeNode[CallTreeNode], call_node: CallTreeNode
    ) -> TreeNode[CallTreeNode]:
        label = text(f"{call_node.transitions:,} ", "bold") + text(
            call_node.name, styles.KINDS.get(call_node.kind, "")
        )
        if call_node.kind != "function":
            label += text(f" {call_node.kind}", "dim")
        for kind in dict.fromkeys(pattern.kind for pattern in self._patterns[call_node.name]):
            label += text(f"  {styles.MARKS[kind]} {kind}", styles.LOOP)
        is_leaf = not self._call_tree.children(call_node)
        indent = Text("  " if is_leaf else "")  # A leaf lacks the arrow that other labels follow.
        return parent.add(indent + label, call_node, allow_expand=not is_leaf)

    def _describe(self, call_node: CallTreeNode | None) -> None:
        if not call_node:
            self.query_one(Panel).show("", [text(f"Nothing matches '{self._words}'.")])
            return
        site = call_node.site
        if not site.line and call_node.kind == "function":
            # A function without a call site, such as `main`, shows that of its first child.
            site = next((child.site for child in self._call_tree.children(call_node)), site)
        self.query_one(SourcePanel).show(site)
        lists = (
            self._neighbours(call_node) if call_node.kind != "function" else self._calls(call_node)
        )
        patterns = styles.pattern_lines(self._patterns[call_node.name])
        self.query_one(Panel).show(call_node.name, [*patterns, *lists])

    def _calls(self, call_node: CallTreeNode) -> Iterator[RenderableType]:
        return _ranking("Calls at and below it", self._call_tree.calls_under(call_node))

    def _neighbours(self, call_node: CallTreeNode) -> Iterator[RenderableType]:
        pairs, name = self._summary.successions, call_node.name
        yield from _ranking("Preceded by", [(p.earlier, p.times) for p in pairs if p.later == name])
        yield from _ranking("Followed by", [(p.later, p.times) for p in pairs if p.earlier == name])


def _ranking(title: str, counts: list[tuple[str, int]]) -> Iterator[RenderableType]:
    if not counts:
        return
    yield text(title, "dim")
    _, most = counts[0]
    width = len(f"{most:,}") + 1
    for name, times in counts[:_RANKED]:
        line = text(f"{times:>{width},} ") + text(name, styles.CODE)
        line.no_wrap, line.overflow = True, "ellipsis"
        yield line
