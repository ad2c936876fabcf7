"""Says why a command that we started gave no calls."""

import os
import shutil
import stat
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from callfold.store.trace.status import status_name
from callfold.tracer.collector.collector import CollectorSummary
from callfold.tracer.elf.binary import Binary, mentions
from callfold.tracer.process.access import read_status
from callfold.tracer.process.maps import mapped_files
from callfold.tracer.targets.target import tracer_library

_ADVICE = "Run callfold inside of whatever starts it"
_NOT_LOADED = 127  # the exit status of the dynamic loader and of the shell
_SETUID = "is setuid or setgid, or has file capabilities, so the loader preloads no tracer into it"


def why_unreached(pids: Iterable[int]) -> str:
    """Returns why one of these processes has a uRTS but is not being recorded, or ""."""
    for pid in pids:
        with suppress(OSError):
            program = os.readlink(f"/proc/{pid}/exe")
            # The name of the program, or of a folder, says nothing about what is loaded.
            names = {os.path.basename(path) for path in mapped_files(pid) - {program}}
            has_urts = any("_urts" in name for name in names)
            has_joined = any("callfold-session" in name for name in names)
            if has_urts and not has_joined:
                return f"{program} {_cause(pid, has_tracer=tracer_library().name in names)}"
    return ""


def _cause(pid: int, *, has_tracer: bool) -> str:
    folder, library = Path(f"/proc/{pid}"), tracer_library()
    if _is_privileged(folder / "exe"):
        return _SETUID
    variables = (folder / "environ").read_bytes()
    if os.fsencode(library.name) not in variables or b"CALLFOLD_SESSION=" not in variables:
        return f"was started without LD_PRELOAD or CALLFOLD_SESSION, as `sudo` does. {_ADVICE}"
    if has_tracer:
        return f"shares no namespace with callfold through which to reach it. {_ADVICE}"
    if not Path(f"{folder}/root{library}").exists():
        return f"runs in a mount namespace or a root that lacks {library}. {_ADVICE}"
    user = read_status(folder)["Uid"].split()[1]
    return f"runs as another user (uid {user}), who has no permission to read {library}"


def why_no_calls(
    command: Sequence[str], status: int | None, summary: CollectorSummary, unreached: str
) -> str:
    """Returns the likeliest cause. `unreached` is what `why_unreached` found during the run."""
    if summary.enclaves:
        return "it created an enclave, and never called it"
    if summary.creation_error:
        return f"it could not create its enclave ({status_name(summary.creation_error)})"
    # If a host did join, `unreached` may describe it in the moment before it joined.
    if unreached and not summary.hosts:
        return unreached
    if status == _NOT_LOADED and not summary.hosts:
        return f"it ended with status {status}, as when a program or its library is not found"
    for at, word in enumerate(command):
        if (path := shutil.which(word)) and (why := _from_file(path, at, summary)):
            return f"{word} {why}"
    if not summary.processes:
        return "the tracer was not loaded, as happens with a statically linked program"
    return "no process that the tracer was loaded into created an enclave"


def _from_file(path: str, position: int, summary: CollectorSummary) -> str:
    """Returns a cause that a program's file shows, or "". This serves for a program that ended too
    soon to be seen running. `position` is its index among the command's words."""
    program = Binary.open(path) if mentions(path, b"sgx_ecall") else None
    if not program:
        return ""
    imports = set(program.imports.values())
    if "dlmopen" in imports:
        return "may load its uRTS with dlmopen, into a namespace that no tracer is preloaded into"
    if "sgx_ecall" in program.addresses and "dlsym" not in imports:
        return "has its uRTS linked statically, where no tracer can get in front of it"
    if _is_privileged(Path(path)):
        return _SETUID
    if position and not summary.hosts:
        return (
            "did not get the tracer, or never ran. What starts it may drop LD_PRELOAD, or change "
            f"to a namespace or to another user without permission to read {tracer_library()}"
        )
    return ""


def _is_privileged(program: Path) -> bool:
    status = program.stat()
    changes_user = status.st_mode & stat.S_ISUID and status.st_uid != os.getuid()
    changes_group = status.st_mode & stat.S_ISGID and status.st_gid != os.getgid()
    return bool(changes_user or changes_group or "security.capability" in os.listxattr(program))
