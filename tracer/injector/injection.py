"""Loads a library into a running process and calls one function of it, as a debugger would.

The ptrace work is done by `callfold-inject` (main.c). It borrows one thread at a *safe point*,
which is a place where the thread holds no lock of malloc or of the loader.
"""

import math
import os
import signal
import subprocess
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, NamedTuple

from callfold.errors import CallfoldError
from callfold.paths import native_file
from callfold.tracer.injector.injection_addresses import (
    LoadedLibrary,
    ecall_entries,
    find_injection_addresses,
)
from callfold.tracer.process import access
from callfold.tracer.process.maps import loaded_modules

_LONGEST_TIMEOUT = 1e9


def call_in_process(
    pid: int,
    library: Path,
    function: str,
    argument: str,
    *,
    timeout: float,
    extra_safe_points: Sequence[int] = (),
) -> int:
    """Makes the process load `library` permanently and run `int function(const char *argument)` at
    a safe point. Returns the function's result.

    `timeout` bounds the wait for a safe point. `extra_safe_points` are run-time addresses of
    function entries. The other threads keep running. The function should wait with poll, never
    nanosleep, which makes the kernel forget how long the borrowed thread had left to sleep.
    """
    call = [library.absolute(), function, argument]
    with _injector(pid, call, timeout, extra_safe_points) as injector:
        word, _, detail = injector.output.read().decode(errors="replace").strip().partition(" ")
    if word != "result":
        raise _failure(pid, word, detail, timeout)
    return int(detail)


def read_filters(
    pid: int, timeout: float, may_resume: Callable[[list[bytes]], bool]
) -> list[bytes] | None:
    """Returns the process's seccomp filters, or None if they cannot be read.

    One thread stops briefly for this. `may_resume` says whether the filters allow restart_syscall,
    with which the kernel would resume that thread's interrupted sleep.
    """
    filters: list[bytes] = []
    with suppress(CallfoldError), _injector(pid, ["", "", ""], timeout, None) as injector:
        for line in injector.output:
            if line == b"resume?\n":
                injector.input.write(b"resume" if may_resume(filters) else b"again")
                injector.input.flush()
                return filters if injector.output.read() == b"result 0\n" else None
            with suppress(ValueError):  # a line that is not hex says that no thread was stopped
                filters.append(bytes.fromhex(line.decode()))
    return None


class _Pipes(NamedTuple):
    input: IO[bytes]
    output: IO[bytes]


@contextmanager
def _injector(
    pid: int, call: Sequence[object], timeout: float, extra_safe_points: Sequence[int] | None
) -> Iterator[_Pipes]:
    """Runs the injector. `call` is a library, a function and its argument. If `extra_safe_points`
    is None, the injector sets no breakpoints at all."""
    injector = native_file("callfold.tracer", "callfold-inject")
    with access.explained(pid):
        task = access.live_task(pid)
        status = access.read_status(task)
        access.require_free(pid)
        # The memory is opened before any address is looked up. After an exec the descriptor reads
        # as empty, which tells the injector that the addresses are stale.
        memory = os.open(task / "mem", os.O_RDWR)
    try:
        modules = loaded_modules(pid)
        if not modules:
            raise CallfoldError(f"process {pid} is not an x86-64 program")
        libraries = [LoadedLibrary(memory, module) for module in modules[1:]]
        points = [*ecall_entries(pid, modules[0], libraries), *(extra_safe_points or ())]
        ignores_sigtrap = int(status["SigIgn"], 16) >> (signal.SIGTRAP - 1) & 1
        if extra_safe_points is None or ignores_sigtrap:
            points = []  # a breakpoint would make the kernel reset an ignored SIGTRAP
        with access.explained(pid):
            addresses = find_injection_addresses(pid, libraries)
        milliseconds = math.ceil(min(max(timeout, 0), _LONGEST_TIMEOUT) * 1000)
        numbers = [status["Tgid"], memory, milliseconds, *addresses, *dict.fromkeys(points)]
        # The injector gets its own terminal session, so that signals to our group miss it.
        with subprocess.Popen(
            list(map(str, [injector, *call, *numbers])),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            pass_fds=[memory],
            start_new_session=True,
        ) as running:
            assert running.stdin and running.stdout
            try:
                yield _Pipes(running.stdin, running.stdout)
            finally:
                running.stdin.close()  # after Ctrl-C, this tells the injector to clean up
                running.wait()
    finally:
        os.close(memory)


def _failure(pid: int, word: str, detail: str, timeout: float) -> CallfoldError:
    if word == "stopped":
        return access.stopped(pid)
    if word == "denied":
        with access.explained(pid):
            access.require_free(pid)
        return access.forbidden(pid, os.strerror(int(detail)))
    messages = {
        "timeout": f"no safe point came in {timeout:g} s: no thread of process {pid} began an "
        "ECall or sat waiting outside its enclave. It runs on unchanged; try again, or wait longer",
        "gone": f"process {pid} exited, or started another program, while callfold was attaching",
        "unloadable": f"process {pid} cannot load the library: {detail}. The file must be "
        "readable by that process's user, at that path in its own file system",
        "unfinished": f"the call in process {pid} has not returned; "
        "its thread will go back to its own work when it does",
    }
    return CallfoldError(messages.get(word, "the injector was killed"))
