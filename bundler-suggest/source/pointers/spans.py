"""Sets of bytes within one object, such as one member of every element of an array."""

from collections.abc import Iterable
from functools import lru_cache
from math import gcd
from typing import NamedTuple

ENDLESS = 1 << 48  # stands for a size or a count that is not known

Repetition = tuple[int, int]  # a step in bytes, and how many times it may be taken plus one


class ByteSpan(NamedTuple):
    """`width` bytes from `offset` on, and their repetitions in each array around them."""

    offset: int
    width: int
    repetitions: tuple[Repetition, ...] = ()  # the smallest step first

    @property
    def end(self) -> int:
        reach = sum(step * (count - 1) for step, count in self.repetitions)
        return min(self.offset + self.width + reach, ENDLESS)

    @property
    def period(self) -> int:
        """The greatest number that divides every step, or 0 if nothing repeats."""
        return gcd(*(step for step, _ in self.repetitions))


WHOLE = ByteSpan(0, ENDLESS)


def span(offset: int, width: int, repetitions: Iterable[Repetition]) -> ByteSpan:
    """Makes a span in which repetitions that leave no gap have become part of the width."""
    kept: list[Repetition] = []
    for step, count in sorted(repetitions):
        if step <= width and not kept:
            width = min(width + step * (count - 1), ENDLESS)
        elif count > 1:
            kept.append((step, min(count, ENDLESS)))
    if len(kept) > 2:
        reach = sum(step * (count - 1) for step, count in kept)
        step = gcd(*(step for step, _ in kept))
        return span(offset, width, [(step, reach // step + 1)])
    return ByteSpan(offset, width, tuple(kept))


@lru_cache(maxsize=1 << 16)
def overlap(one: ByteSpan, other: ByteSpan) -> bool:
    """Whether two spans may share a byte. Each test below can only rule that out."""
    if one.end <= other.offset or other.end <= one.offset:
        return False
    steps = [step for each in (one, other) for step, _ in each.repetitions]
    return not steps or all(_meet(one, other, period) for period in (gcd(*steps), max(steps)))


def _meet(one: ByteSpan, other: ByteSpan, period: int) -> bool:
    """Whether they share a byte once all offsets are taken modulo `period`."""
    distance = (other.offset - one.offset) % period
    return distance < _width_within(one, period) or period - distance < _width_within(other, period)


def _width_within(bytes_: ByteSpan, period: int) -> int:
    inner = (step * (count - 1) for step, count in bytes_.repetitions if step % period)
    return bytes_.width + sum(inner)
