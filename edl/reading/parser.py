"""Parses one EDL file, leaving its imports unresolved."""

import math
from functools import cache
from pathlib import Path
from typing import Any, NoReturn

from lark import Lark, Token, Transformer, UnexpectedCharacters, UnexpectedToken, v_args
from lark.exceptions import VisitError

from callfold.edl.model import (
    CType,
    Definition,
    EdlFunction,
    Import,
    Include,
    Interface,
    Parameter,
    Place,
)
from callfold.edl.reading.edger8r_checks import (
    CALLING_ATTRIBUTES,
    POINTER_FLAGS,
    check_function,
    check_members,
)
from callfold.edl.reading.preprocess import PreprocessedText
from callfold.tables import did_you_mean

_Attribute = tuple[Token, int | str | None]
_MAX_DIMENSIONS = 64
_TERMINAL_WORDS = {
    "NAME": "a name",
    "NUMBER": "a decimal number",
    "STRING": "a quoted file name",
    "$END": "the end of the file",
}


@cache
def _parser() -> Lark:
    grammar = Path(__file__).with_name("grammar.lark").read_text(encoding="utf-8")
    return Lark(grammar, parser="lalr", lexer="basic")


def parse(path: Path, source: PreprocessedText) -> Interface:
    try:
        return _Builder(path, source).transform(_parser().parse(source.text))
    except UnexpectedCharacters as error:
        unclosed = source.text.startswith("/*", error.pos_in_stream)
        problem = "this comment is never closed" if unclosed else f"unexpected {error.char!r}"
        source.place(error.line, error.column).fail(problem)
    except UnexpectedToken as error:
        _fail_at_token(source, error)
    except VisitError as error:
        raise error.orig_exc from None


def _fail_at_token(source: PreprocessedText, error: UnexpectedToken) -> NoReturn:
    def spelled(terminal: str) -> str:
        return (
            _TERMINAL_WORDS.get(terminal) or f"'{_parser().get_terminal(terminal).pattern.value}'"
        )

    at_end = error.token.type == "$END"
    message = "the file ends too early" if at_end else f"unexpected '{error.token}'"
    expected = sorted(spelled(terminal) for terminal in error.accepts or error.expected)
    if len(expected) <= 4:
        message += f": expected {' or '.join(expected)}"
    source.place(max(error.line, 1), max(error.column, 1)).fail(message)


