"""Times `callfold ui` in a real terminal: its answers for the switch, its keys on a long trace."""

import fcntl
import os
import pty
import re
import select
import struct
import subprocess
import sys
import termios
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from typing import NamedTuple

from callfold.ovs import EDL, HINTS
from callfold.ovs.builds.switch_build import build_switch
from callfold.ovs.commands.switch_options import report_progress
from callfold.ovs.control.packets import DummyPorts
from callfold.ovs.pipeline import Pipeline
from callfold.ovs.switch import Switch
from harness import CALLFOLD, HERE, NO_INJECTED_COST, build, figures, row, summary, verdict

_COLUMNS, _LINES = 160, 50
_QUIET_SECONDS, _PATIENCE_SECONDS = 0.25, 600
_RUNS = 3
# These key sequences visit every view, search, open the help page and switch the theme.
_TOURS = ("2jjsS/o\r", "3jjlbbf+jss\rq", "4lll+++LLH", "4fljGg0/d\rnn", "5jj  ?q1t")
_KEYS = "".join(_TOURS)
# These words first appear with the overview, with its suggestions, and with a replay's counts.
_OVERVIEW, _ADVICE, _REPLAYED = b"Call sites", b"of the cost", b"Replayed:"
_BUNDLE, _CANCELLED = b" bundle ", b"Only the suggestions"
_PATTERNS = b"may waste"
_DRAWN_LINE = re.compile(rb"\x1b\[(\d+);\d+H\x1b\[[\d;]*m")


def tui(folder: Path, calls: int = 10_000_000) -> None:
    time_answers(record_pipeline(folder), folder)
    app, edl, trace = build("analyzer", folder), HERE / "analyzer/analyzer.edl", folder / "long.db"
    command = [*CALLFOLD, "record", "-o", trace, "--edl", edl, "--lossless", "--", *app, calls]
    figures(command, **NO_INJECTED_COST)
    time_browsing(trace, folder / "cache")


def record_pipeline(folder: Path) -> Path:
    """Records Open vSwitch under the load of ovs-cases/pipeline.py."""
    build_switch(progress=report_progress)  # Otherwise the build would run under the tracer.
    options = ["--lossless", "--payloads", "--edl", EDL, "--hints", HINTS]
    trace = folder / "pipeline.db"
    figures([*CALLFOLD, "record", "-o", trace, *options, "--", sys.executable, __file__])
    return trace


def time_answers(trace: Path, folder: Path) -> None:
    """Times the way from a first opening to the counts of a replay."""
    runs = []
    for run in range(_RUNS):
        with _browsing(trace, folder / f"cache-{run}") as terminal:
            overview = terminal.until(_OVERVIEW)
            advice = overview + terminal.until(_ADVICE)
            terminal.send("5r")
            asked = terminal.until(b"Run it?")
            terminal.send("y")
            runs.append((overview, advice, asked + terminal.until(_REPLAYED)))
    with _browsing(trace, folder / "cache-full") as terminal:
        in_full = terminal.until(_OVERVIEW)
        terminal.send("5")
        in_full += terminal.until(_BUNDLE)
    n, _, backend = summary(trace)
    print(f"\nui on the switch's pipeline load, {n:,} calls ({backend}; medians of {_RUNS} runs)")
    targets = {
        "from the start to the overview": 3,
        "from the start to the suggestions that need no source": 10,
        "from then to the replayed counts": 10,
    }
    for (what, most), times in zip(targets.items(), zip(*runs, strict=True), strict=True):
        row(what, f"{median(times):.1f} s", verdict(median(times), most, " s"))
    row("from the start to all suggestions, in one run", f"{in_full:.1f} s")


def time_browsing(trace: Path, cache: Path) -> None:
    n, _, backend = summary(trace)
    print(f"\nui on {n:,} calls ({backend}; a terminal of {_COLUMNS}×{_LINES})")
    with _browsing(trace, cache) as terminal:
        row("the first opening, to the overview", f"{terminal.until(_OVERVIEW):.1f} s")
        row("then, to the first suggestions", f"{terminal.until(_ADVICE):.1f} s")
        terminal.until(_PATTERNS)  # The later openings find them in the cache.

    openings, idle, busy, cancels = [], [], list[list[_Wait]](), []
    for _ in range(_RUNS):
        with _browsing(trace, cache) as terminal:
            openings.append(_Wait(terminal.until(_OVERVIEW), terminal.processor_seconds()))
            terminal.type("X")  # The planner has begun again, and is cancelled.
            idle.append(terminal.type(_KEYS))
        with _browsing(trace, cache) as terminal:
            terminal.until(_OVERVIEW)
            busy.append([])
            for tour in _TOURS:
                busy[-1] += terminal.type(tour)
                # X cancels the planner and R restarts it, so that it runs through the next tour.
                _, cancel, _ = terminal.type("5XR")
                cancels.append(cancel)
            if terminal.times_shown(_CANCELLED) < len(_TOURS):
                raise SystemExit("the planner was done before the keys were: shorten the tours")
    _show("a later opening, to the overview", _median(openings), 2000)
    _show_keys("a key", idle)
    _show_keys("a key while the planner runs", busy)
    _show("X, which cancels it", _median(cancels), 100)


