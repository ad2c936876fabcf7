"""What a variable holds, in terms of the state before the calls and of their results."""

import operator
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

from callfold.suggest.patch.functions import Function
from callfold.suggest.patch.nodes import BOOL, INT, CType, Variable
from callfold.suggest.patch.places import Place

COMPARISONS = {"==": operator.eq, "!=": operator.ne, "<": operator.lt, "<=": operator.le,
               ">": operator.gt, ">=": operator.ge}  # fmt: skip
_OPPOSITES = {"==": "!=", "!=": "=="}
_LEVELS = "|| && | ^ & ==,!= <,<=,>,>= <<,>> +,- *,/,%".split()  # noqa: SIM905
_PRECEDENCE = {op: n for n, level in enumerate(_LEVELS, 1) for op in level.split(",")}
_UNARY, _POSTFIX = 20, 21
_ADDRESS = CType("uint", 8, spelling="uintptr_t")


@dataclass(frozen=True)
class Value:
    """
    | kind            | is                                                              |
    |-----------------|-----------------------------------------------------------------|
    | constant        | `number`, which the source may have called `note`               |
    | name            | a variable, or a string literal                                 |
    | inner           | a variable that does not exist before the calls                 |
    | unary, binary   | the operator `text` on `parts`                                  |
    | cast, truth     | `parts[0]` as another type, or compared with zero               |
    | choice          | `parts[0] ? parts[1] : parts[2]`                                |
    | member, index   | `parts[0]` and then `text`, such as `->next`; or `[parts[1]]`   |
    | call            | the function `text`, which only reads, on `parts`               |
    | result          | that of the ECall with this `number`                            |
    | unknown         | `note` says why; `parts` are the results that it was made from  |
    """

    kind: str
    type: CType
    text: str = ""
    parts: tuple["Value", ...] = ()
    number: int = 0
    version: int = 0  # of what is read from memory: how many writes may have hit it before
    note: str = field(default="", compare=False)
    variable: Variable | None = field(default=None, compare=False)
    place: Place | None = field(default=None, compare=False)  # where it lies
    # Of a member whose struct is opaque where the graph will run: the function that reads it.
    reader: Function | None = field(default=None, compare=False)
    was_void: bool = field(default=False, compare=False)  # a pointer that passed as `void *`
    may_be_unset: bool = field(default=False, compare=False)  # a variable with no initialiser
    # Why it may have changed by the time that the program reads it, and whether that is likely.
    risk: tuple[str, bool] | None = field(default=None, compare=False)

    def walk(self) -> Iterator["Value"]:
        yield self
        for part in self.parts:
            yield from part.walk()

    @cached_property
    def results(self) -> frozenset["Value"]:
        own = [self] * (self.kind == "result")
        return frozenset(own).union(*(part.results for part in self.parts))

    @cached_property
    def size(self) -> int:
        return 1 + sum(part.size for part in self.parts)

    @cached_property
    def obstacle(self) -> str:
        """Why neither the host nor a graph can work it out ahead."""
        if self.kind == "inner":
            is_global = self.variable and self.variable.is_global
            return (
                f"`{self.text}` is {'out of scope there' if is_global else 'set between the calls'}"
            )
        own = self.note if self.kind == "unknown" else ""
        return own or next(filter(None, (part.obstacle for part in self.parts)), "")

    @property
    def is_host(self) -> bool:
        return not (self.results or self.obstacle)

    @property
    def is_object(self) -> bool:
        """Whether it is an array, or an address that `&` gave."""
        return self.type.kind == "array" or (self.kind, self.text) == ("unary", "&")

    @property
    def at_start(self) -> "Value":
        """As the code that runs ahead reads it: before any of the writes."""
        return replace(self, version=0, parts=tuple(part.at_start for part in self.parts))

    def __str__(self) -> str:
        return _print(self)[0]


def constant(number: int, ctype: CType = INT, name: str = "") -> Value:
    if ctype.kind == "bool":
        number = int(number != 0)
    elif ctype.size:
        bits = 8 * ctype.size
        number %= 1 << bits
        number -= (ctype.kind == "int" and number >> (bits - 1)) << bits
    return Value("constant", ctype, number=number, note=name)


TRUE, FALSE = constant(1, BOOL), constant(0, BOOL)
_unknowns = iter(range(1 << 62))  # no two are equal


def unknown(why: str, ctype: CType, made_from: Iterable[Value] = ()) -> Value:
    results = {result for value in made_from for result in value.results}
    parts = tuple(sorted(results, key=lambda result: result.number))
    return Value("unknown", ctype, parts=parts, number=next(_unknowns), note=why)


