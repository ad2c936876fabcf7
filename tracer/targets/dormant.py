"""Wakes a *dormant* tracer, which is one that was preloaded without a session.

Such a tracer maps a small file, its *doorbell*, and looks at a counter in that file at each call.
The recorder writes a session's name there, and then increments the counter.
"""

import fcntl
import os
import struct
from contextlib import suppress
from pathlib import Path

from callfold.errors import CallfoldError
from callfold.tracer.process.access import inner_pid, root_of

_COUNTER, _NAME = struct.Struct("<Q"), struct.Struct("248s")  # struct doorbell in session.h


def find_doorbell(pid: int) -> Path | None:
    """Returns the doorbell, or None unless the process has a dormant tracer and an enclave."""
    path = root_of(pid) / f"dev/shm/callfold-{inner_pid(pid)}"
    try:
        descriptor = _open(path)
    except PermissionError as error:
        raise CallfoldError(f"process {pid} is another user's: record as that user") from error
    except OSError:
        return None
    try:
        with suppress(BlockingIOError):
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return None  # nobody holds the lock, so a dead process with this id left the file
        return path
    finally:
        os.close(descriptor)


def ring_doorbell(doorbell: Path, session: str, segment: str) -> None:
    """Asks the process to join a session, which it does at its next ECall or OCall."""
    descriptor = _open(doorbell)
    try:
        data = os.pread(descriptor, _COUNTER.size + _NAME.size, 0)
        # After the name comes the segment's path, which exists while its collector runs.
        earlier = data[_COUNTER.size :].rstrip(b"\0").partition(b"\0")[2]
        if earlier and os.path.exists(earlier):
            raise CallfoldError("that process is already being recorded")
        os.pwrite(descriptor, _NAME.pack(f"{session}\0{segment}".encode()), _COUNTER.size)
        os.pwrite(descriptor, _COUNTER.pack(_COUNTER.unpack_from(data)[0] + 1), 0)
    finally:
        os.close(descriptor)


def _open(path: Path) -> int:
    return os.open(path, os.O_RDWR | os.O_NOFOLLOW | os.O_NONBLOCK)
