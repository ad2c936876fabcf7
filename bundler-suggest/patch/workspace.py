"""The user's tree with the runtime's headers beside it, and the edits that bring the runtime in."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path

from callfold import edl, hotcall
from callfold.edl import Interface
from callfold.edl.header import bridge_header
from callfold.errors import CallfoldError
from callfold.hotcall.glue import generate_glue
from callfold.progress import Progress
from callfold.store import Plan
from callfold.suggest.patch.files import Edit, best_matches, indentation, line_start, read
from callfold.suggest.patch.program import Program
from callfold.suggest.patching import source_digest
from callfold.suggest.source.tree import SourceTree

IMPORT = 'from "hotcall.edl" import *;'
_DESTROY = "sgx_destroy_enclave"
_SUFFIXES = (".c", ".cc", ".cpp", ".cxx", ".h", ".hh", ".hpp", ".edl")
_COMMENT = re.compile(r'"[^"\n]*"|//[^\n]*|/\*.*?\*/', re.S)
_DIRECTIVE = re.compile(r"^[ \t]*#[ \t]*(if|endif|include)[^\n]*\n", re.M)


class Workspace:
    def __init__(self, plan: Plan, root: Path, scratch: Path, edl_path: Path | None,
                 include_dirs: Sequence[Path], cflags: Sequence[str], progress: Progress) -> None:  # fmt: skip
        assert plan.layout
        self.root, self._plan, self._scratch = root.resolve(), plan, scratch
        self._search = [*include_dirs, hotcall.INCLUDE_DIR]
        self.edl = edl_path.resolve() if edl_path else self._find_edl()
        self.interface = self._with_runtime()
        self.name = self.edl.stem
        self._header = bridge_header(self.interface, "untrusted")
        for name, text in {
            f"{self.name}_u.h": self._header,
            **generate_glue(self.interface),
        }.items():
            (scratch / name).write_text(text, encoding="utf-8")
        flags = [f"-I{scratch}", f"-I{hotcall.INCLUDE_DIR}", *cflags]
        self.tree = SourceTree(self.root, [*include_dirs, self.edl.parent], progress, flags)
        traced = (path for copies in self._copies.values() for path in copies)
        self.program = Program(self.tree, plan.layout, self.name, traced)

    @cached_property
    def files(self) -> list[Path]:
        found = []
        for folder, folders, names in os.walk(self.root):
            folders[:] = sorted(name for name in folders if not name.startswith("."))
            found += [Path(folder, name) for name in sorted(names) if name.endswith(_SUFFIXES)]
        return [path for path in found if path.is_file() and not path.is_symlink()]

    @cached_property
    def includers(self) -> dict[Path, int]:
        """The files that include NAME_u.h, and where that line ends."""
        directive = re.compile(
            rf'^[ \t]*#[ \t]*include[ \t]*["<](.*/)?{re.escape(self.name)}_u\.h.*\n', re.M
        )
        own = [path for path in self.files if not self._is_generated(path)]
        names = "|".join(function.name for function in self.interface.ecalls)
        declaration = re.compile(rf"\bsgx_status_t\s+({names})\s*\(\s*sgx_enclave_id_t")
        found = {}
        for path in own:
            if declared := declaration.search(_without_comments(read(path))):
                raise CallfoldError(
                    f"{path} declares {declared[1]} itself, so its calls would miss the gate: include {self.name}_u.h instead"
                )
            if line := directive.search(_without_comments(read(path))):
                found[path] = line.end()
        if not found:
            raise CallfoldError(f"no file in {self.root} includes {self.name}_u.h")
        if any(f'{self.name}_rules.h"' in read(path) for path in found):
            raise CallfoldError(f"{self.root} is patched already: take that patch back first")
        return found

    @cached_property
    def rules_path(self) -> Path:
        path = next(iter(self.includers)).with_name(f"{self.name}_rules.h")
        if path.exists():
            raise CallfoldError(f"{path} exists, and the patch would add a file of that name")
        return path

    @cached_property
    def _copies(self) -> dict[str, list[Path]]:
        """The tree's files for each one of the traced build."""
        traced = [Path(name) for name in self._plan.patching.sources]
        return {
            name: [
                path
                for path in best_matches(name, self.files)
                if Path(name) in best_matches(str(path), traced)  # not just a library's namesake
            ]
            for name in self._plan.patching.sources
        }

    def changed_files(self) -> list[str]:
        digests = self._plan.patching.sources
        return [
            str(copies[0].relative_to(self.root))
            for name, copies in self._copies.items()
            if copies and digests[name] not in map(source_digest, copies)
        ]

    def setup(self) -> Iterator[Edit]:
        """Imports the runtime, and leads every ECall and the enclave's end through the gate."""
        for path in self.includers:
            yield self.include(path)
        if self.edl.is_relative_to(self.root) and (edit := self._import()):
            yield edit
        units = self.tree.units(self.tree.mentioning(_DESTROY))
        ours = [u for u in units if any(h.name == f"{self.name}_u.h" for h in u.includes)]
        for unit in ours or units:
            text = read(unit.path)
            for token in unit.parsed.get_tokens(
                extent=unit.parsed.get_extent(str(unit.path), (0, len(text)))
            ):
                if token.spelling == _DESTROY:
                    at = token.location.offset
                    yield self.include(unit.path, at)
                    yield Edit(
                        unit.path, at, f"{self.interface.stem}_destroy_enclave", len(_DESTROY)
                    )

    def include(self, path: Path, before: int = 0) -> Edit:
        """After NAME_u.h, or else after the last #include that no #if holds."""
        at, depth = self.includers.get(path, 0), 0
        for found in () if at else _DIRECTIVE.finditer(_without_comments(read(path)), 0, before):
            depth += {"if": 1, "endif": -1}.get(found[1], 0)
            at = found.end() if found[1] == "include" and not depth else at
        return Edit(path, at, f'#include "{os.path.relpath(self.rules_path, path.parent)}"\n')

    def errors(self, texts: Mapping[Path, str], path: Path) -> list[str]:
        """Those that clang finds in a file once it is patched. Its cursors are lost by this."""
        stale = {p: self._header for p in self.files if p.name == f"{self.name}_u.h"}
        unsaved = [(str(p), text.encode("latin-1")) for p, text in {**stale, **texts}.items()]
        found = []
        for unit in self.tree.units([path]):
            unit.parsed.reparse([(name, _as_utf8(data)) for name, data in unsaved])
            known = {error.message for error in unit.errors}
            found += [
                d.spelling
                for d in unit.parsed.diagnostics
                if d.severity >= 3 and d.spelling not in known
            ]
        return found

    def _is_generated(self, path: Path) -> bool:
        return path.stem in [f"{self.name}_{end}" for end in ("u", "t", "hotcall_u", "gate_u")]

    def _fits(self, interface: Interface) -> bool:
        assert self._plan.layout
        ours, theirs = (
            [
                (c.name, [p.name for p in c.parameters])
                for c in side.ecalls
                if c.name != hotcall.ENTRY_ECALL
            ]
            for side in (interface, self._plan.layout)
        )
        return ours == theirs

    def _find_edl(self) -> Path:
        found, problems = [], []
        for path in (path for path in self.files if path.suffix == ".edl"):
            try:
                found += [path] * self._fits(edl.read_edl(path, self._search))
            except CallfoldError as error:
                problems.append(f" ({error})")
        # `callfold build` leaves a copy of the EDL, with the import.
        found = [path for path in found if path.parent.name != "generated"] or found
        if len(found) != 1:
            how = "several EDL files fit" if found else "no EDL file fits"
            raise CallfoldError(
                f"{how} the plan in {self.root}{''.join(problems[:1])}: name one with --edl"
            )
        return found[0]

    def _import(self) -> Edit | None:
        """Last, so that no ECall's id changes."""
        text = read(self.edl)
        plain = _without_comments(text)
        if '"hotcall.edl"' in plain:
            return None
        end = plain.rindex("}")
        inner = re.search(r"\b(trusted|untrusted|from|include)\b", plain)
        margin = indentation(text, inner.start()) if inner else ""
        if text[line_start(text, end) : end].strip():
            return Edit(self.edl, end, f" {IMPORT} ")
        return Edit(self.edl, line_start(text, end), f"\n{margin}{IMPORT}\n")

    def _with_runtime(self) -> Interface:
        if not self._fits(edl.read_edl(self.edl, self._search)):
            raise CallfoldError(
                f"{self.edl} has other ECalls than the plan: record the program again"
            )
        edit, text = self._import(), read(self.edl)
        copy = self._scratch / self.edl.name
        copy.write_bytes(
            (text[: edit.start] + edit.text + text[edit.start :] if edit else text).encode(
                "latin-1"
            )
        )
        return edl.read_edl(copy, [self.edl.parent, *self._search])


def _without_comments(text: str) -> str:
    """Every offset stays."""
    return _COMMENT.sub(lambda m: m[0] if m[0][0] == '"' else re.sub(r"[^\n]", " ", m[0]), text)


def _as_utf8(data: bytes) -> str:
    return data.decode("utf-8", "replace").encode("ascii", "replace").decode()
