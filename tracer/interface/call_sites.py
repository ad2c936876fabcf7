"""Finds where a binary calls its ECalls' proxies, without running it."""

import re
from collections.abc import Iterator

from callfold.tracer.elf.binary import Binary
from callfold.tracer.elf.references import References

_URTS_ENTRIES = ("sgx_ecall", "sgx_ecall_switchless")
_STUB_BYTES = 16  # the size of a PLT entry
_RUST_MAIN = re.compile(r"_ZN\d+[a-z_]+4main17h[0-9a-f]{16}E|_RNvC\w+4main")


def ecall_sites(binary: Binary) -> list[int]:
    """Returns an address in each call of a proxy or, if there is none, the start of `main`."""
    references = References(binary)
    slots = [slot for slot, name in binary.imports.items() if name in _URTS_ENTRIES]
    entries = [at for slot in slots for at in _calls_through(slot, binary, references)]
    proxies = {extent.start for extent in map(binary.function_at, entries) if extent}
    sites = {at for proxy in proxies for at in references.calls_of(proxy)}
    # In a shared library, a proxy is itself called through the PLT.
    names = {name for proxy in proxies for name in binary.function_names.get(proxy, ())}
    for slot in (slot for slot, name in binary.imports.items() if name in names):
        sites.update(_calls_through(slot, binary, references))
    return sorted(sites) or _main_function(binary)


def _calls_through(slot: int, binary: Binary, references: References) -> Iterator[int]:
    """Yields the calls of an imported function, made through its GOT slot or its PLT entry."""
    stubs = [header for name, header in binary.sections.items() if name.startswith(".plt")]
    for use in references.uses_of_slot(slot):
        if not any(0 <= use - header.sh_addr < header.sh_size for header in stubs):
            yield use
            continue
        for start in range(use - use % _STUB_BYTES, use, _STUB_BYTES // 2):
            yield from references.calls_of(start)
            yield from references.jumps_to(start)


def _main_function(binary: Binary) -> list[int]:
    """Finds the user's main function. In Go and Rust, `main` is generated and may lack lines."""
    if "main.main" in binary.addresses:
        return [binary.addresses["main.main"]]
    in_rust = [at for name, at in binary.addresses.items() if _RUST_MAIN.fullmatch(name)]
    return in_rust[:1] or [at for name, at in binary.addresses.items() if name == "main"]
