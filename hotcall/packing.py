"""A plan as the bytes that the fold engine reads (fold/plan.h). Bundles have no part in them."""

import struct
from collections import defaultdict
from collections.abc import Iterable, Sequence

from callfold.edl import Signature
from callfold.edl.layout import WORD_MASK
from callfold.edl.packed import pack_layout
from callfold.errors import CallfoldError
from callfold.hotcall import ENTRY_ECALL
from callfold.store import Plan, Prefetch
from callfold.store.calls import SWITCHLESS_ECALLS, fits_runtime, is_synchronisation
from callfold.store.plan_caches import RESULT, TESTS, Cache, Getter, Guard, Operand

_FITS, _HOT, _DEFERRED, _ANY_RESULT, _CACHED, _SIGNED_RESULT, _UNKNOWN, _UNTOUCHED = (
    1 << bit for bit in range(8)
)
_CONSTANT, _COLUMN, _ELEMENT, _ANSWER, _BUFFER = range(5)
_HEAD_WORDS, _PREFETCH_WORDS = 11, 8
_MAX_CONDITIONS, _MAX_GETTERS = 16, 32

Words = Sequence[int]


def pack_plan(plan: Plan) -> bytes:
    """Every suggestion counts, on or off, and is known by its position."""
    return _Packer(plan).pack()


def _words(words: Words) -> bytes:
    return struct.pack(f"<{len(words)}Q", *(word & WORD_MASK for word in words))


def _column(call: Signature, name: str) -> int:
    return 0 if name == RESULT else 1 + [p.name for p in call.parameters].index(name)


