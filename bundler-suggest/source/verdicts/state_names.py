"""Names the memory that the calls touch, so that a write and a read that overlap share a name.

A name is only a label. Whether two touches overlap is decided by their objects and bytes, and a
call is then said to read, besides its own names, the name of each write that overlaps a read.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from callfold.edl import Signature
from callfold.suggest.source.effects import ANYTHING, UNTYPED, Access
from callfold.suggest.source.ir.ir_types import Record
from callfold.suggest.source.pointers.accesses import Touch, Touches
from callfold.suggest.source.pointers.spans import ENDLESS, ByteSpan, overlap
from callfold.suggest.source.pointers.targets import Root, Storage
from callfold.suggest.source.pointers.whole_program import WholeProgram

_LIBRARY_RECORDS = ("std::", "__gnu_cxx::")


class _Written(NamedTuple):
    bytes: ByteSpan
    member: tuple[Record, int] | None  # for the host's memory, whose bytes are not told apart
    state: Access  # with no key
    among: object  # what its key picks from, and the key's type; None if it has no key


class StateNames:
    def __init__(self, whole: WholeProgram, calls: list[Signature]) -> None:
        self._whole = whole
        self.lasting = whole.memory.lasting_objects()
        # All the memory that the host may have chosen stands under None, since it may all be one.
        self._written: dict[Root | None, set[_Written]] = defaultdict(set)
        self._aliases: dict[object, set[tuple[Access, object]]] = {}
        self._pieces: dict[tuple[Root, ByteSpan], int] = {}
        for call in calls:
            for touch in self.of_state(call, whole.analyses[call.name].writes):
                written = _Written(
                    touch.bytes, self._host_member(touch), self._state(touch), _among(call, touch)
                )
                self._written[_class_of(touch.root)].add(written)

    def of_state(self, call: Signature, touches: Touches) -> Touches:
        """Leaves out the call's own buffers and blocks, unless a later call can reach them."""
        own = {*self._whole.analyses[call.name].allocated, *self._whole.buffers[call.name].values()}
        private = own - self.lasting.keys()
        return {touch: step for touch, step in touches.items() if touch.root not in private}

    def access(self, call: Signature, touch: Touch) -> Access:
        has_key = touch.key and _among(call, touch)
        through = touch.key.parameter if touch.key and has_key else ""
        return replace(self._state(touch), through=through)

    def overlapping_writes(self, call: Signature, read: Touch) -> Iterator[Access]:
        """A read keeps its key only against a write whose key picks from the same objects."""
        root, member, among = _class_of(read.root), self._host_member(read), _among(call, read)
        if (root, read.bytes, member) not in self._aliases:
            self._aliases[root, read.bytes, member] = {
                (written.state, written.among)
                for written in self._written.get(root, ())
                if (
                    overlap(written.bytes, read.bytes)
                    if root
                    else _may_be_one(written.member, member)
                )
            }
        for state, others in self._aliases[root, read.bytes, member]:
            # Against a write that has no key, the write's own name says so already.
            keeps_key = among and others in (among, None)
            yield replace(state, through=read.key.parameter if read.key and keeps_key else "")

    def _member(self, touch: Touch) -> tuple[Record, int] | None:
        """Returns the member of a struct that a load or a store names in the source, if any."""
        op = touch.op
        if op.kind not in ("load", "store"):
            return None
        schedule = self._whole.start.schedules[op.routine]
        source = schedule.source(op.args[0])
        while source and source.kind == "index":
            source = schedule.source(source.args[0])
        if not source or source.kind != "member":
            return None
        whole, index = source.detail
        return source.detail if op.detail.type.size <= whole.members[index].size else None

    def _host_member(self, touch: Touch) -> tuple[Record, int] | None:
        return self._member(touch) if touch.root.storage is Storage.HOST else None

    def _state(self, touch: Touch) -> Access:
        root = touch.root
        if root.storage in (Storage.WILD, Storage.UNTRACED):
            return Access(ANYTHING)
        if root.storage is Storage.GLOBAL:
            return Access(_name_in_global(root, touch.bytes))
        if (member := self._member(touch)) and (name := _name_of_member(touch, *member)):
            return Access(name)
        if owner := self.lasting.get(root):
            piece = self._pieces.setdefault((root, touch.bytes), len(self._pieces) + 1)
            return Access(f"memory behind {owner.name}", piece=piece)
        return Access(UNTYPED)


def _class_of(root: Root) -> Root | None:
    return None if root.storage is Storage.HOST or root.is_borrowed else root


def _may_be_one(one: tuple[Record, int] | None, other: tuple[Record, int] | None) -> bool:
    return not (one and other) or one[0] is not other[0] or one[1] == other[1]


def _among(call: Signature, touch: Touch) -> object:
    """Keys can be compared only if they pick from the same objects, and have the same type."""
    parameter = call.parameter(touch.key.parameter) if touch.key else None
    return (touch.key.among, parameter.kind, parameter.size) if touch.key and parameter else None


def _name_in_global(root: Root, touched: ByteSpan) -> str:
    if not (root.variable and root.variable.definitions) or touched.width == ENDLESS:
        return root.name
    entity = root.variable.definitions[0]
    member = entity.module.debug.member_of_variable(entity.debug_id, touched.offset, touched.width)
    return f"{root.name}.{member}" if member else root.name


def _name_of_member(touch: Touch, whole: Record, index: int) -> str:
    """Returns a name such as "struct flow.cookie", or "" for a library's or a nameless struct."""
    _, _, name = whole.name.partition(".")
    if not name or name.startswith(_LIBRARY_RECORDS):
        return ""
    name = name.rpartition("::")[2]
    member = touch.op.routine.entity.module.debug.member_of_record(name, whole.offsets[index])
    return f"struct {name}.{member}" if member else ""
