"""Helpers with which the benchmarks build and run programs, and print their results."""

import os
import sqlite3
import subprocess
import sys
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from callfold.toolchain import EnclaveSpec, build_app, build_enclave

HERE = Path(__file__).parent
CALLFOLD = [sys.executable, "-m", "callfold.ui"]
# The simulator's injected delay would only add noise to the small differences that are timed here.
NO_INJECTED_COST = {"CALLFOLD_SIM_CYCLES": "0"}


def build(name: str, folder: Path, ldflags: Sequence[str] = ()) -> list[str]:
    """Builds the program in bench/`name`, and returns the command that runs it."""
    source = HERE / name
    built = build_enclave(
        EnclaveSpec(source / f"{name}.edl", [source / "enclave.c"]), folder / name
    )
    app = build_app([source / "app.c"], built, ["-D_GNU_SOURCE"], ldflags)
    return [str(app), str(built.enclave)]


def figures(command: Sequence[object], **environment: str) -> dict[str, float]:
    """Runs a command that prints lines of "name number", and returns those numbers by name."""
    done = subprocess.run(
        list(map(str, command)),
        capture_output=True,
        text=True,
        env=os.environ | environment,
        check=False,
    )
    if done.returncode:
        sys.exit(done.stderr or f"{command[0]} failed")
    return {name: float(value) for name, value in map(str.split, done.stdout.splitlines())}


def row(what: str, figure: str, remark: str = "") -> None:
    print(f"  {what:<56}{figure:>12}  {remark}".rstrip(), flush=True)


def verdict(value: float, limit: float, unit: str) -> str:
    return f"target at most {limit:g}{unit}: {'holds' if value <= limit else 'MISSED'}"


def summary(trace: Path) -> tuple[int, int, str]:
    """Returns a trace's number of recorded calls, its number of lost calls, and its backend."""
    with closing(sqlite3.connect(trace)) as db:
        calls, lost, backend = db.execute(
            "SELECT (SELECT count(arguments) FROM calls), value, backend"
            " FROM meta, enclaves WHERE key = 'lost'"
        ).fetchone()
    return calls, lost, backend
