"""Times `callfold ui` on a long trace, in a real terminal: its first screen, and its keys."""

import fcntl
import os
import pty
import select
import struct
import subprocess
import termios
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median

from harness import CALLFOLD, HERE, NO_INJECTED_COST, build, figures, row, summary, verdict

_QUIET_SECONDS = 0.5
# Every view and the help page. Each of these changes the screen.
_KEYS = "2jjsS/o\r" + "3jjlb" + "4lll+++LLHfljGg\r0/d\rnn" + "5jj  " + "?q1"


def tui(folder: Path, calls: int = 10_000_000) -> None:
    app, edl, trace = build("analyzer", folder), HERE / "analyzer/analyzer.edl", folder / "long.db"
    command = [*CALLFOLD, "record", "-o", trace, "--edl", edl, "--lossless", "--", *app, calls]
    figures(command, **NO_INJECTED_COST)
    time_browsing(trace, folder / "cache")


def time_browsing(trace: Path, cache: Path) -> None:
    n, _, backend = summary(trace)
    print(f"\nui on {n:,} calls ({backend}; a terminal of 160×50)")
    with _browsing(trace, cache) as terminal:
        row("the first opening, to the overview", f"{_until(terminal, b'lost to'):.1f} s")
        row("then, to the suggestions", f"{_until(terminal, b'bundle in'):.1f} s")
    openings, waits = [], []
    for _ in range(3):
        with _browsing(trace, cache) as terminal:
            openings.append(_until(terminal, b"lost to"))
            _settle(terminal)
            waits.append([_press(terminal, key) for key in _KEYS])
    best = [1000 * min(each) for each in zip(*waits, strict=True)]
    first, worst = min(openings), max(best)
    row("a later opening; the best of 3", f"{first:.2f} s", verdict(first, 2, " s"))
    row(f"a key, to its last byte: median of {len(best)}", f"{median(best):.0f} ms")
    slowest = f"the slowest key ({_KEYS[best.index(worst)]!r}); the best of 3"
    row(slowest, f"{worst:.0f} ms", verdict(worst, 100, " ms"))


@contextmanager
def _browsing(trace: Path, cache: Path) -> Iterator[int]:
    ours, its = pty.openpty()
    fcntl.ioctl(its, termios.TIOCSWINSZ, struct.pack("4H", 50, 160, 0, 0))
    environment = os.environ | {"CALLFOLD_CACHE": str(cache), "TERM": "xterm-256color"}
    command = [*CALLFOLD, "ui", str(trace)]
    with subprocess.Popen(command, stdin=its, stdout=its, stderr=its, env=environment) as browser:
        try:
            yield ours
        finally:
            os.write(ours, b"\x11")  # Ctrl-Q
            while browser.poll() is None:
                _settle(ours)
            os.close(ours)
            os.close(its)


def _until(terminal: int, words: bytes) -> float:
    start, seen = time.perf_counter(), b""
    while words not in seen:
        if not select.select([terminal], [], [], 60)[0]:
            raise SystemExit(f"callfold ui never showed {words!r}")
        seen = seen[-len(words) :] + os.read(terminal, 1 << 16)
    return time.perf_counter() - start


def _press(terminal: int, key: str) -> float:
    start = time.perf_counter()
    os.write(terminal, key.encode())
    return _settle(terminal) - start


def _settle(terminal: int) -> float:
    """Returns when the last byte came."""
    last = time.perf_counter()
    while select.select([terminal], [], [], _QUIET_SECONDS)[0]:
        os.read(terminal, 1 << 16)
        last = time.perf_counter()
    return last
