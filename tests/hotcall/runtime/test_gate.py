"""Runs each case of tests/programs/gate/app.c, whose names say what they show."""

import os
import re
import subprocess

import pytest

from callfold.store import read_trace
from callfold.store.trace.call_table import SERVICE
from callfold.toolchain import EnclaveSpec, build_app, build_enclave
from helpers.support import PROGRAMS, STRICT, callfold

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


def test_a_recording_has_the_hot_transitions_too(app, tmp_path):
    def transitions(route):
        trace, environment = tmp_path / f"{route}.db", os.environ | {"HOTCALL_ROUTE": route}
        case = "a_round_that_is_under_way_is_not_asked_again"  # it counts no crossings
        callfold("record", "-o", trace, "--lossless", "--", app, case, env=environment)
        recorded = read_trace(trace)
        assert not recorded.partial
        return sum(recorded.table.switchless != SERVICE)

    assert transitions("dedicated") == transitions("ordinary") > 0
