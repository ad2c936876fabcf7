"""The enclave on its own, called as the switch never would."""

import re
import subprocess
from pathlib import Path

import pytest
import tomlkit

from callfold.ovs import EDL, HINTS
from callfold.ovs.builds import upstream
from callfold.ovs.builds.switch_build import WARNINGS, quiet
from callfold.ovs.builds.switch_variants import compile_variant

CASES = Path(__file__).with_name("enclave_cases.c")
NAMES = re.findall(r"CASE\((\w+)\),", CASES.read_text())


@pytest.fixture(scope="module")
def run_case(request, tmp_path_factory):
    compiled = compile_variant(request.param, None, quiet)
    enclave = compiled.enclave
    program = tmp_path_factory.mktemp("enclave") / "cases"
    flags = [*WARNINGS, *upstream.system_includes(compiled.upstream)]
    command = ["cc", *flags, *enclave.app_cflags, CASES, *enclave.app_ldflags, "-pthread"]
    subprocess.run([*command, "-o", program], check=True)
    return lambda name: subprocess.run([program, enclave.image, name], check=False).returncode


@pytest.mark.parametrize("run_case", ["slow"], indirect=True)
@pytest.mark.parametrize("name", [name for name in NAMES if name != "bad_requests"])
def test_case(run_case, name):
    assert run_case(name) == 0


@pytest.mark.parametrize("run_case", ["refactor"], indirect=True)
@pytest.mark.parametrize("name", ["bad_requests", "bad_buffers", "calls_out_of_order"])
def test_case_of_the_refactored_enclave(run_case, name):
    assert run_case(name) == 0


def test_the_hints_cover_every_ecall():
    ecalls = re.findall(r"public \w+ (\w+)\(", EDL.read_text())
    assert list(tomlkit.parse(HINTS.read_text())["calls"]) == ecalls
