"""What a register or a piece of memory may hold.

A pointer is an object and a position in it. Types play no part, so casts, unions, `container_of`
and base classes need no rules of their own.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import Enum, IntEnum, auto
from functools import cache
from itertools import takewhile
from math import gcd
from typing import NamedTuple

from callfold.suggest.source.ir.ir_types import Array, IrType, Record, Scalar
from callfold.suggest.source.ir.operations import Variable
from callfold.suggest.source.pointers.spans import ENDLESS, ByteSpan, Repetition, span


class Storage(Enum):
    LOCAL = auto()
    HEAP = auto()
    BUFFER = auto()  # the caller's, for this call: copied by the bridge, or declared by a hint
    GLOBAL = auto()
    CONSTANT = auto()  # all the constants that hold no pointer, such as strings
    HOST = auto()  # whatever a pointer that the host chose leads to
    WILD = auto()  # anything: the pointer was computed from a number
    UNTRACED = auto()  # anything: the pointer came from unknown code, or from bytes in memory
    MISTAKEN = auto()  # it stands for an object that is used as a struct which it cannot be


_FLEXIBLE = ENDLESS - 1  # the end of an array that ends a struct, and has any number of elements
_WITH_POSITIONS = (Storage.LOCAL, Storage.HEAP, Storage.BUFFER, Storage.GLOBAL)


@dataclass(eq=False, slots=True)
class Root:
    """An object, or all the objects that one call allocates at one place."""

    storage: Storage
    name: str = ""  # of the variable, or of the parameter that leads to it
    size: int = ENDLESS
    variable: Variable | None = None
    is_borrowed: bool = False  # it is a buffer in the host's own memory
    meant: "Root | None" = None  # the object that a MISTAKEN one stands for
    has_positions: bool = field(init=False)  # its bytes and their contents are told apart

    def __post_init__(self) -> None:
        self.has_positions = self.storage in _WITH_POSITIONS


class ParameterKey(NamedTuple):
    """A number that is exactly the call's parameter, or a pointer that this number alone picks."""

    parameter: str  # "" for a handle that came from the host in another way
    among: object = None  # the array that it indexes, or the struct that it is the address of


