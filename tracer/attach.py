"""Records a process that is already running: by waking its dormant tracer, or by injecting one."""

import errno
import os
from collections.abc import Callable, Sequence
from pathlib import Path

from callfold.errors import CallfoldError
from callfold.tracer import dormant
from callfold.tracer.binary import Binary, mentions
from callfold.tracer.bridges import ocall_tables
from callfold.tracer.collector import MAX_KNOWN_TABLES
from callfold.tracer.handover import Handover
from callfold.tracer.injection import call_in_process
from callfold.tracer.process_maps import loaded_modules
from callfold.tracer.target import Target, tracer_library

_REFUSALS = {
    errno.EBUSY: "it is already being recorded",
    errno.ENOEXEC: "nothing in it calls a shared uRTS through the dynamic linker",
}
_MAX_BRIDGES = 64


class Attach(Target):
    def __init__(self, pid: int, timeout: float, note: Callable[[str], None]) -> None:
        self.name = f"process {pid}"
        self.pid = pid
        self._timeout = timeout
        self._note = note
        self._handover: Handover | None = None
        self._injected = ""  # the session's name, while the hooks are patched in
        self._bridges: list[int] = []
        self._birth = self._read_birth()
        if not self._birth:
            raise CallfoldError(f"there is no {self.name}")
        arguments = Path(f"/proc/{pid}/cmdline").read_bytes().rstrip(b"\0")
        self.command = os.fsdecode(arguments).split("\0")
        self._doorbell = dormant.find_doorbell(pid)
        try:
            self._find_tables()
        except CallfoldError:
            if not self._doorbell:  # a dormant tracer needs no right to look into the process
                raise

    def start(self, token: str, segment: str) -> None:
        self._handover = Handover(self.pid, segment)
        session = f"{token}:{self._handover.path}"
        if self._doorbell:
            dormant.ring(self._doorbell, session, segment)
        elif error := self._call("callfold_attach", session):
            reason = _REFUSALS.get(error) or f"it cannot reach us ({os.strerror(error)})"
            raise CallfoldError(f"cannot record {self.name}: {reason}")
        else:
            self._injected = session

    def poll(self, signals: Sequence[int]) -> bool:
        return not signals and self._read_birth() == self._birth

    def stop(self) -> None:
        if self._handover:
            self._handover.close()
        if self._injected and self.poll(()):
            try:
                self._call("callfold_detach", self._injected)
            except CallfoldError as error:
                if self.poll(()):
                    self._note(f"{error}; the tracer will remove itself at its next ECall")

    def why_no_calls(self, *, joined: bool) -> str:
        return "it made none while it was being recorded"

    def _call(self, function: str, argument: str) -> int:
        return call_in_process(
            self.pid,
            tracer_library(),
            function,
            argument,
            timeout=self._timeout,
            extra_safe_points=self._bridges[:_MAX_BRIDGES],
        )

    def _read_birth(self) -> str:
        """When it started, which tells it from a later process with its id; empty if it is dead."""
        try:
            stat = Path(f"/proc/{self.pid}/stat").read_text(errors="replace")
        except OSError:
            return ""
        fields = stat.rpartition(")")[2].split()
        state, threads, birth = fields[0], fields[17], fields[19]
        return "" if state in "ZX" and int(threads) <= 1 else birth

    def _find_tables(self) -> None:
        """A program that stays inside one long ECall would never show us its OCall table."""
        tables = []
        for module in loaded_modules(self.pid):
            if Path(module.path).name == "libcallfold_fold.so":
                # Our hooks would take its calls past the queue and the caches.
                raise CallfoldError(
                    f"{self.name} runs under a plan: use `callfold record -- callfold run ...`"
                )
            path = module.readable_path
            if not (binary := mentions(path, b"sgx_ecall") and Binary.open(path)):
                continue
            for table in ocall_tables(binary):
                tables.append((module.path, table, module.bias + table))
                slots = range(min(binary.pointer_at(table), _MAX_BRIDGES))
                self._bridges += [module.bias + binary.pointer_at(table + 8 + 8 * n) for n in slots]
        self.tables = tables[:MAX_KNOWN_TABLES]
