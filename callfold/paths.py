"""Where callfold keeps its own files, and how it reads and writes the user's."""

import hashlib
import os
import re
import shutil
import stat
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import resources
from pathlib import Path

from callfold.errors import CallfoldError

_LARGEST_DIGESTED = 16 << 30
# UTF-16 text begins with a byte-order mark, or else with ASCII characters that alternate with NULs.
_UTF_16 = re.compile("\udcff\udcfe|\udcfe\udcff|\0?[^\0]\0[^\0]\0[^\0]")
_SQLITE_HEADER = b"SQLite format 3\0"
_SQLITE_SIDE_FILES = ("-wal", "-shm", "-journal")


def cache_dir() -> Path:
    """Returns the folder for builds that outlive one command."""
    if chosen := os.environ.get("CALLFOLD_CACHE"):
        return Path(chosen).absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "callfold"


def native_file(package: str, name: str) -> Path:
    """Returns the path of a program or library that setup.py compiles into a package."""
    path = Path(str(resources.files(package))) / name
    if not path.exists():
        raise CallfoldError(f"{path} is not built: run `make setup`, or install callfold again")
    return path


def read_text(path: Path, max_bytes: int = 256 << 20) -> str:
    """Reads UTF-8, with or without a byte-order mark, and with any line ending.

    A stray byte, such as an accent in a comment that was saved as Latin-1, is kept as a surrogate.
    """
    try:
        with path.open(encoding="utf-8-sig", errors="surrogateescape") as file:
            text = file.read(max_bytes + 1)
    except OSError as error:
        raise CallfoldError(f"cannot read {path}: {error.strerror}") from error
    if len(text) > max_bytes:
        raise CallfoldError(f"cannot read {path}: it is larger than {max_bytes >> 20} MiB")
    return text


def read_edl_or_toml(path: Path, max_bytes: int) -> str:
    """Like `read_text`, but names UTF-16 as the cause where a parser would report a stray NUL."""
    text = read_text(path, max_bytes)
    if _UTF_16.match(text):
        raise CallfoldError(f"cannot read {path}: it is UTF-16. Save it as UTF-8")
    return text


def file_digest(path: Path) -> str:
    """Returns a file's SHA-256, or "" unless it is a readable regular file of 1 byte to 16 GiB.

    The path may come from a trace, and so may name a device, or a /proc file whose read blocks.
    """
    digest = hashlib.sha256()
    with suppress(OSError):
        if path.is_file() and 0 < path.stat().st_size <= _LARGEST_DIGESTED:
            with path.open("rb") as file:
                while chunk := file.read(1 << 20):
                    digest.update(chunk)
            return digest.hexdigest()
    return ""


def source_digest(path: Path) -> str:
    """Returns the short digest by which a plan names the contents of a source file."""
    return file_digest(path)[:16]


def check_input(path: Path) -> None:
    """Raises unless `path` is a readable regular file, because a device may never reach its end."""
    try:
        if not stat.S_ISREG(path.stat().st_mode):
            raise CallfoldError(f"cannot read {path}: it is not a regular file")
        path.open("rb").close()
    except OSError as error:
        raise CallfoldError(f"cannot read {path}: {error.strerror}") from error


def is_database(path: Path) -> bool:
    """Returns whether `path` is an SQLite file, as a trace is."""
    with suppress(OSError):
        if path.is_file():  # Opening a named pipe would block.
            with path.open("rb") as file:
                return file.read(len(_SQLITE_HEADER)) == _SQLITE_HEADER
    return False


def check_output(path: Path, *, over_trace: bool = False) -> None:
    """Raises if `replacing` would refuse `path`.

    A command calls this before its work, so that the work is not lost to a bad output path.
    `over_trace` allows an existing database to be overwritten.
    """
    if not path.parent.is_dir():
        raise CallfoldError(f"cannot write {path}: there is no folder {path.parent}")
    if path.exists() and not path.is_file():
        raise CallfoldError(f"cannot write {path}: it is not a regular file")
    if not over_trace and is_database(path):
        raise CallfoldError(f"{path} is a trace or another database: choose another name")


@contextmanager
def replacing(path: Path, *, private: bool = True, over_trace: bool = False) -> Iterator[Path]:
    """Yields the path for a new file, which atomically replaces `path` if the block succeeds.

    A `private` file can be read only by its owner. Otherwise the new file keeps the mode of the
    file that it replaces.
    """
    check_output(path, over_trace=over_trace)
    real = Path(os.path.realpath(path))  # Replace a symbolic link's target, and not the link.
    try:
        with tempfile.TemporaryDirectory(dir=real.parent, prefix=".callfold-") as folder:
            new = Path(folder, real.name)
            yield new
            if private:
                new.chmod(0o600)
            elif real.exists():
                shutil.copymode(real, new)
            if is_database(new):
                move_database(new, real)
            else:
                os.replace(new, real)
    except OSError as error:
        raise CallfoldError(f"cannot write {path}: {error.strerror}") from error


def write_file(path: Path, data: str | bytes, *, private: bool = False) -> None:
    """Writes a file atomically.

    Text is encoded as UTF-8, except that a file name that is not valid UTF-8 keeps its bytes.
    """
    with replacing(path, private=private) as new:
        new.write_bytes(data.encode(errors="surrogateescape") if isinstance(data, str) else data)


def move_database(source: Path, target: Path) -> None:
    """Moves an SQLite file together with its journal or write-ahead log.

    The logs of the old `target` are deleted, because SQLite would apply them to the new file.
    """
    for suffix in _SQLITE_SIDE_FILES:
        Path(f"{target}{suffix}").unlink(missing_ok=True)
        with suppress(FileNotFoundError):
            os.replace(f"{source}{suffix}", f"{target}{suffix}")
    os.replace(source, target)


def remove_database(path: Path) -> None:
    for suffix in ("", *_SQLITE_SIDE_FILES):
        Path(f"{path}{suffix}").unlink(missing_ok=True)
