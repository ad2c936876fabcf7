"""LLVM's types, with their sizes on x86-64."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache


@dataclass(frozen=True, eq=False)
class Scalar:
    """A value that one register holds. A vector is a scalar of the kind "other"."""

    kind: str  # "integer", "pointer", "other" or "void"
    bits: int

    @property
    def size(self) -> int:
        return 1 << ((self.bits + 7) // 8 - 1).bit_length() if self.bits else 0

    @property
    def alignment(self) -> int:
        return max(self.size, 1)


@dataclass(frozen=True, eq=False)
class Array:
    element: "IrType"
    count: int
    size: int
    alignment: int


@dataclass(frozen=True, eq=False)
class Record:
    """A struct, a class or a union. Of a union, the IR keeps only the largest member."""

    name: str  # such as "struct.flow" or "class.std::vector"; "" for one that clang made up
    members: tuple["IrType", ...]
    offsets: tuple[int, ...]
    size: int
    alignment: int


IrType = Scalar | Array | Record


# These three are cached, so that equal types of different files are one object.
@cache
def scalar(kind: str, bits: int) -> Scalar:
    return Scalar(kind, bits)


@cache
def array(element: IrType, count: int) -> Array:
    return Array(element, count, element.size * count, element.alignment)


@cache
def record(name: str, members: tuple[IrType, ...], is_packed: bool) -> Record:
    offsets, end, alignment = [], 0, 1
    for member in members:
        if not is_packed:
            end += -end % member.alignment
            alignment = max(alignment, member.alignment)
        offsets.append(end)
        end += member.size
    return Record(name, members, tuple(offsets), end + -end % alignment, alignment)


VOID, POINTER = scalar("void", 0), scalar("pointer", 64)
BYTE, WORD = scalar("integer", 8), scalar("integer", 64)


def is_union(held: IrType | None) -> bool:
    return isinstance(held, Record) and held.name.startswith("union.")


@cache
def plain_name(whole: Record) -> str:
    """Returns a record's name without its kind, its scope and its template arguments."""
    return whole.name.partition(".")[2].rpartition("::")[2].partition("<")[0]


def scalars_of(whole: IrType, offset: int = 0) -> Iterator[tuple[int, Scalar]]:
    """Yields the parts of a value that each take a register, with their offsets."""
    if isinstance(whole, Record):
        for member, start in zip(whole.members, whole.offsets, strict=True):
            yield from scalars_of(member, offset + start)
    elif isinstance(whole, Array):
        for index in range(whole.count):
            yield from scalars_of(whole.element, offset + index * whole.element.size)
    elif whole is not VOID:
        yield offset, whole


def part_at(whole: IrType, indexes: Sequence[int]) -> tuple[int, IrType]:
    """Returns the offset and the type of the member or element that the indexes lead to."""
    offset = 0
    for index in indexes:
        if isinstance(whole, Record):
            offset, whole = offset + whole.offsets[index], whole.members[index]
        elif isinstance(whole, Array):
            offset, whole = offset + index * whole.element.size, whole.element
    return offset, whole


@cache
def leading_records(whole: IrType) -> frozenset[str]:
    """Returns the names of the records that begin at a value's first byte, such as its bases."""
    if isinstance(whole, Array):
        return leading_records(whole.element)
    if isinstance(whole, Record):
        inner = leading_records(whole.members[0]) if whole.members else frozenset()
        return inner | {whole.name}
    return frozenset()
