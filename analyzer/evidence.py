"""Reads, from recorded values, how a call depends on the calls before it."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from callfold.analyzer.shapes import Pass, Term
from callfold.edl import Field
from callfold.store import Call

_TOO_LARGE_FOR_CHANCE = 1 << 16
_UNSIGNED = ("u", "size_t", "bool")


@dataclass(slots=True)
class Moment:
    """One pass through some terms, and what a graph would know at that point."""

    done: Pass
    outer: "Moment | None" = field(default=None, repr=False)
    index: int = 0  # the round of the innermost loop
    before: Pass | None = None  # the round before

    def call(self, term: Term) -> Call:
        found = self.done.get(term)
        if isinstance(found, Call):
            return found
        assert self.outer
        return self.outer.call(term)


def with_results(
    scope: Sequence[Term], moments: Sequence[Moment]
) -> Iterator[tuple[Term, list[int]]]:
    """The earlier calls that have a result, nearest first, with its value at each moment."""
    for term in reversed(scope):
        if moments[0].call(term).result is not None:
            yield term, [moment.call(term).signed_result for moment in moments]


class Output(NamedTuple):
    value: int
    is_number: bool  # if not, a hash stands in for every value but zero


def written(call: Call) -> dict[str, Output]:
    """The single values that a call wrote through pointers."""
    found = {}
    for parameter in call.parameters:
        buffer = parameter.buffer
        if buffer and buffer.outward and not buffer.is_list:
            contents = call.contents(parameter, after=True)
            if contents and contents.size <= 8:
                number = contents.number(signed=not buffer.element.startswith(_UNSIGNED))
                value = contents.hash if number is None else number
                found[parameter.name] = Output(value, contents.payload is not None)
    return found


def outputs(calls: Sequence[Call]) -> Iterator[tuple[str, list[int]]]:
    """Each single value that these calls of one ECall all gave, by its name in a message."""
    if all(call.result is not None for call in calls):
        yield f"the result of {calls[0].name}", [call.signed_result for call in calls]
    each = list(map(written, calls)) if written(calls[0]) else [{}]
    for name in each[0]:
        if all(name in values for values in each):
            yield f"{name} of {calls[0].name}", [values[name].value for values in each]


def passes_on(givers: Iterable[object], values: Sequence[object], parameter: Field) -> bool:
    """Whether each of `givers` is a call whose result is the matching value."""
    mask = (1 << 8 * parameter.size) - 1
    return all(
        isinstance(giver, Call) and giver.result is not None and giver.signed_result & mask == value
        for giver, value in zip(givers, values, strict=True)
    )


def is_telling(values: Sequence[object], *, is_handle: bool) -> bool:
    """Whether a match with these values is more than two zeroes being equal."""
    first = values[0]
    large = isinstance(first, int) and _TOO_LARGE_FOR_CHANCE < first < (1 << 31) - 1
    return len(set(values)) > 1 or (bool(first) and is_handle) or large


def filled_buffers(scope: Sequence[Term], moment: Moment) -> Iterator[tuple[Term, Field]]:
    for term in reversed(scope):
        for parameter in moment.call(term).parameters:
            if parameter.buffer and parameter.buffer.outward:
                yield term, parameter


def separating_test(taken: set[int], skipped: set[int]) -> tuple[str, int] | None:
    """A comparison that holds for just the results after which a branch was taken."""
    if not taken.isdisjoint(skipped):
        return None
    if skipped == {0} or (len(skipped) == 1 and len(taken) > 1):
        return "!=", min(skipped)
    if len(taken) == 1:
        return "==", min(taken)
    if max(taken) < min(skipped):
        return "<", min(skipped) if max(taken) >= 0 or min(skipped) < 0 else 0
    if max(skipped) < min(taken):
        return ">=", min(taken) if max(skipped) >= 0 or min(taken) < 0 else 0
    return None


def decides(given: Sequence[int], taking: Sequence[bool]) -> bool:
    """Whether an output that often repeats always comes with the same decision."""
    return len(set(zip(given, taking, strict=True))) == len(set(given)) <= len(given) // 2


def ends_loop(runs: Sequence[Sequence[int]]) -> bool:
    """Whether, given a call's results in each run of a loop, the last one looks like a signal."""
    last = {results[-1] for results in runs}
    earlier = [result for results in runs for result in results[:-1]]
    if len(earlier) < 2 or not last.isdisjoint(earlier):
        return False
    return (
        len(set(earlier)) == 1
        or last <= {0, -1}
        or (len(last) == 1 and len(set(map(len, runs))) > 1)
    )


def counts_with_rounds(moments: Sequence[Moment], values: Sequence[object]) -> bool:
    """Whether a value steps evenly from round to round, as the loop's own variable does."""
    steps = {
        after - before
        for moment, before, after in zip(moments[1:], values, values[1:], strict=False)
        if moment.index and isinstance(before, int) and isinstance(after, int)
    }
    return len(steps) == 1


def may_follow_from(given: Sequence[int], values: Sequence[object]) -> bool:
    """Whether a value varies, and never without this output varying too."""
    pairs = set(zip(given, values, strict=True))
    return len(set(values)) > 2 and len(pairs) == len(set(given))


def is_computed_from(results: Sequence[int], values: Sequence[object]) -> bool:
    """Whether a value varies as a linear function of a result."""
    points = sorted({(x, y) for x, y in zip(results, values, strict=True) if isinstance(y, int)})
    if len({y for _, y in points}) < 3:
        return False
    (x0, y0), (x1, y1) = points[0], points[-1]
    return x0 != x1 and all((y - y0) * (x1 - x0) == (y1 - y0) * (x - x0) for x, y in points)
