"""One call of a routine during the proof, and the proof's failure."""

from collections import defaultdict
from collections.abc import Hashable
from functools import cached_property

from callfold.suggest.source.harm.arithmetic import Limits
from callfold.suggest.source.harm.ranges import NULL, Path, Value, between, constant, pointer_to
from callfold.suggest.source.harm.signedness import signed_registers
from callfold.suggest.source.ir.natural_loops import block_order
from callfold.suggest.source.ir.operations import BasicBlock, Op, Routine, Variable


class NotShownError(Exception):
    """The proof fails at an operation, for the reason in the message."""

    def __init__(self, op: Op, why: str) -> None:
        super().__init__(why)
        self.op = op


def limits_of(bits: int, *, is_signed: bool) -> Limits:
    return (-(1 << bits - 1), (1 << bits - 1) - 1) if is_signed else (0, (1 << bits) - 1)


class ProofFrame:
    """A path keeps each register under the pair of its frame and its number."""

    def __init__(self, routine: Routine) -> None:
        self.routine, self.order = routine, block_order(routine)
        self._signed = signed_registers(routine)

    @cached_property
    def temporaries(self) -> dict[BasicBlock, set[Hashable]]:
        """The registers that only one block sets and uses, which paths forget after it."""
        blocks, read_first = defaultdict(set), set(self.routine.results)
        for block in self.routine.blocks:
            written = set[int]()
            for op in block.ops:
                read_first.update(set(op.args) - written)
                written.update(op.results or (op.out,))
            if block.condition is not None and block.condition not in written:
                read_first.add(block.condition)
            for register in written:
                blocks[register].add(block)
        found: dict[BasicBlock, set[Hashable]] = defaultdict(set)
        for register in blocks.keys() - read_first:
            for block in blocks[register]:
                found[block].add((self, register))
        return found

    def limits(self, register: int) -> Limits | None:
        """Returns the range of an integer register, as signed or not by how it is mostly used."""
        bits = self.routine.bits[register]
        return limits_of(bits, is_signed=register in self._signed) if bits else None

    def any_value(self, register: int) -> Value:
        limits = self.limits(register)
        return between(*limits) if limits else None

    def get(self, path: Path, register: int) -> Value:
        if register in self.routine.constants:
            return constant(self.routine.constants[register])
        named = self.routine.addresses.get(register)
        if isinstance(named, Variable):
            is_sure = not named.is_global or (named.definitions and not named.is_thread_local)
            return pointer_to(named) if is_sure else None
        return path.variables.get((self, register))

    def pointer(self, path: Path, register: int) -> Value:
        """The constant 0 is null where a pointer is wanted."""
        value = self.get(path, register)
        return NULL if value == constant(0) else value

    def set(self, path: Path, register: int, value: Value) -> Path:
        is_null = value == constant(0) and not self.routine.bits[register]
        return path.setting((self, register), NULL if is_null else value)
