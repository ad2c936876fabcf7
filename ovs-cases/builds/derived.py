"""Exports the SGX switch's source as one tree, and builds the variants that patch that tree.

`port` is always the Slow variant: the plain port of Open vSwitch to SGX.
"""

import filecmp
import json
import shutil
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from callfold.ovs.builds import enclave_build, ovs_source, switch_build, upstream
from callfold.ovs.builds.cached_step import cached_step, digest
from callfold.ovs.builds.switch_build import CompiledSwitch
from callfold.toolchain import select_backend


def copy_tree(port: CompiledSwitch, tree: Path) -> None:
    """Fills `tree` with ofproto/, vswitchd/ and enclave/."""
    shutil.copytree(port.tree, tree)
    # copyfile drops the files' modes, which may be read-only in an installed package.
    shutil.copytree(enclave_build.FOLDER, tree / "enclave", copy_function=shutil.copyfile)


def compile_flags(compiled: CompiledSwitch, folder: Path) -> dict[Path, list[str]]:
    """Returns the flags of each C file of a switch, and of its enclave's source in `folder`."""
    base, tree, enclave = compiled.upstream, compiled.tree, compiled.enclave
    assert enclave
    enclave_cflags = enclave_build.cflags(base, enclave.directory, folder)
    enclave_flags = [f"-I{folder}", *enclave.app_cflags, *enclave_cflags]
    glue = [*switch_build.glue_flags(base, tree), *enclave.app_cflags]
    host_files = [*tree.glob("ofproto/*.c"), *tree.glob("vswitchd/*.c")]
    return {
        **dict.fromkeys(sorted(host_files), switch_build.ovs_flags(base, tree)),
        **dict.fromkeys(compiled.glue, glue),
        **dict.fromkeys(enclave_build.sources(base, folder), enclave_flags),
    }


def write_compile_commands(flags: Mapping[Path, list[str]], directory: Path) -> None:
    """Writes `directory`/compile_commands.json."""
    directory.mkdir(parents=True, exist_ok=True)
    entries = [
        {
            "directory": str(directory.absolute()),
            "file": str(file),
            "arguments": ["cc", *words, "-c", str(file)],
        }
        for file, words in flags.items()
    ]
    (directory / "compile_commands.json").write_text(json.dumps(entries, indent=1))


def export(port: CompiledSwitch) -> Path:
    """Returns a tree of the whole source and its compile_commands.json, for use as `--source`."""

    def fill(directory: Path) -> None:
        tree = directory / "src"
        copy_tree(port, tree)
        copy = CompiledSwitch(port.upstream, port.objects, tree, port.enclave)
        write_compile_commands(compile_flags(copy, tree / "enclave"), tree)

    assert port.enclave
    key = digest([port.objects.name, port.enclave.directory.name, *_files(enclave_build.FOLDER)])
    return cached_step("source", key, fill) / "src"


def changed_tree(port: CompiledSwitch, name: str, diff: Path, added: Sequence[Path] = ()) -> Path:
    """Returns a copy of the whole source with `diff` applied.

    The files of each folder in `added` are first copied into the tree's folder of the same name.
    """

    def fill(directory: Path) -> None:
        copy_tree(port, directory / "src")
        for folder in added:
            for file in _files(folder):
                shutil.copyfile(file, directory / "src" / folder.name / file.name)
        ovs_source.apply(diff, directory / "src")

    inputs = [file for folder in (enclave_build.FOLDER, *added) for file in _files(folder)]
    return cached_step(f"{name}-source", digest([port.objects.name, diff, *inputs]), fill) / "src"


def compile_tree(
    port: CompiledSwitch, name: str, tree: Path, progress: Callable[[str], None]
) -> CompiledSwitch:
    """Compiles the files in which a `changed_tree` differs from the port, with all warnings on."""

    def is_same(file: Path) -> bool:
        return filecmp.cmp(file, tree / file.relative_to(port.tree), shallow=False)

    def fill(directory: Path) -> None:
        progress(f"compiling the {name} switch")
        if all(map(is_same, port.tree.rglob("*.h"))):
            for file in filter(is_same, set(port.tree.rglob("*.c")) - set(port.glue)):
                # The copied object is newer than its source, so make does not compile it again.
                shutil.copyfile(port.objects / f"{file.stem}.o", directory / f"{file.stem}.o")
        flags = [*upstream.warnings(base), *enclave.app_cflags]
        switch_build.compile_objects(CompiledSwitch(base, directory, tree, enclave), flags)

    base = port.upstream
    enclave = enclave_build.build(base, select_backend(), progress, tree / "enclave")
    objects = cached_step(name, digest([tree.parent.name, enclave.directory.name]), fill)
    return CompiledSwitch(base, objects, tree, enclave)


def _files(folder: Path) -> list[Path]:
    return sorted(path for path in folder.rglob("*") if path.is_file())
