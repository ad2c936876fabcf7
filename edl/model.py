"""What an EDL file declares, in C's own terms."""

import re
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NoReturn

from callfold.errors import SourceError

ENTRY_ECALL = "hotcall_enter"  # through which the HotCall runtime enters an enclave

# Words that the EDL knows as types, though the grammar reads them as names.
_RESERVED_TYPES = re.compile(r"u?int(8|16|32|64)_t|size_t|wchar_t")


@dataclass(frozen=True)
class Place:
    path: str
    line: int
    column: int

    def fail(self, message: str) -> NoReturn:
        raise SourceError(self.path, self.line, self.column, message)


@dataclass(frozen=True)
class CType:
    base: str
    pointers: int = 0
    named: bool = False  # a lone identifier rather than C's keywords

    @property
    def foreign(self) -> bool:
        """Whether only a C header says what the base type is."""
        return self.named and not _RESERVED_TYPES.fullmatch(self.base)

    @property
    def is_void(self) -> bool:
        return self.base == "void" and not self.pointers

    def __str__(self) -> str:
        return self.base + "*" * self.pointers


@dataclass(frozen=True)
class Parameter:
    """A function's parameter, or a member of a struct or union."""

    name: str
    type: CType
    place: Place = field(compare=False)
    const: bool = False
    dimensions: tuple[int, ...] = ()
    flags: frozenset[str] = frozenset()
    size: int | str | None = None
    count: int | str | None = None

    @property
    def is_pointer(self) -> bool:
        return bool(self.type.pointers or self.dimensions or self.flags & {"isptr", "isary"})

    @property
    def is_copied(self) -> bool:
        return bool(self.flags & {"in", "out"})

    @property
    def is_unchecked(self) -> bool:
        return "user_check" in self.flags

    @property
    def is_sized(self) -> bool:
        return self.size is not None or self.count is not None

    @property
    def is_string(self) -> bool:
        return bool(self.flags & {"string", "wstring"})

    @property
    def declaration(self) -> str:
        dimensions = "".join(f"[{n}]" for n in self.dimensions)
        return f"{'const ' * self.const}{self.type} {self.name}{dimensions}"

    @property
    def marshalled_type(self) -> str:
        """The type of its member in the marshalling struct, where an array is a pointer."""
        decays = bool(self.dimensions) or "isary" in self.flags
        return f"{'const ' * self.const}{self.type}{'*' * decays}"

    @property
    def element_type(self) -> str:
        """The type of what it points to."""
        if "isptr" in self.flags:
            return f"__typeof__(*({self.type})0)"
        if self.dimensions or "isary" in self.flags:
            return str(self.type)
        return str(self.type)[:-1]


@dataclass(frozen=True)
class Function:
    name: str
    result: CType
    parameters: tuple[Parameter, ...]
    place: Place = field(compare=False)
    is_ecall: bool
    public: bool = False
    switchless: bool = False
    propagates_errno: bool = False
    allows: tuple[str, ...] = ()

    @cached_property
    def constants(self) -> list[str]:
        """The names in size= and count= that are no parameters, which an OCall may have."""
        names = {parameter.name for parameter in self.parameters}
        given = (extent for p in self.parameters for extent in (p.size, p.count))
        return [extent for extent in given if isinstance(extent, str) and extent not in names]

    @property
    def members(self) -> list[tuple[str, str]]:
        """The marshalling struct as (type, name) pairs. Without any, `ms` is NULL."""
        members = [] if self.result.is_void else [(str(self.result), "ms_retval")]
        if self.propagates_errno:
            members.append(("int", "ocall_errno"))
        for parameter in self.parameters:
            members.append((parameter.marshalled_type, f"ms_{parameter.name}"))
            if parameter.is_string and self.is_ecall:
                members.append(("size_t", f"ms_{parameter.name}_len"))
        return members


@dataclass(frozen=True)
class Definition:
    """A struct, union or enum defined in the EDL."""

    keyword: str
    name: str
    body: str
    place: Place
    members: tuple[Parameter, ...] = ()

    def __str__(self) -> str:
        if not self.body:
            return ""
        if not self.name:
            return f"enum {{ {self.body} }};"
        # Guarded as edger8r guards it, so that two interfaces can share a type.
        return (
            f"#ifndef _{self.name}\n#define _{self.name}\n"
            f"typedef {self.keyword} {self.name} {{ {self.body} }} {self.name};\n#endif"
        )


@dataclass(frozen=True)
class Import:
    path: str
    names: tuple[str, ...] | None  # None imports everything
    place: Place


@dataclass(frozen=True)
class Include:
    header: str
    side: str = "both"  # or "trusted", "untrusted"


@dataclass
class Interface:
    """One EDL file; after `read_edl`, with its imports merged in. A list index is a call id."""

    path: Path
    includes: list[Include] = field(default_factory=list)
    definitions: list[Definition] = field(default_factory=list)
    imports: list[Import] = field(default_factory=list)
    ecalls: list[Function] = field(default_factory=list)
    ocalls: list[Function] = field(default_factory=list)

    @cached_property
    def stem(self) -> str:
        """The file's name as it appears in generated identifiers."""
        return re.sub(r"[^A-Za-z0-9]", "_", self.path.stem)

    def deep_members(self, ctype: str) -> list[Parameter]:
        """The members of `struct Tag` whose targets are copied with it."""
        return self._deep_members.get(ctype, [])

    @cached_property
    def _deep_members(self) -> dict[str, list[Parameter]]:
        return {f"struct {d.name}": [m for m in d.members if m.is_sized] for d in self.definitions}

    def is_deep(self, parameter: Parameter) -> bool:
        """Whether the bridge also copies what the members of this struct point to."""
        direct = parameter.is_copied and parameter.type.pointers == 1
        return direct and bool(self.deep_members(parameter.type.base))
