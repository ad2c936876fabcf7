"""Removes the code that only leads to an abort: no later call can see what it did."""

from callfold.suggest.source.code import Block, Function, Op
from callfold.suggest.source.library import action_of, is_known


def drop_abort_paths(functions: list[Function]) -> None:
    ending = _those_that_end(functions)
    aborting: set[Function] = set()

    def is_abort(op: Op) -> bool:
        if op.kind != "call" or op.detail is None:
            return False
        definitions = op.detail.definitions
        if definitions:
            return aborting.issuperset(definitions)
        return action_of(op.detail.name) == "abort"

    def cut(block: Block) -> bool:
        """Whether the block, from its start, does nothing but lead to an abort."""
        end = next((i for i, op in enumerate(block.ops) if is_abort(op)), None)
        if end is not None or (block.successors and doomed.issuperset(block.successors)):
            block.ops, block.successors, block.aborts = block.ops[:end], [], True
        while block.aborts and block.ops and _ends(block.ops[-1], ending):
            block.ops.pop()
        return block.aborts and not block.ops

    doomed: set[Block] = set()
    before = -1
    while before != len(aborting):
        before = len(aborting)
        for function in functions:
            while found := [b for b in function.blocks if b not in doomed and cut(b)]:
                doomed.update(found)
            if function.blocks[0] in doomed:
                aborting.add(function)


def _those_that_end(functions: list[Function]) -> set[Function]:
    """A function that may loop for ever works on, whatever follows it."""
    ending: set[Function] = set()
    left = [function for function in functions if not function.loops]
    while found := [f for f in left if all(_ends(op, ending) for op in f.ops)]:
        ending.update(found)
        left = [function for function in left if function not in ending]
    return ending


def _ends(op: Op, ending: set[Function]) -> bool:
    if op.kind != "call":
        return op.kind != "unknown"
    if op.detail is None:
        return False
    if op.detail.definitions:
        return ending.issuperset(op.detail.definitions)
    return bool(op.detail.is_ocall or is_known(op.detail.name))
