"""A cache of bounded size, as the analyzer's hit rates and a plan's prediction simulate it."""

from collections import OrderedDict
from collections.abc import Hashable, Sequence
from typing import Generic, TypeVar

_V = TypeVar("_V")


class BoundedCache(Generic[_V]):
    """An LRU or FIFO cache. Each entry has tags, and `drop` removes all entries with a tag."""

    def __init__(self, capacity: int, policy: str) -> None:
        self._capacity, self._is_lru = capacity, policy == "lru"
        self.entries: OrderedDict[Hashable, tuple[_V, Sequence[Hashable]]] = OrderedDict()
        self._tagged: dict[Hashable, set[Hashable]] = {}

    def peek(self, key: Hashable) -> _V | None:
        """Looks up a key without making its entry the most recently used."""
        entry = self.entries.get(key)
        return entry[0] if entry else None

    def find(self, key: Hashable) -> _V | None:
        entry = self.entries.get(key)
        if entry and self._is_lru:
            self.entries.move_to_end(key)
        return entry[0] if entry else None

    def store(self, key: Hashable, value: _V, tags: Sequence[Hashable]) -> None:
        if key in self.entries:
            self._remove(key)
        self.entries[key] = value, tags
        for tag in tags:
            self._tagged.setdefault(tag, set()).add(key)
        if len(self.entries) > self._capacity:
            self._remove(next(iter(self.entries)))

    def drop(self, tag: Hashable) -> None:
        for key in self._tagged.pop(tag, ()):
            self._remove(key)

    def clear(self) -> None:
        self.entries.clear()
        self._tagged.clear()

    def _remove(self, key: Hashable) -> None:
        for tag in self.entries.pop(key)[1]:
            if keys := self._tagged.get(tag):
                keys.discard(key)
                if not keys:
                    del self._tagged[tag]
