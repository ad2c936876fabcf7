"""Runs one call over sets of values, in no order, until nothing more is learned.

A function is run once for each different set of arguments, so a helper that writes through its
parameter is an effect only where it is given state.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from heapq import heappop

from callfold.edl import Layout
from callfold.suggest.source.ir.ir_types import BYTE, POINTER, WORD
from callfold.suggest.source.ir.operations import Op, Routine, Symbol, Variable
from callfold.suggest.source.link.linked_program import LinkedProgram
from callfold.suggest.source.pointers.abstract_memory import AbstractMemory
from callfold.suggest.source.pointers.accesses import anywhere_in, functions_in
from callfold.suggest.source.pointers.activation import (
    ActiveOp,
    CallKey,
    FunctionActivation,
    Runnable,
)
from callfold.suggest.source.pointers.library_calls import EXTRA_ARGUMENTS
from callfold.suggest.source.pointers.schedule import Schedules
from callfold.suggest.source.pointers.system_calls import SystemCalls
from callfold.suggest.source.pointers.targets import (
    COMPUTED,
    CONSTANT,
    FROM_HOST,
    MEMBER,
    NOTHING,
    SMALL,
    UNTRACED,
    Mark,
    ParameterKey,
    Pointee,
    Storage,
    Values,
)

_BUDGET = 400_000  # of the values that one call's operations take and give: some seconds
# Beyond so many sets of arguments, a function runs once for all the others together. A small one
# gets more, since C++ reaches every member of a container through the same few.
_MOST_ACTIVATIONS, _MOST_IF_SMALL, _SMALL = 24, 500, 24
# So many activations of a function have locals and blocks of their own. That keeps apart the
# buckets of two hash tables which one function grows.
_MOST_CONTEXTS = 6
_FARTHEST_OUTSIDE = 4096  # how far from its object a pointer may be, on its way back into it


class CallAnalysis(SystemCalls):
    def __init__(
        self,
        program: LinkedProgram,
        memory: AbstractMemory,
        layout: Layout,
        schedules: Schedules,
        queue: list[Runnable],
    ) -> None:
        super().__init__(program, memory, layout)
        self.queue, self.schedules = queue, schedules
        self.callees: dict[Op, set[Symbol]] = defaultdict(set)
        self.reached: Counter[Routine] = Counter()  # with how many activations each has
        self.stored_to: dict[Op, set[Pointee]] = defaultdict(set)
        self.is_too_large = False
        self._activations: dict[CallKey, FunctionActivation] = {}
        self._called_by: dict[tuple[ActiveOp | None, Routine], FunctionActivation] = {}
        self._work = 0

    def enter(
        self, routine: Routine, arguments: Sequence[Values], caller: ActiveOp | None
    ) -> FunctionActivation:
        parameters = routine.parameters
        if extra := arguments[len(parameters) :]:
            given_too = NOTHING.union(*extra) - SMALL
            kept = given_too - COMPUTED | MEMBER if Mark.COMPUTED in given_too else given_too
            self.memory.store(self.local(EXTRA_ARGUMENTS), None, kept)
        padded = [*arguments, *[COMPUTED] * (len(parameters) - len(arguments))]
        given = tuple(map(_as_argument, padded, (parameter.type for parameter in parameters)))
        site = (
            caller.allocation_site if caller and self.schedules.wraps_allocator(routine) else None
        )
        activation = self._activation((routine, site, given), caller)
        for parameter, values in zip(parameters, given, strict=True):
            activation.add(parameter.register, values)
        return activation

    def _activation(self, key: CallKey, caller: ActiveOp | None) -> FunctionActivation:
        routine, site, _ = key
        earlier = self._called_by.get((caller, routine))
        activation = self._activations.get(key)
        if (
            not activation
            and earlier
            and earlier.callers.keys() <= {caller}
            and earlier.key[2] is not None
        ):
            # The arguments of its only caller have grown, so it grows with them.
            del self._activations[earlier.key]
            earlier.key = key
            activation = self._activations[key] = earlier
        if not activation:
            is_small = len(self.schedules[routine].steps) <= _SMALL
            if self.reached[routine] >= (_MOST_IF_SMALL if is_small else _MOST_ACTIVATIONS):
                key = routine, site, None
            activation = self._activations.get(key) or self._start(key, caller)
        if caller:
            if earlier and earlier is not activation:
                earlier.callers.pop(caller, None)
            activation.callers[caller] = None
        self._called_by[caller, routine] = activation
        return activation

    def _start(self, key: CallKey, caller: ActiveOp | None) -> FunctionActivation:
        routine = key[0]
        self.reached[routine] += 1
        context = min(self.reached[routine], _MOST_CONTEXTS)
        activation = FunctionActivation(self, self.schedules[routine], key, caller, context)
        self._activations[key] = activation
        for register, named in routine.addresses.items():
            if register in activation.schedule.needed:
                activation.registers[register] = frozenset([self._address(named, context)])
        return activation

    def _address(self, named: Variable | Symbol, context: int) -> object:
        if isinstance(named, Symbol):
            return named
        return self.memory.address_of(named) if named.is_global else self.local(named, context)

    def run_activation(self, activation: FunctionActivation) -> None:
        steps, registers = activation.schedule.steps, activation.registers
        while activation.waiting and not self.is_too_large:
            position = heappop(activation.waiting)
            activation.is_waiting.remove(position)
            op, kind, inputs = steps[position]
            values = [self.memory.thinned(registers[register]) for register in inputs]
            before = self.memory.work
            result = getattr(self, f"_run_{kind}")(op, values, ActiveOp(activation, position))
            if result:
                activation.add(op.out, result)
            self._work += 1 + sum(map(len, values)) + (self.memory.work - before) // 8
            if self._work > _BUDGET:
                self.give_up()

    def give_up(self) -> None:
        self.is_too_large = True
        self.memory.expose(frozenset(self.program.pointed_to))
        self.memory.expose_everything()

    def _run_copy(self, _: Op, values: list[Values], __: ActiveOp) -> Values:
        return NOTHING.union(*values)

    def _run_widen(self, _: Op, values: list[Values], __: ActiveOp) -> Values:
        return frozenset(v if isinstance(v, ParameterKey) else Mark.COMPUTED for v in values[0])

    def _run_to_number(self, _: Op, values: list[Values], step: ActiveOp) -> Values:
        self.lose(values[0], step)
        return values[0] | SMALL  # a null pointer is no value, but 0 is

    def _run_to_pointer(self, _: Op, values: list[Values], step: ActiveOp) -> Values:
        return self.as_pointers(values[0], step)

    def _run_untag(self, _: Op, values: list[Values], step: ActiveOp) -> Values:
        """Several numbers become one pointer here, so no parameter's value names the object."""
        return frozenset(
            at._replace(key=at.key._replace(parameter="")) if at.key else at
            for at in self.places(values[0], step)
        )

    def _run_realign(self, _: Op, values: list[Values], __: ActiveOp) -> Values:
        return anywhere_in(values[0])

    def _run_unknown(self, op: Op, _: list[Values], step: ActiveOp) -> None:
        self.reasons.setdefault("unknown", op.detail)
        activation = step.activation
        given = [activation.registers[each.register] for each in op.routine.parameters]
        for register in activation.schedule.results:
            activation.add(register, frozenset([UNTRACED]))
        self.give_to_unknown_code(given)

    def _run_member(self, op: Op, values: list[Values], step: ActiveOp) -> Values:
        whole, index = op.detail
        places = self.places(values[0], step)
        for at in places:
            if at.root in self.allocated and not at.key:
                self.memory.use_own_block(at, whole)
        members = (self.memory.member(at, whole, index, step) for at in places)
        return _inside_their_objects(filter(None, members))

    def _run_index(self, op: Op, values: list[Values], step: ActiveOp) -> Values:
        if not values[1]:
            return NOTHING
        index, key = step.activation.schedule.constant(op.args[1]), _sole_key(values[1])
        elements = (at.element(op.detail, index, key) for at in self.places(values[0], step))
        is_of_string = op.detail.element is BYTE and "basic_string" in op.routine.entity.name
        if is_of_string and not self.program.is_users(op.routine):
            elements = (at._replace(is_text=True) for at in elements)
        return _inside_their_objects(elements)

    def _run_move(self, op: Op, values: list[Values], step: ActiveOp) -> Values:
        count = step.activation.schedule.constant(op.args[1]) or 0
        return _inside_their_objects(at.moved(op.detail, count) for at in self._bases(values, step))

    def _run_any_move(self, op: Op, values: list[Values], step: ActiveOp) -> Values:
        bases, key = self._bases(values, step), _sole_key(values[1])
        return frozenset(at.indexed(op.detail, key) for at in bases)

    def _run_any_move_back(self, op: Op, values: list[Values], step: ActiveOp) -> Values:
        bases = self._bases(values, step)
        return frozenset(at.moved_by_any(op.detail, is_backwards=True) for at in bases)

    def _bases(self, values: list[Values], step: ActiveOp) -> list[Pointee]:
        """Null plus a number is that number, and so may point anywhere."""
        is_null = step.activation.schedule.constant(step.op.args[0]) == 0
        return self.places(COMPUTED if is_null else values[0], step)

    def _run_load(self, op: Op, values: list[Values], step: ActiveOp) -> Values:
        loaded, size = op.detail.type, op.detail.type.size
        found: set[object] = set()
        for at in self.places(values[0], step):
            self.touch(self.reads, at, size, step)
            if op.detail.is_volatile and at.root.storage not in (Storage.LOCAL, Storage.BUFFER):
                self.note("varies", step, "it reads a volatile")
            if op.out in step.activation.schedule.needed:
                found |= self.load(at, size, step, is_pointer=loaded is POINTER)
        return self.memory.thinned(frozenset(found))

    def _run_store(self, op: Op, values: list[Values], step: ActiveOp) -> None:
        stored = values[1]
        if op.detail.type is not POINTER:
            stored = _as_number_in(op, stored, step)
        for at in self.places(values[0], step):
            self.stored_to[op].add(at)
            self.store(at, op.detail.type.size, stored, step)
            self.note_kept(stored, at.root, as_number=op.detail.type is not POINTER)

    def _run_call(self, op: Op, values: list[Values], step: ActiveOp) -> None:
        if op.detail is None:
            results = self.call_through(values[0], values[1:], step)
        else:
            results = self._call(op.detail, values, step)
        for register, result in zip(op.results, results, strict=False):
            is_number = op.routine.bits[register] and op.detail and not op.detail.definitions
            step.activation.add(register, result | COMPUTED if is_number else result)

    def _call(self, symbol: Symbol, arguments: Sequence[Values], step: ActiveOp) -> list[Values]:
        self.callees[step.op].add(symbol)
        if not symbol.definitions:
            return [self.call_external(symbol, arguments, step)] * len(step.op.results)
        return _joined([self.enter(each, arguments, step).results for each in symbol.definitions])

    def call_through(
        self, pointers: Values, arguments: Sequence[Values], step: ActiveOp
    ) -> list[Values]:
        if UNTRACED in pointers or Mark.BYTES in pointers:
            pointers |= self.memory.exposed_functions(step)
        results = [
            self._call(symbol, arguments, step)
            for symbol in functions_in(pointers)
            if all(len(routine.parameters) <= len(arguments) for routine in symbol.definitions)
        ]
        for at in self.places(pointers, step):
            if at == CONSTANT:  # it is a method of one of the library's exceptions
                results.append([frozenset([CONSTANT])])
            elif not (at.root.has_positions or at.root.meant):
                self._call_blindly(at, arguments, step)
                results.append([frozenset([UNTRACED])] * len(step.op.results))
        return _joined(results)

    def _call_blindly(self, at: Pointee, arguments: Sequence[Values], step: ActiveOp) -> None:
        if at != UNTRACED:
            self.note("unknown", step, "a pointer may hold any function")
        # Whether an untraced one makes the call unknown depends on whether any code is.
        self.note("calls_blindly", step, "a pointer may hold any function")
        self.touch(self.writes, at, None, step)
        self.give_to_unknown_code([*arguments, frozenset([at])])


