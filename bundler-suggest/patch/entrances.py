"""The edits that lead every ECall, and every end of the enclave, through the gate."""

import os
import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import pairwise
from pathlib import Path

from callfold.edl import Interface
from callfold.errors import CallfoldError
from callfold.suggest.patch.files import BYTE_ORDER_MARK, Edit, read, spelled, uncommented
from callfold.suggest.patch.interfaces import import_edits, namesakes_files
from callfold.suggest.source.tree import SourceTree, Unit

_DESTROY = "sgx_destroy_enclave"
_DECLARING = ("sgx_status_t", "SGXAPI")
_OPENS_RUNTIME = re.compile(r"\bhotcall_open\s*\([^;]*\bhotcall_enter\b")
_DIRECTIVE = re.compile(r"^[ \t]*#[ \t]*(if|endif|include)[^\n]*\n", re.M)


class Entrances:
    def __init__(
        self, tree: SourceTree, files: Sequence[Path], edl: Path, interface: Interface
    ) -> None:
        self._tree, self._files, self._edl, self._interface = tree, files, edl, interface
        self._foreign = namesakes_files(files, interface, edl)
        self._generated = [f"{edl.stem}_{end}" for end in ("u", "t", "hotcall_u", "gate_u")]
        self.proxies = f"{edl.stem}_u.h"
        self.rules_path, self.graphs_path = map(self._new_header, ("rules", "graphs"))

    @cached_property
    def includers(self) -> dict[Path, list[int]]:
        """The files that include NAME_u.h, and where each such line ends."""
        proxies = spelled(self.proxies)
        directive = rf'^[ \t]*#[ \t]*include[ \t]*["<](.*/)?{re.escape(proxies)}.*\n?'
        found = {}
        for path in filter(self._is_ours, self._files):
            text = read(path)
            self._check_gated(path, text)
            lines = re.finditer(directive, uncommented(text), re.M) if proxies in text else ()
            if ends := [line.end() for line in lines]:
                found[path] = ends
        if not found:
            raise CallfoldError(f"no file in {self._tree.root} includes {self.proxies}")
        return found

    @cached_property
    def edits(self) -> list[Edit]:
        """Imports the runtime, and leads every ECall and the enclave's end through the gate."""
        edits = [edit for path in self.includers for edit in self.include(self.rules_path, path)]
        edits += import_edits(self._edl) if self._edl.is_relative_to(self._tree.root) else []
        return [*edits, *self._endings()]

    def include(self, header: Path, path: Path, before: int = 0) -> list[Edit]:
        """After each NAME_u.h, or else after the last #include that no #if holds."""
        text, depth = read(path), 0
        last = len(BYTE_ORDER_MARK) if text.startswith(BYTE_ORDER_MARK) else 0
        for found in _DIRECTIVE.finditer(uncommented(text), 0, before):
            depth += {"if": 1, "endif": -1}.get(found[1], 0)
            last = found.end() if found[1] == "include" and not depth else last
        line = f'#include "{spelled(os.path.relpath(header, path.parent))}"\n'
        lacks_newline = not text.endswith("\n")
        return [
            Edit(path, at, "\n" * (lacks_newline and at == len(text)) + line)
            for at in self.includers.get(path, [last])
        ]

    def callers(self) -> list[Path]:
        """The source files that name an ECall, and see its proxy."""
        named = {p for f in self._interface.ecalls for p in self._tree.mentioning(f.name)}
        units = self._tree.units(sorted(filter(self._is_ours, named)))
        callers = list(filter(self._sees_proxies, units))
        for unit, header in ((u, h) for u in callers for h in u.includes):
            if header.name.endswith("_rules.h") and "HOTCALL_RULES(" in read(header):
                raise CallfoldError(
                    f"{unit.path} is patched for another EDL, by {header.name}: a program can have "
                    "the runtime in the enclaves of one EDL only"
                )
        return [unit.path for unit in callers]

    def _is_ours(self, path: Path) -> bool:
        return path.stem not in self._generated and path not in self._foreign

    def _sees_proxies(self, unit: Unit) -> bool:
        return any(header.name == self.proxies for header in unit.includes)

    def _check_gated(self, path: Path, text: str) -> None:
        """An ECall that misses the gate would overtake the queue, and leave the caches stale."""
        names = "|".join(function.name for function in self._interface.ecalls)
        if declared := re.search(rf"\bsgx_status_t\s+({names})\s*\(\s*sgx_enclave_id_t", text):
            raise CallfoldError(
                f"{path} declares {declared[1]} itself, so its calls would miss the gate: "
                f"include {self.proxies} instead"
            )
        if "hotcall_open" in text and _OPENS_RUNTIME.search(uncommented(text)):
            raise CallfoldError(
                f"{path} uses the runtime itself, so those calls would miss the gate: "
                "make them as plain ECalls, and patch again"
            )

    def _new_header(self, end: str) -> Path:
        path = next(iter(self.includers)).with_name(f"{self._edl.stem}_{end}.h")
        if path.exists():
            raise CallfoldError(f"{path} exists: if it is an earlier patch's, take that one back")
        return path

    def _endings(self) -> Iterator[Edit]:
        """A file with another EDL's proxies ends that enclave, unless no other file ends ours."""
        headers = [p for p in self._files if p.suffix in (".h", ".hh", ".hpp")]
        ending = [*self._tree.mentioning(_DESTROY), *(p for p in headers if _DESTROY in read(p))]
        units = self._tree.units(filter(self._is_ours, ending))
        ours = [
            unit
            for unit in units
            if self._sees_proxies(unit) or not any(h.name.endswith("_u.h") for h in unit.includes)
        ]
        for unit in ours or units:
            whole = unit.parsed.get_extent(str(unit.path), (0, unit.path.stat().st_size))
            for before, token in pairwise(unit.parsed.get_tokens(extent=whole)):
                if token.spelling == _DESTROY and before.spelling not in _DECLARING:
                    at, gated = token.location.offset, f"{self._interface.stem}_destroy_enclave"
                    yield from self.include(self.rules_path, unit.path, at)
                    yield Edit(unit.path, at, gated, len(_DESTROY))
