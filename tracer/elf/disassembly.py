"""Reads a function's machine code into a graph of where each instruction can lead."""

import re
import struct
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

import capstone

from callfold.tracer.elf.binary import Binary

_NEVER_RETURN = frozenset(
    """abort exit _exit _Exit quick_exit err errx verr verrx pthread_exit longjmp _longjmp
    siglongjmp __longjmp_chk __assert_fail __stack_chk_fail __chk_fail _Unwind_Resume __cxa_throw
    __cxa_rethrow _ZSt9terminatev""".split()  # noqa: SIM905
)
# These are libstdc++'s helpers that throw, and the sanitizers' reports that end the program.
_NEVER_RETURN_PATTERN = re.compile(r"_ZSt\d+__throw_|__asan_report_(?!.*noabort)|__ubsan_.*_abort$")
_NEVER_RETURN_IN_GO = re.compile(r"runtime\.(panic\w+|goPanic\w+|gopanic|throw|fatal|Goexit)")
_RIP_RELATIVE = re.compile(r"\[rip ([+-]) (\w+)\]")
_ABSOLUTE_TABLE = re.compile(r"\[\w+\*8 \+ (\w+)\]")
_MAX_FUNCTION_BYTES = 1 << 20
_MAX_CASES = 4096


class Instruction(NamedTuple):
    address: int
    end: int
    mnemonic: str
    operands: str

    @property
    def target(self) -> int | None:
        """The address that a direct call or jump leads to; None if the operand is no constant."""
        return int(self.operands, 0) if self.operands[:1].isdigit() else None

    @property
    def referent(self) -> int | None:
        """The address in a rip-relative operand."""
        found = _RIP_RELATIVE.search(self.operands)
        return self.end + int(found[1] + found[2], 0) if found else None

    @property
    def is_jump(self) -> bool:
        return self.mnemonic.startswith(("j", "loop"))


@dataclass
class FunctionCode:
    """One function's instructions and its control-flow graph, both by address."""

    instructions: dict[int, Instruction]
    successors: dict[int, list[int]] = field(default_factory=dict)
    tail_calls: list[Instruction] = field(default_factory=list)  # direct and indirect

    def ending_at(self, address: int) -> Instruction | None:
        candidates = (self.instructions.get(address - size) for size in range(1, 16))
        return next((found for found in candidates if found and found.end == address), None)


