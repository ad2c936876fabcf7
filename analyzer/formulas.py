"""A shape as text, and the number of its ECalls as a formula such as `1 + 8n`."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from callfold.analyzer.shapes import (
    Pass,
    Shape,
    Term,
    count_passes,
    first_call,
    loop_length,
    rounds,
)

_LOOP_NAMES, _BRANCH_NAMES = "nmkjih", "prstuvw"
_SUPERSCRIPTS = str.maketrans("nmkjih0123456789+-", "ⁿᵐᵏʲⁱʰ⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻", " ")
_TOO_MANY_FOR_CHANCE = 32

# The coefficient of each product of variables; () is the constant's.
_Sum = Counter[tuple[str, ...]]
# A number for each pass; None where the pass says nothing about it.
_Series = Sequence[int | None]


@dataclass(frozen=True)
class Formula:
    expression: str
    coefficients: Mapping[tuple[str, ...], int]
    variables: Mapping[str, tuple[int, int]]  # the least and the greatest value seen

    def __str__(self) -> str:
        return _text(self.coefficients)

    def evaluate(self, **values: int) -> int:
        return sum(
            coefficient * math.prod(values[name] for name in names)
            for names, coefficient in self.coefficients.items()
        )


def infer_formula(shape: Shape) -> Formula:
    """The formula is exact for every pass: what varies on its own gets a variable of its own."""
    solver = _Solver([first_call(done).weight for done in shape.passes])
    expression, total = solver.terms(shape, [[done] for done in shape.passes], Counter({(): 1}))
    ranges = {name: _known(series) for name, series in solver.variables.items()}
    coefficients = {names: coefficient for names, coefficient in total.items() if coefficient}
    return Formula(expression, coefficients, {n: (min(v), max(v)) for n, v in ranges.items()})


class _Solver:
    def __init__(self, weights: list[int]) -> None:
        self.variables: dict[str, _Series] = {}
        self._weights = weights

    def _counts(self, passes: list[list[Pass]]) -> list[int]:
        return [count_passes(own) // n for own, n in zip(passes, self._weights, strict=True)]

    def terms(self, shape: Shape, passes: list[list[Pass]], times: _Sum) -> tuple[str, _Sum]:
        """`passes` has, for each pass of the whole shape, its passes through these terms."""
        parts, total = [], _Sum()
        for group, always in shape.groups():
            taking = passes if always else [[d for d in own if group[0] in d] for own in passes]
            taken = times if always else self._explain(self._counts(taking), _BRANCH_NAMES)
            texts = []
            for term in group:
                text, count = (
                    self._loop(shape, term, taking, taken) if term.is_loop else (term.name, taken)
                )
                texts.append(text)
                total.update(count)
            parts.append(" · ".join(texts) if always else f"[ {' · '.join(texts)} ]")
        return " · ".join(parts), total

    def _loop(
        self, shape: Shape, loop: Term, passes: list[list[Pass]], times: _Sum
    ) -> tuple[str, _Sum]:
        inner = [[one for done in own for one in rounds(done, loop)] for own in passes]
        lengths = [{loop_length(done, loop) for done in own} for own in passes]
        if all(len(seen) <= 1 for seen in lengths):
            each = self._explain([min(seen, default=None) for seen in lengths], _LOOP_NAMES)
            count, power = _product(times, each), _text(each)
        else:  # its length differs from one run to the next, so count its rounds in all
            count, power = self._explain(self._counts(inner), _LOOP_NAMES), "*"
        text, total = self.terms(shape.inside(loop), inner, count)
        return (text if power == "1" else f"( {text} ){power.translate(_SUPERSCRIPTS)}"), total

    def _explain(self, series: _Series, names: str) -> _Sum:
        """A series as a constant, or in terms of an earlier variable, or as a new one."""
        values = _known(series)
        for name, other in self.variables.items():
            # Such as all of a table's 255 rows but one.
            if len(set(values)) == len(set(_known(other))) == 1:
                offset = values[0] - _known(other)[0]
                if abs(offset) <= 2 and values[0] >= _TOO_MANY_FOR_CHANCE:
                    return Counter({(name,): 1, (): offset})
        # One pass cannot show that a count is fixed, and a lone loop reads best with its n.
        if len(set(values)) == 1 and len(values) > 1 and (self.variables or values[0] == 1):
            return Counter({(): values[0]})
        for name, other in self.variables.items():
            if line := _fit(other, series):
                return Counter({(name,): line[0], (): line[1]})
        unused = (name for name in names if name not in self.variables)
        name = next(unused, f"{names[0]}{len(self.variables)}")
        self.variables[name] = series
        return Counter({(name,): 1})


def _fit(xs: _Series, ys: _Series) -> tuple[int, int] | None:
    """Whole numbers a and b with y = ax + b, if the points are enough to rule out chance."""
    points = {(x, y) for x, y in zip(xs, ys, strict=True) if y is not None}
    known = sorted((x, y) for x, y in points if x is not None)
    if len(known) < len(points) or not known:
        return None
    if all(x == y for x, y in known):
        return 1, 0
    (x0, y0), (x1, y1) = known[0], known[-1]
    if len(known) < 3 or x0 == x1:
        return None
    slope = (y1 - y0) // (x1 - x0)
    offset = y0 - slope * x0
    return (slope, offset) if all(y == slope * x + offset for x, y in known) else None


def _known(series: _Series) -> list[int]:
    return [value for value in series if value is not None]


def _product(left: _Sum, right: _Sum) -> _Sum:
    product = _Sum()
    for names, a in left.items():
        for more, b in right.items():
            product[names + more] += a * b
    return product


def _text(coefficients: Mapping[tuple[str, ...], int]) -> str:
    """The lowest degree first, and whatever is subtracted last."""
    text = ""
    for names, coefficient in sorted(coefficients.items(), key=lambda c: (c[1] < 0, len(c[0]))):
        if coefficient:
            size = "" if abs(coefficient) == 1 and names else abs(coefficient)
            factors = (
                name + (str(power).translate(_SUPERSCRIPTS) if power > 1 else "")
                for name, power in Counter(names).items()
            )
            text += f" {'-' if coefficient < 0 else '+'} {size}{''.join(factors)}"
    return text.removeprefix(" + ").replace(" - ", "-", text.startswith(" - ")) or "0"
