"""Hints: what the user knows about an interface and its EDL cannot say."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any

from callfold.edl.effects import EFFECT_KEYS, Effects, parse_effects
from callfold.edl.layout import Buffer, Field, Layout, Signature
from callfold.edl.roles import parse_roles
from callfold.tables import Table, did_you_mean


@dataclass(frozen=True)
class Handle:
    """A kind of value that the enclave issues, and that may differ from run to run."""

    type: str
    create: tuple[str, ...]
    destroy: tuple[str, ...]
    copy: tuple[str, ...] = ()  # those of `create` whose handle has the origin of the one they take

    def taken_by(self, call: Signature) -> list[str]:
        """The parameters that are such a handle."""
        return [p.name for p in call.parameters if not p.buffer and held_type(p) == self.type]


@dataclass(frozen=True)
class Hints:
    handles: tuple[Handle, ...] = ()
    effects: dict[str, Effects] = field(default_factory=dict)
    data: dict[str, Any] = field(default_factory=dict)  # as written, for a trace to carry
    # By call, then by user_check parameter. None is the role "identity".
    pointers: dict[str, dict[str, Buffer | None]] = field(default_factory=dict)

    def is_identity(self, call: str, parameter: Field) -> bool:
        """Whether a pointer only names something, so that its value is all that the call takes."""
        roles = self.pointers.get(call, {})
        return parameter.name in roles and roles[parameter.name] is None

    def handle_of(self, value: Field) -> Handle | None:
        """The kind of handle that a parameter or result is, or that its buffer holds."""
        ctype = held_type(value)
        return next((handle for handle in self.handles if handle.type == ctype), None)


def held_type(value: Field) -> str:
    """The type of a parameter or result, or of its buffer's elements, spelled as in a Handle."""
    return _spelled(value.buffer.element if value.buffer else value.type)


@cache
def _spelled(ctype: str) -> str:
    return " ".join(ctype.split()).replace(" *", "*").removeprefix("const ")


def read_hints(path: Path, layout: Layout) -> Hints:
    return parse_hints(Table.read(path), layout)


def apply_hints(layout: Layout, hints: Hints) -> Layout:
    """`layout`, with a buffer behind each user_check pointer whose role is not identity."""

    def applied(call: Signature) -> Signature:
        buffers = hints.pointers.get(call.name, {})
        fields = (replace(p, buffer=buffers.get(p.name, p.buffer)) for p in call.parameters)
        return replace(call, parameters=tuple(fields))

    return Layout(tuple(map(applied, layout.ecalls)), tuple(map(applied, layout.ocalls)))


def parse_hints(root: Table, layout: Layout) -> Hints:
    def check_calls(table: Table, names: Iterable[str]) -> None:
        for name in names:
            if name not in layout.by_name:
                table.fail(f"the EDL has no call '{name}'{did_you_mean(name, layout.by_name)}")

    root.allow("handles", "calls")
    handles = []
    for name in root.table("handles").data:
        table = root.table("handles").table(name)
        lists = ("create", "destroy", "copy")
        table.allow("type", *lists)
        handle = Handle(_spelled(table.get("type", str)), *map(table.strings, lists))
        check_calls(table, handle.create + handle.destroy + handle.copy)
        for call in map(layout.by_name.__getitem__, handle.create):
            fields = [call.result, *call.parameters]
            types = {ctype for f in fields if f for ctype in (held_type(f), f.pointee) if ctype}
            if not call.unknown and handle.type not in types:
                table.fail(f"{call.name} does not give a {handle.type}")
        for call in map(layout.by_name.__getitem__, handle.copy):
            if call.name not in handle.create[1:]:
                table.fail(f"{call.name} is in 'copy', so it must be in 'create', and not first")
            if not call.unknown and len(handle.taken_by(call)) != 1:
                table.fail(f"{call.name} is in 'copy', so it must take just one {handle.type}")
        handles.append(handle)

    effects, pointers = {}, {}
    calls = root.table("calls")
    check_calls(calls, calls.data)
    for name in calls.data:
        table = calls.table(name)
        table.allow(*EFFECT_KEYS, "pointers")
        if table.data.keys() & EFFECT_KEYS:
            call = layout.by_name[name]
            origins = {
                parameter: layout.by_name[handle.create[0]]
                for handle in handles
                for parameter in handle.taken_by(call)
                if handle.create
            }
            effects[name] = parse_effects(table, call, origins)
        if roles := parse_roles(table.table("pointers"), layout.by_name[name]):
            pointers[name] = roles
    return Hints(tuple(handles), effects, root.data, pointers)
