"""Pointer arithmetic on ranges, and the checks that an access stays within its object."""

from callfold.suggest.source.harm.arithmetic import add, is_in_range, scale
from callfold.suggest.source.harm.frame import NotShownError
from callfold.suggest.source.harm.ranges import (
    ZERO,
    Number,
    Path,
    Pointer,
    Value,
    between,
    constant,
)
from callfold.suggest.source.ir.ir_types import Array, IrType, Record
from callfold.suggest.source.ir.operations import Op


def checked(op: Op, path: Path, pointer: Value, size: int, *, writes: bool = False) -> Pointer:
    """Returns the pointer if `size` bytes from it are sure to lie within its object."""
    if not isinstance(pointer, Pointer):
        raise NotShownError(op, "a pointer may be null or dangling")
    if not pointer.region:
        raise NotShownError(op, "a pointer may be null")
    if writes and pointer.region.is_const:
        raise NotShownError(op, "it may write to a constant")
    if not is_in_range(path, pointer, -(-size // pointer.unit)):
        raise NotShownError(op, "an access may be out of bounds")
    return pointer


def array_index(pointer: Pointer, size: int) -> Number | None:
    """Returns the element of the outermost array that an access stays in, if that is known."""
    if pointer.region and pointer.region.is_whole:
        return pointer.position if size <= pointer.unit else None
    return pointer.outer_index


def _inside(whole: Pointer, size: int, part: IrType) -> Pointer:
    """Returns a pointer to a part of the `size` bytes at `whole`, which it must then stay in."""
    assert whole.region
    unit, length = (part.element.size, part.count) if isinstance(part, Array) else (part.size, 1)
    region = whole.region._replace(is_whole=False)
    return Pointer(region, unit or 1, ZERO, constant(length), array_index(whole, size))


def member(op: Op, path: Path, base: Value) -> Pointer:
    whole: Record = op.detail[0]
    return _inside(checked(op, path, base, whole.size), whole.size, whole.members[op.detail[1]])


def element(op: Op, path: Path, base: Value, index: Value) -> tuple[Path, Value]:
    whole: Array = op.detail
    if not (isinstance(base, Pointer) and base.unit == whole.element.size):
        base = _inside(checked(op, path, base, whole.size), whole.size, whole)
    return moved(path, base, index, whole.element)


def moved(path: Path, base: Value, count: Value, step: IrType) -> tuple[Path, Value]:
    if not (isinstance(base, Pointer) and base.region and step.size):
        return path, None
    if not isinstance(count, Number):
        return path, base._replace(position=between(-1 << 63, 1 << 63))
    if step.size % base.unit:
        base = _in_smaller_units(path, base, step.size)
        if not base:
            return path, None
    path, position = add(path, base.position, scale(path, count, step.size // base.unit))
    return path, base._replace(position=position)


def _in_smaller_units(path: Path, base: Pointer, unit: int) -> Pointer | None:
    """Views the rest of the object as an array of another type, or else just the one element."""
    assert base.region
    if not is_in_range(path, base, 1):
        return None
    is_fixed = path.least(base.position) == path.most(base.position)
    elements = path.least(base.length, base.position) if is_fixed else 1
    index = array_index(base, elements * base.unit)
    length = constant(elements * base.unit // unit)
    return Pointer(base.region._replace(is_whole=False), unit, ZERO, length, index)
