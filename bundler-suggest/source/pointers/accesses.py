"""The loads and stores of one call: what they find in memory, and which bytes they touch."""

from collections import defaultdict
from collections.abc import Iterator
from math import gcd
from typing import NamedTuple

from callfold.suggest.source.ir.operations import Op, Symbol, Variable
from callfold.suggest.source.link.linked_program import LinkedProgram
from callfold.suggest.source.pointers.abstract_memory import (
    AbstractMemory,
    Reader,
    as_stored,
    has_address,
)
from callfold.suggest.source.pointers.activation import ActiveOp
from callfold.suggest.source.pointers.spans import ENDLESS, ByteSpan, span
from callfold.suggest.source.pointers.targets import (
    BYTES,
    COMPUTED,
    FROM_HOST,
    KEPT,
    MEMBER,
    NOTHING,
    SMALL,
    UNTRACED,
    WILD,
    Mark,
    ParameterKey,
    Pointee,
    Root,
    Storage,
    Values,
    pointees,
)

# What a number is that is loaded from memory whose contents are not followed.
_NUMBERS_IN = {Storage.HOST: FROM_HOST, Storage.WILD: COMPUTED, Storage.MISTAKEN: SMALL}


class Touch(NamedTuple):
    root: Root
    bytes: ByteSpan
    key: ParameterKey | None
    op: Op


Touches = dict[Touch, ActiveOp]


