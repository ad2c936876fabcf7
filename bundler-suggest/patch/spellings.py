"""A constant or a type keeps the source's spelling wherever clang gives that the same meaning."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from callfold.suggest.patch.files import Edit, edited
from callfold.suggest.patch.functions import Function
from callfold.suggest.patch.nodes import CType, Node
from callfold.suggest.patch.sites import Site
from callfold.suggest.patch.values import Value, constant
from callfold.suggest.source import cursors

_NAME = re.compile(r"\b[A-Za-z_]\w*")
_PLAIN = re.compile(r"[\w ()|&^~+*<>,'-]{1,60}", re.A)
_UNIVERSAL = re.compile(r"const|void|bool|char|short|int|long|(un)?signed|(u?int(\d+|ptr)|size)_t")
_PROBE = "hotcall_probe_"


def spelling_of(constant: Node, function: Function, *, is_callee: bool) -> str:
    """What the source says there. In a macro's body that is only a guess, which a probe tests."""
    (file, start), (_, end) = cursors.written_extent(constant.cursor)
    if file != str(function.cursor.extent.start.file):
        return ""
    name = _NAME.match(function.text, start)
    text = function.text[start:end] if end > start else name[0] if name else ""
    is_own = is_callee and function.local_names & set(_NAME.findall(text))
    return text if _PLAIN.fullmatch(text) and not text.isdecimal() and not is_own else ""


@dataclass(frozen=True)
class Spellings:
    """Those that hold at one place, each by its text and the constant."""

    usable: dict[tuple[str, Value], str]

    def of(self, value: Value) -> Value:
        note = self.usable.get((value.note, value), "") if value.kind == "constant" else value.note
        ctype = replace(value.type, spelling=self.of_type(value.type))
        return replace(value, type=ctype, note=note, parts=tuple(map(self.of, value.parts)))

    def of_type(self, ctype: CType) -> str:
        if _is_universal(ctype) or _zero(ctype) in self.usable:
            return ctype.spelling
        if ctype.kind == "pointer":
            return f"{'const ' * ctype.spelling.startswith('const ')}{ctype.pointee} *"
        return "bool" if ctype.kind == "bool" else f"{ctype.kind}{8 * ctype.size}_t"


NUMBERS = Spellings({})


def probe(site: Site, used: Iterable[Value]) -> tuple[Spellings, Spellings]:
    """Those that hold above the site's function, and those that hold just before the site."""
    function = site.function
    inner = {n.name for s in site.statements for n in s.walk() if n.kind == "VAR_DECL"}
    parts = [part for value in used for part in value.walk()]
    wanted = [(part.note, part) for part in parts if part.kind == "constant" and part.note]
    wanted += [_zero(part.type) for part in parts if not _is_universal(part.type)]
    constants = [c for c in dict.fromkeys(wanted) if not inner & set(_NAME.findall(c[0]))]
    if not constants:
        return NUMBERS, NUMBERS

    def declarations(place: str) -> str:
        lines = (
            f"const __typeof__({text}) {_PROBE}{place}{n} = {text};"
            for n, (text, _) in enumerate(constants)
        )
        return "".join(f"\n{line}\n" for line in lines)

    edits = [
        Edit(function.path, function.node.span[0], declarations("above")),
        Edit(function.path, site.statements[0].span[0], f"{{{declarations('before')}}}"),
    ]
    found = dict(_initializers(function, edited(function.path, edits)))

    def spellings(place: str) -> Spellings:
        usable = {}
        for n, (text, value) in enumerate(constants):
            node = found.get(f"{_PROBE}{place}{n}")
            if node and node.bare.type == value.type and _has_value(node.bare, value):
                usable[text, value] = text if _is_closed(node) else f"({text})"
        return Spellings(usable)

    return spellings("above"), spellings("before")


def _initializers(function: Function, text: str) -> Iterator[tuple[str, Node]]:
    """The probes on whose lines clang found no error: it corrects a name that is nearly right."""
    unit = function.unit.with_text(function.path, text.encode("latin-1"))
    wrong = {error.line for error in unit.errors}
    for cursor in cursors.declarations(unit.parsed.cursor):
        if cursor.spelling == function.name or cursor.spelling.startswith(_PROBE):
            for node in Node(cursor).walk():
                is_probe = node.kind == "VAR_DECL" and node.name.startswith(_PROBE)
                if is_probe and node.children and node.lines.start not in wrong:
                    yield node.name, node.children[0]


def _is_universal(ctype: CType) -> bool:
    return not ctype.is_scalar or all(map(_UNIVERSAL.fullmatch, _NAME.findall(ctype.spelling)))


def _zero(ctype: CType) -> tuple[str, Value]:
    return f"({ctype.spelling})0", constant(0, ctype)


def _has_value(node: Node, value: Value) -> bool:
    number = 0 if node.is_null else node.constant
    return number is not None and (number - value.number) % (1 << 64) == 0


def _is_closed(node: Node) -> bool:
    """Whether no operator beside it could take a part of it."""
    while node.kind == "UNEXPOSED_EXPR" and len(node.children) == 1:
        node = node.children[0]
    return node.kind not in ("BINARY_OPERATOR", "CONDITIONAL_OPERATOR", "UNARY_OPERATOR")
