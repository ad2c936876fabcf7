"""Hints that the enclave's source, or the trace, speaks against."""

from collections.abc import Iterator, Mapping

from callfold.edl import Hints, Signature
from callfold.store.answers import number
from callfold.suggest.habits import Habit
from callfold.suggest.source import ANYTHING, Derived


def against_source(
    hints: Hints, call: Signature, derived: Derived, habits: Mapping[str, Habit]
) -> Iterator[str]:
    """The analysis gives an upper bound, so what it could not follow counts for nothing here."""
    if derived.unknown:
        return
    declared = hints.effects.get(call.name)
    named = sorted(write for write in derived.writes if write.state != ANYTHING)
    if declared and not declared.writes and named:
        write = f"it writes {named[0].state} at {derived.witnesses[named[0]]}"
        yield f"the hints say that {call.name} writes nothing; {write}"
    roles = hints.pointers.get(call.name, {})
    # Filling an output in steps reads it too, and an OCall's answer is never stored.
    excused = derived.ocalls or any(role and not role.inward for role in roles.values())
    if declared and not declared.writes and derived.varies and not excused:
        yield f"the hints say that {call.name} depends on its state alone; {derived.varies}"
    said = declared.returns if declared else None
    if said is not None and derived.constant not in (None, said):
        yield f"the hints say that {call.name} returns {said}; the source says {derived.constant}"
    for name, role in roles.items():
        use = derived.pointers.get(name)
        if use and use.writes and role and not role.outward:
            yield f"the hints say that {call.name} only reads '{name}'; it may write through it"
        is_followed = use and (use.reads or use.writes)
        if is_followed and not role and _is_the_hosts(hints, call, name, habits):
            yield f"the hints say that '{name}' of {call.name} is only a name; it may be followed"


def _is_the_hosts(hints: Hints, call: Signature, name: str, habits: Mapping[str, Habit]) -> bool:
    """The enclave may follow a pointer that it gave out itself."""
    parameter = call.parameter(name)
    if not parameter or hints.handle_of(parameter) or call.name not in habits:
        return False
    issued = {0}.union(*(habit.results for habit in habits.values()))
    return any(number(made, name) not in issued for made in habits[call.name].calls)


def against_trace(hints: Hints, habits: Mapping[str, Habit]) -> Iterator[str]:
    for name, declared in hints.effects.items():
        said = declared.returns
        if said is not None and name in habits and (others := habits[name].results - {said}):
            yield f"the hints say that {name} returns {said}; the trace also has {min(others)}"
