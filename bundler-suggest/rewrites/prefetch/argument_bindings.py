"""Finds, for each call of a getter, the earlier calls that could have prefetched its answer.

A *binding* says where a trigger gets each argument of a getter. In `h = create(); size(h)`, the
argument of `size` is bound to the result of `create`.

The search is one pass over the trace. A getter's *anchor* is the argument that takes the most
different values. Every call *offers* its result, its arguments and the elements of the lists that
it fills. At a call of a getter, the possible triggers are the latest calls that offered the
anchor's value, or for a getter with no anchor, the last few calls on the same thread. Each binding
that explains all the arguments gets a *use*, unless the answer was invalidated since the trigger.
"""

from bisect import bisect_left
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from functools import cache, lru_cache
from itertools import islice, product
from operator import attrgetter
from types import MappingProxyType
from typing import NamedTuple

from callfold.edl import Field
from callfold.edl.hints.hints import held_type, is_builtin
from callfold.predict.simulated_caches import as_applied, number
from callfold.predict.trace_index import TraceIndex
from callfold.store import Call, Enclave, Function
from callfold.store.plan.caches import RESULT, Invalidator, Operand
from callfold.store.plan.file.embedded_interface import is_number, named_field

# An argument is bound to a value of another name only if the two were equal for this many
# different values.
_LEAST_VALUES = 3
_RECENT_TRIGGERS = 3  # how many preceding calls are tried as triggers of a getter with no anchor
_MOST_CHOICES = 16  # how many bindings are tried for one trigger and one call of a getter
_START = attrgetter("start")
# One occasion on which a prefetch runs a getter: a call of the trigger, and the element of its list
# that the getter is run for, if any.
Slot = tuple[Call, int | None]
# Given a trigger's call and a getter's call, a guesser returns the operands that predict one
# argument of the getter.
Guesser = Callable[[Call, Call], list[Operand]]


class Binding(NamedTuple):
    """A trigger, a getter, and the operand that supplies each of the getter's parameters."""

    trigger: str
    getter: str
    arguments: tuple[tuple[str, Operand], ...]

    @property
    def list_name(self) -> str:
        """Returns the trigger's list that the getter is run over, or "" if it is run once."""
        return next((o.name for _, o in self.arguments if o.kind == "element"), "")


class Use(NamedTuple):
    """A call of a getter that a prefetched answer would have served."""

    call: Call  # the program's first call for this answer after the trigger
    # This is the first call with the same inputs since the answer was last invalidated. A cache
    # without a prefetch would miss on that call only.
    first_miss: Call


Uses = dict[Slot, Use]


class BindingSearch(NamedTuple):
    uses: dict[Binding, Uses]
    # For each (trigger, getter), this counts the getter's calls on an element of the trigger's list
    # whose prefetched answer would have been invalidated before the call.
    too_late: Counter[tuple[str, str]]


