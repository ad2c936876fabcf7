"""Where callfold keeps its own files, and how it reads and writes the user's."""

import codecs
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from callfold.errors import CallfoldError


def cache_dir() -> Path:
    """The folder for builds that outlive one command."""
    if chosen := os.environ.get("CALLFOLD_CACHE"):
        return Path(chosen).absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "callfold"


def native_file(module_file: str, name: str) -> Path:
    """A program or library that setup.py compiles next to a module."""
    path = Path(module_file).with_name(name)
    if not path.exists():
        raise CallfoldError(f"{path} is not built: run `make setup`, or install callfold again")
    return path


def read_text(path: Path) -> str:
    """Read a file as people save it: any line ending, a byte-order mark, or Latin-1."""
    try:
        data = path.read_bytes()
    except OSError as error:
        raise CallfoldError(f"cannot read {path}: {error.strerror}") from error
    wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = data.decode("utf-16" if wide else "utf-8-sig")
    except UnicodeDecodeError:
        text = data.removeprefix(codecs.BOM_UTF8).decode("latin-1")
    return text.replace("\r\n", "\n").replace("\r", "\n")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a private file that takes the place of `path` if the block succeeds."""
    if path.exists() and not path.is_file():
        raise CallfoldError(f"cannot write {path}: it is not a regular file")
    try:
        descriptor, name = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
        os.close(descriptor)
        try:
            yield Path(name)
            os.replace(name, path)
        finally:
            Path(name).unlink(missing_ok=True)
    except OSError as error:
        raise CallfoldError(f"cannot write {path}: {error.strerror}") from error
