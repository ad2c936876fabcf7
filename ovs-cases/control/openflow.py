"""Minimal OpenFlow 1.3 and JSON-RPC clients, which spare starting a tool for each request."""

import json
import os
import socket
import struct
from collections.abc import Iterable
from ipaddress import IPv4Network
from pathlib import Path
from typing import Any

from callfold.errors import CallfoldError

ADD, MODIFY, DELETE = 0, 1, 3

_VERSION = 4
_HELLO, _ERROR, _ECHO, _ECHO_REPLY, _FLOW_MOD = 0, 1, 2, 3, 14
_MULTIPART, _MULTIPART_REPLY, _BARRIER, _BARRIER_REPLY = 18, 19, 20, 21
_FLOWS, _AGGREGATE = 1, 2
_HEADER = struct.Struct("!BBH4x")
_ANY = 0xFFFFFFFF
_TIMEOUT_SECONDS = 120


def flow_mod(command: int, table: int, to: IPv4Network, port: int = 0, timeout: int = 0) -> bytes:
    """Returns a message that adds, modifies or deletes the flows `ip,nw_dst=to`.

    The flows output to `port`, unless that is 0. `timeout` is their hard timeout in seconds.
    """
    fixed = struct.pack("!16xBB2xHHIII4x", table, command, timeout, 0x8000, _ANY, _ANY, _ANY)
    apply_output = struct.pack("!HH4xHHI8x", 4, 24, 0, 16, port) if port else b""
    return _message(_FLOW_MOD, fixed + _match(to) + apply_output)


def flow_dump(table: int, to: IPv4Network) -> bytes:
    """Returns a message that lists the table's flows whose destination is within `to`."""
    return _statistics(_FLOWS, table, to, _ANY)


def _statistics(kind: int, table: int, to: IPv4Network, port: int) -> bytes:
    return _message(_MULTIPART, struct.pack("!H6xB3xII20x", kind, table, port, _ANY) + _match(to))


def _match(to: IPv4Network) -> bytes:
    ip = struct.pack("!IH", 0x80000A02, 0x0800)
    masked = struct.pack("!I", 0x80001908) + to.network_address.packed + to.netmask.packed
    return struct.pack("!HH", 1, 4 + len(ip + masked)) + ip + masked + bytes(2)


def _message(kind: int, body: bytes = b"") -> bytes:
    return _HEADER.pack(_VERSION, kind, _HEADER.size + len(body)) + body


class _Connection:
    def __init__(self, path: Path) -> None:
        self._name = path.name
        self._socket = socket.socket(socket.AF_UNIX)
        self._socket.settimeout(_TIMEOUT_SECONDS)
        # The socket is reached through its folder's descriptor, because its full path may be too
        # long for a socket address.
        folder = os.open(path.parent, os.O_PATH)
        try:
            self._socket.connect(f"/proc/self/fd/{folder}/{path.name}")
        except OSError as error:
            self.close()
            raise CallfoldError(f"cannot connect to {path}: {error}") from error
        finally:
            os.close(folder)
        self._buffer = b""

    def close(self) -> None:
        self._socket.close()

    def send(self, data: bytes) -> None:
        try:
            self._socket.sendall(data)
        except OSError as error:
            raise CallfoldError(f"cannot write to {self._name}: {error}") from error

    def _read_more(self) -> None:
        try:
            data = self._socket.recv(1 << 16)
        except OSError as error:
            raise CallfoldError(f"no answer on {self._name}: {error}") from error
        if not data:
            raise CallfoldError(f"the switch has closed {self._name}")
        self._buffer += data


class Controller(_Connection):
    """An OpenFlow connection to a bridge's management socket."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.send(_message(_HELLO))
        self._receive(_HELLO)

    def request(self, messages: Iterable[bytes] = ()) -> None:
        """Sends `messages` and waits until they and all earlier ones are done.

        Raises CallfoldError if the switch refused any of them.
        """
        self.send(b"".join([*messages, _message(_BARRIER)]))
        self._receive(_BARRIER_REPLY)

    def count(self, table: int, to: IPv4Network, port: int = _ANY) -> int:
        """Returns the number of the table's flows within `to` that output to `port`."""
        self.send(_statistics(_AGGREGATE, table, to, port))
        return int.from_bytes(self._receive(_MULTIPART_REPLY)[24:28], "big")

    def _receive(self, wanted: int) -> bytes:
        while True:
            while len(self._buffer) < max(_HEADER.size, int.from_bytes(self._buffer[2:4], "big")):
                self._read_more()
            _, kind, size = _HEADER.unpack_from(self._buffer)
            body, self._buffer = self._buffer[_HEADER.size : size], self._buffer[size:]
            if kind == wanted:
                return body
            if kind == _ERROR:
                raise CallfoldError(f"the switch refused a request: error {body[:4].hex(' ', 2)}")
            if kind == _ECHO:
                self.send(_message(_ECHO_REPLY, body))


class JsonRpc(_Connection):
    """A connection to the database, or to a daemon's control socket."""

    def ask(self, method: str, *parameters: object) -> None:
        self.send(json.dumps({"id": 0, "method": method, "params": parameters}).encode())

    def answer(self) -> Any:
        while True:
            try:
                received = self._buffer.decode()
                reply, end = json.JSONDecoder().raw_decode(received)
                break
            except ValueError:  # Part of the reply has not arrived yet.
                self._read_more()
        self._buffer = received[end:].encode()
        if reply["error"]:
            raise CallfoldError(f"{self._name} answered: {reply['error']}")
        return reply["result"]