class _Packer:
    def __init__(self, plan: Plan) -> None:
        assert plan.layout
        self._plan, self._layout = plan, plan.layout
        self._image = bytearray(8 * _HEAD_WORDS)
        self._owners = {rewrite.id: n for n, rewrite in enumerate(plan.suggestions)}
        self._caches = {name: n for n, name in enumerate(plan.caches)}
        self._invalidators: dict[str, list[Words]] = defaultdict(list)

    def pack(self) -> bytes:
        plan, layout = self._plan, self._layout
        caches = self._span([self._cache(cache) for cache in plan.caches.values()])
        head = [
            min((defer.capacity for defer in plan.defers), default=0),
            min((defer.deadline_us for defer in plan.defers if defer.deadline_us), default=0),
            any(switchless.ecalls for switchless in plan.switchless),
            *self._span([*map(self._rule, layout.ecalls), self._unknown()]),
            *self._span([self._ocall_flags(ocall.name)] for ocall in layout.ocalls),
            *caches,
        ]
        head += [len(self._image), 1]
        self._image[: 8 * _HEAD_WORDS] = _words(head)
        return bytes(self._image) + pack_layout(layout)

    def _span(self, items: Iterable[Words]) -> tuple[int, int]:
        rows, at = list(items), len(self._image)
        self._image += b"".join(map(_words, rows))
        return at, len(rows)

    def _cache(self, cache: Cache) -> Words:
        cached, indexes = self._layout.by_name[cache.call], dict[tuple[int, ...], int]()
        for by in cache.invalidated_by:
            # With a condition fewer, it only drops more.
            pairs = list(zip(by.compared, by.own, strict=True))[:_MAX_CONDITIONS]
            columns = tuple(_column(cached, name) for name, _ in pairs)
            index = indexes.setdefault(columns, len(indexes)) if pairs else 0
            own = self._span([_column(self._layout.by_name[by.call], name)] for _, name in pairs)
            self._invalidators[by.call].append([self._caches[cache.call], index, *own])
        return [
            self._owners[cache.owner],
            cache.entries,
            cache.policy == "lru",
            any(memo.call == cache.call for memo in self._plan.memos),
            cache.only_result is not None,
            cache.only_result or 0,
            *self._span(self._span([column] for column in columns) for columns in indexes),
        ]

    def _ocall_flags(self, name: str) -> int:
        if is_synchronisation(name):
            return _UNTOUCHED
        return _HOT * any(name in switchless.ocalls for switchless in self._plan.switchless)

    def _unknown(self) -> Words:
        everything = self._span([cache, 0, 0, 0] for cache in self._caches.values())
        return [_UNKNOWN, 0, 0, 0, 0, 0, 0, *everything, *[0] * _PREFETCH_WORDS]

    def _rule(self, call: Signature) -> Words:
        if call.unknown or call.name == ENTRY_ECALL:
            return self._unknown()
        plan, name = self._plan, call.name
        hot = next((s for s in plan.switchless if name in s.ecalls), None)
        defer = next((s for s in plan.defers if name in s.results), None)
        prefetch = next((s for s in plan.prefetches if s.after == name), None)
        flags = (
            _FITS * fits_runtime(call)
            | _HOT * bool(hot)
            | _DEFERRED * bool(defer)
            | _ANY_RESULT * bool(defer and name in defer.ignored)
            | _CACHED * (name in self._caches)
            | _SIGNED_RESULT * bool(call.result and call.result.kind == "int")
            | _UNTOUCHED * (name in SWITCHLESS_ECALLS)
        )
        return [
            flags,
            self._caches.get(name, 0),
            self._owners[hot.id] if hot else 0,
            self._owners[defer.id] if defer else 0,
            (defer.results[name] or 0) if defer else 0,
            *self._span([_column(call, pointer)] for pointer in self._roleless(call)),
            *self._span(self._invalidators[name]),
            *(self._prefetch(prefetch) if prefetch else [0] * _PREFETCH_WORDS),
        ]

    def _roleless(self, call: Signature) -> list[str]:
        unchecked = (p.name for p in call.parameters if p.is_unchecked)
        return [name for name in unchecked if (call.name, name) not in self._plan.identities]

    def _prefetch(self, prefetch: Prefetch) -> Words:
        trigger = self._layout.by_name[prefetch.after]
        if len(prefetch.getters) > _MAX_GETTERS:
            raise CallfoldError(f"suggestion {prefetch.id} has over {_MAX_GETTERS} getters")
        earlier: dict[str, tuple[int, list[Words]]] = {}  # each getter's index and guards

        def operand(given: Operand) -> Words:
            if given.kind in ("argument", "result"):
                return [_COLUMN, _column(trigger, str(given))]
            if given.kind == "answer":
                return [_ANSWER, earlier[given.name][0]]
            return [_ELEMENT if given.kind == "element" else _CONSTANT, given.number]

        def guards(guard: Guard) -> list[Words]:
            implied = earlier[guard.operand.name][1] if guard.operand.kind == "answer" else []
            return [*implied, (*operand(guard.operand), TESTS.index(guard.operator), guard.value)]

        getters = []
        for index, getter in enumerate(prefetch.getters):
            call = self._checked(prefetch, getter)
            arguments = self._span(
                [_BUFFER, _size(getter, p.buffer.size) * _size(getter, p.buffer.count)]
                if p.buffer
                else operand(getter.arguments[p.name])
                for p in call.parameters
            )
            tests = list(dict.fromkeys(test for guard in getter.guards for test in guards(guard)))
            earlier[getter.call] = index, tests
            getters.append([self._layout.ecalls.index(call), *arguments, *self._span(tests)])
        return [
            self._owners[prefetch.id],
            *self._span(getters),
            len(prefetch.fetch),
            _column(trigger, prefetch.for_each) if prefetch.do else 0,
            prefetch.entries,
            *operand(prefetch.count or Operand("constant", number=prefetch.entries)),
        ]

    def _checked(self, prefetch: Prefetch, getter: Getter) -> Signature:
        call, problem = self._layout.by_name[getter.call], ""
        null = Operand("constant")
        if pointers := [name for name in self._roleless(call) if getter.arguments[name] != null]:
            problem = f"its pointer '{pointers[0]}' has no role in the hints"
        elif call.unknown or not fits_runtime(call):
            problem = "the runtime cannot make that call"
        elif any(
            not 0 <= _size(getter, extent) <= 1 << 20
            for p in call.parameters
            if p.buffer
            for extent in (p.buffer.size, p.buffer.count)
        ):
            problem = "the size of an output is negative, or over 1 MiB"
        if problem:
            raise CallfoldError(f"suggestion {prefetch.id} cannot fetch {call.name}: {problem}")
        return call


def _size(getter: Getter, extent: int | str) -> int:
    return extent if isinstance(extent, int) else getter.arguments[extent].number
