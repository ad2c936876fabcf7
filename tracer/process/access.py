"""Checks that a process can be attached to, and otherwise explains why not and what to do."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from callfold.errors import CallfoldError

_YAMA = Path("/proc/sys/kernel/yama/ptrace_scope")
_CAP_SYS_PTRACE = 1 << 19
_DORMANT_ADVICE = "A service can instead be started with the tracer dormant: see docs/recording.md"


def read_status(task: Path) -> dict[str, str]:
    lines = (task / "status").read_text(errors="replace").split("\n")
    return {name: value.strip() for name, _, value in (line.partition(":") for line in lines)}


def inner_pid(pid: int) -> int:
    """Returns the id by which a process knows itself, which differs in a PID namespace."""
    return int(read_status(Path(f"/proc/{pid}")).get("NSpid", str(pid)).split()[-1])


def live_task(pid: int) -> Path:
    """Returns the /proc folder of a live thread: the main thread, unless that has exited."""
    for task, status in tasks(pid):
        if status["State"][0] not in "ZX":
            return task
    raise ProcessLookupError


def root_of(pid: int) -> Path:
    """Returns the process's root folder, since it may have a root or a /dev/shm of its own."""
    root = Path(f"/proc/{pid}/root")
    return root if os.access(root, os.X_OK) else Path("/")


def require_free(pid: int) -> None:
    """Raises if the process is stopped, or has a debugger."""
    for _, status in tasks(pid):
        if tracer := int(status["TracerPid"]):
            raise CallfoldError(
                f"process {pid} is already traced by process {tracer}: detach that one first"
            )
        if status["State"].startswith("T"):
            raise stopped(pid)


def stopped(pid: int) -> CallfoldError:
    return CallfoldError(f"process {pid} is stopped: continue it with `kill -CONT {pid}` first")


@contextmanager
def explained(pid: int) -> Iterator[None]:
    """Turns an OSError from reading /proc/PID into a CallfoldError that explains it."""
    try:
        yield
    except (FileNotFoundError, ProcessLookupError) as error:
        raise CallfoldError(f"there is no process {pid}") from error
    except OSError as error:
        raise forbidden(pid, error.strerror or str(error)) from error


def forbidden(pid: int, error: str) -> CallfoldError:
    try:
        reason = _reason(pid)
    except OSError:
        reason = None
    reason = reason or (
        f"the system refuses ({error}). Look for a seccomp, SELinux or AppArmor rule against ptrace"
    )
    return CallfoldError(f"cannot attach to process {pid}: {reason}. {_DORMANT_ADVICE}")


def tasks(pid: int) -> Iterator[tuple[Path, dict[str, str]]]:
    """Yields the /proc folder and the status of each thread, the main thread first."""
    for tid in sorted(map(int, os.listdir(f"/proc/{pid}/task")), key=lambda tid: tid != pid):
        task = Path(f"/proc/{pid}" if tid == pid else f"/proc/{pid}/task/{tid}")
        with suppress(FileNotFoundError, ProcessLookupError):  # the thread has just exited
            yield task, read_status(task)


def _reason(pid: int) -> str | None:
    """Returns why ptrace is refused. The kernel gives one error for every cause, so its checks are
    repeated here."""
    scope = int(_YAMA.read_text()) if _YAMA.exists() else 0
    if scope == 3:
        return "kernel.yama.ptrace_scope is 3, which forbids all attaching until a reboot"
    task = live_task(pid)
    ours, theirs = read_status(Path("/proc/self")), read_status(task)
    if int(ours["CapEff"], 16) & _CAP_SYS_PTRACE:
        return None
    if os.geteuid() == 0 or not int(ours["CapBnd"], 16) & _CAP_SYS_PTRACE:
        fix = "CAP_SYS_PTRACE is missing here: start the container with `--cap-add SYS_PTRACE`"
    else:
        fix = "Run callfold with sudo"
    if others := set(theirs["Uid"].split()[:3]) - {str(os.geteuid())}:
        return f"it belongs to another user (uid {min(others)}). {fix}"
    if others := set(theirs["Gid"].split()[:3]) - {str(os.getegid())}:
        return f"it runs under another group (gid {min(others)}). {fix}"
    if (task / "mem").stat().st_uid != os.geteuid():
        return f"it is not dumpable, as after a change of user or PR_SET_DUMPABLE. {fix}"
    if int(theirs["CapPrm"], 16) & ~int(ours["CapEff"], 16):
        return f"it has capabilities that callfold lacks. {fix}"
    if scope:
        setting = "kernel.yama.ptrace_scope"
        return f"{setting} is {scope}. {fix}, or allow it with `sysctl {setting}=0`"
    return None