class _Wait(NamedTuple):
    seconds: float
    processor: float  # the CPU seconds that the browser used meanwhile


def _median(waits: Iterable[_Wait]) -> _Wait:
    return _Wait(*map(median, zip(*waits, strict=True)))


def _show_keys(what: str, runs: list[list[_Wait]]) -> None:
    waits = list(map(_median, zip(*runs, strict=True)))
    _show(f"{what}: the median of {len(waits)}", _median(waits))
    for wait, key in sorted(zip(waits, _KEYS, strict=True))[-2:]:
        _show(f"  one of the two slowest: {key!r}", wait, 100)


def _show(what: str, wait: _Wait, most_ms: int | None = None) -> None:
    ms, processor = 1000 * wait.seconds, f"{1000 * wait.processor:,.0f} ms of CPU"
    row(
        what,
        f"{ms:,.0f} ms",
        f"{processor}; {verdict(ms, most_ms, ' ms')}" if most_ms else processor,
    )


class _Terminal:
    def __init__(self, descriptor: int, pid: int) -> None:
        self._descriptor, self._output = descriptor, bytearray()
        # This is Linux's id of a process's CPU clock. Python lacks clock_getcpuclockid().
        self._clock = ~pid << 3 | 2

    def processor_seconds(self) -> float:
        return time.clock_gettime(self._clock)

    def times_shown(self, words: bytes) -> int:
        return self._output.count(words)

    def send(self, keys: str) -> None:
        os.write(self._descriptor, keys.encode())

    def until(self, words: bytes) -> float:
        """Waits until `words` have been shown, and returns how many seconds that took."""
        start = time.perf_counter()
        while not self.times_shown(words):
            if time.perf_counter() > start + _PATIENCE_SECONDS:
                raise SystemExit(f"callfold ui never showed {words!r}")
            self.read(1)
        return time.perf_counter() - start

    def type(self, keys: str) -> list[_Wait]:
        """Types the keys. Returns for each how long it took until its last line was drawn."""
        self._settle()
        waits = []
        for key in keys:
            start, used = time.perf_counter(), self.processor_seconds()
            self.send(key)
            waits.append(_Wait(self._settle() - start, self.processor_seconds() - used))
        return waits

    def read(self, seconds: float) -> bytes:
        is_ready = select.select([self._descriptor], [], [], seconds)[0]
        self._output += (data := os.read(self._descriptor, 1 << 16) if is_ready else b"")
        return data

    def _settle(self) -> float:
        """Waits until the screen is quiet, and returns the time at which the last line was drawn.

        The progress bar's line is ignored, because it never stops changing.
        """
        last = time.perf_counter()
        while (left := last + _QUIET_SECONDS - time.perf_counter()) > 0:
            if set(map(int, _DRAWN_LINE.findall(self.read(left)))) - {_LINES - 1}:
                last = time.perf_counter()
        return last


@contextmanager
def _browsing(trace: Path, cache: Path) -> Iterator[_Terminal]:
    own, browsers = pty.openpty()
    fcntl.ioctl(browsers, termios.TIOCSWINSZ, struct.pack("4H", _LINES, _COLUMNS, 0, 0))
    environment = os.environ | {"CALLFOLD_CACHE": str(cache), "TERM": "xterm-256color"}
    command = [*CALLFOLD, "ui", str(trace)]
    with subprocess.Popen(
        command, stdin=browsers, stdout=browsers, stderr=browsers, env=environment
    ) as browser:
        terminal = _Terminal(own, browser.pid)
        try:
            yield terminal
        finally:
            browser.terminate()
            while browser.poll() is None:
                terminal.read(0.1)
            os.close(own)
            os.close(browsers)


if __name__ == "__main__":  # `record_pipeline` runs this.
    with Switch() as switch:
        Pipeline(switch, DummyPorts(switch)).run()
