"""Loads a library into a running process and calls one function of it, as a debugger would."""

import math
import os
import signal
import subprocess
from collections.abc import Sequence
from pathlib import Path

from callfold.errors import CallfoldError
from callfold.paths import native_file
from callfold.tracer import process_access as access
from callfold.tracer.landmarks import Image, ecall_entries, find_landmarks
from callfold.tracer.process_maps import loaded_modules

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
    """At a safe point, make the process load `library` for good and run
    `int function(const char *argument)`; return its result.

    `timeout` bounds the wait for a safe point. `extra_safe_points` are run-time addresses of
    function entries. The other threads keep running. The function should wait with poll, never
    nanosleep, which makes the kernel forget how long the borrowed thread had left to sleep."""
    injector = native_file(__file__, "callfold-inject")
    with access.explained(pid):
        task = access.live_task(pid)
        status = access.read_status(task)
        access.require_free(pid)
        # Opened first: it goes dead at an exec, and so shows that the addresses are out of date.
        memory = os.open(task / "mem", os.O_RDWR)
    try:
        modules = loaded_modules(pid)
        if not modules:
            raise CallfoldError(f"process {pid} is not an x86-64 program")
        libraries = [Image(memory, module) for module in modules[1:]]
        points = [*ecall_entries(pid, modules[0], libraries), *extra_safe_points]
        if int(status["SigIgn"], 16) >> (signal.SIGTRAP - 1) & 1:
            points = []  # a breakpoint would make the kernel reset the signal's action
        with access.explained(pid):
            landmarks = find_landmarks(pid, libraries)
        milliseconds = math.ceil(min(max(timeout, 0), _LONGEST_TIMEOUT) * 1000)
        numbers = [status["Tgid"], memory, milliseconds, *landmarks, *dict.fromkeys(points)]
        verdict = _run([injector, library.absolute(), function, argument, *numbers], memory)
    finally:
        os.close(memory)
    word, _, detail = verdict.partition(" ")
    if word != "result":
        raise _failure(pid, word, detail, timeout)
    return int(detail)


def _run(command: Sequence[object], memory: int) -> str:
    # In a session of its own, out of reach of what is sent to this process's group.
    with subprocess.Popen(
        list(map(str, command)),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        pass_fds=[memory],
        start_new_session=True,
    ) as injector:
        assert injector.stdin and injector.stdout
        try:
            return injector.stdout.read().decode(errors="replace").strip()
        finally:
            injector.stdin.close()  # after Ctrl-C, this tells it to clean up
            injector.wait()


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
