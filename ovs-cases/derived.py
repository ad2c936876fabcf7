"""The SGX switch's source as one tree, and switches that are that tree with a diff applied."""

import filecmp
import json
import shutil
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from callfold.ovs import build, enclave_build, source, upstream
from callfold.ovs.build import Compiled
from callfold.ovs.stage import digest, stage
from callfold.toolchain import select_backend


def copy_tree(port: Compiled, tree: Path) -> None:
    """Fill `tree` with ofproto/, vswitchd/ and enclave/."""
    shutil.copytree(port.tree, tree)
    # An installed package's files may be read-only.
    shutil.copytree(enclave_build.FOLDER, tree / "enclave", copy_function=shutil.copyfile)


def compile_flags(compiled: Compiled, folder: Path) -> dict[Path, list[str]]:
    """The flags of each file of a switch, and of its enclave in `folder`."""
    base, tree, enclave = compiled.upstream, compiled.tree, compiled.enclave
    assert enclave
    own = enclave_build.cflags(base, enclave.directory, folder)
    inside = [f"-I{folder}", *enclave.app_cflags, *own]
    glue = [*build.glue_flags(base, tree), *enclave.app_cflags]
    outside = [*tree.glob("ofproto/*.c"), *tree.glob("vswitchd/*.c")]
    return {
        **dict.fromkeys(sorted(outside), build.ovs_flags(base, tree)),
        **dict.fromkeys(compiled.glue, glue),
        **dict.fromkeys(enclave_build.sources(base, folder), inside),
    }


def write_compile_commands(flags: Mapping[Path, list[str]], directory: Path) -> None:
    """Write `directory`/compile_commands.json."""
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


def export(port: Compiled) -> Path:
    """The whole source with its compile_commands.json, as `suggest` and `patch` want it."""

    def fill(directory: Path) -> None:
        tree = directory / "src"
        copy_tree(port, tree)
        copy = Compiled(port.upstream, port.objects, tree, port.enclave)
        write_compile_commands(compile_flags(copy, tree / "enclave"), tree)

    assert port.enclave
    key = digest([port.objects.name, port.enclave.directory.name, *_files(enclave_build.FOLDER)])
    return stage("source", key, fill) / "src"


def changed_tree(port: Compiled, name: str, diff: Path, added: Sequence[Path] = ()) -> Path:
    """The whole source with `diff` applied, and with the files of the folders `added`."""

    def fill(directory: Path) -> None:
        copy_tree(port, directory / "src")
        for folder in added:
            for file in _files(folder):
                shutil.copyfile(file, directory / "src" / folder.name / file.name)
        source.apply(diff, directory / "src")

    inputs = [file for folder in (enclave_build.FOLDER, *added) for file in _files(folder)]
    return stage(f"{name}-source", digest([port.objects.name, diff, *inputs]), fill) / "src"


def compile_tree(
    port: Compiled, name: str, tree: Path, progress: Callable[[str], None]
) -> Compiled:
    """Compile the files in which a `changed_tree` differs from the port, with all warnings on."""

    def is_same(file: Path) -> bool:
        return filecmp.cmp(file, tree / file.relative_to(port.tree), shallow=False)

    def fill(directory: Path) -> None:
        progress(f"compiling the {name} switch")
        if all(map(is_same, port.tree.rglob("*.h"))):
            for file in filter(is_same, set(port.tree.rglob("*.c")) - set(port.glue)):
                # A copy is newer than its source, so make leaves it.
                shutil.copyfile(port.objects / f"{file.stem}.o", directory / f"{file.stem}.o")
        flags = [*upstream.warnings(base), *enclave.app_cflags]
        build.compile_objects(Compiled(base, directory, tree, enclave), flags)

    base = port.upstream
    enclave = enclave_build.build(base, select_backend(), progress, tree / "enclave")
    objects = stage(name, digest([tree.parent.name, enclave.directory.name]), fill)
    return Compiled(base, objects, tree, enclave)


def _files(folder: Path) -> list[Path]:
    return sorted(path for path in folder.rglob("*") if path.is_file())
