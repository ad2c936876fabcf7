"""Wakes a tracer that was preloaded with no session, through the file that it watches."""

import fcntl
import os
import struct
from contextlib import suppress
from pathlib import Path

from callfold.errors import CallfoldError
from callfold.tracer.handover import as_seen_by
from callfold.tracer.process_access import read_status

_RINGS, _NAME = struct.Struct("<Q"), struct.Struct("248s")  # struct doorbell in session.h


def find_doorbell(pid: int) -> Path | None:
    """None unless the process has a dormant tracer and has created an enclave."""
    own_pid = read_status(Path(f"/proc/{pid}")).get("NSpid", str(pid)).split()[-1]
    path = as_seen_by(pid, f"/dev/shm/callfold-{own_pid}")
    try:
        descriptor = _open(path)
    except PermissionError as error:
        raise CallfoldError(f"process {pid} is another user's: record as that user") from error
    except OSError:
        return None
    try:
        with suppress(BlockingIOError):
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return None  # nobody holds it, so an earlier process with this id left it
        return path
    finally:
        os.close(descriptor)


def ring(doorbell: Path, session: str, segment: str) -> None:
    """The process joins at its next ECall or OCall."""
    descriptor = _open(doorbell)
    try:
        data = os.pread(descriptor, _RINGS.size + _NAME.size, 0)
        # After the name comes the segment's path, which exists while its collector runs.
        earlier = data[_RINGS.size :].rstrip(b"\0").partition(b"\0")[2]
        if earlier and os.path.exists(earlier):
            raise CallfoldError("that process is already being recorded")
        os.pwrite(descriptor, _NAME.pack(f"{session}\0{segment}".encode()), _RINGS.size)
        os.pwrite(descriptor, _RINGS.pack(_RINGS.unpack_from(data)[0] + 1), 0)
    finally:
        os.close(descriptor)


def _open(path: Path) -> int:
    return os.open(path, os.O_RDWR | os.O_NOFOLLOW | os.O_NONBLOCK)
