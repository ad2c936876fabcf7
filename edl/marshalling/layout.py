"""The layout of an interface: where each argument lies in each call's marshalling struct.

A trace stores the layout as JSON, so that it can be read without the EDL file.
"""

import hashlib
import json
import re
import struct
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any, TypeVar

WORD_MASK = (1 << 64) - 1
MAX_STRUCT_BYTES = 4096  # must equal EDL_MAX_MS_BYTES in layout.h
_NAME = re.compile(r"[A-Za-z_]\w*", re.ASCII)
_TYPE = re.compile(r"[\w *]*|__typeof__\(\*\([\w *]+\)0\)", re.ASCII)
_T = TypeVar("_T")


@dataclass(frozen=True)
class Buffer:
    """The memory behind a pointer parameter, which is `size` times `count` bytes long.

    Each of the two is an *extent*: a number, or the name of the parameter that holds the number.
    """

    inward: bool  # the callee reads the buffer
    outward: bool  # the callee writes the buffer
    element: str  # the C type of the elements
    size: int | str
    count: int | str
    is_list: bool = False  # declared with count=, or as an array
    terminated: bool = False  # a string of `size`-byte characters
    # For an ECall's string, the offset of its length in the marshalling struct; otherwise 0.
    length_offset: int = 0
    deep: bool = False  # the elements hold pointers whose targets the bridge also copies
    # Whether the bridge copies the buffer. False for a user_check pointer that only a hint
    # describes.
    copied: bool = True

    @property
    def is_unchecked_string(self) -> bool:
        return self.terminated and not self.copied


@dataclass(frozen=True)
class Field:
    """A parameter or the result, as a member of the marshalling struct."""

    name: str
    type: str
    kind: str  # "int", "uint", "float", "pointer" or "struct"
    offset: int
    size: int
    buffer: Buffer | None = None
    pointee: str = ""  # the C type that a parameter points to
    # The size of `pointee`. It is 0 for void, for a type that no header defines, and where the EDL
    # gives size= instead.
    pointee_size: int = 0

    @property
    def is_unchecked(self) -> bool:
        """Whether this is a pointer with no known buffer, from either the EDL or the hints."""
        return self.kind == "pointer" and self.buffer is None

    def bits(self, ms: bytes) -> int:
        """Returns this field of the marshalling struct `ms` as an unsigned number."""
        return int.from_bytes(ms[self.offset : self.offset + self.size], "little")

    def value(self, ms: bytes) -> int | float | bytes:
        """Returns this field of `ms` as its C type. A struct or a long double stays bytes."""
        raw = ms[self.offset : self.offset + self.size]
        if self.kind == "float" and self.size in (4, 8):
            raw = raw.ljust(self.size, b"\0")  # a call's arguments may not have been recorded
            return float(struct.unpack("<f" if self.size == 4 else "<d", raw)[0])
        if self.kind in ("float", "struct"):
            return raw
        return int.from_bytes(raw, "little", signed=self.kind == "int")


@dataclass(frozen=True)
class Signature:
    """The layout of one ECall or OCall. If it could not be worked out, `unknown` says why."""

    name: str
    size: int = 0
    result: Field | None = None
    parameters: tuple[Field, ...] = ()
    errno_offset: int | None = None
    public: bool = False
    switchless: bool = False
    unknown: str = ""
    allows: tuple[str, ...] | None = None  # an OCall's allow() list; None if it is not known

    def parameter(self, name: str) -> Field | None:
        return next((field for field in self.parameters if field.name == name), None)


@dataclass(frozen=True)
class Layout:
    """The signatures of a whole interface. A call's id is its index in `ecalls` or `ocalls`."""

    ecalls: tuple[Signature, ...]
    ocalls: tuple[Signature, ...]

    @cached_property
    def by_name(self) -> dict[str, Signature]:
        return {signature.name: signature for signature in self.ecalls + self.ocalls}

    @property
    def digest(self) -> str:
        """A hash that identifies the interface. Plans store it, so its inputs must never change."""
        calls = [
            [[s.name, *([p.name, p.offset, p.size] for p in s.parameters)] for s in side]
            for side in (self.ecalls, self.ocalls)
        ]
        return hashlib.sha256(json.dumps(calls).encode()).hexdigest()[:16]

    def to_json(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def from_json(cls, text: str) -> "Layout":
        """Parses a stored layout, and raises ValueError if it is malformed.

        The checks are strict because the JSON may come from someone else's trace: C code uses its
        offsets to index memory, and its names are pasted into generated C.
        """
        try:
            data = json.loads(text)
            return cls(*(tuple(map(_signature, data[side])) for side in ("ecalls", "ocalls")))
        except (LookupError, TypeError, AttributeError, RecursionError) as error:
            raise ValueError(f"the layout is malformed ({error!r})") from error


def _signature(data: dict[str, Any]) -> Signature:
    result = None if data["result"] is None else _field(data["result"])
    parameters = tuple(map(_field, data["parameters"]))
    allows = None if data.get("allows") is None else tuple(map(str, data["allows"]))
    call = _checked_instance(Signature, data, result=result, parameters=parameters, allows=allows)
    buffers = [parameter.buffer for parameter in parameters if parameter.buffer]
    spans = [(field.offset, field.size) for field in (result, *parameters) if field]
    spans += [(buffer.length_offset, 8) for buffer in buffers if buffer.length_offset]
    if call.errno_offset is not None:
        spans.append((call.errno_offset, 4))
    extents = {extent for buffer in buffers for extent in (buffer.size, buffer.count)}
    names = {parameter.name for parameter in parameters}
    if not (
        _NAME.fullmatch(call.name)
        and len(names) == len(parameters)
        and all(at + size <= call.size for at, size in spans)
        and call.size <= MAX_STRUCT_BYTES
        and not (result and (result.offset or result.buffer))
        and all(isinstance(extent, int) or extent in names for extent in extents)
    ):
        raise ValueError(f"the layout of {call.name!r} is impossible")
    return call


def _field(data: dict[str, Any]) -> Field:
    buffer = None if data["buffer"] is None else _checked_instance(Buffer, data["buffer"])
    field = _checked_instance(Field, data, buffer=buffer)
    if not (
        _NAME.fullmatch(field.name)
        and all(map(_TYPE.fullmatch, (field.type, field.pointee, buffer.element if buffer else "")))
        and field.kind in ("int", "uint", "float", "pointer", "struct")
        and (not buffer or field.size == 8)
        and (field.kind in ("struct", "pointer") or 1 <= field.size <= 16)
    ):
        raise ValueError(f"the layout of {field.name!r} is impossible")
    return field


def _checked_instance(kind: type[_T], data: dict[str, Any], **built: object) -> _T:
    """Builds the dataclass `kind` from `data`, checking each value against its annotation.

    `built` has the nested values that the caller has already converted and checked.
    """
    for key in data.keys() - built.keys():
        value, wanted = data[key], kind.__annotations__[key]
        if not isinstance(value, wanted) or (isinstance(value, int) and value < 0):
            raise ValueError(f"the layout has {value!r} for '{key}'")
    return kind(**data | built)
