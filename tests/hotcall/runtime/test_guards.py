"""Runs each case of tests/programs/guards, whose names say what they show."""

import os
import re
import subprocess

import pytest

from callfold.toolchain import EnclaveSpec, build_app, build_enclave
from helpers.support import PROGRAMS, STRICT, needs_simulator, overrunning_urts

SOURCE = PROGRAMS / "guards"
HOST = [SOURCE / name for name in ("app.c", "processes.c", "secrets.c")]
UNDER_TSAN = "-fsanitize=thread" in os.environ.get("CC", "")
NEEDS_NO_OTHER_THREAD = ("no_worker_outlives", "only_without_others")


def cases_of(*files):
    return [case for file in files for case in re.findall(r"CASE\((\w+)\)", file.read_text())]


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    enclave = [SOURCE / "enclave.c"]
    spec = EnclaveSpec(SOURCE / "guards.edl", enclave, cflags=STRICT, threads=2, heap_bytes=1 << 20)
    built = build_enclave(spec, tmp_path_factory.mktemp("guards"))
    return build_app(HOST, built, [*STRICT, "-D_GNU_SOURCE"], ["-Wl,--wrap=sgx_ecall"])


def passes(app, case, environment=None):
    done = subprocess.run([app, case], capture_output=True, text=True, env=environment, check=False)
    assert (done.returncode, done.stdout + done.stderr) == (0, "passed\n")


@pytest.mark.parametrize("case", cases_of(HOST[0], HOST[2]))
def test_in_one_process(app, case, tmp_path):
    if UNDER_TSAN and any(part in case for part in NEEDS_NO_OTHER_THREAD):
        pytest.skip("ThreadSanitizer has a thread of its own")
    environment = overrunning_urts(tmp_path) if "overrun" in case else dict(os.environ)
    passes(app, case, environment | ({"HOTCALL_ROUTE": "hot"} if "worker" in case else {}))


@needs_simulator
@pytest.mark.parametrize("case", cases_of(HOST[1]))
def test_across_a_fork(app, case):
    passes(app, case)
