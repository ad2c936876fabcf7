"""Lays out a bundle's graph, and the rounds that a patched program would gather for it.

hotcall/player/graphs.c reads both. The arguments are the recorded ones, so the program's later
calls are sure to match those that were made ahead.

Each argument of a step is an operand: a constant if it is the same in all rounds, a column of the
table of rounds if it varies, or an output buffer that the engine allocates. A handle's value is
known only once the fresh enclave has issued it, so its operand says where in the image to read it.
"""

from collections.abc import Callable, Sequence

from callfold.edl import Field
from callfold.hotcall.packed.codes import type_code
from callfold.hotcall.replay.image.handles import HandleLocation, Handles
from callfold.hotcall.replay.image.memory_image import BASE, MemoryImage, Op, Opcode
from callfold.hotcall.replay.image.placement import Placer, string_size
from callfold.predict.graph_runs import GraphRun
from callfold.predict.simulated_caches import widened
from callfold.store import Call
from callfold.store.plan.caches import TESTS
from callfold.store.plan.plan import ASKING, ASKING_AGAIN, ASKING_NOW, CallStep, first_loop

_CONSTANT, _COLUMN, _OUTPUT = range(3)
_MAX_ARGUMENTS = 16
# A patch has the same limit, since a graph holds the outputs of all its rounds at once.
_MAX_OUTPUT_BYTES = 16 << 10
# The numbers of the forms must match hotcall_engine.h. An asking form's number is its index.
_ASKING_FORMS, _MAKING, _SEQUENCE = (ASKING, ASKING_AGAIN, ASKING_NOW), 3, 4

# An operand is a kind, a value and a type code. If the type code is not 0, the value is an index
# into the image, read as an array of that type.
Operand = tuple[int, int, int]
_NONE: Operand = (_CONSTANT, 0, 0)


def lay_out(
    graph_runs: Sequence[GraphRun], image: MemoryImage, placer: Placer, handles: Handles
) -> list[Op]:
    """Adds the graph that the runs share, and returns the operation that begins each run.

    The calls of the runs must have been placed in the image already.
    """
    graph, table = graph_runs[0].graph, _RoundTable(graph_runs, image, placer, handles)
    steps = [word for step in table.steps for word in table.step(step)]
    # The engine does not accept a round of zero bytes, so there is always one column.
    columns = list(table.columns) or [(0,) * len(table.rounds)]
    rows = image.add_words([word for row in zip(*columns, strict=True) for word in row])
    size = 8 * len(columns)
    layout = image.add_words([graph.bundle.id, size, rows - BASE, len(table.steps), *steps])
    if graph.makes_calls:
        form = _MAKING if first_loop(graph.bundle) else _SEQUENCE
    else:
        form = _ASKING_FORMS.index(graph.bundle.form)
    ops: list[Op] = []
    for graph_run in graph_runs:
        ops.append((Opcode.BEGIN_AHEAD, layout, form, rows, len(graph_run.rounds)))
        rows += size * len(graph_run.rounds)
    return ops


