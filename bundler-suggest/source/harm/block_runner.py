"""Runs a routine's blocks over ranges, and shows that each of its loops ends soon."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterator, Sequence
from contextlib import suppress

from callfold.suggest.source.harm.arithmetic import compare, is_in_range, wrap
from callfold.suggest.source.harm.frame import NotShownError, ProofFrame
from callfold.suggest.source.harm.instructions import Instructions
from callfold.suggest.source.harm.ranges import (
    ZERO,
    Number,
    Path,
    Pointer,
    Value,
    between,
    constant,
    merge,
    shape,
)
from callfold.suggest.source.ir.natural_loops import NaturalLoop, start_of
from callfold.suggest.source.ir.operations import BasicBlock, Op
from callfold.suggest.source.link.mangling import shown_name

_MOST_PATHS = 16  # more than these are merged, and what tells them apart is lost
_MOST_UNROLLED = 257
_MOST_ROUNDS = 1 << 26
_USUAL_LENGTH = 1 << 16  # a loop over a buffer counts as this long, since the bridge copied it all
_BUDGET = 150_000  # operations on single paths
_UP, _DOWN, _LOST = "up", "down", "lost"

# The paths that go on to each block. Those that return stand under None.
Flows = dict[BasicBlock | None, list[Path]]


class ControlFlow(Instructions, ABC):
    def __init__(self, lengths: Sequence[Number]) -> None:
        """`lengths` are those of the call's buffers."""
        super().__init__()
        self._lengths = lengths
        self._rounds = 1  # of the loops that have been met inside the one at hand
        self._work = 0

    @abstractmethod
    def call(self, frame: ProofFrame, op: Op, path: Path) -> list[Path]: ...

    def run(self, frame: ProofFrame, path: Path) -> list[Path]:
        """Returns the paths on which a routine returns."""
        return self._region(frame, None, [path]).get(None, [])

    def _region(self, frame: ProofFrame, loop: NaturalLoop | None, paths: Sequence[Path]) -> Flows:
        """Runs the whole routine, or one round of a loop. Returns the ways out, and round again."""
        blocks = [block for block in frame.order.blocks if not loop or block in loop.blocks]
        flows: Flows = defaultdict(list, {blocks[0]: list(paths)})
        for block in blocks:
            if arriving := flows.pop(block, None):
                arriving = merge(arriving) if len(arriving) > _MOST_PATHS else arriving
                inner = frame.order.loops.get(block)
                for path in arriving:
                    if inner and inner is not loop:
                        onward = self._repeat(frame, inner, path)
                    else:
                        onward = self._block(frame, block, path)
                    for successor, more in onward.items():
                        flows[successor] += more
        return flows

    def _block(self, frame: ProofFrame, block: BasicBlock, path: Path) -> Flows:
        paths = [path]
        for op in block.ops:
            self._work += len(paths)
            if self._work > _BUDGET:
                raise NotShownError(op, "it has too many paths to follow")
            paths = [after for before in paths for after in self._step(frame, op, before)]
            paths = merge(paths) if len(paths) > _MOST_PATHS else paths
        if paths and block.ending in ("abort", "throw"):
            raise self._abort(frame, block)
        flows: Flows = defaultdict(list)
        for before in paths:
            for successor, after in self._branches(frame, block, before):
                flows[successor].append(after.forgetting(frame.temporaries.get(block, ())))
        return flows

    def _abort(self, frame: ProofFrame, block: BasicBlock) -> NotShownError:
        if not (op := block.aborts_by):
            return NotShownError(frame.routine.start(), "it may reach code that is unreachable")
        return NotShownError(op, f"it may call {shown_name(op.detail.name)}")

    def _step(self, frame: ProofFrame, op: Op, path: Path) -> list[Path]:
        if op.kind == "call":
            return self.call(frame, op, path)
        outcomes = self.outcomes(frame, op, path)
        return [frame.set(each, op.out, value) if op.out else each for each, value in outcomes]

    def _branches(
        self, frame: ProofFrame, block: BasicBlock, path: Path
    ) -> Iterator[tuple[BasicBlock | None, Path]]:
        if block.condition is None:
            yield (block.successors[0] if block.successors else None), path
            return
        value, limits = frame.get(path, block.condition), frame.limits(block.condition)
        if not (isinstance(value, Number) and limits):
            yield from ((successor, path) for successor in block.successors)
            return
        for before, chosen in wrap(path, value, limits):
            is_settled = False
            for case, successor in zip(block.cases, block.successors, strict=False):
                tests = list(
                    compare(before, "==", chosen, wrap(before, constant(case), limits)[0][1])
                )
                yield from ((successor, each) for each, holds in tests if holds)
                is_settled |= all(holds for _, holds in tests)
            if not is_settled:
                yield block.successors[-1], before

    def _round(
        self, frame: ProofFrame, loop: NaturalLoop, paths: Sequence[Path]
    ) -> tuple[list[Path], Flows]:
        """Returns the paths that come back to the header, and the ways out."""
        flows = self._region(frame, loop, paths)
        return flows.pop(loop.header, []), flows

    def _repeat(self, frame: ProofFrame, loop: NaturalLoop, entry: Path) -> Flows:
        start, outer = start_of(loop, frame.routine), self._rounds
        if not loop.has_one_entry:
            raise NotShownError(start, "a jump leads into the middle of this loop")
        try:
            self._rounds = 1
            rounds, flows = self._summary(frame, loop, entry)
        except NotShownError:
            unrolled = None
            with suppress(NotShownError):  # the first reason is the clearer one
                unrolled = self._unrolled(frame, loop, entry)
            if unrolled is None:
                raise
            rounds, flows = unrolled
        if rounds * self._rounds > _MOST_ROUNDS:
            raise NotShownError(start, "this loop may take too many rounds")
        self._rounds = max(outer, rounds * self._rounds)
        return flows

    def _unrolled(
        self, frame: ProofFrame, loop: NaturalLoop, entry: Path
    ) -> tuple[int, Flows] | None:
        paths, ways = [entry], Flows()
        for rounds in range(1, _MOST_UNROLLED):
            again, out = self._round(frame, loop, paths)
            for successor, more in out.items():
                both = ways.get(successor, []) + more
                ways[successor] = merge(both) if len(both) > _MOST_PATHS else both
            if not (paths := merge([path.without_temporaries(entry) for path in again])):
                return rounds, ways
        return None

    def _summary(self, frame: ProofFrame, loop: NaturalLoop, entry: Path) -> tuple[int, Flows]:
        """Runs one round from a path that covers them all.

        On that path, each variable that a round moves may start anywhere on that side of its first
        value. A variable that has no value before the loop has none in any round's start."""
        moves: set[tuple[Hashable, str]] = set()
        while True:
            for name, _ in moves:
                entry = _within_its_type(entry, name)
            head = entry
            for name in {name for name, _ in moves}:
                head = _widened(head, name, {way for each, way in moves if each == name})
            again, out = self._round(frame, loop, [head])
            seen = {
                (name, way)
                for path in again
                for name, first in entry.variables.items()
                for way in _moves(path, first, path.variables.get(name))
            }
            if seen <= moves:
                break
            moves |= seen
        counts = (self._count(name, entry, head, again) for name, _ in moves)
        rounds = min(filter(None, counts), default=0) if again else 1
        if not 0 < rounds <= _MOST_ROUNDS:
            raise NotShownError(start_of(loop, frame.routine), "this loop is not shown to end soon")
        return rounds, out

    def _count(self, name: Hashable, entry: Path, head: Path, again: Sequence[Path]) -> int:
        """Returns the most rounds if each moves that variable the same way, and otherwise 0."""
        first, before = (_counter(path.variables[name]) for path in (entry, head))
        rising, falling = [], []
        for path in again:
            if not (first and before and (after := _counter(path.variables.get(name)))):
                return 0
            usual = path
            for length in self._lengths:
                usual = usual.within(length, ZERO, None, _USUAL_LENGTH) or usual
            rising.append(usual.most(after, first) if path.least(after, before) > 0 else 0)
            falling.append(usual.most(first, after) if path.most(after, before) < 0 else 0)
        return next((max(counts) for counts in (rising, falling) if min(counts) > 0), 0)


