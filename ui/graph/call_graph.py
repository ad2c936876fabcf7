"""Draws the call graph: its heaviest branches, with each loop as a box around what it calls."""

import heapq
from collections import defaultdict
from collections.abc import Iterator
from itertools import count

import graphviz

from callfold.analyzer import Analysis, Fold
from callfold.analyzer.metrics.callgraph import CallNode
from callfold.ui.display.text import counted
from callfold.ui.graph.dot import NODE_STYLES, label, new_graph

MOST_NODES = 40
_LEAST_SHARE = 0.002


def call_graph_drawing(analysis: Analysis, most: int = MOST_NODES) -> graphviz.Digraph:
    title = f"{counted(analysis.transitions, 'transition')} ({analysis.trace.backend})"
    key = "bold box: ECall; slanted box: OCall; dashed frame: loop; numbers: transitions"
    graph = new_graph(
        label(title, key, longest=120), labeljust="l", rankdir="LR", nodesep="0.15", ranksep="0.3"
    )
    drawing = _Drawing(analysis, graph, most)
    drawing.children(analysis.graph, None, graph)
    return graph


class _Drawing:
    def __init__(self, analysis: Analysis, graph: graphviz.Digraph, most: int) -> None:
        self._graph = graph
        self._total = max(analysis.graph.transitions, 1)
        self._ids = map("n{}".format, count())
        self._loops: dict[str, list[Fold]] = defaultdict(list)
        folds = [*analysis.folds, *(fold for part in analysis.ocalls for fold in part.folds)]
        for fold in sorted(folds, key=lambda fold: fold.transitions):
            if fold.loop and fold.place.function:
                self._loops[fold.place.function].append(fold)
        self._shown = set(self._heaviest(analysis.graph, most))

    def _heaviest(self, root: CallNode, most: int) -> Iterator[int]:
        """Yields the `id()`s of at most `most` nodes to draw.

        From the root, it always takes the heaviest child of the nodes taken so far. It stops early
        at nodes with a tiny share of the transitions; that threshold falls as `most` grows.
        """
        tiebreak, least = count(), _LEAST_SHARE * self._total * MOST_NODES / most
        heap = [(-child.transitions, next(tiebreak), child) for child in root.children.values()]
        heapq.heapify(heap)
        for _ in range(most):
            if not heap:
                return
            *_, node = heapq.heappop(heap)
            if node.transitions < least:
                return
            yield id(node)
            for child in self._chain(node)[-1].children.values():
                heapq.heappush(heap, (-child.transitions, next(tiebreak), child))

    def _chain(self, node: CallNode) -> list[CallNode]:
        """Returns the nodes that share one box: `node`, and its descendants while each has one
        child.

        The chain ends at a function with a loop. If it ends in an ECall, its functions are only
        wrappers, and the box names just that call.
        """
        chain = [node]
        while chain[-1].kind == "function" and len(chain[-1].children) == 1:
            if chain[-1].name in self._loops:
                break
            chain += chain[-1].children.values()
        return chain

    def children(self, node: CallNode, parent: str | None, into: graphviz.Digraph) -> None:
        """Draws the children of `node` into a graph or frame, with arrows from the box `parent`."""
        frames: dict[Fold | None, graphviz.Digraph] = {None: into}
        hidden = 0
        for child in sorted(node.children.values(), key=lambda child: -child.transitions):
            if id(child) not in self._shown:
                hidden += child.transitions
                continue
            loop = next((f for f in self._loops.get(node.name, ()) if _calls(f, child.name)), None)
            if loop and loop not in frames:
                frames[loop] = self._frame(loop)
            name, chain = next(self._ids), self._chain(child)
            frames[loop].node(
                name, _caption(chain), **NODE_STYLES.get(chain[-1].kind, NODE_STYLES["ecall"])
            )
            self._edge(parent, name, child.transitions)
            self.children(chain[-1], name, frames[loop])
        for loop, frame in frames.items():
            if loop:
                into.subgraph(frame)
        if hidden and (hidden < node.transitions or not parent):
            name = next(self._ids)
            into.node(name, "others", shape="plaintext", fontcolor="gray40")
            self._edge(parent, name, hidden)

    def _frame(self, loop: Fold) -> graphviz.Digraph:
        title = label(f"loop at {loop.place.position or loop.place.function}: {loop.formula}")
        attributes = {"label": title, "style": "dashed", "fontsize": "10", "labeljust": "l"}
        return graphviz.Digraph(f"cluster_{next(self._ids)}", graph_attr=attributes)

    def _edge(self, parent: str | None, child: str, transitions: int) -> None:
        if parent:
            width = f"{0.6 + 4 * transitions / self._total:.1f}"
            self._graph.edge(
                parent, child, f"{transitions:,}", penwidth=width, tailport="e", headport="w"
            )


def _calls(fold: Fold, callee: str) -> bool:
    """Returns whether the loop's body calls that function or ECall."""
    assert fold.loop
    terms = (term for inner in fold.loop.body.terms for term in inner.walk())
    return any(callee in (t.name, *(frame.function for frame in t.path[1:2])) for t in terms)


def _caption(chain: list[CallNode]) -> str:
    first, last = chain[0], chain[-1]
    if last.kind == "ecall" or len(chain) == 1:
        return label(last.name)
    return label(first.name, f"… › {last.name}" if len(chain) > 2 else f"› {last.name}")
