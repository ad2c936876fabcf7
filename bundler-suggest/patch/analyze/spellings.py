"""Keeps the source's names for constants and types in the code that a patch adds.

`MAX_FLOWS` reads better than `1024`, but the name may be undefined, or mean something else, where
the new code stands. So each spelling is *probed*: clang parses a copy of the file with a
declaration that uses the spelling there. It is kept if it gives the same type and value.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from callfold.suggest.patch.analyze.bundle_sites import BundleSite
from callfold.suggest.patch.analyze.symbolic_values import Value, constant
from callfold.suggest.patch.file_edits import NAME, Edit, edited, to_text
from callfold.suggest.patch.parse.host_function import HostFunction
from callfold.suggest.patch.parse.syntax_tree import ClangType, SyntaxNode, with_methods
from callfold.suggest.source import cursors

_NAME = re.compile(r"\b[A-Za-z_]\w*")
_PLAIN = re.compile(r"[\w ()|&^~+*<>,'-]{1,60}", re.A)
# These words name the same type everywhere, and need no probe.
_UNIVERSAL = re.compile(r"const|void|bool|char|short|int|long|(un)?signed|(u?int(\d+|ptr)|size)_t")
_PROBE = "hotcall_probe_"


def spelling_of(constant: SyntaxNode, function: HostFunction, *, is_callee: bool) -> str:
    """Returns how the source spells a constant, or "" if that is not worth keeping or cannot be
    kept.

    Inside a macro's body the result is only a guess, which `probe` will test."""
    (file, start), (_, end) = cursors.written_extent(constant.cursor)
    if file != str(function.cursor.extent.start.file):
        return ""
    if end <= start:  # clang gives no extent inside a macro's body, so take the name that is there
        name = NAME.match(function.source, start)
        end = name.end() if name else start
    text = to_text(function.source[start:end])
    uses_callees_local = is_callee and function.local_names & set(_NAME.findall(text))
    return (
        text if _PLAIN.fullmatch(text) and not text.isdecimal() and not uses_callees_local else ""
    )


@dataclass(frozen=True)
class Spellings:
    """The spellings that are valid at one point of the source."""

    # Maps a spelling and its constant to the text to print, which may have gained parentheses.
    usable: dict[tuple[str, Value], str]

    def of(self, value: Value) -> Value:
        """Returns a value with plain numbers and types for the spellings that are invalid here."""
        note = self.usable.get((value.note, value), "") if value.kind == "constant" else value.note
        ctype = replace(value.type, spelling=self.of_type(value.type))
        return replace(value, type=ctype, note=note, parts=tuple(map(self.of, value.parts)))

    def of_type(self, ctype: ClangType) -> str:
        if _is_universal(ctype) or _zero(ctype) in self.usable:
            return ctype.spelling
        if ctype.kind == "pointer":
            qualifier = "const " if ctype.spelling.startswith("const ") else ""
            return f"{qualifier}{ctype.pointee} *"
        return "bool" if ctype.kind == "bool" else f"{ctype.kind}{8 * ctype.size}_t"


NO_SPELLINGS = Spellings({})  # prints each constant as a number


def probe(site: BundleSite, used: Iterable[Value]) -> tuple[Spellings, Spellings]:
    """Tests the spellings in the `used` values at two points, and returns the valid ones for each.

    The first point is above the site's function, where the graph stands. The second is just before
    the site, where the gathering code stands."""
    function = site.function
    site_locals = {n.name for s in site.statements for n in s.walk() if n.kind == "VAR_DECL"}
    parts = [part for value in used for part in value.walk()]
    wanted = [(part.note, part) for part in parts if part.kind == "constant" and part.note]
    wanted += [_zero(part.type) for part in parts if not _is_universal(part.type)]
    constants = [
        (text, value)
        for text, value in dict.fromkeys(wanted)
        if not site_locals & set(_NAME.findall(text))
    ]
    if not constants:
        return NO_SPELLINGS, NO_SPELLINGS

    def declarations(point: str) -> str:
        lines = (
            f"const __typeof__({text}) {_PROBE}{point}{n} = {text};"
            for n, (text, _) in enumerate(constants)
        )
        return "".join(f"\n{line}\n" for line in lines)

    edits = [
        Edit(function.path, function.top, declarations("above")),
        Edit(function.path, site.statements[0].span[0], f"{{{declarations('before')}}}"),
    ]
    found = dict(_initializers(function, edited(function.path, edits)))

    def spellings(point: str) -> Spellings:
        usable = {}
        for n, (text, value) in enumerate(constants):
            node = found.get(f"{_PROBE}{point}{n}")
            if node and node.bare.type == value.type and _has_value(node.bare, value):
                usable[text, value] = text if _is_closed(node) else f"({text})"
        return Spellings(usable)

    return spellings("above"), spellings("before")


def _initializers(function: HostFunction, source: bytes) -> Iterator[tuple[str, SyntaxNode]]:
    """Parses the source with the probes in it, and yields the name and initialiser of each probe.

    A probe on a line with an error is left out, since clang goes on with a similar name in place of
    one that it does not know."""
    unit = function.unit.with_text(function.path, source)
    wrong = {error.line for error in unit.errors}
    wanted = (function.name, _PROBE)
    for cursor in cursors.declarations(unit.parsed.cursor):
        for each in (c for c in with_methods(cursor) if c.spelling.startswith(wanted)):
            for node in SyntaxNode(each).walk():
                is_probe = node.kind == "VAR_DECL" and node.name.startswith(_PROBE)
                if is_probe and node.children and node.lines.start not in wrong:
                    yield node.name, node.children[0]


def _is_universal(ctype: ClangType) -> bool:
    return not ctype.is_scalar or all(map(_UNIVERSAL.fullmatch, _NAME.findall(ctype.spelling)))


def _zero(ctype: ClangType) -> tuple[str, Value]:
    """Returns the constant `(type)0`, by which a type's spelling is probed."""
    return f"({ctype.spelling})0", constant(0, ctype)


def _has_value(node: SyntaxNode, value: Value) -> bool:
    number = 0 if node.is_null else node.constant
    return number is not None and (number - value.number) % (1 << 64) == 0


def _is_closed(node: SyntaxNode) -> bool:
    """Whether an expression needs no parentheses to be an operand."""
    while node.kind == "UNEXPOSED_EXPR" and len(node.children) == 1:
        node = node.children[0]
    return node.kind not in ("BINARY_OPERATOR", "CONDITIONAL_OPERATOR", "UNARY_OPERATOR")
