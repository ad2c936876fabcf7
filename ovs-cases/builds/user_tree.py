"""The user's own copy of the switch's source: writes it out, and builds what became of it.

The user's files are never compiled in place. Each build takes a snapshot of them into the cache, so
that a running switch keeps its source while the user edits.
"""

import os
import re
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from callfold.errors import CallfoldError
from callfold.ovs import EDL
from callfold.ovs.builds import derived, ovs_source
from callfold.ovs.builds.cached_step import BuildError, cached_step, digest, steps_folder
from callfold.ovs.builds.switch_build import CompiledSwitch
from callfold.paths import check_input

FOLDERS = ("ofproto", "vswitchd", "enclave")

_SCHEMA = "vswitchd/vswitch.ovsschema"
_SHARED_HEADERS = ("ofproto/flowtable_types.h", "enclave/flowtable_types.h")
_FIRST_COMMIT = "Import Open vSwitch with its flow tables in an enclave"
_GIT_SETTINGS = (
    *("user.name=callfold", "user.email=callfold@localhost"),
    *(
        "commit.gpgSign=false",
        "tag.gpgSign=false",
        "core.autocrlf=false",
        f"core.hooksPath={os.devnull}",
    ),
)
_PROBLEM = re.compile(r"\berror\b|undefined reference|multiple definition")
_MOST_LINES = 20


def is_tree(folder: Path) -> bool:
    return all((folder / name).is_dir() for name in FOLDERS) and (
        (folder / "enclave" / EDL.name).is_file()
    )


def check_tree(folder: Path) -> None:
    if not is_tree(folder):
        raise CallfoldError(
            f"{folder} is not the switch's source tree: `callfold ovs source DIR` writes one"
        )


def check_new_tree(folder: Path) -> None:
    """Raises unless `write_out` can fill the folder."""
    if os.path.lexists(folder) and not (folder.is_dir() and not any(folder.iterdir())):
        raise CallfoldError(f"{folder} exists and is not an empty folder: choose another name")
    if shutil.which("git") is None:
        raise CallfoldError("writing the source out needs `git`, which is not installed")


def write_out(port: CompiledSwitch, folder: Path) -> None:
    """Makes `folder` a git repository whose one commit is the port's source."""
    check_new_tree(folder)
    derived.copy_tree(port, folder)
    settings = [word for setting in _GIT_SETTINGS for word in ("-c", setting)]
    commit = ["commit", "-m", _FIRST_COMMIT]
    for arguments in (["init"], ["add", "--force", "."], commit, ["tag", "plain"]):
        done = _git(folder, *settings, *arguments)
        if done.returncode:
            raise CallfoldError(f"git {arguments[0]} failed in {folder}: {done.stderr.strip()}")
    # The compile commands name headers on this machine, so they belong in no commit.
    ignored = folder / ".git" / "info" / "exclude"
    ignored.parent.mkdir(exist_ok=True)
    ignored.write_text("/compile_commands.json\n")
    derived.describe_tree(port, folder)


def has_git_identity(folder: Path) -> bool:
    """Returns whether git knows who the user is, without which `git am` fails."""
    return not _git(folder, "var", "GIT_COMMITTER_IDENT").returncode


def is_unchanged(port: CompiledSwitch, folder: Path) -> bool:
    """Returns whether `folder` is a tree that has exactly the port's source."""
    return is_tree(folder) and _fingerprint(folder) == _fingerprint(derived.export(port))


def snapshot(port: CompiledSwitch, tree: Path | None, patch: Path | None) -> Path:
    """Returns a copy in the cache of `tree`, or else of the port's source, with `patch` applied."""

    def fill(directory: Path) -> None:
        copy = directory / "src"
        for name in _names(origin):
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(origin / name, copy / name)
        if _fingerprint(copy) != contents:
            raise CallfoldError(f"{origin} changed while it was being copied: try again")
        if patch:
            _apply(patch, copy, str(tree or "the switch's source"))
            if _fingerprint(copy) == contents:
                raise CallfoldError(f"{patch} changes nothing in {', '.join(FOLDERS)}")
        _check_buildable(port, copy)

    origin = tree or derived.export(port)
    check_tree(origin)
    if patch:
        check_input(patch)
    contents = _fingerprint(origin)
    key = digest([port.objects.name, contents, str(bool(patch)), patch or ""])
    return cached_step("patched-source", key, fill) / "src"


@contextmanager
def explaining_errors(tree: Path | None, patch: Path | None) -> Iterator[None]:
    """Surrounds the build of a `snapshot`, so that an error names the user's files."""
    try:
        yield
    except CallfoldError as error:
        text = error.output if isinstance(error, BuildError) else str(error)
        step = rf"{re.escape(str(steps_folder()))}/[^/\s]+/(?:src/)?"
        prefix = f"{tree}/" if tree and not patch else ""
        text = re.sub(rf"{step}(?=(?:{'|'.join(FOLDERS)})/)", lambda _: prefix, text)
        lines = re.sub(step, "", text).splitlines()
        # make prints each command, and they are long.
        lines = [line for line in lines if not re.match(r"make\b|\S*cc .* -o ", line)]
        first = next((n for n, line in enumerate(lines) if _PROBLEM.search(line)), 0)
        shown = lines[max(first - 1, 0) :][:_MOST_LINES]
        what = f"the switch with {patch}" if patch else tree
        raise CallfoldError("\n".join([f"{what} does not build:", *shown])) from error


def _apply(patch: Path, copy: Path, target: str) -> None:
    if complaints := ovs_source.try_patch(patch.absolute(), copy, "--fuzz=0"):
        lines = [f"{patch} does not apply to {target}:", *complaints[:_MOST_LINES]]
        if any(line.startswith("No file to patch") for line in complaints):
            lines.append(f"Only the files in {', '.join(FOLDERS)} can be changed.")
        raise CallfoldError("\n".join(lines))


def _check_buildable(port: CompiledSwitch, copy: Path) -> None:
    """Raises for the changes that would compile, but give another switch than the user expects."""

    def differ(one: Path, other: Path) -> bool:
        return not (one.is_file() and other.is_file() and one.read_bytes() == other.read_bytes())

    if differ(copy / _SCHEMA, port.tree / _SCHEMA):
        raise CallfoldError(f"{_SCHEMA} cannot be changed: Open vSwitch's library is built from it")
    if differ(*(copy / name for name in _SHARED_HEADERS)):
        raise CallfoldError(f"{' and '.join(_SHARED_HEADERS)} must be equal: change both")


def _names(tree: Path) -> list[Path]:
    """Returns the files that a build may read. Hidden ones are an editor's or a tool's."""
    found = (path for name in FOLDERS for path in (tree / name).rglob("*") if path.is_file())
    names = (path.relative_to(tree) for path in found)
    return sorted(name for name in names if not any(part[0] == "." for part in name.parts))


def _fingerprint(tree: Path) -> str:
    return digest(part for name in _names(tree) for part in (str(name), tree / name))


def _git(folder: Path, *arguments: str) -> subprocess.CompletedProcess[str]:
    # Inside a git hook, these variables would lead to the hook's own repository.
    elsewhere = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY")
    environment = {name: value for name, value in os.environ.items() if name not in elsewhere}
    return subprocess.run(
        ["git", *arguments],
        cwd=folder,
        env=environment,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
        check=False,
    )
