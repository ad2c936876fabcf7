"""Symbolic values: expressions over the program's state before the calls, and the calls' results.

The functions that build a value simplify it on the way, so that equal conditions tend to compare
equal. `str` prints a value as C.
"""

import operator
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from callfold.suggest.patch.analyze.memory_regions import Region
from callfold.suggest.patch.parse.host_function import HostFunction
from callfold.suggest.patch.parse.syntax_tree import BOOL, INT, THIS, ClangType, HostVariable

COMPARISONS = {"==": operator.eq, "!=": operator.ne, "<": operator.lt, "<=": operator.le,
               ">": operator.gt, ">=": operator.ge}  # fmt: skip
_OPPOSITES = {"==": "!=", "!=": "=="}
_LEVELS = "|| && | ^ & ==,!= <,<=,>,>= <<,>> +,- *,/,%".split()  # noqa: SIM905
_PRECEDENCE = {op: n for n, level in enumerate(_LEVELS, 1) for op in level.split(",")}
SUBSCRIPTED = ".[]()"  # the text of a container's elements, which only an index can follow
FIND = "HOTCALL_FIND"  # the text of a call that gives the address of a map's element
_UNARY, _POSTFIX = 20, 21
_ADDRESS = ClangType("uint", 8, spelling="uintptr_t")


class Risk(NamedTuple):
    """A write that may change a value between the time it is gathered and the time it is used."""

    why: str
    is_likely: bool  # the source suggests that it does, rather than just failing to rule it out


@dataclass(frozen=True)
class Value:
    """An expression. `kind` says what the other fields mean:

    | kind          | the expression                                                      |
    |---------------|---------------------------------------------------------------------|
    | constant      | `number`, which the source may have spelled as `note`               |
    | name          | the variable or string literal `text`                               |
    | inner         | a variable that the code ahead of the site cannot name              |
    | unary, binary | the operator `text` applied to `parts`                              |
    | cast          | `parts[0]` converted to `type`                                      |
    | truth         | `parts[0] != 0`                                                     |
    | choice        | `parts[0] ? parts[1] : parts[2]`                                    |
    | member        | `parts[0]` followed by `text`, such as `->next`                     |
    | index         | `parts[0][parts[1]]`                                                |
    | call          | the function `text`, which only reads, called with `parts`          |
    | method        | the same for the method `text`, of the object that `parts[0]` is    |
    | result        | the result of the ECall `text`, which is the walk's event `number`  |
    | unknown       | `note` says why; `parts` are the results that it was computed from  |
    """

    kind: str
    type: ClangType
    text: str = ""
    parts: tuple["Value", ...] = ()
    number: int = 0
    # For a value read from memory, how many earlier writes may have changed that memory.
    version: int = 0
    note: str = field(default="", compare=False)
    variable: HostVariable | None = field(default=None, compare=False)
    region: Region | None = field(default=None, compare=False)  # the memory that holds it
    # For a member of a struct that is opaque at the site, the callee that reads the member.
    reader: HostFunction | None = field(default=None, compare=False)
    # For the address of a container's elements, the memory that holds those.
    elements: Region | None = field(default=None, compare=False)
    is_private: bool = field(default=False, compare=False)  # a member that the site cannot name
    was_void: bool = field(default=False, compare=False)  # a pointer that was converted to `void *`
    may_be_unset: bool = field(default=False, compare=False)  # a variable with no initialiser
    risk: Risk | None = field(default=None, compare=False)

    def walk(self) -> Iterator["Value"]:
        yield self
        for part in self.parts:
            yield from part.walk()

    @cached_property
    def results(self) -> frozenset["Value"]:
        """The ECall results on which the value depends."""
        own = [self] if self.kind == "result" else []
        return frozenset(own).union(*(part.results for part in self.parts))

    @cached_property
    def size(self) -> int:
        """The number of nodes in the expression."""
        return 1 + sum(part.size for part in self.parts)

    @cached_property
    def obstacle(self) -> str:
        """Why neither the host nor a graph can compute the value ahead, or ""."""
        if self.kind == "inner":
            is_global = self.variable and self.variable.is_global
            why = "out of scope there" if is_global else "set between the calls"
            return f"`{self.text}` is {why}"
        own = self.note if self.kind == "unknown" else ""
        return own or next(filter(None, (part.obstacle for part in self.parts)), "")

    @property
    def is_known_ahead(self) -> bool:
        """Whether the host can compute the value before any of the calls is made."""
        return not (self.results or self.obstacle)

    @property
    def is_nameable(self) -> bool:
        """Whether the value is known ahead, and has no member that is private at the site."""
        return self.is_known_ahead and not any(part.is_private for part in self.walk())

    @property
    def is_reference(self) -> bool:
        """Whether the value is the pointer that stands for a reference variable."""
        return bool(self.variable and self.variable.is_reference)

    @property
    def is_object(self) -> bool:
        """Whether the value is the address of an object: an array, or the result of `&`."""
        return self.type.kind == "array" or (self.kind, self.text) == ("unary", "&")

    @property
    def at_start(self) -> "Value":
        """The value as the gathering code reads it, before any write between the calls."""
        return replace(self, version=0, parts=tuple(part.at_start for part in self.parts))

    def __str__(self) -> str:
        return _print(self)[0]