def find_bindings(
    index: TraceIndex,
    getters: Mapping[str, Collection[Invalidator]],
    deferred: Collection[str],
    guessers: Mapping[str, Guesser] = MappingProxyType({}),
) -> BindingSearch:
    """Returns the bindings that the trace supports, each with its uses.

    `getters` maps each getter to its invalidators. A parameter that `guessers` names is bound only
    by its guesser.
    """
    anchors = {name: _anchor(index.by_name[name], guessers) for name in getters}
    anchor_values = {
        number(call, anchor.name)
        for name, anchor in anchors.items()
        if anchor
        for call in index.by_name[name]
    }
    invalidations = _InvalidationTimes(getters)
    operands_of = cache(lambda function: list(_offered_operands(function)))
    # For each enclave and value, this has the latest call that offered it, by ECall and operand.
    offers: dict[tuple[Enclave, int], dict[tuple[str, Operand], Call]] = defaultdict(dict)
    recent: dict[object, deque[Call]] = defaultdict(lambda: deque(maxlen=_RECENT_TRIGGERS))
    getter_calls: dict[Function, list[Call]] = defaultdict(list)
    first_misses: dict[object, Call] = {}
    uses: dict[Binding, Uses] = defaultdict(dict)
    too_late = Counter[tuple[str, str]]()
    flushed_at = -1  # the start of the last call that was not deferred, and so emptied the queue

    def possible_triggers(call: Call, anchor: Field | None) -> list[tuple[Call, Operand | None]]:
        enclave = call.function.enclave
        if not anchor:
            return [(trigger, None) for trigger in recent[enclave, call.thread]]
        offered = offers.get((enclave, number(call, anchor.name)), {})
        return [(trigger, operand) for (_, operand), trigger in offered.items()]

    def note_uses(call: Call) -> None:
        anchor, invalidated_at = anchors[call.name], invalidations.last(call)
        first_miss = first_misses.setdefault((call.function, call.inputs(), invalidated_at), call)
        getter = call.function
        earlier = getter_calls[getter]
        use = Use(call, first_miss)
        for trigger, operand in possible_triggers(call, anchor):
            is_still_queued = trigger.name in deferred and flushed_at < trigger.start
            if trigger.start < invalidated_at:
                is_element = operand and operand.kind == "element"
                too_late[trigger.name, call.name] += 1 if is_element else 0
            elif trigger.name != call.name and not is_still_queued:
                if anchor and operand not in _passable(trigger.function, getter, anchor.name):
                    continue
                before = bisect_left(earlier, trigger.start, key=_START)
                # In a guess, a "latest" operand refers to the watched calls and not to the getter.
                latest = earlier[before - 1] if before and not guessers else None
                found = _possible_bindings(trigger, call, anchor, operand, guessers, latest)
                for binding, slot in found:
                    uses[binding].setdefault(slot, use)
        earlier.append(call)

    for call in index.entered:
        invalidations.note(call)
        if not call.is_foldable:
            continue
        if call.name in getters:
            note_uses(call)
        enclave = call.function.enclave
        for operand in operands_of(call.function):
            for value in _values(index, call, operand):
                if value in anchor_values:
                    offers[enclave, value][call.name, operand] = call
        recent[enclave, call.thread].append(call)
        if call.name not in deferred:
            flushed_at = call.start
    supported = {b: its_uses for b, its_uses in uses.items() if _has_enough_evidence(b, its_uses)}
    return BindingSearch(supported, too_late)


def _anchor(calls: list[Call], guessed: Collection[str]) -> Field | None:
    """Returns the getter's parameter with the most different values, or None if none varies."""
    numbers = [p for p in calls[0].parameters if is_number(p) and p.name not in guessed]
    variety = {p: len({p.bits(call.arguments) for call in calls}) for p in numbers}
    most = max(variety, key=variety.__getitem__, default=None)
    return most if most and variety[most] > 1 else None


def _offered_operands(function: Function) -> Iterator[Operand]:
    """Yields the values of a trigger that a getter's argument could be bound to."""
    assert function.signature
    if is_number(function.signature.result):
        yield Operand("result")
    for parameter in function.signature.parameters:
        if is_number(parameter):
            yield Operand("argument", parameter.name)
        elif parameter.buffer and parameter.buffer.outward:
            yield Operand("element", parameter.name)


def _values(index: TraceIndex, call: Call, operand: Operand) -> Iterable[int]:
    if operand.kind == "element":
        return filter(None, index.elements(call, operand.name))
    return (number(call, operand.name or RESULT),)


def _possible_bindings(
    trigger: Call,
    getter_call: Call,
    anchor: Field | None,
    anchor_operand: Operand | None,
    guessers: Mapping[str, Guesser],
    latest: Call | None,
) -> Iterator[tuple[Binding, Slot]]:
    """Yields each binding by which `trigger` could have supplied the arguments of `getter_call`.

    `anchor_operand` is the value of the trigger that equals the anchor, and may be passed as it.
    """

    def operands_for(parameter: Field) -> list[Operand]:
        if parameter.name in guessers:
            return guessers[parameter.name](trigger, getter_call)
        if anchor and anchor_operand and parameter.name == anchor.name:
            return [anchor_operand]
        return _matching_operands(trigger, getter_call, parameter, latest)

    inputs = [parameter for parameter in getter_call.parameters if not parameter.buffer]
    choices = map(operands_for, inputs)
    element = None
    if anchor and anchor_operand and anchor_operand.kind == "element":
        element = number(getter_call, anchor.name)
    for operands in islice(product(*choices), _MOST_CHOICES):
        arguments = tuple((p.name, o) for p, o in zip(inputs, operands, strict=True))
        yield Binding(trigger.name, getter_call.name, arguments), (trigger, element)


