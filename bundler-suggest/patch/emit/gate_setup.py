"""Makes the edits of a patch's first commit, which connect the program to the gate.

The EDL imports the gate, each file that includes NAME_u.h also includes the rules, and code that
creates or destroys the enclave includes hotcall_hook.h, which reports that to the gate.
"""

import os
import re
from codecs import BOM_UTF8
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from itertools import chain, count
from pathlib import Path

from callfold.edl import Interface
from callfold.errors import CallfoldError
from callfold.suggest.patch.emit.edl_import import import_edits, other_enclaves_files
from callfold.suggest.patch.file_edits import Edit, line_start, names_in, to_bytes, uncommented
from callfold.suggest.source.tree import SourceTree, Unit

_LIFETIME = (
    "sgx_create_enclave",
    "sgx_create_enclave_ex",
    "sgx_create_enclave_from_buffer_ex",
    "sgx_create_encrypted_enclave",
    "sgx_destroy_enclave",
)
_HOOK = '#include "hotcall_hook.h"\n'
# This matches a use of one of those functions. It skips a string, a declaration, and the definition
# of a stub that loads the uRTS.
_LIFETIME_CALL = re.compile(
    rb'(?<!sgx_status_t )(?<!SGXAPI )(?<!")\b(?:%b)\b' % "|".join(_LIFETIME).encode()
)
_DECLARING = ("sgx_urts.h", "hotcall_hook.h")
_GATE_USE = re.compile(rb"hotcall_gate_flush\s*\(\s*&\s*\w+")
_OUR_HEADER = re.compile(rb"\bHOTCALL_(RULES|DECLARE_GATE)\(")
_HEADERS = (".h", ".hh", ".hpp")
_DIRECTIVE = re.compile(rb"^[ \t]*#[ \t]*(if|endif|include)[^\n]*\n", re.M)


class GateSetup:
    def __init__(
        self, tree: SourceTree, files: Sequence[Path], edl: Path, interface: Interface
    ) -> None:
        self._tree, self._files, self._edl, self._interface = tree, files, edl, interface
        self._foreign = other_enclaves_files(files, interface, edl)
        self._generated = [f"{edl.stem}_{end}" for end in ("u", "t", "hotcall_u", "gate_u")]
        self.proxy_header = f"{edl.stem}_u.h"
        self.rules_path = self._new_header("rules")
        self.graphs_path = self._new_header("graphs")
        self.gate = self.fresh(f"{interface.stem}_gate")

    def fresh(self, name: str, taken: Collection[str] = (), suffix: str = "") -> str:
        """Returns `name`, numbered if the program or `taken` has it, with or without `suffix`."""
        names = chain([name], (f"{name}_{n}" for n in count(2)))
        return next(n for n in names if n not in taken and self._names.isdisjoint([n, n + suffix]))

    @cached_property
    def _names(self) -> set[str]:
        """Every name in the tree, apart from the generated files and the documented uses of the
        gate, as in `hotcall_gate_flush(&NAME_gate)`."""
        sources = (path.read_bytes() for path in self._files if path.stem not in self._generated)
        words = {word for source in sources for word in _GATE_USE.sub(b"", source).split()}
        return names_in(b" ".join(words))

    @cached_property
    def includers(self) -> dict[Path, list[int]]:
        """Maps each file that includes NAME_u.h to the offsets at which those lines end."""
        ours = filter(self._is_ours, self._files)
        found = {path: ends for path in ours if (ends := _includes_of(path, self.proxy_header))}
        if not found:
            raise CallfoldError(f"no file in {self._tree.root} includes {self.proxy_header}")
        return found

    @cached_property
    def edits(self) -> list[Edit]:
        """The edits that include the rules, import the gate into the EDL, and add the hooks."""
        edits = [edit for path in self.includers for edit in self.include(self.rules_path, path)]
        if self._edl.is_relative_to(self._tree.root):
            edits += import_edits(self._edl)
        return [*edits, *dict.fromkeys(self._hooks())]

    def include(self, header: Path, path: Path, before: int = 0) -> list[Edit]:
        """Returns the edits that include `header` in the file `path`.

        The line goes after each #include of NAME_u.h. In a file without one, it goes after the last
        unconditional #include that precedes the offset `before`."""
        line = f'#include "{os.path.relpath(header, path.parent)}"\n'
        offsets = self.includers.get(path) or [_after_includes(path, before)]
        return [_line_at(path, at, line) for at in offsets]

    def callers(self) -> list[Path]:
        """Returns the source files that name an ECall and see its proxy.

        Raises CallfoldError if one of them is already patched for another EDL."""
        named = {p for f in self._interface.ecalls for p in self._tree.mentioning(f.name)}
        units = self._tree.units(sorted(filter(self._is_ours, named)))
        callers = list(filter(self._sees_proxies, units))
        for unit, header in ((u, h) for u in callers for h in u.includes):
            if header.name.endswith("_rules.h") and b"HOTCALL_RULES(" in header.read_bytes():
                raise CallfoldError(
                    f"{unit.path} is patched for another EDL, by {header.name}: a program can have "
                    "the runtime in the enclaves of one EDL only"
                )
        return [unit.path for unit in callers]

    def _is_ours(self, path: Path) -> bool:
        return path.stem not in self._generated and path not in self._foreign

    def _sees_proxies(self, unit: Unit) -> bool:
        return any(header.name == self.proxy_header for header in unit.includes)

    def _new_header(self, end: str) -> Path:
        """Returns the path for a new header, whose name no file of the tree has."""
        includer, taken = next(iter(self.includers)), {path.name for path in self._files}
        for infix in chain(["", "_hotcall"], (f"_hotcall_{n}" for n in count(2))):
            path = includer.with_name(f"{self._edl.stem}{infix}_{end}.h")
            if path.is_file() and _OUR_HEADER.search(path.read_bytes()):
                raise CallfoldError(
                    f"the tree is patched already ({path} exists): take that patch back"
                )
            if not os.path.lexists(path) and path.name not in taken:
                break
        return path

    def _hooks(self) -> Iterator[Edit]:
        """Yields the edits that include the hook wherever the enclave is created or destroyed.

        Once the EDL has the import, NAME_u.h brings the hook along. So an edit is needed only if a
        unit lacks that header, or includes it too late. A unit that has only another EDL's proxies
        is taken to create that other enclave, unless no unit is left for ours."""
        headers = [
            p.name
            for p in self._files
            if p.suffix in _HEADERS and _LIFETIME_CALL.search(p.read_bytes())
        ]
        words = [*_LIFETIME, *(Path(name).stem for name in headers)]
        naming = {path for word in words for path in self._tree.mentioning(word)}
        candidates = filter(self._is_ours, sorted({*naming, *self.callers()}))
        units = [unit for unit in self._tree.units(candidates) if _lifetime_files(unit)]
        ours = [
            unit
            for unit in units
            if self._sees_proxies(unit) or not any(h.name.endswith("_u.h") for h in unit.includes)
        ]
        for unit in ours or units:
            to_proxies = _include_chain(unit, self.proxy_header)
            if not to_proxies or any(
                _first_use(unit, user) < _offsets(to_proxies) for user in _lifetime_files(unit)
            ):
                # The hook goes just before the line that brings in sgx_urts.h. No use can precede
                # that line, and any #if that compiles the uses compiles it too.
                to_urts = _include_chain(unit, "sgx_urts.h")
                in_tree = [(path, offset) for path, offset in to_urts if path in self._files]
                path, offset = in_tree[-1] if in_tree else (unit.path, 0)
                source = path.read_bytes()
                yield Edit(path, max(line_start(source, offset), _start_of(source)), _HOOK)

    @cached_property
    def shows_creation(self) -> bool:
        """Whether the tree, or a header that its callers include, creates the enclave."""
        included = (
            path for unit in self._tree.units(self.callers()) for path in _lifetime_files(unit)
        )
        users = {*included, *filter(_has_lifetime_call, self._files)}
        return any(b"sgx_create_" in uncommented(path.read_bytes()) for path in users)


