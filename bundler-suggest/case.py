"""What every suggester works from."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from callfold.analyzer import Costs
from callfold.store import Call, Plan, Rewrite
from callfold.store.prediction import Share, predict
from callfold.store.recorded import Recorded
from callfold.suggest.advice import Declined, UnfitError
from callfold.suggest.habits import Habit
from callfold.suggest.knowledge import DECLARED, DERIVED, OBSERVED, Knowledge, weakest
from callfold.suggest.pricing import time_saved

_TRUST = {
    DERIVED: "the enclave was built from the source that was analysed",
    DECLARED: "the hints are right about these calls, and about what the others write",
}


class Outcome(NamedTuple):
    shares: list[Share]  # in the order of the rewrites, whatever their ids
    stale: set[str]  # the calls that would have got a wrong answer


class Demand(NamedTuple):
    asks: list[Call]  # that a prefetch would answer
    is_partial: bool  # some place makes the trigger, and never asks


@dataclass(frozen=True)
class Case:
    recorded: Recorded
    knowledge: Knowledge
    costs: Costs
    declined: list[Declined] = field(default_factory=list)
    _outcomes: dict[object, Outcome] = field(default_factory=dict)
    demand: dict[tuple[str, str], Demand] = field(default_factory=dict)  # by trigger and getter

    @property
    def ecalls(self) -> list[Habit]:
        """Those that the program makes for itself, with their arguments recorded."""
        return [
            habit
            for habit in self.knowledge.habits.values()
            if (f := habit.function).kind == "ecall" and f.signature and not f.serves_switchless
            if f.number != f.enclave.runtime_ecall and any(c.is_root for c in habit.calls)
        ]

    def plan(self, rewrites: Iterable[Rewrite]) -> Plan:
        layout = self.knowledge.layout
        files = tuple(sorted({e.digest for e in self.recorded.trace.enclaves if e.layout} - {""}))
        return Plan(layout.digest, tuple(rewrites), layout, self.knowledge.identities, files)

    def simulate(self, rewrites: Sequence[Rewrite]) -> Outcome:
        if not rewrites:
            return Outcome([], set())
        key = self.recorded, *rewrites
        if key not in self._outcomes:
            plan = self.plan(replace(rewrite, id=n) for n, rewrite in enumerate(rewrites))
            prediction = predict(self.recorded, plan)
            stale = {call.name for call in prediction.stale}
            self._outcomes[key] = Outcome(list(prediction.shares.values()), stale)
        return self._outcomes[key]

    def time_saved(self, share: Share) -> float:
        return time_saved(share, self.knowledge.habits, self.costs)

    def own_gain(self, share: Share) -> float:
        """What decides for or against one rewrite: the other calls pass the engine anyway."""
        return self.time_saved(replace(share, passed=0))

    def decline(self, kind: str, habit: Habit, reason: str) -> None:
        self.declined.append(Declined(kind, [habit.name], habit.place, reason))

    @contextmanager
    def declining(self, kind: str, habit: Habit) -> Iterator[None]:
        try:
            yield
        except UnfitError as error:
            self.decline(kind, habit, str(error))


def common(habit: Habit, bases: Iterable[str], observed: list[str], always: list[str]) -> Any:
    """The keys that every rewrite has. `observed` is what it assumes if only the trace says so."""
    basis = weakest(bases)
    return {
        "enabled": basis != OBSERVED,
        "basis": basis,
        "assumes": (*(observed if basis == OBSERVED else [_TRUST[basis]]), *always),
        **habit.place._asdict(),
    }
