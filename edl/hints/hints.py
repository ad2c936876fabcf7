"""Reads a hints file, checks it against the layout, and applies its pointer roles."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any

from callfold.edl.hints.effect_hints import EFFECT_KEYS, Effects, declares_result, parse_effects
from callfold.edl.hints.ocall_hints import OCALL_KEYS, OCallHints, parse_ocall_hints
from callfold.edl.hints.roles import parse_roles
from callfold.edl.marshalling.layout import Buffer, Field, Layout, Signature
from callfold.tables import TomlTable, did_you_mean

_BUILTIN = re.compile(
    r"((un)?signed ?)?(char|short|int|long)?( long)?( int)?\*?|u?int(\d+|ptr)_t\*?|wchar_t\*?|"
    r"s?size_t|void\*|bool|sgx_status_t|enum \w+"
)


@dataclass(frozen=True)
class Handle:
    """A kind of value that the enclave issues, and that may differ from run to run."""

    type: str
    create: tuple[str, ...]
    destroy: tuple[str, ...]
    # The calls of `create` that take a handle and return a new one with the same origin.
    copy: tuple[str, ...] = ()

    def taken_by(self, call: Signature) -> list[str]:
        """Returns the names of the parameters of `call` that are handles of this kind."""
        return [p.name for p in call.parameters if not p.buffer and held_type(p) == self.type]


@dataclass(frozen=True)
class Hints:
    handles: tuple[Handle, ...] = ()
    effects: dict[str, Effects] = field(default_factory=dict)
    # The TOML as the user wrote it, to be stored in a trace.
    data: dict[str, Any] = field(default_factory=dict)
    # The buffer behind each user_check pointer, by call and then by parameter. None stands for the
    # role "identity".
    pointers: dict[str, dict[str, Buffer | None]] = field(default_factory=dict)
    # The calls that cannot fault, abort, run out of memory or loop for ever, on any argument.
    harmless: frozenset[str] = frozenset()
    # The calls that return for the arguments that the program gives. Every harmless call is among
    # them.
    returning: frozenset[str] = frozenset()
    ocalls: dict[str, OCallHints] = field(default_factory=dict)

    def is_identity(self, call: str, parameter: Field) -> bool:
        """Returns whether a pointer has the role "identity": the call uses it only as a name."""
        roles = self.pointers.get(call, {})
        return parameter.name in roles and roles[parameter.name] is None

    def handle_of(self, value: Field) -> Handle | None:
        """Returns the kind of handle that a parameter or result is, or that its buffer holds."""
        ctype = held_type(value)
        return next((handle for handle in self.handles if handle.type == ctype), None)


def held_type(value: Field) -> str:
    """Returns the type of a value, or of its buffer's elements, in the form of `Handle.type`."""
    return _normalized_type(value.buffer.element if value.buffer else value.type)


def is_builtin(ctype: str) -> bool:
    """Returns whether a type is generic, like `int` or `size_t`, and so suggests no handle."""
    return bool(_BUILTIN.fullmatch(ctype))


@cache
def _normalized_type(ctype: str) -> str:
    return " ".join(ctype.split()).replace(" *", "*").removeprefix("const ")


def read_hints(path: Path, layout: Layout) -> Hints:
    return parse_hints(TomlTable.read(path), layout)


def apply_hints(layout: Layout, hints: Hints) -> Layout:
    """Returns `layout` with a buffer behind each user_check pointer whose role describes one."""

    def applied(call: Signature) -> Signature:
        buffers = hints.pointers.get(call.name, {})
        fields = (replace(p, buffer=buffers.get(p.name, p.buffer)) for p in call.parameters)
        return replace(call, parameters=tuple(fields))

    return Layout(tuple(map(applied, layout.ecalls)), tuple(map(applied, layout.ocalls)))


def parse_hints(root: TomlTable, layout: Layout) -> Hints:
    def check_calls(table: TomlTable, names: Iterable[str]) -> None:
        for name in names:
            if name not in layout.by_name:
                table.fail(f"the EDL has no call '{name}'{did_you_mean(name, layout.by_name)}")

    root.allow("handles", "calls")
    handles = []
    for name in root.table("handles").data:
        table = root.table("handles").table(name)
        lists = ("create", "destroy", "copy")
        table.allow("type", *lists)
        handle = Handle(_normalized_type(table.get("type", str)), *map(table.strings, lists))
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

    effects, pointers, ocalls, harmless, returning = {}, {}, {}, set(), set()
    calls = root.table("calls")
    check_calls(calls, calls.data)
    for name in calls.data:
        table = calls.table(name)
        table.allow(*EFFECT_KEYS, "returns", "harmless", "pointers", *OCALL_KEYS)
        if given := [key for key in OCALL_KEYS if key in table.data]:
            if layout.by_name[name] not in layout.ocalls:
                table.fail(f"'{given[0]}' is a hint for an OCall, and {name} is an ECall")
            ocalls[name] = parse_ocall_hints(table, layout.by_name[name])
        if table.get("harmless", bool, False):
            harmless.add(name)
        if name in harmless or table.data.get("returns", False) is not False:
            returning.add(name)
        if table.data.keys() & EFFECT_KEYS or declares_result(table):
            call = layout.by_name[name]
            creators = {
                parameter: layout.by_name[handle.create[0]]
                for handle in handles
                for parameter in handle.taken_by(call)
                if handle.create
            }
            effects[name] = parse_effects(table, call, creators)
        if roles := parse_roles(table.table("pointers"), layout.by_name[name]):
            pointers[name] = roles
    return Hints(
        tuple(handles),
        effects,
        root.data,
        pointers,
        frozenset(harmless),
        frozenset(returning),
        ocalls,
    )
