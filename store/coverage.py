"""Which recorded calls a plan's bundles cover. Prediction and replay both go by this."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import NamedTuple

from callfold.edl import Field
from callfold.store.calls import Call, Function
from callfold.store.plan import Bundle, CallStep, ForEach, If, Source, Step, walk
from callfold.store.stacks import Frame, Stack
from callfold.store.trace import Elements, Trace

# What the host tells a running graph, in order: a call's arguments, a count, or a decision.
Choice = tuple[CallStep, Call] | int

_LONG_FAILURE = 64


@dataclass(frozen=True, eq=False)
class Instance:
    """One run of a bundle's graph."""

    bundle: Bundle
    calls: list[Call]
    choices: list[Choice]


def only_interface(trace: Trace, digest: str) -> Trace:
    """A plan is for one interface: leave out the calls of enclaves that have another."""
    others = {e for e in trace.enclaves if e.layout and e.layout.digest != digest}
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
    """Remembers what it has matched, since a planner tries the same bundles in many orders."""

    def __init__(self, trace: Trace, runs: Iterable[Sequence[Call]] | None = None) -> None:
        """`runs` are of consecutive calls; all the trace's by default."""
        self._trace, self._given = trace, runs
        self._elements = cache(trace.elements)
        self._matchers: dict[object, _Matcher] = {}

    @cached_property
    def _calls(self) -> list[Call | None]:
        """None ends each run."""
        runs = self._trace.runs if self._given is None else self._given
        return [call for run in runs for call in (*run, None)]

    @cached_property
    def _by_place(self) -> dict[tuple[str, Stack], list[int]]:
        positions = defaultdict(list)
        for at, call in enumerate(self._calls):
            if call and call.is_foldable:
                positions[call.name, call.stack].append(at)
        return positions

    def instances(self, bundles: Sequence[Bundle]) -> list[Instance]:
        """Where the bundles fit. The earlier bundle gets a call."""
        taken = bytearray(call is None for call in self._calls) if bundles else bytearray()
        found: list[Instance] = []
        for bundle in bundles:
            key = bundle.steps, bundle.function, bundle.max_pause_us
            if key not in self._matchers:
                self._matchers[key] = _Matcher(bundle, self._calls, self._by_place, self._elements)
            found += (Instance(bundle, *claimed) for claimed in self._matchers[key].claim(taken))
        return found


class _Match(NamedTuple):
    calls: list[Call]  # none if it failed
    choices: list[Choice]
    furthest: int  # the last position that was looked at
    limit: int  # the first one that was not free


