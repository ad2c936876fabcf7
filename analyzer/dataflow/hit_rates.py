"""Simulates caches of several sizes over one ECall's recorded calls."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from callfold.analyzer.dataflow.invalidation import CallRows, compared_fields
from callfold.predict.bounded_cache import BoundedCache
from callfold.store.plan.caches import Invalidator

_GROWTH = 4


class HitRate(NamedTuple):
    entries: int
    fifo: float
    lru: float


class Lookup(NamedTuple):
    """One call as a cache sees it, with the invalidations since the call before.

    A tag is a rule's number with the value that the rule compares. An invalidator's call drops the
    answers that have its tag.
    """

    key: int  # equal for calls with equal inputs
    tags: list[object]  # the tags under which this call's answer is stored
    emptied: bool  # whether an invalidator dropped every answer
    dropped: list[object]  # the tags whose answers were dropped


def hit_rates(lookups: Sequence[Lookup]) -> list[HitRate]:
    """Returns the hit rates of caches with 1, 4, 16... entries, until more would not help."""
    best = _hits(lookups, len(lookups), "fifo")
    rates: list[HitRate] = []
    while True:
        entries = _GROWTH ** len(rates)
        fifo, lru = (_hits(lookups, entries, policy) for policy in ("fifo", "lru"))
        rates.append(HitRate(entries, fifo / len(lookups), lru / len(lookups)))
        if min(fifo, lru) >= best:
            return rates


def lookups_of(
    reader: CallRows,
    keys: Sequence[int],
    rules: Sequence[Invalidator],
    writers: Mapping[str, CallRows],
) -> list[Lookup]:
    """Returns a lookup for each of the reader's calls. `keys` numbers each call's inputs."""
    emptied = np.zeros(len(keys) + 1, bool)
    tags: list[list[object]] = [[] for _ in keys]
    dropped: list[list[object]] = [[] for _ in emptied]
    for number, rule in enumerate(rules):
        writer = writers[rule.call]
        next_lookups = np.searchsorted(reader.rows, writer.rows)
        if not (fields := compared_fields(rule)):
            emptied[next_lookups] = True
            continue
        reader_field, writer_field = fields
        for call_tags, value in zip(tags, reader.values(reader_field), strict=True):
            call_tags.append((number, value))
        for at, value in set(zip(next_lookups.tolist(), writer.values(writer_field), strict=True)):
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
