"""Finds the host program's functions, by name or through a struct of function pointers.

Parsing a large tree whole would take too long. So files are first picked by searching their text,
and only those are parsed. A *unit* is one parsed source file with its headers.
"""

import os
import re
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path

from clang.cindex import Cursor, LinkageKind

from callfold.edl import Layout
from callfold.suggest.patch.file_edits import source_files, to_bytes, uncommented, whole_word
from callfold.suggest.patch.parse.aliasing import Aliasing
from callfold.suggest.patch.parse.host_function import HostFunction
from callfold.suggest.patch.parse.standard_functions import STANDARD, StandardFunction
from callfold.suggest.patch.parse.syntax_tree import SyntaxNode, with_methods
from callfold.suggest.patch.style import Style
from callfold.suggest.source import cursors
from callfold.suggest.source.tree import SourceTree, Unit

# In a tree with more source files than this, only the files near the ECalls are parsed.
_SMALL_TREE = 12
# This matches a list in parentheses, nested up to three deep.
_LIST = r"\([^;{}()]*(?:\([^;{}()]*(?:\([^;{}()]*\)[^;{}()]*)*\)[^;{}()]*)*\)"
_DEFINITION = re.compile(rf"(\w+)\s*{_LIST}(?:[\w\s,&>*.-]|{_LIST})*\{{")
_KEYWORDS = {"if", "for", "while", "switch", "main"}
_EXTERN = re.compile(rb"\bextern\b[^;{}=()]*;")
_INCLUDE = re.compile(rb"#[ \t]*include.*")


