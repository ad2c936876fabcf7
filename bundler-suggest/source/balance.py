"""Follows a call's paths with symbolic values: do its locks cancel out, is its result constant?

A term is an int, or a tuple that says how a value was made. Equal terms are equal values.
"""

import operator
from collections import Counter
from collections.abc import Mapping
from typing import Any

from callfold.suggest.source.code import RESULT, Block, Function, Op, Symbol, Variable
from callfold.suggest.source.library import action_of
from callfold.suggest.source.typetable import is_pointer

Held = frozenset[tuple[Any, int]]
_DEEPEST = 24
_COMPARISONS = {"==": operator.eq, "!=": operator.ne}


class UnbalancedError(Exception):
    pass


def cancels_out(function: Function, callees: Mapping[Op, set[Symbol]], actions: set[str]) -> bool:
    """Whether every path that returns has undone each of the `actions` that it took."""
    try:
        return not _Frame(function, _Walk(callees, actions)).run(frozenset())
    except (UnbalancedError, RecursionError):
        return False


def constant_result(function: Function) -> int | None:
    try:
        result = _Frame(function, _Walk({}, set())).term(RESULT)
    except RecursionError:
        return None
    return result if isinstance(result, int) else None


class _Walk:
    def __init__(self, callees: Mapping[Op, set[Symbol]], actions: set[str]) -> None:
        self.callees = callees
        self.actions = actions
        self.constants: dict[Any, Any] = {}  # the value of each const variable, by its address
        self.budget = 20_000  # frames
        self._acts: dict[Function, bool] = {}

    def acts(self, function: Function) -> bool:
        """Whether it can reach one of the actions."""
        if function not in self._acts:
            seen, waiting, found = {function}, [function], False
            while waiting and not found:
                for symbol in (s for op in waiting.pop().ops for s in self.callees.get(op, ())):
                    found |= not symbol.definitions and action_of(symbol.name) in self.actions
                    waiting += [each for each in symbol.definitions if each not in seen]
                    seen.update(symbol.definitions)
            self._acts.update(dict.fromkeys([function] if found else seen, found))
        return self._acts[function]


