"""Hands the session's shared memory to one running process, which may be another user's."""

import os
import secrets
import socket
import struct
import threading
from contextlib import suppress
from pathlib import Path

from callfold.errors import CallfoldError

_CREDENTIALS = struct.Struct("3i")


def as_seen_by(pid: int, path: str) -> Path:
    """A path of that process's, which may have a root or a /dev/shm of its own."""
    root = Path(f"/proc/{pid}/root")
    return root / path.lstrip("/") if os.access(root, os.X_OK) else Path(path)


class Handover:
    def __init__(self, pid: int, segment: str) -> None:
        self.path = f"/dev/shm/callfold-{secrets.token_hex(8)}.socket"  # as the process sees it
        self._pid = pid
        self._segment = segment
        self._socket = socket.socket(socket.AF_UNIX)
        here = as_seen_by(pid, self.path)
        try:
            self._folder = os.open(here.parent, os.O_PATH)  # outlives the process
            self._socket.bind(str(here))
            here.chmod(0o666)  # anyone may knock; only that process gets an answer
            self._socket.listen()
        except OSError as error:
            self._socket.close()
            raise CallfoldError(f"cannot make a socket in {here.parent}: {error}") from error
        self._server = threading.Thread(target=self._serve, daemon=True)
        self._server.start()

    def close(self) -> None:
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)
        self._server.join()
        self._socket.close()
        os.close(self._folder)

    def _serve(self) -> None:
        try:
            while not self._serve_one():
                pass
        except OSError:
            pass  # closed, or the collector is gone
        finally:
            with suppress(OSError):
                os.unlink(os.path.basename(self.path), dir_fd=self._folder)

    def _serve_one(self) -> bool:
        peer, _ = self._socket.accept()
        with peer:
            credentials = peer.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size)
            if _CREDENTIALS.unpack(credentials)[0] != self._pid:
                return False
            with open(self._segment, "r+b") as memory:
                socket.send_fds(peer, [b"."], [memory.fileno()])
        return True