class HostProgram:
    def __init__(self, tree: SourceTree, layout: Layout, stem: str, traced: Iterable[Path]) -> None:
        """`stem` is the EDL's name without its suffix. `traced` are the tree's copies of the files
        from which the traced program was built."""
        self._traced = set(traced)
        self.tree, self.layout = tree, layout
        self._ecalls = {call.name for call in layout.ecalls}
        self._trusted_stem = f"{stem}_t"
        self._generated = (f"{stem}_u", self._trusted_stem, f"{stem}_hotcall_t")
        self._functions: dict[Unit, dict[str, list[Cursor]]] = {}
        self._by_usr: dict[tuple[Unit, str], HostFunction] = {}
        self._by_name: dict[str, list[HostFunction]] = {}
        self._targets: dict[str, list[HostFunction]] = {}
        self._definitions: dict[Path, set[str]] = {}
        self._is_defined_by_tree: dict[str, bool] = {}
        self._is_mentioned: dict[re.Pattern[bytes], bool] = {}
        self._code: dict[Path, bytes] = {}
        self._styles: dict[Path, Style] = {}
        self._declarations: dict[Unit, list[Cursor]] = {}
        self._printed: dict[Unit, list[str]] = {}
        self._own_files: dict[Unit, list[Path]] = {}
        self.proxy_header = f"{stem}_u.h"
        self.aliasing = Aliasing(self)

    @cached_property
    def files(self) -> list[Path]:
        """The tree's sources and headers, without those that are generated from the EDL."""
        found = (path for path in source_files(self.tree.root) if path.suffix != ".edl")
        return [path for path in found if path.stem not in self._generated]

    @cached_property
    def _tree_style(self) -> Style:
        return Style.of_tree(path.read_bytes() for path in self.files)

    def style(self, path: Path) -> Style:
        """Returns the style for code that is added to a file, or beside it."""
        if path not in self._styles:
            self._styles[path] = self._tree_style.in_file(path.read_bytes())
        return self._styles[path]

    def code(self, path: Path) -> bytes:
        """Returns a file's contents with its comments blanked out, so that offsets stay valid."""
        if path not in self._code:
            self._code[path] = uncommented(path.read_bytes())
        return self._code[path]

    def mentions(self, pattern: re.Pattern[bytes]) -> bool:
        """Whether the code of any file in the tree matches a pattern."""
        if pattern not in self._is_mentioned:
            self._is_mentioned[pattern] = any(pattern.search(self.code(p)) for p in self.files)
        return self._is_mentioned[pattern]

    def own_files(self, unit: Unit) -> list[Path]:
        """Returns the unit's source file, and those of its headers that belong to the tree."""
        if unit not in self._own_files:
            included = {path.resolve() for path in unit.includes}
            self._own_files[unit] = [unit.path, *(p for p in self.files if p in included)]
        return self._own_files[unit]

    def standard(self, function: Cursor) -> StandardFunction | None:
        """Returns what a standard function does, or None for any other function.

        The entry in `STANDARD` counts only if the system declares the function, and the tree does
        not define a function of that name."""
        name = function.spelling
        if name not in STANDARD or function.get_usr() != f"c:@F@{name}":
            return None
        if name.startswith("__builtin_"):
            return STANDARD[name]
        return (
            STANDARD[name]
            if self.is_system_function(function) and not self._tree_defines(name)
            else None
        )

    def is_system_function(self, function: Cursor) -> bool:
        """Whether a function is declared, and defined if at all, in system headers outside the
        tree.

        Clang's word alone is not enough: it takes a header of the tree for a system header if
        `-idirafter` leads to it."""
        locations = [function.canonical.location]
        if (definition := function.get_definition()) is not None:
            locations.append(definition.location)
        return all(
            at.is_in_system_header
            and not Path(str(at.file)).resolve().is_relative_to(self.tree.root)
            for at in locations
        )

    def _tree_defines(self, name: str) -> bool:
        if name not in self._is_defined_by_tree:
            found = self._external_definitions(name, self.tree.mentioning(name))
            self._is_defined_by_tree[name] = not all(map(_is_method, found))
        return self._is_defined_by_tree[name]

    def is_proxy(self, function: Cursor) -> bool:
        name = function.spelling
        is_named = name in self._ecalls and function.get_usr().startswith("c:@F@")
        first = next(function.get_arguments(), None) if is_named else None
        return first is not None and first.type.spelling == "sgx_enclave_id_t"

    def functions(self, unit: Unit) -> dict[str, list[Cursor]]:
        """Returns the functions and methods that the unit's source file defines, by name."""
        if unit not in self._functions:
            self._functions[unit] = {}
            own = (c for c in self.declarations(unit) if str(c.location.file) == str(unit.path))
            for cursor in (each for declared in own for each in with_methods(declared)):
                is_function = cursors.kind_of(cursor) in ("FUNCTION_DECL", "CXX_METHOD")
                if is_function and cursor.is_definition():
                    self._functions[unit].setdefault(cursor.spelling, []).append(cursor)
        return self._functions[unit]

    def declarations(self, unit: Unit) -> list[Cursor]:
        """Returns the unit's declarations, without those of headers outside the tree."""
        if unit not in self._declarations:
            own = set(self.own_files(unit))
            names = {os.path.normpath(p) for p in (unit.path, *unit.includes) if p.resolve() in own}
            self._declarations[unit] = [
                cursor
                for cursor in cursors.declarations(unit.parsed.cursor)
                if (file := cursor.location.file) and os.path.normpath(file.name) in names
            ]
        return self._declarations[unit]

    def declarations_naming(self, word: str, unit: Unit) -> list[Cursor]:
        """Returns the unit's `declarations` that contain `word` once their macros are expanded."""
        declared, pattern = self.declarations(unit), re.compile(rf"\b{re.escape(word)}\b")
        if unit not in self._printed:
            self._printed[unit] = [cursors.printed(cursor, body=True) for cursor in declared]
        texts = zip(declared, self._printed[unit], strict=True)
        return [cursor for cursor, text in texts if word in text and pattern.search(text)]

    def units_naming(self, word: str) -> list[Unit] | None:
        """Returns the host's units whose code may use the name `word`.

        If a header uses the name other than in an `extern` declaration, any unit may. The result is
        then None for a large tree."""
        pattern, sources = whole_word(word), set(self.tree.sources)

        def uses(path: Path, *ignored: re.Pattern[bytes]) -> bool:
            code = self.code(path) if to_bytes(word) in self.code(path) else b""
            for each in ignored:
                code = each.sub(b"", code)
            return bool(pattern.search(code))

        if any(uses(path, _INCLUDE, _EXTERN) for path in self.files if path not in sources):
            return self.all_units()
        return list(self._host_units(p for p in self.tree.mentioning(word) if uses(p, _INCLUDE)))

    def units_read(self) -> list[Unit]:
        """Returns the units that the analysis has looked into so far."""
        return list(self._own_files)

    def all_units(self) -> list[Unit] | None:
        """Returns every unit of the host, or None if the tree is too large to parse whole."""
        files = [path for path in self.tree.sources if path.stem not in self._generated]
        return list(self._host_units(files)) if len(files) <= _SMALL_TREE else None

    def function(self, cursor: Cursor, unit: Unit) -> HostFunction:
        key = unit, cursor.get_usr()
        if key not in self._by_usr:
            self._by_usr[key] = HostFunction(cursor, unit, self)
        return self._by_usr[key]

    def definition(self, declared: Cursor, unit: Unit) -> HostFunction | None:
        """Returns the definition of a function that `unit` declares, or None if there is no single
        one.

        A weak definition in the unit does not settle it, since another file may replace that."""
        own = declared.get_definition()
        if own is not None and not re.search(r"\bweak\b", cursors.attributes(own)):
            return self.function(own, unit)
        usr = declared.get_usr()
        found = [f for f in self._all_named(declared.spelling) if f.cursor.get_usr() == usr]
        return found[0] if len(found) == 1 else None

    def named(self, name: str) -> HostFunction | None:
        """Returns the function with this name and external linkage, if the host has exactly one."""
        found = [function for function in self._all_named(name) if not _is_method(function)]
        return found[0] if len(found) == 1 else None

    def _all_named(self, name: str) -> list[HostFunction]:
        if name not in self._by_name:
            self._by_name[name] = self._external_definitions(name, self._searched_files)
        return self._by_name[name]

    def has_alternative(self, function: HostFunction) -> bool:
        """Whether another file seems to define the function too, as it might for another build."""
        others = (path for path in self.tree.mentioning(function.name) if path != function.path)
        is_external = function.cursor.linkage == LinkageKind.EXTERNAL
        return is_external and any(function.name in self._defined_in(path) for path in others)

    def _external_definitions(self, name: str, files: Iterable[Path]) -> list[HostFunction]:
        return [
            self.function(cursor, unit)
            for unit in self._host_units(path for path in files if name in self._defined_in(path))
            for cursor in self.functions(unit).get(name, [])
            if cursor.linkage == LinkageKind.EXTERNAL
        ]

    def targets(self, call: SyntaxNode) -> list[HostFunction]:
        """Returns the functions that a call such as `ops->run()` may reach.

        These are the functions that the initialisers of global structs put into that member. The
        program may assign others."""
        pointer = call.children[0].bare if call.children else call
        member = pointer.cursor.referenced if pointer.kind == "MEMBER_REF_EXPR" else None
        if member is None or cursors.kind_of(member) != "FIELD_DECL":
            return []
        if member.get_usr() not in self._targets:
            table = re.compile(rf"\b{re.escape(member.semantic_parent.spelling)}\s+\w+\s*=\s*\{{")
            files = [path for path in self._searched_files if table.search(self.tree.text(path))]
            self._targets[member.get_usr()] = [
                function
                for unit in self._host_units(files)
                for target in _initialisers(self.declarations(unit), member)
                if (function := self.definition(target, unit))
            ]
        return self._targets[member.get_usr()]

    def _host_units(self, files: Iterable[Path]) -> Iterator[Unit]:
        """Parses the files, and yields their units. A unit that includes NAME_t.h is the enclave's,
        and is left out."""
        for unit in {unit.path: unit for unit in self.tree.units(files)}.values():
            if not any(header.stem == self._trusted_stem for header in unit.includes):
                yield unit

    def _defined_in(self, path: Path) -> set[str]:
        """Guesses from a file's text which functions it defines, to pick the files to parse."""
        if path not in self._definitions:
            self._definitions[path] = set(_DEFINITION.findall(self.tree.text(path))) - _KEYWORDS
        return self._definitions[path]

    @cached_property
    def _searched_files(self) -> list[Path]:
        """The source files in which definitions are looked for.

        In a large tree, these are the files that mention an ECall, and the files that mention a
        function defined beside an ECall's caller, which may be its wrapper."""
        files = [path for path in self.tree.sources if path.stem not in self._generated]
        # A file that only shares its name with a traced file is taken for an unused copy.
        names = {path.name for path in self._traced}
        files = [path for path in files if path in self._traced or path.name not in names]
        if len(files) > _SMALL_TREE:
            near = {path for name in self._ecalls for path in self.tree.mentioning(name)}
            direct = [path for path in near if self.proxy_header in self.tree.text(path)] or near
            wrappers = {name for path in direct for name in self._defined_in(path)}
            for name in wrappers:
                # A name of one word would match too many files, and one in capitals is a macro's.
                if "_" in name.strip("_") and not name.isupper():
                    near.update(self.tree.mentioning(name))
            files = [path for path in files if path in near]
        return [path for path in files if path in self.tree.commands] or files


def _is_method(function: HostFunction) -> bool:
    return function.node.kind == "CXX_METHOD"


def _initialisers(declarations: list[Cursor], member: Cursor) -> Iterator[Cursor]:
    """Yields the functions with which `declarations` initialise a struct's `member`."""
    for cursor in (each for each in declarations if cursors.kind_of(each) == "VAR_DECL"):
        record = cursor.type.get_canonical()
        if record.get_declaration().get_usr() != member.semantic_parent.get_usr():
            continue
        names, index = [each.spelling for each in record.get_fields()], 0
        for value in (item for listed in SyntaxNode(cursor).children for item in listed.children):
            first = next(iter(cursors.children(value.cursor)), None)
            # A designator, as in `.run = f`, says which member comes next.
            if first is not None and cursors.kind_of(first) == "MEMBER_REF":
                index = names.index(first.spelling)
            if names[index : index + 1] == [member.spelling]:
                named = (n.cursor.referenced for n in value.walk() if n.kind == "DECL_REF_EXPR")
                yield from (each for each in named if cursors.kind_of(each) == "FUNCTION_DECL")
            index += 1
