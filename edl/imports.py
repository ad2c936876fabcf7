"""Merge an EDL file with its imports, in the order that gives edger8r's call ids."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from callfold.edl.model import Import, Interface
from callfold.edl.parser import parse_file
from callfold.edl.rules import check_interface

MAX_IMPORT_DEPTH = 64


def read_edl(path: Path, search_path: Sequence[Path] = ()) -> Interface:
    """Read `path`. Imports are sought in `search_path`, the working folder, then beside it."""
    root = parse_file(path)
    reader = _Reader([*search_path, Path(), path.parent])
    merged = Interface(path)
    first: dict[str, set[str]] = {}
    for part in reader.expand(root, None, [path.resolve()]):
        # edger8r knows a repeated file by its stem, and compares only with the first of them.
        known = first.get(part.stem)
        if known is None:
            first[part.stem] = {function.name for function in part.ecalls + part.ocalls}
            merged.includes += part.includes
            merged.definitions += part.definitions
        merged.ecalls += [f for f in part.ecalls if f.name not in (known or ())]
        merged.ocalls += [f for f in part.ocalls if f.name not in (known or ())]
    check_interface(merged)
    return merged


class _Reader:
    def __init__(self, folders: Sequence[Path]) -> None:
        self._folders = folders
        self._files: dict[Path, Interface] = {}
        self._expanded: set[Path] = set()

    def expand(self, file: Interface, by: Import | None, chain: list[Path]) -> Iterator[Interface]:
        """The parts that `file` contributes when imported `by`: its own, then its imports'."""
        if by is None or by.names is None:
            yield file
            imports = file.imports
        else:
            ecalls = [function for function in file.ecalls if function.name in by.names]
            ocalls = [function for function in file.ocalls if function.name in by.names]
            yield replace(file, ecalls=ecalls, ocalls=ocalls)
            found = {function.name for function in ecalls + ocalls}
            missing = tuple(name for name in by.names if name not in found)
            if missing and not file.imports:
                by.place.fail(f"{file.path.name} does not declare '{missing[0]}'")
            imports = [Import(inner.path, missing, by.place) for inner in file.imports]

        for inner in imports:
            path = self._find(inner)
            key = path.resolve()
            if key in chain:
                cycle = [*chain[chain.index(key) :], key]
                inner.place.fail("circular import: " + " -> ".join(step.name for step in cycle))
            if len(chain) > MAX_IMPORT_DEPTH:
                inner.place.fail(f"imports nest more than {MAX_IMPORT_DEPTH} deep")
            if key in self._expanded:
                continue  # all of it is in already; diamonds would otherwise take exponential time
            if key not in self._files:
                self._files[key] = parse_file(path)
            yield from self.expand(self._files[key], inner, [*chain, key])
            if inner.names is None:
                self._expanded.add(key)

    def _find(self, wanted: Import) -> Path:
        for folder in self._folders:
            if (folder / wanted.path).is_file():
                return folder / wanted.path
        wanted.place.fail(f"cannot find {wanted.path}: name its folder with -I")