def converted(value: Value, ctype: CType) -> Value:
    """As by an assignment."""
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
    is_widened = value.kind == "cast" and value.type.is_integer and value.type.size >= ctype.size
    if is_widened and value.parts[0].type == ctype and ctype.is_integer:
        return value.parts[0]
    if is_pointer and ctype.kind == "pointer" and ctype.pointee in ("void", value.type.pointee):
        return replace(value, was_void=value.was_void or ctype.pointee == "void")
    return Value("cast", ctype, parts=(value,))


def truth(value: Value) -> Value:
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
        value = Value("cast", _ADDRESS, parts=(value,))  # gcc warns of a test of the address itself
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
    return a if b in (TRUE, a) else b if a == TRUE else Value("binary", BOOL, "&&", (a, b))


def either(a: Value, b: Value) -> Value:
    if TRUE in (a, b) or a == negated(b):
        return TRUE
    return a if b in (FALSE, a) else b if a == FALSE else Value("binary", BOOL, "||", (a, b))


def all_of(tests: Iterable[Value]) -> Value:
    whole = TRUE
    for test in tests:
        whole = both(whole, test)
    return whole


def conjuncts(test: Value) -> tuple[Value, ...]:
    inner = negated(test)
    if test.kind == "binary" and test.text == "&&":
        return (*conjuncts(test.parts[0]), *conjuncts(test.parts[1]))
    if inner.kind == "binary" and inner.text == "||":
        return (*conjuncts(negated(inner.parts[0])), *conjuncts(negated(inner.parts[1])))
    return () if test == TRUE else (test,)


def assuming(test: Value, facts: tuple[Value, ...]) -> Value:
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


def binary(op: str, a: Value, b: Value, ctype: CType) -> Value:
    if op not in COMPARISONS:
        return Value("binary", ctype, op, (a, b))
    if a.kind == b.kind == "constant" and min(a.number, b.number) >= 0:
        return TRUE if COMPARISONS[op](a.number, b.number) else FALSE
    if b.kind == "constant" and (ends := _range(a)) and b.number >= 0:
        at_ends = {COMPARISONS[op](end, b.number) for end in ends}
        if len(at_ends) == 1 and not (op in _OPPOSITES and ends[0] <= b.number <= ends[1]):
            return TRUE if at_ends.pop() else FALSE
    if op in ("==", "!=") and b.kind == "constant" and not b.number:
        return truth(a) if op == "!=" else negated(truth(a))
    return Value("binary", BOOL, op, (a, b))


def _range(value: Value) -> tuple[int, int] | None:
    """Of an unsigned number that was widened. gcc warns of a comparison that this decides."""
    inner = value.parts[0].type if value.kind == "cast" and value.type.is_integer else None
    is_widened = inner and inner.kind == "uint" and inner.size < value.type.size
    return (0, (1 << 8 * inner.size) - 1) if inner and is_widened else None


def hazards(value: Value, *, surely: bool = False) -> list[Value]:
    """What could make it fault: pointers that it follows, elements, calls and divisions."""
    is_lazy = value.kind == "choice" or value.text in ("&&", "||")
    parts = value.parts[:1] if surely and is_lazy else value.parts
    found = [hazard for part in parts for hazard in hazards(part, surely=surely)]
    if value.text.startswith("->") or (value.kind, value.text) == ("unary", "*"):
        found.append(value.parts[0])
    elif value.kind in ("index", "call") or value.text in ("/", "%"):
        found.append(value)
    return found


def _print(value: Value) -> tuple[str, int]:
    """C text, and its precedence."""

    def part(index: int, least: int) -> str:
        inner = value.parts[index]
        is_tested = value.text in ("&&", "||", "!") or (value.kind == "choice" and not index)
        text, level = _print(inner.parts[0] if is_tested and inner.kind == "truth" else inner)
        level = min(level, 0) if is_tested and inner.kind == "truth" and level < _UNARY else level
        return text if level >= least else f"({text})"

    match value.kind:
        case "constant":
            return _print_constant(value), _UNARY if value.number < 0 else _POSTFIX
        case "truth":
            return f"{part(0, _UNARY)} != 0", _PRECEDENCE["!="]
        case "unary" if value.text == "!" and value.parts[0].text in _OPPOSITES:
            return _print(replace(value.parts[0], text=_OPPOSITES[value.parts[0].text]))
        case "unary":
            return value.text + part(0, _UNARY + (value.text in "+-")), _UNARY
        case "cast":
            return f"({value.type.spelling}){part(0, _UNARY)}", _UNARY
        case "binary":
            # More parentheses than C needs, as -Wparentheses wants them.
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


def _print_constant(value: Value) -> str:
    ctype, number = value.type, value.number
    if value.note:
        return value.note
    if ctype.kind == "pointer":
        return f"({ctype.spelling}){number:#x}" if number else "NULL"
    suffix = "U" * (ctype.kind == "uint" and ctype.size >= 4) + "L" * (ctype.size == 8)
    if number == -1 << 63:
        return "INT64_MIN"
    return f"{number:#x}{suffix}" if number >= 1 << 31 else f"{number}{suffix}"
