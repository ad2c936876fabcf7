"""What all calls together do to the rule that different types are different memory.

State is named by its struct and member, a *slot*. That is right as long as every pointer to it has
its type. A slot that is also reached in another way is *exposed*, and all that are may overlap.
"""

from collections.abc import Iterable
from typing import NamedTuple

from callfold.suggest.source.targets import KEPT, Kind, Reach, Root, Target
from callfold.suggest.source.typetable import TypeTable, is_struct


class Cell(NamedTuple):
    """A slot of one global, or of anything else. Without a slot: all of it, or untyped memory."""

    owner: str
    slot: str


class Sharing:
    """It only grows. `version` changes whenever it does."""

    def __init__(self, types: TypeTable) -> None:
        self._types = types
        self._exposed: set[str] = set()  # slots, and globals
        self._done: set[tuple[str, bool]] = set()
        self._escaped: set[str] = set()  # globals whose address is kept somewhere
        self._foreign: set[tuple[str, str, Root]] = set()  # slot, pointer type, what it may hold
        self._around: dict[str, set[str]] = {}
        for record in types.members:
            for _, member in types.parts(record):
                self._around.setdefault(member.type, set()).add(record)
                self._around.setdefault(member.slot, set()).add(record)
        self.unseen = ""  # why some code cannot be followed
        self.has_unseen_pointers = False  # unseen code was given pointers of the host's

    @property
    def version(self) -> tuple[int, ...]:
        sizes = len(self._exposed), len(self._escaped), len(self._foreign)
        return *sizes, bool(self.unseen), self.has_unseen_pointers

    def expose_type(self, name: str, *, around: bool = False) -> None:
        """Expose a struct or a slot, and maybe every struct that it is a part of."""
        if (name, around) not in self._done:
            self._done.add((name, around))
            for each in [name, *(self._around.get(name, ()) if around else ())]:
                self._exposed.update(leaf.slot for leaf in self._types.leaves(each))
            if "." in name:
                self._exposed.add(name)

    def expose(self, target: Target, *, around: bool) -> None:
        root = target.root
        if root.kind is Kind.GLOBAL and (around or not (target.slot or is_struct(target.type))):
            self._exposed.add(root.name)
        if around and root.type:
            self.expose_type(root.type)
        elif target.slot or is_struct(target.type):
            self.expose_type(target.slot or target.type, around=around)

    def escape(self, root: Root) -> None:
        self._escaped.add(root.name)

    def is_typed(self, at: Target) -> bool:
        """Whether all that is stored there is stored by its declared type."""
        name = _name(at)
        return at.reach in (Reach.ONE, Reach.MANY) and bool(name) and name not in self._exposed

    def hold_foreign(self, at: Target, ctype: str, root: Root) -> None:
        """Note that a pointer of the host's, or a wild one, is stored."""
        slot = _name(at) if self.is_typed(at) else ""
        self._foreign.add((slot, ctype, root))

    def foreign(self, at: Target, ctype: str) -> Iterable[Root]:
        """What a pointer that is loaded from there may be, besides the enclave's own."""
        is_typed = self.is_typed(at)
        for slot, held, root in self._foreign:
            is_alike = held == ctype or "void*" in (held, ctype)
            if slot == _name(at) if is_typed else not slot and is_alike:
                yield root
        if self.has_unseen_pointers:
            yield KEPT

    def overlap(self, one: Cell, other: Cell) -> bool:
        if one.owner and other.owner:
            is_same = one.slot == other.slot or not (one.slot and other.slot)
            return one.owner == other.owner and is_same
        owner = one.owner or other.owner
        if owner and owner not in self._escaped and not self.unseen:
            return False
        if not (one.slot and other.slot):
            return bool(self.unseen) or (self._is_exposed(one) and self._is_exposed(other))
        if one.slot.partition(".")[0] == other.slot.partition(".")[0]:
            return one.slot == other.slot
        return self._is_exposed(one) and self._is_exposed(other)

    def _is_exposed(self, cell: Cell) -> bool:
        return not cell.slot or cell.slot in self._exposed


def _name(at: Target) -> str:
    return at.slot or (at.root.name if at.root.kind is Kind.GLOBAL else "")
