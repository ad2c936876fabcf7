"""Runs each case of tests/programs/gate_life/app.c, whose names say what they show."""

import re
import subprocess

import pytest

from callfold.toolchain import EnclaveSpec, build_app, build_enclave
from helpers.support import PROGRAMS, STRICT

SOURCE = PROGRAMS / "gate_life"


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    spec = EnclaveSpec(SOURCE / "life.edl", [SOURCE / "enclave.c"], cflags=STRICT)
    built = build_enclave(spec, tmp_path_factory.mktemp("life"))
    return build_app([SOURCE / "app.c"], built, STRICT)


@pytest.mark.parametrize("case", re.findall(r"CASE\((\w+)\)", (SOURCE / "app.c").read_text()))
def test_gate(app, case):
    done = subprocess.run([app, case], capture_output=True, text=True, check=False)
    assert (done.returncode, done.stdout + done.stderr) == (0, "passed\n")
