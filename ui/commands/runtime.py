"""`callfold runtime` adds the HotCall runtime to a project that has its own build."""

from pathlib import Path

import click

from callfold.edl import read_edl
from callfold.hotcall.codegen.glue import generate_glue
from callfold.paths import write_file
from callfold.toolchain import install_runtime, select_backend
from callfold.toolchain.build_packages import FRAGMENT
from callfold.ui.options.common import (
    PATH,
    edl_search_path,
    exclude_option,
    include_option,
    note,
    split_words,
)


@click.group()
def runtime() -> None:
    """Add the HotCall runtime to a project that has its own build."""


@runtime.command(epilog="Example: SGX_SDK=/opt/intel/sgxsdk callfold runtime install hotcall")
@click.argument("prefix", type=PATH)
@click.option(
    "--enclave-cflags",
    default="",
    callback=split_words,
    help="For the trusted half, such as the enclave's mitigation flags.",
)
def install(prefix: Path, enclave_cflags: list[str]) -> None:
    """Build the two libraries into PREFIX, with files for make, CMake and pkg-config.

    They are for Intel's SDK, in either mode, if SGX_SDK is set, or else for the embedded simulator.
    """
    backend = select_backend()
    install_runtime(prefix, backend, enclave_cflags)
    note(f"installed for: {backend.name}")
    note(f"a Makefile links it by including {prefix / FRAGMENT}; docs/runtime.md has other builds")


@runtime.command(epilog="Example: callfold runtime glue Enclave/Enclave.edl --untrusted-dir App")
@click.argument("edl", type=PATH)
@include_option
@exclude_option
@click.option("--trusted-dir", type=PATH, default=".", metavar="DIR", help="For the enclave's two.")
@click.option("--untrusted-dir", type=PATH, default=".", metavar="DIR", help="For the program's.")
@click.option("--update", is_flag=True, help="Leave a file its date if it would not change.")
def glue(
    edl: Path,
    include_dirs: tuple[Path, ...],
    excluded: tuple[str, ...],
    trusted_dir: Path,
    untrusted_dir: Path,
    update: bool,
) -> None:
    """Generate NAME_hotcall_t.c, NAME_hotcall_t.h and NAME_hotcall_u.h from NAME.edl.

    Run it whenever sgx_edger8r runs, and compile the C file into the enclave.
    """
    for name, text in generate_glue(read_edl(edl, edl_search_path(include_dirs)), excluded).items():
        folder = trusted_dir if name.endswith(("_t.c", "_t.h")) else untrusted_dir
        folder.mkdir(parents=True, exist_ok=True)
        path, data = folder / name, text.encode(errors="surrogateescape")
        if not (update and path.is_file() and path.read_bytes() == data):
            write_file(path, data)
