"""Where analysed traces are kept: in the user's own cache, never beside a trace or inside it."""

import hashlib
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from callfold import __version__
from callfold.errors import CallfoldError
from callfold.paths import cache_dir

SUMMARY, ADVICE = "summary.json", "advice.json"
_FORMAT = 2
_KEPT = 8


def entry_for(trace: Path, *choices: object) -> Path:
    """The folder for this trace as it is now, analysed with these choices."""
    try:
        files = [trace.stat()]
    except OSError as error:
        raise CallfoldError(f"cannot read {trace}: {error.strerror}") from error
    with suppress(OSError):
        if (growth := Path(f"{trace}-wal").stat()).st_size:
            files.append(growth)
    states = [(file.st_dev, file.st_ino, file.st_size, file.st_mtime_ns) for file in files]
    key = repr((__version__, _FORMAT, str(trace.resolve()), states, choices))
    return cache_dir() / "analyses" / hashlib.sha256(key.encode()).hexdigest()[:32]


@contextmanager
def filling(entry: Path) -> Iterator[Path]:
    """Yield a private folder that becomes the entry if the block succeeds. Old entries go."""
    entry.parent.mkdir(parents=True, exist_ok=True)
    with suppress(OSError):  # another callfold may be at the same work
        by_use = sorted(entry.parent.iterdir(), key=lambda other: -other.stat().st_mtime)
        for old in [entry, *by_use[_KEPT - 1 :]]:
            shutil.rmtree(old, ignore_errors=True)
    folder = Path(tempfile.mkdtemp(dir=entry.parent))
    try:
        yield folder
        if not entry.exists():
            folder.rename(entry)
    finally:
        shutil.rmtree(folder, ignore_errors=True)
