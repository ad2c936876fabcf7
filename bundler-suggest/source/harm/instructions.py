"""Runs one operation over ranges. Where it has several outcomes, each gets a path of its own."""

from collections.abc import Iterator, Sequence

from callfold.suggest.source.harm import memory_checks
from callfold.suggest.source.harm.arithmetic import (
    Limits,
    Outcomes,
    calculate,
    compare,
    may_trap,
    wrap,
)
from callfold.suggest.source.harm.frame import NotShownError, ProofFrame, limits_of
from callfold.suggest.source.harm.ranges import ONE, ZERO, Number, Path, Pointer, Value, between
from callfold.suggest.source.ir.operations import Op, Variable

_VECTOR_SIZE = 16
_SIGNS = {"add": "+", "sub": "-", "mul": "*", "and": "&", "or": "|", "xor": "^", "shl": "<<"}
_SIGNS |= {"sdiv": "/", "udiv": "/", "srem": "%", "urem": "%", "ashr": ">>", "lshr": ">>"}
_RELATIONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}


class Instructions:
    def __init__(self) -> None:
        # For each access to a global: its name, the path, and the element of it, if that is known.
        self.accesses: list[tuple[str, Path, Number | None]] = []
        # The numbers that are known to be at most a count times a constant, even if that wrapped.
        self.products: dict[Number, tuple[Number, int]] = {}

    def access(self, op: Op, path: Path, pointer: Value, size: int, *, writes: bool) -> Pointer:
        sure = memory_checks.checked(op, path, pointer, size, writes=writes)
        owner = sure.region.owner if sure.region else None
        if isinstance(owner, Variable) and owner.is_global:
            index = memory_checks.array_index(sure, size) if size else None
            self.accesses.append((owner.name, path, index))
        return sure

    def outcomes(self, frame: ProofFrame, op: Op, path: Path) -> Outcomes:
        """Returns the values that an operation other than a call may give, each with its path."""
        if op.kind == "copy":
            return [(path, frame.get(path, op.args[0]) if op.args[0] else frame.any_value(op.out))]
        if op.kind == "select":
            _, first, second = (frame.get(path, arg) for arg in op.args)
            tests = compare(path, "!=", frame.get(path, op.args[0]), ZERO)
            return [(each, first if holds else second) for each, holds in tests]
        if op.kind == "compute":
            return self._computed(frame, op, path)
        if op.kind in ("load", "store"):
            if op.detail.type.size >= _VECTOR_SIZE:
                raise NotShownError(op, "a value this wide may fault if it is not aligned")
            pointer, writes = frame.pointer(path, op.args[0]), op.kind == "store"
            self.access(op, path, pointer, op.detail.type.size, writes=writes)
            return [(path, frame.any_value(op.out))]
        if op.kind == "member":
            return [(path, memory_checks.member(op, path, frame.pointer(path, op.args[0])))]
        if op.kind in ("index", "move"):
            return list(self._moved(frame, op, path))
        if op.kind == "unknown":
            raise NotShownError(op, "this code is not modelled")
        return [(path, frame.any_value(op.out))]

    def _moved(self, frame: ProofFrame, op: Op, path: Path) -> Iterator[tuple[Path, Value]]:
        base, bits = frame.pointer(path, op.args[0]), frame.routine.bits[op.args[1]] or 64
        given = frame.get(path, op.args[1])
        # Addresses wrap as 64-bit numbers do, so an index of that width needs no conversion.
        indexes = (
            [(path, given)] if bits == 64 else _as(path, given, limits_of(bits, is_signed=True))
        )
        for each, index in indexes:
            if op.kind == "index":
                yield memory_checks.element(op, each, base, index)
            else:
                yield memory_checks.moved(each, base, index, op.detail)

    def _computed(self, frame: ProofFrame, op: Op, path: Path) -> Outcomes:
        name, bits, _ = op.detail
        if name == "other":
            return [(path, frame.any_value(op.out))]
        if name in ("zext", "sext"):
            return _as(path, frame.get(path, op.args[0]), limits_of(bits, is_signed=name == "sext"))
        if name == "trunc":
            return _as(path, frame.get(path, op.args[0]), frame.limits(op.out))
        if name not in _SIGNS:
            return self._compared(frame, op, path)
        if op.detail.is_signed or name in ("sdiv", "srem", "ashr"):
            limits = limits_of(bits, is_signed=True)
        elif name in ("udiv", "urem", "lshr"):
            limits = limits_of(bits, is_signed=False)
        else:
            limits = frame.limits(op.out) or limits_of(bits, is_signed=False)
        operands = _operands(frame, op, path, limits)
        return [each for p, x, y in operands for each in self._calculated(op, p, x, y, limits)]

    def _calculated(self, op: Op, path: Path, x: Value, y: Value, limits: Limits) -> Outcomes:
        sign = _SIGNS[op.detail.operator]
        if sign in ("/", "%") and may_trap(path, x, y, limits):
            may_be_zero = not isinstance(y, Number) or path.least(y) <= 0 <= path.most(y)
            how = "by zero" if may_be_zero else "the least integer by -1"
            raise NotShownError(op, f"it may divide {how}")
        outcomes = calculate(path, sign, x, y, limits, may_overflow=op.detail.is_signed)
        if sign == "*" and isinstance(x, Number) and isinstance(y, Number) and limits[0] == 0:
            for count, factor in ((x, y), (y, x)):
                if isinstance(product := outcomes[0][1], Number) and not path.is_open(factor):
                    self.products[product] = count, path.most(factor)
        return outcomes

    def _compared(self, frame: ProofFrame, op: Op, path: Path) -> Outcomes:
        name, bits, _ = op.detail
        operands: Sequence[tuple[Path, Value, Value]]
        if not bits:
            operands = [(path, frame.pointer(path, op.args[0]), frame.pointer(path, op.args[1]))]
        elif name in ("eq", "ne"):
            own = next((a for a in op.args if a not in frame.routine.constants), 0)
            operands = _operands(
                frame, op, path, frame.limits(own) or limits_of(bits, is_signed=True)
            )
        else:
            operands = _operands(frame, op, path, limits_of(bits, is_signed=name[0] == "s"))
        tests = (each for p, x, y in operands for each in compare(p, _RELATIONS[name[-2:]], x, y))
        return [(each, ONE if holds else ZERO) for each, holds in tests]


def _as(path: Path, value: Value, limits: Limits | None) -> Outcomes:
    """Returns an integer as a value of the type with those limits."""
    return wrap(path, value, limits) if isinstance(value, Number) and limits else [(path, None)]


def _operands(
    frame: ProofFrame, op: Op, path: Path, limits: Limits
) -> list[tuple[Path, Value, Value]]:
    x, y = (frame.get(path, arg) if arg else between(*limits) for arg in op.args)
    # `u--` is written as the addition of -1, which must stay small for the result to be near u.
    is_step = op.detail.operator == "add" and op.args[1] in frame.routine.constants
    return [
        (last, left, right)
        for first, left in _as(path, x, limits)
        for last, right in ([(first, y)] if is_step else _as(first, y, limits))
    ]
