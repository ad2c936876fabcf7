"""Starts and stops the collector process."""

import subprocess
from pathlib import Path
from typing import NamedTuple

from callfold.edl import Layout
from callfold.edl.packed import pack_layout
from callfold.errors import CallfoldError
from callfold.paths import native_file


class Outcome(NamedTuple):
    processes: int  # that loaded the tracer
    warnings: list[str]


class Collector:
    def __init__(
        self, trace: Path, origin_ns: int, layout: Layout | None, *, payloads: bool, lossless: bool
    ) -> None:
        packed = pack_layout(layout)
        command = [native_file(__file__, "callfold-collect"), trace.absolute()]
        options = [str(origin_ns), str(len(packed))]
        options += ["payloads"] * payloads + ["lossless"] * lossless
        # In a session of its own, so that Ctrl-C cannot cut the trace short.
        self._process = subprocess.Popen(
            [*map(str, command), *options],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,
        )
        assert self._process.stdin and self._process.stdout
        self._process.stdin.write(packed)
        self._process.stdin.flush()
        self.pid = self._process.pid
        self.session = _expect("session", self._process.stdout.readline())

    def stop(self) -> Outcome:
        """Have it write out what is left in the rings. Raises if it failed on the way."""
        output, _ = self._process.communicate()
        processes, no_unwinder, ocalls_unseen = map(int, _expect("done", output).split())
        warnings = ["there are no stacks: install libunwind8"] * no_unwinder
        warnings += ["some OCalls are missing: their tables are too large"] * ocalls_unseen
        return Outcome(processes, warnings)


def _expect(word: str, line: bytes) -> str:
    first, _, rest = line.decode(errors="replace").strip().partition(" ")
    if first != word:
        raise CallfoldError(rest if first == "error" else "the collector was killed")
    return rest
