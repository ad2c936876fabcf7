"""Writes the calls that go ahead as a graph, and says what the host must gather for it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import groupby

from callfold.edl import Field, Interface, Parameter
from callfold.suggest.patch import values
from callfold.suggest.patch.nodes import DeclinedError
from callfold.suggest.patch.rounds import Round, results_used
from callfold.suggest.patch.spellings import Spellings
from callfold.suggest.patch.state import Call, Exit, Guard
from callfold.suggest.patch.style import Line
from callfold.suggest.patch.values import COMPARISONS, TRUE, Value, hazards
from callfold.suggest.patch.walker import type_of

_ARITHMETIC = ("+", "-", "*", "&", "|", "^")


@dataclass
class Column:
    """A member of the struct that the host fills for each round."""

    name: str
    type: str
    value: Value
    guard: Value  # the host works it out only if this holds


@dataclass
class Graph:
    lines: list[Line] = field(default_factory=list)
    columns: list[Column] = field(default_factory=list)
    doubts: dict[str, None] = field(default_factory=dict)


def spelled(parameter: Parameter) -> str:
    if len(parameter.dimensions) > 1:
        return f"{'const ' * parameter.const}void *"
    return parameter.marshalled_type.replace("*", " *", 1)


def bytes_of(p: Field, declared: Parameter, given: Callable[[str], str]) -> str:
    """A buffer's size. It says `sizeof` where it can, so that it holds when the type grows."""
    assert p.buffer
    size, count = p.buffer.size, p.buffer.count
    factors = [given(n) if isinstance(n, str) else str(n) for n in (size, count)]
    if size == p.pointee_size > 1 and not declared.dimensions:
        factors[0] = f"sizeof({declared.element_type})"
    return " * ".join(factor for factor in factors if factor != "1") or "1"


def is_computable(value: Value) -> bool:
    """Whether the host or a graph can work it out."""
    if value.is_host or value.kind == "result":
        return value.type.kind != "other" or value.kind != "result"
    is_simple = value.kind in ("cast", "truth") or value.text in ("!", "&&", "||", *COMPARISONS)
    is_sum = value.kind == "binary" and value.text in _ARITHMETIC and value.type.is_integer
    is_word = all(
        part.type.is_integer or (is_simple and part.type.is_scalar) for part in value.parts
    )
    return (is_simple or is_sum) and is_word and all(map(is_computable, value.parts))


