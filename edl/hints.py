"""Hints: what the user knows about an interface and its EDL cannot say."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from callfold.edl.layout import Field, Layout
from callfold.tables import Table, did_you_mean


@dataclass(frozen=True)
class Handle:
    """A kind of value that the enclave issues, and that may differ from run to run."""

    type: str
    create: tuple[str, ...]
    destroy: tuple[str, ...]


@dataclass(frozen=True)
class Effects:
    """The pieces of enclave state, named freely, that a call reads and writes."""

    reads: frozenset[str]
    writes: frozenset[str]


@dataclass(frozen=True)
class Hints:
    handles: tuple[Handle, ...] = ()
    effects: dict[str, Effects] = field(default_factory=dict)
    data: dict[str, Any] = field(default_factory=dict)  # as written, for a trace to carry

    def handle_of(self, value: Field) -> Handle | None:
        """The kind of handle that a parameter or result is, or that its buffer holds."""
        ctype = value.buffer.element if value.buffer else value.type
        return next((handle for handle in self.handles if handle.type == ctype), None)


def read_hints(path: Path, layout: Layout) -> Hints:
    return parse_hints(Table.read(path), layout)


def parse_hints(root: Table, layout: Layout) -> Hints:
    def check_calls(table: Table, names: Iterable[str]) -> None:
        for name in names:
            if name not in layout.by_name:
                table.fail(f"the EDL has no call '{name}'{did_you_mean(name, layout.by_name)}")

    root.allow("handles", "calls")
    handles = []
    for name in root.table("handles").data:
        table = root.table("handles").table(name)
        table.allow("type", "create", "destroy")
        handle = Handle(table.get("type", str), table.strings("create"), table.strings("destroy"))
        check_calls(table, handle.create + handle.destroy)
        for call in map(layout.by_name.__getitem__, handle.create):
            fields = [call.result, *call.parameters]
            types = {f.buffer.element if f.buffer else f.type for f in fields if f}
            if not call.unknown and handle.type not in types:
                table.fail(f"{call.name} does not give a {handle.type}")
        handles.append(handle)

    effects = {}
    calls = root.table("calls")
    check_calls(calls, calls.data)
    for name in calls.data:
        table = calls.table(name)
        table.allow("reads", "writes")
        for key in ("reads", "writes"):
            table.get(key, list)  # leaving one out must not pass for "nothing"
        effects[name] = Effects(*(frozenset(table.strings(key)) for key in ("reads", "writes")))
    return Hints(tuple(handles), effects, root.data)
