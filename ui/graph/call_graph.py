"""Draws the call graph: its heaviest branches, coloured by weight, with a frame for each loop."""

import heapq
from collections.abc import Iterator
from itertools import count, takewhile

import graphviz

from callfold.analyzer import Analysis, Fold
from callfold.analyzer.metrics.call_paths import call_paths
from callfold.ui.display.text import counted
from callfold.ui.graph.call_tree import RouteStep, TreeBranch, call_tree, routes_of
from callfold.ui.graph.dot import NODE_STYLES, heat, label, new_graph

MOST_NODES = 40
_LEAST_SHARE = 0.002
_KEY = "bold box: ECall; slanted box: OCall; dashed frame: loop; redder: more transitions"

_Call = tuple[str, int, str]  # a function, one of its lines, and what it calls there


def call_graph_drawing(analysis: Analysis, most: int = MOST_NODES) -> graphviz.Digraph:
    title = f"{counted(analysis.transitions, 'transition')} ({analysis.trace.backend})"
    graph = new_graph(
        label(title, _KEY, longest=120), labeljust="l", rankdir="LR", nodesep="0.15", ranksep="0.3"
    )
    table, loops = analysis.trace.table, _innermost_loops(analysis)

    def loop_around(caller: RouteStep, callee: RouteStep) -> Fold | None:
        return loops.get((caller.name, caller.line, callee.name))

    root = call_tree(routes_of(table, call_paths(table)), loop_around=loop_around)
    _Drawing(root, graph, most).children(root, None, graph)
    return graph


def _innermost_loops(analysis: Analysis) -> dict[_Call, Fold]:
    """Finds the loop around each call. Two loops of a function may call the same callee, so only
    the call's line tells them apart."""
    folds = [*analysis.folds, *(fold for part in analysis.ocalls for fold in part.folds)]
    bodies = {fold: set(_calls_in(fold)) for fold in folds if fold.place.function}
    outer_first = sorted(bodies, key=lambda fold: (-len(bodies[fold]), -fold.transitions))
    return {call: fold for fold in outer_first for call in bodies[fold]}


def _calls_in(fold: Fold) -> Iterator[_Call]:
    function = fold.place.function
    for term in fold.loop.walk() if fold.loop else ():
        if not term.is_loop:
            own = list(takewhile(lambda frame: frame.function == function, term.path))
            callee = term.path[len(own)].function if len(term.path) > len(own) else term.name
            yield from (
                (function, frame.line, name) for frame in own for name in (callee, term.name)
            )


class _Drawing:
    def __init__(self, root: TreeBranch, graph: graphviz.Digraph, most: int) -> None:
        self._graph = graph
        self._total = max(root.transitions, 1)
        self._ids = map("n{}".format, count())
        self._shown = set(self._heaviest(root, most))

    def _heaviest(self, root: TreeBranch, most: int) -> Iterator[TreeBranch]:
        """Yields at most `most` branches to draw.

        From the root, it always takes the heaviest child of those taken so far. It stops early at
        branches with a tiny share of the transitions; that threshold falls as `most` grows.
        """
        tiebreak, least = count(), _LEAST_SHARE * self._total * MOST_NODES / most
        heap = [(-child.transitions, next(tiebreak), child) for child in root.children]
        for _ in range(most):
            if not heap:
                return
            *_, branch = heapq.heappop(heap)
            if branch.transitions < least:
                return
            yield branch
            for child in branch.children:
                heapq.heappush(heap, (-child.transitions, next(tiebreak), child))

    def children(self, branch: TreeBranch, parent: str | None, into: graphviz.Digraph) -> None:
        """Draws a branch's children into a graph or frame, with arrows from the box `parent`."""
        frames: dict[object, graphviz.Digraph] = {None: into}
        hidden = 0
        for child in branch.children:
            if child not in self._shown:
                hidden += child.transitions
                continue
            if isinstance(child.loop, Fold) and child.loop not in frames:
                frames[child.loop] = self._frame(child.loop)
            name = self._box(child, frames[child.loop])
            self._edge(parent, name, child.transitions)
            self.children(child, name, frames[child.loop])
        for loop, frame in frames.items():
            if loop:
                into.subgraph(frame)
        if hidden and (hidden < branch.transitions or not parent):
            name = next(self._ids)
            into.node(name, "others", shape="plaintext", fontcolor="gray40")
            self._edge(parent, name, hidden)

    def _box(self, branch: TreeBranch, into: graphviz.Digraph) -> str:
        name, share = next(self._ids), branch.transitions / self._total
        style = NODE_STYLES[branch.steps[-1].kind]
        fill, line = heat(share)
        figures = f"{share:.1%}, recursive" if branch.is_recursive else f"{share:.1%}"
        colours = {"style": f"{style['style']},filled", "fillcolor": fill, "color": line}
        into.node(name, label(*_names(branch), figures), **style | colours)
        return name

    def _frame(self, loop: Fold) -> graphviz.Digraph:
        title = label(f"loop at {loop.place.position or loop.place.function}")
        attributes = {"label": title, "style": "dashed", "fontsize": "10", "labeljust": "l"}
        return graphviz.Digraph(f"cluster_{next(self._ids)}", graph_attr=attributes)

    def _edge(self, parent: str | None, child: str, transitions: int) -> None:
        if parent:
            share = transitions / self._total
            line = {"penwidth": f"{0.6 + 6 * share:.1f}", "color": heat(share)[1]}
            self._graph.edge(parent, child, f"{transitions:,}", tailport="e", headport="w", **line)


def _names(branch: TreeBranch) -> list[str]:
    """Names a chain by its two ends. One that ends in an ECall has only wrappers before it."""
    first, last = branch.steps[0], branch.steps[-1]
    if last.kind == "ecall" or len(branch.steps) == 1:
        return [last.name]
    return [first.name, f"… › {last.name}" if len(branch.steps) > 2 else f"› {last.name}"]
