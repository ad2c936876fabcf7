"""All that a piece of the program may do, whichever way it goes."""

from dataclasses import dataclass, field, replace

from clang.cindex import Cursor

from callfold.suggest.patch import library
from callfold.suggest.patch.functions import Function
from callfold.suggest.patch.library import is_crash, lock_change, never_returns
from callfold.suggest.patch.nodes import Node
from callfold.suggest.patch.places import Place, member_place, place_of, target_of
from callfold.suggest.patch.program import Program
from callfold.suggest.source import cursors

_UNREADABLE = ("ASM_STMT", "INDIRECT_GOTO_STMT", "LAMBDA_EXPR", "CXX_THIS_EXPR", "CXX_THROW_EXPR",
               "CXX_NEW_EXPR", "CXX_DELETE_EXPR", "CXX_TRY_STMT", "CXX_FOR_RANGE_STMT")  # fmt: skip


@dataclass
class Footprint:
    reads: set[Place] = field(default_factory=set)
    writes: set[Place] = field(default_factory=set)
    ecalls: dict[str, str] = field(default_factory=dict)  # each with a call that leads to it
    doubts: dict[str, None] = field(default_factory=dict)  # what others could observe, in order
    releases: str = ""  # where it gives up a lock that it did not take
    unreadable: str = ""
    indirect: str = ""  # where it calls through a pointer
    prints: bool = False
    aborts: bool = False  # it may not return
    exits: bool = False  # and not only for a bug
    allocates: bool = False
    lacks: set[Function] = field(default_factory=set)  # callees that are still being summed up

    @property
    def is_pure(self) -> bool:
        effects = self.writes or self.ecalls or self.doubts or self.prints or self.allocates
        return not (effects or self.unreadable)

    def add(self, other: "Footprint") -> None:
        self.reads |= other.reads
        self.writes |= other.writes
        self.ecalls |= {name: at for name, at in other.ecalls.items() if name not in self.ecalls}
        self.doubts |= other.doubts
        self.releases = self.releases or other.releases
        self.unreadable = self.unreadable or other.unreadable
        self.indirect = self.indirect or other.indirect
        self.prints |= other.prints
        self.aborts |= other.aborts
        self.exits |= other.exits
        self.allocates |= other.allocates
        self.lacks |= other.lacks


