"""Pointer arithmetic and casts: where a pointer points once it is used as some type."""

from collections import defaultdict

from callfold.suggest.source.sharing import Sharing
from callfold.suggest.source.targets import (
    ARGUMENTS,
    PRIVATE,
    WILD,
    Key,
    Kind,
    Reach,
    Root,
    Target,
)
from callfold.suggest.source.typetable import (
    Member,
    TypeTable,
    is_pointer,
    is_record,
    is_struct,
    is_union,
)

_VAGUE = (Reach.INSIDE, Reach.LOOSE)
_UNSEEN = (Kind.STATE, Kind.HOST)  # a struct there may well be in an array
_BYTES = ("i1", "void")


class Views:
    """For one call. It counts in `growth` what it learns, since earlier steps must then repeat."""

    def __init__(self, types: TypeTable, sharing: Sharing) -> None:
        self.types = types
        self.sharing = sharing
        self.growth = 0
        self.heap_types: dict[Root, set[str]] = defaultdict(set)
        self.shared: set[Root] = set()  # the call's own objects whose address it gave away

    def is_state(self, root: Root) -> bool:
        return root.kind in (Kind.GLOBAL, Kind.STATE, Kind.HOST) or root in self.shared

    def view(self, at: Target, ctype: str) -> Target:
        if at.reach in _VAGUE:
            if at.reach is Reach.LOOSE and self.is_state(at.root):
                self.sharing.expose_type(ctype)
            return WILD if at == ARGUMENTS and is_record(ctype) else at
        if at.type == ctype and not at.back:
            return at
        if not at.type:
            return self._first_view(at, ctype)
        if not at.back:
            if at.root.kind in PRIVATE and is_pointer(at.type) and is_pointer(ctype):
                return at
            if inner := self._leading(at, ctype):
                return inner
        if self._lies_in(at, ctype):
            return Target(at.root, ctype)
        if at.reach is Reach.MANY and at.type == ctype == "i1":
            return at._replace(back=0)
        if at.reach is Reach.MANY and not (at.back or is_struct(at.type)):
            return at._replace(reach=Reach.INSIDE, key=None)
        return self.view(self.loosen(at), ctype)

    def loosen(self, at: Target) -> Target:
        if self.is_state(at.root):
            self.sharing.expose(at, around=True)
            for ctype in self.heap_types.get(at.root, ()):
                self.sharing.expose_type(ctype)
        return Target(at.root, reach=Reach.LOOSE)

    def member(self, at: Target, record: str, member: Member) -> Target:
        at = self.view(at, record)
        if at.reach in _VAGUE:
            return at
        if is_union(record):
            return at._replace(reach=Reach.INSIDE)
        slot = "" if is_struct(member.type) else member.slot
        return Target(
            at.root, member.type, slot, Reach.MANY if member.is_array else Reach.ONE, at.key
        )

    def element(self, at: Target, ctype: str, key: Key | None) -> Target:
        at = self.view(at, ctype)
        if at.reach in _VAGUE:
            return at
        return at._replace(key=key or (at.key if at.slot else None))

    def offset(self, at: Target, ctype: str, distance: int | str) -> Target:
        if distance == 0 or at.reach is Reach.LOOSE:
            return at
        at = at._replace(key=None)
        is_known = isinstance(distance, int)
        goes_back = distance < 0 if isinstance(distance, int) else distance == "-"
        if goes_back and ctype in _BYTES and at.type:
            if is_known and not at.back and at.reach is not Reach.INSIDE:
                return at._replace(back=-int(distance))
            if at.type != "i1" or at.reach is not Reach.MANY or at.back:
                return self.loosen(at)
        if at.reach is Reach.INSIDE:
            return at
        if not at.type:
            return self._first_view(at, "i1" if ctype == "void" else ctype)
        if at.back and at.type == "i1" and at.reach is Reach.MANY and ctype in _BYTES:
            return at
        if at.type == ctype and not at.back:
            # C forbids stepping from one member to the next, but programs do.
            is_declared = at.slot or (is_struct(ctype) and at.root.kind not in _UNSEEN)
            is_lone = is_declared and at.reach is Reach.ONE
            may_leave = is_known or at.slot in self.types.beside_their_like
            return self.loosen(at) if is_lone and may_leave else at
        seen = self.view(at, ctype)
        is_container = is_struct(seen.type) and self.types.size(seen.type) > self.types.size(
            at.type
        )
        return seen if seen.reach in _VAGUE or is_container else self.loosen(at)

    def span(self, at: Target, size: int | None) -> list[Target]:
        """What `size` bytes from there may cover. An array is trusted not to be overrun."""
        if at.reach in _VAGUE:
            return [at]
        if not at.type:
            return [self.view(at, ctype) for ctype in self.heap_types.get(at.root, ())] or [at]
        if at.back:
            return [self.view(at, "i1")] if at.type == "i1" else [self.loosen(at)]
        if size is not None and size <= self.types.size(at.type):
            return [at]
        is_overrun = at.slot and size is not None and 1 < self.types.size(at.slot) < size
        if at.reach is Reach.MANY and not is_overrun:
            return [at._replace(key=at.key if at.slot else None)]
        return [self.loosen(at)]

    def _first_view(self, at: Target, ctype: str) -> Target:
        if at.root.kind is Kind.HEAP:
            if ctype not in self.heap_types[at.root]:
                self.heap_types[at.root].add(ctype)
                self.growth += 1
            if len(self.heap_types[at.root]) > 1:
                return self.loosen(at)
            return Target(at.root, ctype, reach=Reach.MANY)
        if not is_struct(ctype):
            return at._replace(key=None)
        if self.is_state(at.root):
            self.sharing.expose_type(ctype)
        return Target(at.root, ctype, key=at.key and Key(at.key.parameter, ctype))

    def _leading(self, at: Target, ctype: str) -> Target | None:
        """A struct is also its first member. An array is not: bytes are taken to run on."""
        while is_struct(at.type) and (members := self.types.members.get(at.type)):
            at = self.member(at, at.type, members[0])
            if at.type == ctype:
                return at if at.reach is Reach.ONE else None
        return None

    def _lies_in(self, at: Target, container: str) -> bool:
        if not is_struct(container):
            return False
        wholes = self.heap_types.get(at.root) or ({at.root.type} if at.root.type else set())
        inner = (member.type for whole in wholes for _, member in self.types.parts(whole))
        if wholes and container not in wholes and container not in inner:
            return False
        return any(
            offset == at.back and (member.slot == at.slot if at.slot else member.type == at.type)
            for offset, member in self.types.parts(container)
        )
