"""Whole numbers in NumPy arrays that are no wider than they must be."""

from collections.abc import Iterator
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.integer[Any]]
Mask = NDArray[np.bool_]

_WIDTHS = [(kind, np.iinfo(kind).max) for kind in (np.int8, np.int16, np.int32)]
_LARGEST_LOOKUP = 1 << 24
_CHUNK = 1 << 16
_FEW = 16  # labels, for which a pass for each beats a sort
_T = TypeVar("_T", bound=np.generic)


def narrowed(values: Ints) -> Ints:
    """A copy in the narrowest type that holds them. Widen it again before any arithmetic."""
    largest = max(int(values.max(initial=0)), -int(values.min(initial=0)))
    return values.astype(next((kind for kind, limit in _WIDTHS if largest <= limit), np.int64))


def chunks(length: int) -> Iterator[slice]:
    """NumPy widens an index array to 8 bytes an item. In chunks, that stays in the cache."""
    return (slice(at, min(at + _CHUNK, length)) for at in range(0, length, _CHUNK))


def looked_up(table: NDArray[_T], indexes: Ints) -> NDArray[_T]:
    """`table[indexes]`, in less time and memory."""
    found = np.empty(len(indexes), table.dtype)
    for part in chunks(len(indexes)):
        found[part] = table.take(indexes[part])
    return found


def counted(indexes: Ints, n: int, weights: Ints | None = None) -> Ints:
    """How often each index below `n` occurs, or the sum of its weights."""
    counts = np.zeros(n, np.int64)
    for part in chunks(len(indexes)) if n < _CHUNK else [slice(None)]:
        own = None if weights is None else weights[part]
        counts += np.bincount(indexes[part], own, n).astype(np.int64)
    return counts


def rows_of(mask: Mask) -> Ints:
    """`np.flatnonzero`, in half the memory."""
    parts = (np.flatnonzero(mask[part]) + part.start for part in chunks(len(mask)))
    return np.concatenate([np.empty(0, np.int32), *(part.astype(np.int32) for part in parts)])


def labelled(values: Ints) -> tuple[Ints, Ints]:
    """The different values in order, and each value's index among them."""
    if len(values) and values.min() >= -1 and values.max() < min(_LARGEST_LOOKUP, 64 * len(values)):
        seen = np.zeros(int(values.max()) + 2, bool)  # -1 takes the last place
        for part in chunks(len(values)):
            seen.put(values[part], True)
        different = np.flatnonzero(np.roll(seen, 1)) - 1
        index = np.zeros(len(seen), np.int64)
        index[different] = np.arange(len(different))
        return different, looked_up(narrowed(index), values)
    ordered = np.sort(values)
    ordered = ordered[starts_of_runs(ordered)]
    return ordered, narrowed(np.searchsorted(ordered, values))


def paired(left: Ints, right: Ints, n_right: int) -> tuple[list[tuple[int, int]], Ints]:
    """As `labelled`, for pairs of indexes."""
    is_small = (int(left.max(initial=0)) + 1) * n_right < 1 << 31
    codes: Ints = left.astype(np.int32 if is_small else np.int64)
    codes *= n_right
    codes += right
    different, labels = labelled(codes)
    return [divmod(code, n_right) for code in different.tolist()], labels


def starts_of_runs(values: Ints) -> Mask:
    """Where a value differs from the one before."""
    starts = np.ones(len(values), bool)
    np.not_equal(values[1:], values[:-1], out=starts[1:])
    return starts


def grouped(labels: Ints) -> Iterator[tuple[int, Ints]]:
    """Each label that occurs, with its positions in order."""
    if 0 <= labels.min(initial=0) <= labels.max(initial=0) < _FEW:
        groups = (rows_of(labels == label) for label in range(int(labels.max(initial=0)) + 1))
        yield from ((label, rows) for label, rows in enumerate(groups) if len(rows))
        return
    order = np.argsort(labels, kind="stable").astype(np.int32)
    starts = np.flatnonzero(starts_of_runs(looked_up(labels, order)))
    for positions in np.split(order, starts[1:]):
        yield int(labels[positions[0]]), positions


def spread(values: Ints, most: int | None) -> Ints:
    """At most so many, in order. At random, since a stride could beat with the program's own."""
    if most is None or len(values) <= most:
        return values
    bounds = np.arange(most + 1) * len(values) // most
    return values[np.random.default_rng(0).integers(bounds[:-1], bounds[1:])]