class _Matcher:
    """Runs a graph over recorded calls, with their recorded results."""

    def __init__(
        self,
        bundle: Bundle,
        calls: Sequence[Call | None],
        by_place: Mapping[tuple[str, Stack], list[int]],
        elements: Callable[[Call, Field], Elements | None],
    ) -> None:
        self._bundle, self._calls, self._elements = bundle, calls, elements
        self._callers = cache(self._find_callers)
        self._checks = cache(_checks)
        steps = [step for step in walk(bundle.steps) if isinstance(step, CallStep)]
        self._starts = sorted(
            at
            for (name, stack), positions in by_place.items()
            if any(s.call == name and self._callers(stack, s) is not None for s in steps)
            for at in positions
        )
        self._matches: dict[int, _Match] = {}
        # Only time tells where one activation ends if no call has to begin or end it.
        self._heeds_pauses = not any(isinstance(step, CallStep) for step in bundle.steps)
        self._at = self._furthest = self._limit = 0
        self._matched: list[Call] = []
        self._choices: list[Choice] = []
        self._results: dict[str, Call] = {}
        self._created: dict[object, int] = {}
        self._above: tuple[Frame, ...] = ()

    def claim(self, taken: bytearray) -> Iterator[tuple[list[Call], list[Choice]]]:
        """Yield each instance among the calls that are not taken, and take its calls."""
        resume = limit = 0
        for start in self._starts:
            if start < resume or taken[start]:
                continue
            if start > limit or not limit:
                limit = taken.index(1, start)
            calls, choices, furthest, _ = self._match(start, limit)
            if len(calls) > 1:
                resume = start + len(calls)
                taken[start:resume] = b"\1" * len(calls)
                yield calls, choices
            else:
                # Trying a long failure again from each of its calls would take quadratic time.
                resume = furthest - _LONG_FAILURE

    def _match(self, start: int, limit: int) -> _Match:
        known = self._matches.get(start)
        if known and (known.limit == limit or known.furthest < min(known.limit, limit)):
            return known
        self._at, self._furthest, self._limit = start, start, limit
        self._matched, self._choices, self._results, self._created = [], [], {}, {}
        calls = self._matched if self._steps(self._bundle.steps, None) else []
        self._matches[start] = _Match(calls, self._choices, self._furthest, limit)
        return self._matches[start]

    def _steps(self, steps: Sequence[Step], index: int | None) -> bool:
        """`index` is the round of the innermost loop."""
        for step in steps:
            if isinstance(step, CallStep):
                fits = self._call(step, index)
            elif isinstance(step, ForEach):
                fits = self._loop(step)
            else:
                fits = self._branch(step, index)
            if not fits:
                return False
        return True

    def _loop(self, loop: ForEach) -> bool:
        if loop.count:
            count = self._results[loop.count].signed_result
            return 0 <= count <= len(self._calls) and all(
                self._steps(loop.body, index) for index in range(count)
            )
        slot, count = len(self._choices), 0
        self._choices.append(0)
        while self._attempt(loop.body, count):
            count += 1
        self._choices[slot] = count
        return True

    def _branch(self, branch: If, index: int | None) -> bool:
        if branch.test:
            taken = branch.test.holds(self._results[branch.test.step].signed_result)
            return not taken or self._steps(branch.body, index)
        slot = len(self._choices)
        self._choices.append(0)
        self._choices[slot] = int(self._attempt(branch.body, index))
        return True

    def _attempt(self, steps: Sequence[Step], index: int | None) -> bool:
        """Match at least one call, or leave everything as it was."""
        at, n_calls, n_choices = self._at, len(self._matched), len(self._choices)
        if not self._paused() and self._steps(steps, index) and self._at > at:
            return True
        self._at = at
        del self._matched[n_calls:], self._choices[n_choices:]
        return False

    def _paused(self) -> bool:
        if not (self._heeds_pauses and self._matched and self._at < self._limit):
            return False
        call = self._calls[self._at]
        return bool(call and call.gap_after(self._matched[-1]) > 1000 * self._bundle.max_pause_us)

    def _call(self, step: CallStep, index: int | None) -> bool:
        call = self._calls[self._at]
        if not call or self._at == self._limit or call.name != step.call or not call.is_foldable:
            return False
        above, first = self._callers(call.stack, step), self._matched[0] if self._matched else call
        if call is first and above is not None:
            self._above = above
        if above != self._above or call.function.enclave is not first.function.enclave:
            return False
        if not self._arguments_agree(step, call, index):
            return False
        if call.function.creates_handle and call.result:
            self._created[call.result] = self._at
        self._results[step.label] = call
        self._matched.append(call)
        self._choices.append((step, call))
        self._at += 1
        self._furthest = max(self._furthest, self._at)
        return True

    def _arguments_agree(self, step: CallStep, call: Call, index: int | None) -> bool:
        for parameter, source, is_handle in self._checks(step, call.function):
            argument = call.input(parameter)
            if source and (index or not source.previous):
                if not self._gives(source, index or 0, argument, parameter.size):
                    return False
            # The host cannot supply a handle that this same graph has yet to create.
            elif is_handle and self._created.get(argument, self._at) < self._at:
                return False
        return True

    def _gives(self, source: Source, index: int, argument: object, size: int) -> bool:
        giver = self._results[source.step]
        if not source.buffer:
            return giver.signed_result % (1 << 8 * size) == argument
        buffer = giver.parameters[giver.function.positions[source.buffer]]
        if source.element:
            elements = self._elements(giver, buffer)
            return bool(elements and isinstance(argument, int) and elements.may_be(index, argument))
        contents = giver.contents(buffer, after=True)
        return contents is not None and contents.identity == argument

    def _find_callers(self, stack: Stack, step: CallStep) -> tuple[Frame, ...] | None:
        """The frames above the bundle's function, if the call was made from the step's place."""
        frames = stack.frames
        callees = [frame.function for frame in frames[1:]] + [""]
        for depth in reversed(range(len(frames))):
            function, _, line = frames[depth]
            in_place = step.line in (0, line) and step.via in ("", callees[depth])
            if function == self._bundle.function and in_place:
                return tuple(frames[:depth])
        return None


def _checks(step: CallStep, function: Function) -> list[tuple[Field, Source | None, bool]]:
    """The parameters that the graph supplies, with their sources, and those that are handles."""
    parameters = function.signature.parameters if function.signature else ()
    checks = (
        (p, step.arguments.get(p.name), function.is_handle(p) and not p.buffer) for p in parameters
    )
    return [check for check in checks if any(check[1:])]
