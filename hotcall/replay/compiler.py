"""Compiles a plan's graph into the runtime's nodes (include/hotcall_wire.h).

The graph reads what the host supplies from one list, in order, and appends results to another.
"""

import struct
from collections.abc import Sequence
from dataclasses import dataclass, field

from callfold.edl import Field, Layout, Signature
from callfold.store import Bundle
from callfold.store.plan import CallStep, ForEach, If, Source, Step, walk
from callfold.store.plan_caches import TESTS

_CALL, _FOR_EACH, _IF, _GET, _PUT, _, _ADD = range(7)
_NODE = struct.Struct("<4B2H16s")
_LIMIT = 256  # of nodes, and of values

# The lists of every graph. The last two are the whole tape, for reading a returned list.
INPUTS, RESULTS, _WORDS_32, _WORDS_64 = range(4)
_ZERO, _NEXT_INPUT, _NEXT_RESULT, _SCRATCH = range(4)


class TooLargeError(Exception):
    """The graph does not fit the runtime's limits."""


@dataclass
class Program:
    nodes: bytes = b""
    values: list[int] = field(default_factory=lambda: [0] * 4)
    # After a call's arguments, the host supplies where each of these buffers starts in its list.
    listed: dict[CallStep, list[Field]] = field(default_factory=dict)


def compile_bundle(bundle: Bundle, layout: Layout) -> Program:
    compiler = _Compiler(bundle, layout)
    nodes = compiler.steps(bundle.steps, _ZERO)
    if len(nodes) > _LIMIT:
        raise TooLargeError
    compiler.program.nodes = b"".join(nodes)
    return compiler.program


def _node(op: int, target: int, *inputs: int, list_: int = 0, mode: int = 0, **more: int) -> bytes:
    function, length = more.get("function", 0), more.get("length", 0)
    return _NODE.pack(op, target, list_, mode, function, length, bytes(inputs))


def _take(target: int) -> bytes:
    return _node(_GET, target, _NEXT_INPUT, list_=INPUTS, mode=1)


class _Compiler:
    def __init__(self, bundle: Bundle, layout: Layout) -> None:
        self.program = Program()
        self._layout = layout
        self._named: dict[object, int] = {}
        calls = [step for step in walk(bundle.steps) if isinstance(step, CallStep)]
        self._steps = {step.label: step for step in calls if step.label}
        sources = (source for step in calls for source in step.arguments.values())
        for source in dict.fromkeys(source for source in sources if source.element):
            self.program.listed.setdefault(self._steps[source.step], []).append(
                self._buffer(source)
            )

    def steps(self, steps: Sequence[Step], index: int) -> list[bytes]:
        """`index` is the value that counts the rounds of the innermost loop."""
        nodes = []
        for step in steps:
            if isinstance(step, CallStep):
                nodes += self._call(step, index)
            elif isinstance(step, ForEach):
                counter = self._value(step)
                body = self.steps(step.body, counter)
                count = self._value(self._steps[step.count]) if step.count else _SCRATCH
                nodes += [] if step.count else [_take(_SCRATCH)]
                nodes += [_node(_FOR_EACH, counter, count, length=len(body)), *body]
            else:
                nodes += self._branch(step, self.steps(step.body, index))
        return nodes

    def _branch(self, step: If, body: list[bytes]) -> list[bytes]:
        if step.test is None:
            return [_take(_SCRATCH), *self._if(_SCRATCH, "!=", _ZERO, body)]
        constant = self._value(step)
        self.program.values[constant] = step.test.value
        return self._if(
            self._value(self._steps[step.test.step]), step.test.operator, constant, body
        )

    def _if(self, left: int, operator: str, right: int, body: list[bytes]) -> list[bytes]:
        return [_node(_IF, _ZERO, left, right, mode=TESTS.index(operator), length=len(body)), *body]

    def _call(self, step: CallStep, index: int) -> list[bytes]:
        signature = self._layout.by_name[step.call]
        nodes: list[bytes] = []
        inputs: list[int] = []
        for parameter in signature.parameters:
            # A buffer's address is kept, since a later step may be given the same buffer.
            own = self._value((step, parameter) if parameter.buffer else len(inputs))
            inputs.append(self._argument(step.arguments.get(parameter.name), own, index, nodes))
            if parameter.buffer and parameter.buffer.length_offset:
                inputs.append(self._value(len(inputs)))
                nodes.append(_take(inputs[-1]))
        nodes += [_take(self._value((step, p, "start"))) for p in self.program.listed.get(step, [])]
        result = self._value(step)
        nodes.append(_node(_CALL, result, *inputs, function=self._layout.ecalls.index(signature)))
        if signature.result:
            nodes.append(_node(_PUT, _ZERO, _NEXT_RESULT, result, list_=RESULTS, mode=1))
        return nodes

    def _argument(self, source: Source | None, own: int, index: int, nodes: list[bytes]) -> int:
        """Add the nodes that fetch an argument, and return the value that holds it."""
        if source is None:
            nodes.append(_take(own))
            return own
        giver = self._steps[source.step]
        if source.previous:
            carry = _node(_ADD, own, self._value(giver), _ZERO)
            nodes += [_take(own), *self._if(index, "!=", _ZERO, [carry])]
        elif source.element:
            buffer = self._buffer(source)
            wide = buffer.buffer and buffer.buffer.size == 8
            nodes.append(_node(_ADD, own, self._value((giver, buffer, "start")), index))
            nodes.append(_node(_GET, own, own, list_=_WORDS_64 if wide else _WORDS_32))
        elif source.buffer:
            nodes.append(_node(_ADD, own, self._value((giver, self._buffer(source))), _ZERO))
        else:
            return self._value(giver)
        return own

    def _buffer(self, source: Source) -> Field:
        signature: Signature = self._layout.by_name[self._steps[source.step].call]
        return next(p for p in signature.parameters if p.name == source.buffer)

    def _value(self, name: object) -> int:
        if name not in self._named:
            if len(self.program.values) == _LIMIT:
                raise TooLargeError
            self._named[name] = len(self.program.values)
            self.program.values.append(0)
        return self._named[name]
