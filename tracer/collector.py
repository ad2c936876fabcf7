"""Starts the collector process, answers its questions, and stops it."""

import os
import struct
import subprocess
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

from callfold.edl.packed import pack_layout
from callfold.errors import CallfoldError
from callfold.paths import native_file
from callfold.tracer.options import Options
from callfold.tracer.pairing import Verdict

# As in session.h and collector/.
MAX_KNOWN_TABLES, _MAX_FILTERED_ID = 16, 4096
_SETTINGS = struct.Struct(f"<7Q{MAX_KNOWN_TABLES}Q")
_ANSWER = struct.Struct(f"<3I{_MAX_FILTERED_ID // 8}s{_MAX_FILTERED_ID // 8}s")


class Question(NamedTuple):
    pid: int
    program: str
    table: int
    n_ocalls: int | None
    enclave: str


class Seen(NamedTuple):
    """A row of the trace's `functions`."""

    enclave: int
    kind: str
    number: int
    verdict: Verdict

    @property
    def name(self) -> str:
        return self.verdict.name(self.kind, self.number)


@dataclass(frozen=True)
class Outcome:
    processes: int = 0  # that joined the session
    expired: int = 0  # calls that were recorded, and then grew too old to keep
    inside_ns: int = 0
    total_ns: int = 0
    no_unwinder: int = 0
    ocalls_unseen: int = 0


class Collector:
    def __init__(
        self,
        trace: Path,
        origin_ns: int,
        options: Options,
        tables: Sequence[int],
        judge: Callable[[Question], Verdict],
    ) -> None:
        self.functions: dict[int, Seen] = {}
        self.full = False
        self.failure = "the collector was killed"  # until it says otherwise
        self.outcome = Outcome()
        self._options = options
        self._judge = judge
        self._verdicts: dict[int, Verdict] = {}
        self._writing = threading.Lock()
        layouts = [pack_layout(description.layout) for description in options.descriptions]
        self._offsets = [0, 0, *accumulate(map(len, layouts))]

        # In a session of its own, so that Ctrl-C cannot cut the trace short.
        self._process = subprocess.Popen(
            [native_file(__file__, "callfold-collect"), trace.absolute()],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,
        )
        self.pid = self._process.pid
        limits = (options.max_bytes or 0, round((options.last or 0) * 1e9))
        known = [len(tables), *tables, *[0] * (MAX_KNOWN_TABLES - len(tables))]
        flags = (options.payloads, options.lossless)
        self._send(_SETTINGS.pack(origin_ns, self._offsets[-1], *flags, *limits, *known))
        self._send(b"".join(layouts))
        assert self._process.stdout
        word, *rest = self._process.stdout.readline().decode().split() or [""]
        if word != "session":
            self._process.communicate()
            raise CallfoldError(" ".join(rest) or self.failure)
        self.token, self.segment = rest
        self._listener = threading.Thread(target=self._listen, daemon=True)
        self._listener.start()

    @property
    def running(self) -> bool:
        return self._listener.is_alive()

    def stop(self) -> None:
        """Have it write out what is left in the rings. `failure` is then empty if all went well."""
        assert self._process.stdin and self._process.stdout
        with self._writing, suppress(BrokenPipeError):
            self._process.stdin.close()
        self._listener.join()
        self._process.stdout.close()
        self._process.wait()

    def _send(self, data: bytes) -> None:
        assert self._process.stdin
        with self._writing, suppress(BrokenPipeError):
            if not self._process.stdin.closed:
                self._process.stdin.write(data)
                self._process.stdin.flush()

    def _listen(self) -> None:
        for line in self._process.stdout or ():
            word, *rest = line.decode(errors="replace").split()
            if word == "ask":
                pairing, pid, table, n_ocalls = map(int, rest[:4])
                program, enclave = (os.fsdecode(bytes.fromhex(path[1:])) for path in rest[4:])
                self._answer(pairing, self._judge(Question(pid, program, table, n_ocalls, enclave)))
            elif word == "function":
                key, enclave_id, is_ocall, number, pairing = map(int, rest)
                verdict = self._verdicts.get(pairing, Verdict())
                self.functions[key] = Seen(
                    enclave_id, ("ecall", "ocall")[is_ocall], number, verdict
                )
            elif word == "full":
                self.full = True
            elif word == "done":
                self.failure, self.outcome = "", Outcome(*map(int, rest))
            else:
                self.failure = " ".join(rest)

    def _answer(self, pairing: int, verdict: Verdict) -> None:
        def skipped(kind: str) -> bytes:
            numbers = range(_MAX_FILTERED_ID if self._options.only or self._options.exclude else 0)
            bits = sum(1 << n for n in numbers if not self._options.wants(verdict.name(kind, n)))
            return bits.to_bytes(_MAX_FILTERED_ID // 8, "little")

        self._verdicts[pairing] = verdict
        layout = (verdict.interface, self._offsets[verdict.interface])
        self._send(_ANSWER.pack(pairing, *layout, skipped("ecall"), skipped("ocall")))
