"""Finds the EDL that a plan is for, and imports the runtime into it."""

import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from callfold.edl import Interface, Layout, read_edl
from callfold.errors import CallfoldError
from callfold.suggest.patch.file_edits import (
    Edit,
    edited,
    indentation,
    line_start,
    names_in,
    to_bytes,
    to_text,
    uncommented,
)

_GATE_EDL = '"hotcall_gate.edl"'
_IMPORT = f"from {_GATE_EDL} import *;"
_IMPORTED = "hotcall_enter"  # the ECall that the import adds
_PUBLIC = re.compile(rb"\bpublic\b[^;(]*?(\w+)\s*\(")


def find_edl(files: Iterable[Path], layout: Layout, search: Sequence[Path]) -> Path:
    found, problems = [], []
    for path in (path for path in files if path.suffix == ".edl"):
        try:
            if _fits(read_edl(path, search), layout):
                found.append(path)
        except CallfoldError as error:
            problems.append(f" ({error})")
    # `callfold build` leaves a copy of the EDL in its folder `generated`.
    found = [path for path in found if path.parent.name != "generated"] or found
    if len(found) != 1:
        how = "several EDL files fit" if found else "no EDL file fits"
        raise CallfoldError(f"{how} the plan{''.join(problems[:1])}: name one with --edl")
    return found[0]


def other_enclaves_files(files: Sequence[Path], ours: Interface, edl: Path) -> set[Path]:
    """Returns the files that belong to another enclave whose EDL has the same file name as ours.

    Such a file names no ECall that only our EDL has. It also names an ECall that only the other
    EDL has, or lies nearer to that EDL. The other EDL is searched as text and not parsed, since
    its imports may be missing."""
    found: set[Path] = set()
    our_calls = {call.name for call in ours.ecalls}
    for other in (path for path in files if path.name == edl.name and path != edl):
        their_calls = set(map(to_text, _PUBLIC.findall(uncommented(other.read_bytes()))))
        only_ours, only_theirs = our_calls - _words(other), their_calls - our_calls
        if not (only_theirs or only_ours & _words(edl)):
            continue  # it is a copy of our EDL
        for path in files:
            words = _words(path)
            is_nearer = _common_length(path, other) > _common_length(path, edl)
            if only_ours.isdisjoint(words) and (is_nearer or only_theirs & words):
                found.add(path)
    return found


def _words(path: Path) -> set[str]:
    return names_in(uncommented(path.read_bytes()))


def _common_length(one: Path, other: Path) -> int:
    return len(os.path.commonpath([one, other]))


def import_edits(edl: Path) -> list[Edit]:
    """Returns the edit that imports the gate, unless the EDL does so already.

    The import goes last, so that no ECall's id changes."""
    code = uncommented(edl.read_bytes())
    if to_bytes(_GATE_EDL) in code:
        return []
    end = code.rindex(b"}")
    if code[line_start(code, end) : end].strip():
        return [Edit(edl, end, f" {_IMPORT} ")]
    inner = re.search(rb"\b(trusted|untrusted|from|include)\b", code)
    margin = indentation(code, inner.start()) if inner else ""
    return [Edit(edl, line_start(code, end), f"\n{margin}{_IMPORT}\n")]


def with_runtime(edl: Path, layout: Layout, search: Sequence[Path], scratch: Path) -> Interface:
    """Returns the interface that the EDL will have once it imports the gate."""
    if not _fits(read_edl(edl, search), layout):
        raise CallfoldError(f"{edl} has other ECalls than the plan: record the program again")
    copy = scratch / edl.name
    copy.write_bytes(edited(edl, import_edits(edl)))
    return read_edl(copy, [edl.parent, *search])


def _fits(interface: Interface, layout: Layout) -> bool:
    """Whether both have the same ECalls and parameter names, apart from the runtime's own ECall."""
    return _ecall_names(interface) == _ecall_names(layout)


def _ecall_names(declared: Interface | Layout) -> list[tuple[str, list[str]]]:
    return [
        (call.name, [p.name for p in call.parameters])
        for call in declared.ecalls
        if call.name != _IMPORTED
    ]
