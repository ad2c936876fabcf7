"""Builds the HotCall runtime's libraries, for `callfold build` and for users' own Makefiles."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from callfold import __version__, hotcall
from callfold.paths import native_file, replacing
from callfold.toolchain import tools
from callfold.toolchain.archives import build_archive
from callfold.toolchain.backend import Backend
from callfold.toolchain.build_packages import install_build_packages

_GATE = "libhotcall_gate.so"
_PKG_CONFIG = """\
prefix=${{pcfiledir}}/../..
includedir=${{prefix}}/include/hotcall

Name: hotcall-{half}
Description: The {half} half of the HotCall runtime, built for: {backend}
Version: {version}
Cflags: -I${{includedir}}
Libs: -L${{prefix}}/lib -lhotcall_{half} {ldflags}
"""


def build_library(half: str, backend: Backend, folder: Path, cflags: Sequence[str] = ()) -> Path:
    """Writes the "trusted" or the "untrusted" half to `folder/libhotcall_<half>.a`."""
    if half == "trusted":
        flags = backend.enclave_cflags(Path("any.c"))
    else:
        flags = ["-fPIC", *tools.include_flags(backend.include_dirs)]
    flags = [*tools.include_flags([hotcall.INCLUDE_DIR]), *flags, *cflags]
    return build_archive(hotcall.sources(half), flags, folder / f"libhotcall_{half}.a")


def copy_gate(folder: Path) -> Path:
    """Copies the gate, the shared library that a patched program links, into `folder`.

    An existing copy is replaced and not overwritten, because a running program may have it mapped.
    """
    target = folder / _GATE
    with replacing(target, private=False) as new:
        shutil.copy(native_file("callfold.hotcall", _GATE), new)
    return target


def install_runtime(prefix: Path, backend: Backend, enclave_cflags: Sequence[str] = ()) -> None:
    """Installs the libraries, their headers, `hotcall.edl` and pkg-config files under `prefix`."""
    headers, descriptions = prefix / "include/hotcall", prefix / "lib/pkgconfig"
    for folder in (headers, descriptions):
        folder.mkdir(parents=True, exist_ok=True)
    build_library("trusted", backend, descriptions.parent, enclave_cflags)
    build_library("untrusted", backend, descriptions.parent)
    copy_gate(descriptions.parent)
    for half, ldflags in (
        ("trusted", hotcall.ENCLAVE_LDFLAGS),
        ("untrusted", ("-pthread",)),
        ("gate", ("-Wl,-rpath,${pcfiledir}/..", "-lhotcall_untrusted", "-pthread")),
    ):
        text = _PKG_CONFIG.format(
            half=half, backend=backend.name, version=__version__, ldflags=" ".join(ldflags)
        )
        (descriptions / f"hotcall-{half}.pc").write_text(text, encoding="utf-8")
    for header in hotcall.INCLUDE_DIR.iterdir():
        shutil.copyfile(header, headers / header.name)
    # A Makefile takes the fragment as a sign that all the rest is there, so it is written last.
    install_build_packages(prefix, backend, enclave_cflags)
