"""One function as it runs for one set of arguments, and the queue of what must run again."""

from heapq import heappush
from typing import NamedTuple, Protocol

from callfold.suggest.source.ir.operations import Op, Routine
from callfold.suggest.source.pointers.abstract_memory import Reader, limited
from callfold.suggest.source.pointers.schedule import Schedule
from callfold.suggest.source.pointers.targets import Values

_MOST_POSITIONS = 8  # in one object that one register tells apart

# Where a block is allocated: the call, and the `context` of the activation that makes it.
AllocationSite = tuple[Op, int]
CallKey = tuple[Routine, AllocationSite | None, tuple[Values, ...] | None]


class Runnable(Protocol):
    def run(self) -> None: ...


class Runner(Protocol):
    """The analysis of one call, which the activation belongs to."""

    queue: list[Runnable]

    def run_activation(self, activation: "FunctionActivation") -> None: ...


class FunctionActivation:
    def __init__(
        self,
        runner: Runner,
        schedule: Schedule,
        key: CallKey,
        first_caller: "ActiveOp | None",
        context: int,
    ) -> None:
        """Activations of one function share their locals and blocks only if `context` is equal."""
        self.runner, self.schedule, self.key = runner, schedule, key
        self.first_caller, self.context = first_caller, context
        self.registers = list(schedule.initial)
        self.callers: dict[ActiveOp, None] = {}
        self.on_result: Reader | None = None  # the bridge, if this is the call's own function
        self.waiting = list(range(len(schedule.steps)))  # a heap of positions in the schedule
        self.is_waiting = set(self.waiting)
        self.is_queued = True
        runner.queue.append(self)

    @property
    def site(self) -> AllocationSite | None:
        """Where the wrapper of an allocator was called. It tells the wrapper's blocks apart."""
        return self.key[1]

    @property
    def results(self) -> list[Values]:
        return [self.registers[register] for register in self.schedule.results]

    def run(self) -> None:
        self.runner.run_activation(self)
        self.is_queued = False

    def add(self, register: int, values: Values) -> None:
        old = self.registers[register]
        if (new := limited(old, values, _MOST_POSITIONS)) is not old:
            self.registers[register] = new
            for position in self.schedule.users.get(register, ()):
                self.wake(position)
            if register in self.schedule.results:
                for caller in filter(None, [*self.callers, self.on_result]):
                    caller.wake()

    def wake(self, position: int) -> None:
        if position not in self.is_waiting:
            self.is_waiting.add(position)
            heappush(self.waiting, position)
            if not self.is_queued:
                self.is_queued = True
                self.runner.queue.append(self)


class ActiveOp(NamedTuple):
    """One operation of one activation."""

    activation: FunctionActivation
    position: int

    @property
    def op(self) -> Op:
        return self.activation.schedule.steps[self.position].op

    @property
    def allocation_site(self) -> AllocationSite:
        """A block that the function hands on to its caller counts as allocated there."""
        activation = self.activation
        is_handed_on = activation.site and self.op in activation.schedule.returned_calls
        return (
            activation.site if activation.site and is_handed_on else (self.op, activation.context)
        )

    @property
    def is_on_union(self) -> bool:
        return self.op in self.activation.schedule.on_unions

    def wake(self) -> None:
        self.activation.wake(self.position)
