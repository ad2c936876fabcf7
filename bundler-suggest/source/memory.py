"""One call's loads and stores. Its own objects are followed exactly, and state by type."""

from collections import defaultdict

from callfold.suggest.source.code import Op
from callfold.suggest.source.escapes import Escapes
from callfold.suggest.source.sharing import Cell, Sharing
from callfold.suggest.source.targets import (
    CONSTANT,
    KEPT,
    NOTHING,
    NUMBERS,
    PRIVATE,
    STATE,
    UNTYPED,
    WILD,
    Key,
    Kind,
    Reach,
    Root,
    Target,
    Values,
    is_fresh,
    is_number,
    targets_in,
)
from callfold.suggest.source.typetable import (
    TypeTable,
    is_function,
    is_pointer,
    is_record,
    is_struct,
    is_union,
)

Touches = dict[tuple[Root, Cell, Key | None], Op]


class Memory(Escapes):
    def __init__(self, types: TypeTable, sharing: Sharing) -> None:
        super().__init__(types, sharing)
        self.reads: Touches = {}
        self.writes: Touches = {}
        self.arguments: Values = NOTHING  # all that were passed after a `...`
        self._contents: dict[Root, dict[str, Values]] = defaultdict(dict)
        self._loaded: set[tuple[Root, str]] = set()
        self._blurred: set[Root] = set()  # written without regard to their types

    def forget(self) -> None:
        """Drop what was concluded while an object passed for private that is shared."""
        for facts in (self.reads, self.writes, self.foreign, self._contents):
            facts.clear()

    def touch(self, touches: Touches, at: Target, op: Op) -> None:
        root = at.root
        if root.kind is Kind.CONSTANT or (root.is_const and touches is self.reads):
            return
        if not (self.is_state(root) or root.kind in (Kind.WILD, Kind.BUFFER)):
            return
        owner = root.name if root.kind is Kind.GLOBAL else ""
        key = at.key if at.key and at.key.among else None
        slots = [leaf.slot for leaf in self.types.leaves(at.type)] if not at.slot else []
        for slot in slots or [at.slot]:
            touches.setdefault((root, Cell(owner, slot), key), op)

    def load(self, at: Target, ctype: str, op: Op) -> Values:
        at = self.view(at, ctype)
        self.touch(self.reads, at, op)
        if at.root.kind is Kind.ARGUMENTS:
            if not is_pointer(ctype):
                self.lose(self.arguments)
            return self.arguments if is_pointer(ctype) else NUMBERS
        if is_pointer(ctype):
            found = self._pointers(at, ctype)
            return frozenset(WILD if is_number(value) else value for value in found)
        if at.reach is Reach.LOOSE or is_union(at.type):
            self._leak(at)
        return NUMBERS

    def store(self, at: Target, ctype: str, values: Values, op: Op) -> None:
        at = self.view(at, ctype)
        self.touch(self.writes, at, op)
        if at.reach is Reach.LOOSE:
            self._add(self._blurred, at.root)
        if is_pointer(ctype):
            self._put(at, ctype, values)
        elif is_union(at.type):
            self._put(at, "void*", values if ctype == "i8" else NUMBERS)

    def assign(self, to: Target, source: Target, ctype: str, op: Op) -> None:
        to, source = self.view(to, ctype), self.view(source, ctype)
        self.touch(self.reads, source, op)
        self.touch(self.writes, to, op)
        if to.reach is Reach.LOOSE:
            self._add(self._blurred, to.root)
        if source.reach is Reach.LOOSE:
            self._leak(source)
        if source.reach is Reach.INSIDE and is_union(to.type):
            self._put(to, "void*", NUMBERS)
        for (here, leaf), (there, _) in zip(
            self._pointer_slots(to, ctype), self._pointer_slots(source, ctype), strict=True
        ):
            if not is_union(there.type) or self._may_hold_pointers(there):
                self._put(here, leaf, self._pointers(there, leaf))
            else:
                self._put(here, leaf, NUMBERS)

    def read_bytes(self, at: Target, op: Op, *, copies: bool = False) -> None:
        self.touch(self.reads, at, op)
        if copies:
            self._leak(at)

    def write_bytes(self, at: Target, op: Op, source: Target = WILD) -> None:
        """Pointers that are overwritten so may point anywhere, unless the bytes are state."""
        at = self.view(at, "i1") if is_fresh(at) else at
        self.touch(self.writes, at, op)
        if at.reach is Reach.LOOSE:
            self._add(self._blurred, at.root)
        elif at.reach is not Reach.INSIDE or is_union(at.type):
            for slot, ctype in self._pointer_slots(at, at.type):
                if source.root.kind in (Kind.STATE, Kind.GLOBAL):
                    self._put(slot, ctype, self._pointers(UNTYPED, ctype))
                else:
                    self._put(slot, ctype, NUMBERS if is_union(slot.type) else frozenset([WILD]))

    def fill_from_host(self, pointers: Values, size: int | None) -> None:
        """A struct that is filled without regard to its type gets the host's pointers as well."""
        for at in targets_in(pointers):
            if any(part.reach is Reach.LOOSE for part in self.span(at, size)):
                wholes = [at.type] if at.type else self.heap_types.get(at.root, ())
                for whole in list(filter(is_struct, wholes)):
                    for slot, ctype in self._pointer_slots(at, whole):
                        if not is_union(slot.type):
                            self._put(slot, ctype, frozenset([Target(KEPT)]))

    def give_to_host(self, values: Values, ctype: str) -> None:
        if is_pointer(ctype):
            self.publish(values, ctype)
        for at in targets_in(values) if is_record(ctype) else ():
            for slot, leaf in self._pointer_slots(at, ctype):
                self.publish(self._pointers(slot, leaf), leaf)

    def _pointer_slots(self, at: Target, ctype: str) -> list[tuple[Target, str]]:
        """With the type of each. A union is one slot, which holds numbers too."""
        is_vague = at.reach in (Reach.INSIDE, Reach.LOOSE)
        leaves = [(leaf.type, leaf.slot) for leaf in self.types.leaves(ctype)] or [(ctype, at.slot)]
        return [
            (
                at if is_vague else Target(at.root, leaf, slot, _reach_of(leaf)),
                "void*" if is_union(leaf) else leaf,
            )
            for leaf, slot in leaves
            if is_pointer(leaf) or is_union(leaf)
        ]

    def _pointers(self, at: Target, ctype: str) -> Values:
        root, pointee = at.root, ctype[:-1]
        if root.kind in (Kind.WILD, Kind.CONSTANT):
            return frozenset([WILD if root.kind is Kind.WILD else CONSTANT])
        found: set[object] = set()
        typed = pointee if is_struct(pointee) or is_function(pointee) else ""
        if root.kind in PRIVATE:
            self._loaded.add((root, at.slot))
            found |= self._contents[root].get(at.slot, NOTHING)
            if (_is_bytes(at) or root in self._blurred) and root not in self.shared:
                found.add(WILD)
        if root.kind in (Kind.BUFFER, Kind.HOST):
            found.add(Target(KEPT if root.kind is Kind.BUFFER else root, typed))
        if self.is_state(root):
            found.add(Target(STATE, typed) if self.sharing.is_typed(at) else UNTYPED)
            for other in self.sharing.foreign(at, ctype):
                found.add(WILD if other is WILD.root else Target(other, typed))
        return frozenset(found)

    def _put(self, at: Target, ctype: str, values: Values) -> None:
        root = at.root
        if self.is_state(root) or root.kind is Kind.WILD:
            self.publish(values, ctype, at)
        elif root.kind is Kind.BUFFER:
            self.publish(values, ctype)
        if root.kind in PRIVATE and _is_bytes(at):
            self._hide(values)
        elif root.kind in PRIVATE:
            old = self._contents[root].get(at.slot, NOTHING)
            if not values <= old:
                self._contents[root][at.slot] = old | values
                self.growth += (root, at.slot) in self._loaded

    def _leak(self, at: Target) -> None:
        """Its bytes are copied to somewhere, and with them any pointers."""
        if at.reach is Reach.LOOSE:
            self._loaded.update((at.root, slot) for slot in self._slots_of(at.root))
            for values in list(self._contents.get(at.root, {}).values()):
                self._hide(values)
        elif not _is_bytes(at):
            for slot, ctype in self._pointer_slots(at, at.type):
                if not is_union(slot.type):
                    self._hide(self._pointers(slot, ctype))
                elif slot.root.kind in PRIVATE:
                    self._loaded.add((slot.root, slot.slot))
                    self._hide(self._contents[slot.root].get(slot.slot, NOTHING))

    def _slots_of(self, root: Root) -> list[str]:
        wholes = self.heap_types.get(root) or [root.type]
        return ["", *(leaf.slot for whole in wholes for leaf in self.types.leaves(whole))]


def _is_bytes(at: Target) -> bool:
    """Whether it is used as what it was not declared to be."""
    return at.reach is Reach.LOOSE or (at.reach is Reach.INSIDE and not is_union(at.type))


def _reach_of(ctype: str) -> Reach:
    return Reach.INSIDE if is_union(ctype) else Reach.ONE