class GraphWriter:
    def __init__(
        self, interface: Interface, asked: set[Value], *, is_loop: bool, spellings: Spellings
    ) -> None:
        self._spellings = spellings
        self._functions = {function.name: function for function in interface.ecalls}
        self._asked, self._is_loop, self._graph = asked, is_loop, Graph()
        self._names: dict[Value, str] = {}
        self._survived: Guard = ()  # the exits so far were not taken
        # The pointers and elements that the program reads whenever these tests of the host's hold.
        self._touched: set[tuple[Value, frozenset[Value]]] = set()

    def write(self, each: Round) -> Graph:
        events, lines, opened = each.events, self._graph.lines, list[Value]()
        for test in (*each.breaks, *each.guard):
            self._touched.update((hazard, frozenset()) for hazard in hazards(test, surely=True))
        for number, event in enumerate(events):
            tests = _chunks(event.guard)
            while opened != tests[: len(opened)]:
                opened.pop()
                lines.append((len(opened), "}"))
            for test in tests[len(opened) :]:
                about = f"makes_{event.name}" if isinstance(event, Call) else "stops"
                condition = self._operand(test, about, "bool", tuple(opened))
                lines.append((len(opened), f"HOTCALL_IF({condition}) {{"))
                opened.append(test)
            if isinstance(event, Call):
                lines.append((len(opened), self._statement(event, events[number + 1 :])))
            else:
                lines.append((len(opened), "HOTCALL_STOP;"))
                if event.protects:
                    self._survived += (values.negated(values.all_of(event.guard)),)
        lines += [(depth, "}") for depth in reversed(range(len(opened)))]
        return self._graph

    def _statement(self, call: Call, later: Sequence[Call | Exit]) -> str:
        declared = self._functions[call.name].parameters
        arguments = [
            self._argument(call, p, own)
            for p, own in zip(call.signature.parameters, declared, strict=True)
        ]
        verb = "HOTCALL_ASK" if call.result in self._asked else "HOTCALL_MAKE"
        text = f"{verb}({', '.join([call.name, *arguments])}{',' * (not arguments)})"
        users = [n for n, event in enumerate(later) if call.result in results_used(event)]
        if not users:
            return f"{text};"
        name = self._names[call.result] = self._fresh(f"{call.name}_result")
        own = _chunks(call.guard)
        if all(_chunks(event.guard)[: len(own)] == own for event in later[: users[-1] + 1]):
            return f"HOTCALL_LET({name}, {text});"
        self._graph.lines.insert(0, (0, f"HOTCALL_LET({name}, ({call.result.type.spelling})0);"))
        return f"HOTCALL_SET({name}, {text});"

    def _argument(self, call: Call, p: Field, declared: Parameter) -> str:
        value, ctype = call.arguments[p.name], spelled(declared)
        if value.kind == "cast" and value.type == type_of(p) and _is_implied(value):
            value = value.parts[0]
        if p.buffer and p.buffer.terminated and value.text[:1] == '"':
            return value.text
        if not (p.buffer and p.buffer.outward) or value.kind == "constant":
            return self._operand(value, p.name, ctype, call.guard)
        size = bytes_of(p, declared, lambda extent: self._plain(call, extent))
        if p.buffer.inward or (value.is_host and not self._is_loop):
            original = self._given(value, p.name, ctype, call.guard, is_risky=not value.is_object)
            return f"HOTCALL_COPY({ctype}, {original}, {size})"
        return f"HOTCALL_ROOM({ctype}, {size})"

    def _plain(self, call: Call, extent: str) -> str:
        p = call.signature.parameter(extent)
        assert p
        size = self._given(call.arguments[extent], extent, p.type, call.guard, is_risky=True)
        return f"(size_t){size}"

    def _given(self, value: Value, name: str, ctype: str, guard: Guard, *, is_risky: bool) -> str:
        """A buffer or its size, which the host uses while it builds the graph, whatever the graph
        then tests."""
        if value.kind == "constant" or not is_risky:
            return self._operand(value, name, ctype, guard)
        return f"HOTCALL_GIVEN({self._column(value, name, ctype, guard, [value])})"

    def _operand(self, value: Value, name: str, ctype: str, guard: Guard) -> str:
        def part(index: int, *more: Value) -> str:
            inner = value.parts[index]
            return self._operand(inner, name, self._spellings.of_type(inner.type), (*guard, *more))

        if value.kind == "constant":
            return str(self._spellings.of(value))
        if value.is_host:
            verb = "HOTCALL_ROUND" if self._is_loop else "HOTCALL_GIVEN"
            return f"{verb}({self._column(value, name, ctype, guard)})"
        if value.kind == "result":
            return self._names[value]
        if value.kind == "truth":
            return f"HOTCALL_IS({part(0)}, !=, {values.constant(0, value.parts[0].type)})"
        if value.kind == "cast":
            return f"HOTCALL_CAST({self._spellings.of_type(value.type)}, {part(0)})"
        first = value.parts[0]
        if value.text == "!" and first.kind == "truth":
            return f"HOTCALL_NOT({self._operand(first.parts[0], name, ctype, guard)})"
        if value.text == "!":
            return f"HOTCALL_NOT({part(0)})"
        if value.text == "&&":
            return f"HOTCALL_AND({part(0)}, {part(1, first)})"
        if value.text == "||":
            return f"HOTCALL_OR({part(0)}, {part(1, values.negated(first))})"
        macro = "HOTCALL_IS" if value.text in COMPARISONS else "HOTCALL_OP"
        return f"{macro}({part(0)}, {value.text}, {part(1)})"

    def _column(
        self, value: Value, name: str, ctype: str, guard: Guard, used: Sequence[Value] = ()
    ) -> str:
        tests = [t for whole in (*self._survived, *guard) for t in values.conjuncts(whole)]
        risky = [hazard for hazard in hazards(value) if (hazard, frozenset()) not in self._touched]
        risky += used
        is_unset = any(part.may_be_unset for part in value.walk())
        host = values.all_of(test for test in tests if test.is_host) if risky or is_unset else TRUE
        if all(test.is_host for test in tests):
            self._touched.update((each, frozenset(tests)) for each in hazards(value, surely=True))
        elif new := set(risky) - {each for each, under in self._touched if under <= set(tests)}:
            why = f"the program reads `{value}` only after some results, so it may not be there"
            if any(part.kind != "name" for hazard in new for part in hazard.parts[:1]):
                raise DeclinedError(why)
            self._graph.doubts[why] = None
        for column in self._graph.columns:
            is_same = column.value == value and column.type in (ctype, ctype.removeprefix("const "))
            if is_same and column.guard in (TRUE, host):
                return column.name
        self._graph.columns.append(Column(self._fresh(name), ctype, value, host))
        return self._graph.columns[-1].name

    def _fresh(self, name: str) -> str:
        taken = {*self._names.values(), *(column.name for column in self._graph.columns)}
        return next(n for n in (name, *(f"{name}_{k}" for k in range(2, 999))) if n not in taken)


def _is_implied(cast: Value) -> bool:
    """Whether a conversion can go without saying, and no compiler warns of it."""
    outer, inner = cast.type, cast.parts[0].type
    is_widened = inner.size < outer.size and (inner.kind, outer.kind) != ("int", "uint")
    return outer.is_integer and inner.is_integer and (is_widened or not cast.is_host)


def _chunks(guard: Guard) -> list[Value]:
    """The host's tests that follow one another become one."""
    runs = groupby(guard, key=lambda test: test.is_host)
    return [each for is_host, run in runs for each in ([values.all_of(run)] if is_host else run)]
