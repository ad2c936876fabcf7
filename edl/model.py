"""The declarations of an EDL file, as the parser produces them."""

import re
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NoReturn

from callfold.errors import SourceError

ENTRY_ECALL = "hotcall_enter"  # the ECall through which the HotCall runtime enters an enclave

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
    named: bool = False  # the base is one identifier, such as a typedef, and not C's keywords

    @property
    def foreign(self) -> bool:
        """Whether the base type is a name that is not built into the EDL language."""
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
        return f"{self._qualified_type} {self.name}{dimensions}"

    @property
    def _qualified_type(self) -> str:
        return f"const {self.type}" if self.const else str(self.type)

    @property
    def marshalled_type(self) -> str:
        """The parameter's type in the marshalling struct, where an array becomes a pointer."""
        decays = bool(self.dimensions) or "isary" in self.flags
        return f"{self._qualified_type}*" if decays else self._qualified_type

    @property
    def element_type(self) -> str:
        """The type that this pointer or array parameter points to."""
        if "isptr" in self.flags:
            return f"__typeof__(*({self.type})0)"
        if self.dimensions or "isary" in self.flags:
            return str(self.type)
        return str(self.type)[:-1]


@dataclass(frozen=True)
class EdlFunction:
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
        """The names in size= and count= that are not parameters.

        Only an OCall may have such names, which are constants from a header.
        """
        names = {parameter.name for parameter in self.parameters}
        given = (extent for p in self.parameters for extent in (p.size, p.count))
        return [extent for extent in given if isinstance(extent, str) and extent not in names]

    @property
    def members(self) -> list[tuple[str, str]]:
        """The marshalling struct's members as (type, name). With none, the proxy passes NULL."""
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
        # The include guard is the same as edger8r's, so that two interfaces can share a type.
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
    """One EDL file. `read_edl` returns an Interface with all of the file's imports merged in.

    In that merged interface, a call's id is its index in `ecalls` or `ocalls`.
    """

    path: Path
    includes: list[Include] = field(default_factory=list)
    definitions: list[Definition] = field(default_factory=list)
    imports: list[Import] = field(default_factory=list)
    ecalls: list[EdlFunction] = field(default_factory=list)
    ocalls: list[EdlFunction] = field(default_factory=list)

    @cached_property
    def stem(self) -> str:
        """The file's name as it appears in generated identifiers."""
        return re.sub(r"[^A-Za-z0-9]", "_", self.path.stem)

    def deep_members(self, ctype: str) -> list[Parameter]:
        """Returns the pointer members of `struct Tag` whose targets are copied with the struct."""
        return self._deep_members.get(ctype, [])

    @cached_property
    def _deep_members(self) -> dict[str, list[Parameter]]:
        return {f"struct {d.name}": [m for m in d.members if m.is_sized] for d in self.definitions}

    def is_deep(self, parameter: Parameter) -> bool:
        """Returns whether the bridge also copies what the members of `parameter` point to."""
        direct = parameter.is_copied and parameter.type.pointers == 1
        return direct and bool(self.deep_members(parameter.type.base))
