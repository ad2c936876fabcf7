"""One recorded call, and what it refers to."""

import struct
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from callfold.edl import Field, Hints, Layout, Signature
from callfold.errors import CallfoldError
from callfold.store.stacks import Stack

_BUFFER_HEAD = struct.Struct("<HBBIQQQ")
_ADDRESS_BITS = 47
# Limits of the runtime, as in hotcall_wire.h.
_MAX_ARGUMENTS, _MAX_BRIDGE_STRUCT = 16, 256
SWITCHLESS_ECALLS = ("sl_init_switchless", "sl_run_switchless_tworker")


def fits_runtime(ecall: Signature) -> bool:
    buffers = [parameter.buffer for parameter in ecall.parameters if parameter.buffer]
    return (
        ecall.public
        and (ecall.result is None or ecall.result.size <= 8)
        and len(ecall.parameters) + sum(b.length_offset > 0 for b in buffers) <= _MAX_ARGUMENTS
        and (not buffers or ecall.size <= _MAX_BRIDGE_STRUCT)
    )


def is_synchronisation(ocall: str) -> bool:
    """Whether it is one of the SDK's own, through which threads sleep and wake one another."""
    return ocall.startswith(("sgx_thread_", "pthread_wait_timeout_ocall", "pthread_wakeup_ocall"))


@dataclass(frozen=True, eq=False)
class Enclave:
    id: int
    path: str
    digest: str
    urts: str
    backend: str
    created: int | None
    runtime_ecall: int | None
    layout: Layout | None
    hints: Hints

    @property
    def identity(self) -> str:
        """The same for every enclave made from one file."""
        return self.digest or self.path


@dataclass(frozen=True, eq=False)
class Thread:
    id: int
    pid: int
    tid: int
    name: str


@dataclass(frozen=True, eq=False)
class Function:
    """An ECall or OCall of one enclave."""

    enclave: Enclave
    kind: str
    number: int
    name: str
    signature: Signature | None  # None if its arguments were not recorded

    @property
    def synchronises(self) -> bool:
        return self.kind == "ocall" and is_synchronisation(self.name)

    @cached_property
    def serves_switchless(self) -> bool:
        """Whether Intel's switchless library makes this ECall for itself."""
        return self.name in SWITCHLESS_ECALLS

    @cached_property
    def has_outputs(self) -> bool:
        signature = self.signature
        buffers = (p.buffer for p in signature.parameters) if signature else ()
        return bool(signature and signature.result) or any(b and b.outward for b in buffers)

    def is_handle(self, value: Field) -> bool:
        """Whether a value, or each element of a buffer, may name something in the enclave."""
        return value.offset in self._handle_offsets

    @cached_property
    def _handle_offsets(self) -> set[int]:
        signature, hints = self.signature, self.enclave.hints
        values = (signature.result, *signature.parameters) if signature else ()
        return {v.offset for v in values if v and (v.is_unchecked or hints.handle_of(v))}

    @cached_property
    def positions(self) -> dict[str, int]:
        """Of the parameters, by name."""
        parameters = self.signature.parameters if self.signature else ()
        return {parameter.name: at for at, parameter in enumerate(parameters)}

    @cached_property
    def creates_handle(self) -> bool:
        result = self.signature and self.signature.result
        if not result:
            return False
        handle = self.enclave.hints.handle_of(result)
        return self.name in handle.create if handle else result.is_unchecked

    @cached_property
    def fits_runtime(self) -> bool:
        """Whether the HotCall runtime can make this call."""
        is_entry = self.number == self.enclave.runtime_ecall
        signature = self.signature if self.kind == "ecall" and not is_entry else None
        return bool(signature and fits_runtime(signature))


class Contents(NamedTuple):
    """A buffer at one moment. Past `used` it is all zeroes."""

    size: int
    used: int
    hash: int
    element_hashes: tuple[int, ...]
    payload: bytes | None

    @property
    def identity(self) -> tuple[int, int]:
        return self.size, self.hash

    def number(self, *, signed: bool = False) -> int | None:
        """The single value that it holds; None if it is larger, or if only its hash is known."""
        if self.size > 8 or (self.payload is None and self.used):
            return None
        padded = (self.payload or b"").ljust(self.size, b"\0")
        return int.from_bytes(padded, "little", signed=signed)


