"""Finds the EDL that a plan is for, and imports the runtime into it."""

import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from callfold.edl import Interface, Layout, read_edl
from callfold.errors import CallfoldError
from callfold.suggest.patch.files import Edit, edited, indentation, line_start, read, uncommented

_IMPORT = 'from "hotcall.edl" import *;'
_IMPORTED = "hotcall_enter"


def find_edl(files: Iterable[Path], layout: Layout, search: Sequence[Path]) -> Path:
    found, problems = [], []
    for path in (path for path in files if path.suffix == ".edl"):
        try:
            found += [path] * _fits(read_edl(path, search), layout)
        except CallfoldError as error:
            problems.append(f" ({error})")
    # `callfold build` leaves a copy there.
    found = [path for path in found if path.parent.name != "generated"] or found
    if len(found) != 1:
        how = "several EDL files fit" if found else "no EDL file fits"
        raise CallfoldError(f"{how} the plan{''.join(problems[:1])}: name one with --edl")
    return found[0]


def namesakes_files(files: Sequence[Path], ours: Interface, edl: Path) -> set[Path]:
    """Another enclave's EDL may have the same name. Its files lie nearer to it than to ours, and
    name no ECall that only ours has. It is read as words, since its imports may be missing."""
    found = set[Path]()
    for other in (path for path in files if path.name == edl.name and path != edl):
        only_ours = {call.name for call in ours.ecalls} - _words(other)
        if only_ours & _words(edl):  # or else it is a copy
            nearer = (path for path in files if _shared(path, other) > _shared(path, edl))
            found.update(path for path in nearer if only_ours.isdisjoint(_words(path)))
    return found


def _words(path: Path) -> set[str]:
    return set(re.findall(r"\w+", uncommented(read(path))))


def _shared(one: Path, other: Path) -> int:
    return len(os.path.commonpath([one, other]))


def import_edits(edl: Path) -> list[Edit]:
    """It goes last, so that no ECall's id changes."""
    text = uncommented(read(edl))
    if '"hotcall.edl"' in text:
        return []
    end = text.rindex("}")
    if text[line_start(text, end) : end].strip():
        return [Edit(edl, end, f" {_IMPORT} ")]
    inner = re.search(r"\b(trusted|untrusted|from|include)\b", text)
    margin = indentation(text, inner.start()) if inner else ""
    return [Edit(edl, line_start(text, end), f"\n{margin}{_IMPORT}\n")]


def with_runtime(edl: Path, layout: Layout, search: Sequence[Path], scratch: Path) -> Interface:
    if not _fits(read_edl(edl, search), layout):
        raise CallfoldError(f"{edl} has other ECalls than the plan: record the program again")
    copy = scratch / edl.name
    copy.write_bytes(edited(edl, import_edits(edl)).encode("latin-1"))
    return read_edl(copy, [edl.parent, *search])


def _fits(interface: Interface, layout: Layout) -> bool:
    ours = [(call.name, [p.name for p in call.parameters]) for call in interface.ecalls]
    theirs = [(call.name, [p.name for p in call.parameters]) for call in layout.ecalls]
    return [c for c in ours if c[0] != _IMPORTED] == [c for c in theirs if c[0] != _IMPORTED]