def _within_its_type(path: Path, name: Hashable) -> Path:
    """A register may hold a number of the other signedness, which does not compare with the values
    that the loop gives it. Such a number gives way to any of the register's own type."""
    value = path.variables[name]
    if not (isinstance(name, tuple) and isinstance(value, Number)):
        return path
    frame, register = name
    limits = frame.limits(register)
    if not limits or (limits[0] <= path.least(value) and path.most(value) <= limits[1]):
        return path
    return path.setting(name, frame.any_value(register))


def _widened(path: Path, name: Hashable, ways: Collection[str]) -> Path:
    first, wide = path.variables[name], None
    if isinstance(first, Pointer):
        position = between(0, path.most(first.length))
        path = path.within(position, first.length, None, 0) or path
        wide = first._replace(position=position)
    elif isinstance(name, tuple):
        frame, register = name
        wide = frame.any_value(register)
    if _LOST in ways or not (start := _counter(first)) or not (now := _counter(wide)):
        return path.setting(name, None)
    low, high = (None if way in ways else 0 for way in (_DOWN, _UP))
    return (path.within(now, start, low, high) or path).setting(name, wide)


def _counter(value: Value) -> Number | None:
    return value.position if isinstance(value, Pointer) else value


def _moves(path: Path, first: Value, last: Value) -> list[str]:
    if first is None or first == last:
        return []
    start, end = _counter(first), _counter(last)
    if not (start and end) or shape(first) != shape(last):
        return [_LOST]
    if isinstance(first, Pointer) and isinstance(last, Pointer):
        is_same_array = (first.length, first.outer_index) == (last.length, last.outer_index)
        if not (is_same_array and is_in_range(path, first) and is_in_range(path, last)):
            return [_LOST]
    gaps = {_UP: path.most(end, start), _DOWN: path.most(start, end)}
    return [way for way, gap in gaps.items() if gap > 0]
