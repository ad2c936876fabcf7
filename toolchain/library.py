"""The HotCall runtime as static libraries, for `callfold build` and for others' Makefiles."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from callfold import __version__, hotcall
from callfold.toolchain import tools
from callfold.toolchain.archives import build_archive
from callfold.toolchain.backend import Backend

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
    """Write "trusted", "untrusted" or "gate" to `folder/libhotcall_<half>.a`."""
    if half == "trusted":
        flags = backend.enclave_cflags(Path("any.c"))
    else:
        flags = ["-fPIC", *tools.include_flags(backend.include_dirs)]
    flags = [*tools.include_flags([hotcall.INCLUDE_DIR]), *flags, *cflags]
    return build_archive(hotcall.sources(half), flags, folder / f"libhotcall_{half}.a")


def install_runtime(prefix: Path, backend: Backend, enclave_cflags: Sequence[str] = ()) -> None:
    """Put the libraries, their headers, `hotcall.edl` and pkg-config's files under `prefix`."""
    headers, descriptions = prefix / "include/hotcall", prefix / "lib/pkgconfig"
    for folder in (headers, descriptions):
        folder.mkdir(parents=True, exist_ok=True)
    for half, cflags, ldflags in (
        ("trusted", enclave_cflags, hotcall.ENCLAVE_LDFLAGS),
        ("untrusted", (), ("-pthread",)),
        ("gate", (), ("-lhotcall_untrusted", "-pthread")),
    ):
        build_library(half, backend, descriptions.parent, cflags)
        text = _PKG_CONFIG.format(
            half=half, backend=backend.name, version=__version__, ldflags=" ".join(ldflags)
        )
        (descriptions / f"hotcall-{half}.pc").write_text(text, encoding="utf-8")
    for header in hotcall.INCLUDE_DIR.iterdir():
        shutil.copyfile(header, headers / header.name)
