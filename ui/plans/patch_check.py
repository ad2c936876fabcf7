"""Implements `callfold patch --check`.

It builds, tests and records one copy of the source tree without the patch and one with it, and
compares their transitions and their output.
"""

import os
import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path
from typing import Any, NamedTuple

from callfold.errors import CallfoldError
from callfold.processes import python_module
from callfold.store import read_trace
from callfold.suggest.patch import Patch
from callfold.ui.options.common import note

_TAIL_LINES = 20


@dataclass(frozen=True)
class Commands:
    """The user's shell commands, which run in the root of a copy of the tree."""

    build: str
    test: str | None
    workload: str


class _Run(NamedTuple):
    status: int
    stdout: bytes
    stderr: bytes


def check_patch(patch: Patch, source: Path, commands: Commands) -> dict[str, Any]:
    measured: dict[str, Any] = {}
    runs: list[_Run] = []
    with tempfile.TemporaryDirectory(prefix="callfold-check-") as name:
        for stage, files in (("before", {}), ("after", patch.files)):
            copy, trace = Path(name, stage), Path(name, f"{stage}.db")
            # The temporary folder may lie inside the tree, and must not be copied into itself.
            ignored = shutil.ignore_patterns(".git", Path(name).name)
            shutil.copytree(source, copy, symlinks=True, ignore=ignored)
            for path, data in files.items():
                (copy / path).unlink(missing_ok=True)  # The old file may be read-only.
                (copy / path).write_bytes(data)
            which = "with the patch" if files else "without the patch"
            _run(f"building {which}", ["sh", "-c", commands.build], copy)
            if commands.test:
                _run(f"testing {which}", ["sh", "-c", commands.test], copy)
            runs.append(run := _record(which, commands.workload, copy, trace))
            if run.status and not files:
                raise _failure(f"recording {which}", run.status, run.stdout, run.stderr)
            recorded = read_trace(trace)
            if not (recorded.calls or run.status):
                raise CallfoldError(f"{which}, `{commands.workload}` made no ECall")
            measured |= {stage: len(recorded.calls), "backend": recorded.backend}
    if difference := _difference(*runs):
        note(difference)
    return measured | {"same_output": not difference}


def _record(which: str, workload: str, copy: Path, trace: Path) -> _Run:
    note(f"recording {which}")
    record = [
        *python_module("callfold.ui"),
        "record",
        "--no-search",
        "--lossless",
        "-o",
        str(trace),
    ]
    # The workload's errors go to a file, apart from the recorder's own notes.
    errors = trace.with_suffix(".stderr")
    shell = ["sh", "-c", 'exec sh -c "$1" 2>"$2"', "sh", workload, str(errors)]
    # Workers are turned off, since how often one enters the enclave depends on timing, and would
    # blur the count of transitions.
    done = _run_captured([*record, "--", "env", "HOTCALL_ROUTE=ordinary", *shell], copy)
    if not (errors.exists() and trace.exists()):
        raise _failure(f"recording {which}", done.returncode, done.stdout, done.stderr)
    # The two copies have different paths, which must not count as a difference in the output.
    streams = (
        stream.replace(os.fsencode(copy), b".") for stream in (done.stdout, errors.read_bytes())
    )
    return _Run(done.returncode, *streams)


def _difference(before: _Run, after: _Run) -> str:
    """Describes the first difference between two runs, or returns "" if there is none."""
    streams = {
        "output": (before.stdout, after.stdout),
        "error output": (before.stderr, after.stderr),
    }
    if before.status != after.status:
        return f"the exit status differs: {before.status} became {after.status}"
    for what, pair in streams.items():
        lines = zip_longest(*(stream.splitlines(keepends=True) for stream in pair), fillvalue=b"")
        for number, both in enumerate(lines, 1):
            if both[0] != both[1]:
                old, new = (line.decode(errors="replace")[:100] for line in both)
                return f"the {what} differs from line {number} on: {old!r} became {new!r}"
    return ""


def _run(what: str, command: list[str], folder: Path) -> None:
    note(what)
    done = _run_captured(command, folder)
    if done.returncode:
        raise _failure(what, done.returncode, done.stdout, done.stderr)


def _run_captured(command: list[str], folder: Path) -> subprocess.CompletedProcess[bytes]:
    return subprocess.run(
        command, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, check=False
    )


def _failure(what: str, status: int, *streams: bytes) -> CallfoldError:
    texts = (stream.decode(errors="replace") for stream in streams)
    tail = [line for text in texts for line in text.splitlines()[-_TAIL_LINES:]]
    return CallfoldError("\n".join([f"{what} failed with status {status}:", *tail]))
