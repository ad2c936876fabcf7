"""What the enclave's source says about each ECall."""

from collections.abc import Mapping
from dataclasses import dataclass, field

ANYTHING, HEAP, UNTYPED = "anything", "the heap", "untyped memory"


@dataclass(frozen=True, order=True)
class Access:
    """A piece of state that outlives a call."""

    # A global, "table"; a member within one, "table.cookie"; that member of any other object,
    # "struct flow.cookie"; UNTYPED; HEAP; or ANYTHING.
    state: str
    # The parameter whose value picks the one object touched; "" if it may be any.
    through: str = ""

    def overlaps(self, other: "Access") -> bool:
        """Compare a write with a read: reads list every other name for the same memory."""
        return self.state == other.state or ANYTHING in (self.state, other.state)


@dataclass(frozen=True)
class PointerUse:
    """What a call does with a user_check pointer. If nothing, the pointer is an identity."""

    reads: bool = False
    writes: bool = False
    keeps: bool = False  # it is stored, and a later call may read or write through it


@dataclass(frozen=True)
class Derived:
    """An upper bound on what one ECall does. Each reason is a sentence with file:line, or ""."""

    # Buffers are no state, whether the bridge copies them or a hint declares them. What any other
    # user_check pointer leads to is, since it may be the enclave's. Unknown calls have ANYTHING.
    reads: frozenset[Access] = frozenset()
    writes: frozenset[Access] = frozenset()
    witnesses: Mapping[Access, str] = field(default_factory=dict)  # file:line of each write
    ocalls: frozenset[str] = frozenset()  # not those of the SDK's locks, nor on the way to an abort
    blocks: str = ""  # why it may wait for another thread; a lock only if there is no other reason
    thread_bound: str = ""  # why it matters which thread runs it
    varies: str = ""  # why its result may change though no ECall wrote what it reads
    unknown: str = ""  # why the analysis gave up; the other three reasons are then set too
    constant: int | None = None  # its result, if that is always the same
    pointers: Mapping[str, PointerUse] = field(default_factory=dict)  # by user_check parameter
    writes_host: str = ""  # why the program may see what it writes, with no further call
    aborts: str = ""  # where it may end the enclave
    keeps_lock: bool = False  # it may return with a lock, or release one that it did not take
    may_spin: bool = False  # it has a loop and reads an atomic, though no wait was recognised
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


@dataclass(frozen=True)
class SourceEffects:
    calls: Mapping[str, Derived]  # every ECall of the layout
    problems: tuple[str, ...] = ()  # what the user could fix to have fewer unknown calls

    def invalidation(self, writer: str, reader: str) -> Invalidation | None:
        """None if the writer never changes what the reader reads."""
        writes = self.calls[writer]
        clashes = [
            (write, read)
            for write in sorted(writes.writes)
            for read in self.calls[reader].reads
            if write.overlaps(read)
        ]
        if not clashes:
            return None
        (key, *others) = {(write.through, read.through) for write, read in clashes}
        first = clashes[0][0]
        is_keyed = all(key) and not others
        return Invalidation(first.state, writes.witnesses[first], key if is_keyed else None)
