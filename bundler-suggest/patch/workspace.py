"""The user's tree with the runtime's headers beside it, and the edits that bring the runtime in."""

import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from pathlib import Path

from clang.cindex import Diagnostic

from callfold.edl import Interface
from callfold.edl.header import bridge_header
from callfold.errors import CallfoldError
from callfold.progress import Progress
from callfold.store import Plan
from callfold.suggest.patch.files import (
    BYTE_ORDER_MARK,
    Edit,
    best_matches,
    read,
    source_files,
    spelled,
    uncommented,
)
from callfold.suggest.patch.interfaces import find_edl, import_edits, namesakes_files, with_runtime
from callfold.suggest.patch.program import Program
from callfold.suggest.patching import source_digest
from callfold.suggest.source.tree import SourceTree, Unit

_DESTROY = "sgx_destroy_enclave"
_DECLARING = ("sgx_status_t", "SGXAPI")
_OPENS_RUNTIME = re.compile(r"\bhotcall_open\s*\([^;]*\bhotcall_enter\b")
_DIRECTIVE = re.compile(r"^[ \t]*#[ \t]*(if|endif|include)[^\n]*\n", re.M)


@dataclass(frozen=True)
class Runtime:
    """What a patched program is compiled against."""

    include_dir: Path
    generate_glue: Callable[[Interface], dict[str, str]]  # files by name


@dataclass(frozen=True)
class Source:
    """Where the program's source is, and how to read it."""

    root: Path
    runtime: Runtime
    edl: Path | None = None  # by default, the one in the tree that fits the plan
    include_dirs: Sequence[Path] = ()
    cflags: Sequence[str] = ()
    may_differ: bool = False  # from the traced build