class Accesses:
    def __init__(self, program: LinkedProgram, memory: AbstractMemory) -> None:
        self.program, self.memory = program, memory
        self.reasons: dict[str, str] = {}  # the first of each sort
        self.reads: Touches = {}
        self.writes: Touches = {}
        self.kept: set[Root] = set()  # the host's pointers that it stores outside its locals
        self.kept_as_numbers: set[Root] = set()  # those whose address it stores as an integer
        self.hosts: dict[str, Root] = {}  # the memory that each parameter may be the address of
        self.writers: dict[Root, set[Op]] = defaultdict(set)  # of each of its locals
        self._locals: dict[tuple[Variable | Op, int], Root] = {}

    def place(self, step: ActiveOp) -> str:
        """Returns the file and line of a step, or of the user's call that led into a library."""
        outer: ActiveOp | None = step
        while outer and not self.program.is_users(outer.op.routine):
            outer = outer.activation.first_caller
        return self.program.place((outer or step).op)

    def note(self, reason: str, step: ActiveOp, why: str) -> None:
        if reason not in self.reasons:
            self.reasons[reason] = f"{self.place(step)}: {why}"

    def local(self, of: Variable | Op, context: int = 0) -> Pointee:
        """Returns the address of a local variable, or of what an operation puts on the stack."""
        if (of, context) not in self._locals:
            size = of.type.size if isinstance(of, Variable) else 0
            variable = of if isinstance(of, Variable) else None
            root = self._locals[of, context] = Root(Storage.LOCAL, "", size or ENDLESS, variable)
            self.writers[root] = set()
        return Pointee(self._locals[of, context])

    def host_pointer(self, parameter: str, reader: Reader) -> Values:
        root = self.hosts.setdefault(parameter, Root(Storage.HOST, parameter))
        return self.memory.chosen_by_host(Pointee(root, key=ParameterKey(parameter)), reader)

    def as_pointers(self, values: Values, step: ActiveOp) -> Values:
        """Returns where the values may point, if the numbers among them are used as pointers."""
        if all(type(value) is Pointee for value in values):
            return values
        found: set[object] = set()
        for value in values:
            if isinstance(value, ParameterKey):
                found |= self.host_pointer(value.parameter, step)
            elif value is Mark.FROM_HOST:
                found |= self.memory.chosen_by_host(KEPT, step)
            elif value is Mark.COMPUTED:
                found.add(WILD)
            elif value is Mark.BYTES or value is Mark.MEMBER:
                found.add(UNTRACED)
            elif value is not Mark.SMALL:
                found.add(value)
        return frozenset(found)

    def places(self, values: Values, step: ActiveOp) -> list[Pointee]:
        return pointees(self.as_pointers(values, step))

    def touch(self, touches: Touches, at: Pointee, size: int | None, step: ActiveOp) -> None:
        if at.root.meant:
            at, size = Pointee(at.root.meant), None
        root = at.root
        if root in self.writers:
            if touches is not self.reads:
                self.writers[root].add(step.op)
            return
        if root.storage is Storage.CONSTANT or (root.variable and root.variable.is_constant):
            return
        covered = at.bytes(size)
        if covered.offset >= root.size or covered.end <= 0:
            return
        # A key says nothing of an access that may run on into the next element.
        touches.setdefault(Touch(root, covered, _key_of(at, size), step.op), step)
        if (variable := root.variable) and variable.is_global:
            if not variable.definitions:
                self.note("unknown", step, f"{variable.name} has no definition in the source")
            if variable.is_thread_local:
                self.note("thread_bound", step, f"{variable.name} is thread-local")

    def load(self, at: Pointee, size: int, step: ActiveOp, *, is_pointer: bool) -> Values:
        storage = at.root.storage
        if is_pointer and storage is Storage.HOST:
            return self.memory.chosen_by_host(Pointee(at.root), step)
        if is_pointer:
            found = self.memory.get(at, size, step)
            return self.as_pointers(found if step.is_on_union else found - MEMBER, step)
        if not at.root.has_positions:
            return _NUMBERS_IN.get(storage, BYTES)
        return self.memory.get(at, size, step) | SMALL

    def store(self, at: Pointee, size: int | None, values: Values, step: ActiveOp) -> None:
        self.touch(self.writes, at, size, step)
        variable = at.root.variable
        if not (variable and variable.is_constant and step.op.routine not in variable.initializers):
            self.memory.store(at, size, as_stored(values, at.root))

    def note_kept(self, values: Values, root: Root, *, as_number: bool = False) -> None:
        if root.storage not in (Storage.LOCAL, Storage.HOST):
            roots = (pointer.root for pointer in pointees(values))
            kept = self.kept_as_numbers if as_number else self.kept
            kept.update(r for r in roots if r.storage is Storage.HOST or r.is_borrowed)

    def copy(self, to: Values, source: Values, size: int | None, step: ActiveOp) -> None:
        """Copies bytes, and each pointer among them to the same distance from the start."""
        sources, targets_given = self.places(source, step), self.places(to, step)
        if size is None:
            sources = [there.over_rows() for there in sources]
            targets_given = [here.over_rows() for here in targets_given]
        by_room = defaultdict(list)
        for there in sources:
            self.touch(self.reads, there, size, step)
        for here in targets_given:
            self.touch(self.writes, here, size, step)
            for there in sources if size else ():
                self.memory.copy_layout(here, there, size or 0)
            if not here.is_text:
                by_room[max(here.end - here.offset, 1) if size is None else size].append(here)
        for length, targets in by_room.items():
            copied: dict[ByteSpan, Values] = defaultdict(frozenset)
            for there in sources:
                for part, values in self._contents_from(there, size, length, step):
                    copied[part] |= values
            has_pointers = any(map(has_address, copied.values()))
            for here in targets:
                layouts = self.memory.layouts
                if has_pointers and not all(
                    there.root.meant or layouts.follows_copy(here, there, size) for there in sources
                ):
                    self.memory.forget_layout(here.root)
                for part, values in copied.items():
                    self._put_copied(here, part, values, is_sized=size is not None)

    def _contents_from(
        self, source: Pointee, size: int | None, length: int, step: ActiveOp
    ) -> Iterator[tuple[ByteSpan, Values]]:
        """Yields what the `length` bytes from `source` on may hold, by their distance from it."""
        if source.root.meant:
            return
        if source.is_text or not source.root.has_positions:
            yield ByteSpan(0, length), FROM_HOST if source.root.storage is Storage.HOST else BYTES
            return
        for cell, values in self.memory.cells(source.root, source.bytes(size), step):
            for part in _relative(cell, source, length):
                # A number stays a member only if it is copied along with the struct around it.
                is_alone = Mark.MEMBER in values and length <= cell.width
                yield part, values - MEMBER | BYTES if is_alone else values

    def _put_copied(self, to: Pointee, part: ByteSpan, values: Values, *, is_sized: bool) -> None:
        if to.step and Mark.FROM_HOST in values:
            # The place is not exact, so the host's bytes may only seem to overlap a pointer.
            values = values - FROM_HOST | BYTES
        if is_sized or not to.step:
            cell = span(to.offset + part.offset, part.width, (*part.repetitions, *to.repetitions))
        else:
            step, length = gcd(to.step, part.period), to.end - to.offset
            first = to.offset + part.offset % step
            cell = span(first, part.width, [*to.outer, (step, -(-length // step))])
            cell = to.bytes(None) if part.width >= step else cell
        if Mark.MEMBER in values and self.memory.layouts.has_pointer_at(to.root, cell.offset):
            values = values - MEMBER | BYTES
        self.note_kept(values, to.root)
        self.memory.put(to.root, cell, as_stored(values, to.root))

    def lose(self, values: Values, step: ActiveOp) -> None:
        """Notes that the pointers have become numbers, which may come back as any pointer."""
        self.memory.expose(values)
        # Each thread has a stack of its own, and the bridge's copies lie anywhere on the heap.
        if any(at.root.storage in (Storage.LOCAL, Storage.BUFFER) for at in pointees(values)):
            self.note("doubt", step, "it turns the address of a local or a buffer into a number")
            self.note("address_as_number", step, "it turns an address on its stack into a number")


def _key_of(at: Pointee, size: int | None) -> ParameterKey | None:
    key = at.key
    if not (key and key.parameter and key.among):
        return None
    if isinstance(key.among, str):  # the key is the address of a struct
        return key if size is not None or at.is_in_array else None
    assert isinstance(key.among, tuple)
    _, first, element_size = key.among
    covered = at.bytes(size)
    inner = sum(step * (count - 1) for step, count in covered.repetitions if step < element_size)
    if at.step == element_size and not at.outer:
        return key if size is not None and size <= element_size else None
    reach = at.end - at.offset if size is None else size + inner
    return key if at.offset - first + reach <= element_size else None


def _relative(cell: ByteSpan, source: Pointee, length: int) -> Iterator[ByteSpan]:
    """Yields where a cell may lie among the `length` bytes that begin where `source` points."""
    period = gcd(*(step for step, _ in source.repetitions))
    own = [each for each in cell.repetitions if not period or each[0] % period]
    distance = (cell.offset - source.offset) % period if period else cell.offset - source.offset
    extent = ByteSpan(0, cell.width, tuple(own)).end
    if distance >= 0 and distance + extent <= min(length, period or ENDLESS):
        repeated = [(period, -((distance - length) // period))] if period else []
        yield span(distance, cell.width, [*own, *repeated])
        return
    period = gcd(period, cell.period)
    if not period:
        first = max(distance, 0)
        if (width := min(distance + cell.width, length) - first) > 0:
            yield ByteSpan(first, width)
    elif cell.width >= period:
        yield ByteSpan(0, length)
    else:
        distance %= period
        if distance < length:
            width = min(cell.width, length - distance)
            yield span(distance, width, [(period, -((distance - length) // period))])
        if distance + cell.width > period:
            yield ByteSpan(0, min(distance + cell.width - period, length))


def functions_in(values: Values) -> list[Symbol]:
    return sorted((v for v in values if isinstance(v, Symbol)), key=lambda symbol: symbol.name)


def anywhere_in(values: Values) -> Values:
    """Returns pointers to any byte of the objects that these point into."""
    return NOTHING.union(v.anywhere() if isinstance(v, Pointee) else v for v in values)
