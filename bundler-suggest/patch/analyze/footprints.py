"""Sums up everything that some code may do, on any path and in all that it calls.

A function's footprint is computed once. What it does through a pointer parameter is recorded as a
"parameter" region, which each call translates into the region that its argument points to.
"""

import re
from dataclasses import dataclass, field, replace

from clang.cindex import Cursor

from callfold.suggest.patch.analyze.memory_regions import (
    TEXT,
    Region,
    member_region,
    region_of,
    target_of,
)
from callfold.suggest.patch.parse.host_function import HostFunction
from callfold.suggest.patch.parse.host_program import HostProgram
from callfold.suggest.patch.parse.standard_functions import Ending, StandardFunction, never_returns
from callfold.suggest.patch.parse.syntax_tree import (
    APPENDING,
    ATOMIC_LOADS,
    MAP_LOOKUP,
    NEW_STRING,
    PRINTING,
    STRING_TYPE,
    SyntaxNode,
)

Lock = tuple[str, ...]  # a lock is known by the names in its expression: `&a->mutex` has two


@dataclass
class Footprint:
    """What some code may do. A string field is "" if it does not apply, and a dict with None for
    its values is an ordered set of phrases for messages."""

    reads: set[Region] = field(default_factory=set)
    writes: set[Region] = field(default_factory=set)
    # Maps each ECall that the code may make to the location of a call that leads there.
    ecalls: dict[str, str] = field(default_factory=dict)
    unseen: dict[str, None] = field(default_factory=dict)  # calls of code that is not known
    syncs: dict[str, None] = field(default_factory=dict)  # uses of locks, atomics and volatiles
    locks_held: list[Lock] = field(default_factory=list)  # the locks that the code takes and keeps
    # The locks that the code releases without having taken them, each with the location.
    locks_released: dict[Lock, str] = field(default_factory=dict)
    unreadable: str = ""  # why the patcher cannot understand the code
    indirect: str = ""  # the location of a call through a pointer
    long_jump: str = ""  # says where the code calls `longjmp` or its like
    prints: bool = False
    varies: bool = False  # running the code again may give another result
    allocates: bool = False  # it allocates or frees memory
    aborts: bool = False  # it may call a function that never returns
    exits: bool = False  # it may do so for a reason other than a failed `assert`
    runs_exit_handlers: bool = False
    # Why an ECall may still follow a call that never returns, such as "calls longjmp".
    ecall_after_exit: str = ""
    # The functions whose source went into this footprint.
    functions: set[HostFunction] = field(default_factory=set)
    # Recursive callees that are still being summed up, and whose effects are yet to be added.
    pending_callees: set[HostFunction] = field(default_factory=set)
    # Every lock that was taken, even if since released.
    _locks_taken: set[Lock] = field(default_factory=set)

    @property
    def is_pure(self) -> bool:
        effects = self.writes or self.ecalls or self.syncs or self.prints or self.allocates
        return not (effects or self.varies or self.unseen or self.unreadable)

    @property
    def reaches_enclave(self) -> str:
        """Why the code may lead to an ECall, or "". The phrase lacks a subject: "may call put"."""
        if self.ecalls:
            return f"may call {min(self.ecalls)}"
        if self.unseen:
            return f"has code that callfold cannot see: {next(iter(self.unseen))}"
        return "cannot be read" if self.unreadable else self.ecall_after_exit

    def add(self, other: "Footprint") -> None:
        """Adds all that other code may do, except its locks, which `add_locks` adds in order."""
        self.reads |= other.reads
        self.writes |= other.writes
        self.ecalls |= {name: at for name, at in other.ecalls.items() if name not in self.ecalls}
        self.unseen |= other.unseen
        self.syncs |= other.syncs
        self.unreadable = self.unreadable or other.unreadable
        self.indirect = self.indirect or other.indirect
        self.long_jump = self.long_jump or other.long_jump
        self.prints |= other.prints
        self.varies |= other.varies
        self.allocates |= other.allocates
        self.aborts |= other.aborts
        self.exits |= other.exits
        self.runs_exit_handlers |= other.runs_exit_handlers
        self.ecall_after_exit = self.ecall_after_exit or other.ecall_after_exit
        self.functions |= other.functions
        self.pending_callees |= other.pending_callees

    def add_locks(self, later: "Footprint") -> None:
        """Adds the locks that later code takes and releases.

        Code may release one lock on each of several paths. So releasing a lock that was ever taken
        here does not count as releasing a caller's lock."""
        for lock, where in later.locks_released.items():
            if lock in self.locks_held:
                self.locks_held.remove(lock)
            elif lock not in self._locks_taken:
                self.locks_released.setdefault(lock, where)
        self.locks_held += later.locks_held
        self._locks_taken.update(later.locks_held)


