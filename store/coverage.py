"""Which recorded calls a plan's bundles cover. Prediction and replay both go by this."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache

from callfold.store.calls import Call
from callfold.store.plan import Bundle, CallStep, ForEach, If, Source, Step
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
    """Where the bundles fit `runs` of consecutive calls. The earlier bundle gets a call."""
    remaining = list(trace.runs if runs is None else runs)
    instances: list[Instance] = []
    for bundle in bundles:
        matcher = _Matcher(trace, bundle)
        remaining = [rest for run in remaining for rest in matcher.claim(run, instances) if rest]
    return instances


class _Matcher:
    """Runs a graph over recorded calls, with their recorded results."""

    def __init__(self, trace: Trace, bundle: Bundle) -> None:
        self._bundle = bundle
        self._names = set(bundle.calls)
        self._elements = cache(trace.elements)
        self._callers = cache(self._find_callers)
        # Only time tells where one activation ends if no call has to begin or end it.
        self._heeds_pauses = not any(isinstance(step, CallStep) for step in bundle.steps)
        self._run: Sequence[Call] = ()
        self._start = self._at = self._furthest = 0
        self._choices: list[Choice] = []
        self._results: dict[str, Call] = {}
        self._created: dict[int, int] = {}
        self._above: tuple[Frame, ...] = ()

    def claim(self, run: Sequence[Call], instances: list[Instance]) -> Iterator[Sequence[Call]]:
        """Add the instances in `run`, and yield the stretches between them."""
        self._run, names = run, self._names
        unclaimed = start = 0
        while start < len(run):
            if run[start].name not in names:
                start += 1
                continue
            self._start = self._at = self._furthest = start
            self._choices, self._results, self._created = [], {}, {}
            if self._steps(self._bundle.steps, None) and self._at - start > 1:
                instances.append(Instance(self._bundle, list(run[start : self._at]), self._choices))
                yield run[unclaimed:start]
                unclaimed = start = self._at
            else:
                # Trying a long failure again from each of its calls would take quadratic time.
                start = max(start + 1, self._furthest - _LONG_FAILURE)
        yield run[unclaimed:]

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
            return 0 <= count <= len(self._run) and all(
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
        at, n_choices = self._at, len(self._choices)
        if not self._paused() and self._steps(steps, index) and self._at > at:
            return True
        self._at = at
        del self._choices[n_choices:]
        return False

    def _paused(self) -> bool:
        if not (self._heeds_pauses and self._start < self._at < len(self._run)):
            return False
        gap = self._run[self._at].gap_after(self._run[self._at - 1])
        return gap > 1000 * self._bundle.max_pause_us

    def _call(self, step: CallStep, index: int | None) -> bool:
        if self._at == len(self._run):
            return False
        call, first = self._run[self._at], self._run[self._start]
        if call.name != step.call or not call.is_foldable:
            return False
        above = self._callers(call.stack, step)
        if call is first and above is not None:
            self._above = above
        if above != self._above or call.function.enclave is not first.function.enclave:
            return False
        if not self._arguments_agree(step, call, index):
            return False
        if call.result and call.function.creates_handle:
            self._created[call.result] = self._at
        self._results[step.label] = call
        self._choices.append((step, call))
        self._at += 1
        self._furthest = max(self._furthest, self._at)
        return True

    def _arguments_agree(self, step: CallStep, call: Call, index: int | None) -> bool:
        for parameter in call.parameters:
            source = step.arguments.get(parameter.name)
            if source and (index or not source.previous):
                if not self._gives(source, index or 0, call.input(parameter), parameter.size):
                    return False
            elif call.function.is_handle(parameter) and not parameter.buffer:
                # The host cannot supply a handle that this same graph has yet to create.
                made_at = self._created.get(parameter.bits(call.arguments))
                if made_at is not None and made_at < self._at:
                    return False
        return True

    def _gives(self, source: Source, index: int, argument: object, size: int) -> bool:
        giver = self._results[source.step]
        if not source.buffer:
            return giver.signed_result % (1 << 8 * size) == argument
        buffer = next(p for p in giver.parameters if p.name == source.buffer)
        if source.element:
            elements: Elements | None = self._elements(giver, buffer)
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
