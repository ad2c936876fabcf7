"""A function as blocks of simple operations on numbered registers.

| kind     | meaning                                                                     |
|----------|-----------------------------------------------------------------------------|
| const    | out = detail                                                                |
| compute  | out = a number made from args by the operator in detail                     |
| widen    | out = args[0], converted so that different values stay different            |
| copy     | out = args[0]; only a copy's `out` may be set more than once                |
| address  | out = where the Variable or Symbol in detail is                             |
| member   | out = &args[0]->detail, in the record `type`                                |
| element  | out = &args[0][args[1]]; detail names the array if it is a global one       |
| offset   | out = args[0] moved over `type`s: by detail bytes, or by its sign if a str  |
| load     | out = *args[0]; detail is whether it is volatile                            |
| store    | *args[0] = args[1]                                                          |
| assign   | *args[0] = *args[1], for records, whose value is always their address       |
| lose     | args[0] becomes a number                                                    |
| forge    | out = the number args[0] as a pointer                                       |
| call     | out = detail(*args), or args[0](*args[1:]) if detail is None                |
| unknown  | detail says what could not be understood                                    |
"""

from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from clang.cindex import Cursor

from callfold.suggest.source.typetable import is_record

NUMBER = 0  # the register that holds some number, another one each time
RESULT = 1  # the parameters follow it


@dataclass(eq=False)
class Variable:
    name: str
    type: str
    is_array: bool = False
    is_const: bool = False
    is_global: bool = False
    is_thread_local: bool = False


@dataclass(eq=False)
class Symbol:
    """A function's name, and every definition that it may be linked to."""

    name: str
    type: str
    definitions: list["Function"] = field(default_factory=list)
    is_ocall: bool = False


@dataclass(eq=False, slots=True)
class Op:
    kind: str
    out: int
    args: tuple[int, ...]
    type: str
    detail: Any
    cursor: Cursor


@dataclass(eq=False)
class Block:
    ops: list[Op] = field(default_factory=list)
    successors: list["Block"] = field(default_factory=list)
    condition: int | None = None  # if it holds, the first successor follows; else the second
    aborts: bool = False


@dataclass(eq=False)
class Function:
    name: str
    cursor: Cursor
    parameter_types: list[str] = field(default_factory=list)
    result: str = "void"
    registers: int = RESULT + 1
    blocks: list[Block] = field(default_factory=lambda: [Block()])  # the first is the entry
    exit: Block = field(default_factory=Block)
    loops: bool = False
    reads_shared: bool = False  # a volatile or atomic value
    polls: Cursor | None = None  # a loop that waits for a volatile or atomic value

    @property
    def parameters(self) -> int:
        return len(self.parameter_types)

    @property
    def ops(self) -> list[Op]:
        return [op for block in self.blocks for op in block.ops]

    @cached_property
    def uses(self) -> Counter[int | None]:
        conditions = [block.condition for block in self.blocks]
        return Counter([*(arg for op in self.ops for arg in op.args), *conditions])

    @cached_property
    def constants(self) -> dict[int, int]:
        return {op.out: op.detail for op in self.ops if op.kind == "const"}

    def promote(self) -> None:
        """Move into registers the variables whose address goes nowhere."""
        ops = self.ops
        plain = {
            op.out: op.type
            for op in ops
            if op.kind == "address" and isinstance(op.detail, Variable)
            if not (op.detail.is_global or op.detail.is_array or is_record(op.type))
        }
        for op in ops:
            is_direct = op.kind in ("load", "store") and plain.get(op.args[0]) == op.type
            for arg in op.args[is_direct:]:
                plain.pop(arg, None)
        assigned = {op.args[0] for op in ops if op.kind == "store"}
        for op in ops:
            if op.kind == "load" and op.args[0] in plain:
                op.kind, op.args = "copy", op.args if op.args[0] in assigned else (NUMBER,)
            elif op.kind == "store" and op.args[0] in plain:
                op.kind, op.out, op.args = "copy", op.args[0], op.args[1:]
        for block in self.blocks:
            block.ops = [op for op in block.ops if op.kind != "address" or op.out not in plain]
