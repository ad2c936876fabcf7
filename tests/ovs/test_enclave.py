"""The enclave on its own, called as the switch never would."""

import re
import subprocess
from pathlib import Path

import pytest
import tomlkit

from callfold.ovs import EDL, HINTS, enclave_build, upstream
from callfold.ovs.build import WARNINGS, quiet
from callfold.toolchain import select_backend

CASES = Path(__file__).with_name("enclave_cases.c")


@pytest.fixture(scope="module")
def run_case(sgx_build, tmp_path_factory):
    enclave = enclave_build.build(sgx_build.upstream, select_backend(), quiet)
    program = tmp_path_factory.mktemp("enclave") / "cases"
    flags = [*WARNINGS, f"-I{EDL.parent}", *upstream.system_includes(sgx_build.upstream)]
    command = ["cc", *flags, *enclave.app_cflags, CASES, *enclave.app_ldflags, "-pthread"]
    subprocess.run([*command, "-o", program], check=True)
    return lambda name: subprocess.run([program, enclave.image, name], check=False).returncode


@pytest.mark.parametrize("name", re.findall(r"CASE\((\w+)\),", CASES.read_text()))
def test_case(run_case, name):
    assert run_case(name) == 0


def test_the_hints_cover_every_ecall():
    ecalls = re.findall(r"public \w+ (\w+)\(", EDL.read_text())
    assert list(tomlkit.parse(HINTS.read_text())["calls"]) == ecalls
