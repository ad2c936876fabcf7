"""Where callfold keeps its own files, and how it reads and writes the user's."""

import codecs
import hashlib
import os
import shutil
import stat
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from callfold.errors import CallfoldError

_LARGEST_DIGESTED = 16 << 30
_SQLITE_HEADER = b"SQLite format 3\0"
_SQLITE_SIDE_FILES = ("-wal", "-shm", "-journal")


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


def read_text(path: Path, most_bytes: int = 256 << 20) -> str:
    """Read a file as people save it: any line ending, a byte-order mark, or Latin-1."""
    try:
        with path.open("rb") as file:
            data = bytearray()
            while len(data) <= most_bytes and (chunk := file.read(1 << 20)):
                data += chunk
    except OSError as error:
        raise CallfoldError(f"cannot read {path}: {error.strerror}") from error
    if len(data) > most_bytes:
        raise CallfoldError(f"cannot read {path}: it is larger than {most_bytes >> 20} MiB")
    wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = data.decode("utf-16" if wide else "utf-8-sig")
    except UnicodeDecodeError:
        text = data.removeprefix(codecs.BOM_UTF8).decode("latin-1")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def file_digest(path: Path) -> str:
    """Its SHA-256, or "". A trace may name anything: a device, or a file in /proc that waits."""
    digest = hashlib.sha256()
    with suppress(OSError):
        if path.is_file() and 0 < path.stat().st_size <= _LARGEST_DIGESTED:
            with path.open("rb") as file:
                while chunk := file.read(1 << 20):
                    digest.update(chunk)
            return digest.hexdigest()
    return ""


def check_input(path: Path) -> None:
    """Refuse all but a regular file that can be read. A device may have no end."""
    try:
        if not stat.S_ISREG(path.stat().st_mode):
            raise CallfoldError(f"cannot read {path}: it is not a regular file")
        path.open("rb").close()
    except OSError as error:
        raise CallfoldError(f"cannot read {path}: {error.strerror}") from error


def is_database(path: Path) -> bool:
    """Whether it is an SQLite file, as a trace is."""
    with suppress(OSError):
        if path.is_file():  # opening a pipe would wait
            with path.open("rb") as file:
                return file.read(len(_SQLITE_HEADER)) == _SQLITE_HEADER
    return False


def check_output(path: Path, *, over_trace: bool = False) -> None:
    """Refuse what `replacing` would. A command asks before its work, so that none is lost."""
    if not path.parent.is_dir():
        raise CallfoldError(f"cannot write {path}: there is no folder {path.parent}")
    if path.exists() and not path.is_file():
        raise CallfoldError(f"cannot write {path}: it is not a regular file")
    if not over_trace and is_database(path):
        raise CallfoldError(f"{path} is a trace or another database: choose another name")


@contextmanager
def replacing(path: Path, *, private: bool = True, over_trace: bool = False) -> Iterator[Path]:
    """Yield the name for a new file, which takes the place of `path` if the block succeeds.

    Only its owner can read a `private` one; any other keeps the mode of the file that it replaces.
    """
    check_output(path, over_trace=over_trace)
    real = Path(os.path.realpath(path))  # a link stays a link
    try:
        with tempfile.TemporaryDirectory(dir=real.parent, prefix=".callfold-") as folder:
            new = Path(folder, real.name)
            yield new
            if private:
                new.chmod(0o600)
            elif real.exists():
                shutil.copymode(real, new)
            (move_database if is_database(new) else os.replace)(new, real)
    except OSError as error:
        raise CallfoldError(f"cannot write {path}: {error.strerror}") from error


def write_file(path: Path, data: str | bytes, *, private: bool = False) -> None:
    """All of it or nothing. Text is written as UTF-8, and a file name in it as it is on disk."""
    with replacing(path, private=private) as new:
        new.write_bytes(data.encode(errors="surrogateescape") if isinstance(data, str) else data)


def move_database(source: Path, target: Path) -> None:
    """With its log. SQLite would play a log that the old `target` left into the new one."""
    for suffix in _SQLITE_SIDE_FILES:
        Path(f"{target}{suffix}").unlink(missing_ok=True)
        with suppress(FileNotFoundError):
            os.replace(f"{source}{suffix}", f"{target}{suffix}")
    os.replace(source, target)


def remove_database(path: Path) -> None:
    for suffix in ("", *_SQLITE_SIDE_FILES):
        Path(f"{path}{suffix}").unlink(missing_ok=True)
