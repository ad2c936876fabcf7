"""Follows a call's paths with symbolic values: do its locks cancel out, is its result constant?

A term is an int, or a tuple that says how a value was made. Equal terms are equal values.
"""

import operator
from collections import Counter, defaultdict
from typing import Any, NamedTuple

from callfold.suggest.source.ir.ir_types import POINTER
from callfold.suggest.source.ir.operations import BasicBlock, Op, Routine, Variable
from callfold.suggest.source.libraries.library_table import action_of
from callfold.suggest.source.link.aborts import may_throw
from callfold.suggest.source.pointers.call_analysis import CallAnalysis
from callfold.suggest.source.pointers.spans import overlap

Held = frozenset[tuple[Any, int]]  # each lock or counter, and by how much it has gone up
_DEEPEST = 24
_COMPARISONS = {"eq": operator.eq, "ne": operator.ne}
_SIGNS = {"lock": 1, "unlock": -1, "add": 1, "subtract": -1}


class UnbalancedError(Exception):
    pass


class _Exits(NamedTuple):
    returning: Held | None  # None if it never returns
    throwing: frozenset[Held]


def cancels_out(routine: Routine, analysis: CallAnalysis, actions: set[str]) -> bool:
    """Whether every path that returns has undone each of the `actions` that it took."""
    try:
        return not _Frame(routine, _Walk(analysis, actions)).run(frozenset()).returning
    except (UnbalancedError, RecursionError):
        return False


def constant_result(routine: Routine, analysis: CallAnalysis) -> int | None:
    try:
        result = _Frame(routine, _Walk(analysis, set())).result()
    except RecursionError:
        return None
    return result if isinstance(result, int) else None


class _Walk:
    def __init__(self, analysis: CallAnalysis, actions: set[str]) -> None:
        self.analysis, self.actions = analysis, actions
        self.stored: dict[Any, Any] = {}  # the value of each local that is set once, by its address
        self.budget = 20_000  # frames
        self._acts: dict[Routine, bool] = {}

    def acts(self, routine: Routine) -> bool:
        """Whether it can reach one of the actions."""
        if routine not in self._acts:
            seen, waiting, found = {routine}, [routine], False
            while waiting and not found:
                calls = waiting.pop().calls
                for symbol in (each for op in calls for each in self.analysis.callees.get(op, ())):
                    found |= not symbol.definitions and action_of(symbol.name) in self.actions
                    waiting += [each for each in symbol.definitions if each not in seen]
                    seen.update(symbol.definitions)
            self._acts.update(dict.fromkeys([routine] if found else seen, found))
        return self._acts[routine]

    def is_overwritten(self, load: Op) -> bool:
        """Whether the call itself may write what the load reads."""
        reads = [read for read in self.analysis.reads if read.op is load]
        return any(
            write.root is read.root and overlap(write.bytes, read.bytes)
            for read in reads
            for write in self.analysis.writes
        )

    def sets_once(self, store: Op) -> bool:
        """Whether it stores only to locals that nothing else writes, as a lock guard's does."""
        places = self.analysis.stored_to.get(store, ())
        return bool(places) and all(self.analysis.writers.get(at.root) == {store} for at in places)


