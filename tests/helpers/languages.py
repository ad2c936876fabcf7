"""Builds and records the hosts of tests/programs/languages, which share an enclave and a module."""

import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest

from callfold.toolchain import EnclaveSpec, build_enclave
from helpers.support import PROGRAMS, callfold, callfold_json, line_of

SOURCE = PROGRAMS / "languages"
EDL = SOURCE / "languages.edl"


def needs(tool):
    return pytest.mark.skipif(not shutil.which(tool), reason=f"needs {tool}")


def run(*command, **options):
    """The limit is only there so that a failure ends."""
    words = list(map(str, command))
    done = subprocess.run(words, capture_output=True, check=False, timeout=600, **options)
    assert not done.returncode, done.stderr.decode()


@dataclass(frozen=True)
class Module:
    library: Path
    enclave: Path
    cflags: list[str]
    proxies: list[str]  # what a program is built with to hold the proxies itself

    @property
    def ldflags(self):
        folder = self.library.parent
        # The linker does not find the libraries that Intel's uRTS needs in its turn.
        return [f"-L{folder}", "-lmodule", f"-Wl,-rpath,{folder}", "-Wl,--allow-shlib-undefined"]


def build_module(folder):
    built = build_enclave(EnclaveSpec(EDL, [SOURCE / "enclave.c"]), folder)
    module = Module(folder / "libmodule.so", built.enclave, built.app_cflags, built.app_ldflags)
    flags = ["-O2", "-g", "-shared", "-fPIC", *module.cflags]
    run("gcc", *flags, SOURCE / "module.c", *module.proxies, "-o", module.library)
    return module


def report(folder, *command, **options):
    """Records a command into `folder`, and gives the report on it."""
    trace = folder / "trace.db"
    callfold(
        "record", "--force", "--lossless", "--edl", EDL, "-o", trace, "--", *command, **options
    )
    return callfold_json("report", trace)


def loops(found):
    """The calls and the transitions of each loop, by its file's name and its line."""
    placed = [p for p in found["patterns"] if p["kind"] == "loop" and p["function"]]
    by_line = {(Path(p["file"]).name, p["line"]): (p["calls"], p["transitions"]) for p in placed}
    assert len(by_line) == len(placed), placed
    return by_line


def at(name, marker):
    return name, line_of(SOURCE / name, f"// {marker}")
