"""The numbers by which a packed rule names its kind, a type or a buffer's role.

They must match hotcall_engine.h.
"""

from enum import IntEnum

from callfold.edl import Buffer, Field

Kind = IntEnum(
    "Kind",
    "SUGGESTION ECALL WORD POINTER SDK_ECALL SDK_OCALL QUEUE DEFER BESIDE NEEDS_MEMORY "
    "KEEPS_MEMORY CACHE ONLY STALE WHERE THROUGH ORIGIN ORIGIN_ENDS WATCH PREFETCH UNDO HOT "
    "HOT_OCALL WITHIN OCALL OCALL_VALUE OCALL_BUFFER POST CHAIN CHAIN_END ANSWER OVERWRITES HOLD",
    start=0,
)
_READ, _WRITTEN, OPAQUE, _COPIED, _TEXT = 1, 2, 4, 8, 16
_SIGNED = 0x1000


def type_code(field: Field) -> int:
    """Returns the engine's code for a field's type: its size, with a flag if it is signed."""
    return field.size | (_SIGNED if field.kind == "int" else 0)


def buffer_role(buffer: Buffer) -> int:
    flags = {
        _READ: buffer.inward,
        _WRITTEN: buffer.outward,
        _COPIED: buffer.copied,
        _TEXT: buffer.terminated and not buffer.length_offset,
    }
    return sum(flag for flag, is_set in flags.items() if is_set)


def constant_size(buffer: Buffer) -> int:
    """Returns the product of the buffer's size and count, leaving out those that are parameters."""
    size, count = (n if isinstance(n, int) else 1 for n in (buffer.size, buffer.count))
    return size * count
