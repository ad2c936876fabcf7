"""Finds the addresses that the injector needs in a process. They are read from its memory, because
an upgrade may have replaced the files, and a container may hide them."""

import os
import re
import struct
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from callfold.errors import CallfoldError
from callfold.tracer.elf.binary import Binary
from callfold.tracer.process.maps import PAGE, Module, read_segments

_STUB_BYTES = 128
_SIGNAL_RETURN = bytes.fromhex("48c7c00f0000000f05")  # mov $SYS_rt_sigreturn, %rax; syscall
_GLIBC = re.compile(r"lib(c|dl)(\.so\.\d|-2\.\d+\.so)")
_DYNAMIC, _HASH, _STRTAB, _SYMTAB, _GNU_HASH = 2, 4, 5, 6, 0x6FFFFEF5
_SYMBOL = struct.Struct("<I2xHQ8x")


class InjectionAddresses(NamedTuple):
    """The addresses of `struct job` in injector.h, in the order of the injector's arguments."""

    dlopen: int
    dlsym: int
    dlerror: int
    errno_location: int
    libc_start: int
    libc_end: int
    signal_return: int
    padding: int


class LoadedLibrary:
    """A library in another process's memory. While being loaded or unloaded, it exports nothing."""

    def __init__(self, memory: int, module: Module) -> None:
        self.name = os.path.basename(module.path)
        self._memory, self._bias = memory, module.bias
        self._tables: dict[int, int] = {}
        self.code: list[range] = []
        with suppress(OSError, struct.error):
            for segment in read_segments(lambda size, at: self.read(module.bias + at, size)):
                start = module.bias + segment.address
                if segment.is_code:
                    self.code.append(range(start, start + segment.size))
                elif segment.kind == _DYNAMIC:
                    self._tables = dict(struct.iter_unpack("<QQ", self.read(start, segment.size)))

    def read(self, address: int, size: int) -> bytes:
        return os.pread(self._memory, size, address)

    def export(self, name: str) -> int | None:
        """Returns the run-time address of an exported symbol, or None."""
        wanted = name.encode() + b"\0"
        with suppress(OSError, OverflowError, KeyError, ZeroDivisionError, struct.error):
            for index in self._candidates(name):
                entry = self.read(self._table(_SYMTAB) + index * _SYMBOL.size, _SYMBOL.size)
                text, section, address = _SYMBOL.unpack(entry)
                if section and self.read(self._table(_STRTAB) + text, len(wanted)) == wanted:
                    return self._bias + int(address)
        return None

    def _table(self, tag: int) -> int:
        """Returns the run-time address of the table that a dynamic entry names. The loader has
        already relocated the entry, unless the dynamic section is read-only."""
        address = self._tables[tag]
        return address if address >= self._bias else self._bias + address

    def _word(self, table: int, index: int) -> int:
        return int(struct.unpack("<I", self.read(table + 4 * index, 4))[0])

    def _candidates(self, name: str) -> range:
        """Returns the indexes of the symbols that may have this name: its chain in the GNU hash
        table, or all symbols if there is no such table."""
        if _GNU_HASH not in self._tables:
            return range(self._word(self._table(_HASH), 1))
        table, hashed = self._table(_GNU_HASH), 5381
        for byte in name.encode():
            hashed = (hashed * 33 + byte) & 0xFFFFFFFF
        n_buckets, first_hashed, n_bloom_words = (self._word(table, index) for index in range(3))
        buckets = table + 16 + 8 * n_bloom_words
        first = last = self._word(buckets, hashed % n_buckets)
        while first and not self._word(buckets, n_buckets + last - first_hashed) & 1:
            last += 1
        return range(first, last + 1)


def ecall_entries(pid: int, program: Module, libraries: Sequence[LoadedLibrary]) -> list[int]:
    """Returns the addresses at which ECalls begin. The uRTS's own `sgx_ecall` comes first, because
    a library that interposes on it ends up there too."""
    ordered = sorted(libraries, key=lambda library: "urts" not in library.name)
    names = ("sgx_ecall", "sgx_ecall_switchless")
    if entries := [at for name in names for library in ordered if (at := library.export(name))]:
        return entries
    binary = Binary.open(program.readable_path)
    if binary and "sgx_ecall" in binary.addresses:
        raise CallfoldError(
            f"process {pid} has the uRTS linked statically, where its calls cannot be intercepted: "
            f"link {program.path} against libsgx_urts.so"
        )
    raise CallfoldError(
        f"process {pid} ({program.path}) is not an SGX program, or has not loaded the uRTS yet: "
        "none of its libraries exports sgx_ecall"
    )


def find_injection_addresses(pid: int, libraries: Sequence[LoadedLibrary]) -> InjectionAddresses:
    glibc = [library for library in libraries if _GLIBC.fullmatch(library.name)]

    def function(name: str) -> tuple[LoadedLibrary, int]:
        for library in glibc:
            if address := library.export(name):
                return library, address
        raise CallfoldError(f"cannot attach to process {pid}: it has no {name} from glibc")

    libc, errno_location = function("__errno_location")
    dlopen, dlsym, dlerror = (function(name)[1] for name in ("dlopen", "dlsym", "dlerror"))
    code = libc.code[0]
    signal_return = code.start + libc.read(code.start, len(code)).find(_SIGNAL_RETURN)
    padding = _padding(pid, [*glibc, *reversed(libraries)])
    return InjectionAddresses(
        dlopen, dlsym, dlerror, errno_location, code.start, code.stop, signal_return, padding
    )


def _padding(pid: int, libraries: Sequence[LoadedLibrary]) -> int:
    """Finds space for the injector's stub in the unused rest of a library's last page of code.
    Mapping a new page would need code to run first, and hardened services may forbid it."""
    for library in libraries:
        for code in library.code:
            if (spare := -code.stop % PAGE) >= _STUB_BYTES:
                return code.stop + spare - _STUB_BYTES
    raise CallfoldError(f"cannot attach to process {pid}: its libraries have no space for a stub")