class _Frame:
    def __init__(
        self, routine: Routine, walk: _Walk, arguments: Any = None, depth: int = 0
    ) -> None:
        self._routine, self._walk, self._depth = routine, walk, depth
        self._arguments = arguments  # gives the term of each, on demand
        self._terms: dict[int, Any] = {}
        self._frames: dict[tuple[Op, Routine], _Frame] = {}
        self._sources: dict[int, list[Op]] = defaultdict(list)
        walk.budget -= 1
        for op in routine.ops:
            for out in op.results or (op.out,):
                self._sources[out].append(op)

    def run(self, held: Held) -> _Exits:
        entry = self._routine.blocks[0]
        before, waiting = {entry: held}, [entry]
        returning, throwing = set[Held](), set[Held]()
        while waiting:
            block = waiting.pop()
            state, thrown = self._run_block(block, before[block], throwing)
            onward = [(block.handler, each) for each in thrown if block.handler]
            if state is not None:
                onward += ((successor, state) for successor in self._successors(block))
                {"return": returning, "throw": throwing}.get(block.ending, set()).add(state)
            for successor, state in onward:
                if successor not in before:
                    before[successor] = state
                    waiting.append(successor)
                elif before[successor] != state and successor.ending != "abort":
                    raise UnbalancedError
        if len(returning) > 1:
            raise UnbalancedError
        return _Exits(next(iter(returning), None), frozenset(throwing))

    def _run_block(self, block: BasicBlock, held: Held, throwing: set[Held]) -> _Exits:
        """Adds to `throwing` what is held when an exception passes by the block's handler."""
        exits = _Exits(held, frozenset())
        for op in block.ops:
            throwing |= exits.throwing
            if exits.returning is None:
                return _Exits(None, frozenset())
            if op.kind == "call":
                exits = self._call(op, exits.returning)
                continue
            exits = _Exits(exits.returning, frozenset())
            if op.kind == "store" and self._walk.sets_once(op):
                address, value = map(self.term, op.args)
                if self._walk.stored.setdefault(address, value) != value:
                    raise UnbalancedError
        if not block.handler:
            throwing |= exits.throwing
        return exits

    def result(self) -> Any:
        results = self._routine.results
        return self.term(results[0]) if len(results) == 1 else object()

    def term(self, register: int) -> Any:
        if register not in self._terms:
            self._terms[register] = None  # what depends on itself is not known
            self._terms[register] = self._term(register)
        known = self._terms[register]
        return object() if known is None else known

    def _term(self, register: int) -> Any:
        routine = self._routine
        if register in routine.constants:
            return routine.constants[register]
        if named := routine.addresses.get(register):
            is_local = isinstance(named, Variable) and not named.is_global
            return ("local", named, self) if is_local else ("global", named)
        for index, parameter in enumerate(routine.parameters):
            if parameter.register == register:
                return self._arguments(index) if self._arguments else object()
        terms = map(self._made_by, self._sources[register] if register else ())
        first = next(terms, None)
        return first if first is not None and all(term == first for term in terms) else None

    def _made_by(self, op: Op) -> Any:
        if op.kind == "call":
            return self._result_of(op)
        if op.kind == "copy":
            return self.term(op.args[0])
        is_conversion = op.kind == "compute" and op.detail.operator in ("zext", "sext", "trunc")
        if not (self._walk.actions or is_conversion):
            return None  # only a constant is sought
        parts = tuple(map(self.term, op.args))
        if op.kind == "load":
            return self._loaded(op, parts[0])
        if op.kind == "compute":
            return _computed(op, parts)
        if op.kind == "member":
            whole, index = op.detail
            return _at(parts[0], whole.offsets[index])
        if op.kind in ("index", "move"):
            size = (op.detail.element if op.kind == "index" else op.detail).size
            if isinstance(parts[1], int):
                return _at(parts[0], parts[1] * size)
            return "element", *parts, size
        return op.kind, *parts

    def _loaded(self, op: Op, address: Any) -> Any:
        if address in self._walk.stored:
            return self._walk.stored[address]
        # For another call to move the pointer to a held lock would be a bug. A counter's may move.
        is_stable = op.detail.type is POINTER and "lock" in self._walk.actions
        if not is_stable or _is_local(address) or self._walk.is_overwritten(op):
            return object()
        return "load", address

    def _result_of(self, op: Op) -> Any:
        definitions = op.detail.definitions if op.detail else []
        if op.detail and not definitions:
            action = action_of(op.detail.name)
            if action == "identity":
                return self.term(op.args[0])
            if action == "lock" and "lock" in self._walk.actions:
                return 0
        if len(definitions) != 1 or self._depth > _DEEPEST or self._walk.budget < 0:
            return object()
        return self._frame(op, definitions[0]).result()

    def _frame(self, op: Op, routine: Routine) -> "_Frame":
        args = op.args if op.detail else op.args[1:]

        def argument(index: int) -> Any:
            return self.term(args[index]) if index < len(args) else object()

        if (op, routine) not in self._frames:
            self._frames[op, routine] = _Frame(routine, self._walk, argument, self._depth + 1)
        return self._frames[op, routine]

    def _successors(self, block: BasicBlock) -> list[BasicBlock]:
        known = None if block.condition is None else self.term(block.condition)
        if isinstance(known, int) and known in (0, 1):
            return [block.successors[block.cases.index(known) if known in block.cases else -1]]
        return block.successors

    def _call(self, op: Op, held: Held) -> _Exits:
        unchanged = _Exits(held, frozenset([held] if may_throw(op) else []))
        outcomes = []
        for symbol in self._walk.analysis.callees.get(op, ()):
            if not symbol.definitions:
                outcomes.append(unchanged._replace(returning=self._act(symbol.name, op, held)))
            for routine in symbol.definitions:
                if not self._walk.acts(routine):
                    outcomes.append(unchanged)
                elif self._depth > _DEEPEST or self._walk.budget < 0:
                    raise UnbalancedError
                else:
                    outcomes.append(self._frame(op, routine).run(held))
        returning = {each.returning for each in outcomes} - {None}
        if len(returning) > 1:
            raise UnbalancedError
        throwing = frozenset(state for each in outcomes for state in each.throwing)
        return _Exits(next(iter(returning), None), throwing) if outcomes else unchanged

    def _act(self, name: str, op: Op, held: Held) -> Held:
        action = action_of(name)
        if action not in self._walk.actions:
            return held
        amount = self.term(op.args[1]) if action in ("add", "subtract") else 1
        if op.detail is None or not isinstance(amount, int):
            raise UnbalancedError
        counts, which = Counter(dict(held)), self.term(op.args[0])
        counts[which] += _SIGNS[action] * amount
        if counts[which] < 0:
            raise UnbalancedError
        return frozenset((+counts).items())


def _computed(op: Op, parts: tuple[Any, ...]) -> Any:
    """Only 0 and 1 are worked out, since they mean the same in every type."""
    name = op.detail.operator
    if parts and all(part in (0, 1) for part in parts):
        if name in _COMPARISONS:
            return int(_COMPARISONS[name](*parts))
        if name == "xor":
            return parts[0] ^ parts[1]
        if name in ("zext", "trunc") or (name == "sext" and op.detail.bits > 1):
            return parts[0]
    return object() if name == "other" else (op.detail, op.routine.bits[op.out], *parts)


def _at(address: Any, offset: int) -> Any:
    if isinstance(address, tuple) and address[0] == "plus":
        address, offset = address[1], address[2] + offset
    return ("plus", address, offset) if offset else address


def _is_local(term: Any) -> bool:
    """Whether it is the address of a local variable, or of a part of one."""
    if not isinstance(term, tuple):
        return False
    return _is_local(term[1]) if term[0] in ("plus", "element") else bool(term[0] == "local")
