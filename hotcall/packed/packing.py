"""Packs a plan into the array of 64-bit words that packed.h describes.

The array holds the interface, the engine's rules and the prefetches. Of a bundle it holds only the
caches and undo calls that its graph needs, and not the graph itself.
"""

import struct
from collections.abc import Iterator, Sequence

from callfold.edl import Buffer, Field, Layout, Signature
from callfold.edl.marshalling.layout import WORD_MASK
from callfold.errors import CallfoldError
from callfold.hotcall import ENTRY_ECALL
from callfold.hotcall.packed.codes import OPAQUE, Kind, buffer_role, constant_size, type_code
from callfold.hotcall.packed.ocall_rows import describe_ocalls, ocall_row
from callfold.store import Plan, Prefetch
from callfold.store.plan.bundle_rules import with_graphs
from callfold.store.plan.caches import RESULT, TESTS, Getter, Guard, Operand
from callfold.store.plan.engine_rules import (
    MAX_WATCHED,
    Rule,
    Watch,
    rule_groups,
    watch_for,
    watches,
)
from callfold.store.trace.calls import SWITCHLESS_ECALLS, fits_runtime

# These constants must match hotcall_engine.h.
_RULE_WORDS = 7
_POLICIES = ("fifo", "lru")
# These constants must match packed.c.
_CONSTANT, _WORD, _ELEMENT, _ANSWER, _LATEST, _LATEST_SIZE, _OUTPUT = range(7)
_NO_WATCH, _MAX_GETTERS, _MAX_OUTPUT = MAX_WATCHED, 32, 1 << 20

# A row becomes one C struct. An item that is a list becomes a `packed_span`: the list's rows are
# written later, and the struct holds their offset and their number.
Row = Sequence["int | list[Row]"]


def pack_plan(plan: Plan) -> bytes:
    """Packs every suggestion of the plan, enabled or not."""
    assert plan.layout
    layout, bundle_rules = plan.layout, with_graphs(plan)
    packer = _Packer(bundle_rules.plan, layout)
    rules = list(_interface(layout, plan.identities))
    for group in rule_groups(bundle_rules):
        rules += (row for rule in group for row in packer.rows(rule))
    padded: list[Row] = [[*row, *[0] * (_RULE_WORDS - len(row))] for row in rules]
    words: list[int] = []
    prefetches = list(map(packer.prefetch, bundle_rules.plan.prefetches))
    _lay_out([[len(layout.ecalls), padded, prefetches]], words)
    return struct.pack(f"<{len(words)}Q", *(word & WORD_MASK for word in words))


def _lay_out(rows: Sequence[Row], words: list[int]) -> None:
    """Appends the rows to `words`, followed by the rows of the lists that they contain."""
    spans = []
    for item in (item for row in rows for item in row):
        if isinstance(item, list):
            spans.append((len(words), item))
            words += [0, len(item)]
        else:
            words.append(item)
    for at, inner in spans:
        words[at] = 8 * (len(words) - at)
        _lay_out(inner, words)


def word_of(call: Signature, name: str) -> int:
    """Returns the index of a parameter among the words in which the engine holds a call.

    The result is word 0, and each string is followed by a word for its length.
    """
    if name == RESULT:
        return 0
    before = call.parameters[: [p.name for p in call.parameters].index(name)]
    return 1 + len(before) + sum(1 for p in before if p.buffer and p.buffer.length_offset)


def _interface(layout: Layout, identities: frozenset[tuple[str, str]]) -> Iterator[Row]:
    """Yields the rules that describe each ECall's fields and pointers to the engine.

    The engine assumes that an ECall without a description may do anything.
    """
    for number, call in enumerate(layout.ecalls):
        if call.name in SWITCHLESS_ECALLS:
            yield Kind.SDK_ECALL, number
        elif not call.unknown and call.name != ENTRY_ECALL:
            yield Kind.ECALL, number, call.size, fits_runtime(call), call.switchless
            if call.result:
                yield Kind.WORD, number, 0, 0, type_code(call.result)
            for p in call.parameters:
                yield Kind.WORD, number, word_of(call, p.name), p.offset, type_code(p)
                if p.buffer and p.buffer.length_offset:
                    yield Kind.WORD, number, word_of(call, p.name) + 1, p.buffer.length_offset, 8
            for p in call.parameters:
                if p.kind == "pointer" and (call.name, p.name) not in identities:
                    yield Kind.POINTER, number, word_of(call, p.name), *_extent(call, p)
    yield from describe_ocalls(layout)


