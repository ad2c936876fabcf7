"""Runs calls: of the program's own functions, and of the few library ones that cannot fail."""

import re
from collections.abc import Sequence

from callfold.suggest.source.harm.arithmetic import wrap
from callfold.suggest.source.harm.block_runner import ControlFlow
from callfold.suggest.source.harm.frame import NotShownError, ProofFrame, limits_of
from callfold.suggest.source.harm.ranges import (
    NULL,
    ONE,
    ZERO,
    Extent,
    Number,
    Path,
    Pointer,
    Value,
    between,
)
from callfold.suggest.source.ir.operations import Op, Routine, Symbol, Variable
from callfold.suggest.source.libraries.library_model import Model
from callfold.suggest.source.libraries.library_table import action_of, model_for, model_of
from callfold.suggest.source.link.linked_program import LinkedProgram
from callfold.suggest.source.link.mangling import shown_name

LOCKS = "how many locks are held"  # stands among the variables
_HAS_ASKED = "a query has been made"  # likewise
# A letter for each argument: r is read and w is written, for as many bytes as n says.
_BOUNDED = {
    "memcpy memmove memcpy_verw memmove_verw strncpy llvm.memcpy llvm.memmove": "wrn",
    "memset llvm.memset": "w-n",
    "bzero explicit_bzero": "wn",
    "memcmp bcmp consttime_memequal strncmp": "rrn",
    "strnlen": "rn",
}
_ARGUMENTS = {name: letters for names, letters in _BOUNDED.items() for name in names.split()}
# These take numbers alone, and yet some of their arguments trap or index a table.
_PARTIAL = ("div", "ldiv", "lldiv", "imaxdiv", "is", "to", "_Z", "__cxa", "llvm.assume")
_SIZE = limits_of(64, is_signed=False)


