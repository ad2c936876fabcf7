"""Writes a graph's body in the runtime's macros, and finds what the host must gather for it.

Each largest subexpression that the host can compute ahead becomes a *column*: a member of the
struct that the host fills for each round. The rest depends on results, and is written with macros
such as HOTCALL_OP, which the graph evaluates inside the enclave.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import groupby

from callfold.edl import Field, Interface, Parameter
from callfold.store.plan.assumptions import Assumption, AssumptionKind
from callfold.suggest.patch.analyze import symbolic_values
from callfold.suggest.patch.analyze.round_tests import Round, results_used
from callfold.suggest.patch.analyze.spellings import Spellings
from callfold.suggest.patch.analyze.symbolic_values import (
    COMPARISONS,
    TRUE,
    Value,
    converted,
    fault_points,
)
from callfold.suggest.patch.analyze.walk_state import Exit, Guard, WalkedCall
from callfold.suggest.patch.analyze.walker import type_of
from callfold.suggest.patch.parse.syntax_tree import ClangType
from callfold.suggest.patch.style import Line

_ARITHMETIC = ("+", "-", "*", "&", "|", "^")
_SIZE = ClangType("uint", 8, spelling="size_t")


@dataclass
class Column:
    """A member of the struct that the host fills for each round."""

    name: str
    type: str
    value: Value
    guard: Value  # the host computes the value only if this holds, and stores 0 otherwise


@dataclass
class GraphBody:
    """The statements of one round, the columns that they read, and what gathering those assumes."""

    lines: list[Line] = field(default_factory=list)
    columns: list[Column] = field(default_factory=list)
    needs: list[Assumption] = field(default_factory=list)


def spelled(parameter: Parameter) -> str:
    """Returns the C type with which a graph passes a parameter."""
    if len(parameter.dimensions) > 1:
        return "const void *" if parameter.const else "void *"
    return parameter.marshalled_type.replace("*", " *", 1)


def bytes_of(p: Field, declared: Parameter, given: Callable[[str], str]) -> str:
    """Returns a C expression for a buffer's size in bytes.

    `given` returns the expression for a parameter that holds a size or a count. `sizeof` is used
    where possible, so that the size stays right if the type grows."""
    assert p.buffer
    size, count = p.buffer.size, p.buffer.count
    factors = [given(n) if isinstance(n, str) else str(n) for n in (size, count)]
    if size == p.pointee_size > 1 and not declared.dimensions:
        factors[0] = f"sizeof({declared.element_type})"
    return " * ".join(factor for factor in factors if factor != "1") or "1"


def macro_arguments(ecall: str, arguments: Sequence[str]) -> str:
    """Returns the arguments for HOTCALL_ASK or HOTCALL_MAKE. A comma always follows the ECall."""
    return ", ".join([ecall, *arguments]) if arguments else f"{ecall},"


def is_computable(value: Value) -> bool:
    """Whether the host can compute a value ahead, or a graph can with the operators that it has."""
    if value.is_known_ahead or value.kind == "result":
        return value.type.kind != "other" or value.kind != "result"
    is_simple = value.kind in ("cast", "truth") or value.text in ("!", "&&", "||", *COMPARISONS)
    is_arithmetic = value.kind == "binary" and value.text in _ARITHMETIC and value.type.is_integer
    has_word_operands = all(
        part.type.is_integer or (is_simple and part.type.is_scalar) for part in value.parts
    )
    return (
        (is_simple or is_arithmetic) and has_word_operands and all(map(is_computable, value.parts))
    )


class GraphWriter:
    def __init__(
        self, interface: Interface, asked: set[Value], *, is_loop: bool, spellings: Spellings
    ) -> None:
        """`asked` has the results of the calls that the graph asks. It makes the other calls."""
        self._spellings = spellings
        self._functions = {function.name: function for function in interface.ecalls}
        self._asked, self._is_loop, self._body = asked, is_loop, GraphBody()
        self._names: dict[Value, str] = {}  # the graph's variable for each result
        self._not_exited: Guard = ()  # the negated conditions of the exits so far
        # Each pair is a fault point, and tests that the host can evaluate. The program itself
        # evaluates that point whenever those tests hold, so the gathering code may too.
        self._safe_points: set[tuple[Value, frozenset[Value]]] = set()

    def write(self, one_round: Round) -> GraphBody:
        events, lines = one_round.events, self._body.lines
        opened: list[Value] = []  # the tests of the HOTCALL_IF blocks that are open
        for test in (*one_round.breaks, *one_round.guard):
            self._safe_points.update(
                (point, frozenset()) for point in fault_points(test, always_evaluated=True)
            )
        for number, event in enumerate(events):
            tests = _nested_tests(event.guard)
            while opened != tests[: len(opened)]:
                opened.pop()
                lines.append((len(opened), "}"))
            for test in tests[len(opened) :]:
                column_name = f"makes_{event.name}" if isinstance(event, WalkedCall) else "stops"
                condition = self._operand(_tested(test), column_name, "bool", tuple(opened))
                lines.append((len(opened), f"HOTCALL_IF({condition}) {{"))
                opened.append(test)
            if isinstance(event, WalkedCall):
                lines.append((len(opened), self._statement(event, events[number + 1 :])))
            else:
                lines.append((len(opened), "HOTCALL_STOP;"))
                if event.guards_later_reads:
                    is_taken = symbolic_values.all_of(event.guard)
                    self._not_exited += (symbolic_values.negated(is_taken),)
        lines += [(depth, "}") for depth in reversed(range(len(opened)))]
        return self._body

    def _statement(self, call: WalkedCall, later: Sequence[WalkedCall | Exit]) -> str:
        """Returns the statement for a call, which keeps the result if a `later` event uses it."""
        declared = self._functions[call.name].parameters
        parameters = list(zip(call.signature.parameters, declared, strict=True))
        # Only a bridge needs a string's length. A user_check string is passed by its address.
        strings = [p for p, _ in parameters if p.buffer and p.buffer.terminated and p.buffer.copied]
        is_sized = self._is_loop and any(call.arguments[p.name].text[:1] != '"' for p in strings)
        arguments = []
        for p, parameter in parameters:
            arguments.append(self._argument(call, p, parameter))
            if is_sized and p in strings:
                size = _size_of(call, p, parameter)
                arguments.append(self._operand(size, f"{p.name}_size", "uint64_t", call.guard))
        verb = "HOTCALL_ASK" if call.result in self._asked else "HOTCALL_MAKE"
        verb += "_SIZED" if is_sized else ""
        text = f"{verb}({macro_arguments(call.name, arguments)})"
        users = [n for n, event in enumerate(later) if call.result in results_used(event)]
        if not users:
            return f"{text};"
        name = self._names[call.result] = self._fresh(f"{call.name}_result")
        own = _nested_tests(call.guard)
        if all(_nested_tests(event.guard)[: len(own)] == own for event in later[: users[-1] + 1]):
            return f"HOTCALL_LET({name}, {text});"
        # The result is used outside the call's HOTCALL_IF block, so it is declared at the top.
        self._body.lines.insert(0, (0, f"HOTCALL_LET({name}, ({call.result.type.spelling})0);"))
        return f"HOTCALL_SET({name}, {text});"

    def _argument(self, call: WalkedCall, p: Field, declared: Parameter) -> str:
        value, ctype = call.arguments[p.name], spelled(declared)
        if value.kind == "cast" and value.type == type_of(p) and _is_implied(value):
            value = value.parts[0]
        if p.buffer and p.buffer.terminated and value.text[:1] == '"':
            return value.text
        if p.name in call.snapshots:
            operands = (_word(ctype), value, _size_of(call, p, declared))
            value = Value("call", type_of(p), "HOTCALL_SNAPSHOT", operands)
        if not (p.buffer and p.buffer.outward) or value.kind == "constant":
            return self._operand(value, p.name, ctype, call.guard)
        size = bytes_of(p, declared, lambda extent: self._extent(call, extent))
        if p.buffer.inward or (value.is_known_ahead and not self._is_loop):
            original = self._given(value, p.name, ctype, call.guard, is_risky=not value.is_object)
            return f"HOTCALL_COPY({ctype}, {original}, {size})"
        return f"HOTCALL_OUTPUT({ctype}, {size})"

    def _extent(self, call: WalkedCall, extent: str) -> str:
        """Returns the argument that is a buffer's size or count, as a `size_t`."""
        p = call.signature.parameter(extent)
        assert p
        size = self._given(call.arguments[extent], extent, p.type, call.guard, is_risky=True)
        return f"(size_t){size}"

    def _given(self, value: Value, name: str, ctype: str, guard: Guard, *, is_risky: bool) -> str:
        """Returns the operand for a buffer's address or size.

        The host uses these while it builds the graph, even for a call that the graph then skips.
        `is_risky` says that this could fault unless `guard` holds."""
        if value.kind == "constant" or not is_risky:
            return self._operand(value, name, ctype, guard)
        return f"HOTCALL_GIVEN({self._column(value, name, ctype, guard, [value])})"

    def _operand(self, value: Value, name: str, ctype: str, guard: Guard) -> str:
        """Returns a value as an operand of the graph's macros.

        `name` and `ctype` are for a column, if the value needs one. `guard` has the tests under
        which the program computes the value."""

        def part(index: int, *more: Value) -> str:
            inner = value.parts[index]
            return self._operand(inner, name, self._spellings.of_type(inner.type), (*guard, *more))

        def tested(index: int, *more: Value) -> str:
            inner = _tested(value.parts[index])
            return self._operand(inner, name, self._spellings.of_type(inner.type), (*guard, *more))

        if value.kind == "constant":
            return str(self._spellings.of(value))
        if value.is_known_ahead:
            verb = "HOTCALL_ROUND" if self._is_loop else "HOTCALL_GIVEN"
            return f"{verb}({self._column(value, name, ctype, guard)})"
        if value.kind == "result":
            return self._names[value]
        if value.kind == "truth":
            return f"HOTCALL_IS({part(0)}, !=, {symbolic_values.constant(0, value.parts[0].type)})"
        if value.kind == "cast":
            return f"HOTCALL_CAST({self._spellings.of_type(value.type)}, {part(0)})"
        first = value.parts[0]
        if value.text == "!" and first.kind == "truth":
            return f"HOTCALL_NOT({self._operand(first.parts[0], name, ctype, guard)})"
        if value.text == "!":
            return f"HOTCALL_NOT({part(0)})"
        if value.text == "&&":
            return f"HOTCALL_AND({tested(0)}, {tested(1, first)})"
        if value.text == "||":
            return f"HOTCALL_OR({tested(0)}, {tested(1, symbolic_values.negated(first))})"
        macro = "HOTCALL_IS" if value.text in COMPARISONS else "HOTCALL_OP"
        return f"{macro}({part(0)}, {value.text}, {part(1)})"

    def _column(
        self, value: Value, name: str, ctype: str, guard: Guard, followed: Sequence[Value] = ()
    ) -> str:
        """Returns the name of the column that holds a value, and adds the column if it is new.

        If computing the value could fault, the host does so only under the program's own tests.
        It cannot evaluate a test of a result, so a value behind such a test must be assumed
        readable. `followed` has further values to treat as fault points."""
        tests = [
            t for whole in (*self._not_exited, *guard) for t in symbolic_values.conjuncts(whole)
        ]
        risky = [
            point for point in fault_points(value) if (point, frozenset()) not in self._safe_points
        ]
        risky += followed
        host_guard = TRUE
        if risky or any(part.may_be_unset for part in value.walk()):
            host_guard = symbolic_values.all_of(test for test in tests if test.is_known_ahead)
        if all(test.is_known_ahead for test in tests):
            points = fault_points(value, always_evaluated=True)
            self._safe_points.update((point, frozenset(tests)) for point in points)
        elif set(risky) - {point for point, under in self._safe_points if under <= set(tests)}:
            why = f"the program reads `{value}` only after some results, so it may not be there"
            self._body.needs.append(Assumption(AssumptionKind.READABLE, why=why))
        for column in self._body.columns:
            is_same = column.value == value and column.type in (ctype, ctype.removeprefix("const "))
            if is_same and column.guard in (TRUE, host_guard):
                return column.name
        self._body.columns.append(Column(self._fresh(name), ctype, value, host_guard))
        return self._body.columns[-1].name

    def _fresh(self, name: str) -> str:
        taken = {*self._names.values(), *(column.name for column in self._body.columns)}
        return next(n for n in (name, *(f"{name}_{k}" for k in range(2, 999))) if n not in taken)


