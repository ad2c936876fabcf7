"""Calls of what has no body in the tree: libraries, OCalls, and functions behind pointers."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from clang.cindex import Cursor

from callfold.edl import Layout, Signature
from callfold.suggest.source.code import Function, Op, Symbol
from callfold.suggest.source.library import Model, model_of
from callfold.suggest.source.memory import Memory, Touches
from callfold.suggest.source.program import Program
from callfold.suggest.source.sharing import Sharing
from callfold.suggest.source.targets import (
    ARGUMENTS,
    CONSTANT,
    KEPT,
    NOTHING,
    NULL,
    NUMBERS,
    STATE,
    Kind,
    Reach,
    Root,
    Target,
    Values,
    is_fresh,
    targets_in,
)

_ERRNO = Target(Root(Kind.GLOBAL, "errno", "i4"), "i4")
_MOST_ARGUMENTS = 10


class Externals(Memory, ABC):
    def __init__(self, program: Program, layout: Layout, sharing: Sharing) -> None:
        super().__init__(program.types, sharing)
        self.program = program
        self.reasons: dict[str, str] = {}  # the first of each sort
        self.ocalls: set[str] = set()
        self.locks: Touches = {}  # effects only if they do not cancel out
        self.keeps_lock = False
        self.steps: Touches = {}  # likewise: atomic additions
        self.allocated: dict[Root, Op] = {}
        self.freed: dict[Root, Op] = {}
        self.site: Op | None = None
        self._layout = layout
        self._blocks: dict[Op, Root] = {}
        self._hosts: dict[str, Root] = {}

    @abstractmethod
    def call(
        self, symbol: Symbol, arguments: Sequence[Values], op: Op, caller: Function
    ) -> Values: ...

    def note(self, reason: str, where: Cursor, why: str) -> None:
        if reason not in self.reasons:
            self.reasons[reason] = f"{self.program.place(where)}: {why}"

    def host_root(self, parameter: str) -> Root:
        return self._hosts.setdefault(parameter, Root(Kind.HOST, parameter))

    def call_through(
        self, pointers: Values, arguments: Sequence[Values], op: Op, caller: Function
    ) -> Values:
        result = NOTHING
        for pointer in pointers - {NULL}:
            symbols = (
                [pointer] if isinstance(pointer, Symbol) else self._candidates(pointer, arguments)
            )
            if not symbols:
                since = f" ({self.sharing.unseen})" if self.sharing.unseen else ""
                self.note("unknown", op.cursor, f"a pointer may hold any function{since}")
            for symbol in sorted(symbols, key=lambda symbol: symbol.name):
                result |= self.call(symbol, arguments, op, caller)
        return result

    def _candidates(self, pointer: object, arguments: Sequence[Values]) -> list[Symbol]:
        if not isinstance(pointer, Target) or pointer.root is not STATE or self.sharing.unseen:
            return []
        cast = self.program.cast_functions
        types = cast if pointer.type in cast else {pointer.type}
        return [
            symbol
            for symbol in self.program.pointed_to
            if not pointer.type or symbol.type in types
            if all(function.parameters <= len(arguments) for function in symbol.definitions)
        ]

    def external(self, symbol: Symbol, given: Sequence[Values], op: Op, caller: Function) -> Values:
        if symbol.is_ocall:
            return self._ocall(self._layout.by_name[symbol.name], given, op)
        model = model_of(symbol.name)
        if model is None:
            if "unknown" not in self.reasons:
                self.note("unknown", op.cursor, self.program.why_missing(symbol.name))
            for values in given:
                self.lose(values)
            return NOTHING
        for reason in model.reasons:
            self.note(reason, op.cursor, f"it calls {symbol.name}")
        sizes = [caller.constants.get(arg) for arg in op.args] if op.detail is symbol else []
        sizes += [None] * _MOST_ARGUMENTS
        arguments = [*given, *[NOTHING] * _MOST_ARGUMENTS]
        self._use_arguments(model, arguments, sizes, op)
        result = self._act(model, arguments, sizes, op, caller)
        if model.returns is None:
            return result
        places = targets_in(arguments[model.returns])
        if model.arguments.startswith("r") and "w" not in model.arguments:  # it searches
            places = [self.offset(at, "i1", "+") for at in places]
        return frozenset(at._replace(key=None) for at in places)

    def _use_arguments(
        self, model: Model, arguments: list[Values], sizes: list[int | None], op: Op
    ) -> None:
        for index, word in enumerate(model.arguments.split()):
            if word == "...":
                self._read_strings(NOTHING.union(*arguments[index:]), op)
            size = sizes[int(word[-1])] if word[-1].isdigit() else None
            for at in self._spans(arguments[index], size) if word[0] in "rwz" else ():
                if "r" in word:
                    self.read_bytes(at, op)
                if "w" in word:
                    self.write_bytes(at, op)
                if "z" in word:
                    self.touch(self.writes, at, op)

    def _act(
        self, model: Model, arguments: list[Values], sizes: list[int | None], op: Op, f: Function
    ) -> Values:
        action, first = model.action, arguments[0]
        if action in ("free", "reallocate"):
            for at in targets_in(first):
                self.freed.setdefault(at.root, op)
                for part in self.span(at, 1) if not at.type else [at._replace(back=0)]:
                    self.touch(self.writes, part, op)
        if action in ("allocate", "reallocate", "allocate_on_stack"):
            root = self._blocks.setdefault(self.site or op, Root(Kind.HEAP))
            if action != "allocate_on_stack":
                self.allocated.setdefault(root, op)
            return frozenset([Target(root)]) | (first if action == "reallocate" else NOTHING)
        if action == "copy":
            last = len(model.arguments.split()) - 1
            self._copy(first, arguments[last - 1], sizes[last], op)
        elif action in ("lock", "unlock", "step", "signal"):
            touches = {"step": self.steps, "signal": self.writes}.get(action, self.locks)
            for at in self._spans(first, 1):
                self.touch(touches, at, op)
                if action == "step" and (f.uses[op.out] or not at.type.startswith("i")):
                    self.touch(self.reads, at, op)
                if action == "step" and at.type.endswith("*"):
                    self.write_bytes(at, op)
        elif action == "lose":
            self.lose(NOTHING.union(*arguments))
        elif action == "read_arguments":
            self._read_strings(self.arguments, op)
        elif action in ("sort", "search"):
            array = frozenset(self._spans(arguments[action == "search"], None))
            if action == "sort":
                self._copy(array, array, None, op)
            pair = [array if action == "sort" else first, array]
            self.call_through(arguments[3 + (action == "search")], pair, op, f)
        elif action == "errno":
            self.note("thread_bound", op.cursor, "errno is thread-local")
        fixed = {"errno": _ERRNO, "constant": CONSTANT, "next_argument": ARGUMENTS}
        if action in fixed:
            return frozenset([fixed[action]])
        return first if action == "identity" else NUMBERS

    def _spans(self, pointers: Values, size: int | None) -> list[Target]:
        return [part for at in targets_in(pointers) for part in self.span(at, size)]

    def _read_strings(self, values: Values, op: Op) -> None:
        for at in self._spans(frozenset(v for v in values if isinstance(v, Target)), None):
            self.read_bytes(at, op)
            if self.program.has_writing_format:
                self.write_bytes(at, op)

    def _copy(self, to: Values, source: Values, size: int | None, op: Op) -> None:
        roots = {at.root for at in targets_in(source)} - {KEPT}
        if any(root.kind in (Kind.BUFFER, Kind.HOST) for root in roots):
            self.fill_from_host(to, size)
        for there in self._spans(source, size):
            for here in self._spans(to, size):
                if is_fresh(there):
                    self.touch(self.writes, here, op)
                elif is_fresh(here) and there.type and there.reach is not Reach.INSIDE:
                    self.view(here, there.type)  # a fresh block takes the type of what it copies
                elif here.type == there.type != "" and Reach.INSIDE not in (
                    here.reach,
                    there.reach,
                ):
                    self.assign(here, there, here.type, op)
                else:
                    self.read_bytes(there, op, copies=True)
                    self.write_bytes(here, op, there)

    def _ocall(self, call: Signature, arguments: Sequence[Values], op: Op) -> Values:
        self.ocalls.add(call.name)
        self.note("varies", op.cursor, f"it makes the OCall {call.name}")
        fields = [call.result] * bool(call.result) + list(call.parameters)
        if call.unknown or len(fields) != len(arguments):
            self.note("unknown", op.cursor, f"the parameters of {call.name} are not known")
        for field, values in zip(fields, arguments, strict=False):
            if field is None or (field.kind != "pointer" and field is not call.result):
                self.lose(values)
                for at in self._spans(values, 1) if field and field.kind == "struct" else ():
                    self.read_bytes(at, op, copies=True)
                continue
            buffer = field.buffer
            if buffer and buffer.deep:
                self.note("unknown", op.cursor, f"the deep copy of {field.name} is not modelled")
            if field is not call.result and not (buffer and buffer.copied):
                self.publish(values, "void*")
            size = field.size if field is call.result else None
            if buffer and isinstance(buffer.size, int) and isinstance(buffer.count, int):
                size = None if buffer.terminated else buffer.size * buffer.count
            if not buffer or buffer.outward:
                self.fill_from_host(values, size)
            for at in self._spans(values, size):
                if field is not call.result and (not buffer or buffer.inward):
                    self.read_bytes(at, op, copies=True)
                if not buffer or buffer.outward:
                    self.write_bytes(at, op)
        if call.errno_offset is not None:
            self.touch(self.writes, _ERRNO, op)
        return NUMBERS