def _matching_operands(
    trigger: Call, getter_call: Call, parameter: Field, latest: Call | None
) -> list[Operand]:
    """Returns the operands that had the value which `getter_call` passed for `parameter`.

    `latest` is the getter's last call before the trigger. A constant is never among the operands:
    the traced value may be a secret, and may differ in the next run.
    """
    value = number(getter_call, parameter.name)
    # A pointer is never bound to "latest", which would be null until the getter's first call.
    is_repeated = latest and number(latest, parameter.name) == value and parameter.kind != "pointer"
    repeated = [Operand("latest", parameter.name)] if is_repeated else []
    buffers = (p.buffer for p in getter_call.parameters if p.buffer)
    if any(parameter.name in (buffer.size, buffer.count) for buffer in buffers):
        return repeated  # a buffer's size is never taken from the trigger
    return repeated + [
        operand
        for operand in _passable(trigger.function, getter_call.function, parameter.name)
        if operand.kind != "element" and number(trigger, operand.name or RESULT) == value
    ]


@lru_cache(maxsize=4096)
def _passable(trigger: Function, getter: Function, name: str) -> list[Operand]:
    """Returns the trigger's values that may be passed as the getter's parameter `name`."""
    assert getter.signature
    parameter = getter.signature.parameters[getter.positions[name]]
    return [o for o in _offered_operands(trigger) if _may_pass(trigger, o, getter, parameter)]


def _may_pass(trigger: Function, operand: Operand, getter: Function, parameter: Field) -> bool:
    """Returns whether the EDL's types make it plausible that `operand` is passed as `parameter`.

    The types must be equal. An argument of the trigger that has another name also needs a telling
    type: a handle, or one of the program's own types.
    """
    offered = named_field(trigger.signature, operand.name or RESULT) if trigger.signature else None
    ctype = held_type(parameter)
    if not offered or held_type(offered) != ctype:
        return False
    if operand.kind != "argument" or operand.name == parameter.name:
        return True
    return getter.is_handle(parameter) or not is_builtin(ctype)


def _has_enough_evidence(binding: Binding, uses: Uses) -> bool:
    """Returns whether each argument bound to a value of another name matched for several values.

    Two unrelated numbers may be equal by chance, above all when both are 0.
    """
    return all(
        len({number(use.call, name) for use in uses.values()} - {0}) >= _LEAST_VALUES
        for name, operand in binding.arguments
        if operand not in (Operand("argument", name), Operand("latest", name, operand.number))
    )


class _InvalidationTimes:
    """Tracks, during a pass over the trace, when each getter's answers were last invalidated."""

    def __init__(self, getters: Mapping[str, Collection[Invalidator]]) -> None:
        self._by_writer: dict[str, list[tuple[str, Invalidator]]] = defaultdict(list)
        for getter, invalidators in getters.items():
            for by in invalidators:
                self._by_writer[by.call].append((getter, by))
        self._compared = {
            getter: {each.compared for by in invalidators for each in (by, by.narrowest)}
            for getter, invalidators in getters.items()
        }
        self._times: dict[object, int] = {}

    def note(self, call: Call) -> None:
        for getter, invalidator in self._by_writer.get(call.name, ()):
            by = as_applied(invalidator, call)
            values = tuple(number(call, name) for name in by.own) if by.own else ()
            self._times[call.function.enclave, getter, by.compared, values] = call.start

    def last(self, call: Call) -> int:
        """Returns the start of the last call that invalidated this getter call's answer, or -1."""
        keys = (
            (call.function.enclave, call.name, names, tuple(number(call, name) for name in names))
            for names in self._compared[call.name]
        )
        return max((self._times.get(key, -1) for key in keys), default=-1)
