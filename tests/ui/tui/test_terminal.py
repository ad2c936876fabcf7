"""The real commands in a real terminal."""

import fcntl
import os
import pty
import re
import select
import shutil
import struct
import subprocess
import termios
import time
from contextlib import contextmanager

from callfold.examples import EXAMPLES
from callfold.store import read_trace
from helpers.support import CALLFOLD, callfold

_CODES = re.compile(rb"\x1b\[[0-9;?<>=$ ]*[A-Za-z]")


class _Terminal:
    def __init__(self, descriptor):
        self._descriptor, self.output = descriptor, b""

    def type(self, keys, until):
        """Waits for words that come after the keys. The limit is only so that a failure ends."""
        start, deadline = len(self.output), time.monotonic() + 300
        os.write(self._descriptor, keys.encode())
        while until.encode() not in (shown := _CODES.sub(b"", self.output[start:])):
            assert time.monotonic() < deadline and not re.search(
                rb"(ing|Replay) failed|Cannot patch", shown
            ), shown[-3000:]
            if select.select([self._descriptor], [], [], 1)[0]:
                self.output += os.read(self._descriptor, 1 << 16)


@contextmanager
def _running(folder, *arguments, **environment):
    ours, its = pty.openpty()
    fcntl.ioctl(its, termios.TIOCSWINSZ, struct.pack("4H", 24, 80, 0, 0))
    environment |= {"TERM": "xterm-256color", "CALLFOLD_CACHE": str(folder / "cache")}
    inherited = {k: v for k, v in os.environ.items() if k not in ("LINES", "COLUMNS")}
    options = {"stdin": its, "stdout": its, "stderr": its, "env": inherited | environment}
    with subprocess.Popen([*CALLFOLD, *arguments], cwd=folder, **options) as process:
        try:
            yield _Terminal(ours)
            assert process.wait(120) == 0
            assert termios.tcgetattr(its)[3] & termios.ECHO
        finally:
            process.kill()
            os.close(ours)
            os.close(its)


def test_from_a_trace_to_a_patch(flows, tmp_path):
    example = EXAMPLES["flows"]
    options = ["--edl", example.edl, "--hints", example.hints, "--payloads", "--lossless"]
    callfold("record", "-o", tmp_path / "trace.db", *options, "--", *flows)
    with _running(tmp_path, "ui", "trace.db", "--no-search", NO_COLOR="1") as terminal:
        terminal.type("", until="Call sites")
        terminal.type("5", until=" bundle ")  # Only the full plan has bundles.
        terminal.type("r", until="Run it?")
        terminal.type("y", until="Together: same results")
        terminal.type("e", until="Write to a file")
        terminal.type("\r", until="Write the patch to")
        terminal.type("\r", until="Wrote callfold.patch")
        terminal.type("q", until="next: patch -p1")
    colours = re.findall(rb"[34]8;2;(\d+);(\d+);(\d+)", terminal.output)
    assert all(red == green == blue for red, green, blue in colours)
    copy = shutil.copytree(example.edl.parent, tmp_path / "copy")
    subprocess.run(["patch", "-sp1", "-d", copy, "-i", tmp_path / "callfold.patch"], check=True)
    assert (copy / example.edl.name).read_text() != example.edl.read_text()


def test_top_saves_a_running_program_and_ends_it(flows, tmp_path):
    script = 'trap "exit 0" TERM; "$@"; while :; do sleep 0.1; done'
    options = ["--interval", "0.2", "--last", "1000"]
    with _running(tmp_path, "top", *options, "--", "sh", "-c", script, "sh", *flows) as terminal:
        terminal.type("", until="loop in forward")
        terminal.type(" ", until="PAUSED")
        terminal.type("s", until="Save the trace as")
        terminal.type("\r", until="Wrote trace.db")
        terminal.type("q", until="next: callfold ui trace.db")
    trace = read_trace(tmp_path / "trace.db")
    assert trace.complete
    assert "forward" in {frame.function for call in trace.calls for frame in call.stack.frames}
