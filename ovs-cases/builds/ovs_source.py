"""Finds, hashes, copies and patches Open vSwitch's source."""

import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

from callfold.errors import CallfoldError
from callfold.ovs import EDL, ROOT
from callfold.ovs.builds.cached_step import digest, run

DEBIAN_SOURCE = Path("/usr/src/openvswitch/openvswitch.tar.gz")
PATCHES = sorted((ROOT / "patches").glob("*.patch"))

_LANDMARKS = ("configure.ac", "lib/classifier.c", "ofproto/ofproto.c", "vswitchd/ovs-vswitchd.c")
_PATCHED_FOLDERS = ("ofproto", "vswitchd")
_PATCH = ("patch", "-p1", "--batch", "--forward", "--no-backup-if-mismatch", "--reject-file=-")
# `patch` says this of the files and hunks that fit, and quotes what precedes a missing file's diff.
_UNEVENTFUL = re.compile(
    r"^(Hunk #\d+ succeeded.*|patching file .*(?=\npatching file |\n\Z)|\|(?!\+\+\+).*|-+)\n",
    re.MULTILINE,
)


def locate(tree: Path | None) -> Path:
    """Checks the user's tree and returns it, or returns Debian's archive if `tree` is None."""
    if tree is None:
        if not DEBIAN_SOURCE.is_file():
            raise CallfoldError(
                "no Open vSwitch source: install Debian's openvswitch-source, "
                "or name a 3.1 source tree with --source"
            )
        return DEBIAN_SOURCE
    if (tree / "enclave" / EDL.name).is_file():
        raise CallfoldError(f"{tree} has the enclave already: name it with --tree, not --source")
    for landmark in _LANDMARKS:
        if not (tree / landmark).is_file():
            raise CallfoldError(f"{tree} is not an Open vSwitch source tree: it has no {landmark}")
    if (tree / "config.status").exists():
        raise CallfoldError(
            f"{tree} has been configured in place: run `make distclean` there, or use a clean copy"
        )
    return tree.resolve()


def fingerprint(origin: Path) -> str:
    """Returns a hash of the contents of an archive or a tree."""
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
    """Makes `target` a writable copy of an archive or a tree.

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
    """Copies the folders that PATCHES change from `tree` to `target`, and patches the copy."""
    for folder in _PATCHED_FOLDERS:
        (target / folder).mkdir(parents=True)
        for path in (tree / folder).iterdir():
            if path.is_file():
                shutil.copyfile(path, target / folder / path.name)
    for patch in PATCHES:
        apply(patch, target)


def apply(patch: Path, tree: Path) -> None:
    """Applies a diff in place, so `tree` must be callfold's own copy and never the user's."""
    if try_patch(patch, tree):
        raise CallfoldError(
            f"{patch.name} does not apply to this source: it is for Open vSwitch 3.1"
        )


def try_patch(patch: Path, tree: Path, *options: str) -> list[str]:
    """Applies a diff like `apply`. Returns nothing if it fits, and else what `patch` said."""
    if shutil.which(_PATCH[0]) is None:
        raise CallfoldError("building the SGX switch needs `patch`, which is not installed")
    done = subprocess.run(
        [*_PATCH, *options, f"--input={patch}"],
        cwd=tree,
        env=os.environ | {"LC_ALL": "C"},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
        check=False,
    )
    if not done.returncode:
        return []
    return _UNEVENTFUL.sub("", done.stdout).splitlines() or [f"exit status {done.returncode}"]


def check_patches(tree: Path) -> None:
    """Raises if PATCHES do not apply to `tree`, before the slow steps of the build begin."""
    with tempfile.TemporaryDirectory() as scratch:
        patched_copy(tree, Path(scratch))