def constant(number: int, ctype: ClangType = INT, name: str = "") -> Value:
    """Returns `number` as a constant of `ctype`, wrapped around to fit as C would."""
    if ctype.kind == "bool":
        number = int(number != 0)
    elif ctype.size:
        bits = 8 * ctype.size
        number %= 1 << bits
        if ctype.kind == "int" and number >= 1 << (bits - 1):
            number -= 1 << bits
    return Value("constant", ctype, number=number, note=name)


TRUE, FALSE = constant(1, BOOL), constant(0, BOOL)
_unknowns = iter(range(1 << 62))  # numbers the unknown values, so that no two compare equal


def unknown(why: str, ctype: ClangType, made_from: Iterable[Value] = ()) -> Value:
    results = {result for value in made_from for result in value.results}
    parts = tuple(sorted(results, key=lambda result: result.number))
    return Value("unknown", ctype, parts=parts, number=next(_unknowns), note=why)


def converted(value: Value, ctype: ClangType) -> Value:
    """Converts a value to `ctype`, as an assignment would."""
    is_pointer = value.type.is_address
    if ctype.kind == "bool":
        return truth(value)
    if value.kind == "constant" and ctype.is_scalar:
        same = constant(value.number, ctype)
        return replace(same, note=value.note) if same.type == value.type else same
    if ctype.kind == "other" and value.type.spelling != ctype.spelling:
        return unknown(f"it is converted to {ctype.spelling} between the calls", ctype, [value])
    if value.type == ctype or not ctype.is_scalar:
        return value
    # An integer that was widened and is now converted back is the original integer.
    is_widened = value.kind == "cast" and value.type.is_integer and value.type.size >= ctype.size
    if is_widened and value.parts[0].type == ctype and ctype.is_integer:
        return value.parts[0]
    if is_pointer and ctype.kind == "pointer" and ctype.pointee in ("void", value.type.pointee):
        return replace(value, was_void=value.was_void or ctype.pointee == "void")
    return Value("cast", ctype, parts=(value,))


def truth(value: Value) -> Value:
    """Returns a value as a condition: whether it is not zero."""
    first = value.parts[0] if value.parts else value
    if value.kind == "constant":
        return TRUE if value.number else FALSE
    if value.type.kind == "bool":
        return value
    if value.kind == "choice":
        then, otherwise = map(truth, value.parts[1:])
        return either(both(first, then), both(negated(first), otherwise))
    if value.kind == "cast" and first.type.is_scalar and first.type.size <= value.type.size:
        return truth(first)
    if value.is_object:
        if _lies_in_variable(value if value.type.kind == "array" else first):
            return TRUE
        # gcc warns if an object's address is tested directly, so it is cast to a number.
        value = Value("cast", _ADDRESS, parts=(value,))
    return Value("truth", BOOL, parts=(value,))


def _lies_in_variable(target: Value) -> bool:
    if (target.kind == "index" and target.parts[0].type.kind == "array") or target.text[:1] == ".":
        return _lies_in_variable(target.parts[0])
    return target.kind in ("name", "inner")