def _sole_key(index: Values) -> ParameterKey | None:
    """Returns the parameter that an index is, if it can be nothing else."""
    only = next(iter(index)) if len(index) == 1 else None
    return only if isinstance(only, ParameterKey) else None


def _as_number_in(store: Op, values: Values, step: ActiveOp) -> Values:
    """Returns what a store of an integer leaves in memory."""
    schedule = step.activation.schedule
    if store in schedule.on_number_members:
        pointers = frozenset(v for v in values if isinstance(v, Pointee | Symbol))
        return pointers if values - pointers <= SMALL else pointers | MEMBER
    # clang loads an atomic pointer as an integer, and hands it on through a local.
    is_handed_on = (source := schedule.source(store.args[1])) and source.kind == "load"
    if is_handed_on and source and source.detail.is_atomic:
        return values
    numbers = values & (FROM_HOST | MEMBER)
    return values - numbers | COMPUTED if numbers else values


def _as_argument(values: Values, declared: object) -> Values:
    """Makes numbers alike, so that a function does not run again for each kind of them."""
    if declared is POINTER:
        return values - SMALL if Mark.SMALL in values else values
    if len(values) == 1 and isinstance(next(iter(values)), ParameterKey):
        return values
    if not values or declared is not WORD:
        return COMPUTED if values else NOTHING
    kept = frozenset(v for v in values if isinstance(v, Pointee | Symbol) or v is Mark.FROM_HOST)
    return kept if kept and values - kept <= SMALL else kept | COMPUTED


def _inside_their_objects(pointers: Iterable[Pointee]) -> Values:
    return frozenset(
        at for at in pointers if -_FARTHEST_OUTSIDE <= at.offset <= at.root.size + _FARTHEST_OUTSIDE
    )


def _joined(results: Sequence[Sequence[Values]]) -> list[Values]:
    count = max(map(len, results), default=0)
    return [NOTHING.union(*(r[i] for r in results if i < len(r))) for i in range(count)]
