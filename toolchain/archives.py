"""Builds static libraries of callfold's own C, and keeps them in the cache.

A cache entry is named after a hash of the compiler and its arguments. Its first line is JSON that
lists every file that the compiler read, with a hash of each; the archive follows. The entry is used
only while all of those hashes match. Otherwise it is rebuilt under the same name, so old versions
do not pile up.
"""

import functools
import hashlib
import json
import os
import shutil
import tempfile
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from callfold.errors import CallfoldError
from callfold.paths import cache_dir, replacing
from callfold.toolchain import tools

_SEARCH_PATHS = ("CPATH", "C_INCLUDE_PATH", "COMPILER_PATH", "GCC_EXEC_PREFIX")


def build_archive(sources: Sequence[Path], flags: Sequence[str], target: Path) -> Path:
    """Writes the archive of `sources` to `target`, from the cache if possible.

    A cache that is damaged or cannot be written only makes this slower.
    """
    entry = cache_dir() / "archives" / _key(sources, flags)
    archive = _load(entry)
    if archive is None:
        with tempfile.TemporaryDirectory(prefix="callfold-") as name:
            folder = Path(name)
            objects = tools.compile_all(sources, lambda _: [*flags, "-MD"], folder)
            archive = tools.archive(objects, folder / "library.a").read_bytes()
            with suppress(OSError, CallfoldError):
                inputs = {file for each in objects for file in tools.files_read(each)}
                _save(entry, archive, inputs)
    target.write_bytes(archive)
    return target


def _key(sources: Sequence[Path], flags: Sequence[str]) -> str:
    compiler = tools.compiler([])
    # Every word that names a program is checked, since the compiler need not be first: `ccache
    # gcc`.
    programs = [os.stat(path) for path in map(shutil.which, compiler) if path]
    parts = (
        [*compiler, *tools.COMMON_CFLAGS, *flags, *map(str, sources)],
        [(program.st_size, program.st_mtime_ns) for program in programs],
        _version(tuple(compiler)),
        [os.environ.get(variable) for variable in _SEARCH_PATHS],
    )
    return _hash(repr(parts).encode())[:32]


@functools.cache
def _version(compiler: tuple[str, ...]) -> str:
    """Returns the compiler's version, which reveals a new compiler behind an unchanged wrapper."""
    return tools.run([*compiler, "--version"], "asking for the compiler's version", quiet=True)


def _load(entry: Path) -> bytes | None:
    try:
        header, _, archive = entry.read_bytes().partition(b"\n")
        listed = json.loads(header)
        return archive if listed == _describe(archive, listed["inputs"]) else None
    except (OSError, ValueError, TypeError, KeyError):
        return None


def _save(entry: Path, archive: bytes, inputs: Iterable[str]) -> None:
    entry.parent.mkdir(parents=True, exist_ok=True)
    with replacing(entry) as new:
        new.write_bytes(json.dumps(_describe(archive, inputs)).encode() + b"\n" + archive)


def _describe(archive: bytes, inputs: Iterable[str]) -> dict[str, object]:
    hashes = {file: _hash(Path(file).read_bytes()) for file in inputs}
    return {"archive": _hash(archive), "inputs": hashes}


def _hash(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
