"""One compiled file. Its functions and variables are parsed only when a call reaches them."""

import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from llvmlite import binding

from callfold.suggest.source.ir.debug_info import DebugInfo
from callfold.suggest.source.ir.ir_types import IrType, record
from callfold.suggest.source.ir.tokens import Tokens

_NAME = r'"[^"]*"|[-\w.$]+'
_TYPE = re.compile(rf"^(%(?:{_NAME})) = type (.*)", re.M)
_GLOBAL = re.compile(rf"^(@(?:{_NAME})) = (.*?)\b(global|constant|alias|ifunc) (.*)", re.M)
_FUNCTION = re.compile(rf"^(?:define|declare) ([^@]*)(@(?:{_NAME}))(.*)", re.M)
_ATTRIBUTES = re.compile(r"^attributes (#\d+) = (.*)", re.M)
_MENTION = re.compile(rf"@(?:{_NAME})")
_START_SECTION = re.compile(r'section "\.(?:init_array|preinit_array|ctors)')
_ESCAPE = re.compile(rb"\\([0-9A-F]{2})")
# clang numbers the records that would share a name, such as the instances of a template.
_NUMBERING = re.compile(r"(\.base)?(\.\d+)?$")


@dataclass(frozen=True, eq=False)
class Entity:
    """A function, a variable or an alias that a module defines or declares."""

    module: "IrModule"
    name: str  # with its @
    kind: str  # "function", "global", "constant", "alias" or "ifunc"
    before: str  # the text before the name or the kind: its linkage and its like
    after: str  # the rest of its first line
    body: slice | None = None  # where a function's blocks are in the module's text

    @cached_property
    def keywords(self) -> set[str]:
        return set(re.findall(r"\w+", self.before))

    @property
    def is_defined(self) -> bool:
        if self.kind == "function":
            return self.body is not None
        return self.keywords.isdisjoint(("external", "extern_weak"))

    @property
    def is_private(self) -> bool:
        """Whether no other file can name it, as with `static`."""
        return not self.keywords.isdisjoint(("internal", "private"))

    @property
    def is_inline(self) -> bool:
        """Whether each file that uses it has an equal copy, as of a template's instance."""
        return not self.keywords.isdisjoint(("linkonce_odr", "weak_odr", "available_externally"))

    @property
    def is_weak(self) -> bool:
        return not self.keywords.isdisjoint(("weak", "linkonce"))

    @property
    def debug_id(self) -> str:
        found = re.search(r"!dbg (!\d+)", self.after)
        return found[1] if found else ""

    @property
    def attributes(self) -> str:
        return " ".join(self.module.attributes[key] for key in re.findall(r"#\d+", self.after))

    def mentions(self) -> list["Entity"]:
        """Returns the functions and variables that its body or its initial value names."""
        text = self.module.text[self.body] if self.body else self.after
        entities = self.module.entities
        return [entities[name] for name in set(_MENTION.findall(text)) if name in entities]


class IrModule:
    def __init__(self, path: Path, bitcode: bytes) -> None:
        self.path = path
        with binding.create_context() as context, binding.parse_bitcode(bitcode, context) as parsed:
            self.text = str(parsed)
        code, _, metadata = self.text.partition("\n!0 = ")
        self.debug = DebugInfo(f"!0 = {metadata}")
        self.attributes = dict(_ATTRIBUTES.findall(code))
        self._type_texts = dict(_TYPE.findall(code))
        self._types: dict[str, IrType] = {}
        self.entities = {
            name: Entity(self, name, kind, before, after)
            for name, before, kind, after in _GLOBAL.findall(code)
        }
        for found in _FUNCTION.finditer(code):
            before, name, after = found.groups()
            has_body = after.endswith("{")
            body = slice(found.end() + 1, code.index("\n}\n", found.end())) if has_body else None
            self.entities[name] = Entity(self, name, "function", before, after, body)

    def tokens(self, line: str) -> Tokens:
        return Tokens(line, self._named_type)

    def constructors(self) -> list[Entity]:
        """Returns the functions that run when the program starts."""
        listings = (
            each
            for each in self.entities.values()
            if each.name == "@llvm.global_ctors" or _START_SECTION.search(each.after)
        )
        named = [each for listing in listings for each in listing.mentions()]
        return sorted((each for each in named if each.kind == "function"), key=lambda e: e.name)

    def _named_type(self, name: str) -> IrType:
        if name not in self._types:
            plain = _NUMBERING.sub("", unquoted(name), count=1)
            tokens = self.tokens(self._type_texts[name])
            is_packed = tokens.accept("<")
            if tokens.accept("{"):
                self._types[name] = tokens.record_body(plain, is_packed=is_packed)
            else:
                self._types[name] = record(plain, (), False)
        return self._types[name]


def unquoted(name: str) -> str:
    """Returns a name as the linker spells it, without the IR's sigil, quotes and escapes."""
    spelled = name[1:].strip('"').encode()
    plain = _ESCAPE.sub(lambda found: bytes.fromhex(found[1].decode()), spelled)
    return plain.decode(errors="surrogateescape").removeprefix("\x01")
