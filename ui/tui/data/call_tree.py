"""Presents the call graph as a top-down or a bottom-up tree, whose nodes are made on demand.

The summary stores only the top-down tree, as a list of `TreeRow`s. The bottom-up tree is derived
from it: its roots are the ECalls and OCalls, and a node's children are its callers. Rows with the
same name and kind are merged, so one bottom-up node can stand for several rows.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from callfold.store import Frame
from callfold.ui.tui.data.summary import TreeRow


class CallTreeNode(NamedTuple):
    name: str
    kind: str
    transitions: int
    site: Frame  # the source line of the call that links this node and its parent in the tree
    rows: list[tuple[int, int]]  # (index, transitions) for each `TreeRow` that it stands for


class _Step(NamedTuple):
    """A step from a callee up to its caller. For a root, `row` and `callee` are the same."""

    row: int
    transitions: int
    callee: int


class TopDown:
    title = "Transitions, top-down: from the program's functions to its calls"

    def __init__(self, rows: Sequence[TreeRow]) -> None:
        self._rows = rows
        self._children: dict[int, list[int]] = defaultdict(list)
        for index, row in enumerate(rows):
            self._children[row.parent].append(index)

    def children(self, node: CallTreeNode | None) -> list[CallTreeNode]:
        """Returns the children of `node`, or the roots if it is None."""
        parent = node.rows[0][0] if node else -1
        return [self._node(index) for index in self._children[parent]]

    def calls_under(self, node: CallTreeNode) -> list[tuple[str, int]]:
        """Counts the ECalls and OCalls at and below `node`, and lists the most frequent first."""
        counts, pending = Counter[str](), list(dict(node.rows))
        # With recursion, one of the node's rows lies below another, and must not count twice.
        own_rows = set(pending)
        for index in pending:
            counts[self._rows[index].name] += self._rows[index].calls
            pending += [child for child in self._children[index] if child not in own_rows]
        return [(name, count) for name, count in counts.most_common() if count > 0]

    def _node(self, index: int) -> CallTreeNode:
        row = self._rows[index]
        return CallTreeNode(
            row.name, row.kind, row.transitions, self._site(row), [(index, row.transitions)]
        )

    def _site(self, row: TreeRow) -> Frame:
        caller = self._rows[row.parent].name if row.parent >= 0 else ""
        return Frame(caller, row.file, row.line)


class BottomUp(TopDown):
    title = "Transitions, bottom-up: from each call to its callers"

    def children(self, node: CallTreeNode | None) -> list[CallTreeNode]:
        rows = self._rows
        if node:
            steps = [
                _Step(rows[index].parent, transitions, index)
                for index, transitions in node.rows
                if rows[index].parent >= 0
            ]
        else:
            steps = [_Step(index, row.calls, index) for index, row in enumerate(rows) if row.calls]
        groups: dict[tuple[str, str], list[_Step]] = defaultdict(list)
        for step in sorted(steps, key=lambda step: -step.transitions):
            groups[rows[step.row].name, rows[step.row].kind].append(step)
        children = [
            CallTreeNode(
                name,
                kind,
                transitions=sum(step.transitions for step in group),
                site=self._site(rows[group[0].callee]),
                rows=[(step.row, step.transitions) for step in group],
            )
            for (name, kind), group in groups.items()
        ]
        return sorted(children, key=lambda child: -child.transitions)
