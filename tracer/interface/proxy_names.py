"""Names a program's ECalls from its own symbols, for when the enclave has none to read."""

import re
import struct
from collections import Counter
from collections.abc import Iterator

from callfold.tracer.elf.binary import Binary
from callfold.tracer.elf.disassembly import Disassembler
from callfold.tracer.interface.bridges import ocall_tables

_LOAD_ADDRESS = re.compile(
    rb"[\x48\x4c]\x8d[\x05\x0d\x15\x1d\x25\x2d\x35\x3d](?=(....))", re.DOTALL
)
_SET_SECOND_ARGUMENT = re.compile(r"mov esi, (0x[0-9a-f]+|\d+)|xor esi, esi")


def proxy_names(program: Binary, table: int) -> dict[int, str]:
    """Maps each ECall's id to its proxy's name. A proxy is recognized as a function that loads the
    OCall table's address once, and passes a constant as `sgx_ecall`'s second argument."""
    disassembler = Disassembler(program)
    names: dict[int, str] = {}
    for extent, uses in Counter(map(program.function_at, _uses(program, table))).items():
        if extent and uses == 1 and extent.start in program.function_names:
            code = disassembler.function(extent).instructions.values()
            settings = [_SET_SECOND_ARGUMENT.fullmatch(f"{i.mnemonic} {i.operands}") for i in code]
            if ids := [int(found[1] or "0", 0) for found in settings if found]:
                names[ids[-1]] = program.function_names[extent.start][0]
    prefix = f"{ocall_tables(program).get(table)}_"  # edger8r's --use-prefix adds this
    if all(name.startswith(prefix) for name in names.values()):
        return {number: name.removeprefix(prefix) for number, name in names.items()}
    return names


def _uses(program: Binary, table: int) -> Iterator[int]:
    """Yields the instructions that load the table's address, by `lea` or as a constant."""
    for start, code in program.code():
        for found in _LOAD_ADDRESS.finditer(code):
            if start + found.end() + 4 + struct.unpack("<i", found[1])[0] == table:
                yield start + found.start()
        if table < 1 << 32:
            absolute = re.escape(b"\xba" + struct.pack("<I", table))
            yield from (start + found.start() for found in re.finditer(absolute, code))
