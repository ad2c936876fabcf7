"""Writes a pattern's expression, such as `list · ( get · [ drop ] )ⁿ`, as indented pseudo-code."""

import unicodedata
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any, cast

from callfold.analyzer import Pattern

_OPENERS, _SEPARATORS, _INDENT = ("(", "[", "{"), ("·", "|"), "    "
_MOST_ALTERNATIVES = 4


@dataclass
class _Block:
    """A call, or a pair of brackets with what stands between them."""

    opening: str  # the call, or the bracket
    body: list["_Block"] = field(default_factory=list)
    closing: str = ""  # A loop's closing bracket carries its number of rounds.
    is_choice: bool = False  # whether its parts are alternatives

    @property
    def calls(self) -> list[str]:
        inner = [name for block in self.body for name in block.calls]
        return inner if self.opening in _OPENERS else [self.opening, *inner]


def pseudo_code(pattern: Pattern) -> list[str]:
    return _body(_parsed(pattern.expression), pattern)


def _is_mark(word: str) -> bool:
    return word in (*_OPENERS, *_SEPARATORS, "]", "}") or word.startswith(")")


def _parsed(expression: str) -> _Block:
    """A trace may give a call any name, so brackets that do not match are no error."""
    unclosed = [_Block("(")]
    for is_mark, words in groupby(expression.split(), _is_mark):
        for word in words if is_mark else [" ".join(words)]:
            block = unclosed[-1]
            if word == "{" and block.body:  # The OCalls of the ECall before it follow.
                unclosed.append(block.body[-1])
            elif word in _SEPARATORS:
                block.is_choice |= word == "|"
            elif word in _OPENERS or not is_mark:
                block.body.append(_Block(word))
                if is_mark:
                    unclosed.append(block.body[-1])
            elif len(unclosed) > 1:
                unclosed.pop().closing = word
    return unclosed[0]


def _body(block: _Block, pattern: Pattern) -> list[str]:
    lines = [line for inner in block.body for line in _lines(inner, pattern)]
    if not block.is_choice:
        return lines
    if (hidden := len(lines) - _MOST_ALTERNATIVES) > 1:
        lines[_MOST_ALTERNATIVES:] = [f"… {hidden} others"]
    return _under("one of:", lines)


def _lines(block: _Block, pattern: Pattern) -> list[str]:
    body = _body(block, pattern)
    if block.opening == "(":
        rounds = _rounds(block.closing[1:], pattern)
        return body if rounds == " 1 times" else _under(f"repeat{rounds}:", body)
    if block.opening == "[":
        arms = cast(list[dict[str, Any]], pattern.details.get("arms", []))
        tests = (arm["predicate"] for arm in arms if set(arm["calls"]) == set(block.calls))
        return _under(f"if {test}:" if (test := next(tests, "")) else "sometimes:", body)
    call = block.opening if block.opening.endswith(")") else f"{block.opening}()"
    return _under(f"inside {call}:", body) if body else [call]


def _rounds(superscript: str, pattern: Pattern) -> str:
    """Returns the words for a loop's rounds, such as " 2 to 30 times", if they are known."""
    power = unicodedata.normalize("NFKC", superscript)
    if power.isdecimal():
        return f" {int(power):,} times"
    if power not in pattern.variables:
        return ""
    low, high = pattern.variables[power]
    return f" {low:,} times" if low == high else f" {low:,} to {high:,} times"


def _under(head: str, body: list[str]) -> list[str]:
    return [head, *(_INDENT + line for line in body)]
