"""Reads a function's IR line by line, which is enough to survey code that no OCall reaches."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from callfold.suggest.source.ir.ir_module import Entity, IrModule, unquoted
from callfold.suggest.source.tree import SourceTree

_NAME = r'[%@](?:"[^"]*"|[-\w.$]+)'
_VALUE = re.compile(rf'(?!%"?(?:struct|class|union)\.){_NAME}')
_HEAD = re.compile(rf"  (?:({_NAME}) = )?(?:(?:must|no)?tail )?(\w+) ?(.*)")
_CALLEE = re.compile(rf"({_NAME})\(")
_ASSEMBLY = re.compile(r'(?:^| )asm (?:\w+ )*"([^"]*)", "([^"]*)"')
_DEBUG_ID = re.compile(r"!dbg (!\d+)")
_ADDRESS_COMES_FIRST = ("load", "atomicrmw", "cmpxchg", "getelementptr")


@dataclass(frozen=True, eq=False)
class IrLine:
    """One instruction."""

    function: Entity
    result: str
    opcode: str
    text: str  # It follows the opcode.

    @cached_property
    def assembly(self) -> tuple[str, str] | None:
        """The text and the constraints, if it is inline assembly."""
        found = _ASSEMBLY.search(self.text) if self.opcode in ("call", "invoke", "callbr") else None
        return (found[1], found[2]) if found else None

    @cached_property
    def _call(self) -> re.Match[str] | None:
        is_call = self.opcode in ("call", "invoke") and not self.assembly
        return _CALLEE.search(self.text) if is_call else None

    @property
    def callee(self) -> str:
        """The name of the function that it calls directly, or ""."""
        return unquoted(self._call[1]) if self._call and self._call[1][0] == "@" else ""

    @cached_property
    def values(self) -> list[str]:
        """The registers and globals that it names, but for a function that it calls."""
        return _VALUE.findall(self.text[self._call.end() :] if self._call else self.text)

    @cached_property
    def arguments(self) -> list[str]:
        """The text of each argument of a call."""
        found, depth = [""], 0
        for letter in self.text[self._call.end() :] if self._call else "":
            depth += (letter in "([{<") - (letter in ")]}>")
            if depth < 0:
                break
            if letter == "," and not depth:
                found.append("")
            else:
                found[-1] += letter
        return found

    def argument(self, index: int) -> str:
        return self.arguments[index] if index < len(self.arguments) else ""

    def value_of(self, index: int) -> str:
        """Returns the one register or global that an argument names, or ""."""
        values = _VALUE.findall(self.argument(index))
        return values[0] if len(values) == 1 else ""

    def number(self, index: int) -> int | None:
        """Returns an argument that is a constant integer."""
        found = re.search(r" (-?\d+)$", self.argument(index))
        return int(found[1]) if found else None

    @property
    def address(self) -> str:
        """The register or global that it loads from, stores to or indexes, or ""."""
        if not self.values or "inttoptr" in self.text or "ptr null, align" in self.text:
            return ""
        if self.opcode == "store":
            return self.values[-1]
        return self.values[0] if self.opcode in _ADDRESS_COMES_FIRST else ""

    def place(self, tree: SourceTree) -> str:
        found = _DEBUG_ID.search(self.text)
        return place_of(self.function, tree, found[1] if found else "")


class FunctionText:
    def __init__(self, function: Entity) -> None:
        assert function.body
        text = function.module.text[function.body].replace("\n          to label", " to label")
        heads = filter(None, map(_HEAD.fullmatch, text.split("\n")))
        lines = (IrLine(function, head[1] or "", head[2], head[3]) for head in heads)
        self.lines = [line for line in lines if "@llvm.dbg." not in line.text]
        self.locals = {line.result for line in self.lines if line.opcode == "alloca"}
        self._bases = {e.result: e.address for e in self.lines if e.opcode == "getelementptr"}

    def root(self, value: str) -> str:
        """Follows a pointer to a member or an element back to the pointer to the whole."""
        while value in self._bases:
            value = self._bases[value]
        return value

    def uses(self, root: str) -> Iterator[tuple[IrLine, list[str]]]:
        """Yields each line that names a pointer into `root`, with those pointers."""
        for line in self.lines:
            if pointers := [value for value in line.values if self.root(value) == root]:
                yield line, pointers


def is_users(function: Entity, tree: SourceTree) -> bool:
    """What the compiler adds, such as a file's list of constructors, has no file of its own."""
    file, _ = function.module.debug.position(function.debug_id)
    return not file or tree.headers.is_the_programs(Path(file))


def users_functions(module: IrModule, tree: SourceTree) -> list[Entity]:
    return [each for each in module.entities.values() if each.body and is_users(each, tree)]


def place_of(entity: Entity, tree: SourceTree, debug_id: str = "") -> str:
    file, line = entity.module.debug.position(debug_id or entity.debug_id)
    return tree.place(file or str(entity.module.path), line or 1)


def first_use(entity: Entity, tree: SourceTree) -> str:
    """Returns the place of a line that names a function or a variable, preferably the user's."""
    module, name = entity.module, re.compile(rf"{re.escape(entity.name)}(?![-\w.$])")
    users = [
        each
        for each in module.entities.values()
        if each.body and name.search(module.text[each.body])
    ]
    for function in sorted(users, key=lambda each: not is_users(each, tree)):
        for line in FunctionText(function).lines:
            if name.search(line.text):
                return line.place(tree)
    return tree.place(str(module.path), 1)