def _tested(test: Value) -> Value:
    """Drops the `!= 0` from a test of a result, for a macro that makes that comparison itself."""
    is_of_result = test.kind == "truth" and test.parts[0].kind == "result"
    return test.parts[0] if is_of_result else test


def _size_of(call: WalkedCall, p: Field, declared: Parameter) -> Value:
    """Returns the size in bytes of an input buffer, as the call's proxy works it out."""
    assert p.buffer
    if p.buffer.terminated:
        operands = (_word(spelled(declared)), call.arguments[p.name])
        return Value("call", _SIZE, "HOTCALL_TEXT_SIZE", operands)
    size = _word(bytes_of(p, declared, lambda _: "1"))
    for extent in (n for n in (p.buffer.size, p.buffer.count) if isinstance(n, str)):
        passed = converted(call.arguments[extent], type_of(call.signature.parameter(extent)))
        factor = converted(passed, _SIZE)
        size = factor if size.text == "1" else Value("binary", _SIZE, "*", (size, factor))
    return size


def _word(text: str) -> Value:
    """Returns C text that reads nothing, such as a type or its size, as an operand."""
    return Value("name", _SIZE, text)


def _is_implied(cast: Value) -> bool:
    """Whether an argument's cast can be left implicit without a compiler warning."""
    outer, inner = cast.type, cast.parts[0].type
    is_widened = inner.size < outer.size and (inner.kind, outer.kind) != ("int", "uint")
    return outer.is_integer and inner.is_integer and (is_widened or not cast.is_known_ahead)


def _nested_tests(guard: Guard) -> list[Value]:
    """Returns one test for each HOTCALL_IF of a guard.

    Adjacent tests that the host can evaluate are joined, so that they take a single column."""
    tests = []
    for is_known_ahead, group in groupby(guard, key=lambda test: test.is_known_ahead):
        run = list(group)
        tests += [symbolic_values.all_of(run)] if is_known_ahead else run
    return tests
