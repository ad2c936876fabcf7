"""Checks callfold's own C files in the switch, which need Open vSwitch's headers."""

import subprocess
import tempfile
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import click

from callfold.errors import CallfoldError
from callfold.ovs import ROOM, build, enclave_build, source, upstream, variants
from callfold.ovs.derived import write_compile_commands
from callfold.ovs.options import report_progress
from callfold.toolchain import select_backend


def compile_flags(host_files: Iterable[Path] = ()) -> dict[Path, list[str]]:
    """Each file's flags. Configures Open vSwitch and builds the enclaves, but not the switch."""
    base = upstream.configured(source.locate(None), report_progress)
    enclave = enclave_build.build(base, select_backend(), report_progress)
    directory = build.patched(base)
    port = build.Compiled(base, directory, directory / "src", enclave)
    # Refactor's own files, where they lie, against the headers of the tree that they go into.
    tree = variants.refactored_tree(port)
    refactored = enclave_build.build(base, select_backend(), report_progress, tree / "enclave")

    def inside(built: enclave_build.Enclave) -> list[str]:
        return [*build.WARNINGS, *built.app_cflags, *enclave_build.cflags(base, built.directory)]

    def outside(built: enclave_build.Enclave, tree: Path) -> list[str]:
        return [*build.glue_flags(base, tree), *built.app_cflags]

    return {
        **dict.fromkeys(enclave_build.SOURCES, inside(enclave)),
        **dict.fromkeys(sorted(build.HOST.glob("*.c")), outside(enclave, port.tree)),
        **dict.fromkeys(sorted(variants.REFACTOR.glob("enclave/*.c")), inside(refactored)),
        **dict.fromkeys(
            [*sorted(variants.REFACTOR.glob("ofproto/*.c")), *host_files], outside(refactored, tree)
        ),
    }


def _passes(command: list[str]) -> bool:
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode:
        click.echo(result.stdout + result.stderr, err=True)
    return result.returncode == 0


@click.command()
@click.argument("host_files", nargs=-1, type=click.Path(True, resolve_path=True, path_type=Path))
@click.option(
    "--compile-commands",
    "directory",
    type=click.Path(file_okay=False, path_type=Path),
    help="Only write compile_commands.json, into this directory.",
)
def main(host_files: tuple[Path, ...], directory: Path | None) -> None:
    """Run the compiler's warnings and clang-tidy over the enclave, the glue and HOST_FILES."""
    try:
        flags = compile_flags(host_files)
        if directory:
            write_compile_commands(flags, directory)
            return
        with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(2) as pool:
            write_compile_commands(flags, Path(scratch))
            tidy = ["clang-tidy", "--quiet", f"-p={scratch}", f"--header-filter=/{ROOM.name}/"]
            commands = [["cc", *words, "-fsyntax-only", str(file)] for file, words in flags.items()]
            commands += [[*tidy, str(file)] for file in flags]
            results = list(pool.map(_passes, commands))
    except (CallfoldError, OSError) as error:
        raise click.ClickException(str(error)) from error
    if not all(results):
        raise SystemExit(1)


if __name__ == "__main__":
    main()