class Pointee(NamedTuple):
    """A pointer into `root`: to `offset`, or to any multiple of `step` further on before `end`."""

    root: Root
    offset: int = 0
    step: int = 0
    # The array that it points into, which it is trusted not to leave; or else the whole object.
    start: int = 0
    end: int = ENDLESS
    outer: tuple[Repetition, ...] = ()  # the arrays of structs around that, at any element
    key: ParameterKey | None = None
    # It points to the characters inside a std::string. They share their bytes with the string's
    # pointer, but the library never reads the one as the other.
    is_text: bool = False
    # It points to a member, which with the members of its type that follow it takes these bytes.
    # Code may index such a pointer, as a hash table does with its one bucket.
    like_members: int = 0
    is_new: bool = False  # it comes straight from an allocation
    rows_end: int = 0  # if the array is one row of a larger one, where the last row ends

    @property
    def repetitions(self) -> tuple[Repetition, ...]:
        if not self.step:
            return self.outer
        return (*self.outer, (self.step, max(-((self.offset - self.end) // self.step), 1)))

    @property
    def enclosing(self) -> tuple[Repetition, ...]:
        """The `outer` of a pointer to a part of what this one points to."""
        return span(0, 0, self.repetitions).repetitions if self.step else self.outer

    def bytes(self, size: int | None) -> ByteSpan:
        """Returns what an access of that size covers. One of any size runs to the array's end."""
        if size is None:
            return span(self.offset, max(self.end - self.offset, 1), self.outer)
        return span(self.offset, size, self.repetitions)

    def member(self, whole: Record, index: int) -> "Pointee":
        key = self.key
        if key and key.among is None:
            key = key._replace(among=whole.name)
        if not self.root.has_positions:
            return self._replace(key=key)
        if self.is_in_array and 0 < self.step < whole.size:
            # The struct is no element of the array, so it may be the one around the array.
            step = gcd(self.step, *(each for each, _ in self.outer))
            return Pointee(self.root, self.offset % step, step).member(whole, index)
        outer = self.enclosing
        offset, run = self.offset + whole.offsets[index], _like_members(whole, index)
        return Pointee(self.root, offset, outer=outer, key=key, like_members=run)

    def element(self, whole: Array, index: int | None, key: ParameterKey | None) -> "Pointee":
        """Steps into an array, to the element at `index` or to any."""
        if not self.root.has_positions:
            return self
        # An array of one element or of none is the old way to end a struct with any number.
        end = self.offset + whole.size if whole.count > 1 else _FLEXIBLE
        outer, size = self.enclosing, whole.element.size
        inside = Pointee(self.root, self.offset, 0, self.offset, end, outer, self.key)
        if self.step == whole.size or (self.is_in_array and self.end < _FLEXIBLE):
            inside = inside._replace(rows_end=max(self.end, self.rows_end))
        if index is not None:
            return inside._replace(offset=self.offset + index * size)
        if key and not outer and self.root.storage is Storage.GLOBAL:
            inside = inside._replace(key=key._replace(among=(self.root, self.offset, size)))
        return inside._replace(step=size)

    def moved(self, element: IrType, count: int) -> "Pointee":
        """Moves by a known number of elements."""
        distance = count * element.size
        key = self.key if self.key and not self.key.parameter else None
        if not (self.root.has_positions and distance):
            return self._replace(key=key) if distance else self
        if self.step and distance % self.step == 0:
            return self.moved_by_any(element, is_backwards=False)
        offset = self.offset + distance
        if not self.step and self.start <= offset <= self.end and self.is_in_array:
            return self._replace(offset=offset, key=None)
        outer = self.enclosing
        # The bytes that follow a struct, as in `(char *)(header + 1)`, are an array of their own.
        start = offset if isinstance(element, Record) and count > 0 else 0
        return Pointee(self.root, offset, 0, start, outer=outer, key=key, is_new=self.is_new)

    @property
    def is_in_array(self) -> bool:
        return (self.start, self.end) != (0, ENDLESS)

    def moved_by_any(self, element: IrType, *, is_backwards: bool) -> "Pointee":
        """Moves by an unknown number of elements, within the array or else within the object."""
        if not self.root.has_positions:
            return self._replace(key=None)
        if self.like_members and element.size > 1 and self.like_members % element.size == 0:
            end = self.offset + self.like_members
            return Pointee(self.root, self.offset, element.size, self.offset, end, self.outer)
        step = gcd(self.step, element.size) or 1
        # Code finds the header before its data by subtracting a size.
        seeks_header = is_backwards and element.size == 1 and not self.is_text
        is_next_struct = isinstance(element, Record) and self.end == ENDLESS and not self.step
        if self.is_in_array and not (seeks_header or is_next_struct):
            offset = self.start + (self.offset - self.start) % step
            return self._replace(offset=offset, step=step, key=None)
        step = gcd(step, *(each for each, _ in self.outer))
        return Pointee(self.root, self.offset % step, step)

    def indexed(self, element: IrType, key: ParameterKey | None) -> "Pointee":
        """Moves as `pointer[index]` does. From the start of a block, the index may be a key.

        One root stands for many blocks, but two indexes never pick one element of any of them."""
        moved = self.moved_by_any(element, is_backwards=False)
        is_at_start = not (self.offset or self.step or self.outer or self.like_members)
        if key and is_at_start and self.root.storage is Storage.HEAP:
            return moved._replace(key=key._replace(among=(self.root, 0, element.size)))
        return moved

    def over_rows(self) -> "Pointee":
        """Returns the same place for `memset` and its like, which may run on over later rows."""
        if self.rows_end <= self.end or self.is_text:
            return self
        return self._replace(end=self.rows_end, key=None)

    def anywhere(self) -> "Pointee":
        """Returns a pointer to any byte of the same object."""
        return Pointee(self.root, 0, 1) if self.root.has_positions else Pointee(self.root)


@cache
def _like_members(whole: Record, index: int) -> int:
    first = whole.members[index]
    if not isinstance(first, Scalar):
        return 0
    return first.size * len(list(takewhile(lambda member: member is first, whole.members[index:])))


def widened(pointers: Iterable[Pointee]) -> Pointee:
    """Returns one pointer that covers several into one object."""
    first, *others = given = list(pointers)
    steps = [step for each in given for step, _ in each.repetitions]
    step = gcd(*steps, *(each.offset - first.offset for each in others)) or 1
    arrays = {(each.start, each.end, each.outer) for each in given}
    if first.is_in_array and len(arrays) == 1:
        step = gcd(*(p.step for p in given), *(p.offset - first.offset for p in others)) or 1
        offset = first.start + (first.offset - first.start) % step
        is_text = all(each.is_text for each in given)
        inside = Pointee(first.root, offset, step, first.start, first.end, first.outer)
        return inside._replace(is_text=is_text, rows_end=max(each.rows_end for each in given))
    return Pointee(first.root, first.offset % step, step)


class Mark(IntEnum):
    """A value that is no pointer. It says what the value would lead to if it were used as one."""

    SMALL = auto()  # nothing: it is a constant such as 0 or -1
    COMPUTED = auto()  # anything
    BYTES = auto()  # anything, but it came out of memory, where it may only have seemed to lie
    # The same, but it lies in a member that is declared as a number, so that only a cast or a copy
    # of its bytes can make a pointer of it.
    MEMBER = auto()
    FROM_HOST = auto()  # whatever the host chose


# Pointees, ParameterKeys, Marks and the Symbols of functions. A null pointer adds nothing.
Values = frozenset[object]
NOTHING: Values = frozenset()
SMALL: Values = frozenset([Mark.SMALL])
COMPUTED: Values = frozenset([Mark.COMPUTED])
BYTES: Values = frozenset([Mark.BYTES])
MEMBER: Values = frozenset([Mark.MEMBER])
FROM_HOST: Values = frozenset([Mark.FROM_HOST])

CONSTANT = Pointee(Root(Storage.CONSTANT))
WILD = Pointee(Root(Storage.WILD))
UNTRACED = Pointee(Root(Storage.UNTRACED))
KEPT = Pointee(Root(Storage.HOST))  # the host gave it to an earlier call, or inside a buffer


def pointees(values: Values) -> list[Pointee]:
    return [value for value in values if type(value) is Pointee]