class _Frame:
    def __init__(
        self, function: Function, walk: _Walk, arguments: Any = None, depth: int = 0
    ) -> None:
        self._function, self._walk, self._depth = function, walk, depth
        self._arguments = arguments  # gives the term of each, on demand
        self._terms: dict[int, Any] = {}
        self._frames: dict[tuple[Op, Function], _Frame] = {}
        self._sources: dict[int, list[Op]] = {}
        self._stores: dict[int, list[int]] = {}
        walk.budget -= 1
        for op in function.ops:
            self._sources.setdefault(op.out, []).append(op)
            if op.kind == "store":
                self._stores.setdefault(op.args[0], []).append(op.args[1])

    def run(self, held: Held) -> Held | None:
        """What is held when it returns. None if it never does."""
        entry = self._function.blocks[0]
        before, waiting, after = {entry: held}, [entry], None
        while waiting:
            block = waiting.pop()
            state: Held | None = before[block]
            for op in block.ops:
                if op.kind == "call" and state is not None:
                    state = self._call(op, state)
            if block.aborts or state is None:
                continue
            if block is self._function.exit:
                after = state
            for successor in self._successors(block):
                if successor not in before:
                    before[successor] = state
                    waiting.append(successor)
                elif before[successor] != state and not successor.aborts:
                    raise UnbalancedError
        return after

    def term(self, register: int) -> Any:
        if register not in self._terms:
            self._terms[register] = None  # what depends on itself is not known
            self._terms[register] = self._term(register)
        known = self._terms[register]
        return object() if known is None else known

    def _term(self, register: int) -> Any:
        sources = self._sources.get(register, [])
        if RESULT < register <= RESULT + self._function.parameters:
            return self._arguments(register - RESULT - 1) if self._arguments else object()
        terms = map(self._made_by, sources)
        first = next(terms, None)
        return first if first is not None and all(term == first for term in terms) else None

    def _made_by(self, op: Op) -> Any:
        if op.kind == "const":
            return op.detail
        if op.kind == "call":
            return self._result(op)
        if not self._walk.actions and op.kind not in ("copy", "widen"):
            return None  # only a constant is sought
        if op.kind == "address":
            variable = op.detail
            if not isinstance(variable, Variable) or variable.is_global:
                return "address", variable
            address, stores = ("address", variable, self), self._stores.get(op.out, [])
            if variable.is_const and len(stores) == 1:
                self._walk.constants[address] = self.term(stores[0])
            return address
        parts = tuple(map(self.term, op.args))
        if op.kind == "copy" or (op.kind == "widen" and parts[0] in (0, 1)):
            return parts[0]
        if op.kind == "load" and parts[0] in self._walk.constants:
            return self._walk.constants[parts[0]]
        if op.kind == "load":
            # Moving the pointer to a lock that one holds would be a bug; a counter's may well move.
            is_stable = is_pointer(op.type) and "lock" in self._walk.actions
            return ("load", *parts) if is_stable and not _is_local(parts[0]) else object()
        if op.kind == "compute" and all(part in (0, 1) for part in parts):
            if op.detail in _COMPARISONS:
                return int(_COMPARISONS[op.detail](*parts))
            if op.detail in ("!", "b1"):
                return int(bool(parts[0]) == (op.detail == "b1"))
        return op.kind, op.detail, op.type, *parts

    def _result(self, op: Op) -> Any:
        definitions = op.detail.definitions if op.detail else []
        if op.detail and not definitions:
            action = action_of(op.detail.name)
            if action == "identity":
                return self.term(op.args[0])
            if action == "lock" and "lock" in self._walk.actions:
                return 0
        if len(definitions) != 1 or self._depth > _DEEPEST or self._walk.budget < 0:
            return object()
        return self._frame(op, definitions[0]).term(RESULT)

    def _frame(self, op: Op, function: Function) -> "_Frame":
        args = op.args[op.detail is None :]

        def argument(index: int) -> Any:
            return self.term(args[index]) if index < len(args) else object()

        if (op, function) not in self._frames:
            self._frames[op, function] = _Frame(function, self._walk, argument, self._depth + 1)
        return self._frames[op, function]

    def _successors(self, block: Block) -> list[Block]:
        known = None if block.condition is None else self.term(block.condition)
        if isinstance(known, int) and block.successors:
            return [block.successors[not known]]
        return block.successors

    def _call(self, op: Op, held: Held) -> Held | None:
        outcomes: set[Held | None] = set()
        for symbol in self._walk.callees.get(op, ()):
            if not symbol.definitions:
                outcomes.add(self._act(action_of(symbol.name), op, held))
            for function in symbol.definitions:
                if not self._walk.acts(function):
                    outcomes.add(held)
                elif self._depth > _DEEPEST or self._walk.budget < 0:
                    raise UnbalancedError
                else:
                    outcomes.add(self._frame(op, function).run(held))
        if len(outcomes - {None}) > 1:
            raise UnbalancedError
        return next(iter(outcomes - {None}), None) if outcomes else held

    def _act(self, action: str, op: Op, held: Held) -> Held:
        if action not in self._walk.actions:
            return held
        amount = self.term(op.args[1]) if action == "step" else 1 if action == "lock" else -1
        if op.detail is None or not isinstance(amount, int):
            raise UnbalancedError
        counts, which = Counter(dict(held)), self.term(op.args[0])
        counts[which] += amount
        if counts[which] < 0:
            raise UnbalancedError
        return frozenset((+counts).items())


def _is_local(term: Any) -> bool:
    """Whether it is the address of a local variable, or of a part of one."""
    if not isinstance(term, tuple):
        return False
    return _is_local(term[3]) if term[0] in ("member", "element") else isinstance(term[-1], _Frame)
