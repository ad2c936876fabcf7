"""Finds the loops that no frame of the user's shows, as in a host in Python or on the JVM."""

from collections.abc import Iterator
from itertools import groupby, pairwise

from callfold.analyzer.metrics.costs import Costs
from callfold.analyzer.structure.activations import Forest, Item, nodes
from callfold.analyzer.structure.bursts import burst_folds
from callfold.analyzer.structure.folds import Fold
from callfold.analyzer.structure.shapes import calls_in, sample
from callfold.analyzer.structure.stack_steps import Steps
from callfold.store import Call


def unplaced_folds(forest: Forest, steps: Steps, costs: Costs) -> Iterator[Fold]:
    """Yields the loops and sequences that span several roots of the forest.

    Each call from a script into native code is a root, and no stack links one root to the next. So
    successive roots are searched like calls that have no stacks. A native function's own loops and
    sequences are found from its stacks, and are not reported again here.
    """

    def has_no_loop(root: Item) -> bool:
        return not any(node.is_loop for node in nodes([root]))

    runs = []
    for tree in forest.trees:
        for is_loopless, group in groupby(tree, has_no_loop):
            roots = list(group)
            if is_loopless and len(roots) > 1:
                runs.append(list(_calls(roots)))
    for fold in burst_folds(runs, costs):
        passes = (list(calls_in(pass_)) for pass_ in sample(fold.shape.passes))
        # A step that keeps no level leads from one root to the next.
        if any(steps[a.stack, b.stack].kept == 0 for calls in passes for a, b in pairwise(calls)):
            yield fold


def _calls(items: list[Item]) -> Iterator[Call]:
    for item in items:
        if isinstance(item, Call):
            yield item
        else:
            yield from _calls(item.rounds[0])
