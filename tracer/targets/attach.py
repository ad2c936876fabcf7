"""Records a process that is already running: by waking its dormant tracer, or by injecting one."""

import errno
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from callfold.errors import CallfoldError
from callfold.handover import Handover
from callfold.tracer.collector.collector import MAX_KNOWN_TABLES, CollectorSummary
from callfold.tracer.elf.binary import Binary, mentions
from callfold.tracer.injector import seccomp
from callfold.tracer.injector.injection import call_in_process
from callfold.tracer.interface.bridges import ocall_tables
from callfold.tracer.process.access import inner_pid, root_of
from callfold.tracer.process.maps import loaded_modules
from callfold.tracer.record_options import RecordOptions
from callfold.tracer.targets import dormant
from callfold.tracer.targets.target import OCallTable, RecordingTarget, tracer_library

_REFUSALS = {
    errno.EBUSY: "it is already being recorded",
    errno.ENOEXEC: "it has a uRTS loaded, but no import or variable that leads to its sgx_ecall",
}
_MAX_BRIDGES = 64


class Attach(RecordingTarget):
    """A target that was already running."""

    def __init__(self, pid: int, options: RecordOptions, note: Callable[[str], None]) -> None:
        self.name = f"process {pid}"
        self.pid = pid
        self._timeout = options.attach_timeout
        self._note = note
        self._handover: Handover | None = None
        self._injected_session = ""  # the session's name, while the hooks are patched in
        self._bridges: list[int] = []
        self._start_time = self._read_start_time()
        if not self._start_time:
            raise CallfoldError(f"there is no {self.name}")
        arguments = Path(f"/proc/{pid}/cmdline").read_bytes().rstrip(b"\0")
        self.command = os.fsdecode(arguments).split("\0")
        with suppress(OSError):  # A dormant tracer needs no right to read this link.
            self.program = Path(f"/proc/{pid}/exe").readlink().name.removesuffix(" (deleted)")
        self._doorbell = dormant.find_doorbell(pid)
        try:
            self._find_tables()
        except CallfoldError:
            if not self._doorbell:  # a dormant tracer needs no right to look into the process
                raise
        if not options.trust_seccomp:
            seccomp.require_harmless(pid, self._timeout)

    def start(self, token: str, segment: str) -> None:
        self._handover = Handover(segment, lambda pid: pid == self.pid, root_of(self.pid))
        session = f"{token}:{self._handover.addresses}"
        if self._doorbell:
            dormant.ring_doorbell(self._doorbell, session, segment)
        elif error := self._call("callfold_attach", session):
            reason = _REFUSALS.get(error) or f"it cannot reach us ({os.strerror(error)})"
            raise CallfoldError(f"cannot record {self.name}: {reason}")
        else:
            self._injected_session = session

    def poll(self, signals: Sequence[int]) -> bool:
        return not signals and self._read_start_time() == self._start_time

    def stop(self) -> None:
        if self._handover:
            self._handover.close()
        if self._injected_session and self.poll(()):
            try:
                self._call("callfold_detach", self._injected_session)
            except CallfoldError as error:
                if self.poll(()):
                    self._note(f"{error}; the tracer will remove itself at its next ECall")

    def locate(self, pid: int) -> int:
        """Translates the attached process's own id. The ids of its children stay as they are."""
        with suppress(OSError):
            if inner_pid(self.pid) == pid:
                return self.pid
        return pid

    def why_no_calls(self, summary: CollectorSummary) -> str:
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

    def _read_start_time(self) -> str:
        """Returns the process's start time, which tells it from a later process with the same id.
        Returns "" if the process is dead."""
        try:
            stat = Path(f"/proc/{self.pid}/stat").read_text(errors="replace")
        except OSError:
            return ""
        fields = stat.rpartition(")")[2].split()
        state, threads, start_time = fields[0], fields[17], fields[19]
        return "" if state in "ZX" and int(threads) <= 1 else start_time

    def _find_tables(self) -> None:
        """Finds the OCall tables and their bridges in the process's files. The tracer otherwise
        learns of a table at an ECall, and a program that stays in one long ECall makes no more."""
        tables = []
        for module in loaded_modules(self.pid):
            if Path(module.path).name == "libcallfold_fold.so":
                # Our hooks would take its calls past the queue and the caches.
                raise CallfoldError(
                    f"{self.name} runs under a plan: use `callfold record -- callfold run ...`"
                )
            path = module.readable_path
            binary = Binary.open(path) if mentions(path, b"sgx_ecall") else None
            if not binary:
                continue
            for table in ocall_tables(binary):
                tables.append(OCallTable(module.path, table, module.bias + table))
                slots = range(min(binary.pointer_at(table), _MAX_BRIDGES))
                self._bridges += [module.bias + binary.pointer_at(table + 8 + 8 * n) for n in slots]
        self.tables = tables[:MAX_KNOWN_TABLES]
