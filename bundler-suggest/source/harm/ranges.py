"""What is known of a call's numbers and pointers on one path."""

from collections import defaultdict
from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, product
from typing import NamedTuple

from callfold.suggest.source.ir.ir_types import Array
from callfold.suggest.source.ir.operations import Variable


@dataclass(frozen=True, eq=False)
class Unknown:
    """One number that the call met, and the range that it had then."""

    low: int
    high: int


class Number(NamedTuple):
    """An unknown plus a constant, in arithmetic that does not wrap."""

    unknown: Unknown
    plus: int = 0


_ZERO = Unknown(0, 0)


def constant(value: int) -> Number:
    return Number(_ZERO, value)


def between(low: int, high: int) -> Number:
    return constant(low) if low == high else Number(Unknown(low, high))


ZERO, ONE = constant(0), constant(1)


class Extent(NamedTuple):
    owner: Hashable  # the variable or buffer that it lies in
    is_const: bool = False
    is_whole: bool = True  # if not, two pointers into it may count from different places


class Pointer(NamedTuple):
    """To one of `length` elements of `unit` bytes. The position may be out of their range."""

    region: Extent | None
    unit: int
    position: Number
    length: Number
    outer_index: Number | None = None  # for a part of a global array, which element it lies in


def pointer_to(variable: Variable) -> Pointer:
    held, region = variable.type, Extent(variable, variable.is_constant)
    if isinstance(held, Array):
        return Pointer(region, held.element.size or 1, ZERO, constant(held.count))
    return Pointer(region, held.size or 1, ZERO, ONE if held.size else ZERO)


NULL = Pointer(None, 1, ZERO, ZERO)
# None is a value that no test can tell anything about: a float, a struct, a pointer from memory, or
# what a signed overflow gave, since the compiler may drop the tests of that.
Value = Number | Pointer | None


@dataclass(frozen=True)
class Path:
    variables: dict[Hashable, Value] = field(default_factory=dict)
    # The most by which the first unknown may exceed the second.
    gaps: dict[tuple[Unknown, Unknown], int] = field(default_factory=dict)

    def setting(self, variable: Hashable, value: Value) -> "Path":
        return Path(self.variables | {variable: value}, self.gaps)

    def forgetting(self, names: Collection[Hashable]) -> "Path":
        kept = {name: value for name, value in self.variables.items() if name not in names}
        return Path(kept, self.gaps)

    def is_open(self, x: Number) -> bool:
        """Whether x may have more than one value."""
        return self.least(x) != self.most(x)

    def most(self, x: Number, y: Number = ZERO) -> int:
        """An upper bound of x - y."""
        return self._gap(x.unknown, y.unknown) + x.plus - y.plus

    def least(self, x: Number, y: Number = ZERO) -> int:
        return -self.most(y, x)

    def within(self, x: Number, y: Number, low: int | None, high: int | None) -> "Path | None":
        """This path where low <= x - y <= high. None if that cannot be."""
        path = self if high is None else self._bounding(x, y, high)
        return path if path is None or low is None else path._bounding(y, x, -low)

    def without_temporaries(self, earlier: "Path") -> "Path":
        """Forgets the unknowns that came after `earlier`, and that no variable holds."""
        kept = {_ZERO, *chain(*earlier.gaps)}
        for value in chain(earlier.variables.values(), self.variables.values()):
            numbers = (
                (value.position, value.length, value.outer_index)
                if isinstance(value, Pointer)
                else [value]
            )
            kept.update(number.unknown for number in numbers if number)
        gaps = {pair: gap for pair, gap in self.gaps.items() if kept.issuperset(pair)}
        return Path(self.variables, gaps)

    def _gap(self, a: Unknown, b: Unknown) -> int:
        if a is b:
            return 0
        by_ranges = self.gaps.get((a, _ZERO), a.high) + self.gaps.get((_ZERO, b), -b.low)
        return min(by_ranges, self.gaps.get((a, b), by_ranges))

    def _bounding(self, x: Number, y: Number, most: int) -> "Path | None":
        if self.most(x, y) <= most:
            return self
        if self.least(x, y) > most:
            return None
        a, b, gaps = x.unknown, y.unknown, dict(self.gaps)
        below = {a, _ZERO, *(p for p, q in gaps if q is a is not _ZERO)}
        above = {b, _ZERO, *(q for p, q in gaps if p is b is not _ZERO)}
        for p, q in product(below, above):
            gap = self._gap(p, a) + most - x.plus + y.plus + self._gap(b, q)
            if gap < self._gap(p, q):
                gaps[p, q] = gap
        return Path(self.variables, gaps)


def shape(value: Value) -> Hashable:
    """Values of one shape differ only in their numbers."""
    return (value.region, value.unit) if isinstance(value, Pointer) else None


def merge(paths: Sequence[Path]) -> list[Path]:
    """Fewer paths that cover them all. Those with different pointers stay apart."""
    alike = defaultdict(list)
    for path in paths:
        shapes = ((name, shape(value)) for name, value in path.variables.items())
        alike[frozenset(pair for pair in shapes if pair[1])].append(path)
    return [_join(group) if group[1:] else group[0] for group in alike.values()]


def _join(paths: Sequence[Path]) -> Path:
    stands_for: dict[Unknown, Sequence[Number]] = {}  # on each of the paths

    def number(values: Sequence[Number]) -> Number:
        if len(set(values)) == 1:
            return values[0]
        pairs = list(zip(paths, values, strict=True))
        hull = Unknown(min(p.least(x) for p, x in pairs), max(p.most(x) for p, x in pairs))
        stands_for[hull] = values
        return Number(hull)

    def value(values: Sequence[Value]) -> Value:
        numbers = [each for each in values if isinstance(each, Number)]
        if pointers := [each for each in values if isinstance(each, Pointer)]:
            position = number([each.position for each in pointers])
            length = number([each.length for each in pointers])
            indexes = [each.outer_index for each in pointers if each.outer_index]
            index = number(indexes) if len(indexes) == len(pointers) else None
            return pointers[0]._replace(position=position, length=length, outer_index=index)
        return number(numbers) if len(numbers) == len(values) else None

    def gap(a: Unknown, b: Unknown) -> int:
        xs, ys = (stands_for.get(each, [Number(each)] * len(paths)) for each in (a, b))
        return max(map(Path.most, paths, xs, ys))

    joined = Path(
        {name: value([p.variables.get(name) for p in paths]) for name in paths[0].variables}
    )
    pairs = {pair for path in paths for pair in path.gaps}
    held = {each.unknown for each in joined.variables.values() if isinstance(each, Number)}
    pairs.update(product(stands_for, held), product(held, stands_for))
    # The ranges come first, so that no gap is kept that they imply.
    for ranges in (True, False):
        gaps = {(a, b): gap(a, b) for a, b in pairs if (_ZERO in (a, b)) == ranges}
        tighter = {pair: most for pair, most in gaps.items() if most < joined._gap(*pair)}
        joined = replace(joined, gaps=joined.gaps | tighter)
    return joined
