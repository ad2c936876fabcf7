"""Installs the Makefile fragment and the CMake package, which link the runtime into a project."""

import shlex
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from callfold import hotcall
from callfold.paths import write_file
from callfold.processes import python_module
from callfold.toolchain.backend import Backend
from callfold.toolchain.simulator import Simulator

FRAGMENT = Path("share/hotcall/hotcall.mk")
_CMAKE_PACKAGE = Path("lib/cmake/HotCall/HotCallConfig.cmake")
_SHIPPED = Path(__file__).with_name("packaging")
_NOTICE = "# Written by `callfold runtime install`: what this installation was built with.\n"


def install_build_packages(prefix: Path, backend: Backend, enclave_cflags: Sequence[str]) -> None:
    """Installs the Makefile fragment and the CMake package under `prefix`.

    Beside each one it writes a file with the settings of this installation."""
    kind = "simulator" if isinstance(backend, Simulator) else "sdk"
    # The glue must come from the callfold that built the libraries, which need not be on PATH.
    launcher = prefix / FRAGMENT.with_name("callfold")
    launcher.parent.mkdir(parents=True, exist_ok=True)
    write_file(launcher, f'#!/bin/sh\nexec {shlex.join(python_module("callfold.ui"))} "$@"\n')
    launcher.chmod(0o755)
    for_cmake = {
        "HotCall_BACKEND": [kind],
        "HotCall_ENCLAVE_LDFLAGS": hotcall.ENCLAVE_LDFLAGS,
        "HotCall_SDK_INCLUDE_DIRS": [str(folder) for folder in backend.include_dirs],
    }
    for_make = {
        "hotcall_backend": [kind],
        "hotcall_enclave_cflags": enclave_cflags,
        "hotcall_enclave_ldflags": hotcall.ENCLAVE_LDFLAGS,
    }
    _install(prefix / _CMAKE_PACKAGE, _cmake_lines(for_cmake))
    _install(prefix / FRAGMENT, _make_lines(for_make))


def _install(target: Path, settings: Iterable[str]) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    write_file(target.with_stem("installed"), _NOTICE + "".join(settings))
    write_file(target, (_SHIPPED / target.name).read_bytes())


def _make_lines(settings: Mapping[str, Sequence[str]]) -> Iterable[str]:
    for name, words in settings.items():
        value = " ".join(words).replace("$", "$$").replace("#", r"\#")
        yield f"{name} := {value}\n"


def _cmake_lines(settings: Mapping[str, Sequence[str]]) -> Iterable[str]:
    for name, words in settings.items():
        yield f"set({name} {' '.join(f'[==[{word}]==]' for word in words)})\n"