class Footprints:
    def __init__(self, program: Program) -> None:
        self.program = program
        self._known: dict[Function, Footprint] = {}

    def of_function(self, function: Function) -> Footprint:
        """As its callers see it."""
        if function not in self._known:
            doubt = f"{function.name} calls itself"
            self._known[function] = Footprint(doubts={doubt: None}, lacks={function})
            own = self.of([function.body], function)
            own.reads = {place for place in own.reads if not place.is_local}
            own.writes = {place for place in own.writes if not place.is_local}
            if function.error:
                own.unreadable = f"clang cannot read {function.name}: {function.error}"
            self._known[function] = own
            if function in own.lacks:
                self._complete(function, own)
        return self._known[function]

    def _complete(self, function: Function, own: Footprint) -> None:
        """Adds a recursive function's footprint to those of the functions that call it back."""
        own.lacks.remove(function)
        seen = replace(
            own, reads=set(map(_as_any, own.reads)), writes=set(map(_as_any, own.writes))
        )
        for footprint in self._known.values():
            if function in footprint.lacks:
                footprint.lacks.remove(function)
                footprint.add(seen)

    def of(self, nodes: list[Node], function: Function) -> Footprint:
        found, held = Footprint(), set()
        for node in (each for root in nodes for each in root.walk()):
            if node.changes:
                found.writes.add(place_of(node.changes, function))
            elif node.is_va_arg:
                found.writes.add(target_of(node.children[0], function))
            if node.kind == "CALL_EXPR":
                found.add(self.of_call(node, function))
                change = lock_change(node.callee.spelling) if node.callee else 0
                lock = tuple(n.name for a in node.children[1:2] for n in a.walk()) if change else ()
                if change > 0:
                    held.add(lock)
                elif change and lock not in held:
                    found.releases = found.releases or self.where(node, function)
            elif _is_access(node):
                found.reads.add(place_of(node, function))
                found.reads.update([member_place(node)] if node.kind == "MEMBER_REF_EXPR" else [])
                if node.type.is_shared:
                    found.doubts[f"{self.where(node, function)} uses a volatile or atomic"] = None
            elif _is_atomic(node):
                found.doubts[f"{self.where(node, function)} may be an atomic operation"] = None
            elif node.kind in _UNREADABLE or _is_unusual_variable(node) or _has_destructor(node):
                what = f"{self.where(node, function)} is beyond what callfold can follow"
                found.unreadable = found.unreadable or what
        return found

    def of_call(self, call: Node, function: Function) -> Footprint:
        """Without the evaluation of its arguments."""
        callee, arguments, found = call.callee, call.children[1:], Footprint()
        name, where = callee.spelling if callee else "", self.where(call, function)
        if callee is None:
            if function.unit.is_cxx:
                found.unreadable = f"{where} is a call that callfold cannot follow"
            found.doubts[f"{where} calls through a pointer"] = None
            found.indirect, targets = where, self.program.targets(call)
        elif self.program.is_proxy(callee):
            return self._of_ecall(name, arguments, function, where)
        elif ending := self.ending(callee, function):
            return ending
        else:
            target = self.program.definition(callee, function.unit)
            if lock_change(name) and not (target and self.of_function(target).ecalls):
                return Footprint(doubts={f"{where} uses a lock": None})
            is_own = target and target.path.is_relative_to(self.program.tree.root)
            if not is_own and (known := self._of_library(name, arguments, function)):
                return known
            targets = [target] if target else []
            if not target:
                found.doubts[f"{where} calls {name}, whose source callfold did not read"] = None
        for target in targets:
            found.add(self.of_function(target))
        found.ecalls = dict.fromkeys(found.ecalls, where)
        # Code that writes through some pointer may have made it from any that it was given.
        if not targets or any(place.kind == "pointee" for place in found.writes):
            given = [n for n, argument in enumerate(arguments) if _is_writable_pointer(argument)]
            found.writes |= {Place("parameter", str(n), "", "") for n in given}
        if found.reads or found.writes:
            found.reads = {_as_passed(place, arguments, function) for place in found.reads}
            found.writes = {_as_passed(place, arguments, function) for place in found.writes}
        return found

    def ending(self, callee: Cursor, caller: Function) -> Footprint | None:
        """That of a function which never returns."""
        if never_returns(callee):
            return Footprint(aborts=True, exits=not is_crash(callee.spelling))
        target = self.program.definition(callee, caller.unit)
        if target and target.ends:
            return Footprint(aborts=True, exits=self.of_function(target).exits)
        return None

    def where(self, node: Node, function: Function) -> str:
        return f"{function.path.name}:{node.lines.start}"

    def _of_ecall(self, name: str, arguments: list[Node], function: Function, at: str) -> Footprint:
        signature, found = self.program.layout.by_name[name], Footprint(ecalls={name: at})
        outputs = [True] * bool(signature.result)
        outputs += [bool(p.buffer and p.buffer.outward) for p in signature.parameters]
        for argument, is_output in zip(arguments[1:], outputs, strict=False):
            if is_output and not argument.is_null:
                found.writes.add(target_of(argument, function))
        return found

    def _of_library(self, name: str, arguments: list[Node], function: Function) -> Footprint | None:
        fills, prints = bool(library.FILLS.fullmatch(name)), bool(library.PRINTS.fullmatch(name))
        allocates = name in library.ALLOCATES
        if not (fills or prints or allocates or library.READS.fullmatch(name)):
            return None
        pointers = [a for a in arguments if a.type.is_address and not allocates]
        given = [target_of(pointer, function).as_bytes() for pointer in pointers]
        return Footprint(set(given), set(given[:fills]), prints=prints, allocates=allocates)


def _as_any(place: Place) -> Place:
    return replace(place, kind="pointee", key="") if place.kind == "parameter" else place


def _as_passed(place: Place, arguments: list[Node], function: Function) -> Place:
    if place.kind != "parameter" or int(place.key) >= len(arguments):
        return place
    target = target_of(arguments[int(place.key)], function)
    return target.as_bytes() if place.alias == "any" else target


def _is_writable_pointer(argument: Node) -> bool:
    return argument.type.is_address and not argument.type.spelling.startswith("const ")


def _is_access(node: Node) -> bool:
    if node.kind == "DECL_REF_EXPR":
        return bool(node.variable)
    is_dereference = node.kind == "UNARY_OPERATOR" and node.operator == "*"
    is_member = node.kind == "MEMBER_REF_EXPR" and node.cursor.referenced is not None
    return is_dereference or is_member or node.kind == "ARRAY_SUBSCRIPT_EXPR"


def _is_atomic(node: Node) -> bool:
    """libclang has no name for these, but they alone take a pointer and more."""
    parts = node.children if node.kind == "UNEXPOSED_EXPR" else []
    return len(parts) > 1 and (parts[0].bare.variable or parts[0]).type.kind == "pointer"


def _is_unusual_variable(node: Node) -> bool:
    """A reference is an alias that no pointer shows, and a cleanup a call that no code does."""
    if node.kind not in ("VAR_DECL", "DECL_REF_EXPR") or not node.variable:
        return False
    cursor = node.variable.cursor
    return cursor.type.spelling.endswith("&") or "cleanup" in cursors.attributes(cursor)


def _has_destructor(node: Node) -> bool:
    if node.kind not in ("VAR_DECL", "CXX_FUNCTIONAL_CAST_EXPR") or node.type.is_scalar:
        return False
    return not node.cursor.type.get_canonical().is_pod()
