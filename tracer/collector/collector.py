"""Starts the collector process, answers its queries, and stops it.

The collector reads packed structs from its standard input, and prints one line for each event.
"""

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

from callfold.edl.marshalling.packed_layout import pack_layout
from callfold.errors import CallfoldError
from callfold.paths import native_file
from callfold.tracer.interface.pairing import Pairing
from callfold.tracer.record_options import RecordOptions

# The limits must match session.h. The structs must match collector/main.c and recorder.c.
MAX_KNOWN_TABLES, _MAX_FILTERED_ID = 16, 4096
_SETTINGS = struct.Struct(f"<9Q{MAX_KNOWN_TABLES}Q")
_ANSWER = struct.Struct(f"<3I{_MAX_FILTERED_ID // 8}s{_MAX_FILTERED_ID // 8}s")
# How long a thread with a full ring waits for a stalled collector, by `RecordOptions.lossless`.
_PATIENCE_NS = {False: 0, None: 10_000_000_000, True: (1 << 64) - 1}


class PairingQuery(NamedTuple):
    """Asks which EDL describes the calls between a program and an enclave."""

    pid: int
    program: str  # the file of the module that holds the OCall table
    table: int  # the table's link-time address
    n_ocalls: int | None  # None if the table has not been read
    enclave: str  # the enclave's file; empty if it is not known


class TracedFunction(NamedTuple):
    """An ECall or OCall that has been recorded at least once: a row of the trace's `functions`."""

    enclave: int
    kind: str
    number: int
    pairing: Pairing

    @property
    def name(self) -> str:
        return self.pairing.name(self.kind, self.number)


@dataclass(frozen=True)
class CollectorSummary:
    """The totals that the collector prints when it ends, in the order of its "done" line."""

    processes: int = 0  # processes that joined the session
    expired: int = 0  # calls that were recorded, and then grew too old to keep
    inside_ns: int = 0  # the part of `total_ns` that falls within the call's recorded duration
    total_ns: int = 0  # the tracer's median cost for one call
    ocalls_unseen: int = 0  # 1 if some OCall table could not be watched
    incomplete: int = 0  # calls that lack a buffer, or their end
    enclaves: int = 0
    creation_error: int = 0  # the status of the last enclave that could not be created
    hosts: int = 0  # processes that had a uRTS loaded when they joined


class Collector:
    """A running `callfold-collect`. A listener thread reads its output, and answers each
    `PairingQuery` by calling `pair`."""

    def __init__(
        self,
        trace: Path,
        origin_ns: int,
        options: RecordOptions,
        tables: Sequence[int],
        pair: Callable[[PairingQuery], Pairing],
    ) -> None:
        self.functions: dict[int, TracedFunction] = {}
        self.full = False
        self.failure = "the collector was killed"  # holds until the collector reports its end
        self.summary = CollectorSummary()
        self._options = options
        self._pair = pair
        self._pairings: dict[int, Pairing] = {}
        self._writing = threading.Lock()
        layouts = [pack_layout(description.layout) for description in options.descriptions]
        # Entry n is where the layout of EDL n starts, counted from 1. The last is the total size.
        self._offsets = [0, 0, *accumulate(map(len, layouts))]

        # The collector gets its own terminal session, so that Ctrl-C cannot cut the trace short.
        self._process = subprocess.Popen(
            [native_file("callfold.tracer", "callfold-collect"), trace.absolute()],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,
        )
        self.pid = self._process.pid
        limits = (options.max_bytes or 0, round((options.last or 0) * 1e9))
        known = [len(tables), *tables, *[0] * (MAX_KNOWN_TABLES - len(tables))]
        flags = (options.payloads, _PATIENCE_NS[options.lossless])
        extras = (options.exits, bool(options.window))
        self._send(_SETTINGS.pack(origin_ns, self._offsets[-1], *flags, *extras, *limits, *known))
        self._send(b"".join(layouts))
        assert self._process.stdout
        word, *rest = self._process.stdout.readline().decode().split() or [""]
        if word != "session":
            self._process.communicate()
            raise CallfoldError(" ".join(rest) or self.failure)
        self.token, self.segment, self.sampling_offset = rest[0], rest[1], int(rest[2])
        self._listener = threading.Thread(target=self._listen, daemon=True)
        self._listener.start()

    @property
    def running(self) -> bool:
        return self._listener.is_alive()

    def stop(self) -> None:
        """Has the collector empty the rings and exit. `failure` is then empty if all went well."""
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
                index, pid, table, n_ocalls = map(int, rest[:4])
                program, enclave = (os.fsdecode(bytes.fromhex(path[1:])) for path in rest[4:])
                query = PairingQuery(pid, program, table, n_ocalls, enclave)
                self._answer(index, self._pair(query))
            elif word == "function":
                key, enclave_id, is_ocall, number, index = map(int, rest)
                pairing = self._pairings.get(index, Pairing())
                kind = "ocall" if is_ocall else "ecall"
                self.functions[key] = TracedFunction(enclave_id, kind, number, pairing)
            elif word == "full":
                self.full = True
            elif word == "done":
                self.failure, self.summary = "", CollectorSummary(*map(int, rest))
            else:
                self.failure = " ".join(rest)

    def _answer(self, index: int, pairing: Pairing) -> None:
        def skipped(kind: str) -> bytes:
            """Returns a bitmap of the ids that `--only` and `--exclude` leave out."""
            numbers = range(_MAX_FILTERED_ID if self._options.only or self._options.exclude else 0)
            bits = sum(1 << n for n in numbers if not self._options.wants(pairing.name(kind, n)))
            return bits.to_bytes(_MAX_FILTERED_ID // 8, "little")

        self._pairings[index] = pairing
        layout = (pairing.interface, self._offsets[pairing.interface])
        self._send(_ANSWER.pack(index, *layout, skipped("ecall"), skipped("ocall")))
