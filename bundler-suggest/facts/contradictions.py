"""Finds the hints that the enclave's source or the trace contradicts."""

from collections.abc import Iterator, Mapping

from callfold.edl import Hints, Signature
from callfold.predict.simulated_caches import number
from callfold.suggest.facts.call_profile import CallProfile
from callfold.suggest.source import ANYTHING, Derived


def contradicted_effects(hints: Hints, call: Signature, derived: Derived) -> Iterator[str]:
    """Yields a sentence for each declared effect of `call` that the source contradicts.

    Where the analysis cannot follow the code, it assumes that anything may be written. That is no
    evidence against a hint, so only writes to named state count.
    """
    declared = hints.effects.get(call.name)
    named = sorted(write for write in derived.writes if write.state != ANYTHING)
    if declared and not declared.writes and named:
        write = f"it writes {named[0].state} at {derived.witnesses[named[0]]}"
        yield f"the hints say that {call.name} writes nothing; {write}"
    roles = hints.pointers.get(call.name, {})
    # Two things make a call seem to vary, and are no danger to a cache: it reads back an output
    # buffer that it fills in steps, or it makes an OCall, after which no answer is stored.
    is_excused = derived.ocalls or any(role and not role.inward for role in roles.values())
    varies = derived.reads_host
    if not (varies or is_excused):
        varies = derived.varies
    if declared and not declared.writes and varies:
        yield f"the hints say that {call.name} depends on its state alone; {varies}"
    hinted = declared.returns if declared else None
    constant = derived.constant
    if hinted is not None and constant is not None and not is_same_result(call, hinted, constant):
        yield f"the hints say that {call.name} returns {hinted}; the source says {constant}"


def is_same_result(call: Signature, first: int, second: int) -> bool:
    """Compares two results by their bits, since -1 and 0xffffffff may be one value."""
    size = call.result.size if call.result else 8
    return (first - second) % (1 << 8 * size) == 0


def contradicted_roles(
    hints: Hints, call: Signature, derived: Derived, profiles: Mapping[str, CallProfile]
) -> Iterator[str]:
    """Yields a sentence for each pointer of `call` whose role the source contradicts."""
    for name, role in hints.pointers.get(call.name, {}).items():
        use = derived.pointers.get(name)
        if use and use.writes and role and not role.outward:
            yield f"the hints say that {call.name} only reads '{name}'; it may write through it"
        is_followed = use and (use.reads or use.writes)
        if is_followed and not role and _is_host_pointer(hints, call, name, profiles):
            yield f"the hints say that '{name}' of {call.name} is only a name; it may be followed"


def _is_host_pointer(
    hints: Hints, call: Signature, name: str, profiles: Mapping[str, CallProfile]
) -> bool:
    """Returns whether the trace shows a value of the pointer `name` that no traced call returned.

    A pointer that the enclave gave out is a handle, which the enclave is free to follow.
    """
    parameter = call.parameter(name)
    if not parameter or hints.handle_of(parameter) or call.name not in profiles:
        return False
    return not is_issued(profiles[call.name], name, profiles)


def is_issued(profile: CallProfile, pointer: str, profiles: Mapping[str, CallProfile]) -> bool:
    """Returns whether each traced value of a pointer is null, or the result of a traced call."""
    issued = {0}.union(*(other.results for other in profiles.values()))
    return all(number(call, pointer) in issued for call in profile.calls)


def contradicted_by_trace(hints: Hints, profiles: Mapping[str, CallProfile]) -> Iterator[str]:
    """Yields a sentence for each hinted `returns = N` that a traced result contradicts."""
    for name, declared in hints.effects.items():
        hinted, profile = declared.returns, profiles.get(name)
        if hinted is None or not profile:
            continue
        others = [r for r in profile.results if not is_same_result(profile.signature, r, hinted)]
        if others:
            yield f"the hints say that {name} returns {hinted}; the trace also has {min(others)}"
