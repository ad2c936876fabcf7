"""Rebuilds, from a thread's ECalls, the function calls and loop rounds that made them.

The result is a tree with the ECalls as its leaves. The builder holds the path of open nodes down
to the latest ECall. For the next ECall, the step between the two stacks (see stack_steps.py) says
how many of those nodes stay open, and whether the innermost of them begins a new round. The rest
of the new stack opens new nodes. For example:

    void fill(void) {              call of fill
        begin();                       begin
        for (i = 0; i < 2; i++)        loop
            put(i);                        round 1: put
    }                                      round 2: put

The stacks cannot show that an inner loop ended and began again if no other ECall came in between.
A second pass splits such a loop at its pauses.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from itertools import pairwise
from typing import NamedTuple

from callfold.analyzer.structure.stack_levels import Level
from callfold.analyzer.structure.stack_steps import PAUSE_NS, Steps
from callfold.store import Call, Frame, Stack


@dataclass(slots=True)
class Activation:
    """One execution of a loop or of a call site, with what each of its rounds did.

    A call site has exactly one round, which holds what the callee did.
    """

    frame: Frame
    is_loop: bool
    rounds: list[list["Activation | Call"]]
    loop_id: str = ""  # tells apart the loops that have no place in the source


Item = Activation | Call


class Forest(NamedTuple):
    trees: list[list[Item]]  # the root items of each run of ECalls
    # A stack's innermost frames get no nodes if they lead to just one ECall each time, as those of
    # a wrapper and a proxy do. They are the stack's tail.
    tails: Mapping[Stack, tuple[Frame, ...]]


def build_forest(runs: Sequence[Sequence[Call]], steps: Steps) -> Forest:
    """Builds the tree of each run of ECalls.

    A loop that never has a second round, such as a retry, is left out.
    """
    levels = steps.levels
    # A stack needs nodes down to its innermost loop, and for every level that a step keeps.
    depths = {
        stack: max((n for n, level in enumerate(own, 1) if level.loop is not None), default=0)
        for stack, own in levels.items()
    }
    for pair in {pair for run in runs for pair in pairwise([call.stack for call in run])}:
        for stack in pair:
            depths[stack] = max(depths[stack], steps[pair].kept)
    heads = {stack: levels[stack][:depth] for stack, depth in depths.items()}
    tails = {s: tuple(level.frame for level in levels[s][depth:]) for s, depth in depths.items()}

    trees = [_build_tree(run, heads, steps) for run in runs]
    repeating = {node.frame for tree in trees for node in nodes(tree) if len(node.rounds) > 1}
    return Forest([_without_single_round_loops(tree, repeating) for tree in trees], tails)


def _build_tree(
    calls: Sequence[Call], levels: Mapping[Stack, list[Level]], steps: Steps
) -> list[Item]:
    roots: list[Item] = []
    path: list[Activation] = []
    previous = None
    for call in calls:
        kept, new_round = steps[previous, call.stack] if previous else (0, False)
        del path[kept:]
        if new_round:
            path[-1].rounds.append([])
        siblings = path[-1].rounds[-1] if path else roots
        for level in levels[call.stack][kept:]:
            node = Activation(level.frame, level.loop is not None, [[]])
            siblings.append(node)
            path.append(node)
            siblings = node.rounds[0]
        siblings.append(call)
        previous = call.stack
    for root in roots:
        _split_at_pauses(root, _Position.INSIDE)
    return roots


def activations(items: Sequence[Item]) -> Iterator[list[Item]]:
    """Yields, for each activation of a function in a tree, the items that it holds."""
    return (node.rounds[0] for node in nodes(items) if not node.is_loop)


def nodes(items: Sequence[Item]) -> Iterator[Activation]:
    """Yields the activations of a tree in preorder."""
    pending = [item for item in reversed(items) if isinstance(item, Activation)]
    while pending:
        node = pending.pop()
        yield node
        for round_items in reversed(node.rounds):
            for item in reversed(round_items):
                if isinstance(item, Activation):
                    pending.append(item)


def _without_single_round_loops(items: list[Item], repeating: set[Frame]) -> list[Item]:
    """Replaces each loop that is not in `repeating` by the items of its only round."""
    kept: list[Item] = []
    for item in items:
        if isinstance(item, Activation):
            item.rounds = [_without_single_round_loops(own, repeating) for own in item.rounds]
            if item.is_loop and item.frame not in repeating:
                kept += item.rounds[0]
                continue
        kept.append(item)
    return kept


class _Position(IntEnum):
    """Where an item stands in the round of the loop around it."""

    INSIDE = 0  # Another item follows, or no loop is around it. So the stacks show its end.
    LAST = 1  # It ends the round, after other items.
    ALONE = 2  # It is the whole round.


def _split_at_pauses(item: Item, position: _Position) -> list[Item]:
    """Splits an item that is really several executions, and returns them.

    In `for (...) for (...) get();` every step looks like a new round of the inner loop. Each
    further execution that a pause reveals becomes a new round of the outer loop. The calls
    between the two loops are split along with the inner loop.
    """
    if isinstance(item, Call):
        return [item]
    rounds: list[list[Item]] = []
    for round_items in item.rounds:
        for inner in round_items[:-1]:
            if isinstance(inner, Activation):
                _split_at_pauses(inner, _Position.INSIDE)
        if isinstance(round_items[-1], Call):
            rounds.append(round_items)
            continue
        *earlier, last = round_items
        last_position = _Position.LAST if earlier else _Position.ALONE
        if not item.is_loop:
            last_position = min(last_position, position)
        first, *further = _split_at_pauses(last, last_position)
        rounds += [[*earlier, first], *([execution] for execution in further)]
    item.rounds = rounds
    if len(rounds) == 1 or position == _Position.INSIDE:
        return [item]
    executions = [Activation(item.frame, item.is_loop, [rounds[0]])]
    for round_items in rounds[1:]:
        if not item.is_loop or _restarts(executions[-1], first_call_of(round_items[0]), position):
            executions.append(Activation(item.frame, item.is_loop, []))
        executions[-1].rounds.append(round_items)
    return list(executions)


def _restarts(loop: Activation, call: Call, position: _Position) -> bool:
    """Returns whether `call` begins a new execution of the loop, and not just its next round.

    That takes a pause. But the scheduler may have caused the pause, so if other calls led up to
    the loop, its arguments must start over as well.
    """
    if call.gap_after(last_call_of(loop)) <= PAUSE_NS:
        return False
    if position == _Position.ALONE:
        return True
    of_first_round, of_latest_round = first_call_of(loop), first_call_of(loop.rounds[-1][0])
    return of_first_round.inputs() == call.inputs() != of_latest_round.inputs()


def first_call_of(item: Item) -> Call:
    while isinstance(item, Activation):
        item = item.rounds[0][0]
    return item


def last_call_of(item: Item) -> Call:
    while isinstance(item, Activation):
        item = item.rounds[-1][-1]
    return item
