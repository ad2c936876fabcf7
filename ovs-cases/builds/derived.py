"""Exports the SGX switch's source as one tree, and builds the variants that patch that tree.

`port` is always the Slow variant: the plain port of Open vSwitch to SGX.
"""

import json
import os
import shutil
import subprocess
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from callfold.ovs.builds import enclave_build, ovs_source, switch_build, upstream
from callfold.ovs.builds.cached_step import cached_step, digest
from callfold.ovs.builds.switch_build import CompiledSwitch
from callfold.paths import file_digest, write_file
from callfold.toolchain import select_backend


def copy_tree(port: CompiledSwitch, tree: Path) -> None:
    """Fills `tree` with ofproto/, vswitchd/ and enclave/."""
    shutil.copytree(port.tree, tree, dirs_exist_ok=True)
    # copyfile drops the files' modes, which may be read-only in an installed package.
    shutil.copytree(enclave_build.FOLDER, tree / "enclave", copy_function=shutil.copyfile)


def compile_flags(compiled: CompiledSwitch, folder: Path) -> dict[Path, list[str]]:
    """Returns the flags of each C file of a switch, and of its enclave's source in `folder`."""
    base, tree, enclave = compiled.upstream, compiled.tree, compiled.enclave
    assert enclave
    enclave_cflags = enclave_build.cflags(base, enclave.directory, folder)
    # The enclave was compiled from a copy, for which `folder` stands in.
    app_cflags = [f"-I{folder}" if f == f"-I{enclave.source}" else f for f in enclave.app_cflags]
    enclave_flags = [f"-I{folder}", *app_cflags, *enclave_cflags]
    glue = [*switch_build.glue_flags(base, tree), *app_cflags]
    host_files = [*tree.glob("ofproto/*.c"), *tree.glob("vswitchd/*.c")]
    return {
        **dict.fromkeys(sorted(host_files), switch_build.ovs_flags(base, tree)),
        **dict.fromkeys(compiled.glue, glue),
        **dict.fromkeys(enclave_build.sources(base, folder), enclave_flags),
    }


def write_compile_commands(flags: Mapping[Path, list[str]], directory: Path) -> None:
    """Writes `directory`/compile_commands.json."""
    directory.mkdir(parents=True, exist_ok=True)
    _write_entries(flags, directory, str(directory.absolute()))


def describe_tree(compiled: CompiledSwitch, tree: Path) -> None:
    """Writes the compile_commands.json of `tree`, which is a copy of a switch's whole source.

    The tree's own files get relative paths, so that a copy of it does not lead back to this one.
    """

    def relative(word: str) -> str:
        option = "-I" if word.startswith("-I") else ""
        path = Path(word.removeprefix(option))
        return option + os.path.relpath(path, root) if path.is_relative_to(root) else word

    root = tree.resolve()
    flags = compile_flags(replace(compiled, tree=root), root / "enclave")
    moved = {Path(relative(str(file))): list(map(relative, words)) for file, words in flags.items()}
    _write_entries(moved, tree, ".")


def _write_entries(flags: Mapping[Path, list[str]], folder: Path, directory: str) -> None:
    entries = [
        {"directory": directory, "file": str(file), "arguments": ["cc", *words, "-c", str(file)]}
        for file, words in flags.items()
    ]
    write_file(folder / "compile_commands.json", json.dumps(entries, indent=1))


def export(port: CompiledSwitch) -> Path:
    """Returns a tree of the whole source and its compile_commands.json, for use as `--source`."""

    def fill(directory: Path) -> None:
        copy_tree(port, directory / "src")
        describe_tree(port, directory / "src")

    assert port.enclave
    key = digest([port.objects.name, port.enclave.directory.name])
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
    """Compiles what a tree in the cache has changed of the port, with all warnings on."""

    def fill(directory: Path) -> None:
        progress(f"compiling the {name} switch")
        for name_of_object in _still_good(port, tree):
            # The copied object is newer than its source, so make does not compile it again.
            shutil.copyfile(port.objects / name_of_object, directory / name_of_object)
        flags = [*upstream.warnings(base), *enclave.app_cflags]
        switch_build.compile_objects(CompiledSwitch(base, directory, tree, enclave), flags)

    base = port.upstream
    enclave = enclave_build.build(base, select_backend(), progress, tree / "enclave")
    objects = cached_step(name, digest([tree.parent.name, enclave.directory.name]), fill)
    return CompiledSwitch(base, objects, tree, enclave)


def _still_good(port: CompiledSwitch, tree: Path) -> list[str]:
    """Returns the port's objects that were compiled from no file which differs in `tree`.

    Files go by their names alone, since a new header may hide one of the library's."""
    before, after = (
        {(path.relative_to(root), file_digest(path)) for path in root.glob("*/*")}
        for root in (port.tree, tree)
    )
    changed = {path.name for path, _ in before ^ after if path.parts[0] != "enclave"}
    sources = sorted(set(port.tree.rglob("*.c")) - set(port.glue))
    command = ["cc", "-MM", *switch_build.ovs_flags(port.upstream, port.tree), *map(str, sources)]
    listed = subprocess.run(command, capture_output=True, text=True, check=False).stdout
    rules = (line.partition(":") for line in listed.replace("\\\n", " ").splitlines())
    return [
        target
        for target, _, files in rules
        if changed.isdisjoint(map(os.path.basename, files.split()))
    ]


def _files(folder: Path) -> list[Path]:
    return sorted(path for path in folder.rglob("*") if path.is_file())
