"""Runs one call over sets of values, in no order, until nothing more is learned.

A function is run once for each different set of arguments, so a helper that writes through its
parameter is an effect only where it is given state.
"""

from collections import defaultdict
from collections.abc import Sequence
from heapq import heappop, heappush

from callfold.edl import Layout
from callfold.suggest.source.code import RESULT, Function, Op, Symbol, Variable
from callfold.suggest.source.externals import Externals
from callfold.suggest.source.program import Program
from callfold.suggest.source.sharing import Sharing
from callfold.suggest.source.targets import (
    NOTHING,
    NULL,
    NUMBERS,
    WILD,
    Key,
    Kind,
    Reach,
    Root,
    Target,
    Values,
    targets_in,
)
from callfold.suggest.source.typetable import is_pointer

_BUDGET = 400_000  # operations for one call: a few seconds
_Context = tuple[Function, Op | None, tuple[Values, ...]]


class TooLargeError(Exception):
    pass


class Interpreter(Externals):
    def __init__(self, program: Program, layout: Layout, sharing: Sharing) -> None:
        super().__init__(program, layout, sharing)
        self.callees: dict[Op, set[Symbol]] = defaultdict(set)
        self.reached: set[Function] = set()
        self._results: dict[_Context, Values] = {}
        self._visited: set[_Context] = set()
        self._running: dict[_Context, bool] = {}  # and whether it has been called again meanwhile
        self._roots: dict[Variable, Root] = {}
        self._steps = 0

    def run(self, entries: Sequence[tuple[Function, Sequence[Values]]]) -> None:
        before = -1
        while before != self.growth:
            before, shared = self.growth, len(self.shared)
            self._visited.clear()
            for function, arguments in entries:
                self.give_to_host(self._enter(function, arguments, None), function.result)
            if shared != len(self.shared):
                self.forget()
                self._results.clear()
        for held in self.foreign:
            self.sharing.hold_foreign(*held)

    def call(self, symbol: Symbol, arguments: Sequence[Values], op: Op, caller: Function) -> Values:
        self.callees[op].add(symbol)
        result = NOTHING
        for function in symbol.definitions:
            # Blocks from a wrapper of malloc are told apart by where the wrapper is called.
            site = (self.site or op) if function.result == "void*" else None
            result |= self._enter(function, arguments, site)
        return result if symbol.definitions else self.external(symbol, arguments, op, caller)

    def _enter(self, function: Function, arguments: Sequence[Values], site: Op | None) -> Values:
        given = (*arguments, *[NUMBERS] * function.parameters)[: function.parameters]
        for extra in arguments[function.parameters :]:
            self.growth += not extra <= self.arguments
            self.arguments |= extra
        context = function, site, given
        if context in self._running:
            self._running[context] = True
        if context not in self._visited:
            self._visited.add(context)
            self._running[context], outer, self.site = False, self.site, site
            result = self._results.get(context, NOTHING) | self._body(function, given)
            self.site = outer
            self.growth += self._running.pop(context) and result != self._results.get(context)
            self._results[context] = result
        return self._results.get(context, NOTHING)

    def _body(self, function: Function, arguments: tuple[Values, ...]) -> Values:
        if function not in self.reached:
            self.reached.add(function)
            if function.polls is not None:
                self.note("spins", function.polls, "a loop waits for another thread")
            if any(block.aborts for block in function.blocks):
                self.note("aborts", function.cursor, f"{function.name} may abort")
        initial, ops, users = self.program.schedules[function]
        registers = list(initial)
        registers[RESULT + 1 : RESULT + 1 + len(arguments)] = arguments
        waiting = list(range(len(ops)))
        is_waiting = set(waiting)
        while waiting:
            index = heappop(waiting)
            is_waiting.remove(index)
            op = ops[index]
            self._steps += 1
            result = self._step(op, [registers[arg] for arg in op.args], function)
            if not result <= registers[op.out]:
                registers[op.out] |= result
                for user in users[op.out]:
                    if user not in is_waiting:
                        is_waiting.add(user)
                        heappush(waiting, user)
        if self._steps > _BUDGET:
            raise TooLargeError
        return registers[RESULT]

    def _step(self, op: Op, values: list[Values], function: Function) -> Values:
        kind, ctype = op.kind, op.type
        if kind in ("copy", "widen"):
            return values[0]
        if kind == "address":
            return frozenset([self._address(op)])
        if kind == "call":
            if op.detail is None:
                return self.call_through(values[0], values[1:], op, function)
            return self.call(op.detail, values, op, function)
        if kind == "unknown":
            self.reasons.setdefault("unknown", op.detail)
            return frozenset([WILD])
        if kind == "lose":
            self.lose(values[0])
            return NOTHING
        if kind == "forge":
            return frozenset(map(self._forged, values[0]))
        places = targets_in(values[0])
        if kind == "member":
            return frozenset(self.member(at, ctype, op.detail) for at in places)
        if kind == "offset":
            return frozenset(self.offset(at, ctype, op.detail) for at in places)
        if kind == "element":
            if not values[1]:
                return NOTHING
            index, *others = values[1]
            key = None
            if op.detail and isinstance(index, Key) and not others:
                key = Key(index.parameter, op.detail)
            return frozenset(self.element(at, ctype, key) for at in places)
        result = NOTHING if is_pointer(ctype) else NUMBERS
        for at in places:
            if kind == "load":
                result |= self.load(at, ctype, op)
                if op.detail and at.root.kind not in (Kind.LOCAL, Kind.BUFFER):
                    self.note("varies", op.cursor, "it reads a volatile")
            elif kind == "store":
                self.store(at, ctype, values[1], op)
            else:
                for source in targets_in(values[1]):
                    self.assign(at, source, ctype, op)
        return result

    def _address(self, op: Op) -> object:
        variable = op.detail
        if isinstance(variable, Symbol):
            return variable
        if variable not in self._roots:
            kind = Kind.GLOBAL if variable.is_global else Kind.LOCAL
            self._roots[variable] = Root(kind, variable.name, variable.type, variable.is_const)
        if variable in self.program.undefined:
            self.note("unknown", op.cursor, f"{variable.name} has no definition in the source")
        if variable.is_thread_local:
            self.note("thread_bound", op.cursor, f"{variable.name} is thread-local")
        at = Target(self._roots[variable], variable.type)
        if op.type != variable.type:  # two files declare it differently
            self.sharing.expose_type(op.type)
            return self.loosen(at)
        return at._replace(reach=Reach.MANY) if variable.is_array else at

    def _forged(self, value: object) -> object:
        if isinstance(value, Key):  # a handle that is an address
            return Target(self.host_root(value.parameter), key=value)
        return value if value is NULL else WILD
