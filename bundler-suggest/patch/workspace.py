"""The user's tree with the runtime's headers beside it, as clang reads it."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from clang.cindex import Diagnostic

from callfold.edl import Interface
from callfold.edl.header import bridge_header
from callfold.progress import Progress
from callfold.store import Plan
from callfold.suggest.patch.entrances import Entrances
from callfold.suggest.patch.files import (
    best_matches,
    read,
    source_files,
    spelled,
)
from callfold.suggest.patch.interfaces import find_edl, with_runtime
from callfold.suggest.patch.program import Program
from callfold.suggest.patching import source_digest
from callfold.suggest.source.tree import SourceTree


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
        self._proxies = f"{self.name}_u.h"
        generated = {self._proxies: bridge_header(self.interface, "untrusted")}
        for name, text in (generated | source.runtime.generate_glue(self.interface)).items():
            (scratch / name).write_text(text, encoding="utf-8")
        flags = [f"-I{scratch}", f"-I{source.runtime.include_dir}", *source.cflags]
        # Not as the tree's include_dirs, which would choose the SDK's libc for enclaves.
        flags += [f"-idirafter{each.absolute()}" for each in (*search, self.edl.parent)]
        self.tree = SourceTree(self.root, (), progress, flags)
        traced = (path for copies in self._copies.values() for path in copies)
        self.program = Program(self.tree, plan.layout, self.name, traced)
        self.entrances = Entrances(self.tree, self._files, self.edl, self.interface)

    def changed_files(self) -> list[str]:
        """Those of the traced build of which the tree has no true copy."""
        return [
            str(copies[0].relative_to(self.root))
            for name, copies in self._copies.items()
            if copies and self._digests[name] not in map(source_digest, copies)
        ]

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
            if self._proxies in seen and self.entrances.rules_path.name not in seen:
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
