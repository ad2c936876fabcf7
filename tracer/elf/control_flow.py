"""Loops and reachability in a control-flow graph."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

Graph = Mapping[int, Sequence[int]]


class Cycle(NamedTuple):
    head: int  # the node at which control enters the loop; the lowest, if there are several
    body: frozenset[int]


def find_cycles(graph: Graph) -> list[Cycle]:
    """Finds every loop, and lists each before the loops that are nested in it.

    A loop is a strongly connected component. Removing its head breaks the outer cycle, so the
    components that remain in its body are its inner loops.
    """
    predecessors: dict[int, list[int]] = {node: [] for node in graph}
    entry = min(graph)
    # Only reachable nodes count as predecessors, since dead padding falls into loops too.
    for node in {entry} | reachable(graph, entry, ()):
        for successor in graph[node]:
            predecessors[successor].append(node)

    cycles = []
    pending = [frozenset(graph)]
    while pending:
        for body in _components(graph, predecessors, pending.pop()):
            entered = [node for node in body if not body.issuperset(predecessors[node])]
            cycles.append(Cycle(min(entered or body), body))
            pending.append(body - {cycles[-1].head})
    return cycles


def reachable(graph: Graph, start: int, barriers: Collection[int]) -> set[int]:
    """Returns the nodes that can run after `start` without passing through one of `barriers`."""
    seen: set[int] = set()
    pending = [start]
    while pending:
        for node in graph[pending.pop()]:
            if node not in seen and node not in barriers:
                seen.add(node)
                pending.append(node)
    return seen


def _components(graph: Graph, reverse: Graph, nodes: frozenset[int]) -> Iterator[frozenset[int]]:
    """Yields each strongly connected component of two or more `nodes`, by Kosaraju's method."""
    finished, unseen = [], set(nodes)
    for root in sorted(nodes):
        path = [(root, iter(graph[root]))] if root in unseen else []
        unseen.discard(root)
        while path:
            node = next((n for n in path[-1][1] if n in unseen), None)
            if node is None:
                finished.append(path.pop()[0])
            else:
                unseen.remove(node)
                path.append((node, iter(graph[node])))

    unseen = set(nodes)
    for root in reversed(finished):
        component = [root] if root in unseen else []
        unseen.discard(root)
        for node in component:
            found = unseen.intersection(reverse[node])
            unseen -= found
            component.extend(found)
        if len(component) > 1:
            yield frozenset(component)
