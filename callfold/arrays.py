"""Helpers for NumPy arrays of integers, which keep a trace's columns in narrow types."""

from collections.abc import Iterator
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.integer[Any]]
Mask = NDArray[np.bool_]

_WIDTHS = [(kind, np.iinfo(kind).max) for kind in (np.int8, np.int16, np.int32)]
_LARGEST_LOOKUP = 1 << 24
_CHUNK = 1 << 16
_FEW_LABELS = 16  # Below this many labels, one pass for each label is faster than a sort.
_T = TypeVar("_T", bound=np.generic)


def narrowed(values: Ints) -> Ints:
    """Returns a copy in the narrowest signed type.

    Widen it before arithmetic, or it may overflow.
    """
    largest = max(int(values.max(initial=0)), -int(values.min(initial=0)))
    return values.astype(next((kind for kind, limit in _WIDTHS if largest <= limit), np.int64))


def chunks(length: int) -> Iterator[slice]:
    """Yields slices that cover `length` items in small chunks.

    NumPy copies an index array to 8 bytes an item before using it. For one chunk, that copy fits in
    the CPU's cache.
    """
    return (slice(at, min(at + _CHUNK, length)) for at in range(0, length, _CHUNK))


def looked_up(table: NDArray[_T], indexes: Ints) -> NDArray[_T]:
    """Returns `table[indexes]`, using less time and memory than that expression."""
    found = np.empty(len(indexes), table.dtype)
    for part in chunks(len(indexes)):
        found[part] = table.take(indexes[part])
    return found


def counted(indexes: Ints, n: int, weights: Ints | None = None) -> Ints:
    """Returns how often each index below `n` occurs, or the sum of each index's weights."""
    counts = np.zeros(n, np.int64)
    # Each chunk costs a pass over all n counts, so chunks pay off only for a small n.
    parts = chunks(len(indexes)) if n < _CHUNK else [slice(None)]
    for part in parts:
        chunk_weights = None if weights is None else weights[part]
        counts += np.bincount(indexes[part], chunk_weights, n).astype(np.int64)
    return counts


def rows_of(mask: Mask) -> Ints:
    """Returns the indexes where `mask` is true, like `np.flatnonzero` but as 32-bit integers."""
    parts = (np.flatnonzero(mask[part]) + part.start for part in chunks(len(mask)))
    return np.concatenate([np.empty(0, np.int32), *(part.astype(np.int32) for part in parts)])


def labelled(values: Ints) -> tuple[Ints, Ints]:
    """Returns the distinct values in order, and each value's index among them (its *label*).

    For example, [7, 3, 7] gives [3, 7] and [1, 0, 1]. Small values go through a lookup table, which
    avoids a sort.
    """
    if len(values) and values.min() >= -1 and values.max() < min(_LARGEST_LOOKUP, 64 * len(values)):
        # The value -1 uses the extra entry at the end.
        seen = np.zeros(int(values.max()) + 2, bool)
        for part in chunks(len(values)):
            seen.put(values[part], True)
        distinct = np.flatnonzero(np.roll(seen, 1)) - 1
        index = np.zeros(len(seen), np.int64)
        index[distinct] = np.arange(len(distinct))
        return distinct, looked_up(narrowed(index), values)
    ordered = np.sort(values)
    ordered = ordered[starts_of_runs(ordered)]
    return ordered, narrowed(np.searchsorted(ordered, values))


def paired(left: Ints, right: Ints, n_right: int) -> tuple[list[tuple[int, int]], Ints]:
    """Returns the distinct (left, right) pairs, and each row's index among them.

    Every value of `right` must be at least 0 and below `n_right`.
    """
    is_small = (int(left.max(initial=0)) + 1) * n_right < 1 << 31
    codes: Ints = left.astype(np.int32 if is_small else np.int64)
    codes *= n_right
    codes += right
    distinct, labels = labelled(codes)
    return [divmod(code, n_right) for code in distinct.tolist()], labels


def starts_of_runs(values: Ints) -> Mask:
    """Returns a mask of the first value, and of each value that differs from the one before."""
    starts = np.ones(len(values), bool)
    np.not_equal(values[1:], values[:-1], out=starts[1:])
    return starts


def grouped(labels: Ints) -> Iterator[tuple[int, Ints]]:
    """Yields each label that occurs, with its positions in ascending order."""
    if 0 <= labels.min(initial=0) <= labels.max(initial=0) < _FEW_LABELS:
        groups = (rows_of(labels == label) for label in range(int(labels.max(initial=0)) + 1))
        yield from ((label, rows) for label, rows in enumerate(groups) if len(rows))
        return
    order = np.argsort(labels, kind="stable").astype(np.int32)
    starts = np.flatnonzero(starts_of_runs(looked_up(labels, order)))
    for positions in np.split(order, starts[1:]):
        yield int(labels[positions[0]]), positions


def spread(values: Ints, most: int | None) -> Ints:
    """Returns a sample of at most `most` values, in their order: one from each equal interval.

    The pick within an interval is random, because a fixed stride could match a period in the
    program's calls and always pick the same kind of call.
    """
    if most is None or len(values) <= most:
        return values
    bounds = np.arange(most + 1) * len(values) // most
    return values[np.random.default_rng(0).integers(bounds[:-1], bounds[1:])]
