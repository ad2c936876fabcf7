"""Pointers that a call lets out of its sight: into state, to the host, or into numbers."""

from callfold.suggest.source.sharing import Sharing
from callfold.suggest.source.targets import (
    KEPT,
    PRIVATE,
    UNTYPED,
    WILD,
    Key,
    Kind,
    Reach,
    Root,
    Target,
    Values,
)
from callfold.suggest.source.typetable import (
    TypeTable,
    is_pointer,
    is_struct,
    is_union,
)
from callfold.suggest.source.views import Views


class Escapes(Views):
    def __init__(self, types: TypeTable, sharing: Sharing) -> None:
        super().__init__(types, sharing)
        self.kept: set[Root] = set()  # the host's pointers that are stored in state
        self.borrowed: set[Root] = set()  # the buffers that are the host's own memory
        self.lost: set[Root] = set()  # those that are turned into numbers or bytes
        self.foreign: set[tuple[Target, str, Root]] = set()  # for Sharing, once the call is done

    def lose(self, values: Values) -> None:
        """The pointers go where they cannot be followed. If they come back, they are wild."""
        for value in values:
            if isinstance(value, Target):
                if value.root.kind is Kind.HEAP:
                    self._add(self.shared, value.root)
                self.lost.add(value.root)
                if value.root.kind is not Kind.HOST:
                    self._give_away(value, around=True)

    def publish(self, values: Values, ctype: str, at: Target | None = None) -> None:
        """The pointers outlive the call: in state at `at`, or else with the host."""
        pointee = ctype[:-1]
        for value in values:
            if (
                at
                and isinstance(value, Key)
                and (not is_union(at.type) or self._may_hold_pointers(at))
            ):
                self.foreign.add((at, ctype, KEPT))
            if not isinstance(value, Target) or value.root.kind is Kind.CONSTANT:
                continue
            root = value.root
            if root.kind in PRIVATE:
                self._add(self.shared, root)
            if at and (root.kind in (Kind.HOST, Kind.WILD) or root in self.borrowed):
                self.kept.add(root)
                self.foreign.add((at, ctype, root if root is WILD.root else KEPT))
            seen = self.view(value, pointee) if is_struct(pointee) else value
            is_exact = seen.type == pointee and seen.reach in (Reach.ONE, Reach.MANY)
            is_in_row = seen.reach is Reach.ONE and seen.slot in self.types.beside_their_like
            if is_exact and is_struct(pointee) and (at is None or self.sharing.is_typed(at)):
                if root.kind is Kind.GLOBAL:
                    self.sharing.escape(root)
            else:
                self.sharing.expose_type(pointee)
                self._give_away(seen, around=not is_exact or is_in_row)

    def _give_away(self, value: Target, *, around: bool) -> None:
        if value.root.kind is Kind.GLOBAL:
            self.sharing.escape(value.root)
        if self.is_state(value.root):
            self.sharing.expose(value, around=around)
            for ctype in self.heap_types.get(value.root, ()) if around else ():
                self.sharing.expose_type(ctype)

    def _may_hold_pointers(self, union: Target) -> bool:
        is_declared = any(is_pointer(member.type) for _, member in self.types.parts(union.type))
        return is_declared or (union.root.kind in (Kind.LOCAL, Kind.HEAP))

    def _hide(self, values: Values) -> None:
        self.lose(values)
        for value in values:
            if isinstance(value, Target) and value.root.kind is Kind.HOST:
                self.foreign.add((UNTYPED, "void*", KEPT))

    def _add(self, roots: set[Root], root: Root) -> None:
        if root.kind in PRIVATE and root not in roots:
            roots.add(root)
            self.growth += 1