class Workspace:
    def __init__(self, plan: Plan, source: Source, scratch: Path, progress: Progress) -> None:
        assert plan.layout
        self.root, self._digests, self._scratch = (
            source.root.resolve(),
            plan.patching.sources,
            scratch,
        )
        self._files, search = (
            source_files(self.root),
            [*source.include_dirs, source.runtime.include_dir],
        )
        self.edl = (
            source.edl.resolve() if source.edl else find_edl(self._files, plan.layout, search)
        )
        self.interface, self.name = (
            with_runtime(self.edl, plan.layout, search, scratch),
            self.edl.stem,
        )
        self._foreign = namesakes_files(self._files, self.interface, self.edl)
        self._proxies = f"{self.name}_u.h"
        self._generated = [f"{self.name}_{end}" for end in ("u", "t", "hotcall_u", "gate_u")]
        generated = {self._proxies: bridge_header(self.interface, "untrusted")}
        for name, text in (generated | source.runtime.generate_glue(self.interface)).items():
            (scratch / name).write_text(text, encoding="utf-8")
        flags = [f"-I{scratch}", f"-I{source.runtime.include_dir}", *source.cflags]
        # Not as the tree's include_dirs, which would choose the SDK's libc for enclaves.
        flags += [f"-idirafter{each.absolute()}" for each in (*search, self.edl.parent)]
        self.tree = SourceTree(self.root, (), progress, flags)
        traced = (path for copies in self._copies.values() for path in copies)
        self.program = Program(self.tree, plan.layout, self.name, traced)
        self.rules_path, self.graphs_path = map(self._new_header, ("rules", "graphs"))

    @cached_property
    def includers(self) -> dict[Path, list[int]]:
        """The files that include NAME_u.h, and where each such line ends."""
        proxies = spelled(self._proxies)
        directive = rf'^[ \t]*#[ \t]*include[ \t]*["<](.*/)?{re.escape(proxies)}.*\n?'
        found = {}
        for path in filter(self._is_ours, self._files):
            text = read(path)
            self._check_gated(path, text)
            lines = re.finditer(directive, uncommented(text), re.M) if proxies in text else ()
            if ends := [line.end() for line in lines]:
                found[path] = ends
        if not found:
            raise CallfoldError(f"no file in {self.root} includes {self._proxies}")
        return found

    @cached_property
    def setup(self) -> list[Edit]:
        """Imports the runtime, and leads every ECall and the enclave's end through the gate."""
        edits = [edit for path in self.includers for edit in self.include(self.rules_path, path)]
        edits += import_edits(self.edl) if self.edl.is_relative_to(self.root) else []
        return [*edits, *self._endings()]

    def changed_files(self) -> list[str]:
        """Those of the traced build of which the tree has no true copy."""
        return [
            str(copies[0].relative_to(self.root))
            for name, copies in self._copies.items()
            if copies and self._digests[name] not in map(source_digest, copies)
        ]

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
        named = {p for f in self.interface.ecalls for p in self.tree.mentioning(f.name)}
        units = self.tree.units(sorted(filter(self._is_ours, named)))
        callers = list(filter(self._sees_proxies, units))
        for unit, header in ((u, h) for u in callers for h in u.includes):
            if header.name.endswith("_rules.h") and "HOTCALL_RULES(" in read(header):
                raise CallfoldError(
                    f"{unit.path} is patched for another EDL, by {header.name}: a program can have "
                    "the runtime in the enclaves of one EDL only"
                )
        return [unit.path for unit in callers]

    def errors(self, texts: Mapping[Path, str], path: Path) -> list[str]:
        """Those that clang finds in a file once it is patched. Its cursors are lost by this."""
        fresh = read(self._scratch / self._proxies)
        unsaved = {each: fresh for each in self._files if each.name == self._proxies}
        # clang finds no unsaved file by a path with `..`, so the new ones go beside the glue.
        new = rf'"[^"\n]*/({re.escape(spelled(self.name))}_(?:rules|graphs)\.h)"'
        for each, text in texts.items():
            if each.exists():
                unsaved[each] = re.sub(new, r"<\1>", text)
            else:
                (self._scratch / each.name).write_bytes(text.encode("latin-1"))
        found = []
        for unit in self.tree.units([path]):
            unit.parsed.reparse(
                [(str(each), text.encode("latin-1")) for each, text in unsaved.items()]
            )
            known = {error.message for error in unit.errors}
            found += [
                self._explained(each)
                for each in unit.parsed.diagnostics
                if each.severity >= Diagnostic.Error and each.spelling not in known
            ]
            seen = {Path(each.include.name).name for each in unit.parsed.get_includes()}
            if self._proxies in seen and self.rules_path.name not in seen:
                found.append(
                    f"its ECalls would miss the gate: include {self._proxies} in it by name"
                )
        return found

    def _explained(self, error: Diagnostic) -> str:
        if gated := re.search(r"member named 'hotcall_gated_(\w+)'", error.spelling):
            return (
                f"the member `{gated[1]}` has an ECall's name, which becomes a macro: include "
                f"{self._proxies} before its struct, or rename it"
            )
        where = error.location
        return f"{error.spelling}, at line {where.line} of the patched {Path(str(where.file)).name}"

    def _is_ours(self, path: Path) -> bool:
        return path.stem not in self._generated and path not in self._foreign

    def _sees_proxies(self, unit: Unit) -> bool:
        return any(header.name == self._proxies for header in unit.includes)

    def _check_gated(self, path: Path, text: str) -> None:
        """An ECall that misses the gate would overtake the queue, and leave the caches stale."""
        names = "|".join(function.name for function in self.interface.ecalls)
        if declared := re.search(rf"\bsgx_status_t\s+({names})\s*\(\s*sgx_enclave_id_t", text):
            raise CallfoldError(
                f"{path} declares {declared[1]} itself, so its calls would miss the gate: "
                f"include {self._proxies} instead"
            )
        if "hotcall_open" in text and _OPENS_RUNTIME.search(uncommented(text)):
            raise CallfoldError(
                f"{path} uses the runtime itself, so those calls would miss the gate: "
                "make them as plain ECalls, and patch again"
            )

    def _new_header(self, end: str) -> Path:
        path = next(iter(self.includers)).with_name(f"{self.name}_{end}.h")
        if path.exists():
            raise CallfoldError(f"{path} exists: if it is an earlier patch's, take that one back")
        return path

    def _endings(self) -> Iterator[Edit]:
        """A file with another EDL's proxies ends that enclave, unless no other file ends ours."""
        headers = [p for p in self._files if p.suffix in (".h", ".hh", ".hpp")]
        ending = [*self.tree.mentioning(_DESTROY), *(p for p in headers if _DESTROY in read(p))]
        units = self.tree.units(filter(self._is_ours, ending))
        ours = [
            unit
            for unit in units
            if self._sees_proxies(unit) or not any(h.name.endswith("_u.h") for h in unit.includes)
        ]
        for unit in ours or units:
            whole = unit.parsed.get_extent(str(unit.path), (0, unit.path.stat().st_size))
            for before, token in pairwise(unit.parsed.get_tokens(extent=whole)):
                if token.spelling == _DESTROY and before.spelling not in _DECLARING:
                    at, gated = token.location.offset, f"{self.interface.stem}_destroy_enclave"
                    yield from self.include(self.rules_path, unit.path, at)
                    yield Edit(unit.path, at, gated, len(_DESTROY))

    @cached_property
    def _copies(self) -> dict[str, list[Path]]:
        """The tree's files for each one of the traced build."""
        traced = [Path(name) for name in self._digests]
        return {
            name: [
                path
                for path in best_matches(name, self._files)
                if Path(name) in best_matches(str(path), traced)  # not just a library's namesake
            ]
            for name in self._digests
        }
