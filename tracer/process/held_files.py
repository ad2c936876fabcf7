"""Keeps hold of a traced process's binaries, which may be deleted or rebuilt while it runs."""

import os
import shutil
from contextlib import suppress
from pathlib import Path

from callfold.errors import CallfoldError
from callfold.tracer.process.maps import loaded_modules


class HeldFiles:
    """Holds a descriptor for each file that a process has loaded."""

    def __init__(self, copies_folder: Path) -> None:
        self._copies_folder = copies_folder
        self._held: dict[str, int] = {}

    def hold(self, pid: int) -> None:
        with suppress(CallfoldError):
            for module in loaded_modules(pid):
                if module.path not in self._held:
                    with suppress(OSError):
                        self._held[module.path] = os.open(module.readable_path, os.O_RDONLY)

    @property
    def paths(self) -> list[str]:
        return list(self._held)

    def locate(self, path: str) -> str:
        """Returns a path from which to read the file that the process knew as `path`. If that file
        has since been deleted or replaced, this is a copy in `copies_folder`."""
        descriptor = self._held.get(path)
        if descriptor is None:
            return path
        with suppress(OSError):
            if os.path.samestat(os.stat(path), os.fstat(descriptor)):
                return path
        copy = self._copies_folder / str(descriptor) / os.path.basename(path)
        if not copy.exists():
            copy.parent.mkdir()
            shutil.copyfile(f"/proc/self/fd/{descriptor}", copy)
        return str(copy)

    def close(self) -> None:
        while self._held:
            os.close(self._held.popitem()[1])
