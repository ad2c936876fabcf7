"""Describes hints as callfold understood them, in words and as JSON."""

from collections.abc import Iterator
from dataclasses import asdict

from callfold.edl import Buffer, Hints, Signature
from callfold.edl.hints.effect_hints import Effects
from callfold.edl.hints.hints import Handle
from callfold.edl.hints.ocall_hints import OCallHints
from callfold.store.trace.calls import is_synchronisation


def describe_handle(handle: Handle) -> str:
    lists = {"created": handle.create, "copied": handle.copy, "destroyed": handle.destroy}
    parts = [f"{verb} by {', '.join(calls)}" for verb, calls in lists.items() if calls]
    return f"{handle.type}: {'; '.join(parts) or 'no call creates it'}"


def describe_hints(hints: Hints, call: Signature) -> Iterator[str]:
    """Yields a phrase for each thing that the hints say of a call."""
    declared = hints.effects.get(call.name)
    if declared:
        yield from _effects(declared)
    if declared and declared.returns is not None:
        yield f"always returns {declared.returns}"
    elif call.name in hints.returning - hints.harmless:
        yield "always returns"
    if call.name in hints.harmless:
        yield "harmless for any argument"
    if call.name in hints.ocalls:
        yield from _ocall_hints(hints.ocalls[call.name])
    roles = hints.pointers.get(call.name, {})
    for value in filter(None, (call.result, *call.parameters)):
        name = "its result" if value is call.result else value.name
        if value is not call.result and value.name in roles:
            yield f"{name}: {_role(roles[value.name])}"
        if handle := hints.handle_of(value):
            yield f"{name}: {'holds handles' if value.buffer else 'a handle'} ({handle.type})"


def roleless_pointers(hints: Hints, call: Signature) -> list[str]:
    if is_synchronisation(call.name):  # The SDK's own pointers only name threads.
        return []
    return [
        p.name
        for p in call.parameters
        if p.is_unchecked and not (hints.is_identity(call.name, p) or hints.handle_of(p))
    ]


def hints_as_data(hints: Hints, call: Signature) -> dict[str, object]:
    declared = hints.effects.get(call.name)
    roles = hints.pointers.get(call.name, {})
    pieces = declared and {"reads": sorted(declared.reads), "writes": sorted(declared.writes)}
    return {
        "effects": asdict(declared) | pieces if declared and pieces else None,
        "returns": call.name in hints.returning,
        "harmless": call.name in hints.harmless,
        "ocall": asdict(hints.ocalls[call.name]) if call.name in hints.ocalls else None,
        "roles": {name: _role_name(role) for name, role in roles.items()},
        "no_role": roleless_pointers(hints, call),
    }


def _effects(declared: Effects) -> Iterator[str]:
    reads, writes = (", ".join(sorted(s)) or "nothing" for s in (declared.reads, declared.writes))
    yield f"reads {reads}; writes {writes}"
    if declared.idempotent:
        result = declared.idempotent_result
        yield "a repeat changes nothing" + ("" if result is None else f", if it returned {result}")
    if declared.blocks:
        yield "may block"
    if declared.thread_bound:
        yield "depends on its thread"


def _ocall_hints(hinted: OCallHints) -> Iterator[str]:
    if hinted.is_posted:
        yield f"may run {'after the host’s later work' if hinted.is_late else 'at the next exit'}"
    if expected := hinted.expectation:
        condition = ", if {} is {}".format(*expected.guard) if expected.guard else ""
        yield f"returns {expected.result} unless it fails{condition}"
    yield from (f"{name}: overwritten, never read" for name in hinted.overwritten)


def _role_name(role: Buffer | None) -> str:
    if not role:
        return "identity"
    if role.terminated:
        return "string"
    if role.inward and role.outward:
        return "inout"
    return "in" if role.inward else "out"


def _role(role: Buffer | None) -> str:
    if not role or role.terminated:
        return _role_name(role)
    count = f"{role.count} × " if role.is_list else ""
    return f"{_role_name(role)}, {count}{role.size} bytes"