class Footprints:
    """Computes footprints, and remembers the footprint of each function."""

    def __init__(self, program: HostProgram) -> None:
        self.program = program
        self._known: dict[HostFunction, Footprint] = {}

    def of_function(self, function: HostFunction) -> Footprint:
        """Returns a function's footprint as its callers see it, without its local variables."""
        if function not in self._known:
            # A recursive call finds this placeholder, and `_complete` later adds what it lacks.
            recursion = {f"{function.name} calls itself": None}
            self._known[function] = Footprint(unseen=recursion, pending_callees={function})
            own = self.of([function.body], function)
            own.functions.add(function)
            own.reads = {region for region in own.reads if not region.is_local}
            own.writes = {region for region in own.writes if not region.is_local}
            if function.error:
                own.unreadable = f"clang cannot read {function.name}: {function.error}"
            self._known[function] = own
            if function in own.pending_callees:
                self._complete(function, own)
        return self._known[function]

    def _complete(self, function: HostFunction, own: Footprint) -> None:
        """Adds a recursive function's footprint to those of the functions that call it back."""
        own.pending_callees.remove(function)
        reads, writes = set(map(_as_any_pointee, own.reads)), set(map(_as_any_pointee, own.writes))
        seen = replace(own, reads=reads, writes=writes)
        for footprint in self._known.values():
            if function in footprint.pending_callees:
                footprint.pending_callees.remove(function)
                footprint.add(seen)

    def of(self, nodes: list[SyntaxNode], function: HostFunction) -> Footprint:
        found = Footprint()
        if function.is_parallel:
            found.unreadable = f"{function.name} uses OpenMP, which callfold cannot follow"
        if function.has_hidden_statement:
            found.unreadable = f"{function.name} has an init-statement, which clang does not show"
        for node in (each for root in nodes for each in root.walk()):
            if what := function.unknown_syntax.get(node):
                why = f"{self.where(node, function)} has {what} that callfold cannot follow"
                found.unreadable = found.unreadable or why
            elif node.changes:
                found.writes.add(region_of(node.changes, function))
            elif node.is_va_arg:
                found.writes.add(target_of(node.children[0], function))
            elif node.kind == "CALL_EXPR":
                found.add(call := self.of_call(node, function))
                found.add_locks(call)
            elif node.kind in (APPENDING, MAP_LOOKUP, NEW_STRING, PRINTING):
                found.add(_of_library(node, function))
            elif _is_access(node):
                found.reads.add(region_of(node, function))
                if node.kind == "MEMBER_REF_EXPR":
                    found.reads.add(member_region(node))
                if node.type.is_shared:
                    found.syncs[f"{self.where(node, function)} uses a volatile or atomic"] = None
            elif node.is_atomic:
                found.syncs[f"{self.where(node, function)} uses an atomic"] = None
                targets = {target_of(p, function) for p in node.children if p.type.is_address}
                found.reads |= targets
                if node.first_token not in ATOMIC_LOADS:
                    found.writes |= targets
        return found

    def of_call(self, call: SyntaxNode, function: HostFunction) -> Footprint:
        """Returns the footprint of a call itself, without that of its arguments."""
        callee, arguments, found = call.callee, call.children[1:], Footprint()
        where = self.where(call, function)
        if callee is None:
            found.unseen[f"{where} calls through a pointer"] = None
            found.indirect = where
            targets = self.program.targets(call)
        elif self.program.is_proxy(callee):
            return self._of_ecall(callee.spelling, arguments, function, where)
        elif ending := self.ending(callee, function, where):
            return ending
        elif standard := self.program.standard(callee):
            return _of_standard(standard, arguments, function, where)
        else:
            target = self.program.definition(callee, function.unit)
            targets = [target] if target else []
            # If the tree defines a function with a system function's name, that definition may be
            # for the enclave, and the host may call the system's.
            if not target or (
                self.program.is_system_function(callee) and target.unit != function.unit
            ):
                found.unseen[f"{where} calls {callee.spelling}"] = None
        for target in targets:
            found.add(own := self.of_function(target))
            found.locks_held += [
                _lock_as_passed(lock, target, arguments) for lock in own.locks_held
            ]
            found.locks_released |= {
                _lock_as_passed(k, target, arguments): where for k in own.locks_released
            }
        found.ecalls = dict.fromkeys(found.ecalls, where)
        if callee is None:
            # Such a call counts as unseen code in any case. In a large program, one of all the
            # functions that it may lead to nearly always has syntax that is not known.
            found.unreadable = ""
        # Unknown code, or code that writes through an untracked pointer, may write through any
        # pointer that it is given.
        if not targets or any(region.kind == "pointee" for region in found.writes):
            given = [n for n, argument in enumerate(arguments) if _is_writable_pointer(argument)]
            found.writes |= {Region("parameter", str(n), "", "") for n in given}
        if found.reads or found.writes:
            found.reads = {_as_passed(region, arguments, function) for region in found.reads}
            found.writes = {_as_passed(region, arguments, function) for region in found.writes}
        return found

    def ending(self, callee: Cursor, caller: HostFunction, where: str) -> Footprint | None:
        """Returns the footprint of a callee that never returns, or None if it may return."""
        if standard := self.program.standard(callee):
            return _of_ending(standard.ending, callee.spelling, where) if standard.ending else None
        target = self.program.definition(callee, caller.unit)
        if not (never_returns(callee) or (target and target.always_exits)):
            return None
        if not target:
            return Footprint(aborts=True, exits=True, ecall_after_exit=f"ends in {callee.spelling}")
        own = self.of_function(target)
        return Footprint(
            aborts=True,
            exits=True,
            long_jump=own.long_jump,
            runs_exit_handlers=own.runs_exit_handlers,
            ecall_after_exit=own.reaches_enclave,
            functions={target},
        )

    def where(self, node: SyntaxNode, function: HostFunction) -> str:
        return f"{function.path.name}:{node.lines.start}"

    def _of_ecall(
        self, name: str, arguments: list[SyntaxNode], function: HostFunction, at: str
    ) -> Footprint:
        signature, found = self.program.layout.by_name[name], Footprint(ecalls={name: at})
        outputs = [True] if signature.result else []
        outputs += [bool(p.buffer and p.buffer.outward) for p in signature.parameters]
        for argument, is_output in zip(arguments[1:], outputs, strict=False):
            if is_output and not argument.is_null:
                found.writes.add(target_of(argument, function))
        return found


