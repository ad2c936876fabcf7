"""Sets aside a role that would only keep a call out of the queue.

A call with a pointer of unknown role is deferred whenever that pointer is null. So where the
program always passes null, the plan may be better off without the role.
"""

from collections.abc import Collection, Mapping
from dataclasses import replace

from callfold.store import Call, Enclave, Trace
from callfold.store.trace.rehinting import with_hints
from callfold.suggest.source import SourceEffects


def without_idle_outputs(trace: Trace, enclave: Enclave) -> Trace:
    """Returns the trace without the roles of outputs that the program never asks for.

    A call with an output buffer is never deferred. Returns `trace` itself if it has no such role.
    """
    hints = enclave.hints
    outputs = {
        name: names
        for name, roles in hints.pointers.items()
        if (names := {p for p, role in roles.items() if role and role.outward})
        if name not in hints.effects or hints.effects[name].writes
    }
    calls = _calls_of(trace, enclave, outputs)
    idle = {name: outputs[name] for name in calls if all(map(_gives_nothing, calls[name]))}
    return _without_roles(trace, enclave, idle)


def without_idle_inputs(trace: Trace, enclave: Enclave, source: SourceEffects) -> Trace:
    """Returns the trace without the roles of null pointers that a call needs null to be safe.

    With a role, the call would be deferred for any pointer, and so might fail too late."""
    hints = enclave.hints
    inputs = {
        name: names
        for name, roles in hints.pointers.items()
        if name in source.calls and name not in hints.returning
        if (names := source.calls[name].returns_if_null & roles.keys())
    }
    idle = {
        name: inputs[name]
        for name, calls in _calls_of(trace, enclave, inputs).items()
        if not any(_passes(call, inputs[name]) for call in calls)
    }
    return _without_roles(trace, enclave, idle)


def _calls_of(trace: Trace, enclave: Enclave, names: Collection[str]) -> dict[str, list[Call]]:
    found: dict[str, list[Call]] = {}
    for call in trace.calls if names else ():
        is_own = call.function.kind == "ecall" and call.function.enclave.hints is enclave.hints
        if is_own and call.name in names:
            found.setdefault(call.name, []).append(call)
    return found


def _without_roles(trace: Trace, enclave: Enclave, idle: Mapping[str, Collection[str]]) -> Trace:
    if not idle:
        return trace
    hints = enclave.hints
    kept = {
        name: {p: role for p, role in hints.pointers[name].items() if p not in idle[name]}
        for name in idle
    }
    data = hints.data["calls"] | {
        name: hints.data["calls"][name]
        | {"pointers": {p: hints.data["calls"][name]["pointers"][p] for p in roles}}
        for name, roles in kept.items()
    }
    fewer = replace(hints, pointers=hints.pointers | kept, data=hints.data | {"calls": data})
    return with_hints(trace, enclave, fewer)


def _gives_nothing(call: Call) -> bool:
    """Returns whether the call's result is 0 or absent, and its outputs are all null roles."""
    outputs = [(p, p.buffer) for p in call.parameters if p.buffer and p.buffer.outward]
    is_asked = any(buffer.copied or p.bits(call.arguments) for p, buffer in outputs)
    return not (call.signed_result or is_asked)


def _passes(call: Call, pointers: Collection[str]) -> bool:
    """Returns whether any of those pointers is not null."""
    return any(p.bits(call.arguments) for p in call.parameters if p.name in pointers)
