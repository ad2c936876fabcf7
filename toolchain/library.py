"""The HotCall runtime as two static libraries, for `callfold build` and for others' Makefiles."""

import functools
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

from callfold import __version__, hotcall
from callfold.toolchain import tools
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
    """Write the "trusted" or the "untrusted" half to `folder/libhotcall_<half>.a`."""
    if half == "trusted":
        flags = backend.enclave_cflags(Path("any.c"))
    else:
        flags = ["-fPIC", *tools.include_flags(backend.include_dirs)]
    library = folder / f"libhotcall_{half}.a"
    library.write_bytes(_compile(half, (*flags, *cflags), tuple(tools.compiler([]))))
    return library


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


@functools.cache
def _compile(half: str, flags: tuple[str, ...], compiler: tuple[str, ...]) -> bytes:
    """`compiler` is there only to be part of the cache's key."""
    flags = (*tools.include_flags([hotcall.INCLUDE_DIR]), *flags)
    with tempfile.TemporaryDirectory(prefix="callfold-") as name:
        objects = tools.compile_all(hotcall.sources(half), lambda _: flags, Path(name))
        return tools.archive(objects, Path(name, "library.a")).read_bytes()
