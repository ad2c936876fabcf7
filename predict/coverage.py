"""Finds the recorded calls that a plan's bundles cover, for both prediction and replay.

A bundle's steps are matched against consecutive calls, much as a regular expression is matched
against text. A call step matches a call of that name from that place in the source, whose arguments
are those that the step would pass. A loop or a test that depends on a result follows the recorded
result. One that the host decides is greedy, and matches whenever it can. The bundles take their
turns in the plan's order, and a call that one bundle has matched is not available to later ones.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import pairwise
from typing import NamedTuple

from callfold.edl import Field
from callfold.store.plan.plan import Bundle, CallStep, ForEach, If, Step, StepOutput, walk
from callfold.store.trace.calls import Call, Enclave, Function
from callfold.store.trace.stacks import Frame, Stack
from callfold.store.trace.trace import Elements, Trace

_RETRIED_CALLS = 64  # after a failed match, only this many of its last calls are tried as starts


class Position(NamedTuple):
    """The step and the round of a bundle that one call matched."""

    step: CallStep
    round: int | None  # the round of the innermost loop; None outside any loop


@dataclass(frozen=True, eq=False)
class Instance:
    """One pass of the program through a bundle's steps."""

    bundle: Bundle
    calls: list[Call]
    positions: list[Position]  # one for each call


def only_interface(trace: Trace, digest: str) -> Trace:
    """Returns the trace without the enclaves that are known to have another interface."""
    return only_enclaves(trace, lambda e: not e.layout or e.layout.digest == digest)


def only_enclaves(trace: Trace, is_kept: Callable[[Enclave], bool]) -> Trace:
    others = {enclave for enclave in trace.enclaves if not is_kept(enclave)}
    if not others:
        return trace
    return replace(
        trace,
        enclaves=[enclave for enclave in trace.enclaves if enclave not in others],
        calls=[call for call in trace.calls if call.function.enclave not in others],
    )


def find_instances(
    trace: Trace, bundles: Sequence[Bundle], runs: Iterable[Sequence[Call]] | None = None
) -> list[Instance]:
    return Coverage(trace, runs).instances(bundles)


class Coverage:
    """Finds the instances of bundles in one trace.

    It remembers its matches, since the planner tries the same bundles in many orders.
    """

    def __init__(self, trace: Trace, runs: Iterable[Sequence[Call]] | None = None) -> None:
        """Each of `runs` is a list of consecutive calls. The default is `trace.runs`."""
        self._trace, self._given_runs = trace, runs
        self._elements = cache(trace.elements)
        self._matchers: dict[object, _Matcher] = {}

    @cached_property
    def _calls(self) -> list[Call | None]:
        """The calls of all runs in one list, with None after each run so that no match crosses."""
        runs = self._trace.runs if self._given_runs is None else self._given_runs
        return [call for run in runs for call in (*run, None)]

    @cached_property
    def _ends_of_runs(self) -> bytes:
        return bytes(call is None for call in self._calls)

    @cached_property
    def _by_place(self) -> dict[tuple[str, Stack], list[int]]:
        """The indexes in `_calls` of the foldable calls, by name and stack."""
        positions = defaultdict(list)
        for at, call in enumerate(self._calls):
            if call and call.is_foldable:
                positions[call.name, call.stack].append(at)
        return positions

    def instances(self, bundles: Sequence[Bundle]) -> list[Instance]:
        """Returns the instances of the bundles. If two match a call, the earlier bundle gets it."""
        taken = bytearray(self._ends_of_runs if bundles else b"")
        found: list[Instance] = []
        for bundle in bundles:
            key = bundle.steps, bundle.function, bundle.max_pause_us
            if key not in self._matchers:
                self._matchers[key] = _Matcher(bundle, self._calls, self._by_place, self._elements)
            found += (Instance(bundle, *claimed) for claimed in self._matchers[key].claim(taken))
        return found


