"""Turns a function's instructions into operations. Any instruction that is not listed is unknown.

The IR is as clang first writes it. No optimisation has run, since one would take the program's
undefined behaviour for impossible, and a call that is made ahead may have just that.
"""

import re
from collections import defaultdict
from collections.abc import Sequence

from callfold.suggest.source.ir.assembly import kind_of_assembly, may_trap
from callfold.suggest.source.ir.builder import Builder, Linker, bits_of
from callfold.suggest.source.ir.ir_module import unquoted
from callfold.suggest.source.ir.ir_types import POINTER, WORD, IrType, Scalar, part_at, scalars_of
from callfold.suggest.source.ir.operations import (
    ANY_NUMBER,
    Arithmetic,
    BasicBlock,
    FormalParameter,
    Op,
    Routine,
    Symbol,
    Transfer,
    Variable,
)
from callfold.suggest.source.ir.simplify import DIVISIONS
from callfold.suggest.source.ir.tokens import IrOperand, Tokens, UnmodelledError

# An instruction's later lines, such as the cases of a switch, are joined to its first.
_CONTINUATION = re.compile(r"\n(?:    +(?!#dbg)|  (?=\]))")
_DEBUG_ID = re.compile(r"dbg (!\d+)")
_INTEGER_OPERATORS = {"add", "sub", "mul", "udiv", "sdiv", "urem", "srem"}
_INTEGER_OPERATORS |= {"shl", "lshr", "ashr", "and", "or", "xor", "icmp"}
_FLOAT_OPERATORS = {"fadd", "fsub", "fmul", "fdiv", "frem", "fneg", "fcmp"}
_VECTOR_OPERATORS = {"extractelement", "insertelement", "shufflevector"}
_CONVERSIONS = {"trunc", "zext", "sext", "ptrtoint", "inttoptr", "bitcast"}
_CONVERSIONS |= {"fptrunc", "fpext", "fptoui", "fptosi", "uitofp", "sitofp"}
_PREDICATES = {"eq", "ne", "ult", "ule", "ugt", "uge", "slt", "sle", "sgt", "sge"}


