"""Merge an EDL file with its imports, in the order that gives edger8r's call ids."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from callfold.edl.model import Import, Interface
from callfold.edl.parser import parse_file
from callfold.edl.rules import check_interface

MAX_IMPORT_DEPTH = 64
_NAMELESS = Path()

_Names = tuple[str, ...] | None


def read_edl(path: Path, search_path: Sequence[Path] = ()) -> Interface:
    """Read `path`. Imports are sought in `search_path`, the working folder, then beside it."""
    root = parse_file(path)
    reader = _Reader([*search_path, Path(), path.parent])
    merged = Interface(path)
    for part in reader.expand(root, None, [path.resolve()]):
        merged.includes += part.includes
        merged.definitions += part.definitions
        merged.ecalls += part.ecalls
        merged.ocalls += part.ocalls
    check_interface(merged)
    return merged


class _Reader:
    def __init__(self, folders: Sequence[Path]) -> None:
        self._folders = folders
        # Diamonds of imports would otherwise take exponential time.
        self._expanded: dict[tuple[Path, _Names], list[Interface]] = {}

    def expand(self, file: Interface, by: Import | None, chain: list[Path]) -> list[Interface]:
        """The parts that `file` contributes when imported `by`: its own, then its imports'."""
        if by is None or by.names is None:
            parts, imports = [file], file.imports
        else:
            ecalls = [function for function in file.ecalls if function.name in by.names]
            ocalls = [function for function in file.ocalls if function.name in by.names]
            parts = [replace(file, ecalls=ecalls, ocalls=ocalls)]
            found = {function.name for function in ecalls + ocalls}
            missing = tuple(name for name in by.names if name not in found)
            if missing and not file.imports:
                by.place.fail(f"{file.path.name} does not declare '{missing[0]}'")
            imports = [Import(inner.path, missing, by.place) for inner in file.imports]

        for inner in imports:
            path = self._find(inner)
            real = path.resolve()
            if real in chain:
                cycle = [*chain[chain.index(real) :], real]
                inner.place.fail("circular import: " + " -> ".join(step.name for step in cycle))
            if len(chain) > MAX_IMPORT_DEPTH:
                inner.place.fail(f"imports nest more than {MAX_IMPORT_DEPTH} deep")
            key = path, inner.names
            if key not in self._expanded:
                self._expanded[key] = self.expand(parse_file(path), inner, [*chain, real])
            for part in self._expanded[key]:
                _join(parts, part)
        return parts

    def _find(self, wanted: Import) -> Path:
        for folder in self._folders:
            if (folder / wanted.path).is_file():
                return folder / wanted.path
        wanted.place.fail(f"cannot find {wanted.path}: name its folder with -I")


def _join(parts: list[Interface], part: Interface) -> None:
    """As edger8r does it. A file is known by its stem, and a repeat is compared only with the
    first. What it adds has no name, and so is later compared with the first nameless part."""
    first = next((known for known in parts if known.stem == part.stem), None)
    if first is None:
        parts.append(part)
        return
    ecalls = [f for f in part.ecalls if f not in first.ecalls]
    ocalls = [f for f in part.ocalls if f not in first.ocalls]
    rest = Interface(_NAMELESS, ecalls=ecalls, ocalls=ocalls)
    if parts.count(rest) < 2:  # more copies would change nothing
        parts.append(rest)
