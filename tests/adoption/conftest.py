"""A small project with a build of its own, and stand-ins for the SDK that the build calls."""

import os
import shlex
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

from callfold.toolchain import EnclaveSpec, build_enclave, simulator
from callfold.toolchain.simulator import Simulator
from helpers.support import CALLFOLD, callfold

SOURCE = Path(__file__).with_name("tally")


@dataclass(frozen=True)
class OwnBuild:
    root: Path
    environment: dict

    def run(self, *command, status=0):
        """Returns the output and the errors of a command that runs in the project's root."""
        done = subprocess.run(
            list(map(str, command)),
            cwd=self.root,
            env=self.environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            check=False,
        )
        assert done.returncode == status, done.stdout
        return done.stdout

    def callfold(self, *arguments, **options):
        return callfold(*arguments, **{"cwd": self.root, "env": self.environment, **options})

    def replace(self, name, old, new):
        path = self.root / name
        assert old in path.read_text()
        path.write_text(path.read_text().replace(old, new))

    def append(self, name, text):
        with (self.root / name).open("a") as file:
            file.write(text)

    def import_runtime(self):
        self.replace("Enclave/Tally.edl", "\n};", '\n    from "hotcall.edl" import *;\n};')


def write_script(path, command):
    path.write_text(f'#!/bin/sh\nexec {shlex.join(map(str, command))} "$@"\n')
    path.chmod(0o755)


@pytest.fixture(scope="session")
def sdk_environment(tmp_path_factory):
    """The variables through which the project's builds use the embedded simulator as their SDK."""
    folder, backend = tmp_path_factory.mktemp("sdk"), Simulator()
    # Any enclave's build leaves the simulator's trusted library and its settings behind.
    spec = EnclaveSpec(
        SOURCE / "Enclave/Tally.edl", [SOURCE / "Enclave/tally.c"], [SOURCE / "Include"]
    )
    build_enclave(spec, folder, backend)
    made = folder / "generated"
    write_script(folder / "sgx_edger8r", [sys.executable, SOURCE.with_name("edger8r.py")])
    write_script(folder / "callfold", CALLFOLD)
    enclave_flags = [
        *made.glob("trts/*.o"),
        made / "libtrts.a",
        "-Wl,--wrap=abort,--wrap=__assert_fail,--wrap=__asan_handle_no_return",
        "-Wl,-u,callfold_sim_image,--gc-sections,--no-undefined,-z,now",
        f"-Wl,--version-script={made}/enclave.lds",
        f"-Wl,-T,{Path(simulator.__file__).with_name('sim')}/trts/enclave.ld",
    ]
    # `make test` passes its own options and variables on to any make below it.
    dropped = ("SGX_", "MAKE", "MFLAGS", "CALLFOLD_NO_SEARCH")
    return {name: value for name, value in os.environ.items() if not name.startswith(dropped)} | {
        "PATH": f"{folder}:{os.environ['PATH']}",
        "HOTCALL_ROUTE": "ordinary",
        "SIM_EDGER8R": str(folder / "sgx_edger8r"),
        "SIM_CFLAGS": " ".join(f"-I{each}" for each in backend.include_dirs),
        "SIM_APP_LDFLAGS": " ".join(backend.app_ldflags),
        "SIM_ENCLAVE_LDFLAGS": " ".join(map(str, enclave_flags)),
    }


@pytest.fixture(scope="session")
def prefix(tmp_path_factory, sdk_environment):
    """An installed runtime, which has been moved since."""
    folder = tmp_path_factory.mktemp("runtime")
    callfold("runtime", "install", folder / "first", env=sdk_environment)
    return (folder / "first").rename(folder / "moved")


@pytest.fixture
def project(tmp_path, sdk_environment):
    return OwnBuild(shutil.copytree(SOURCE, tmp_path / "tally"), sdk_environment)