def _extent(call: Signature, p: Field) -> tuple[int, ...]:
    """Returns the operands of a POINTER rule that give a buffer's direction and size.

    The size is a constant number of bytes, multiplied by the values of up to two words of the call.
    """
    buffer = p.buffer
    if not buffer or buffer.deep:
        return (OPAQUE,)
    role = buffer_role(buffer)
    if buffer.length_offset:
        return role, 1, word_of(call, p.name) + 1
    if buffer.terminated:
        return role, int(buffer.size)
    return role, constant_size(buffer), *(word_of(call, name) for name in _size_parameters(buffer))


def _size_parameters(buffer: Buffer) -> list[str]:
    """Returns the names of the parameters that give the buffer's size or count."""
    return [extent for extent in (buffer.size, buffer.count) if isinstance(extent, str)]


def _operand(
    kind: int, value: int = 0, watch_indexes: Sequence[int] = (), cut_to: int = 0
) -> list[int]:
    """Returns a `struct operand` of packed.c. `cut_to` is a type code, or 0 to keep 64 bits."""
    first, second, *_ = *watch_indexes, _NO_WATCH, _NO_WATCH
    return [kind, value, first, second, cut_to]


class _Packer:
    def __init__(self, plan: Plan, layout: Layout) -> None:
        self._plan, self._calls, self._watches = plan, layout.by_name, watches(plan)
        self._ocalls = layout.ocalls
        self._ids = {
            call.name: n for side in (layout.ecalls, layout.ocalls) for n, call in enumerate(side)
        }

    def _word(self, call: str, name: str) -> int:
        return word_of(self._calls[call], name)

    def rows(self, rule: Rule) -> Iterator[Row]:
        ids = self._ids
        match rule.name, *rule.operands:
            case "SUGGESTION", int(number):
                yield Kind.SUGGESTION, number
            case "QUEUE", int(capacity), int(deadline):
                yield Kind.QUEUE, capacity, deadline
            case "DEFER" | "DEFER_IGNORING", str(call), int(result):
                yield Kind.DEFER, ids[call], result, rule.name == "DEFER"
            case "MEMOIZE" | "CACHE", str(call), int(entries), str(policy):
                yield Kind.CACHE, ids[call], entries, _POLICIES.index(policy), rule.name != "CACHE"
            case "CACHE_ONLY", str(call), int(result):
                yield Kind.ONLY, ids[call], result
            case "STALE", str(cached), str(writer):
                yield Kind.STALE, ids[cached], ids[writer]
                yield from self._conditions(rule, cached, writer)
            case "STALE_BY_ORIGIN", str(cached), str(writer), str(handle), str(creator):
                yield Kind.STALE, ids[cached], ids[writer]
                yield Kind.THROUGH, self._word(writer, handle), ids[creator]
                yield from self._conditions(rule, cached, creator)
            case "ORIGIN", str(creator):
                yield Kind.ORIGIN, ids[creator], ids[creator]
            case "SAME_ORIGIN" | "ORIGIN_ENDS", str(creator), str(call), str(handle):
                kind = Kind.ORIGIN if rule.name == "SAME_ORIGIN" else Kind.ORIGIN_ENDS
                yield kind, ids[creator], ids[call], self._word(call, handle)
            case "WATCH", str(call), str(parameter), Watch() as watch:
                yield Kind.WATCH, ids[call], self._word(call, parameter), self._watches.index(watch)
            case "PREFETCH", str(call), Prefetch() as prefetch:
                yield Kind.PREFETCH, ids[call], self._plan.prefetches.index(prefetch)
            case _, str(call), *_ if self._calls[call] in self._ocalls:
                yield ocall_row(rule, self._calls[call], ids[call])
            case _:  # all operands of the remaining rules are names of calls
                yield _CALL_ONLY_RULES[rule.name], *(ids[str(call)] for call in rule.operands)

    def _conditions(self, rule: Rule, cached: str, other: str) -> Iterator[Row]:
        for cached_name, own in rule.conditions:
            yield Kind.WHERE, self._word(cached, cached_name), self._word(other, own)
        if key := rule.bounded:
            yield Kind.WITHIN, self._word(other, key.own), key.low, key.high

    def prefetch(self, prefetch: Prefetch) -> Row:
        """Returns a `struct prefetch` of packed.c."""
        trigger = self._calls[prefetch.after]
        if len(prefetch.getters) > _MAX_GETTERS:
            raise CallfoldError(f"suggestion {prefetch.id} has over {_MAX_GETTERS} getters")
        # The index and the packed guards of each getter so far, by name.
        earlier: dict[str, tuple[int, list[tuple[int, ...]]]] = {}

        def operand(given: Operand, cut_to: int = 0) -> list[int]:
            if given.kind in ("argument", "result"):
                return _operand(_WORD, word_of(trigger, str(given)), cut_to=cut_to)
            if given.kind == "answer":
                return _operand(_ANSWER, earlier[given.name][0], cut_to=cut_to)
            return _operand(
                _ELEMENT if given.kind == "element" else _CONSTANT, given.number, (), cut_to
            )

        def guards(guard: Guard) -> list[tuple[int, ...]]:
            # A getter has an answer only if it ran, so its own guards are tested first.
            implied = earlier[guard.operand.name][1] if guard.operand.kind == "answer" else []
            return [*implied, (*operand(guard.operand), TESTS.index(guard.operator), guard.value)]

        getters: list[Row] = []
        for index, getter in enumerate(prefetch.getters):
            call = self._checked(prefetch, getter)
            arguments: list[Row] = [
                self._latest_or_output(prefetch, getter, p)
                or operand(getter.arguments[p.name], type_code(p) if p.size < 8 else 0)
                for p in call.parameters
            ]
            tests = list(dict.fromkeys(test for guard in getter.guards for test in guards(guard)))
            earlier[getter.call] = index, tests
            getters.append([self._ids[call.name], arguments, list(tests)])
        listed = trigger.parameter(prefetch.for_each)
        return [
            getters,
            len(prefetch.fetch),
            word_of(trigger, listed.name) if listed else 0,
            int(listed.buffer.size) if listed and listed.buffer else 0,
            prefetch.entries,
            *operand(prefetch.count or Operand("constant", number=prefetch.entries)),
        ]

    def _latest_or_output(self, prefetch: Prefetch, getter: Getter, p: Field) -> list[int] | None:
        """Returns the operand for an output buffer or a `latest` argument, and otherwise None.

        Both need watches, since the size of an output may itself be a `latest` argument.
        """

        def watch_index(given: Operand) -> int:
            return self._watches.index(watch_for(prefetch, getter, given))

        if p.buffer:
            size, factors = (
                constant_size(p.buffer),
                [getter.arguments[n] for n in _size_parameters(p.buffer)],
            )
            for factor in factors:
                size *= factor.number if factor.kind == "constant" else 1
            if not 0 <= size <= _MAX_OUTPUT:
                raise _unfit(prefetch, getter, "the size of an output is negative, or over 1 MiB")
            return _operand(_OUTPUT, size, [watch_index(f) for f in factors if f.kind == "latest"])
        given = getter.arguments[p.name]
        if given.kind != "latest":
            return None
        buffers = (other.buffer for other in self._calls[getter.call].parameters if other.buffer)
        is_size = any(p.name in _size_parameters(buffer) for buffer in buffers)
        return _operand(
            _LATEST_SIZE if is_size else _LATEST, given.number, [watch_index(given)], type_code(p)
        )

    def _checked(self, prefetch: Prefetch, getter: Getter) -> Signature:
        """Returns the getter's signature, or raises an error if the engine cannot prefetch it."""
        call, null = self._calls[getter.call], Operand("constant")
        for p in call.parameters:
            is_roleless = p.is_unchecked and (call.name, p.name) not in self._plan.identities
            if is_roleless and getter.arguments[p.name] != null:
                raise _unfit(prefetch, getter, f"its pointer '{p.name}' has no role in the hints")
        if call.unknown or not fits_runtime(call):
            raise _unfit(prefetch, getter, "the runtime cannot make that call")
        return call


_CALL_ONLY_RULES = {
    "BESIDE": Kind.BESIDE,
    "NEEDS_MEMORY": Kind.NEEDS_MEMORY,
    "KEEPS_MEMORY": Kind.KEEPS_MEMORY,
    "NO_ORIGIN": Kind.ORIGIN,
    "ORIGINS_END": Kind.ORIGIN_ENDS,
    "UNDO": Kind.UNDO,
    "SWITCHLESS": Kind.HOT,
}


def _unfit(prefetch: Prefetch, getter: Getter, problem: str) -> CallfoldError:
    return CallfoldError(f"suggestion {prefetch.id} cannot fetch {getter.call}: {problem}")
