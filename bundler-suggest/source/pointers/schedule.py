"""The part of a routine that the pointer analysis must run. Most operations only make numbers."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import NamedTuple

from callfold.suggest.source.ir.ir_types import BYTE, POINTER, Array, IrType, Record, is_union
from callfold.suggest.source.ir.operations import ANY_NUMBER, Op, Routine, Variable
from callfold.suggest.source.libraries.library_table import action_of
from callfold.suggest.source.pointers.targets import COMPUTED, NOTHING, SMALL, Values

_ADDRESSES = range(4096, 1 << 56)  # any other constant is as harmless a pointer as null is
_COMPARISONS = ("eq", "ne", "ult", "ule", "ugt", "uge", "slt", "sle", "sgt", "sge")
_ADJUSTMENTS = ("add", "sub", "and", "or", "xor")
_MOVES = ("member", "index", "move")


class Scheduled(NamedTuple):
    op: Op
    kind: str  # the operation's, or "widen", "untag", "realign", "any_move" or "any_move_back"
    inputs: tuple[int, ...]


class Schedule:
    def __init__(self, routine: Routine, is_in_union: Callable[[Record], bool]) -> None:
        self.routine, self._is_in_union = routine, is_in_union
        self._sources: dict[int, list[Op]] = defaultdict(list)
        self._uses: dict[int, list[Op]] = defaultdict(list)
        for op in routine.ops:
            for out in op.results or (op.out,):
                self._sources[out].append(op)
        self._sources.pop(ANY_NUMBER, None)
        for op in routine.ops:
            for arg in op.args if op.kind != "copy" or self.origin(op.out) == op.out else ():
                self._uses[self.origin(arg)].append(op)
        self.results = [self.origin(register) for register in routine.results]
        self.initial: list[Values] = [NOTHING] * len(routine.bits)
        self.initial[ANY_NUMBER] = COMPUTED
        for register, value in routine.constants.items():
            self.initial[register] = COMPUTED if value in _ADDRESSES else SMALL
        self.needed: set[int] = set()
        self.steps = self._needed_steps(filter(None, map(self._scheduled, routine.ops)))
        self.users: dict[int, list[int]] = defaultdict(list)
        for position, step in enumerate(self.steps):
            for register in step.inputs:
                self.users[register].append(position)
        transfers = [op for op in routine.ops if op.kind in ("load", "store")]
        declared = {op: self._declared_type(op.args[0]) for op in transfers}
        self.on_unions = {
            op
            for op, held in declared.items()
            if is_union(held) or (isinstance(held, Record) and is_in_union(held))
        }
        # These store a number into a member of a struct that is declared as such a number.
        self.on_number_members = {
            op
            for op in transfers
            if declared[op] is op.detail.type is not POINTER and self.source(op.args[0])
        }

    def _declared_type(self, address: int) -> IrType | None:
        """Returns the type of the member or the variable that a register is the address of."""
        source = self.source(address)
        if source and source.kind == "index" and source.detail.element is not BYTE:
            indexed: Array = source.detail
            return indexed.element if self._declared_type(source.args[0]) is indexed else None
        if source and source.kind == "member":
            whole: Record = source.detail[0]
            is_overlaid = is_union(whole) or self._is_in_union(whole) or not whole.name
            return whole if is_overlaid else whole.members[source.detail[1]]
        variable = self.routine.addresses.get(self.origin(address))
        return variable.type if isinstance(variable, Variable) else None

    def source(self, register: int) -> Op | None:
        """Returns the operation that makes a register's value, if only one does."""
        sources = self._sources.get(self.origin(register), ())
        return sources[0] if len(sources) == 1 else None

    def origin(self, register: int) -> int:
        """Follows a register back through the copies that are its only source."""
        for _ in self.routine.bits:  # a variable may be copied to itself
            sources = self._sources.get(register, ())
            if len(sources) != 1 or sources[0].kind != "copy":
                break
            register = sources[0].args[0]
        return register

    def constant(self, register: int) -> int | None:
        source = self.source(register)
        if source and source.kind == "compute" and source.detail.operator in ("sext", "zext"):
            narrow = self.constant(source.args[0])
            return (
                narrow
                if narrow is None or narrow >= 0 or source.detail.operator == "sext"
                else None
            )
        return self.routine.constants.get(self.origin(register))

    def _scheduled(self, op: Op) -> Scheduled | None:
        kind, inputs = op.kind, tuple(map(self.origin, op.args))
        if kind == "copy" and self.origin(op.out) != op.out:
            return None
        if kind == "compute" and op.detail.operator in ("sext", "zext"):
            return Scheduled(op, "widen", inputs)
        if kind == "compute" or (kind == "to_number" and self._hides_nothing(op.out)):
            self.initial[op.out] = COMPUTED
            return None
        if kind == "select":
            return Scheduled(op, "copy", inputs[1:])
        if kind == "to_pointer" and (adjusted := self._adjusted_pointer(op)):
            return adjusted
        if kind == "move" and op.detail is BYTE and self._is_padding(op.args[1]):
            return Scheduled(op, "untag", inputs[:1])
        if kind == "move":
            kind = self._kind_of_move(op)
            return Scheduled(op, kind, inputs if kind == "any_move" else inputs[:1])
        return Scheduled(op, kind, inputs)

    def _needed_steps(self, given: Iterable[Scheduled]) -> list[Scheduled]:
        steps, inputs = list(given), defaultdict[int, list[int]](list)
        waiting = list(self.results)
        for step in steps:
            if step.kind in ("copy", "widen"):
                inputs[step.op.out] += step.inputs
            else:
                waiting += step.inputs
        while waiting:
            if (register := waiting.pop()) not in self.needed:
                self.needed.add(register)
                waiting += inputs[register]
        return [s for s in steps if s.kind not in ("copy", "widen") or s.op.out in self.needed]

    def _hides_nothing(self, address: int) -> bool:
        """Whether an address that became a number is only compared, or tested for alignment."""

        def is_harmless(use: Op) -> bool:
            if use.kind != "compute":
                return False
            operator = use.detail.operator
            if operator == "sub":
                return all((op := self.source(a)) and op.kind == "to_number" for a in use.args)
            mask = self.constant(use.args[-1])
            is_low_bits = operator in ("and", "urem") and mask is not None and 0 <= mask <= 4096
            return is_low_bits or operator in _COMPARISONS

        return address not in self.results and all(map(is_harmless, self._uses[address]))

    def _adjusted_pointer(self, conversion: Op) -> Scheduled | None:
        """Finds the pointer whose address a number is, but for constants added or masked."""
        number, operators, moves = conversion.args[0], set[Op](), False
        while (source := self.source(number)) and source not in operators:
            if source.kind == "to_number" and operators:
                kind = "realign" if moves else "untag"
                return Scheduled(conversion, kind, (self.origin(source.args[0]),))
            if source.kind != "compute" or source.detail.operator not in _ADJUSTMENTS:
                return None
            if (amount := self.constant(source.args[1])) is None:
                return None
            # A tag in the three lowest bits is taken off again before the pointer is used.
            moves |= source.detail.operator in ("add", "sub") or not -8 <= amount < 8
            number = source.args[0]
            operators.add(source)
        return None

    def _is_padding(self, count: int) -> bool:
        """Whether a number is worked out from an address and constants alone, as padding is.

        The analysis takes the block to be aligned already. Any other padding would shift all of the
        aligned object alike."""
        waiting, seen, addresses = [count], set[int](), set[int]()
        while waiting:
            register = self.origin(waiting.pop())
            if register in seen or register in self.routine.constants:
                continue
            seen.add(register)
            source = self.source(register)
            if source and source.kind == "to_number":
                addresses.add(self.origin(source.args[0]))
            elif source and source.kind == "compute":
                waiting += source.args
            else:
                return False
        return len(addresses) == 1

    def _kind_of_move(self, op: Op) -> str:
        count = self.constant(op.args[1])
        if count is not None and op.out not in self._derived_from([op.args[0]]):
            return "move"
        negation = self.source(op.args[1])
        is_negated = negation and negation.kind == "compute" and negation.detail.operator == "sub"
        goes_back = (count or 0) < 0 or (is_negated and negation and not self._is_number(negation))
        return "any_move_back" if goes_back else "any_move"

    def _is_number(self, subtraction: Op) -> bool:
        """clang writes `p - n` as a move by `0 - n`. Any other difference is a plain index."""
        return self.constant(subtraction.args[0]) != 0

    def _derived_from(self, registers: Iterable[int], kinds: Iterable[str] = ()) -> set[int]:
        """Returns the registers from which these are made by copies, moves and those kinds."""
        found, waiting, followed = set(), list(registers), {"copy", "select", "move", *kinds}
        while waiting:
            if (register := waiting.pop()) not in found:
                found.add(register)
                for op in self._sources.get(register, ()):
                    if op.kind in followed:
                        waiting += op.args[:1] if op.kind in _MOVES else op.args
        return found

    @cached_property
    def returned_calls(self) -> list[Op]:
        """The calls whose result the routine may return without using it as a struct."""
        returned = self._derived_from(self.routine.results, ["call"])
        if any(op.kind == "member" and op.args[0] in returned for op in self.routine.ops):
            return []
        made = (op for register in sorted(returned) for op in self._sources.get(register, ()))
        return [op for op in made if op.kind == "call" and not self.routine.bits[op.results[0]]]


class Schedules(dict[Routine, Schedule]):
    def __init__(self, is_in_union: Callable[[Record], bool]) -> None:
        super().__init__()
        self._is_in_union = is_in_union
        self._allocates: dict[Routine, bool] = {}

    def __missing__(self, routine: Routine) -> Schedule:
        self[routine] = Schedule(routine, self._is_in_union)
        return self[routine]

    def wraps_allocator(self, routine: Routine) -> bool:
        """Whether it returns a new block, as `xmalloc` and `std::allocator::allocate` do."""
        if routine not in self._allocates:
            self._allocates[routine] = False  # in case it calls itself
            self._allocates[routine] = any(map(self._may_allocate, self[routine].returned_calls))
        return self._allocates[routine]

    def _may_allocate(self, call: Op) -> bool:
        if call.detail is None:
            return True
        if call.detail.definitions:
            return any(map(self.wraps_allocator, call.detail.definitions))
        return action_of(call.detail.name) in ("allocate", "reallocate")
