"""Finds, for each call of a getter, the earlier calls after which it could have been fetched."""

from collections import Counter, defaultdict, deque
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from functools import cache
from itertools import islice, product
from types import MappingProxyType
from typing import NamedTuple

from callfold.edl import Field
from callfold.store import Call, Enclave, Function
from callfold.store.answers import number
from callfold.store.plan_caches import RESULT, Invalidator, Operand
from callfold.store.plan_interface import is_number
from callfold.store.recorded import Recorded

_RECENT, _MOST_CHOICES = 3, 16
Slot = tuple[Call, int | None]  # a trigger, and an element of its list
Guesser = Callable[[Call, Call], list[Operand]]  # what fits, given a trigger and a getter's call


class Wiring(NamedTuple):
    trigger: str
    getter: str
    arguments: tuple[tuple[str, Operand], ...]

    @property
    def list_name(self) -> str:
        return next((o.name for _, o in self.arguments if o.kind == "element"), "")


class Use(NamedTuple):
    ask: Call  # the first one after the trigger
    first: Call  # the first since the answer was last invalidated: a cache alone would miss it


Uses = dict[Slot, Use]


class Findings(NamedTuple):
    uses: dict[Wiring, Uses]
    too_late: Counter[tuple[str, str]]  # by trigger and getter: elements invalidated before use


def find_wirings(
    recorded: Recorded,
    getters: Mapping[str, Collection[Invalidator]],
    deferred: Collection[str],
    guessers: Mapping[str, Guesser] = MappingProxyType({}),
) -> Findings:
    """The parameters that `guessers` names are taken from those alone."""
    anchors = {name: _anchor(recorded.by_name[name], guessers) for name in getters}
    wanted = {number(c, p.name) for n, p in anchors.items() if p for c in recorded.by_name[n]}
    spoiling, operands = _Spoiling(getters), cache(lambda function: list(_offered(function)))
    offers: dict[tuple[Enclave, int], dict[tuple[str, Operand], Call]] = defaultdict(dict)
    recent: dict[object, deque[Call]] = defaultdict(lambda: deque(maxlen=_RECENT))
    firsts: dict[object, Call] = {}
    uses: dict[Wiring, Uses] = defaultdict(dict)
    too_late = Counter[tuple[str, str]]()
    flushed_at = -1  # the start of the last call that could not wait
    for call in recorded.made:
        spoiling.note(call)
        if not call.is_foldable:
            continue
        enclave = call.function.enclave
        if call.name in getters:
            since, anchor = spoiling.last(call), anchors[call.name]
            first = firsts.setdefault((call.function, call.inputs(), since), call)
            found = [(t, None) for t in recent[enclave, call.thread]] if not anchor else []
            offered = offers.get((enclave, number(call, anchor.name)), {}) if anchor else {}
            for trigger, operand in [*found, *((t, o) for (_, o), t in offered.items())]:
                still_queued = trigger.name in deferred and flushed_at < trigger.start
                if trigger.start < since:
                    too_late[trigger.name, call.name] += bool(operand and operand.kind == "element")
                elif trigger.name != call.name and not still_queued:
                    for wiring, slot in _wirings(trigger, call, anchor, operand, guessers):
                        uses[wiring].setdefault(slot, Use(call, first))
        for operand in operands(call.function):
            for value in _values(recorded, call, operand):
                if value in wanted:
                    offers[enclave, value][call.name, operand] = call
        recent[enclave, call.thread].append(call)
        flushed_at = flushed_at if call.name in deferred else call.start
    return Findings(uses, too_late)


def _anchor(calls: list[Call], guessed: Collection[str]) -> Field | None:
    """The argument that varies most, by which its trigger is found."""
    numbers = [p for p in calls[0].parameters if is_number(p) and p.name not in guessed]
    variety = {p: len({p.bits(call.arguments) for call in calls}) for p in numbers}
    most = max(variety, key=variety.__getitem__, default=None)
    return most if most and variety[most] > 1 else None


def _offered(function: Function) -> Iterator[Operand]:
    """What a getter could take from a call of it."""
    assert function.signature
    if is_number(function.signature.result):
        yield Operand("result")
    for parameter in function.signature.parameters:
        if is_number(parameter):
            yield Operand("argument", parameter.name)
        elif parameter.buffer and parameter.buffer.outward:
            yield Operand("element", parameter.name)


def _values(recorded: Recorded, call: Call, operand: Operand) -> Iterable[int]:
    if operand.kind == "element":
        return filter(None, recorded.elements(call, operand.name))
    return (number(call, operand.name or RESULT),)


def _wirings(
    trigger: Call,
    ask: Call,
    anchor: Field | None,
    given: Operand | None,
    guessers: Mapping[str, Guesser],
) -> Iterator[tuple[Wiring, Slot]]:
    def choose(p: Field) -> list[Operand]:
        if p.name in guessers:
            return guessers[p.name](trigger, ask)
        return [given] if p == anchor and given else _operands(trigger, ask, p)

    inputs = [parameter for parameter in ask.parameters if not parameter.buffer]
    choices = map(choose, inputs)
    is_listed = anchor and given and given.kind == "element"
    slot = trigger, number(ask, anchor.name) if anchor and is_listed else None
    for operands in islice(product(*choices), _MOST_CHOICES):
        arguments = tuple((p.name, o) for p, o in zip(inputs, operands, strict=True))
        yield Wiring(trigger.name, ask.name, arguments), slot


def _operands(trigger: Call, ask: Call, parameter: Field) -> list[Operand]:
    value = number(ask, parameter.name)
    constant = [Operand("constant", number=value)]
    buffers = [p.buffer for p in ask.parameters if p.buffer]
    if any(parameter.name in (buffer.size, buffer.count) for buffer in buffers):
        return constant
    equal = [p for p in trigger.parameters if is_number(p) and number(trigger, p.name) == value]
    alike = [p for p in equal if p.name == parameter.name]
    alike = alike or [p for p in equal if p.type == parameter.type]
    operands = [Operand("argument", p.name) for p in alike]
    if value and trigger.result is not None and trigger.signed_result == value:
        operands.append(Operand("result"))
    # A handle is another one in the next run.
    return operands if ask.function.is_handle(parameter) else operands + constant


class _Spoiling:
    """When each getter's answers were last invalidated."""

    def __init__(self, getters: Mapping[str, Collection[Invalidator]]) -> None:
        self._by_writer: dict[str, list[tuple[str, Invalidator]]] = defaultdict(list)
        for getter, invalidators in getters.items():
            for by in invalidators:
                self._by_writer[by.call].append((getter, by))
        self._compared = {g: {by.compared for by in bys} for g, bys in getters.items()}
        self._times: dict[object, int] = {}

    def note(self, call: Call) -> None:
        for getter, by in self._by_writer.get(call.name, ()):
            values = tuple(number(call, name) for name in by.own)
            self._times[call.function.enclave, getter, by.compared, values] = call.start

    def last(self, ask: Call) -> int:
        keys = (
            (ask.function.enclave, ask.name, names, tuple(number(ask, name) for name in names))
            for names in self._compared[ask.name]
        )
        return max((self._times.get(key, -1) for key in keys), default=-1)
