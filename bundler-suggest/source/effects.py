"""What the enclave's source says about each ECall."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path

from callfold.suggest.source.host.host_facts import HostFacts

ANYTHING, HEAP, UNTYPED = "anything", "the heap", "untyped memory"


@dataclass(frozen=True, order=True)
class Access:
    """A piece of state that outlives a call."""

    # A global, "table"; a member within one, "table.cookie"; that member of any other object,
    # "struct flow.cookie"; UNTYPED; HEAP; or ANYTHING.
    state: str
    # The parameter whose value picks the one object touched; "" if it may be any.
    through: str = ""
    # One name covers all the memory behind a global, so each write to it has a number of its own.
    piece: int = 0

    def overlaps(self, other: "Access") -> bool:
        """Compare a write with a read: reads list every other name for the same memory."""
        is_same = self.state == other.state and self.piece == other.piece
        return is_same or ANYTHING in (self.state, other.state)


@dataclass(frozen=True)
class PointerUse:
    """What a call does with a user_check pointer. If nothing, the pointer is an identity."""

    reads: bool = False
    writes: bool = False
    keeps: bool = False  # it is stored, and a later call may read or write through it


Span = tuple[int, int]  # the least number and the greatest


@dataclass(frozen=True)
class Strays:
    """Where a call indexes an array by something else than the parameter that it usually takes."""

    usual: Span  # the values of that parameter that may be the index
    arguments: frozenset[Span]  # those for which something else may be
    indexes: frozenset[Span]


@dataclass(frozen=True)
class Derived:
    """An upper bound on what one ECall does. Each reason is a sentence with file:line, or ""."""

    # Buffers are no state, whether the bridge copies them or a hint declares them. What any other
    # user_check pointer leads to is, since it may be the enclave's. Unknown calls have ANYTHING.
    reads: frozenset[Access] = frozenset()
    writes: frozenset[Access] = frozenset()
    witnesses: Mapping[Access, str] = field(default_factory=dict)  # file:line of each write
    ocalls: frozenset[str] = frozenset()  # not those of the SDK's locks, nor on the way to an abort
    # What it writes, with every other name for the same memory.
    overwrites: frozenset[Access] = frozenset()
    blocks: str = ""  # why it may wait for another thread; a lock only if there is no other reason
    thread_bound: str = ""  # why it matters which thread runs it
    varies: str = ""  # why its result may change though no ECall wrote what it reads
    unknown: str = ""  # why the analysis gave up; the other three reasons are then set too
    constant: int | None = None  # its result, if that is always the same
    # If set, it has written nothing unless it returns one of these.
    results_if_written: frozenset[int] | None = None
    pointers: Mapping[str, PointerUse] = field(default_factory=dict)  # by user_check parameter
    writes_host: str = ""  # why the program may see what it writes, with no further call
    reads_host: str = ""  # why it may read the program's memory by a pointer that the EDL hides
    doubt: str = ""  # why all this may fall short, so that it takes hints to rely on the call
    harm: str = ""  # why it is not shown to be harmless for any argument and any state
    failure: str = ""  # why it may never return, even where the program itself makes it
    fits_stack: bool = False  # it is shown not to overrun the stack, however else it may fail
    # If any of these user_check parameters is null, the call is shown to return all the same.
    returns_if_null: frozenset[str] = frozenset()
    allocates: str = ""  # where it may find no memory
    keeps_memory: str = ""  # the file:line at which it may leave the heap changed
    keeps_lock: bool = False  # it may return with a lock, or release one that it did not take
    holds_lock: bool = False  # it may have a lock while it makes an OCall, waits or returns
    may_spin: str = ""  # why one of its loops may be a wait, though none was recognised
    # By global array and parameter; known only for a call that is harmless.
    strays: Mapping[tuple[str, str], Strays] = field(default_factory=dict)
    awaits_calls: bool = False  # it spins, and reads a count of the calls that are under way

    @property
    def only_locks(self) -> bool:
        return self.blocks.endswith("lock")

    @property
    def has_no_effects(self) -> bool:
        """Whether an extra call, or one call less, would go unnoticed."""
        return not (self.writes or self.ocalls or self.unknown)


@dataclass(frozen=True)
class Invalidation:
    """Why one call may change what another returns."""

    state: str
    witness: str  # file:line of the write
    # The writer's parameter and the reader's: it matters only when the two are equal.
    key: tuple[str, str] | None = None
    # The same, but only while the writer's is within the span, as where a bad handle is clamped.
    bounded_key: tuple[str, str, Span] | None = None


@dataclass(frozen=True)
class SourceEffects:
    calls: Mapping[str, Derived]  # every ECall of the layout
    problems: tuple[str, ...] = ()  # what the user could fix to have fewer unknown calls
    files: tuple[Path, ...] = ()  # those of the tree that these verdicts rest on
    host_access: str = ""  # what `touches_host` returns
    unused_results: frozenset[str] = frozenset()  # the OCalls whose results the enclave ignores
    # Analyses the host in the same tree. That takes time, and only rewrites of OCalls need it.
    read_host: Callable[[], HostFacts] | None = field(default=None, compare=False)

    def touches_host(self) -> str:
        """Returns why some ECall may read or write the host's memory, or "".

        The buffers that a bridge copies do not count."""
        return self.host_access

    def invalidation(
        self, writer: str, reader: str, *, is_repeated: bool = False
    ) -> Invalidation | None:
        """Returns None if the writer never changes what the reader reads.

        A repeat of an idempotent call also relies on what it wrote, which `is_repeated` adds."""
        writes, reading = self.calls[writer], self.calls[reader]
        reads = (
            reading.reads | reading.writes | reading.overwrites if is_repeated else reading.reads
        )
        clashes = [
            (write, read)
            for write in sorted(writes.writes)
            for read in reads
            if write.overlaps(read)
        ]
        if not clashes:
            return None
        (key, *others) = {(write.through, read.through) for write, read in clashes}
        first = clashes[0][0]
        if all(key) and not others:
            return Invalidation(first.state, writes.witnesses[first], key)
        array, *more = {write.state.partition(".")[0] for write, _ in clashes}
        bounded = None if more else _bounded_key(array, writes, reading)
        return Invalidation(first.state, writes.witnesses[first], bounded_key=bounded)


def _bounded_key(array: str, writer: Derived, reader: Derived) -> tuple[str, str, Span] | None:
    """The first span in which the writer touches just its own element, and no reader strays."""
    for (written, own), (read, theirs) in product(writer.strays, reader.strays):
        if written == read == array:
            low, high = writer.strays[array, own].usual
            avoided = writer.strays[array, own].arguments | reader.strays[array, theirs].indexes
            for first, last in sorted(avoided):
                if first <= low:
                    low = max(low, last + 1)
                else:
                    high = min(high, first - 1)
            if low < high:
                return own, theirs, (low, high)
    return None
