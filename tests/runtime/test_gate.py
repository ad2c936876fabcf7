"""Runs each case of tests/programs/gate/app.c, whose names say what they show."""

import os
import re
import subprocess

import pytest

from callfold.store import read_trace
from callfold.toolchain import EnclaveSpec, build_app, build_enclave
from support import PROGRAMS, STRICT, callfold

SOURCE = PROGRAMS / "gate"
CASES = re.findall(r"CASE\((\w+)\)", (SOURCE / "app.c").read_text())


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    spec = EnclaveSpec(SOURCE / "gate.edl", [SOURCE / "enclave.c"], cflags=STRICT)
    built = build_enclave(spec, tmp_path_factory.mktemp("gate"))
    return build_app([SOURCE / "app.c"], built, STRICT, ["-Wl,--wrap=sgx_ecall"])


@pytest.mark.parametrize(("route", "case"), [("hot", CASES[0]), *(("ordinary", c) for c in CASES)])
def test_gate(app, route, case):
    environment = os.environ | {"HOTCALL_ROUTE": route}
    done = subprocess.run([app, case], capture_output=True, text=True, env=environment, check=False)
    assert done.stdout + done.stderr == "passed\n"


@pytest.mark.parametrize("route", ["ordinary", "dedicated"])
def test_a_recording_says_if_it_misses_hot_calls(app, tmp_path, route):
    trace, environment = tmp_path / "trace.db", os.environ | {"HOTCALL_ROUTE": route}
    case = "a_round_that_is_under_way_is_not_asked_again"  # it counts no crossings
    done = callfold("record", "-o", trace, "--", app, case, env=environment)
    assert ("hot calls cannot be seen" in done.stderr) == (route == "dedicated")
    assert bool(read_trace(trace).partial) == (route == "dedicated")