class _Match(NamedTuple):
    calls: list[Call]  # empty if the match failed
    positions: list[Position]
    furthest: int  # the highest index that the match examined
    limit: int  # the index of the first call that was not available to the match


class _Matcher:
    """Matches the steps of one bundle against recorded calls."""

    def __init__(
        self,
        bundle: Bundle,
        calls: Sequence[Call | None],
        by_place: Mapping[tuple[str, Stack], list[int]],
        elements: Callable[[Call, Field], Elements | None],
    ) -> None:
        self._bundle, self._calls, self._elements = bundle, calls, elements
        self._callers = cache(self._find_callers)
        self._parameter_checks = cache(_parameter_checks)
        steps = [step for step in walk(bundle.steps) if isinstance(step, CallStep)]
        self._starts = sorted(
            at
            for (name, stack), positions in by_place.items()
            if any(s.call == name and self._callers(stack, s) is not None for s in steps)
            for at in positions
        )
        self._matches: dict[int, _Match] = {}
        # If every step is inside a loop or a branch, no call marks where an instance begins or
        # ends, so a long pause has to end it.
        self._ends_at_pauses = not any(isinstance(step, CallStep) for step in bundle.steps)
        # The remaining attributes are the state of the current match.
        self._at = self._furthest = self._limit = 0
        self._matched: list[Call] = []
        self._positions: list[Position] = []
        self._results: dict[str, Call] = {}  # the call that each label last matched
        self._created: dict[object, int] = {}  # the index of the call that created each handle
        self._outer_frames: tuple[Frame, ...] = ()  # the callers, which all calls must share

    def claim(self, taken: bytearray) -> Iterator[tuple[list[Call], list[Position]]]:
        """Yields each instance among the calls that are not `taken`, and marks its calls taken."""
        resume = limit = 0
        for start in self._starts:
            if start < resume or taken[start]:
                continue
            if start > limit or not limit:
                limit = taken.index(1, start)
            calls, positions, furthest, _ = self._match(start, limit)
            if len(calls) > 1:
                resume = start + len(calls)
                taken[start:resume] = b"\1" * len(calls)
                yield calls, positions
            else:
                # Retrying a long failed match from each of its calls would take quadratic time.
                resume = furthest - _RETRIED_CALLS

    def _match(self, start: int, limit: int) -> _Match:
        known = self._matches.get(start)
        # An earlier match still holds if it had the same limit, or reached neither limit.
        if known and (known.limit == limit or known.furthest < min(known.limit, limit)):
            return known
        self._at, self._furthest, self._limit = start, start, limit
        self._matched, self._positions, self._results, self._created = [], [], {}, {}
        calls = self._matched if self._steps(self._bundle.steps, None) else []
        self._matches[start] = _Match(calls, self._positions, self._furthest, limit)
        return self._matches[start]

    def _steps(self, steps: Sequence[Step], round_number: int | None) -> bool:
        """Matches the steps at the current call. `round_number` is that of the innermost loop."""
        for step in steps:
            if isinstance(step, CallStep):
                fits = self._call(step, round_number)
            elif isinstance(step, ForEach):
                fits = self._loop(step)
            else:
                fits = self._branch(step, round_number)
            if not fits:
                return False
        return True

    def _loop(self, loop: ForEach) -> bool:
        if loop.count:
            count = self._results[loop.count].signed_result
            return 0 <= count <= len(self._calls) and all(
                self._steps(loop.body, round_number) for round_number in range(count)
            )
        count = 0
        while self._attempt(loop.body, count):
            count += 1
        return True

    def _branch(self, branch: If, round_number: int | None) -> bool:
        if branch.test:
            taken = branch.test.holds(self._results[branch.test.step].signed_result)
            return not taken or self._steps(branch.body, round_number)
        self._attempt(branch.body, round_number)
        return True

    def _attempt(self, steps: Sequence[Step], round_number: int | None) -> bool:
        """Matches the steps if that consumes at least one call, and otherwise backtracks."""
        at, n_calls = self._at, len(self._matched)
        if not self._paused() and self._steps(steps, round_number) and self._at > at:
            return True
        self._at = at
        del self._matched[n_calls:], self._positions[n_calls:]
        return False

    def _paused(self) -> bool:
        if not (self._ends_at_pauses and self._matched and self._at < self._limit):
            return False
        call = self._calls[self._at]
        return bool(call and call.gap_after(self._matched[-1]) > 1000 * self._bundle.max_pause_us)

    def _call(self, step: CallStep, round_number: int | None) -> bool:
        call = self._calls[self._at]
        if not call or self._at == self._limit or call.name != step.call or not call.is_foldable:
            return False
        outer_frames = self._callers(call.stack, step)
        first = self._matched[0] if self._matched else call
        if call is first and outer_frames is not None:
            self._outer_frames = outer_frames
        if outer_frames != self._outer_frames:
            return False
        if call.function.enclave is not first.function.enclave:
            return False
        if not self._arguments_agree(step, call, round_number):
            return False
        if call.function.creates_handle and call.result:
            self._created[call.result] = self._at
        self._results[step.label] = call
        self._matched.append(call)
        self._positions.append(Position(step, round_number))
        self._at += 1
        self._furthest = max(self._furthest, self._at)
        return True

    def _arguments_agree(self, step: CallStep, call: Call, round_number: int | None) -> bool:
        """Whether the graph could have given the call the arguments that were recorded."""
        for parameter, source, is_handle in self._parameter_checks(step, call.function):
            argument = call.input(parameter)
            # In the first round, the host supplies a value that later comes from `previous`.
            if source and (round_number or not source.previous):
                if not self._supplies(source, round_number or 0, argument, parameter.size):
                    return False
            # The host cannot supply a handle that this same graph has yet to create.
            elif is_handle and self._created.get(argument, self._at) < self._at:
                return False
        return True

    def _supplies(self, source: StepOutput, round_number: int, argument: object, size: int) -> bool:
        """Whether the earlier step that `source` names produced this argument."""
        producer = self._results[source.step]
        if not source.buffer:
            return producer.signed_result % (1 << 8 * size) == argument
        buffer = producer.parameters[producer.function.positions[source.buffer]]
        if source.element:
            elements = self._elements(producer, buffer)
            return bool(
                elements and isinstance(argument, int) and elements.may_be(round_number, argument)
            )
        contents = producer.contents(buffer, after=True)
        return contents is not None and contents.identity == argument

    def _find_callers(self, stack: Stack, step: CallStep) -> tuple[Frame, ...] | None:
        """Returns the frames outside the bundle's function, if the stack has the step's place.

        Returns None if a call with this stack was not made from the step's line and callee.
        """
        frames = stack.frames
        callees = [frame.function for frame in frames[1:]] + [""]
        # `via` may also name a function of the user's that is reached through library frames.
        user_calls = {(frame, callee.function) for frame, callee in pairwise(stack.user_frames)}
        for depth in reversed(range(len(frames))):
            function, _, line = frames[depth]
            is_via = step.via in ("", callees[depth]) or (frames[depth], step.via) in user_calls
            in_place = step.line in (0, line) and is_via
            if function == self._bundle.function and in_place:
                return tuple(frames[:depth])
        return None


def _parameter_checks(
    step: CallStep, function: Function
) -> list[tuple[Field, StepOutput | None, bool]]:
    """Returns (parameter, source, is_handle) for each parameter that a match must check.

    Those are the parameters that an earlier step supplies, and the handles.
    """
    parameters = function.signature.parameters if function.signature else ()
    checks = []
    for parameter in parameters:
        source = step.arguments.get(parameter.name)
        is_handle = function.is_handle(parameter) and not parameter.buffer
        if source or is_handle:
            checks.append((parameter, source, is_handle))
    return checks
