"""Writes a shape as text, and the number of its ECalls as a formula such as `1 + 8n`.

Each loop and each optional group gives a *series*: how often it ran in each pass. The solver takes
the series in the order of the terms. It explains each one as a constant, or as a linear function
of an earlier variable, or else makes it a new variable.

Suppose that `begin · ( get · [ drop ] )ⁿ` has three passes, in which the loop has 2, 4 and 8
rounds. That series becomes n. If `drop` runs 1, 3 and 7 times, that is n - 1, and the formula is
`2n`. If `drop` runs 1, 1 and 5 times, it gets a variable of its own, which gives `1 + n + p`.
"""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from callfold.analyzer.structure.shapes import (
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
_LARGE_COUNT = 32  # Two counts this large are unlikely to be nearly equal by chance.

# Maps each product of variables to its coefficient: 1 + 2nm is {(): 1, ("n", "m"): 2}.
_Polynomial = Counter[tuple[str, ...]]
# A count for each pass. It is None for a pass that never reached the loop in question.
_Series = Sequence[int | None]


@dataclass(frozen=True)
class Formula:
    expression: str  # the shape as text, such as `begin · ( get )ⁿ`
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
    """Returns a formula that is exact for every pass of the shape."""
    solver = _Solver([first_call(pass_).weight for pass_ in shape.passes])
    expression, total = solver.terms(shape, [[pass_] for pass_ in shape.passes], Counter({(): 1}))
    ranges = {name: _known(series) for name, series in solver.variables.items()}
    coefficients = {names: coefficient for names, coefficient in total.items() if coefficient}
    return Formula(expression, coefficients, {n: (min(v), max(v)) for n, v in ranges.items()})


class _Solver:
    def __init__(self, weights: list[int]) -> None:
        self.variables: dict[str, _Series] = {}
        self._weights = weights

    def _counts(self, passes: list[list[Pass]]) -> list[int]:
        """Counts the inner passes in each pass of the whole shape, without that pass's weight."""
        pairs = zip(passes, self._weights, strict=True)
        return [count_passes(inner) // weight for inner, weight in pairs]

    def terms(
        self, shape: Shape, passes: list[list[Pass]], times: _Polynomial
    ) -> tuple[str, _Polynomial]:
        """Returns the text of a shape's terms, and the number of their calls.

        `shape` may be the body of a loop. So `passes` has a list for each pass of the whole shape,
        which holds its passes through these terms. `times` is the length of that list.
        """
        parts, total = [], _Polynomial()
        for group, always in shape.groups():
            if always:
                group_passes, group_times = passes, times
            else:
                group_passes = [[pass_ for pass_ in own if group[0] in pass_] for own in passes]
                group_times = self._explain(self._counts(group_passes), _BRANCH_NAMES)
            texts = []
            for term in group:
                if term.is_loop:
                    text, count = self._loop(shape, term, group_passes, group_times)
                else:
                    text, count = term.name, group_times
                texts.append(text)
                total.update(count)
            parts.append(" · ".join(texts) if always else f"[ {' · '.join(texts)} ]")
        return " · ".join(parts), total

    def _loop(
        self, shape: Shape, loop: Term, passes: list[list[Pass]], times: _Polynomial
    ) -> tuple[str, _Polynomial]:
        inner = [[round_ for pass_ in own for round_ in rounds(pass_, loop)] for own in passes]
        lengths = [{loop_length(pass_, loop) for pass_ in own} for own in passes]
        if all(len(seen) <= 1 for seen in lengths):
            each = self._explain([min(seen, default=None) for seen in lengths], _LOOP_NAMES)
            count, power = _product(times, each), _text(each)
        else:
            # This inner loop's length varies within a pass, so its variable counts all its rounds.
            count, power = self._explain(self._counts(inner), _LOOP_NAMES), "*"
        text, total = self.terms(shape.inside(loop), inner, count)
        if power != "1":
            text = f"( {text} ){power.translate(_SUPERSCRIPTS)}"
        return text, total

    def _explain(self, series: _Series, names: str) -> _Polynomial:
        """Expresses a series as a constant, by an earlier variable, or as a new variable."""
        values = _known(series)
        for name, other in self.variables.items():
            # Two large constants that nearly agree are related, as 254 is to a table's 255 rows.
            if len(set(values)) == len(set(_known(other))) == 1:
                offset = values[0] - _known(other)[0]
                if abs(offset) <= 2 and values[0] >= _LARGE_COUNT:
                    return Counter({(name,): 1, (): offset})
        # A constant needs two passes as evidence. The first count in a formula becomes a variable
        # even so, unless it is 1, because `( get )ⁿ` reads better than `( get )¹⁰⁰`.
        if len(set(values)) == 1 and len(values) > 1 and (self.variables or values[0] == 1):
            return Counter({(): values[0]})
        for name, other in self.variables.items():
            if line := _fit(other, series):
                slope, offset = line
                return Counter({(name,): slope, (): offset})
        unused = (name for name in names if name not in self.variables)
        name = next(unused, f"{names[0]}{len(self.variables)}")
        self.variables[name] = series
        return Counter({(name,): 1})


def _fit(xs: _Series, ys: _Series) -> tuple[int, int] | None:
    """Returns whole numbers a and b with y = ax + b at every point, or None.

    Any two points lie on a line, so it takes three, unless the two series are simply equal.
    """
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


def _product(left: _Polynomial, right: _Polynomial) -> _Polynomial:
    product = _Polynomial()
    for names, a in left.items():
        for more, b in right.items():
            product[names + more] += a * b
    return product


def _text(coefficients: Mapping[tuple[str, ...], int]) -> str:
    """Writes a polynomial with its lowest degree first, and its negative parts last."""
    text = ""
    for names, coefficient in sorted(coefficients.items(), key=lambda c: (c[1] < 0, len(c[0]))):
        if coefficient:
            size = "" if abs(coefficient) == 1 and names else abs(coefficient)
            sign = "-" if coefficient < 0 else "+"
            factors = "".join(_power(name, n) for name, n in Counter(names).items())
            text += f" {sign} {size}{factors}"
    if text.startswith(" - "):
        return "-" + text.removeprefix(" - ")
    return text.removeprefix(" + ") or "0"


def _power(name: str, exponent: int) -> str:
    return name if exponent == 1 else name + str(exponent).translate(_SUPERSCRIPTS)