@dataclass(eq=False, slots=True)
class Call:
    id: int
    thread: Thread
    function: Function
    stack: Stack
    start: int
    duration: int | None  # None if it never returned
    status: int | None
    switchless: bool
    arguments: bytes  # the marshalling struct
    buffers: bytes
    parent: "Call | None" = None
    missing_parent: int | None = None  # the id of a parent that the trace does not hold
    delay: int = 0  # for which the tracer held it up before its start
    children: list["Call"] = field(default_factory=list)
    weight: int = 1  # in an excerpt, the number of like calls that it stands for
    name: str = field(init=False)
    # A planner asks for these hundreds of times.
    _inputs: tuple[object, ...] | None = field(default=None, init=False, repr=False)
    _outputs: tuple[object, ...] | None = field(default=None, init=False, repr=False)
    _signed_result: int | None = field(default=None, init=False, repr=False)

    def __post_init__(self) -> None:
        self.name = self.function.name

    @property
    def end(self) -> int:
        return self.start + (self.duration or 0)

    @property
    def parent_id(self) -> int | None:
        return self.parent.id if self.parent else self.missing_parent

    @property
    def is_root(self) -> bool:
        return self.parent is None and self.missing_parent is None

    @property
    def parameters(self) -> tuple[Field, ...]:
        return self.function.signature.parameters if self.function.signature else ()

    @property
    def result(self) -> int | None:
        """The bits of its result, if it has one that was recorded."""
        result = self.function.signature and self.function.signature.result
        return self.signed_result % (1 << 8 * result.size) if result and self.status == 0 else None

    @property
    def signed_result(self) -> int:
        """Its result as a graph sees it: widened to 64 bits by its type, then read as signed."""
        if self._signed_result is None:
            result = self.function.signature and self.function.signature.result
            size, kind = (result.size, result.kind) if result else (0, "")
            signed = kind == "int" or size == 8
            self._signed_result = int.from_bytes(self.arguments[:size], "little", signed=signed)
        return self._signed_result

    @property
    def is_foldable(self) -> bool:
        return self.status == 0 and self.is_root and self.function.fits_runtime

    @property
    def is_cacheable(self) -> bool:
        """A call that made OCalls did more than return a value."""
        quiet = not self.children or all(child.function.synchronises for child in self.children)
        return self.status == 0 and self.is_root and bool(self.arguments) and quiet

    def gap_after(self, earlier: "Call") -> int:
        """The program's own time between the two."""
        return self.start - self.delay - earlier.end

    def contents(self, parameter: Field, *, after: bool) -> Contents | None:
        """A buffer as the callee got it, or as it left it. None if NULL or not recorded."""
        offset, wanted = 0, (self.function.positions[parameter.name], after)
        while offset + _BUFFER_HEAD.size <= len(self.buffers):
            *key, has_payload, n, size, used, digest = _BUFFER_HEAD.unpack_from(
                self.buffers, offset
            )
            offset += _BUFFER_HEAD.size
            end = offset + 8 * n + (used if has_payload else 0)
            if used > size or size >> _ADDRESS_BITS or end > len(self.buffers):
                raise CallfoldError(f"the trace is damaged: in the buffers of call {self.id}")
            if tuple(key) == wanted:
                hashes = struct.unpack_from(f"<{n}Q", self.buffers, offset)
                payload = self.buffers[end - used : end] if has_payload else None
                return Contents(size, used, digest, hashes, payload)
            offset = end + -end % 8
        return None

    def input(self, parameter: Field) -> object:
        """What the callee can see of an argument, in a form that compares and hashes."""
        return (self._inputs or self.inputs())[self.function.positions[parameter.name]]

    def inputs(self) -> tuple[object, ...]:
        if self._inputs is None:
            self._inputs = tuple(map(self._read, self.parameters))
        return self._inputs

    def outputs(self) -> tuple[object, ...]:
        if self._outputs is None:
            written = [p for p in self.parameters if p.buffer and p.buffer.outward]
            contents = (self.contents(parameter, after=True) for parameter in written)
            self._outputs = (self.result, *(c and c.identity for c in contents))
        return self._outputs

    def _read(self, parameter: Field) -> object:
        bits = parameter.bits(self.arguments)
        if parameter.buffer is None:
            return bits
        if not parameter.buffer.inward:
            return bool(bits)
        contents = self.contents(parameter, after=False)
        return contents and contents.identity
