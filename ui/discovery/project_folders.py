"""Looks around a project's folders, without straying into the rest of the machine."""

import os
import tempfile
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

from callfold.paths import cache_dir

_SHARED = ("/home", "/mnt", "/opt", "/srv", "/tmp", "/usr/local/src", "/usr/src", "/var/tmp")
_DEEPEST, _MOST_FOLDERS = 4, 5000


class DoubtError(Exception):
    """Something was found, and this is why it is not used."""


def may_be_project(folder: Path) -> bool:
    """Whether a folder may be one project's, unlike those that hold the files of many."""
    shared = (*_SHARED, os.path.expanduser("~"), tempfile.gettempdir())
    return not any(Path(each).resolve().is_relative_to(folder) for each in shared)


def files_below(root: Path) -> Iterator[Path]:
    """Yields the files in a project's folder and a few levels below it."""
    if not may_be_project(root):
        return
    for folder, folders, names in islice(os.walk(root), _MOST_FOLDERS):
        is_deepest = len(Path(folder).parts) - len(root.parts) == _DEEPEST
        folders[:] = [] if is_deepest else sorted(f for f in folders if not f.startswith("."))
        yield from (Path(folder, name) for name in sorted(names))


def check_not_newer(files: Iterable[Path], binary: Path) -> None:
    """Raises DoubtError if one of the files has changed since `binary` was built from them."""
    built = binary.stat().st_mtime_ns
    for path in files:
        if path.stat().st_mtime_ns > built:
            raise DoubtError(f"{shown(path)} is newer than {shown(binary)}")


def shown(path: Path) -> str:
    """Returns a path as the user would type it. Of a file in callfold's cache, that is its name."""
    if path.is_relative_to(cache_dir().resolve()):
        return path.name
    here = Path.cwd()
    return str(path.relative_to(here) if path.is_relative_to(here) else path)


def with_folders(path: Path, include_dirs: Iterable[Path]) -> str:
    """Describes what was found, with the -I options that it stands for."""
    options = " ".join(f"-I {shown(folder)}" for folder in include_dirs)
    return f"{shown(path)} (with {options})" if options else shown(path)
