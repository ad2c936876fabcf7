"""Writes accessor functions for members of a struct that is opaque at the site.

A callee in another file may pass `flow->id` to an ECall, while the site sees only `struct flow;`.
The gathering code then gets the member from a small function that the patch adds to that file.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from callfold.suggest.patch.analyze.symbolic_values import Value
from callfold.suggest.patch.parse.host_function import HostFunction
from callfold.suggest.patch.parse.syntax_tree import DeclinedError
from callfold.suggest.patch.style import Line, declaration

_EXPORTED = '__attribute__((visibility("default")))'  # the callee may be in a shared library


@dataclass(frozen=True)
class Accessor:
    name: str
    type: str
    struct: str
    path: str  # the way from the struct's pointer to the member, such as `->a.b`
    reader: HostFunction  # the callee that reads the member; the accessor is put above it
    site: HostFunction  # the function that calls the accessor

    @property
    def head(self) -> str:
        return f"{declaration(self.type, self.name)}(const {self.struct} *object)"

    @property
    def prototype(self) -> str:
        """The declaration. If C++ is involved, an `asm` label gives the function one symbol in C,
        in C++ and in any namespace."""
        is_cxx = self.reader.unit.is_cxx or self.site.unit.is_cxx
        return f'{self.head} __asm__("{self.name}");' if is_cxx else f"{self.head};"

    def definition(self) -> Iterator[Line]:
        yield 0, f"// For the graph in {self.site.name}(), whose file cannot see into the struct."
        yield from [(0, _EXPORTED), (0, self.prototype), (0, self.head), (0, "{")]
        yield from [(1, f"return object{self.path};"), (0, "}"), (0, "")]


class Accessors:
    """Collects the accessors that one graph's gathering code needs."""

    def __init__(self, prefix: str, site: HostFunction) -> None:
        self._prefix, self._site = prefix, site
        self.found: dict[tuple[str, str], Accessor] = {}  # by struct and path

    def declarations(self) -> Iterator[Line]:
        for struct in dict.fromkeys(each.struct for each in self.found.values()):
            yield 0, f"{struct};"
        yield from ((0, each.prototype) for each in self.found.values())
        if self.found:
            yield 0, ""

    def through(self, value: Value) -> Value:
        """Returns `value` with an accessor's call for each member that the site cannot see."""
        outer, path = value, ""
        while outer.kind == "member" and outer.text.startswith("."):
            outer, path = outer.parts[0], outer.text + path
        if outer.kind == "member" and outer.reader and value.type.is_scalar:
            pointer = outer.parts[0]
            name = self._name(value, pointer.type.pointee, outer.text + path, outer.reader)
            return Value("call", value.type, name, (self.through(pointer),))
        is_address = (value.kind, value.text) == ("unary", "&")
        members = (value, value.parts[0]) if is_address else (value,)
        if hidden := next((member for member in members if member.reader), None):
            raise DeclinedError(f"`{hidden}` lies in a struct that is opaque there")
        return replace(value, parts=tuple(map(self.through, value.parts)))

    def _name(self, value: Value, struct: str, path: str, reader: HostFunction) -> str:
        if reader.path != reader.unit.path or not re.fullmatch(r"(struct|union) \w+", struct):
            raise DeclinedError(f"`{value}` lies in a struct that is opaque there")
        if (struct, path) not in self.found:
            name = self._prefix + re.sub(r"\W+", "_", path)
            while any(name == other.name for other in self.found.values()):
                name += "_"
            self.found[struct, path] = Accessor(
                name, value.type.spelling, struct, path, reader, self._site
            )
        return self.found[struct, path].name
