"""What the tests share: running callfold as a user does, and building the test programs."""

import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

from callfold.toolchain import EnclaveSpec, build_app, build_enclave

ROOT = Path(__file__).parent.parent
PROGRAMS = ROOT / "tests/programs"
CALLFOLD = [sys.executable, "-m", "callfold.ui"]
STRICT = ["-Wall", "-Wextra", "-Werror"]

needs_sdk = pytest.mark.skipif(
    not os.environ.get("SGX_SDK"), reason="needs Intel's SDK: set SGX_SDK"
)


def callfold(*arguments, status=0, **options):
    """Run a command, which must exit with `status` and show no traceback."""
    done = subprocess.run(
        [*CALLFOLD, *map(str, arguments)], capture_output=True, text=True, check=False, **options
    )
    assert "Traceback" not in done.stderr, done.stderr
    assert done.returncode == status, done.stdout + done.stderr
    return done


def callfold_json(*arguments, **options):
    return json.loads(callfold(*arguments, "--json", **options).stdout)


def facts(output):
    """The `name number` lines that a test program prints."""
    return {name: int(value) for name, value in map(str.split, output.splitlines())}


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
    """Build tests/programs/NAME, which holds NAME.edl, enclave.c and app.c or app.cpp."""
    source = PROGRAMS / name
    edl, flags = source / f"{name}.edl", [*STRICT, *cflags]
    built = build_enclave(EnclaveSpec(edl, [source / "enclave.c"], cflags=flags, **spec), folder)
    app = build_app(sorted(source.glob("app.c*")), built, ["-D_GNU_SOURCE", *flags], ldflags)
    return Program(source, edl, app, built.enclave)
