"""Keeps analysed traces in the user's own cache folder, never beside a trace or inside it."""

import hashlib
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from callfold import __version__
from callfold.errors import CallfoldError
from callfold.paths import cache_dir

SUMMARY, PATTERNS, ADVICE = "summary.json", "patterns.json", "advice.json"
_FORMAT = 4
_KEPT = 8  # The cache keeps this many entries, the most recently used ones.


def entry_for(trace: Path, *options: object) -> Path:
    """Returns the cache folder for a trace's current contents, analysed with these options."""
    try:
        files = [trace.stat()]
    except OSError as error:
        raise CallfoldError(f"cannot read {trace}: {error.strerror}") from error
    with suppress(OSError):
        if (write_ahead_log := Path(f"{trace}-wal").stat()).st_size:
            files.append(write_ahead_log)
    states = [(file.st_dev, file.st_ino, file.st_size, file.st_mtime_ns) for file in files]
    key = repr((__version__, _FORMAT, str(trace.resolve()), states, options))
    return cache_dir() / "analyses" / hashlib.sha256(key.encode()).hexdigest()[:32]


@contextmanager
def filling(entry: Path) -> Iterator[Path]:
    """Yields a private folder, which becomes `entry` if the block succeeds.

    It first deletes the least recently used entries, to make space for the new one.
    """
    entry.parent.mkdir(parents=True, exist_ok=True)
    with suppress(OSError):  # Another callfold may be deleting entries too.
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
