"""Checks that a running process's seccomp filters let the tracer make its system calls."""

import os
import struct
from collections.abc import Iterator
from pathlib import Path

from callfold.errors import CallfoldError
from callfold.tracer.injector.injection import read_filters
from callfold.tracer.process import access

# These are all the system calls that the tracer makes, directly or through glibc, with their
# numbers on x86-64.
SYSTEM_CALLS = {
    "read": 0, "close": 3, "stat": 4, "fstat": 5, "lstat": 6, "mmap": 9, "mprotect": 10,
    "munmap": 11, "brk": 12, "rt_sigprocmask": 14, "rt_sigreturn": 15, "pread64": 17, "mremap": 25,
    "madvise": 28, "getpid": 39, "socket": 41, "connect": 42, "recvmsg": 47, "setsockopt": 54,
    "flock": 73, "getcwd": 79, "unlink": 87, "readlink": 89, "getrusage": 98, "prctl": 157,
    "gettid": 186, "futex": 202, "sched_getaffinity": 204, "restart_syscall": 219,
    "clock_gettime": 228, "clock_nanosleep": 230, "openat": 257, "newfstatat": 262,
    "fallocate": 285, "prlimit64": 302, "getrandom": 318, "sigaltstack": 131,
}  # fmt: skip

_INSTRUCTION = struct.Struct("<HBBI")
_LOAD_ABSOLUTE, _AND, _JUMP_ALWAYS, _RETURN = 0x20, 0x54, 0x05, 0x06
_CLASS, _JUMP_CLASS, _RETURN_CLASS = 0x07, 0x05, 0x06
_JUMP_IF_EQUAL, _JUMP_IF_GREATER, _JUMP_IF_AT_LEAST, _JUMP_IF_SET = 0x15, 0x25, 0x35, 0x45
_X86_64 = 0xC000003E
_ACTION, _KILL_THREAD, _TRAP, _KILL_PROCESS = 0xFFFF0000, 0, 0x00030000, 0x80000000
_STRICT_MODE, _CAP_SYS_ADMIN = "1", 1 << 21


def require_harmless(pid: int, timeout: float) -> None:
    """Raises if a filter may kill the process for one of the tracer's system calls."""
    # A filter that only makes a system call fail does no harm.
    with access.explained(pid):
        states = {_state(status) for _, status in access.tasks(pid)}
    if all(mode == "0" for mode, _ in states) or _has_our_filters(pid, states):
        return
    is_readable = len(states) == 1 and next(iter(states))[0] != _STRICT_MODE
    filters = None
    if is_readable and may_read_filters():
        filters = read_filters(pid, timeout, _may_resume)
    if not is_readable:
        why = "its threads' seccomp filters differ, or allow almost nothing"
    elif filters is None:
        why = "it has a seccomp filter that callfold cannot read, as that takes CAP_SYS_ADMIN"
    elif fatal := _fatal_calls(filters):
        why = f"its seccomp filter may kill it for {', '.join(fatal)}, which the tracer calls"
    else:
        return
    raise CallfoldError(
        f"cannot record process {pid}: {why}. It runs on unchanged. If it allows systemd's "
        "@system-service set, or the calls that docs/recording.md lists, pass --trust-seccomp"
    )


def may_read_filters() -> bool:
    """Returns whether we have CAP_SYS_ADMIN and no filter of our own, as the kernel demands."""
    ours = access.read_status(Path("/proc/self"))
    return bool(int(ours["CapEff"], 16) & _CAP_SYS_ADMIN) and _state(ours)[0] == "0"


def _fatal_calls(filters: list[bytes]) -> list[str]:
    return [
        name
        for name, number in SYSTEM_CALLS.items()
        if any(may_kill(each, number) for each in filters)
    ]


def _may_resume(filters: list[bytes]) -> bool:
    return not any(may_kill(each, SYSTEM_CALLS["restart_syscall"]) for each in filters)


def _state(status: dict[str, str]) -> tuple[str, str]:
    """Returns a thread's seccomp mode and its number of filters."""
    return status.get("Seccomp", "0"), status.get("Seccomp_filters", "")


def _has_our_filters(pid: int, states: set[tuple[str, str]]) -> bool:
    """Returns whether the process shares callfold's container and has added no filter of its own.
    Those filters are harmless, since callfold makes the same system calls under them."""
    ours = _state(access.read_status(Path("/proc/self")))
    try:
        return bool(ours[1]) and states == {ours} and _mounts(pid) == _mounts(os.getpid())
    except OSError:
        return False


def _mounts(pid: int) -> str:
    return Path(f"/proc/{pid}/mountinfo").read_text(errors="replace").partition("\n")[0]


def may_kill(program: bytes, number: int) -> bool:
    """Returns whether a BPF filter may kill or trap on this system call, for any arguments."""
    code = list(_INSTRUCTION.iter_unpack(program))
    fields = {0: number, 4: _X86_64}  # the known fields of struct seccomp_data, by offset
    # Jumps only lead forward, so one pass follows every path. `reached` holds the values that the
    # accumulator may have at each instruction, with None for an unknown value.
    reached: list[set[int | None]] = [{None}, *(set() for _ in code)]
    for at, (operation, if_true, if_false, constant) in enumerate(code):
        for value in reached[at]:
            if operation & _CLASS == _RETURN_CLASS:
                is_fatal = constant & _ACTION in (_KILL_THREAD, _TRAP, _KILL_PROCESS)
                if operation != _RETURN or is_fatal:  # a computed action may be any
                    return True
            elif operation == _JUMP_ALWAYS:
                reached[at + 1 + constant].add(value)
            elif operation & _CLASS == _JUMP_CLASS:
                for holds in _outcomes(operation, value, constant):
                    reached[at + 1 + (if_true if holds else if_false)].add(value)
            elif operation == _AND and value is not None:
                reached[at + 1].add(value & constant)
            else:
                reached[at + 1].add(fields.get(constant) if operation == _LOAD_ABSOLUTE else None)
    return False


def _outcomes(operation: int, value: int | None, constant: int) -> Iterator[bool]:
    """Yields each result that a conditional jump's test may have."""
    tests = {}
    if value is not None:
        tests = {
            _JUMP_IF_EQUAL: value == constant,
            _JUMP_IF_GREATER: value > constant,
            _JUMP_IF_AT_LEAST: value >= constant,
            _JUMP_IF_SET: bool(value & constant),
        }
    yield from [tests[operation]] if operation in tests else [True, False]
