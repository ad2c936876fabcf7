"""Sends packets through a running switch, and reports where they come out."""

import json
import struct
import time
from collections.abc import Iterator, Sequence
from ipaddress import IPv4Address
from pathlib import Path

from callfold.errors import CallfoldError
from callfold.ovs.switch import BRIDGE, PORTS, Switch

QUEUE_LENGTH = 100
"""A dummy port drops the packets that it is given beyond this many at a time."""

_TIMEOUT_SECONDS = 60
_PCAP_HEADER_SIZE = 24
_PCAP_RECORD = struct.Struct("=8xI4x")


def udp_packet(destination: str, source: str = "192.0.2.1") -> bytes:
    """Returns an Ethernet frame with an empty UDP datagram. The switch ignores its checksums."""
    ethernet = bytes.fromhex("020000000002 020000000001 0800")
    addresses = IPv4Address(source).packed + IPv4Address(destination).packed
    ip = struct.pack("!BxH4xBB2x", 0x45, 28, 64, 17) + addresses
    return (ethernet + ip + struct.pack("!HHH2x", 1024, 9, 8)).ljust(60, b"\0")


def tcp_packet(hosts: tuple[str, str], addresses: tuple[str, str], service: int) -> bytes:
    """Returns an Ethernet frame with an empty TCP segment for the port `service`.

    `hosts` and `addresses` hold the Ethernet and the IP addresses, each with the source first.
    """
    ethernet = bytes.fromhex(f"{hosts[1]} {hosts[0]} 0800".replace(":", ""))
    ip = struct.pack("!BxH4xBB2x", 0x45, 40, 64, 6)
    ip += b"".join(IPv4Address(address).packed for address in addresses)
    return (ethernet + ip + struct.pack("!HH8xB7x", 1024, service, 5 << 4)).ljust(60, b"\0")


class DummyPorts:
    """Feeds packets into the bridge's dummy ports, and captures what the ports send.

    The constructor reconfigures the bridge, to give each port a pcap file for its output.
    """

    def __init__(self, switch: Switch) -> None:
        self._switch = switch
        self._files = {port: switch.directory / f"p{port}.pcap" for port in PORTS}
        commands = []
        for port, path in self._files.items():
            path.unlink(missing_ok=True)
            quoted = json.dumps(str(path))
            commands += ["--", "set", "Interface", f"p{port}", f"options:tx_pcap={quoted}"]
        switch.vsctl(*commands)
        self._offsets = dict.fromkeys(PORTS, _PCAP_HEADER_SIZE)

    def send(self, port: int, packets: Sequence[bytes]) -> dict[int, list[bytes]]:
        """Feeds packets into `port`, and returns the packets that came out, by output port."""
        for start in range(0, len(packets), QUEUE_LENGTH):
            batch = [packet.hex() for packet in packets[start : start + QUEUE_LENGTH]]
            target = self._received(port) + len(batch)
            self._switch.appctl("netdev-dummy/receive", f"p{port}", *batch)
            deadline = time.monotonic() + _TIMEOUT_SECONDS
            # One thread both forwards packets and answers dump-ports, so a packet that it has
            # counted has already gone out.
            while self._received(port) < target:
                if time.monotonic() > deadline:
                    raise CallfoldError(f"the switch takes no packets from port {port}")
        output = {port: list(self._new_packets(port, path)) for port, path in self._files.items()}
        return {port: sent for port, sent in output.items() if sent}

    def _received(self, port: int) -> int:
        statistics = self._switch.ofctl("--no-names", "dump-ports", BRIDGE, str(port))
        return int(statistics.partition("rx pkts=")[2].partition(",")[0])

    def _new_packets(self, port: int, path: Path) -> Iterator[bytes]:
        with path.open("rb") as capture:
            capture.seek(self._offsets[port])
            while record := capture.read(_PCAP_RECORD.size):
                yield capture.read(_PCAP_RECORD.unpack(record)[0])
                self._offsets[port] = capture.tell()
