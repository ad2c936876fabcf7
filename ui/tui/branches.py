"""The call graph as a tree that can be read from either end, and grows as it is opened."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from callfold.store import Frame
from callfold.ui.tui.summary import Node


class Branch(NamedTuple):
    name: str
    kind: str
    transitions: int
    site: Frame  # of the call between it and the branch that it hangs from
    ways: list[tuple[int, int]]  # the nodes that it stands for, each with its transitions


class TopDown:
    title = "Transitions, top-down: from the program's functions to its calls"

    def __init__(self, nodes: Sequence[Node]) -> None:
        self._nodes = nodes
        self._children: dict[int, list[int]] = defaultdict(list)
        for index, node in enumerate(nodes):
            self._children[node.parent].append(index)

    def below(self, branch: Branch | None) -> list[Branch]:
        return [
            Branch(
                node.name,
                node.kind,
                node.transitions,
                self._site(node),
                [(index, node.transitions)],
            )
            for index in self._children[branch.ways[0][0] if branch else -1]
            for node in [self._nodes[index]]
        ]

    def calls_under(self, branch: Branch) -> list[tuple[str, int]]:
        """The ECalls and OCalls, the most frequent first."""
        counts, pending = Counter[str](), list(dict(branch.ways))
        seen = set(pending)  # a recursive function lies below itself
        for index in pending:
            counts[self._nodes[index].name] += self._nodes[index].calls
            pending += [child for child in self._children[index] if child not in seen]
        return (+counts).most_common()

    def _site(self, node: Node) -> Frame:
        return Frame(self._nodes[node.parent].name * (node.parent >= 0), node.file, node.line)


class BottomUp(TopDown):
    title = "Transitions, bottom-up: from each call to its callers"

    def below(self, branch: Branch | None) -> list[Branch]:
        nodes = self._nodes
        if branch:
            steps = [(nodes[at].parent, n, at) for at, n in branch.ways if nodes[at].parent >= 0]
        else:
            steps = [(at, node.calls, at) for at, node in enumerate(nodes) if node.calls]
        groups: dict[tuple[str, str], list[tuple[int, int, int]]] = defaultdict(list)
        for step in sorted(steps, key=lambda step: -step[1]):
            groups[nodes[step[0]].name, nodes[step[0]].kind].append(step)
        branches = [
            Branch(
                *key,
                sum(n for _, n, _ in group),
                self._site(nodes[group[0][2]]),
                [(at, n) for at, n, _ in group],
            )
            for key, group in groups.items()
        ]
        return sorted(branches, key=lambda branch: -branch.transitions)
