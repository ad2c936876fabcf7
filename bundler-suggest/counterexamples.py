"""Searches the whole of a long trace for calls that contradict a plan made from its windows.

A hint that the trace contradicts is not trusted, and that must hold wherever the evidence lies.
Simulating every call would take minutes, so the values are compared as columns, block by block.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from callfold.arrays import Ints, Mask, rows_of
from callfold.progress import Progress
from callfold.store import Function, Plan
from callfold.store.plan.caches import RESULT, Cache, Invalidator
from callfold.store.plan.file.embedded_interface import named_field
from callfold.store.plan.plan import UNKNOWN_ENCLAVE, Chain
from callfold.store.trace.call_table import NONE, CallTable
from callfold.store.trace.value_columns import Numbers, ValueColumns, hashed
from callfold.suggest.facts.call_facts import DERIVED

_BLOCK = 1 << 19  # Two answers are compared only if they are in the same block of so many calls.
_MOST_CONFIRMED = 16
_Check = Callable[["_Calls"], Mask]  # marks the calls that contradict something


@dataclass
class Counterexamples:
    rows: set[int] = field(default_factory=set)  # calls that the planner must get to see
    stale: set[str] = field(default_factory=set)  # the ECalls whose caches would have gone stale
    _searched: set[Cache] = field(default_factory=set)

    def __len__(self) -> int:
        return len(self.rows) + len(self.stale)

    def _is_new(self, rule: Cache) -> bool:
        is_new = rule not in self._searched
        self._searched.add(rule)
        return is_new

    def search(self, table: CallTable, plan: Plan, progress: Progress) -> None:
        """Adds what contradicts the parts of the plan that do not rest on the source alone."""
        doubted = [rewrite for rewrite in plan.rewrites if rewrite.basis != DERIVED]
        names = {name for rewrite in doubted for name in rewrite.calls}
        asked = {n: Cache(n, 0, "lru", by, 0) for n, by in plan.patching.getters.items()}
        caches = [c for name, c in (asked | plan.caches).items() if name in names - self.stale]
        checks = dict(_value_checks(plan, names))
        # A plan that was made again mostly has the rules of the one before.
        caches = [each for each in caches if self._is_new(replace(each, entries=0, owner=0))]
        for start in range(0, len(table), _BLOCK) if caches or checks else ():
            progress("checking the other calls", start / len(table))
            block = _Block(table, plan, start)
            for calls in [each for name in checks for each in block.calls(name)]:
                name = calls.function.name
                if name in checks and (found := checks[name](calls) & calls.succeeded).any():
                    self.rows.add(int(calls.rows[found.argmax()]))
                    del checks[name]
            for each in caches:
                if each.call not in self.stale and block.goes_stale(each):
                    self.stale.add(each.call)


def _value_checks(plan: Plan, doubted: set[str]) -> Iterator[tuple[str, _Check]]:
    def other_than(result: int) -> _Check:
        return lambda calls: ~calls.equals(RESULT, result)

    def unexpected(chain: Chain) -> _Check:
        def check(calls: _Calls) -> Mask:
            expected, guard = chain.expectation.result, chain.expectation.guard
            is_other = ~calls.equals(
                RESULT, calls.number(expected) if isinstance(expected, str) else expected
            )
            applies = calls.equals(guard[0], guard[1]) if guard else True
            return is_other & applies & (calls.number(RESULT) >= 0)

        return check

    def destroys_zero(calls: _Calls) -> Mask:
        return calls.number(calls.signature.parameters[0].name) <= 0

    for defer in plan.defers:
        for name, result in defer.results.items():
            if name in doubted and result is not None and name not in defer.ignored:
                yield name, other_than(result)
    for fold in plan.ocall_folds:
        if isinstance(fold, Chain):
            yield fold.ocalls[0], unexpected(fold)
    for destroyer in plan.patching.undo.values():
        yield destroyer, destroys_zero


class _Calls:
    """Some calls of one function. Their values are read when they are first needed."""

    def __init__(self, table: CallTable, function: Function, rows: Ints) -> None:
        assert function.signature
        self.function, self.signature, self.rows = function, function.signature, rows
        self.succeeded: Mask = table.status[rows] == 0
        self._table = table

    @cached_property
    def values(self) -> ValueColumns:
        return ValueColumns(self._table, self.rows, self.signature.size)

    def number(self, name: str) -> Numbers:
        value = named_field(self.signature, name)
        return self.values.number(value) if value else np.zeros(len(self.rows), np.int64)

    def key(self, names: tuple[str, ...]) -> Numbers:
        return hashed(len(self.rows), [self.number(name) for name in names])

    def equals(self, name: str, other: int | Numbers) -> Mask:
        """Compares the bits that the value has, since -1 and 0xffffffff may be one value."""
        value = named_field(self.signature, name)
        if isinstance(other, int):
            other = np.array(other % (1 << 64), np.uint64).view(np.int64)
        is_equal: Mask = (self.number(name) ^ other) << 64 - 8 * (value.size if value else 8) == 0
        return is_equal


class _Block:
    """The calls into the plan's enclaves that are under way during one range of rows."""

    def __init__(self, table: CallTable, plan: Plan, start: int) -> None:
        self._table, self._plan = table, plan
        self._start, self._end = start, min(start + _BLOCK, len(table))
        # A writer counts for a block if it overlaps a getter of it, so it may lie just outside.
        low, high = max(start - _BLOCK // 8, 0), min(self._end + _BLOCK // 8, len(table))
        rows = np.arange(low, high)
        inside = slice(start - low, self._end - low)
        ends = np.where(table.duration[rows] == NONE, np.iinfo(np.int64).max, table.ends(rows))
        overlaps = (ends >= table.start[start]) & (table.start[rows] <= ends[inside].max())
        self._rows, self._ends = rows[overlaps], ends[overlaps]
        # The engine empties every cache after these calls.
        is_unknown = np.array([function.is_unknown_ecall for function in table.functions])
        has_failed = table.status[self._rows] != 0
        self._emptying = self._rows[has_failed | is_unknown[table.function[self._rows]]]
        self._calls: dict[str, list[_Calls]] = {}

    def calls(self, name: str) -> list[_Calls]:
        """Returns the calls of this name, enclave by enclave."""
        if name in self._calls:
            return self._calls[name]
        table, found = self._table, self._calls.setdefault(name, [])
        for number, function in enumerate(table.functions):
            enclave = function.enclave
            is_planned = (enclave.digest or UNKNOWN_ENCLAVE) in self._plan.enclaves
            if function.name == name and function.signature and is_planned:
                rows = self._rows[table.function[self._rows] == number]
                found += [_Calls(table, function, rows)] if len(rows) else []
        return found

    def goes_stale(self, kept: Cache) -> bool:
        """Whether a question got another answer than last time, with no invalidator between."""
        for getter in self.calls(kept.call):
            first, second = self._changed_answers(getter, kept)
            for by in kept.invalidated_by:
                for writer in self.calls(by.call):
                    if len(first) and writer.function.enclave is getter.function.enclave:
                        is_left = ~self._is_explained(getter, first, second, writer, by)
                        first, second = first[is_left], second[is_left]
            is_left = ~self._overlaps(getter.rows[first], getter.rows[second], self._emptying)
            pairs = np.column_stack([first[is_left], second[is_left]])[:_MOST_CONFIRMED]
            # The columns hold hashes, so the calls themselves have the last word.
            for a, b in (self._table.at(getter.rows[pair]) for pair in pairs):
                if a.is_cacheable and a.inputs() == b.inputs() and a.outputs() != b.outputs():
                    return True
        return False

    def _changed_answers(self, getter: _Calls, kept: Cache) -> tuple[Ints, Ints]:
        """Returns the positions of each two successive calls with one question and two answers."""
        table, rows, parameters = self._table, getter.rows, getter.signature.parameters
        usable = getter.succeeded & (table.parent_id[rows] == NONE)
        usable &= (rows >= self._start) & (rows < self._end)
        usable &= ~np.isin(rows, table.parent[self._rows])
        for p in parameters:
            if p.is_unchecked and (kept.call, p.name) not in self._plan.identities:
                usable &= getter.number(p.name) == 0
        question = getter.key(tuple(p.name for p in parameters if not p.buffer))
        answer, buffers = getter.number(RESULT), getter.values.buffers
        if any(p.buffer and p.buffer.inward for p in parameters):
            question = hashed(len(rows), [question, buffers])
        else:
            answer = hashed(len(rows), [answer, buffers])
        order = rows_of(usable)
        order = order[np.argsort(question[order], kind="stable")]
        first, second = order[:-1], order[1:]
        has_changed = (question[first] == question[second]) & (answer[first] != answer[second])
        if kept.only_result is not None:
            has_changed &= getter.equals(RESULT, kept.only_result)[first]
        return first[has_changed], second[has_changed]

    def _is_explained(
        self, getter: _Calls, first: Ints, second: Ints, writer: _Calls, by: Invalidator
    ) -> Mask:
        """Marks the pairs whose first answer the writer would have dropped before the second."""
        pairs = getter.rows[first], getter.rows[second]
        drops_all = np.full(len(writer.rows), not by.narrowest.own)
        if by.bounded:
            index = writer.number(by.bounded.own)
            drops_all = (index < by.bounded.low) | (index > by.bounded.high)
        explained = self._overlaps(*pairs, writer.rows[drops_all])
        if not drops_all.all():
            keys = getter.key(by.narrowest.compared)[first], writer.key(by.narrowest.own)
            explained |= self._overlaps(*pairs, writer.rows, keys)
        return explained

    def _overlaps(
        self, first: Ints, second: Ints, writers: Ints, keys: tuple[Numbers, Numbers] | None = None
    ) -> Mask:
        """Marks the pairs of rows during which a writer ran. `keys` must be equal, if given."""
        if not (len(writers) and len(first)):
            return np.zeros(len(first), bool)
        # A time becomes a position among the block's rows, and each key gets a range of its own.
        bases = np.zeros(len(first) + len(writers), np.int64)
        if keys:
            bases = np.unique(np.concatenate(keys), return_inverse=True)[1] * (len(self._rows) + 1)
        own, of_writers = bases[: len(first)], bases[len(first) :]
        starts, ends = (of_writers + each for each in self._positions(writers))
        order = np.argsort(starts)
        last = np.searchsorted(starts[order], own + self._positions(second)[1], "right") - 1
        latest_end = np.maximum.accumulate(ends[order])[last]
        overlaps: Mask = (last >= 0) & (latest_end >= own + self._positions(first)[0])
        return overlaps

    def _positions(self, rows: Ints) -> tuple[Ints, Ints]:
        """Returns the position of each row, and that of the last row to start before it ends."""
        at, starts = np.searchsorted(self._rows, rows), self._table.start[self._rows]
        return at, np.searchsorted(starts, self._ends[at], "right") - 1
