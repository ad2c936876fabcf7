"""A function as blocks of simple operations on numbered registers.

| kind       | meaning                                                                     |
|------------|-----------------------------------------------------------------------------|
| copy       | out = args[0]. Only a copy's `out` may be set more than once.               |
| select     | out = args[1] if args[0] else args[2]                                       |
| compute    | out = a number made from args by the `Arithmetic` in detail                 |
| member     | out = &args[0]->member, where detail is the record and the member's index   |
| index      | out = &(*args[0])[args[1]], where detail is the array's type                |
| move       | out = args[0] + args[1] elements of the type in detail                      |
| load       | out = *args[0], where detail is a `Transfer`                                |
| store      | *args[0] = args[1], likewise                                                |
| to_number  | out = the pointer args[0] as a number                                       |
| to_pointer | out = the number args[0] as a pointer                                       |
| call       | results = detail(*args), or args[0](*args[1:]) if detail is None            |
| unknown    | detail says what could not be understood                                    |
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from callfold.suggest.source.ir.ir_module import Entity
from callfold.suggest.source.ir.ir_types import IrType, Scalar

ANY_NUMBER = 0  # the register that holds some number, and another one each time it is read


class Arithmetic(NamedTuple):
    operator: str  # LLVM's word, such as "add", "ult" or "sext"; "other" for floats and vectors
    bits: int = 0  # of the operands
    is_signed: bool = False  # overflow is undefined, as for C's signed types


class Transfer(NamedTuple):
    """How a load or a store reaches memory."""

    type: Scalar
    is_volatile: bool = False
    is_atomic: bool = False


@dataclass(eq=False)
class Variable:
    """A global variable, or a local one whose address is taken."""

    name: str
    type: IrType
    is_global: bool = False
    is_constant: bool = False
    is_thread_local: bool = False
    definitions: list[Entity] = field(default_factory=list)  # of a global
    initializers: list["Routine"] = field(default_factory=list)  # they store its initial pointers
    has_numbers: bool = False  # it has no initializer, and yet does not start as all zeros


@dataclass(eq=False)
class Symbol:
    """A function's name, and every definition that it may be linked to."""

    name: str
    definitions: list["Routine"] = field(default_factory=list)
    leaves_side: bool = False  # it is an OCall's proxy, or an ECall's if the host is analysed
    is_pure: bool = False  # it is one of LLVM's intrinsics, and only computes
    is_hosts: bool = False  # the host's code names it


@dataclass(eq=False, slots=True)
class Op:
    kind: str
    out: int
    args: tuple[int, ...]
    detail: Any
    routine: "Routine"
    debug_id: str
    results: tuple[int, ...] = ()  # of a call: two if it returns a small struct


@dataclass(eq=False)
class BasicBlock:
    label: str
    ops: list[Op] = field(default_factory=list)
    # With a `condition`, the successor of the first equal case follows, or else the last one.
    successors: list["BasicBlock"] = field(default_factory=list)
    condition: int | None = None
    cases: tuple[int, ...] = ()
    handler: "BasicBlock | None" = None  # it follows if the last operation throws
    ending: str = ""  # "return", "throw" or "abort" if it has no successor
    aborts_by: Op | None = None  # the call that never returns, which is no longer among its `ops`
    debug_id: str = ""  # of its branch

    @property
    def exits(self) -> list["BasicBlock"]:
        return [*self.successors, self.handler] if self.handler else self.successors


class FormalParameter(NamedTuple):
    name: str
    register: int
    type: Scalar
    is_copied: bool  # it points to a struct that is passed by value
    is_result: bool  # it points to where the returned struct goes


@dataclass(eq=False)
class Routine:
    """One definition of a function."""

    name: str
    entity: Entity
    parameters: list[FormalParameter] = field(default_factory=list)
    results: list[int] = field(default_factory=list)
    blocks: list[BasicBlock] = field(default_factory=list)  # the first is the entry
    bits: list[int] = field(default_factory=lambda: [0])  # by register; 0 if it is no integer
    # These registers have their value throughout, and no operation sets them.
    constants: dict[int, int] = field(default_factory=dict)
    addresses: dict[int, Variable | Symbol] = field(default_factory=dict)
    failure: tuple[Op, str] | None = None  # where and why it may never return
    may_throw: bool = False

    @property
    def ops(self) -> Iterator[Op]:
        return (op for block in self.blocks for op in block.ops)

    @property
    def calls(self) -> Iterator[Op]:
        return (op for op in self.ops if op.kind == "call")

    @property
    def is_unknown(self) -> bool:
        return any(op.kind == "unknown" for op in self.blocks[0].ops)

    @property
    def frame_size(self) -> int:
        variables = (each for each in self.addresses.values() if isinstance(each, Variable))
        return sum(variable.type.size for variable in variables if not variable.is_global)

    def start(self) -> Op:
        """Returns an operation that stands for the function's first line, for messages."""
        return Op("start", 0, (), None, self, self.entity.debug_id)