class Disassembler:
    def __init__(self, binary: Binary) -> None:
        self._binary = binary
        self._capstone = capstone.Cs(capstone.CS_ARCH_X86, capstone.CS_MODE_64)
        self._functions: dict[range, FunctionCode] = {}
        self._returns: dict[int, bool] = {}

    def function(self, extent: range) -> FunctionCode:
        if extent not in self._functions:
            self._functions[extent] = self._connect(self._decode(extent), extent)
        return self._functions[extent]

    def _decode(self, extent: range) -> list[Instruction]:
        data = self._binary.read(extent.start, min(len(extent), _MAX_FUNCTION_BYTES))
        # The last word of a mnemonic drops prefixes such as `notrack` and `bnd`.
        return [
            Instruction(address, address + size, mnemonic.rpartition(" ")[2], operands)
            for address, size, mnemonic, operands in self._capstone.disasm_lite(data, extent.start)
        ]

    def _connect(self, instructions: list[Instruction], extent: range) -> FunctionCode:
        """Builds the control-flow graph of a function's instructions."""
        code = FunctionCode({instruction.address: instruction for instruction in instructions})
        for index, instruction in enumerate(instructions):
            following = [instruction.end]
            if instruction.mnemonic in ("ret", "ud2", "hlt"):
                following = []
            elif instruction.is_jump:
                target = instruction.target
                jumps = (
                    self._jump_table_targets(instructions, index) if target is None else [target]
                )
                following = jumps if instruction.mnemonic == "jmp" else jumps + following
                if not jumps or (target is not None and target not in extent):
                    code.tail_calls.append(instruction)
            code.successors[instruction.address] = [a for a in following if a in code.instructions]

        # A call that never returns is followed by unrelated code, and an edge to that code could
        # close a false loop. Such code is a jump's target or padding, so only the calls that come
        # just before one of those two are examined.
        jumped_to = {a for i in instructions if i.is_jump for a in code.successors[i.address]}
        for call, after in pairwise(instructions):
            suspect = after.address in jumped_to or after.mnemonic in ("nop", "xchg", "int3")
            if call.mnemonic == "call" and suspect and not self._call_returns(call):
                code.successors[call.address] = []
        # A Go function jumps back to its entry after growing its stack, which is not a loop.
        if self._go_function(extent.start):
            for following in code.successors.values():
                following[:] = [address for address in following if address != extent.start]
        return code

    def _go_function(self, address: int) -> str:
        frames = self._binary.go_table.frames(address) if self._binary.go_table else []
        return frames[0].function if frames else ""

    def _jump_table_targets(self, instructions: list[Instruction], index: int) -> list[int]:
        """Returns the targets of the jump table that an indirect jump uses, if it uses one.

        The table's length comes from the bounds check before the jump. Without a check, the table
        ends at its first entry that leads out of the function.
        """
        inside = range(instructions[0].address, instructions[-1].end)
        checks = [i for i in instructions[max(index - 10, 0) : index] if i.mnemonic == "cmp"]
        bound = checks[-1].operands.rpartition(" ")[2] if checks else ""
        count = min(int(bound, 0) + 1, _MAX_CASES) if bound[:1].isdigit() else None

        def entries(table: int, form: str, base: int) -> list[int]:
            width = struct.calcsize(form)
            data = self._binary.read(table, width * (count or _MAX_CASES))
            targets = []
            for (entry,) in struct.iter_unpack(form, data[: len(data) // width * width]):
                if base + entry in inside:
                    targets.append(base + entry)
                elif count is None:
                    break
            return targets

        if absolute := _ABSOLUTE_TABLE.search(instructions[index].operands):
            return entries(int(absolute[1], 0), "<Q", 0)
        # Position-independent code loads the table's address with `lea`, and sign-extends a 32-bit
        # entry that is relative to that address.
        if not any(
            i.mnemonic in ("movsxd", "cdqe") for i in instructions[max(index - 6, 0) : index]
        ):
            return []
        for earlier in reversed(instructions[:index]):
            table = earlier.referent if earlier.mnemonic == "lea" else None
            if table and (targets := entries(table, "<i", table)):
                return targets
        return []

    def _call_returns(self, call: Instruction) -> bool:
        """Returns False only if the callee is known never to return."""
        target = call.target or self._own_function_in_slot(call)
        if target is None:
            return self._import_returns(call)
        if name := self._go_function(target):
            return not _NEVER_RETURN_IN_GO.fullmatch(name)
        if target not in self._returns:
            stub = [i for i in self._decode(range(target, target + 16)) if i.mnemonic != "endbr64"]
            extent = self._binary.function_at(target)
            if stub and stub[0].mnemonic == "jmp" and stub[0].referent:
                self._returns[target] = self._import_returns(stub[0])
            else:
                body = self._decode(extent) if extent else []
                decoded_whole = bool(extent and body and body[-1].end == extent.stop)
                self._returns[target] = not decoded_whole or any(
                    i.mnemonic == "ret" or (i.is_jump and i.target not in (extent or ()))
                    for i in body
                )
        return self._returns[target]

    def _own_function_in_slot(self, call: Instruction) -> int | None:
        """Returns the function of this same file that a call reaches through the GOT, if any. Rust
        calls even statically linked functions in that way."""
        slot, got = call.referent, self._binary.sections.get(".got")
        if not (slot and got and 0 <= slot - got.sh_addr < got.sh_size):
            return None
        if slot in self._binary.imports:
            return None
        return self._binary.pointer_at(slot) or None

    def _import_returns(self, through_slot: Instruction) -> bool:
        name = self._binary.imports.get(through_slot.referent or 0, "")
        return name not in _NEVER_RETURN and not _NEVER_RETURN_PATTERN.match(name)
