"""Finds the operands by which x86-64 code refers to other addresses."""

import struct
from collections.abc import Iterator
from typing import NamedTuple

import capstone

_BRANCHES = ("j", "call", "loop", "xbegin", "bnd ")
_PREFIX_BYTES = {0xC5: 2, 0xC4: 3, 0x62: 4}  # the lengths of the two VEX prefixes and of EVEX
_WITH_IMMEDIATE = frozenset(b"\x70\x71\x72\x73\xc2\xc4\xc5\xc6")  # opcodes of map 1
_CAPSTONE = capstone.Cs(capstone.CS_ARCH_X86, capstone.CS_MODE_64)


class UnreadableError(Exception):
    """Something may refer to an address in a way that is not understood."""


class Reference(NamedTuple):
    """A place in code or data whose bytes encode another address."""

    at: int  # the address of the bytes that depend on the target
    width: int
    target: int
    # True if the address is only taken, as by `lea`. Such an address may lie just outside the
    # object that is meant.
    is_pointer: bool = False
    is_branch: bool = False


def references_in(code: bytes, address: int) -> Iterator[Reference]:
    """Yields the relative calls, jumps and operands, except branches that stay within `code`."""
    inside, end = range(address, address + len(code)), address
    while end < inside.stop:
        for start, size, mnemonic, operands in _CAPSTONE.disasm_lite(code[end - address :], end):
            end = start + size
            if "[rip" in operands:
                instruction = code[start - address : end - address]
                yield _rip_relative(instruction, start, mnemonic, operands)
            elif mnemonic.startswith(_BRANCHES) and operands[:1].isdigit():
                target, width = int(operands, 0), 1 if size < 5 else 4
                if target not in inside:
                    yield Reference(end - width, width, target, is_branch=True)
        if end < inside.stop:
            size, field = _measure_vector_instruction(code[end - address : end - address + 15])
            if field:
                (distance,) = struct.unpack_from("<i", code, end - address + field)
                yield Reference(end + field, 4, end + size + distance)
            end += size


def _rip_relative(instruction: bytes, start: int, mnemonic: str, operands: str) -> Reference:
    written = operands.partition("[rip")[2].partition("]")[0].replace(" ", "")
    distance = int(written or "0", 0)
    target = start + len(instruction) + distance
    if target == start:
        raise UnreadableError("it is built for the large code model")
    for field in range(2, len(instruction) - 3):
        if _is_rip_relative(instruction[field - 1]) and instruction.startswith(
            struct.pack("<i", distance), field
        ):
            return Reference(start + field, 4, target, mnemonic == "lea")
    raise UnreadableError(f"the operand of the instruction at {start:#x} was not found")


def _is_rip_relative(modrm: int) -> bool:
    return modrm & 0xC7 == 0x05


def _measure_vector_instruction(code: bytes) -> tuple[int, int | None]:
    """Returns an instruction's size, and the offset of its rip-relative displacement if it has one.

    Capstone cannot decode some vector instructions that cryptographic libraries use. All VEX and
    EVEX instructions share one encoding, so their size can be found without knowing them.
    """
    prefix = _PREFIX_BYTES.get(code[0])
    if not prefix or len(code) < prefix + 2:
        raise UnreadableError("it has an unknown instruction")
    opcode_map = 1 if prefix == 2 else code[1] & 0x07
    opcode, modrm = code[prefix : prefix + 2]
    size, mode, base = prefix + 2, modrm >> 6, modrm & 7
    field = size if _is_rip_relative(modrm) else None
    if mode != 3 and base == 4:  # a SIB byte follows, which names the base register
        base = code[size] & 7
        size += 1
    if mode == 1:  # an 8-bit displacement
        size += 1
    elif mode == 2 or (mode == 0 and base == 5):  # a 32-bit displacement
        size += 4
    if opcode_map == 3 or (opcode_map == 1 and opcode in _WITH_IMMEDIATE):
        size += 1
    return size, field
