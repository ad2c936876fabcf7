"""Finds the loops among a routine's blocks."""

from collections import defaultdict
from dataclasses import dataclass

from callfold.suggest.source.ir.operations import BasicBlock, Op, Routine

_BODY_LABELS = ("for.body", "while.body", "do.body", "arrayctor.", "arrayinit.", "arraydestroy.")


@dataclass(frozen=True, eq=False)
class NaturalLoop:
    header: BasicBlock
    blocks: frozenset[BasicBlock]  # with those of the loops inside it
    has_one_entry: bool  # a `goto` into its middle would be another


@dataclass(frozen=True)
class BlockOrder:
    blocks: list[BasicBlock]  # the reachable ones, each before those that follow it in one round
    loops: dict[BasicBlock, NaturalLoop]  # by header

    def has_test(self, loop: NaturalLoop, routine: Routine) -> bool:
        """Whether the source gave the loop a test, unlike `while (1)` or a backward `goto`.

        clang labels the block that such a test leads to as the loop's body."""
        inner = [each.blocks for each in self.loops.values() if each.blocks < loop.blocks]
        return any(
            any(each.label.startswith(_BODY_LABELS) for each in block.successors)
            and block.condition not in routine.constants
            and not loop.blocks.issuperset(block.successors)
            for block in loop.blocks.difference(*inner)
        )


def block_order(routine: Routine) -> BlockOrder:
    entry = routine.blocks[0]
    finished, seen, on_stack = [], {entry}, {entry}
    latches, predecessors = defaultdict(list), defaultdict(list)
    stack = [(entry, iter(entry.exits))]
    while stack:
        block, following = stack[-1]
        if (successor := next(following, None)) is None:
            finished.append(stack.pop()[0])
            on_stack.remove(block)
            continue
        predecessors[successor].append(block)
        if successor in on_stack:
            latches[successor].append(block)
        elif successor not in seen:
            seen.add(successor)
            on_stack.add(successor)
            stack.append((successor, iter(successor.exits)))
    loops = {}
    for header, own_latches in latches.items():
        blocks, waiting = {header}, list(own_latches)
        while waiting:
            if (block := waiting.pop()) not in blocks:
                blocks.add(block)
                waiting += predecessors[block]
        loops[header] = NaturalLoop(header, frozenset(blocks), entry not in blocks)
    return BlockOrder(finished[::-1], loops)


def start_of(loop: NaturalLoop, routine: Routine) -> Op:
    """Returns an operation that stands for the loop's line, for messages."""
    return Op("start", 0, (), None, routine, loop.header.debug_id)
