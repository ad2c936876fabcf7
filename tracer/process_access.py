"""Whether a process can be attached to, and if not, why and what to do."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from callfold.errors import CallfoldError

_YAMA = Path("/proc/sys/kernel/yama/ptrace_scope")
_CAP_SYS_PTRACE = 1 << 19
_DORMANT = "A service can instead be started with the tracer dormant: see docs/recording.md"


def read_status(task: Path) -> dict[str, str]:
    lines = (task / "status").read_text(errors="replace").split("\n")
    return {name: value.strip() for name, _, value in (line.partition(":") for line in lines)}


def live_task(pid: int) -> Path:
    """The /proc folder of a thread: the first, unless that one has exited and left the others."""
    for task, status in _tasks(pid):
        if status["State"][0] not in "ZX":
            return task
    raise ProcessLookupError


def require_free(pid: int) -> None:
    """Raise if the process is stopped, or has a debugger."""
    for _, status in _tasks(pid):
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
    """Put the errors of reading /proc/PID into words."""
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
    return CallfoldError(f"cannot attach to process {pid}: {reason}. {_DORMANT}")


def _tasks(pid: int) -> Iterator[tuple[Path, dict[str, str]]]:
    for tid in sorted(map(int, os.listdir(f"/proc/{pid}/task")), key=lambda tid: tid != pid):
        task = Path(f"/proc/{pid}" if tid == pid else f"/proc/{pid}/task/{tid}")
        with suppress(FileNotFoundError, ProcessLookupError):  # it has just exited
            yield task, read_status(task)


def _reason(pid: int) -> str | None:
    """The kernel gives one error for all of these, so its checks are repeated here."""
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