def negated(test: Value) -> Value:
    if test.kind == "constant":
        return FALSE if test.number else TRUE
    if (test.kind, test.text) == ("unary", "!"):
        return test.parts[0]
    return Value("unary", BOOL, "!", (test,))


def both(a: Value, b: Value) -> Value:
    if FALSE in (a, b) or a == negated(b):
        return FALSE
    if b in (TRUE, a):
        return a
    return b if a == TRUE else Value("binary", BOOL, "&&", (a, b))


def either(a: Value, b: Value) -> Value:
    if TRUE in (a, b) or a == negated(b):
        return TRUE
    if b in (FALSE, a):
        return a
    return b if a == FALSE else Value("binary", BOOL, "||", (a, b))


def all_of(tests: Iterable[Value]) -> Value:
    whole = TRUE
    for test in tests:
        whole = both(whole, test)
    return whole


def conjuncts(test: Value) -> tuple[Value, ...]:
    """Splits a test into tests that must all hold: `a && !(b || c)` gives `a`, `!b` and `!c`."""
    inner = negated(test)
    if test.kind == "binary" and test.text == "&&":
        return (*conjuncts(test.parts[0]), *conjuncts(test.parts[1]))
    if inner.kind == "binary" and inner.text == "||":
        return (*conjuncts(negated(inner.parts[0])), *conjuncts(negated(inner.parts[1])))
    return () if test == TRUE else (test,)


def assuming(test: Value, facts: tuple[Value, ...]) -> Value:
    """Simplifies a test, given that all of `facts` hold."""
    if test in facts or negated(test) in facts:
        return TRUE if test in facts else FALSE
    if (test.kind, test.text) == ("unary", "!"):
        return negated(assuming(test.parts[0], facts))
    if test.kind != "binary" or test.text not in ("&&", "||"):
        return test
    first = assuming(test.parts[0], facts)
    if test.text == "&&":
        return both(first, assuming(test.parts[1], facts + conjuncts(first)))
    return either(first, assuming(test.parts[1], facts + conjuncts(negated(first))))


def choice(test: Value, then: Value, otherwise: Value) -> Value:
    if test.kind == "constant" or then == otherwise:
        return otherwise if test == FALSE else then
    if then.type.kind == otherwise.type.kind == "bool":
        return either(both(test, then), both(negated(test), otherwise))
    return Value("choice", then.type, parts=(test, then, otherwise))


def binary(op: str, a: Value, b: Value, ctype: ClangType) -> Value:
    if op not in COMPARISONS:
        return Value("binary", ctype, op, (a, b))
    if a.kind == b.kind == "constant" and min(a.number, b.number) >= 0:
        return TRUE if COMPARISONS[op](a.number, b.number) else FALSE
    # A comparison that the operand's range decides becomes a constant, since gcc would warn of it.
    if b.kind == "constant" and (ends := _range(a)) and b.number >= 0:
        at_ends = {COMPARISONS[op](end, b.number) for end in ends}
        if len(at_ends) == 1 and not (op in _OPPOSITES and ends[0] <= b.number <= ends[1]):
            return TRUE if at_ends.pop() else FALSE
    if op in ("==", "!=") and b.kind == "constant" and not b.number:
        return truth(a) if op == "!=" else negated(truth(a))
    return Value("binary", BOOL, op, (a, b))


def _range(value: Value) -> tuple[int, int] | None:
    """Returns the least and greatest value of a widened unsigned integer, or else None."""
    inner = value.parts[0].type if value.kind == "cast" and value.type.is_integer else None
    is_widened = inner and inner.kind == "uint" and inner.size < value.type.size
    return (0, (1 << 8 * inner.size) - 1) if inner and is_widened else None


def fault_points(value: Value, *, always_evaluated: bool = False) -> list[Value]:
    """Returns the parts of a value at which computing it could fault.

    These are the pointers that it follows, and its array elements, calls and divisions. With
    `always_evaluated`, the parts that `&&`, `||` or `?:` may skip are left out."""
    is_lazy = value.kind == "choice" or value.text in ("&&", "||")
    parts = value.parts[:1] if always_evaluated and is_lazy else value.parts
    found = [
        point for part in parts for point in fault_points(part, always_evaluated=always_evaluated)
    ]
    if value.text.startswith("->") or (value.kind, value.text) == ("unary", "*"):
        if value.parts[0].text != THIS:
            found.append(value.parts[0])
    elif value.kind in ("index", "call", "method") or _may_trap(value):
        found.append(value)
    return found


