"""Generates the packet examples' input capture, which is the same every time."""

import struct
from ipaddress import IPv4Address
from pathlib import Path

FRAMES = 2000
FLOWS = 63
_NETWORKS = ("198.51.100.0", "198.51.100.128", "198.51.100.0", "192.0.2.0", "203.0.113.0")
# The sizes are seven small frames, four medium and one full, as in the usual Internet mix (IMIX).
_SIZES = (60, 590, 60, 60, 590, 60, 1514, 60, 590, 60, 60, 590)
_ETHERNET = bytes.fromhex("02000a000001 02000a0000fe 0800")
_UDP = 17


def write_capture(path: Path) -> None:
    """Writes UDP-over-Ethernet frames in pcap format. A few packets have a TTL of 1."""
    with path.open("wb") as file:
        file.write(struct.pack("<IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, 0xFFFF, 1))
        for number in range(FRAMES):
            frame = _frame(number)
            file.write(struct.pack("<IIII", 0, 10 * number, len(frame), len(frame)) + frame)


def _frame(number: int) -> bytes:
    flow = number % FLOWS
    source = IPv4Address("10.1.0.1") + flow
    destination = IPv4Address(_NETWORKS[flow % len(_NETWORKS)]) + 1 + flow
    size = _SIZES[number % len(_SIZES)] - len(_ETHERNET)
    ttl = 1 if number % 97 == 0 else 64
    ip = struct.pack("!BBHHHBB", 0x45, 0, size, number, 0, ttl, _UDP)
    addresses = source.packed + destination.packed
    checksum = -sum(struct.unpack("!9H", ip + addresses)) % 0xFFFF
    udp = struct.pack("!HHHH", 40000 + flow, 443, size - 20, 0)
    payload = f"packet {number}".encode().ljust(size - 28, b".")
    return _ETHERNET + ip + checksum.to_bytes(2, "big") + addresses + udp + payload
