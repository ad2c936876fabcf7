"""Passes a descriptor of shared memory over a Unix socket.

This serves processes that cannot open the memory by its path, because they run as another user or
in another namespace.
"""

import os
import secrets
import select
import socket
import struct
import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path

_CREDENTIALS = struct.Struct("3i")


class Handover:
    """A server thread that sends the descriptor to each entitled process that connects.

    Any process may connect. `is_entitled` is given the process id that the kernel reports.
    """

    def __init__(self, memory: str, is_entitled: Callable[[int], bool], root: Path = Path("/")):
        """Starts serving the memory that this process can open at the path `memory`.

        `root` is the root of the file system that the receiving processes see.
        """
        self._memory, self._is_entitled = memory, is_entitled
        self._cleanup, self._listeners = ExitStack(), list[socket.socket]()
        name = f"callfold-{secrets.token_hex(8)}.socket"
        # There are two sockets, because an abstract socket cannot be reached from another network
        # namespace, and a socket file may be hidden from another mount namespace.
        self._listen(f"\0{name}")
        self.addresses = f"@{name}"  # in the form that shared_memory_map() takes
        with suppress(OSError):
            # The folder is held open, because a root such as /proc/PID/root vanishes when its
            # process ends.
            folder = os.open(root / "dev/shm", os.O_PATH)
            self._cleanup.callback(os.close, folder)
            self._listen(f"/proc/self/fd/{folder}/{name}")
            self._cleanup.callback(_remove, name, folder)
            os.chmod(name, 0o666, dir_fd=folder)
            self.addresses += f" /dev/shm/{name}"
        self._server = threading.Thread(target=self._serve, daemon=True)
        self._server.start()

    def close(self) -> None:
        for listener in self._listeners:
            listener.shutdown(socket.SHUT_RDWR)
        self._server.join()
        self._cleanup.close()

    def _listen(self, address: str) -> None:
        listener = self._cleanup.enter_context(socket.socket(socket.AF_UNIX))
        listener.bind(address)
        listener.listen()
        self._listeners.append(listener)

    def _serve(self) -> None:
        waiting = select.poll()
        for listener in self._listeners:
            waiting.register(listener, select.POLLIN)
        by_descriptor = {listener.fileno(): listener for listener in self._listeners}
        while True:
            for descriptor, events in waiting.poll():
                if events & select.POLLHUP:
                    return
                with suppress(OSError):  # The peer may have exited, or the memory may be gone.
                    self._answer(by_descriptor[descriptor].accept()[0])

    def _answer(self, peer: socket.socket) -> None:
        with peer:
            credentials = peer.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size)
            if self._is_entitled(_CREDENTIALS.unpack(credentials)[0]):
                with open(self._memory, "r+b") as memory:
                    socket.send_fds(peer, [b"."], [memory.fileno()])


def _remove(name: str, folder: int) -> None:
    with suppress(FileNotFoundError):
        os.unlink(name, dir_fd=folder)
