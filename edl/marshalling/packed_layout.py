"""Packs a layout into the C structs that edl/layout.h declares."""

import struct

from callfold.edl.marshalling.layout import WORD_MASK, Field, Layout, Signature

_HEADER = struct.Struct("<II")  # struct edl_layout
_CALL = struct.Struct("<IIIIII")  # struct edl_call
_FIELD = struct.Struct("<IIII")  # struct edl_field, without its two extents
_EXTENT = struct.Struct("<QII")  # struct edl_extent

_NO_ERRNO = 0xFFFFFFFF
_SIGNED, _IN, _OUT, _LIST, _STRING, _POINTER, _UNCHECKED = (1 << bit for bit in range(7))


def pack_layout(layout: Layout | None) -> bytes:
    if layout is None:
        return _HEADER.pack(0, 0)
    calls, fields = [], list[bytes]()
    for signature in layout.ecalls + layout.ocalls:
        calls.append(
            _CALL.pack(
                signature.size,
                signature.result.size if signature.result else 0,
                _NO_ERRNO if signature.errno_offset is None else signature.errno_offset,
                len(fields),
                len(signature.parameters),
                sum(field.buffer is not None for field in signature.parameters),
            )
        )
        fields += [_pack_field(field, signature) for field in signature.parameters]
    return b"".join([_HEADER.pack(len(layout.ecalls), len(layout.ocalls)), *calls, *fields])


def _pack_field(field: Field, signature: Signature) -> bytes:
    def extent(given: int | str) -> bytes:
        if isinstance(given, int):
            return _EXTENT.pack(given & WORD_MASK, 0, 0)
        index = [parameter.name for parameter in signature.parameters].index(given)
        return _EXTENT.pack(0, 1, index)

    buffer, flags = field.buffer, _flags(field)
    if buffer is None:
        return _FIELD.pack(field.offset, field.size, flags, 0) + extent(0) + extent(0)
    head = _FIELD.pack(field.offset, field.size, flags, buffer.length_offset)
    return head + extent(buffer.size) + extent(buffer.count)


def _flags(field: Field) -> int:
    buffer = field.buffer
    if buffer is None:
        return {"int": _SIGNED, "pointer": _POINTER}.get(field.kind, 0)
    applies = {
        _POINTER: True,
        _IN: buffer.inward,
        _OUT: buffer.outward,
        _LIST: buffer.is_list,
        _STRING: buffer.terminated,
        _UNCHECKED: not buffer.copied,
    }
    return sum(flag for flag, is_set in applies.items() if is_set)
