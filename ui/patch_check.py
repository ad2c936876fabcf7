"""callfold patch --check: builds, tests and records a copy of the tree, before and after."""

import os
import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path
from typing import Any

from callfold.errors import CallfoldError
from callfold.processes import python_module
from callfold.store import read_trace
from callfold.suggest.patch import Patch
from callfold.ui.options import note

_TAIL_LINES = 20


@dataclass(frozen=True)
class Commands:
    """For the shell, in the copy's root."""

    build: str
    test: str | None
    workload: str


def check_patch(patch: Patch, source: Path, commands: Commands) -> dict[str, Any]:
    measured: dict[str, Any] = {}
    outputs = []
    with tempfile.TemporaryDirectory(prefix="callfold-check-") as name:
        for stage, files in (("before", {}), ("after", patch.files)):
            copy, trace = Path(name, stage), Path(name, f"{stage}.db")
            # The temporary folder may lie in the tree.
            ignored = shutil.ignore_patterns(".git", Path(name).name)
            shutil.copytree(source, copy, symlinks=True, ignore=ignored)
            for path, data in files.items():
                (copy / path).unlink(missing_ok=True)  # it may be read-only
                (copy / path).write_bytes(data)
            which = "with the patch" if files else "without the patch"
            _run(f"building {which}", ["sh", "-c", commands.build], copy)
            if commands.test:
                _run(f"testing {which}", ["sh", "-c", commands.test], copy)
            record = [*python_module("callfold.ui"), "record", "--lossless", "-o", str(trace)]
            # The tracer would not see the calls that a patched program sends through its worker.
            workload = ["env", "HOTCALL_ROUTE=ordinary", "sh", "-c", commands.workload]
            printed = _run(f"recording {which}", [*record, "--", *workload], copy)
            outputs.append(printed.replace(os.fsencode(copy), b".").splitlines())
            recorded = read_trace(trace)
            if not recorded.calls:
                raise CallfoldError(f"{which}, `{commands.workload}` made no ECall")
            measured |= {stage: len(recorded.calls), "backend": recorded.backend}
    for number, (before, after) in enumerate(zip_longest(*outputs), 1):
        if before != after:
            old, new = ((line or b"").decode(errors="replace")[:100] for line in (before, after))
            note(f"the output differs from line {number} on: {old!r} became {new!r}")
            break
    return measured | {"same_output": outputs[0] == outputs[1]}


def _run(what: str, command: list[str], folder: Path) -> bytes:
    """Gives its standard output."""
    note(what)
    done = subprocess.run(
        command, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, check=False
    )
    if done.returncode:
        streams = (stream.decode(errors="replace") for stream in (done.stdout, done.stderr))
        tail = [line for text in streams for line in text.splitlines()[-_TAIL_LINES:]]
        raise CallfoldError("\n".join([f"{what} failed with status {done.returncode}:", *tail]))
    return done.stdout
