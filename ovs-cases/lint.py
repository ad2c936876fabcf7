"""Checks callfold's own C files in the switch, which need Open vSwitch's headers."""

import subprocess
import tempfile
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import click

from callfold.errors import CallfoldError
from callfold.ovs import ROOT
from callfold.ovs.builds import enclave_build, ovs_source, switch_build, switch_variants, upstream
from callfold.ovs.builds.derived import write_compile_commands
from callfold.ovs.commands.switch_options import report_progress
from callfold.toolchain import select_backend


def compile_flags(host_files: Iterable[Path] = ()) -> dict[Path, list[str]]:
    """Returns each C file's flags.

    This builds the enclaves for their headers, but not the switch.
    """
    base = upstream.configured(ovs_source.locate(None), report_progress)
    enclave = enclave_build.build(base, select_backend(), report_progress)
    directory = switch_build.patched(base)
    port = switch_build.CompiledSwitch(base, directory, directory / "src", enclave)
    # Refactor's own files are checked in place, against the headers of the tree that the build
    # copies them into.
    tree = switch_variants.refactored_tree(port)
    refactored = enclave_build.build(base, select_backend(), report_progress, tree / "enclave")

    def enclave_flags(built: enclave_build.SwitchEnclave) -> list[str]:
        return [
            *switch_build.WARNINGS,
            *built.app_cflags,
            *enclave_build.cflags(base, built.directory),
        ]

    def host_flags(built: enclave_build.SwitchEnclave, tree: Path) -> list[str]:
        return [*switch_build.glue_flags(base, tree), *built.app_cflags]

    return {
        **dict.fromkeys(enclave_build.SOURCES, enclave_flags(enclave)),
        **dict.fromkeys(sorted(switch_build.HOST.glob("*.c")), host_flags(enclave, port.tree)),
        **dict.fromkeys(
            sorted(switch_variants.REFACTOR.glob("enclave/*.c")), enclave_flags(refactored)
        ),
        **dict.fromkeys(
            [*sorted(switch_variants.REFACTOR.glob("ofproto/*.c")), *host_files],
            host_flags(refactored, tree),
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
            tidy = ["clang-tidy", "--quiet", f"-p={scratch}", f"--header-filter=/{ROOT.name}/"]
            commands = [["cc", *words, "-fsyntax-only", str(file)] for file, words in flags.items()]
            commands += [[*tidy, str(file)] for file in flags]
            results = list(pool.map(_passes, commands))
    except (CallfoldError, OSError) as error:
        raise click.ClickException(str(error)) from error
    if not all(results):
        raise SystemExit(1)


if __name__ == "__main__":
    main()
