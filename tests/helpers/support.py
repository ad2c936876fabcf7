"""What the tests share: running callfold as a user does, and building the test programs."""

import json
import os
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import pytest

from callfold import tracer
from callfold.store.trace.reading.growing_trace import read_interval
from callfold.toolchain import EnclaveSpec, build_app, build_enclave
from callfold.toolchain.tools import compiler
from helpers import fork_server

ROOT = Path(__file__).resolve().parents[2]
PROGRAMS = ROOT / "tests/programs"
CALLFOLD = [sys.executable, "-m", "callfold.ui"]
STRICT = ["-Wall", "-Wextra", "-Werror"]

needs_sdk = pytest.mark.skipif(
    not os.environ.get("SGX_SDK"), reason="needs Intel's SDK: set SGX_SDK"
)
needs_simulator = pytest.mark.skipif(
    bool(os.environ.get("SGX_SDK")), reason="Intel's SDK does not allow this"
)
not_sanitized = pytest.mark.skipif(
    "-fsanitize" in os.environ.get("CC", ""), reason="a sanitizer's runtime gets in the way"
)
# Hardware and the embedded simulator share it with the parent. Intel's simulation loses it.
CHILD_KEEPS_ENCLAVE = not os.environ.get("SGX_SDK") or os.environ.get("SGX_MODE") == "HW"
ATTACH_CYCLES = int(os.environ.get("CALLFOLD_TEST_CYCLES", "10"))


def callfold(*arguments, status=0, **options):
    """Run a command, which must exit with `status`, unless that is None, and show no traceback."""
    words = list(map(str, arguments))
    if fork_server.can_run(options):
        done = fork_server.run(words, **options)
    else:
        command = [*CALLFOLD, *words]
        done = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert "Traceback" not in done.stderr, done.stderr
    assert status in (None, done.returncode), done.stdout + done.stderr
    return done


def callfold_json(*arguments, **options):
    return json.loads(callfold(*arguments, "--json", **options).stdout)


def facts(output):
    """The `name number` lines that a test program prints."""
    return {name: int(value) for name, value in map(str.split, output.splitlines())}


def wait_until(condition):
    """The limit is only there so that a failure ends."""
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)


def has_calls(growing_trace):
    return bool(read_interval(growing_trace, 0, time.monotonic_ns()).tallies)


def attach_repeatedly(pid, folder):
    """Attach and detach, without the slow step of symbols. Returns the calls that were seen."""
    options = tracer.RecordOptions(duration=0.02, overwrite=True, attach_timeout=60)
    notes = []
    with mock.patch("callfold.tracer.completion.add_symbols"):
        runs = [
            tracer.record(pid, folder / "t.db", options, notes.append) for _ in range(ATTACH_CYCLES)
        ]
    assert set(notes) == {f"recording process {pid}; Ctrl-C stops"}
    return sum(run.calls for run in runs)


def line_of(source, marker):
    """The number of the one line of `source` that holds `marker`."""
    (number,) = [n for n, line in enumerate(source.read_text().split("\n"), 1) if marker in line]
    return number


@dataclass(frozen=True)
class Program:
    source: Path
    edl: Path
    app: Path
    enclave: Path

    def run(self, *arguments, **options):
        command = [self.app, *map(str, arguments)]
        return subprocess.run(command, capture_output=True, text=True, check=True, **options).stdout

    def record(self, trace, *arguments, options=(), **more):
        command = ["record", "-o", trace, "--edl", self.edl, *options, "--", self.app, *arguments]
        return callfold(*command, **more)


def build_program(name, folder, cflags=(), ldflags=(), **spec):
    """Build tests/programs/NAME, which holds NAME.edl, and an enclave and an app in C or C++."""
    source = PROGRAMS / name
    edl, flags = source / f"{name}.edl", [*STRICT, *cflags]
    sources = sorted(source.glob("enclave.c*"))
    built = build_enclave(EnclaveSpec(edl, sources, cflags=flags, **spec), folder)
    app = build_app(sorted(source.glob("app.c*")), built, ["-D_GNU_SOURCE", *flags], ldflags)
    return Program(source, edl, app, built.enclave)


def overrunning_urts(folder):
    """An environment in which tests/programs/overrun_urts.c stands in front of the uRTS."""
    mock_urts = folder / "overrun_urts.so"
    flags = ["-shared", "-fPIC", "-D_GNU_SOURCE", f"-I{ROOT}/edl/abi", *STRICT]
    subprocess.run(
        [*compiler([]), *flags, PROGRAMS / "overrun_urts.c", "-o", mock_urts], check=True
    )
    return {**os.environ, "LD_PRELOAD": str(mock_urts)}


def build_plugin(folder, imports):
    source = PROGRAMS / "plugins"
    folder.mkdir()
    edl = folder / "plugins.edl"
    edl.write_text("enclave {" + "".join(f'from "{name}.edl" import *;' for name in imports) + "};")
    built = build_enclave(EnclaveSpec(edl, [source / "enclave.c"], [source]), folder)
    flags = ["-shared", "-fPIC", "-g", *built.app_cflags, source / "plugin.c", *built.app_ldflags]
    subprocess.run([*compiler([]), *flags, "-o", folder / "plugin.so"], check=True)
    return edl, [folder / "plugin.so", built.enclave]