def _of_ending(ending: Ending, name: str, where: str) -> Footprint:
    found = Footprint(aborts=True, exits=ending != Ending.BUG)
    found.runs_exit_handlers = ending == Ending.EXIT
    if ending == Ending.JUMP:
        found.long_jump, found.ecall_after_exit = f"{where} calls {name}", f"calls {name}"
    return found


def _of_standard(
    standard: StandardFunction, arguments: list[SyntaxNode], function: HostFunction, where: str
) -> Footprint:
    found = Footprint(prints=standard.prints, varies=standard.varies, allocates=standard.allocates)
    if standard.waits:
        found.syncs[f"{where} uses a lock"] = None
        lock = _lock_of(arguments[0])
        if standard.lock > 0:
            found.locks_held.append(lock)
        else:
            found.locks_released[lock] = where
    if standard.waits or standard.allocates:
        return found
    filled = set(standard.fills)
    if standard.format is not None and _may_have_percent_n(arguments[standard.format]):
        filled.update(range(standard.format + 1, len(arguments)))
    for n, argument in enumerate(arguments):
        if argument.type.is_address and not argument.is_null:
            found.reads.add(region := target_of(argument, function).as_bytes())
            if n in filled:
                found.writes.add(region)
    return found


def _of_library(node: SyntaxNode, function: HostFunction) -> Footprint:
    """Returns the footprint of a known call into C++'s library, without that of its operands."""
    found, operands = Footprint(prints=node.kind == PRINTING), node.children
    found.allocates = node.kind in (APPENDING, MAP_LOOKUP)
    if node.kind == APPENDING:
        elements, *operands = operands
        found.writes = {region_of(elements, function), target_of(elements, function)}
        if elements.type.pointee == STRING_TYPE:  # a short string's characters move with it
            found.writes.add(TEXT)
    for operand in operands:
        if operand.type.is_address:
            found.reads.add(target_of(operand, function).as_bytes())
        elif operand.type.alias == STRING_TYPE:
            found.reads.add(TEXT)
    return found


def _may_have_percent_n(format_: SyntaxNode) -> bool:
    """Whether a printf format may contain `%n`, which writes through an argument."""
    literal = format_.uncast
    return literal.kind != "STRING_LITERAL" or bool(re.search(r"%[\d$hljzt]*n", literal.name))


def _lock_of(pointer: SyntaxNode) -> Lock:
    return tuple(n.name for n in pointer.walk() if n.kind in ("DECL_REF_EXPR", "MEMBER_REF_EXPR"))


def _lock_as_passed(lock: Lock, callee: HostFunction, arguments: list[SyntaxNode]) -> Lock:
    """Returns the caller's name for a callee's lock, with arguments in place of parameters."""
    given = {p.name: _lock_of(a) for p, a in zip(callee.parameters, arguments, strict=False)}
    return tuple(name for own in lock for name in given.get(own, (own,)))


def _as_any_pointee(region: Region) -> Region:
    """Turns what a parameter points to into what any pointer may point to."""
    return replace(region, kind="pointee", key="") if region.kind == "parameter" else region


def _as_passed(region: Region, arguments: list[SyntaxNode], function: HostFunction) -> Region:
    """Returns a callee's region as its caller sees it: what the argument points to."""
    if region.kind != "parameter" or int(region.key) >= len(arguments):
        return region
    target = target_of(arguments[int(region.key)], function)
    return target.as_bytes() if region.alias == "any" else target


def _is_writable_pointer(argument: SyntaxNode) -> bool:
    return argument.type.is_address and not argument.type.spelling.startswith("const ")


def _is_access(node: SyntaxNode) -> bool:
    if node.kind == "DECL_REF_EXPR":
        return bool(node.variable)
    return node.cursor.referenced is not None if node.kind == "MEMBER_REF_EXPR" else node.is_object
