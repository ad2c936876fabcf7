"""Tests on recorded values that show how a call depends on the calls before it.

The report and the planner's graph builder both use them.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from callfold.analyzer.structure.shapes import Pass, Term
from callfold.edl import Field
from callfold.store import Call

_TOO_LARGE_FOR_CHANCE = 1 << 16
_TOO_LARGE_FOR_A_CONSTANT = 1 << 32
_NO_HANDLE = (0, -1, (1 << 32) - 1, (1 << 64) - 1)
_UNSIGNED = ("u", "size_t", "bool")


@dataclass(slots=True)
class Moment:
    """A pass together with the passes around it, which is all that a graph would know there."""

    done: Pass  # the pass itself
    outer: "Moment | None" = field(default=None, repr=False)  # the pass that holds this round
    index: int = 0  # the number of this round in its loop
    before: Pass | None = None  # the previous round

    def call(self, term: Term) -> Call:
        """Returns a term's call in this pass, or in the nearest enclosing pass that has it."""
        found = self.done.get(term)
        if isinstance(found, Call):
            return found
        assert self.outer
        return self.outer.call(term)


def with_results(
    scope: Sequence[Term], moments: Sequence[Moment]
) -> Iterator[tuple[Term, list[int]]]:
    """Yields the terms in `scope` that have a result, nearest first, with each moment's result."""
    for term in reversed(scope):
        if moments[0].call(term).result is not None:
            yield term, [moment.call(term).signed_result for moment in moments]


class Output(NamedTuple):
    value: int
    is_number: bool  # If False, the trace has only a hash, which stands for any value but zero.


def written(call: Call) -> dict[str, Output]:
    """Returns the single values that a call wrote through pointers."""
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
    """Yields each single output that all these calls of one ECall have, with its values.

    An output is named as a message would name it, such as "the result of get".
    """
    if all(call.result is not None for call in calls):
        yield f"the result of {calls[0].name}", [call.signed_result for call in calls]
    if not written(calls[0]):
        return
    by_call = list(map(written, calls))
    for name in by_call[0]:
        if all(name in values for values in by_call):
            yield f"{name} of {calls[0].name}", [values[name].value for values in by_call]


def passes_on(producers: Iterable[object], values: Sequence[object], parameter: Field) -> bool:
    """Returns whether each producer is a call whose result was passed on as the matching value."""
    mask = (1 << 8 * parameter.size) - 1
    return all(
        isinstance(call, Call) and call.result is not None and call.signed_result & mask == value
        for call, value in zip(producers, values, strict=True)
    )


def rules_out_chance(values: Sequence[object], *, is_handle: bool) -> bool:
    """Returns whether a match with these values is evidence of a flow of data.

    Two small constants are often equal by chance. So the values must vary, or be a handle other
    than zero, or be large.
    """
    first = values[0]
    large = isinstance(first, int) and _TOO_LARGE_FOR_CHANCE < first < (1 << 31) - 1
    return len(set(values)) > 1 or (bool(first) and is_handle) or large


def filled_buffers(scope: Sequence[Term], moment: Moment) -> Iterator[tuple[Term, Field]]:
    """Yields the output buffers of the terms in `scope`, nearest first."""
    for term in reversed(scope):
        for parameter in moment.call(term).parameters:
            if parameter.buffer and parameter.buffer.outward:
                yield term, parameter


def gives_handle(call: Call, output: str = "") -> bool:
    """Returns whether a call's result, or the output of this name, is a handle."""
    signature = call.function.signature
    result = signature.result if signature else None
    field = next(p for p in call.parameters if p.name == output) if output else result
    return bool(field and call.function.is_handle(field))


def could_be_written(operator: str, constant: int, *, is_handle: bool) -> bool:
    """Returns whether a program's source could hold this test.

    A program asks only whether it got a handle. A huge constant is a handle or an address of this
    run, even if no hint says so.
    """
    if operator in ("==", "!=") and constant in _NO_HANDLE:
        return True
    if is_handle:
        return operator in ("<", ">=") and constant == 0
    return abs(constant) < _TOO_LARGE_FOR_A_CONSTANT


def separating_test(
    taken: set[int], skipped: set[int], *, is_handle: bool = False
) -> tuple[str, int] | None:
    """Returns an operator and a number that hold for all of `taken` and none of `skipped`.

    If the sign alone separates the two sets, the comparison is with 0, as a programmer's would be.
    """
    tests = _separating_tests(taken, skipped) if taken.isdisjoint(skipped) else ()
    return next((test for test in tests if could_be_written(*test, is_handle=is_handle)), None)


def _separating_tests(taken: set[int], skipped: set[int]) -> Iterator[tuple[str, int]]:
    """Yields the tests that separate two disjoint sets, the plainest first."""
    if skipped == {0} or (len(skipped) == 1 and len(taken) > 1):
        yield "!=", min(skipped)
    if len(taken) == 1:
        yield "==", min(taken)
    if len(skipped) == 1:
        yield "!=", min(skipped)
    if max(taken) < min(skipped):
        yield "<", 0 if max(taken) < 0 <= min(skipped) else min(skipped)
    if max(skipped) < min(taken):
        yield ">=", 0 if max(skipped) < 0 <= min(taken) else min(taken)


def decides(output_values: Sequence[int], decisions: Sequence[bool]) -> bool:
    """Returns whether an output's values often repeat, and each always gives the same decision."""
    return (
        len(set(zip(output_values, decisions, strict=True)))
        == len(set(output_values))
        <= len(output_values) // 2
    )


def ends_loop(runs: Sequence[Sequence[int]]) -> bool:
    """Returns whether a call's last result in each execution of a loop looks like a stop signal.

    `runs` has the call's results in each execution. A signal never occurs in an earlier round. In
    addition, the earlier results must all be equal, or the signal must be 0 or -1, or the same
    signal must end executions of different lengths.
    """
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
    """Returns whether a value changes by the same step in every round, as a loop counter does."""
    steps = {
        after - before
        for moment, before, after in zip(moments[1:], values, values[1:], strict=False)
        if moment.index and isinstance(before, int) and isinstance(after, int)
    }
    return len(steps) == 1


def may_follow_from(output_values: Sequence[int], values: Sequence[object]) -> bool:
    """Returns whether a value varies, but is always the same for the same output."""
    pairs = set(zip(output_values, values, strict=True))
    return len(set(values)) > 2 and len(pairs) == len(set(output_values))


def is_computed_from(results: Sequence[int], values: Sequence[object]) -> bool:
    """Returns whether a value varies as a linear function of a result."""
    points = sorted({(x, y) for x, y in zip(results, values, strict=True) if isinstance(y, int)})
    if len({y for _, y in points}) < 3:
        return False
    (x0, y0), (x1, y1) = points[0], points[-1]
    return x0 != x1 and all((y - y0) * (x1 - x0) == (y1 - y0) * (x - x0) for x, y in points)
