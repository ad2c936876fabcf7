import subprocess

import pytest

from callfold.toolchain import EnclaveSpec, build_app, build_enclave
from helpers.support import PROGRAMS, STRICT

SOURCE = PROGRAMS / "runtime"


@pytest.fixture(scope="session")
def built(tmp_path_factory):
    spec = EnclaveSpec(
        SOURCE / "runtime.edl",
        [SOURCE / "enclave.c"],
        cflags=STRICT,
        threads=8,
        excluded=["excluded"],
    )
    return build_enclave(spec, tmp_path_factory.mktemp("runtime"))


@pytest.fixture(scope="session")
def run_case(built):
    """Runs one case of a program that is built from `source` and the harness."""
    apps = {}

    def run(source, route, case, cflags=()):
        if source not in apps:
            flags = ["-D_GNU_SOURCE", *STRICT, *cflags]
            app = build_app([SOURCE / "harness.c", source], built, flags)
            apps[source] = app.rename(app.with_name(f"app{len(apps)}"))
        command = [apps[source], route, case]
        done = subprocess.run(command, capture_output=True, text=True, timeout=300, check=False)
        return done.stdout + done.stderr

    return run
