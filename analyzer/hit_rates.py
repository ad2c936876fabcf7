"""Simulates caches of several sizes over one ECall's recorded calls."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from callfold.analyzer.invalidation import Calls, compared
from callfold.store.eviction import BoundedCache
from callfold.store.plan_caches import Invalidator

_GROWTH = 4


class HitRate(NamedTuple):
    entries: int
    fifo: float
    lru: float


class Lookup(NamedTuple):
    key: int
    tags: list[object]  # what each rule compares
    emptied: bool  # since the call before
    dropped: list[object]  # the tags, since then


def hit_rates(lookups: Sequence[Lookup]) -> list[HitRate]:
    """For 1, 4, 16... entries, until more would not help."""
    best = _hits(lookups, len(lookups), "fifo")
    rates: list[HitRate] = []
    while True:
        entries = _GROWTH ** len(rates)
        fifo, lru = (_hits(lookups, entries, policy) for policy in ("fifo", "lru"))
        rates.append(HitRate(entries, fifo / len(lookups), lru / len(lookups)))
        if min(fifo, lru) >= best:
            return rates


def lookups_of(
    reader: Calls, keys: Sequence[int], rules: Sequence[Invalidator], writers: Mapping[str, Calls]
) -> list[Lookup]:
    """`keys` numbers each call's inputs."""
    emptied = np.zeros(len(keys) + 1, bool)
    tags: list[list[object]] = [[] for _ in keys]
    dropped: list[list[object]] = [[] for _ in emptied]
    for number, rule in enumerate(rules):
        writer = writers[rule.call]
        before = np.searchsorted(reader.rows, writer.rows)
        if not (names := compared(rule)):
            emptied[before] = True
            continue
        for own, value in zip(tags, reader.values(names[0]), strict=True):
            own.append((number, value))
        for at, value in set(zip(before.tolist(), writer.values(names[1]), strict=True)):
            dropped[at].append((number, value))
    return list(map(Lookup, keys, tags, emptied.tolist(), dropped))


def _hits(lookups: Sequence[Lookup], entries: int, policy: str) -> int:
    cache = BoundedCache[bool](entries, policy)
    hits = 0
    for key, tags, emptied, dropped in lookups:
        if emptied:
            cache.clear()
        for tag in dropped:
            cache.drop(tag)
        if cache.find(key):
            hits += 1
        else:
            cache.store(key, True, tags)
    return hits
