"""Analyses all the calls of one side together, since each may leave pointers for the others."""

from collections.abc import Iterable, Iterator, Sequence

from callfold.edl import Field, Layout, Signature
from callfold.progress import Progress
from callfold.suggest.source.ir.ir_module import Entity
from callfold.suggest.source.ir.ir_types import POINTER
from callfold.suggest.source.ir.operations import FormalParameter, Routine, Symbol, Variable
from callfold.suggest.source.libraries.library_table import DISPATCHERS
from callfold.suggest.source.link.linked_program import LinkedProgram
from callfold.suggest.source.link.parameters import edl_parameters
from callfold.suggest.source.link.reach import reachable
from callfold.suggest.source.pointers.abstract_memory import AbstractMemory
from callfold.suggest.source.pointers.activation import Runnable
from callfold.suggest.source.pointers.call_analysis import CallAnalysis
from callfold.suggest.source.pointers.schedule import Schedules
from callfold.suggest.source.pointers.targets import (
    COMPUTED,
    FROM_HOST,
    KEPT,
    NOTHING,
    ParameterKey,
    Pointee,
    Root,
    Storage,
    Values,
)

# A call that can reach more operations than this is not worth trying: it would exceed its budget.
_MOST_OPERATIONS = 120_000
_NEARLY_ALL = 0.9


class WholeProgram:
    def __init__(
        self, program: LinkedProgram, layout: Layout, calls: Sequence[Signature], progress: Progress
    ) -> None:
        self.program, self.memory = program, AbstractMemory(self._initialize, program.is_in_union)
        self._layout, self._queue = layout, list[Runnable]()
        self._schedules = Schedules(program.is_in_union)
        self._followed: set[Entity] = set()
        self.start = self._new_analysis()
        self.analyses = {call.name: self._new_analysis() for call in calls}
        self.buffers: dict[str, dict[str, Root]] = {call.name: {} for call in calls}
        if program.is_host:  # the rest of the host is not analysed, and may set anything
            self.memory.expose_everything()
        for constructor in program.constructors:
            self.start.enter(constructor, [], None)
        for number, call in enumerate(calls):
            progress("following the calls", number / len(calls))
            self._begin(call)
            self._settle()
        while self._expose_to_unknown_code():
            self._settle()

    @property
    def unknown_calls(self) -> list[str]:
        unknown = (name for name, each in self.analyses.items() if "unknown" in each.reasons)
        return [name for name in unknown if name not in DISPATCHERS]

    def _new_analysis(self) -> CallAnalysis:
        return CallAnalysis(self.program, self.memory, self._layout, self._schedules, self._queue)

    def _initialize(self, variable: Variable) -> None:
        for routine in variable.initializers:
            self.start.enter(routine, [], None)

    def _settle(self) -> None:
        while self._queue:
            self._queue.pop().run()

    def _begin(self, call: Signature) -> None:
        analysis, symbol = self.analyses[call.name], self.program.entries[call.name]
        if call.unknown:
            analysis.reasons["unknown"] = call.unknown
        elif not symbol.definitions:
            analysis.reasons["unknown"] = self.program.why_missing(call.name)
        elif self._is_hopeless(symbol):
            analysis.give_up()
        else:
            for routine in symbol.definitions:
                entry = _Entry(analysis, call, routine, self.buffers[call.name])
                entry.wake()

    def _is_hopeless(self, entry: Symbol) -> bool:
        """Whether a call reaches too much code, or nearly all that of a call which was given up."""
        routines = set(reachable([entry]).routines)
        given_up = (each.reached.keys() for each in self.analyses.values() if each.is_too_large)
        return _size(routines) > _MOST_OPERATIONS or any(
            _size(routines & theirs) > _NEARLY_ALL * _size(theirs) for theirs in given_up
        )

    def _expose_to_unknown_code(self) -> bool:
        """Exposes every global that unknown code could name, or reach through what it can call.

        Returns whether there is anything new to follow."""
        starts_unknown = "unknown" in self.start.reasons or self.program.hidden_constructors
        if not (self.unknown_calls or starts_unknown or self.program.is_host):
            return False
        self.memory.store_blindly()
        for analysis in self.analyses.values():
            if why := analysis.reasons.get("calls_blindly"):
                analysis.reasons.setdefault("unknown", why)
        waiting = [*self._named_by_unknown_code()]
        while waiting:
            if (entity := waiting.pop()) not in self._followed:
                self._followed.add(entity)
                waiting += entity.mentions()
                named = self.program.already_resolved(entity)
                if isinstance(named, Variable):
                    self.memory.expose(frozenset([self.memory.address_of(named)]))
                elif named:
                    waiting += (routine.entity for routine in named.definitions)
        return bool(self._queue)

    def _named_by_unknown_code(self) -> Iterator[Entity]:
        entries = {f"@{name}" for name in self.analyses}
        hidden = {r.entity.module for r in self.program.routines if r.is_unknown}
        for module in self.program.modules:
            for entity in module.entities.values():
                is_exported = not (entity.is_private or entity.name in entries)
                is_shared = is_exported and not (entity.is_inline and entity.kind == "function")
                if entity.is_defined and (is_shared or module in hidden):
                    yield entity
        for each in self.memory.exposed:
            if isinstance(each, Symbol):
                yield from (routine.entity for routine in each.definitions)


