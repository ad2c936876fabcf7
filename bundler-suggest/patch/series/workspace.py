"""Sets up the user's tree for clang, with the generated headers that it will have once patched."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from clang.cindex import Diagnostic

from callfold.edl import Interface
from callfold.edl.header import bridge_header
from callfold.paths import source_digest
from callfold.progress import Progress
from callfold.store import Plan
from callfold.suggest.patch.emit.edl_import import find_edl, with_runtime
from callfold.suggest.patch.emit.gate_setup import GateSetup
from callfold.suggest.patch.file_edits import best_matches, source_files, to_bytes
from callfold.suggest.patch.parse.host_program import HostProgram
from callfold.suggest.source.tree import SourceTree


@dataclass(frozen=True)
class Runtime:
    """What a patched program is compiled against."""

    include_dir: Path
    generate_glue: Callable[[Interface], dict[str, str]]  # returns the text of each file, by name


@dataclass(frozen=True)
class SourceOptions:
    """Where the program's source is, and how to read it."""

    root: Path
    runtime: Runtime
    edl: Path | None = None  # by default, the one in the tree that fits the plan
    include_dirs: Sequence[Path] = ()
    cflags: Sequence[str] = ()
    may_differ: bool = False  # go on even if the source has changed since the plan was made
    may_renumber: bool = False  # the patch may change what `__LINE__` gives, so it needs no `#line`


class Workspace:
    """The parsed tree and its EDL. Generated files go to `scratch`, never into the tree."""

    def __init__(
        self, plan: Plan, source: SourceOptions, scratch: Path, progress: Progress
    ) -> None:
        assert plan.layout
        self.root = source.root.resolve()
        self._digests = plan.patching.sources
        self._scratch = scratch
        self._files = source_files(self.root)
        search = [*source.include_dirs, source.runtime.include_dir]
        if source.edl:
            self.edl = source.edl.resolve()
        else:
            self.edl = find_edl(self._files, plan.layout, search)
        self.interface = with_runtime(self.edl, plan.layout, search, scratch)
        self.name = self.edl.stem
        self._proxy_header = f"{self.name}_u.h"
        generated = {self._proxy_header: bridge_header(self.interface, "untrusted")}
        for name, text in (generated | source.runtime.generate_glue(self.interface)).items():
            (scratch / name).write_text(text, encoding="utf-8")
        flags = [f"-I{scratch}", *source.cflags]
        # These folders are searched after the system's. As ordinary include folders, they would
        # replace the host's libc with the one that the SDK has for enclaves.
        folders = (source.runtime.include_dir, *source.include_dirs, self.edl.parent)
        flags += [f"-idirafter{each.absolute()}" for each in folders]
        # The runtime's hotcall.h gives way to the program's only if that is on the search path.
        flags += [f"-idirafter{path.parent}" for path in self._files if path.name == "hotcall.h"]
        self.tree = SourceTree(self.root, (), progress, flags)
        traced = (path for copies in self._copies.values() for path in copies)
        self.program = HostProgram(self.tree, plan.layout, self.name, traced)
        self.gate_setup = GateSetup(self.tree, self._files, self.edl, self.interface)

    def changed_files(self) -> list[str]:
        """Returns the files of the traced build whose copies in the tree all differ from them."""
        return [
            str(copies[0].relative_to(self.root))
            for name, copies in self._copies.items()
            if copies and self._digests[name] not in map(source_digest, copies)
        ]

    def errors(self, contents: Mapping[Path, bytes], path: Path) -> list[str]:
        """Returns the new errors that clang finds in `path` if files have the given `contents`.

        This parses the unit again, which invalidates all of its cursors."""
        proxy_header = (self._scratch / self._proxy_header).read_bytes()
        unsaved = {each: proxy_header for each in self._files if each.name == self._proxy_header}
        # clang cannot find an in-memory file by a path that has `..` in it. So the new headers are
        # written to the scratch folder, and included from there.
        new = (self.gate_setup.rules_path.name, self.gate_setup.graphs_path.name)
        new_header = rb'"[^"\n]*/(%b)"' % b"|".join(re.escape(to_bytes(name)) for name in new)
        for each, source in contents.items():
            if each.exists():
                unsaved[each] = re.sub(new_header, rb"<\1>", source)
            else:
                (self._scratch / each.name).write_bytes(source)
        found = []
        for unit in self.tree.units([path]):
            patched = [(str(each), source) for each, source in unsaved.items()]
            # `unit.generated` has the headers of the tree's other enclaves.
            unit.parsed.reparse([*unit.generated, *patched])
            known = {error.message for error in unit.errors}
            found += [
                _explained(each)
                for each in unit.parsed.diagnostics
                if each.severity >= Diagnostic.Error and each.spelling not in known
            ]
        return found

    @cached_property
    def _copies(self) -> dict[str, list[Path]]:
        """Maps each file of the traced build to the files of the tree that may be its copies."""
        traced = [Path(name) for name in self._digests]
        return {
            name: [
                path
                for path in best_matches(name, self._files)
                # The match must hold both ways, since a traced file of some library may have the
                # same name.
                if Path(name) in best_matches(str(path), traced)
            ]
            for name in self._digests
        }


def _explained(error: Diagnostic) -> str:
    where = error.location
    return f"{error.spelling}, at line {where.line} of the patched {Path(str(where.file)).name}"