class _RoundTable:
    """A table with a row for each round, and a column for each value that varies between rounds."""

    def __init__(
        self, graph_runs: Sequence[GraphRun], image: MemoryImage, placer: Placer, handles: Handles
    ) -> None:
        self.rounds = [each for graph_run in graph_runs for each in graph_run.rounds]
        self.columns: dict[tuple[int, ...], int] = {}
        self._graph, self._image = graph_runs[0].graph, image
        self.steps = [step for step in self._graph.steps if self._calls(step)]
        layout = graph_runs[0].calls[0].function.enclave.layout
        assert layout
        self._layout, self._placer, self._handles = layout, placer, handles
        self._constants: dict[int, int] = {}  # the address in the image of each constant
        # The outputs in which a call of the graph issues a handle that a later call of it takes.
        self._chained_handles: set[tuple[Call, Field]] = set()
        for graph_run in graph_runs:
            ahead = {call for each in graph_run.rounds for call in each.values()}
            issuers = (issuer for call in ahead for issuer in handles.uses[call].values())
            self._chained_handles.update((o.call, o.field) for o in issuers if o.call in ahead)

    def step(self, step: CallStep) -> list[int]:
        """Returns the words of a `struct step` of graphs.c."""
        signature = self._layout.by_name[step.call]
        condition = _NONE
        if not all(step in each for each in self.rounds):
            condition = self._column(tuple(int(step in each) for each in self.rounds))
        result, kept = _NONE, signature.result
        if kept and any((call, kept) in self._chained_handles for call in self._calls(step)):
            result = self._in_image(step, kept, lambda call: self._placer.placed[call].result)
        arguments = [operand for p in signature.parameters for operand in self._argument(step, p)]
        padding = [_NONE] * (_MAX_ARGUMENTS - len(arguments))
        return [
            self._layout.ecalls.index(signature),
            step not in self._graph.asked,
            *condition,
            *self._test(step),
            *result,
            len(arguments),
            *(word for operand in (*arguments, *padding) for word in operand),
        ]

    def _calls(self, step: CallStep) -> list[Call]:
        return [each[step] for each in self.rounds if step in each]

    def _test(self, step: CallStep) -> tuple[int, int, int, int]:
        """Returns a `struct result_test` of graphs.c, or zeroes if the step has no test."""
        if test := self._graph.tests.get(step):
            for at, earlier in enumerate(self.steps):
                result = self._layout.by_name[earlier.call].result
                if result and earlier.label == test.step:
                    return type_code(result), at, TESTS.index(test.operator), test.value
        return 0, 0, 0, 0

    def _argument(self, step: CallStep, p: Field) -> list[Operand]:
        """Returns the operands of one argument: two for a copied string, and otherwise one."""
        calls = self._calls(step)
        if not p.buffer:
            if any(self._issued_at(call, p) for call in calls):
                return [self._in_image(step, p, lambda call: self._handle_address(call, p))]
            return [self._operand(step, lambda call: self._number(call, p))]
        if size := self._output_size(calls, p):
            return [(_OUTPUT, size, 0)]
        operands = [self._operand(step, lambda call: self._placer.address(call, p))]
        if p.buffer.length_offset:
            operands.append(self._operand(step, lambda call: string_size(call, p)))
        return operands

    def _output_size(self, calls: Sequence[Call], output: Field) -> int:
        """Returns how many bytes the engine should allocate for this output in each round.

        Returns 0 if the graph must use the call's own buffer instead.
        """
        assert output.buffer
        if output.buffer.inward or any((call, output) in self._chained_handles for call in calls):
            return 0
        sizes = [self._placer.placed[call].buffers.get(output, (0, 0))[1] for call in calls]
        return max(sizes) if all(0 < size <= _MAX_OUTPUT_BYTES for size in sizes) else 0

    def _number(self, call: Call, parameter: Field) -> int:
        """Returns an argument as the engine reads it. One wider than 8 bytes is its address."""
        if parameter.size > 8:
            return self._placer.placed[call].result + parameter.offset
        return widened(parameter.bits(call.arguments), parameter)

    def _issued_at(self, call: Call, parameter: Field) -> int:
        """Returns the address at which the fresh enclave's value of this handle will be, or 0."""
        issuer = self._handles.uses[call].get(HandleLocation(call, parameter, 0, parameter.size))
        return self._placer.locate(issuer) if issuer else 0

    def _handle_address(self, call: Call, parameter: Field) -> int:
        """Returns the address from which the graph reads a handle argument.

        If no call issued the handle, its recorded value is added to the image as a constant.
        """
        if issuer := self._issued_at(call, parameter):
            return issuer
        number = self._number(call, parameter)
        if number not in self._constants:
            self._constants[number] = self._image.add_words([number])
        return self._constants[number]

    def _in_image(self, step: CallStep, value: Field, address: Callable[[Call], int]) -> Operand:
        """Returns an operand that refers, in each round, to the value at `address(call)`."""
        kind, word, _ = self._operand(step, lambda call: (address(call) - BASE) // value.size)
        return kind, word, type_code(value)

    def _operand(self, step: CallStep, word: Callable[[Call], int]) -> Operand:
        """Returns a constant if `word(call)` is the same in every round, and otherwise a column."""
        words = {call: word(call) for call in self._calls(step)}
        if len(distinct := set(words.values())) == 1:
            return _CONSTANT, distinct.pop(), 0
        return self._column(tuple(words[r[step]] if step in r else 0 for r in self.rounds))

    def _column(self, words: tuple[int, ...]) -> Operand:
        return _COLUMN, self.columns.setdefault(words, len(self.columns)), 0
