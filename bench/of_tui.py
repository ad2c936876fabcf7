"""Times `callfold ui` on a long trace, in a real terminal: its first screen, and its keys."""

import fcntl
import os
import pty
import re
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

_COLUMNS, _LINES = 160, 50
_QUIET_SECONDS, _PATIENCE_SECONDS = 0.3, 600
_RUNS = 3
_ESCAPE = "\x1b"
# Every view, searches, the help page, and the other theme.
_KEYS = "2jjsS/o\r" + "3jjlb" + "4lll+++LLHfljGg\r0/d\rnn" + "5jj  " + "?q1t"
_OVERVIEW, _ADVICE = b"lost to", b"The suggestions are for"
_DRAWN_LINE = re.compile(rb"\x1b\[(\d+);\d+H\x1b\[[\d;]*m")


def tui(folder: Path, calls: int = 10_000_000) -> None:
    app, edl, trace = build("analyzer", folder), HERE / "analyzer/analyzer.edl", folder / "long.db"
    command = [*CALLFOLD, "record", "-o", trace, "--edl", edl, "--lossless", "--", *app, calls]
    figures(command, **NO_INJECTED_COST)
    time_browsing(trace, folder / "cache")


def time_browsing(trace: Path, cache: Path) -> None:
    n, _, backend = summary(trace)
    print(f"\nui on {n:,} calls ({backend}; a terminal of {_COLUMNS}×{_LINES})")
    with _browsing(trace, cache) as terminal:
        row("the first opening, to the overview", f"{terminal.until(_OVERVIEW):.1f} s")
        row("then, to the suggestions", f"{terminal.until(_ADVICE):.1f} s")

    openings, idle, busy, cancels = [], [], [], []
    for _ in range(_RUNS):
        with _browsing(trace, cache) as terminal:
            openings.append(terminal.until(_OVERVIEW))
            idle.append(terminal.type(_KEYS))
        # With a source tree, the suggestions are not kept, so the planner runs again.
        with _browsing(trace, cache, "--source", HERE / "analyzer") as terminal:
            terminal.until(b"Esc cancels")
            busy.append(terminal.type_while_planning(_KEYS))
            cancels.append(terminal.type(_ESCAPE)[0])
    opening = median(openings)
    row("a later opening, to the overview", f"{opening:.2f} s", verdict(opening, 2, " s"))
    _show_keys("a key", idle)
    _show_keys("a key while the planner runs", busy)
    remark = "Textual waits 100 ms to tell Esc from the start of another key"
    row("Esc, which cancels the planner", f"{median(cancels):.0f} ms", remark)


def _show_keys(what: str, runs: list[list[float]]) -> None:
    waits = [median(each) for each in zip(*runs, strict=True)]
    worst, once = max(waits), max(map(max, runs))
    row(f"{what}: the median of {len(waits)}", f"{median(waits):.0f} ms")
    slowest = f"  the slowest, {_KEYS[waits.index(worst)]!r} (any one press: {once:.0f} ms)"
    row(slowest, f"{worst:.0f} ms", verdict(worst, 100, " ms"))


class _Terminal:
    def __init__(self, descriptor: int) -> None:
        self._descriptor, self._output = descriptor, bytearray()

    def until(self, words: bytes) -> float:
        """The seconds until they are shown."""
        start, searched = time.perf_counter(), 0
        while self._output.find(words, searched) < 0:
            if time.perf_counter() > start + _PATIENCE_SECONDS:
                raise SystemExit(f"callfold ui never showed {words!r}")
            searched = max(len(self._output) - len(words), 0)
            self.read(1)
        return time.perf_counter() - start

    def type(self, keys: str) -> list[float]:
        """For each key, the milliseconds to the last byte of all that it changes."""
        self._settle()
        waits = []
        for key in keys:
            start = time.perf_counter()
            os.write(self._descriptor, key.encode())
            waits.append(1000 * (self._settle() - start))
        return waits

    def type_while_planning(self, keys: str) -> list[float]:
        waits = self.type(keys)
        if _ADVICE in self._output:
            raise SystemExit("the planner was done before the keys were: take fewer keys")
        return waits

    def read(self, seconds: float) -> bytes:
        is_ready = select.select([self._descriptor], [], [], seconds)[0]
        self._output += (data := os.read(self._descriptor, 1 << 16) if is_ready else b"")
        return data

    def _settle(self) -> float:
        """Returns when the last byte came, but for those of the progress bar, which never rests."""
        last = time.perf_counter()
        while (left := last + _QUIET_SECONDS - time.perf_counter()) > 0:
            data = self.read(left)
            if data and set(map(int, _DRAWN_LINE.findall(data))) != {_LINES - 1}:
                last = time.perf_counter()
        return last


@contextmanager
def _browsing(trace: Path, cache: Path, *options: object) -> Iterator[_Terminal]:
    ours, its = pty.openpty()
    fcntl.ioctl(its, termios.TIOCSWINSZ, struct.pack("4H", _LINES, _COLUMNS, 0, 0))
    environment = os.environ | {"CALLFOLD_CACHE": str(cache), "TERM": "xterm-256color"}
    command, terminal = [*CALLFOLD, "ui", str(trace), *map(str, options)], _Terminal(ours)
    with subprocess.Popen(command, stdin=its, stdout=its, stderr=its, env=environment) as browser:
        try:
            yield terminal
        finally:
            browser.terminate()
            while browser.poll() is None:
                terminal.read(0.1)
            os.close(ours)
            os.close(its)
