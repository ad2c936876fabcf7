"""Integer operators on ranges. Where one has several outcomes, each gets a path of its own."""

import operator
from collections.abc import Callable, Iterator
from itertools import product

from callfold.suggest.source.harm.ranges import (
    ONE,
    ZERO,
    Number,
    Path,
    Pointer,
    Value,
    between,
    constant,
    shape,
)

Limits = tuple[int, int]  # the least and the greatest value of an integer type
Outcomes = list[tuple[Path, Value]]
# For which signs of the difference between its operands each comparison holds.
COMPARISONS = {"<": [-1], "<=": [-1, 0], "==": [0], "!=": [-1, 1], ">=": [0, 1], ">": [1]}


def _quotient(x: int, y: int) -> int:
    return abs(x) // abs(y) * (1 if (x < 0) == (y < 0) else -1)


_MONOTONE: dict[str, Callable[[int, int], int]] = {
    "*": operator.mul,
    "/": _quotient,
    "<<": operator.lshift,
    ">>": operator.rshift,
}
_OTHERS: dict[str, Callable[[int, int], int]] = {
    "%": lambda x, y: x - y * _quotient(x, y),
    "&": operator.and_,
    "|": operator.or_,
    "^": operator.xor,
}


def compare(path: Path, sign: str, left: Value, right: Value) -> Iterator[tuple[Path, bool]]:
    x, y = _comparable(path, sign, left, right)
    if x is None or y is None:
        yield from ((path, True), (path, False))
        return
    for holds in (True, False):
        signs = [each for each in (-1, 0, 1) if (each in COMPARISONS[sign]) == holds]
        spans = [[-1], [1]] if signs == [-1, 1] else [signs]
        for span in spans:
            low, high = None if span[0] < 0 else span[0], None if span[-1] > 0 else span[-1]
            if narrowed := path.within(x, y, low, high):
                yield narrowed, holds


def is_in_range(path: Path, pointer: Pointer, elements: int = 0) -> bool:
    """Whether so many elements follow it."""
    at = pointer.position
    return path.least(at) >= 0 and path.most(at, pointer.length) <= -elements


def _comparable(
    path: Path, sign: str, left: Value, right: Value
) -> tuple[Number | None, Number | None]:
    if isinstance(left, Number) and isinstance(right, Number):
        return left, right
    if not (isinstance(left, Pointer) and isinstance(right, Pointer)):
        return None, None
    # An address that is out of its range may have wrapped round.
    if is_in_range(path, left) and is_in_range(path, right):
        if not (left.region and right.region) and sign in ("==", "!="):
            return ZERO, ONE if left.region or right.region else ZERO
        if left.region and left.region.is_whole and shape(left) == shape(right):
            return left.position, right.position
    return None, None


def add(path: Path, x: Number, y: Number) -> tuple[Path, Number]:
    for base, other in ((x, y), (y, x)):
        if path.least(other) == path.most(other):
            return path, base._replace(plus=base.plus + path.most(other))
    total = between(path.least(x) + path.least(y), path.most(x) + path.most(y))
    return path.within(total, x, path.least(y), path.most(y)) or path, total


def subtract(path: Path, x: Number, y: Number) -> tuple[Path, Number]:
    if path.least(y) == path.most(y):
        return path, x._replace(plus=x.plus - path.most(y))
    rest = between(path.least(x, y), path.most(x, y))
    return path.within(x, rest, path.least(y), path.most(y)) or path, rest


def scale(path: Path, x: Number, factor: int) -> Number:
    return x if factor == 1 else between(*sorted([path.least(x) * factor, path.most(x) * factor]))


def wrap(path: Path, x: Number, limits: Limits, *, may_overflow: bool = False) -> Outcomes:
    """x as a value of an integer type. Where it `may_overflow`, C does not say what comes out."""
    low, high = limits
    count = high - low + 1
    if path.least(x) == path.most(x) and not may_overflow:
        return [(path, constant((path.most(x) - low) % count + low))]
    outcomes: Outcomes = []
    for first, last, shift in ((low, high, 0), (None, low - 1, count), (high + 1, None, -count)):
        if narrowed := path.within(x, ZERO, first, last):
            moved = x._replace(plus=x.plus + shift)
            fits = low <= narrowed.least(moved) and narrowed.most(moved) <= high
            wrapped = moved if fits else between(low, high)
            outcomes.append((narrowed, None if shift and may_overflow else wrapped))
    return outcomes


def may_trap(path: Path, x: Value, y: Value, limits: Limits) -> bool:
    """Whether a division may: by zero, or of the least number by -1."""
    if not isinstance(y, Number) or path.least(y) <= 0 <= path.most(y):
        return True
    may_be_least = not isinstance(x, Number) or path.least(x) == limits[0]
    return may_be_least and path.most(y) == -1


def calculate(
    path: Path, sign: str, x: Value, y: Value, limits: Limits, *, may_overflow: bool
) -> Outcomes:
    """A division must be known not to trap."""
    if sign == "&":
        x, y = x or between(*limits), y or between(*limits)
    if not (isinstance(x, Number) and isinstance(y, Number)):
        return [(path, None)]
    if sign in ("+", "-"):
        path, result = (add if sign == "+" else subtract)(path, x, y)
        return wrap(path, result, limits, may_overflow=may_overflow)
    xs, ys = ((path.least(each), path.most(each)) for each in (x, y))
    if sign in ("<<", ">>") and not 0 <= ys[0] <= ys[1] < (limits[1] - limits[0]).bit_length():
        return [(path, None)]
    low, high = _bounds(sign, xs, ys) or limits
    if low < limits[0] or high > limits[1]:
        return [(path, None if may_overflow else between(*limits))]
    result = between(low, high)
    if sign == "%" and ys[0] > 0:
        path = path.within(result, y, None, -1) or path
    return [(path, result)]


def _bounds(sign: str, xs: Limits, ys: Limits) -> Limits | None:
    if sign in _MONOTONE:
        corners = [_MONOTONE[sign](x, y) for x, y in product(xs, ys)]
        return min(corners), max(corners)
    if xs[0] == xs[1] and ys[0] == ys[1]:
        exact = _OTHERS[sign](xs[0], ys[0])
        return exact, exact
    if sign == "%":
        most = max(map(abs, ys)) - 1
        return max(min(xs[0], 0), -most), min(max(xs[1], 0), most)
    positive = [high for low, high in (xs, ys) if low >= 0]
    if sign == "&":
        return (0, min(positive)) if positive else None
    return (0, (1 << max(positive).bit_length()) - 1) if len(positive) == 2 else None