def _lifetime_files(unit: Unit) -> list[Path]:
    """Returns those of a unit's files that create or destroy an enclave."""
    files = (path for path in (unit.path, *unit.includes) if path.is_file())
    return [path for path in files if _has_lifetime_call(path)]


def _has_lifetime_call(path: Path) -> bool:
    source = path.read_bytes()
    return (
        path.name not in _DECLARING
        and b"sgx_" in source
        and bool(_LIFETIME_CALL.search(uncommented(source)))
    )


def _include_chain(unit: Unit, header: str) -> list[tuple[Path, int]]:
    """Returns the chain of #include lines by which a unit first gets a header, the outermost first.

    Each line is given as its file and offset. The list is empty if the unit lacks the header."""
    chain: list[tuple[Path, int]] = []
    for each in unit.parsed.get_includes():
        if each.source:
            chain[each.depth - 1 :] = [(Path(each.source.name).resolve(), each.location.offset)]
            if Path(each.include.name).name == header:
                return chain
    return []


def _offsets(chain: list[tuple[Path, int]]) -> list[int]:
    """Returns a chain's offsets. Two such lists compare in the order of the preprocessed code."""
    return [offset for _, offset in chain]


def _first_use(unit: Unit, user: Path) -> list[int]:
    """Returns where a file first creates or destroys an enclave, as `_offsets` would."""
    use = _LIFETIME_CALL.search(uncommented(user.read_bytes()))
    chain = [] if user == unit.path else _include_chain(unit, user.name)
    return [*_offsets(chain), use.start() if use else 0]


def _includes_of(path: Path, header: str) -> list[int]:
    """Returns the offset at which each line of a file that includes `header` ends."""
    source, name = path.read_bytes(), to_bytes(header)
    directive = rb'^[ \t]*#[ \t]*include[ \t]*["<](.*/)?%b.*\n?' % re.escape(name)
    lines = re.finditer(directive, uncommented(source), re.M) if name in source else ()
    return [line.end() for line in lines]


def _start_of(source: bytes) -> int:
    return len(BOM_UTF8) if source.startswith(BOM_UTF8) else 0


def _after_includes(path: Path, before: int) -> int:
    """Returns the end of the last unconditional #include that precedes the offset `before`."""
    source, depth = path.read_bytes(), 0
    last = _start_of(source)
    for found in _DIRECTIVE.finditer(uncommented(source), 0, before):
        depth += {b"if": 1, b"endif": -1}.get(found[1], 0)
        if found[1] == b"include" and not depth:
            last = found.end()
    return last


def _line_at(path: Path, at: int, line: str) -> Edit:
    source = path.read_bytes()
    ends_unfinished_line = at == len(source) and not source.endswith(b"\n")
    return Edit(path, at, f"\n{line}" if ends_unfinished_line else line)
