"""What each object may hold, at any time and after any sequence of calls.

The contents only grow. Whoever reads an object says how to wake it, and is woken when there is more
to read.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Protocol

from callfold.suggest.source.ir.ir_types import Record, leading_records
from callfold.suggest.source.ir.operations import Symbol, Variable
from callfold.suggest.source.pointers.layouts import Layouts
from callfold.suggest.source.pointers.spans import ENDLESS, WHOLE, ByteSpan, overlap
from callfold.suggest.source.pointers.targets import (
    BYTES,
    CONSTANT,
    FROM_HOST,
    KEPT,
    MEMBER,
    NOTHING,
    UNTRACED,
    Mark,
    ParameterKey,
    Pointee,
    Root,
    Storage,
    Values,
    pointees,
    widened,
)

_MOST_POSITIONS = 12  # in one object that one cell tells apart
_MOST_CELLS = 256  # of one object
_MOST_VALUES = 96  # that one cell or one load tells apart
_LASTING = (Storage.GLOBAL, Storage.HEAP)


class Reader(Protocol):
    """One operation in one call of a function."""

    def wake(self) -> None: ...


Readers = dict[Reader, None]  # unlike a set, it wakes them in the same order in every run


class AbstractMemory:
    def __init__(
        self, on_new_global: Callable[[Variable], None], is_in_union: Callable[[Record], bool]
    ) -> None:
        self._on_new_global, self._is_in_union = on_new_global, is_in_union
        self.work = 0  # how many cells have been looked at
        self.globals: dict[Variable, Root] = {}
        self._of_libraries: dict[str, Root] = {}
        self._cells: dict[Root, dict[ByteSpan, Values]] = defaultdict(dict)
        self._readers: dict[Root, dict[ByteSpan, Readers]] = defaultdict(dict)
        # The pointers that the host has been given, and may hand back.
        self.handles: set[Pointee] = set()
        self._handle_readers: Readers = {}
        self._views: dict[tuple[Root, int], set[frozenset[str]]] = defaultdict(set)
        self.layouts = Layouts()
        self._mistaken: dict[tuple[Pointee, Record], Pointee] = {}
        self._view_of: dict[Root, tuple[Pointee, Record]] = {}  # of each MISTAKEN stand-in
        self._mistaken_by: dict[Root, Readers] = defaultdict(dict)
        # The objects and functions that a pointer of unknown origin may lead to.
        self.exposed: set[Root | Symbol] = set()
        self._function_readers: Readers = {}
        self.is_all_exposed = False
        self._has_blind_store = False  # something has been stored through such a pointer

    def address_of(self, variable: Variable) -> Pointee:
        if variable.is_constant and not variable.initializers:
            return CONSTANT
        if variable not in self.globals:
            size = variable.type.size if variable.definitions else 0
            root = Root(Storage.GLOBAL, variable.name, size or ENDLESS, variable)
            self.globals[variable] = root
            if variable.has_numbers:
                self.put(root, WHOLE, BYTES)
            self._on_new_global(variable)
        return Pointee(self.globals[variable])

    def library_state(self, name: str) -> Pointee:
        """Returns the address of state that a library keeps to itself, such as errno."""
        return Pointee(self._of_libraries.setdefault(name, Root(Storage.GLOBAL, name)))

    def cells(
        self, root: Root, read: ByteSpan, reader: Reader
    ) -> Iterator[tuple[ByteSpan, Values]]:
        """Yields the cells that those bytes may overlap, with what each may hold."""
        self._readers[root].setdefault(read, {})[reader] = None
        self.work += len(self._cells[root])
        for cell, values in list(self._cells[root].items()):
            if overlap(cell, read):
                yield cell, values
        if self._has_blind_store and self.is_exposed(root):
            yield WHOLE, frozenset([UNTRACED])

    def get(self, at: Pointee, size: int | None, reader: Reader) -> Values:
        root = at.root
        if at.is_text:
            return BYTES
        if not root.has_positions:
            return NOTHING if root.meant else frozenset([Pointee(root)])
        cells = self.cells(root, at.bytes(size), reader)
        return NOTHING.union(*(values for _, values in cells))

    def thinned(self, values: Values) -> Values:
        """Drops the pointers to state from a set that has, or had better have, an untraced one.

        That one stands for them all, once their objects are exposed. Where precision is lost
        anyway, this keeps the sets small and the analysis quick."""
        if UNTRACED not in values and len(values) <= _MOST_VALUES:
            return values
        lasting = frozenset(each for each in pointees(values) if each.root.storage in _LASTING)
        self.expose(lasting)
        return values - lasting | {UNTRACED} if lasting else values

    def exposed_functions(self, reader: Reader) -> Values:
        self._function_readers[reader] = None
        return frozenset(each for each in self.exposed if isinstance(each, Symbol))

    def store(self, at: Pointee, size: int | None, values: Values) -> None:
        if not at.is_text:
            self.put(at.root, at.bytes(size), values)

    def put(self, root: Root, cell: ByteSpan, values: Values) -> None:
        if root.storage in (Storage.WILD, Storage.UNTRACED):
            self.expose(values)
            self.store_blindly()
        elif root.storage is Storage.HOST:
            self.hand_out(values)
        elif root.meant:
            # Storing a pointer gives the memory that type, as when a pool's block is used again.
            if values - BYTES - MEMBER and self.layouts.learn_from_store(*self._view_of[root]):
                self._wake_mistaken(root.meant)
        elif root.has_positions and cell.offset < root.size and cell.end > 0:
            cells = self._cells[root]
            if cell not in cells and len(cells) >= _MOST_CELLS:
                cell = WHOLE
            old = cells.get(cell, NOTHING)
            if values <= old:
                return
            if (new := self.thinned(limited(old, values, _MOST_POSITIONS))) != old:
                cells[cell] = new
                if has_address(new - old) and self.layouts.has_number_in(root, cell):
                    self.forget_layout(root)
                self._wake(root, cell)
                if root in self.exposed:
                    self.expose(new - old)

    def _wake(self, root: Root, changed: ByteSpan) -> None:
        for read, readers in self._readers[root].items():
            if overlap(changed, read):
                for reader in readers:
                    reader.wake()

    def fill_from_host(self, root: Root) -> None:
        self.put(root, WHOLE, FROM_HOST)

    def contents(self, root: Root) -> Values:
        return NOTHING.union(*self._cells[root].values())

    def hand_out(self, values: Values) -> None:
        own = (
            each._replace(key=None, is_new=False)
            for each in pointees(values)
            if each.root.has_positions
        )
        if new := set(own) - self.handles:
            self.handles |= new
            self.expose(frozenset(new))
            for reader in self._handle_readers:
                reader.wake()

    def chosen_by_host(self, memory: Pointee, reader: Reader) -> Values:
        """Returns what a pointer of the host's may be: to its own `memory`, or any handle."""
        self._handle_readers[reader] = None
        key = memory.key or ParameterKey("")
        return frozenset([memory, *(handle._replace(key=key) for handle in self.handles)])

    def member(self, at: Pointee, whole: Record, index: int, reader: Reader) -> Pointee | None:
        """Returns a pointer to a member of the struct at `at`, or None if it cannot be there."""
        root = at.root
        if not root.has_positions or self._is_in_union(whole):
            return at.member(whole, index)
        if not self._is_handle_of(at, whole, reader):
            return None
        if self.layouts.fits(at, whole, index):
            return at.member(whole, index)
        # `&container_of(head, ...)->link` leads back to the head, which is a link indeed.
        inner, link = at.member(whole, index), whole.members[index]
        if (
            isinstance(link, Record)
            and self.layouts.has_pointer_at(root, inner.offset)
            and self.layouts.fits(inner, link, len(link.members) - 1)
        ):
            return inner
        self._mistaken_by[root][reader] = None
        if (view := (Pointee(root, at.offset), whole)) not in self._mistaken:
            self._mistaken[view] = Pointee(stand_in := Root(Storage.MISTAKEN, meant=root))
            self._view_of[stand_in] = view
        return self._mistaken[view]

    def use_own_block(self, at: Pointee, whole: Record) -> None:
        """Notes that the call which allocated a block uses it as that struct."""
        if not self._is_in_union(whole) and self.layouts.learn_from_allocator(at, whole):
            self._wake_mistaken(at.root)

    def copy_layout(self, to: Pointee, source: Pointee, size: int) -> None:
        """Notes that a copy of a struct's bytes gives the target that type too."""
        if self.layouts.learn_from(to, source, size):
            self._wake_mistaken(to.root)

    def forget_layout(self, root: Root) -> None:
        if self.layouts.forget(root):
            self._wake_mistaken(root)

    def _wake_mistaken(self, root: Root) -> None:
        for each in self._mistaken_by.pop(root, ()):
            each.wake()

    def _is_handle_of(self, at: Pointee, whole: Record, reader: Reader) -> bool:
        """Notes that the program uses the memory as that struct. Only a handle can be refused.

        The host is trusted to hand each handle back as the type that it has. Without that, every
        call that takes a handle would seem to work on the objects of all types."""
        views, names = self._views[at.root, at.offset], leading_records(whole)
        if at.key and at.key.among is None:
            self._handle_readers[reader] = None
            return not views or any(not names.isdisjoint(view) for view in views)
        if names not in views:
            views.add(names)
            if at.root in self.exposed:
                for each in self._handle_readers:
                    each.wake()
        return True

    def is_exposed(self, root: Root) -> bool:
        if root.variable and root.variable.is_constant:
            return False
        is_lasting = root.storage in _LASTING
        return root in self.exposed or (self.is_all_exposed and is_lasting)

    def expose(self, values: Values) -> None:
        """Notes that the pointers go where they cannot be followed, with all that they lead to."""
        waiting = list(values)
        while waiting:
            value = waiting.pop()
            if isinstance(value, Symbol) and value not in self.exposed:
                self.exposed.add(value)
                for reader in self._function_readers:
                    reader.wake()
            elif isinstance(value, Pointee) and value.root not in self.exposed:
                self.exposed.add(value.root)
                waiting += self.contents(value.root)
                if self._has_blind_store:
                    self._wake(value.root, WHOLE)

    def expose_everything(self) -> None:
        if not self.is_all_exposed:
            self.is_all_exposed, self._has_blind_store = True, False
            self.store_blindly()

    def store_blindly(self) -> None:
        """Notes that any pointer may have been put into any object that is exposed."""
        if not self._has_blind_store:
            self._has_blind_store = True
            for root in filter(self.is_exposed, list(self._readers)):
                self._wake(root, WHOLE)

    def lasting_objects(self) -> dict[Root, Root | None]:
        """Returns the objects that a later call can reach, each with a global that leads to it."""
        found: dict[Root, Root | None] = {}
        starts = [(root, root) for root in sorted(self.globals.values(), key=lambda r: r.name)]
        lost = (root for root in self.exposed if isinstance(root, Root))
        for start, owner in (*starts, *((r, None) for r in lost if r.storage is Storage.HEAP)):
            waiting = [start]
            while waiting:
                root = waiting.pop()
                if root not in found and (root is start or root.storage is not Storage.GLOBAL):
                    found[root] = owner
                    waiting += (each.root for each in pointees(self.contents(root)))
        return {root: owner for root, owner in found.items() if root.has_positions}