class Proof(ControlFlow):
    def __init__(self, program: LinkedProgram, lengths: Sequence[Number]) -> None:
        super().__init__(lengths)
        self._program = program
        self._frames: dict[Routine, ProofFrame] = {}
        self._running: list[Routine] = []

    def frame(self, routine: Routine) -> ProofFrame:
        if routine not in self._frames:
            self._frames[routine] = ProofFrame(routine)
        return self._frames[routine]

    def enter(
        self, routine: Routine, arguments: Sequence[Value], path: Path
    ) -> list[tuple[Path, list[Value]]]:
        """Returns each path on which the routine returns, with its results."""
        if routine in self._running:
            raise NotShownError(routine.start(), f"{routine.name} is recursive")
        if len(routine.parameters) != len(arguments):
            raise NotShownError(routine.start(), f"this call of {routine.name} is not modelled")
        frame = self.frame(routine)
        for parameter, argument in zip(routine.parameters, arguments, strict=True):
            path = frame.set(path, parameter.register, argument)
        self._running.append(routine)
        try:
            return [_leave(frame, each) for each in self.run(frame, path)]
        finally:
            self._running.pop()

    def call(self, frame: ProofFrame, op: Op, path: Path) -> list[Path]:
        symbol: Symbol | None = op.detail
        if symbol is None:
            raise NotShownError(op, "a call through a pointer is not followed")
        if symbol.leaves_side:
            raise NotShownError(
                op, f"it may make the {'ECall' if self._program.is_host else 'OCall'} {symbol.name}"
            )
        if not symbol.definitions:
            path, result = self._library(frame, op, path)
            return [frame.set(path, op.results[0], result) if op.results else path]
        arguments, paths = [frame.get(path, arg) for arg in op.args], []
        for routine in symbol.definitions:
            for after, results in self._enter_for(op, routine, arguments, path):
                for register, result in zip(op.results, results, strict=False):
                    after = frame.set(after, register, result)  # noqa: PLW2901
                paths.append(after)
        return paths

    def _enter_for(
        self, op: Op, routine: Routine, arguments: Sequence[Value], path: Path
    ) -> list[tuple[Path, list[Value]]]:
        """A failure inside a library's header is put down to the user's call."""
        try:
            return self.enter(routine, arguments, path)
        except NotShownError as error:
            if not self._program.is_users(error.op.routine):
                error.op = op
            raise

    def _library(self, frame: ProofFrame, op: Op, path: Path) -> tuple[Path, Value]:
        name, action = op.detail.name, action_of(op.detail.name)
        result = frame.any_value(op.results[0]) if len(op.results) == 1 else None
        if action == "identity":
            return path, frame.get(path, op.args[0])
        if action in ("lock", "unlock", "add", "subtract"):
            size = frame.routine.constants[op.args[2]] if action in ("add", "subtract") else 1
            self.access(op, path, frame.pointer(path, op.args[0]), size, writes=True)
            if action == "lock" and path.variables[LOCKS] != ZERO:
                raise NotShownError(op, "it may take a second lock, and so deadlock")
            held = {"lock": ONE, "unlock": ZERO}.get(action, path.variables[LOCKS])
            return path.setting(LOCKS, held), result
        model = model_for(op.detail)
        if model and self._program.is_host and "query" in model.reasons:
            self._check_query(frame, op, path, model)
            return path.setting(_HAS_ASKED, ONE), result
        # Before a query, errno is whatever an earlier call left there.
        if action == "errno" and path.variables.get(_HAS_ASKED) == ONE:
            return path, Pointer(Extent(_HAS_ASKED), 4, ZERO, ONE)
        if name == "variable array":
            raise NotShownError(op, "it has a variable array")
        if letters := _ARGUMENTS.get(".".join(name.split(".")[:2])):
            size = self._check_bounded(frame, op, path, letters)
            return path, between(0, size) if name == "strnlen" else result
        only_computes = op.detail.is_pure or model_of(name) in (Model(), Model(action="fence"))
        if not only_computes or name.startswith(_PARTIAL):
            raise NotShownError(op, f"{shown_name(name)} is not known to be harmless")
        return path, result

    def _check_query(self, frame: ProofFrame, op: Op, path: Path, model: Model) -> None:
        """The kernel refuses a bad address, so only an output that overruns its object can harm.

        A whole buffer of the bridge's is taken to have room for the struct that it is passed as."""
        for index, (word, arg) in enumerate(zip(model.arguments.split(), op.args, strict=False)):
            pointer = frame.pointer(path, arg)
            if word == "r" and not isinstance(pointer, Pointer):
                raise NotShownError(op, "a pointer may be null or dangling")
            if pointer == NULL:
                continue
            if word.startswith("w="):
                if not _is_whole_buffer(pointer):
                    self.access(op, path, pointer, int(word[2:]), writes=True)
            elif re.fullmatch(r"w\d", word):
                self._check_bounded(
                    frame, op, path, f"{'-' * index}w{'-' * (int(word[1]) - index - 1)}n"
                )
            elif "w" in word:
                raise NotShownError(op, f"{op.detail.name} may overrun a buffer")

    def _check_bounded(self, frame: ProofFrame, op: Op, path: Path, letters: str) -> int:
        """Checks the buffers of a function such as memcpy. Returns the most bytes that it takes."""
        name = op.detail.name.removeprefix("llvm.").partition(".")[0]
        given = frame.get(path, op.args[len(letters) - 1]) if len(op.args) >= len(letters) else None
        if not isinstance(given, Number):
            raise NotShownError(op, f"{name} may be given any size")
        most = 0
        for each, size in wrap(path, given, _SIZE):
            assert isinstance(size, Number)
            most = max(most, each.most(size))
            known = 0 if each.is_open(size) else each.most(size)
            for letter, arg in zip(letters, op.args, strict=False):
                if letter in ("r", "w") and each.most(size) > 0:
                    start = self.access(
                        op, each, frame.pointer(each, arg), known, writes=letter == "w"
                    )
                    if not self._fits(each, start, size):
                        raise NotShownError(op, f"{name} may overrun a buffer")
        return most

    def _fits(self, path: Path, pointer: Pointer, size: Number) -> bool:
        count, factor = self.products.get(size, (size, 1))
        is_counted = path.most(count, pointer.length) + path.most(pointer.position) <= 0
        left = path.least(pointer.length, pointer.position) * pointer.unit
        return (is_counted and factor <= pointer.unit) or path.most(size) <= left


def _is_whole_buffer(value: Value) -> bool:
    if not (isinstance(value, Pointer) and (region := value.region)):
        return False
    is_buffer = isinstance(region.owner, str) and region.owner != _HAS_ASKED
    return is_buffer and region.is_whole and not region.is_const and value.position == ZERO


def _leave(frame: ProofFrame, path: Path) -> tuple[Path, list[Value]]:
    """Forgets a routine's registers. A pointer to one of its locals then dangles."""
    named = frame.routine.addresses.values()
    ended = {each for each in named if isinstance(each, Variable) and not each.is_global}

    def living(value: Value) -> Value:
        region = value.region if isinstance(value, Pointer) else None
        return None if region and region.owner in ended else value

    results = [living(frame.get(path, register)) for register in frame.routine.results]
    own = [name for name in path.variables if isinstance(name, tuple) and name[0] is frame]
    return path.forgetting(own), results
