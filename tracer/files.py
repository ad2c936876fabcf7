"""Keeps hold of a traced process's binaries, which may be deleted or rebuilt while it runs."""

import os
import shutil
from contextlib import suppress
from pathlib import Path

from callfold.errors import CallfoldError
from callfold.tracer.process_maps import loaded_modules


class Files:
    def __init__(self, spare: Path) -> None:
        self._spare = spare
        self._held: dict[str, int] = {}

    def hold(self, pid: int) -> None:
        with suppress(CallfoldError):
            for module in loaded_modules(pid):
                if module.path not in self._held:
                    with suppress(OSError):
                        self._held[module.path] = os.open(module.readable_path, os.O_RDONLY)

    def locate(self, path: str) -> str:
        """Where to read the file that the process knew as `path`."""
        descriptor = self._held.get(path)
        if descriptor is None:
            return path
        with suppress(OSError):
            if os.path.samestat(os.stat(path), os.fstat(descriptor)):
                return path
        copy = self._spare / str(descriptor) / os.path.basename(path)
        if not copy.exists():
            copy.parent.mkdir()
            shutil.copyfile(f"/proc/self/fd/{descriptor}", copy)
        return str(copy)

    def close(self) -> None:
        while self._held:
            os.close(self._held.popitem()[1])