class _Entry:
    """Stands for the bridge: it passes the arguments in, and what comes out to the other side."""

    def __init__(
        self, analysis: CallAnalysis, call: Signature, routine: Routine, buffers: dict[str, Root]
    ) -> None:
        self._analysis, self._call, self._routine, self._buffers = analysis, call, routine, buffers
        self._is_queued = False
        place = analysis.program.place(routine.start())
        self._fields = edl_parameters(call, routine)
        if routine.blocks[0].ending == "abort":
            analysis.reasons.setdefault("unknown", f"{place}: {call.name} always aborts")
        if self._fields is None and not routine.is_unknown:
            why = f"{place}: its parameters are not those of the EDL"
            analysis.reasons.setdefault("unknown", why)

    def wake(self) -> None:
        if not self._is_queued:
            self._is_queued = True
            self._analysis.queue.append(self)

    def run(self) -> None:
        self._is_queued = False
        memory = self._analysis.memory
        pairs = zip(self._fields or (), self._routine.parameters, strict=False)
        arguments = [self._argument(field, parameter) for field, parameter in pairs]
        activation = self._analysis.enter(self._routine, arguments, None)
        activation.on_result = self
        memory.hand_out(NOTHING.union(*activation.results))
        for root in self._buffers.values():
            memory.hand_out(memory.get(Pointee(root), None, self))

    def _argument(self, field: Field, parameter: FormalParameter) -> Values:
        memory = self._analysis.memory
        if field.buffer or parameter.is_copied or parameter.is_result:
            if field.name not in self._buffers:
                is_borrowed = bool(field.buffer and not field.buffer.copied)
                root = Root(Storage.BUFFER, field.name, is_borrowed=is_borrowed)
                self._buffers[field.name] = root
                if not parameter.is_result and (
                    not field.buffer or field.buffer.inward or is_borrowed
                ):
                    memory.fill_from_host(root)
            return frozenset([Pointee(self._buffers[field.name])])
        if field.kind == "struct":
            return memory.chosen_by_host(KEPT, self) if parameter.type is POINTER else FROM_HOST
        if parameter.type is POINTER:
            return self._analysis.host_pointer(field.name, self)
        return (
            frozenset([ParameterKey(field.name)]) if parameter.type.kind == "integer" else COMPUTED
        )


def _size(routines: Iterable[Routine]) -> int:
    return sum(len(block.ops) for routine in routines for block in routine.blocks)
