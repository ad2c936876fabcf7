"""A recorded call, and the enclave, thread and function that it refers to."""

import struct
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from callfold.edl import Field, Hints, Layout, Signature
from callfold.errors import CallfoldError
from callfold.store.trace.stacks import Stack

# The head of one record in `Call.buffers`, as docs/trace-format.md describes it.
_BUFFER_HEAD = struct.Struct("<HBBIQQQ")
_ADDRESS_BITS = 47  # no buffer can be larger than a process's address space
# Limits of the runtime, as in hotcall_wire.h.
_MAX_ARGUMENTS, _MAX_BRIDGE_STRUCT = 16, 256
# Intel's switchless library makes these ECalls for itself.
SWITCHLESS_ECALLS = ("sl_init_switchless", "sl_run_switchless_tworker")

# The OCalls by which threads sleep and wake one another in Intel's SDK, and in Teaclave's.
_SYNCHRONISATION = (
    *("sgx_thread_", "pthread_wait_timeout_ocall", "pthread_wakeup_ocall"),
    *("u_thread_wait_event_ocall", "u_thread_setwait_events_ocall"),
    *("u_thread_set_event_ocall", "u_thread_set_multiple_events_ocall"),
)


def fits_runtime(ecall: Signature) -> bool:
    """Whether the ECall is public and within the limits of what the HotCall runtime can pass."""
    buffers = [parameter.buffer for parameter in ecall.parameters if parameter.buffer]
    return (
        ecall.public
        and (ecall.result is None or ecall.result.size <= 8)
        and len(ecall.parameters) + sum(b.length_offset > 0 for b in buffers) <= _MAX_ARGUMENTS
        and (not buffers or ecall.size <= _MAX_BRIDGE_STRUCT)
    )


def is_synchronisation(ocall: str) -> bool:
    """Whether the OCall is one of an SDK's own, by which threads sleep and wake one another."""
    return ocall.startswith(_SYNCHRONISATION)


@dataclass(frozen=True, eq=False)
class Enclave:
    id: int
    path: str
    digest: str  # the SHA-256 of the file
    urts: str  # the path of the uRTS library that loaded the enclave
    backend: str
    created: int | None  # the time of its creation, if that was recorded
    runtime_ecall: int | None  # the id of hotcall_enter, if the enclave has the runtime
    layout: Layout | None  # None if no EDL describes the enclave
    hints: Hints
    edl: str = ""  # where that EDL was when the trace was recorded

    @property
    def identity(self) -> str:
        """A string that is the same for every enclave that was loaded from one file."""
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
    kind: str  # "ecall" or "ocall"
    number: int  # its id in the EDL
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
    def is_unknown_ecall(self) -> bool:
        """Whether the engine must take this for an ECall that may do anything."""
        is_entry = self.number == self.enclave.runtime_ecall
        return self.kind == "ecall" and (is_entry or not self.signature)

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
        """The index of each parameter, by name."""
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
    """What the trace holds of one buffer, either before a call or after it."""

    size: int
    used: int  # the length without trailing zeroes
    hash: int
    element_hashes: tuple[int, ...]  # of a list's first elements, or of a single output value
    payload: bytes | None  # the first `used` bytes, if payloads were recorded

    @property
    def identity(self) -> tuple[int, int]:
        return self.size, self.hash

    def number(self, *, signed: bool = False) -> int | None:
        """Returns the buffer as an integer, or None if it is over 8 bytes or was only hashed."""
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
    buffers: bytes  # the buffer records, which `contents` decodes
    parent: "Call | None" = None
    missing_parent: int | None = None  # the id of a parent that the trace does not hold
    delay: int = 0  # how long the tracer held the call up before `start`
    children: list["Call"] = field(default_factory=list)
    weight: int = 1  # in an excerpt, the number of similar calls that this one stands for
    name: str = field(init=False)
    # These values are cached, because the planner asks for them hundreds of times.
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
        """The result as an unsigned number, or None if the call has none or did not succeed."""
        result = self.function.signature and self.function.signature.result
        return self.signed_result % (1 << 8 * result.size) if result and self.status == 0 else None

    @property
    def signed_result(self) -> int:
        """The result as a graph sees it: widened to 64 bits by its type, then read as signed."""
        if self._signed_result is None:
            result = self.function.signature and self.function.signature.result
            size, kind = (result.size, result.kind) if result else (0, "")
            signed = kind == "int" or size == 8
            self._signed_result = int.from_bytes(self.arguments[:size], "little", signed=signed)
        return self._signed_result

    @property
    def is_foldable(self) -> bool:
        """Whether the call succeeded, is not nested, and is one that the runtime can make."""
        return self.status == 0 and self.is_root and self.function.fits_runtime

    @property
    def is_cacheable(self) -> bool:
        """Whether a cache could have stood in for this call.

        A call that made OCalls did more than return an answer, unless they only made it sleep or
        wake another thread.
        """
        quiet = not self.children or all(child.function.synchronises for child in self.children)
        return self.status == 0 and self.is_root and bool(self.arguments) and quiet

    def gap_after(self, earlier: "Call") -> int:
        """Returns the time since `earlier` ended, without the tracer's delay."""
        return self.start - self.delay - earlier.end

    def contents(self, parameter: Field, *, after: bool) -> Contents | None:
        """Returns a buffer as the callee received it or, with `after`, as the callee left it.

        Returns None if the pointer was NULL or the buffer was not recorded.
        """
        offset, wanted = 0, (self.function.positions[parameter.name], after)
        while offset + _BUFFER_HEAD.size <= len(self.buffers):
            *key, has_payload, n_hashes, size, used, digest = _BUFFER_HEAD.unpack_from(
                self.buffers, offset
            )
            offset += _BUFFER_HEAD.size
            end = offset + 8 * n_hashes + (used if has_payload else 0)
            if used > size or size >> _ADDRESS_BITS or end > len(self.buffers):
                raise CallfoldError(f"the trace is damaged: in the buffers of call {self.id}")
            if tuple(key) == wanted:
                hashes = struct.unpack_from(f"<{n_hashes}Q", self.buffers, offset)
                payload = self.buffers[end - used : end] if has_payload else None
                return Contents(size, used, digest, hashes, payload)
            offset = end + -end % 8
        return None

    def input(self, parameter: Field) -> object:
        """Returns what the callee can see of an argument, as a hashable value.

        That is the bits of a scalar, the size and hash of an input buffer, or for an output buffer
        only whether it is non-NULL.
        """
        return (self._inputs or self.inputs())[self.function.positions[parameter.name]]

    def inputs(self) -> tuple[object, ...]:
        if self._inputs is None:
            self._inputs = tuple(map(self._read, self.parameters))
        return self._inputs

    def outputs(self) -> tuple[object, ...]:
        """Returns the result, followed by the size and hash of each output buffer."""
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