def has_address(values: Values) -> bool:
    return any(isinstance(value, Pointee | Symbol) for value in values)


def limited(old: Values, added: Values, most: int) -> Values:
    """Returns the union, or `old` itself if nothing is new.

    Many positions in one object give way to one that covers them, so that the analysis ends."""
    new = added - old
    if not new:
        return old
    joined = old | new
    if len(joined) <= most:
        return joined
    by_root = defaultdict(list)
    for pointer in pointees(joined):
        by_root[pointer.root].append(pointer)
    for root, pointers in by_root.items():
        if len(pointers) > most and root.has_positions:
            joined = joined.difference(new.intersection(pointers)) | {widened(pointers)}
    return old if joined == old else joined


def as_stored(values: Values, root: Root) -> Values:
    """Returns values as a later load finds them. Only a local is read by the same call alone."""
    return frozenset(filter(None, (_as_stored(value, root) for value in values)))


def _as_stored(value: object, root: Root) -> object:
    if value is Mark.SMALL:
        return None
    if value is Mark.COMPUTED:
        return Mark.BYTES
    if root.storage is Storage.LOCAL:
        return value
    if isinstance(value, Pointee):
        if not (
            value.key
            or value.is_new
            or value.root.is_borrowed
            or value.root.storage is Storage.HOST
        ):
            return value
        is_hosts = value.root.storage is Storage.HOST or value.root.is_borrowed
        return KEPT if is_hosts else value._replace(key=None, is_new=False)
    return Mark.BYTES if isinstance(value, ParameterKey) else value
