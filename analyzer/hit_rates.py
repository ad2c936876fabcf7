"""Simulates caches of several sizes over one ECall's recorded calls."""

from collections import OrderedDict, defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from callfold.analyzer.invalidation import Calls, compared
from callfold.store.plan_caches import RESULT, Invalidator

_GROWTH = 4


class HitRate(NamedTuple):
    entries: int
    fifo: float
    lru: float


class _Lookup(NamedTuple):
    key: int
    result: object
    emptied: bool  # since the call before
    dropped: list[tuple[int, object]]  # since then: keys, each if its result is this, or None


def hit_rates(
    reader: Calls, keys: Sequence[int], rules: Sequence[Invalidator], writers: Mapping[str, Calls]
) -> list[HitRate]:
    """For 1, 4, 16... entries, until more would not help. `keys` numbers each call's inputs."""
    lookups = _lookups(reader, keys, rules, writers)
    best = _hits(lookups, len(keys), lru=False)
    rates: list[HitRate] = []
    while True:
        entries = _GROWTH ** len(rates)
        fifo, lru = (_hits(lookups, entries, lru=policy) for policy in (False, True))
        rates.append(HitRate(entries, fifo / len(keys), lru / len(keys)))
        if min(fifo, lru) >= best:
            return rates


def _lookups(
    reader: Calls, keys: Sequence[int], rules: Sequence[Invalidator], writers: Mapping[str, Calls]
) -> list[_Lookup]:
    emptied = np.zeros(len(keys) + 1, bool)
    dropped: list[list[tuple[int, object]]] = [[] for _ in emptied]
    for rule in rules:
        writer = writers[rule.call]
        before = np.searchsorted(reader.rows, writer.rows)
        if not (names := compared(rule)):
            emptied[before] = True
            continue
        having = defaultdict(set)
        for key, value in zip(keys, reader.values(names[0]), strict=True):
            having[value].add((key, value if rule.value else None))
        for at, value in set(zip(before.tolist(), writer.values(names[1]), strict=True)):
            dropped[at] += having[value]
    results = reader.values(RESULT) if RESULT in reader.fields else keys
    return list(map(_Lookup, keys, results, emptied.tolist(), dropped))


def _hits(lookups: list[_Lookup], entries: int, *, lru: bool) -> int:
    cache: OrderedDict[int, object] = OrderedDict()
    hits = 0
    for key, result, emptied, dropped in lookups:
        if emptied:
            cache.clear()
        for stale, value in dropped:
            if stale in cache and value in (None, cache[stale]):
                del cache[stale]
        if key in cache:
            hits += 1
            if lru:
                cache.move_to_end(key)
        else:
            cache[key] = result
            if len(cache) > entries:
                cache.popitem(last=False)
    return hits
