"""The tree from source functions down to ECalls, and on through the enclave to OCalls."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from callfold.analyzer.metrics.call_paths import call_paths
from callfold.analyzer.metrics.totals import transition_rows
from callfold.arrays import counted
from callfold.store.trace.call_table import CallTable

_NodeKey = tuple[str, str, str]  # a node's name, kind and enclave


@dataclass
class CallNode:
    name: str
    kind: str  # "function", "ecall" or "ocall"
    enclave: str = ""  # the file of the enclave that has the call or the function
    count: int = 0  # the number of calls; 0 for a source function
    duration_ns: int = 0  # the total time of those calls, including the calls nested in them
    transitions: int = 0  # at and below this node
    children: dict[_NodeKey, "CallNode"] = field(default_factory=dict)

    @property
    def own_transitions(self) -> int:
        """The transitions of this node's own calls, without those nested in them."""
        return self.transitions - sum(node.transitions for node in self.children.values())

    @property
    def nested_ns(self) -> int:
        """The total time of the nearest calls below this node."""
        below = self.children.values()
        return sum(node.duration_ns if node.count else node.nested_ns for node in below)


def call_graph(table: CallTable, *, with_libraries: bool = False) -> CallNode:
    found = call_paths(table, with_libraries=with_libraries)
    sums = [
        counted(found.of_row, len(found.paths), weights).tolist()
        for weights in (None, table.duration.clip(min=0), transition_rows(table).view(np.int8))
    ]
    root = CallNode("", "function")
    for path, count, time, transitions in zip(found.paths, *sums, strict=True):
        node = root
        node.transitions += transitions
        for entry in path:
            key = entry.frame.function, entry.kind, entry.enclave
            if not entry.continues(node.name, node.kind):
                if key not in node.children:
                    node.children[key] = CallNode(*key)
                node = node.children[key]
                node.transitions += transitions
        node.count += count
        node.duration_ns += time
    return root


def transitions_by_name(root: CallNode) -> Counter[str]:
    """Counts the transitions at and below each function and call.

    If a name occurs twice on one path, as in recursion, only its outermost node counts.
    """
    counts: Counter[str] = Counter()
    pending = [(child, frozenset[str]()) for child in root.children.values()]
    for node, above in pending:
        if node.name not in above:
            counts[node.name] += node.transitions
        pending += [(child, above | {node.name}) for child in node.children.values()]
    return counts