def _may_trap(value: Value) -> bool:
    """Whether a value is a division that may trap, by zero or as `INT_MIN / -1` does."""
    if value.kind != "binary" or value.text not in ("/", "%"):
        return False
    return value.parts[1].kind != "constant" or value.parts[1].number <= 0


def _print(value: Value) -> tuple[str, int]:
    """Returns a value as C, and the precedence of its outermost operator."""

    def part(index: int, least: int) -> str:
        """Prints an operand, in parentheses if its precedence is below `least`."""
        inner = value.parts[index]
        is_tested = value.text in ("&&", "||", "!") or (value.kind == "choice" and not index)
        if is_tested and inner.kind == "truth":  # C tests the operand anyway, so `!= 0` is left out
            text, level = _print(inner.parts[0])
            if level < _UNARY:
                level = 0
        else:
            text, level = _print(inner)
        return text if level >= least else f"({text})"

    if cxx := _print_cxx(value):
        return cxx
    match value.kind:
        case "constant":
            return _print_constant(value), _UNARY if value.number < 0 else _POSTFIX
        case "truth":
            return f"{part(0, _UNARY)} != 0", _PRECEDENCE["!="]
        case "unary" if value.text == "!" and value.parts[0].text in _OPPOSITES:
            return _print(replace(value.parts[0], text=_OPPOSITES[value.parts[0].text]))
        case "unary":
            least = _POSTFIX if value.text in "+-" else _UNARY  # `-(-x)` must not become `--x`
            return value.text + part(0, least), _UNARY
        case "cast":
            return f"({value.type.spelling}){part(0, _UNARY)}", _UNARY
        case "binary":
            # This prints more parentheses than C needs, to satisfy -Wparentheses.
            level, inner = _PRECEDENCE[value.text], value.parts[0]
            least = _PRECEDENCE["=="] if level <= _PRECEDENCE["&&"] else _UNARY
            is_chain = (inner.kind, inner.text) == ("binary", value.text) and least < _UNARY
            return f"{part(0, level if is_chain else least)} {value.text} {part(1, least)}", level
        case "choice":
            return f"{part(0, 1)} ? {part(1, 1)} : {part(2, 1)}", 0
        case "member":
            return part(0, _POSTFIX) + value.text, _POSTFIX
        case "index":
            return f"{part(0, _POSTFIX)}[{value.parts[1]}]", _POSTFIX
        case "call":
            return f"{value.text}({', '.join(map(str, value.parts))})", _POSTFIX
    return value.text, _POSTFIX


def _print_cxx(value: Value) -> tuple[str, int] | None:
    """Prints a value that C++ writes otherwise than the C for which it stands, or returns None."""

    def operand(inner: Value) -> str:
        text, level = _print(inner)
        return text if level >= _POSTFIX else f"({text})"

    first = value.parts[0] if value.parts else value
    if value.is_reference:
        return f"&{value.text}", _UNARY
    if first.is_reference and (value.kind, value.text) == ("unary", "*"):
        return first.text, _POSTFIX
    if first.is_reference and value.kind == "member":
        return f"{first.text}.{value.text.removeprefix('->')}", _POSTFIX
    if value.kind == "index" and first.text == SUBSCRIPTED:
        return f"{operand(first.parts[0])}[{value.parts[1]}]", _POSTFIX
    if value.kind == "method":
        return f"{operand(first)}.{value.text}({', '.join(map(str, value.parts[1:]))})", _POSTFIX
    return None


def _print_constant(value: Value) -> str:
    ctype, number = value.type, value.number
    if value.note:
        return value.note
    if ctype.kind == "pointer":
        return f"({ctype.spelling}){number:#x}" if number else "NULL"
    suffix = "U" if ctype.kind == "uint" and ctype.size >= 4 else ""
    if ctype.size == 8:
        suffix += "L"
    if number == -1 << 63:
        return "INT64_MIN"
    return f"{number:#x}{suffix}" if number >= 1 << 31 else f"{number}{suffix}"
