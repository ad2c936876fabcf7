"""Merges an EDL file with its imports, in the order that gives edger8r's call ids.

Each file is expanded, depth first, into a list of *parts*. A part is an Interface with the
declarations that one file contributes. The parts are then concatenated.
"""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from callfold.edl.model import Import, Interface
from callfold.edl.reading.edger8r_checks import check_interface
from callfold.edl.reading.parser import parse
from callfold.edl.reading.preprocess import MAX_EDL_BYTES, preprocess
from callfold.errors import CallfoldError

MAX_IMPORT_DEPTH, MAX_IMPORTS = 64, 1000
_NAMELESS = Path()

_Names = tuple[str, ...] | None


def read_edl(path: Path, search_path: Sequence[Path] = ()) -> Interface:
    """Reads an EDL file with its imports.

    An import is sought in `search_path`, then in the working folder, then beside `path`.
    """
    reader = _Reader([*search_path, Path(), path.parent])
    merged = Interface(path)
    for part in reader.expand(reader.parsed(path), None, [path.resolve()]):
        merged.includes += part.includes
        merged.definitions += part.definitions
        merged.ecalls += part.ecalls
        merged.ocalls += part.ocalls
    check_interface(merged)
    return merged


class _Reader:
    def __init__(self, folders: Sequence[Path]) -> None:
        self._folders = folders
        # Expansions are cached, because files that import the same files again and again would
        # otherwise take exponential time.
        self._expanded: dict[tuple[Path, _Names], list[Interface]] = {}
        self._parsed: dict[Path, Interface] = {}
        self._bytes = self._imports = 0

    def parsed(self, path: Path) -> Interface:
        if path not in self._parsed:
            source = preprocess(path)
            self._bytes += len(source.text)
            if self._bytes > MAX_EDL_BYTES:
                raise CallfoldError(
                    f"with {path}, the EDL is larger than {MAX_EDL_BYTES >> 20} MiB"
                )
            self._parsed[path] = parse(path, source)
        return self._parsed[path]

    def expand(
        self, file: Interface, statement: Import | None, chain: list[Path]
    ) -> list[Interface]:
        """Returns the parts that `file` contributes: its own, and then those of its imports.

        `statement` is the import that names `file`, or None for the root file. `chain` has the
        files that are being expanded, to detect a cycle. A name that `statement` asks for and
        `file` does not declare is sought in the file's imports.
        """
        if statement is None or statement.names is None:
            parts, imports = [file], file.imports
        else:
            wanted = set(statement.names)
            ecalls = [function for function in file.ecalls if function.name in wanted]
            ocalls = [function for function in file.ocalls if function.name in wanted]
            parts = [replace(file, ecalls=ecalls, ocalls=ocalls)]
            found = {function.name for function in ecalls + ocalls}
            missing = tuple(name for name in statement.names if name not in found)
            if missing and not file.imports:
                statement.place.fail(f"{file.path.name} does not declare '{missing[0]}'")
            imports = [Import(inner.path, missing, statement.place) for inner in file.imports]

        for inner in imports:
            path = self._find(inner)
            real = path.resolve()
            if real in chain:
                cycle = [*chain[chain.index(real) :], real]
                inner.place.fail("circular import: " + " -> ".join(step.name for step in cycle))
            if len(chain) > MAX_IMPORT_DEPTH:
                inner.place.fail(f"imports nest more than {MAX_IMPORT_DEPTH} deep")
            self._imports += 1
            if self._imports > MAX_IMPORTS:
                inner.place.fail(f"there are more than {MAX_IMPORTS:,} imports to follow")
            key = path, inner.names
            if key not in self._expanded:
                self._expanded[key] = self.expand(self.parsed(path), inner, [*chain, real])
            for part in self._expanded[key]:
                _add_part(parts, part)
        return parts

    def _find(self, wanted: Import) -> Path:
        for folder in self._folders:
            if os.path.isfile(folder / wanted.path):
                return folder / wanted.path
        wanted.place.fail(f"cannot find {wanted.path}: name its folder with -I")


def _add_part(parts: list[Interface], part: Interface) -> None:
    """Appends `part` to `parts`, dropping duplicate functions exactly as edger8r does.

    edger8r identifies a file by its stem. When a stem appears again, only the functions that the
    first part with that stem lacks are added, as a part with no name. Nameless parts all share the
    empty stem, so the importing file compares each only with the first nameless part.
    """
    first = next((other for other in parts if other.stem == part.stem), None)
    if first is None:
        parts.append(part)
        return
    known = {*first.ecalls, *first.ocalls}
    ecalls = [f for f in part.ecalls if f not in known]
    ocalls = [f for f in part.ocalls if f not in known]
    rest = Interface(_NAMELESS, ecalls=ecalls, ocalls=ocalls)
    if parts.count(rest) < 2:  # A third equal part would change nothing that the first two do not.
        parts.append(rest)