@v_args(inline=True)
class _Builder(Transformer[Token, Interface]):
    """Turns the parse tree into the model: one method for each rule of the grammar."""

    def __init__(self, path: Path, source: PreprocessedText) -> None:
        super().__init__()
        self._path = path
        self._source = source

    def _place(self, token: Token) -> Place:
        return self._source.place(token.line or 1, token.column or 1)

    def start(self, *items: Any) -> Interface:
        interface = Interface(self._path)
        for item in items:
            for part in item if isinstance(item, list) else [item]:
                if isinstance(part, Include):
                    interface.includes.append(part)
                elif isinstance(part, Import):
                    interface.imports.append(part)
                elif isinstance(part, Definition):
                    interface.definitions.append(part)
                else:
                    check_function(part)
                    (interface.ecalls if part.is_ecall else interface.ocalls).append(part)
        return interface

    def include(self, header: Token) -> Include:
        return Include(header[1:-1])

    def imports(self, path: Token, names: Token | tuple[str, ...]) -> Import:
        return Import(path[1:-1], names if isinstance(names, tuple) else None, self._place(path))

    def names(self, *names: Token) -> tuple[str, ...]:
        return tuple(map(str, names))

    def composite(self, keyword: Token, name: Token, *members: Parameter) -> Definition:
        check_members(members, str(keyword))
        body = " ".join(f"{member.declaration};" for member in members)
        return Definition(str(keyword), str(name), body, self._place(name), members)

    def enum(self, keyword: Token, name: Token | None, *values: str) -> Definition:
        return Definition("enum", str(name or ""), ", ".join(values), self._place(keyword))

    def enumerator(self, name: Token, value: Token | None) -> str:
        return f"{name} = {value}" if value else str(name)

    def trusted(self, *items: Include | EdlFunction) -> list[Include | EdlFunction]:
        return [Include(i.header, "trusted") if isinstance(i, Include) else i for i in items]

    def untrusted(self, *items: Include | EdlFunction) -> list[Include | EdlFunction]:
        return [Include(i.header, "untrusted") if isinstance(i, Include) else i for i in items]

    def ecall(
        self,
        public: Token | None,
        result: CType,
        name: Token,
        parameters: tuple[Parameter, ...],
        switchless: Token | None,
    ) -> EdlFunction:
        return EdlFunction(
            str(name),
            result,
            parameters,
            self._place(name),
            is_ecall=True,
            public=bool(public),
            switchless=bool(switchless),
        )

    def ocall(
        self,
        attributes: tuple[_Attribute, ...] | None,
        result: CType,
        name: Token,
        parameters: tuple[Parameter, ...],
        allows: tuple[str, ...] | None,
        *options: Token,
    ) -> EdlFunction:
        words = [word for word, _ in attributes or ()]
        for index, word in enumerate(words):
            if word not in CALLING_ATTRIBUTES:
                self._place(word).fail(f"'{word}' is not an attribute of an OCall")
            # An OCall may have one calling convention and one dllimport.
            for other in words[:index]:
                if (other == "dllimport") == (word == "dllimport"):
                    self._place(word).fail(f"'{word}' cannot follow '{other}'")
        return EdlFunction(
            str(name),
            result,
            parameters,
            self._place(name),
            is_ecall=False,
            switchless=any(option.type == "SWITCHLESS" for option in options),
            propagates_errno=any(option.type == "ERRNO" for option in options),
            allows=allows or (),
        )

    def allow(self, names: tuple[str, ...] | None) -> tuple[str, ...]:
        return names or ()

    def parameters(self, *items: Token | Parameter) -> tuple[Parameter, ...]:
        return tuple(item for item in items if isinstance(item, Parameter))

    def parameter(
        self,
        attributes: tuple[_Attribute, ...] | None,
        const: Token | None,
        ctype: CType,
        name: Token,
        *dimensions: int,
    ) -> Parameter:
        given: dict[str, int | str | None] = {}
        for word, value in attributes or ():
            place, sizing = self._place(word), word in ("size", "count")
            if word == "sizefunc":
                place.fail("sizefunc was removed in SDK 2.1.2: use size= or count=")
            if not sizing and word not in POINTER_FLAGS:
                hint = did_you_mean(word, [*POINTER_FLAGS, "size", "count"])
                place.fail(f"unknown attribute '{word}'{hint}")
            if sizing and value is None:
                place.fail(f"'{word}' needs a value")
            if word in given and (sizing or word in ("in", "out")):
                place.fail(f"'{word}' is given twice")
            given[str(word)] = value
        size, count = given.pop("size", None), given.pop("count", None)
        if const and ctype.pointers:
            given.pop("isptr", None)  # edger8r accepts and ignores isptr on a const pointer.
        place = self._place(name)
        if len(dimensions) > _MAX_DIMENSIONS:
            place.fail(f"'{name}' has more than {_MAX_DIMENSIONS} dimensions")
        if any(isinstance(n, int) and n >> 64 for n in (size, count, math.prod(dimensions))):
            place.fail(f"the size of '{name}' does not fit in 64 bits")
        return Parameter(
            str(name), ctype, place, bool(const), dimensions, frozenset(given), size, count
        )

    def dimension(self, number: Token) -> int:
        if not int(number):
            self._place(number).fail("an array needs at least one element")
        return int(number)

    def attributes(self, *attributes: _Attribute) -> tuple[_Attribute, ...]:
        return attributes

    def attribute(self, name: Token, value: Token | None) -> _Attribute:
        if value is None:
            return name, None
        return name, int(value) if value.type == "NUMBER" else str(value)

    def type(self, base: str, *stars: Token) -> CType:
        return CType(str(base), len(stars), named=isinstance(base, Token))

    def tagged(self, keyword: Token, name: Token) -> str:
        return f"{keyword} {name}"

    def builtin(self, *words: Token) -> str:
        return " ".join(map(str, words))