class Lowering(Builder):
    def __init__(self, routine: Routine, linker: Linker) -> None:
        super().__init__(routine, linker)
        self._blocks: dict[str, BasicBlock] = {}
        # For each block, the values that it hands to the `phi`s of its successors.
        self._handed_on: dict[BasicBlock, list[tuple[Sequence[int], IrOperand]]] = defaultdict(list)
        self._name = ""  # of the result of the instruction at hand

    def lower(self) -> None:
        entity = self.routine.entity
        assert entity.body
        self.routine.blocks.append(self.block)
        self._lower_signature()
        for line in _CONTINUATION.sub(" ", self.module.text[entity.body]).split("\n"):
            if line.startswith("  "):
                if not line.startswith("    #dbg"):
                    self._lower_instruction(line)
            elif line:
                self._enter(f"%{self.module.tokens(line).take()}")
        for block, handed in self._handed_on.items():
            self.block = block
            self._hand_on(handed)

    def _hand_on(self, handed: Sequence[tuple[Sequence[int], IrOperand]]) -> None:
        """A call that may throw must stay its block's last operation, so the copies precede it.

        clang hands such a call's own result to a `phi` only from a later block."""
        throwing = [self.block.ops.pop()] if self.block.handler else []
        for outs, operand in handed:
            self._copy(outs, self.all(operand))
        self.block.ops += throwing

    def _copy(self, outs: Sequence[int], sources: Sequence[int]) -> None:
        for out, source in zip(outs, sources, strict=True):
            self.emit("copy", out, source)

    def _lower_signature(self) -> None:
        head = self.module.tokens(self.routine.entity.before)
        head.flags()
        self.routine.results = self.registers(head.type())
        tokens = self.module.tokens(self.routine.entity.after)
        tokens.take()
        for own_type, name, copied_type, is_result in tokens.operands(")"):
            if not (isinstance(own_type, Scalar) and isinstance(name, str)):
                raise UnmodelledError("a parameter of this type is not modelled")
            register = self.register(own_type)
            self.routine.parameters.append(
                FormalParameter(name, register, own_type, bool(copied_type), is_result)
            )
            self.values[name] = [register]
            if copied_type:
                self.values[name] = [own := self.address(Variable(unquoted(name), copied_type))]
                self.call_library("memcpy", own, register, self.constant(copied_type.size))

    def _block(self, label: str) -> BasicBlock:
        if label not in self._blocks:
            self._blocks[label] = BasicBlock(label[1:])
        return self._blocks[label]

    def _enter(self, label: str) -> None:
        if self._blocks:
            self.block = self._block(label)
            self.routine.blocks.append(self.block)
        else:
            self._blocks[label] = self.block

    def _lower_instruction(self, line: str) -> None:
        code, _, metadata = line.partition(", !")
        if found := _DEBUG_ID.search(metadata):
            self.debug_id = found[1]
        tokens = self.module.tokens(code)
        self._name, opcode = "", tokens.take()
        if tokens.accept("="):
            self._name, opcode = opcode, tokens.take()
        if opcode in ("tail", "musttail", "notail"):
            opcode = tokens.take()
        results = self._lower_by_opcode(opcode, tokens)
        if self._name in self.values:  # an earlier block has used it already
            self._copy(self.values[self._name], results)
        elif self._name:
            self.values[self._name] = results

    def _lower_by_opcode(self, opcode: str, tokens: Tokens) -> Sequence[int]:
        if lower := getattr(self, f"_lower_{opcode}", None):
            return lower(tokens) or ()
        if opcode in _INTEGER_OPERATORS or opcode in _FLOAT_OPERATORS:
            return [self._arithmetic(opcode, tokens)]
        if opcode in _CONVERSIONS:
            _, operand, _ = tokens.flags(), tokens.operand(), tokens.take()
            return [self.convert(opcode, operand, tokens.type())]
        if opcode in _VECTOR_OPERATORS:
            return [self.emit("compute", self.register(), detail=Arithmetic("other"))]
        what = "a computed goto" if opcode == "indirectbr" else f"the instruction {opcode}"
        raise UnmodelledError(f"{what} is not modelled")

    def _arithmetic(self, opcode: str, tokens: Tokens) -> int:
        flags, left = tokens.flags(), tokens.operand()
        args = [self.one(left)]
        if tokens.accept(","):
            args.append(self.one(IrOperand(left.type, tokens.value(left.type))))
        is_comparison = opcode in ("icmp", "fcmp")
        if opcode in _FLOAT_OPERATORS or not (bits_of(left.type) or left.type is POINTER):
            if opcode in DIVISIONS:
                raise UnmodelledError("dividing vectors of integers is not modelled")
            arithmetic = Arithmetic("other")
        else:
            (operator,) = flags & _PREDICATES if is_comparison else [opcode]
            arithmetic = Arithmetic(operator, bits_of(left.type), "nsw" in flags)
        out = self.register(left.type)
        if is_comparison and left.type.size <= 16:
            self.routine.bits[out] = 1
        return self.emit("compute", out, *args, detail=arithmetic)

    def _more_operands(self, tokens: Tokens) -> list[IrOperand]:
        operands = []
        while tokens.accept(",") and tokens.peek() != "align":
            operands.append(tokens.operand())
        return operands

    def _lower_alloca(self, tokens: Tokens) -> Sequence[int]:
        held = tokens.type()
        if not self._more_operands(tokens):
            return [self.address(Variable(unquoted(self._name).removesuffix(".addr"), held))]
        result = self.register()
        what = "variable array" if self._name.startswith("%vla") else "alloca"
        self.call_library(what, results=[result])
        return [result]

    def _lower_load(self, tokens: Tokens) -> Sequence[int]:
        flags, loaded = tokens.flags(), tokens.type()
        tokens.take()
        address = self.one(tokens.operand())
        return self.load(address, loaded, **_manner(flags))

    def _lower_store(self, tokens: Tokens) -> None:
        flags, value = tokens.flags(), tokens.operand()
        tokens.take()
        self.store(self.one(tokens.operand()), value.type, self.all(value), **_manner(flags))

    def _lower_getelementptr(self, tokens: Tokens) -> Sequence[int]:
        tokens.flags()
        return [self.element_pointer(tokens.type(), self._more_operands(tokens))]

    def _lower_select(self, tokens: Tokens) -> Sequence[int]:
        tokens.flags()
        test = self.one(tokens.operand())
        first, second = self._more_operands(tokens)
        choices = zip(self.registers(first.type), self.all(first), self.all(second), strict=True)
        return [self.emit("select", out, test, one, other) for out, one, other in choices]

    def _lower_freeze(self, tokens: Tokens) -> Sequence[int]:
        return self.all(tokens.operand())

    def _lower_phi(self, tokens: Tokens) -> Sequence[int]:
        tokens.flags()
        held = tokens.type()
        incoming, outs = self.registers(held), self.registers(held)
        while tokens.accept("["):
            value, _, label, _ = tokens.value(held), tokens.take(), tokens.take(), tokens.take()
            self._handed_on[self._block(label)].append((incoming, IrOperand(held, value)))
            tokens.accept(",")
        self._copy(outs, incoming)
        return outs

    def _lower_extractvalue(self, tokens: Tokens) -> Sequence[int]:
        whole = tokens.operand()
        return self.all(whole)[self._named_part(whole.type, tokens)]

    def _lower_insertvalue(self, tokens: Tokens) -> Sequence[int]:
        whole, _, part = tokens.operand(), tokens.take(), tokens.operand()
        registers = list(self.all(whole))
        registers[self._named_part(whole.type, tokens)] = self.all(part)
        return registers

    def _named_part(self, whole: IrType, tokens: Tokens) -> slice:
        """Reads indexes into a struct, and returns which of its registers they lead to."""
        indexes = []
        while tokens.accept(","):
            indexes.append(int(tokens.take()))
        start, part = part_at(whole, indexes)
        first = sum(offset < start for offset, _ in scalars_of(whole))
        return slice(first, first + len(list(scalars_of(part))))

    def _lower_fence(self, _: Tokens) -> None:
        self.call_library("fence")

    def _lower_atomicrmw(self, tokens: Tokens) -> Sequence[int]:
        flags, address = tokens.flags(), self.one(tokens.operand())
        tokens.take()
        value = tokens.operand()
        if flags & {"add", "sub"} and isinstance(value.type, Scalar):
            old = self.register(value.type)
            name = "atomic addition" if "add" in flags else "atomic subtraction"
            size = self.constant(value.type.size)
            self.call_library(name, address, self.one(value), size, results=[old])
            return [old]
        before = self.load(address, value.type, is_atomic=True)
        self.store(address, value.type, self.all(value) if "xchg" in flags else [ANY_NUMBER])
        return before

    def _lower_cmpxchg(self, tokens: Tokens) -> Sequence[int]:
        tokens.flags()
        address = self.one(tokens.operand())
        _, _, _, new = tokens.take(), tokens.operand(), tokens.take(), tokens.operand()
        before = self.load(address, new.type, is_atomic=True)
        self.store(address, new.type, self.all(new))
        return [*before, self.emit("compute", self.register(), *before, detail=Arithmetic("other"))]

    def _lower_call(self, tokens: Tokens) -> Sequence[int]:
        tokens.flags()
        returned = tokens.type()
        is_variadic = tokens.peek() == "("
        if is_variadic:
            tokens.skip_group()
        if tokens.accept("asm"):
            return self._assembly(tokens, returned)
        results = self.registers(returned)
        callee = self.one(IrOperand(POINTER, tokens.value(POINTER)))
        tokens.take()
        symbol = self.routine.addresses.get(callee)
        if isinstance(symbol, Symbol) and symbol.name.startswith("llvm.experimental."):
            raise UnmodelledError(f"{symbol.name} is not modelled")
        operands = tokens.operands(")")
        args = [register for operand in operands for register in self.all(operand)]
        if is_variadic:  # `va_arg` reads the members of a struct, and not its address
            for operand in (each for each in operands if each.copied_type):
                whole = Transfer(Scalar("other", 8 * (operand.copied_type or WORD).size))
                args.append(self.emit("load", self.register(), self.one(operand), detail=whole))
        if isinstance(symbol, Symbol):
            self.emit("call", 0, *args, detail=symbol)
        else:
            self.emit("call", 0, callee, *args)
        self.block.ops[-1].results = tuple(results)
        return results

    def _assembly(self, tokens: Tokens, returned: IrType) -> Sequence[int]:
        while not tokens.peek().startswith('"'):
            tokens.take()
        text, _, constraints, _ = tokens.take(), tokens.take(), tokens.take(), tokens.take()
        operands, results = tokens.operands(")"), self.registers(returned)
        args = [self.one(operand) for operand in operands]
        # The text numbers its operands in the order of the constraints. One with a * is memory,
        # which the statement reaches without a register.
        outputs, inputs = (part for _, part in scalars_of(returned)), iter(operands)
        pointers = set[str]()
        for number, constraint in enumerate(re.findall(r'(?:"|,)([^~,"][^,"]*)', constraints)):
            is_result = constraint.startswith("=") and "*" not in constraint
            held = next(outputs) if is_result else next(inputs).type
            if held is POINTER and "*" not in constraint:
                pointers.update([str(number)], re.findall(r"\{(\w+)\}", constraint))
        kind = kind_of_assembly(text, pointers)
        if may_trap(text):
            self.call_library("a division in assembly")
        if kind == "atomic":  # it is most likely a part of a lock, so the call may wait
            self.call_library("_mm_pause")
        if kind in ("arithmetic", "atomic"):
            given = [
                arg for arg, operand in zip(args, operands, strict=True) if operand.type is POINTER
            ]
            self.call_library("inline assembly", *given, results=results)
        elif kind:
            self.call_library("fence" if kind == "fence" else "_mm_pause")
            for out in results:  # an empty statement hides a value from the compiler
                self.emit("copy", out, ANY_NUMBER if len(args) != 1 else args[0])
        else:
            raise UnmodelledError("inline assembly is not modelled")
        return results

    def _lower_invoke(self, tokens: Tokens) -> Sequence[int]:
        results = self._lower_call(tokens)
        while not tokens.accept("to"):
            tokens.take()
        normal = self._label(tokens)
        tokens.take()
        self.block.handler = self._label(tokens)
        self._branch(normal)
        return results

    def _lower_landingpad(self, _: Tokens) -> Sequence[int]:
        exception = self.register()
        self.call_library("landing pad", results=[exception])
        return [exception, ANY_NUMBER]

    def _label(self, tokens: Tokens) -> BasicBlock:
        tokens.accept(",")
        tokens.take()
        return self._block(tokens.take())

    def _branch(self, *successors: BasicBlock) -> None:
        self.block.successors, self.block.debug_id = list(successors), self.debug_id

    def _lower_br(self, tokens: Tokens) -> None:
        if tokens.peek() == "label":
            self._branch(self._label(tokens))
            return
        self.block.condition, self.block.cases = self.one(tokens.operand()), (0,)
        if_true, if_false = self._label(tokens), self._label(tokens)
        self._branch(if_false, if_true)

    def _lower_switch(self, tokens: Tokens) -> None:
        self.block.condition = self.one(tokens.operand())
        default, cases, successors = self._label(tokens), [], []
        tokens.take()
        while not tokens.accept("]"):
            value = tokens.operand().value
            assert isinstance(value, int)
            cases.append(value)
            successors.append(self._label(tokens))
        self.block.cases = tuple(cases)
        self._branch(*successors, default)

    def _lower_ret(self, tokens: Tokens) -> None:
        if self.routine.results:
            self._copy(self.routine.results, self.all(tokens.operand()))
        self.block.ending = "return"

    def _lower_resume(self, _: Tokens) -> None:
        self.block.ending = "throw"

    def _lower_unreachable(self, _: Tokens) -> None:
        self.block.ending = "abort"


def _manner(flags: set[str]) -> dict[str, bool]:
    return {"is_volatile": "volatile" in flags, "is_atomic": "atomic" in flags}


def make_unknown(routine: Routine, why: str) -> None:
    """Replaces a routine's code by one operation that may do anything."""
    routine.addresses.clear()
    unknown = Op("unknown", 0, (), why, routine, routine.entity.debug_id)
    routine.blocks = [BasicBlock("entry", [unknown], ending="return")]
