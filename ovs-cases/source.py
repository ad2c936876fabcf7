"""Open vSwitch's source: finding it, naming it by content, copying it and patching the copy."""

import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

from callfold.errors import CallfoldError
from callfold.ovs import ROOM
from callfold.ovs.stage import digest, run

DEBIAN_SOURCE = Path("/usr/src/openvswitch/openvswitch.tar.gz")
PATCHES = sorted((ROOM / "patches").glob("*.patch"))

_LANDMARKS = ("configure.ac", "lib/classifier.c", "ofproto/ofproto.c", "vswitchd/ovs-vswitchd.c")
_PATCHED_FOLDERS = ("ofproto", "vswitchd")
_PATCH = ("patch", "-p1", "--batch", "--forward", "--no-backup-if-mismatch", "--input")


def locate(tree: Path | None) -> Path:
    """Check the user's tree and return it, or return Debian's archive if there is none."""
    if tree is None:
        if not DEBIAN_SOURCE.is_file():
            raise CallfoldError(
                "no Open vSwitch source: install Debian's openvswitch-source, "
                "or name a 3.1 source tree with --source"
            )
        return DEBIAN_SOURCE
    for landmark in _LANDMARKS:
        if not (tree / landmark).is_file():
            raise CallfoldError(f"{tree} is not an Open vSwitch source tree: it has no {landmark}")
    if (tree / "config.status").exists():
        raise CallfoldError(
            f"{tree} has been configured in place: run `make distclean` there, or use a clean copy"
        )
    return tree.resolve()


def fingerprint(origin: Path) -> str:
    """A hash of the contents of an archive or a tree."""
    try:
        return digest([origin] if origin.is_file() else _names_and_files(origin))
    except OSError as error:
        raise CallfoldError(f"cannot read {error.filename}: {error.strerror}") from error


def _names_and_files(tree: Path) -> Iterator[str | Path]:
    for path in sorted(tree.rglob("*")):
        name = path.relative_to(tree)
        if ".git" not in name.parts and path.is_file():
            yield str(name)
            yield path


def unpack(origin: Path, target: Path, log: Path) -> None:
    """Make `target` a writable copy of an archive or a tree.

    Modification times are kept, or make would try to run automake again.
    """
    if origin.is_file():
        target.mkdir()
        command = ["tar", "-xf", str(origin), "--strip-components=1", "--no-same-owner"]
        run("unpacking Open vSwitch", command, target, log)
    else:
        ignore = shutil.ignore_patterns(".git")
        shutil.copytree(origin, target, ignore=ignore, ignore_dangling_symlinks=True)
    run("copying Open vSwitch", ["chmod", "-R", "u+w", "."], target, log)


def patched_copy(tree: Path, target: Path) -> None:
    """Copy the folders that the series changes from `tree` to `target`, and apply it there."""
    if shutil.which(_PATCH[0]) is None:
        raise CallfoldError("building the SGX switch needs `patch`, which is not installed")
    for folder in _PATCHED_FOLDERS:
        (target / folder).mkdir(parents=True)
        for path in (tree / folder).iterdir():
            if path.is_file():
                shutil.copyfile(path, target / folder / path.name)
    for patch in PATCHES:
        apply(patch, target)


def apply(patch: Path, tree: Path) -> None:
    """Apply a diff in a tree of callfold's own."""
    if subprocess.run([*_PATCH, patch], cwd=tree, capture_output=True, check=False).returncode:
        raise CallfoldError(
            f"{patch.name} does not apply to this source: it is for Open vSwitch 3.1"
        )


def check_patches(tree: Path) -> None:
    """Fail now, before anything is copied or configured, if the series does not fit `tree`."""
    with tempfile.TemporaryDirectory() as scratch:
        patched_copy(tree, Path(scratch))
