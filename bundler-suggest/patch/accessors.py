"""Functions that read a member for a graph's place, where the struct is opaque."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from callfold.suggest.patch.functions import Function
from callfold.suggest.patch.nodes import DeclinedError
from callfold.suggest.patch.style import Line, declaration
from callfold.suggest.patch.values import Value


@dataclass(frozen=True)
class Accessor:
    name: str
    type: str
    struct: str
    path: str  # such as `->a.b`
    reader: Function  # it stands above this one, which reads the member in the loop

    @property
    def head(self) -> str:
        return f"{declaration(self.type, self.name)}(const {self.struct} *object)"

    def definition(self, site: str) -> Iterator[Line]:
        yield 0, f"// For the graph in {site}(), whose file cannot see into the struct."
        yield from [(0, f"{self.head};"), (0, self.head), (0, "{")]
        yield from [(1, f"return object{self.path};"), (0, "}"), (0, "")]


class Accessors:
    def __init__(self, prefix: str) -> None:
        self._prefix, self.found = prefix, dict[tuple[str, str], Accessor]()

    def declarations(self) -> Iterator[Line]:
        for struct in dict.fromkeys(each.struct for each in self.found.values()):
            yield 0, f"{struct};"
        yield from ((0, f"{each.head};") for each in self.found.values())
        yield from [(0, "")] * bool(self.found)

    def through(self, value: Value) -> Value:
        """`value`, with calls in place of the members that the graph's place cannot see."""
        outer, path = value, ""
        while outer.kind == "member" and outer.text.startswith("."):
            outer, path = outer.parts[0], outer.text + path
        if outer.kind == "member" and outer.reader and value.type.is_scalar:
            pointer = outer.parts[0]
            name = self._name(value, pointer.type.pointee, outer.text + path, outer.reader)
            return Value("call", value.type, name, (self.through(pointer),))
        is_address = (value.kind, value.text) == ("unary", "&")
        if hidden := next((m for m in (value, *value.parts[:is_address]) if m.reader), None):
            raise DeclinedError(f"`{hidden}` lies in a struct that is opaque there")
        return replace(value, parts=tuple(map(self.through, value.parts)))

    def _name(self, value: Value, struct: str, path: str, reader: Function) -> str:
        if reader.path != reader.unit.path or not re.fullmatch(r"(struct|union) \w+", struct):
            raise DeclinedError(f"`{value}` lies in a struct that is opaque there")
        if (struct, path) not in self.found:
            name = self._prefix + re.sub(r"\W+", "_", path)
            while any(name == other.name for other in self.found.values()):
                name += "_"
            self.found[struct, path] = Accessor(name, value.type.spelling, struct, path, reader)
        return self.found[struct, path].name
