"""Finds an enclave's addresses in a running process, by reading its uRTS's list of enclaves."""

import struct
from collections.abc import Callable, Iterator
from pathlib import Path

from callfold.errors import CallfoldError
from callfold.tracer.elf.binary import Binary
from callfold.tracer.process.maps import PAGE, Module, loaded_modules

# A reader takes an address and a size, and returns fewer bytes where memory is not mapped.
Reader = Callable[[int, int], bytes]

_SIMULATOR_LIST = "callfold_sim_enclaves"
_MAX_ENCLAVES = 1024
_WRITABLE = 2


def enclave_ranges(pid: int, eid: int, read: Reader) -> list[range]:
    """Returns the enclave's address ranges. Raises CallfoldError if they cannot be measured."""
    is_simulated = False
    for module in loaded_modules(pid):
        for name, find in (("libcallfold_urts", _in_simulator), ("sgx_urts_sim", _in_intel_sdk)):
            if name in Path(module.path).name:
                is_simulated = True
                binary = Binary.open(module.readable_path)
                if binary and (ranges := find(binary, module, eid, read)):
                    return ranges
    if is_simulated:
        raise CallfoldError("its addresses were not found in this version of the uRTS")
    raise CallfoldError(
        "its uRTS is not a simulation's, and on hardware the kernel does not say which of an "
        "enclave's pages were touched; record a build in simulation mode"
    )


def _in_simulator(binary: Binary, module: Module, eid: int, read: Reader) -> list[range]:
    """Walks the simulator's list of `struct enclave` (toolchain/sim/urts/enclave.h)."""
    if _SIMULATOR_LIST not in binary.addresses:
        return []
    (entry,) = _words(read, module.bias + binary.addresses[_SIMULATOR_LIST], 1)
    for _ in range(_MAX_ENCLAVES):
        found, entry, memory, memory_size, segments, segments_size = _words(read, entry, 6)
        if found == eid:
            return [range(memory, memory + memory_size), range(segments, segments + segments_size)]
        if not entry:
            break
    return []


def _in_intel_sdk(binary: Binary, module: Module, eid: int, read: Reader) -> list[range]:
    """Searches Intel's uRTS for its list of enclaves, by trying each global word as the head.

    No function gives the addresses, and the uRTS may be stripped. A node of the list holds an id, a
    pointer to a `CEnclave` and the next node. A `CEnclave` begins with the same id, its address and
    its size, which is a power of two.
    """
    tried = {0}
    for first in _globals(binary, module, read):
        node = first
        for _ in range(_MAX_ENCLAVES):
            if node in tried or node % 8:
                break
            tried.add(node)
            key, enclave, node = _words(read, node, 3)
            if key == eid:
                found, start, size = _words(read, enclave, 3)
                if found == eid and start % PAGE == 0 and size > PAGE and size.bit_count() == 1:
                    return [range(start, start + size)]
    return []


def _globals(binary: Binary, module: Module, read: Reader) -> Iterator[int]:
    for segment in binary.segments:
        if segment.p_type == "PT_LOAD" and segment.p_flags & _WRITABLE:
            start = (module.bias + segment.p_vaddr + 7) & ~7
            yield from _words(read, start, segment.p_memsz // 8)


def _words(read: Reader, address: int, count: int) -> tuple[int, ...]:
    """Reads `count` 64-bit words. Memory that cannot be read counts as zeroes."""
    return struct.unpack(f"<{count}Q", read(address, 8 * count).ljust(8 * count, b"\0"))
