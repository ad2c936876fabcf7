"""Calls of what has no body in the tree: the functions of libraries, and OCalls."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

from callfold.edl import Field, Layout, Signature
from callfold.store.plan.foldable_ocalls import why_not_postable
from callfold.suggest.source.ir.ir_types import BYTE, WORD, array
from callfold.suggest.source.ir.operations import Symbol, Variable
from callfold.suggest.source.libraries.cxx_streams import STANDARD_STREAMS
from callfold.suggest.source.libraries.library_model import Model
from callfold.suggest.source.libraries.library_table import model_for
from callfold.suggest.source.link.linked_program import LinkedProgram
from callfold.suggest.source.link.mangling import shown_name
from callfold.suggest.source.pointers.abstract_memory import AbstractMemory
from callfold.suggest.source.pointers.accesses import Accesses, Touches, anywhere_in
from callfold.suggest.source.pointers.activation import ActiveOp, AllocationSite
from callfold.suggest.source.pointers.spans import WHOLE, ByteSpan, overlap
from callfold.suggest.source.pointers.targets import (
    BYTES,
    COMPUTED,
    CONSTANT,
    FROM_HOST,
    NOTHING,
    UNTRACED,
    Pointee,
    Root,
    Storage,
    Values,
    pointees,
)

# These two stand for what the C and C++ runtimes keep on the stack for one call.
EXTRA_ARGUMENTS = Variable("the arguments after ...", array(BYTE, 0))
_EXCEPTION = Variable("the exception", WORD)
_NEVER_FREED = (Storage.LOCAL, Storage.GLOBAL, Storage.CONSTANT, Storage.MISTAKEN)
_VA_LIST_POINTERS = (8, 16)  # the offsets of overflow_arg_area and reg_save_area


@dataclass(frozen=True)
class LibraryCall:
    model: Model
    values: Sequence[Values]
    constants: Sequence[int | None]
    step: ActiveOp

    def __getitem__(self, index: int) -> Values:
        return self.values[index] if index < len(self.values) else NOTHING

    def constant(self, index: int) -> int | None:
        return self.constants[index] if index < len(self.constants) else None

    def size(self, word: str) -> int | None:
        """Returns how many bytes a word of the model's `arguments` covers, if that is known."""
        _, is_fixed, size = word.partition("=")
        if is_fixed:
            return int(size)
        return self.constant(int(word[-1])) if word[-1].isdigit() else None


class LibraryCalls(Accesses, ABC):
    def __init__(self, program: LinkedProgram, memory: AbstractMemory, layout: Layout) -> None:
        super().__init__(program, memory)
        self.ocalls: set[str] = set()
        self.locks: Touches = {}  # these are effects only if they do not cancel out
        self.counts: Touches = {}  # and so are these, the atomic additions
        self.allocated: dict[Root, ActiveOp] = {}
        self.freed: dict[Root, ActiveOp] = {}
        self._layout = layout
        self._blocks: dict[AllocationSite, Root] = {}

    @abstractmethod
    def call_through(
        self, pointers: Values, arguments: Sequence[Values], step: ActiveOp
    ) -> list[Values]:
        """Calls each function that the pointers may hold, and returns the results."""

    def call_external(self, symbol: Symbol, arguments: Sequence[Values], step: ActiveOp) -> Values:
        if symbol.leaves_side:
            return self._call_other_side(self._layout.by_name[symbol.name], arguments, step)
        model = model_for(symbol) or (Model() if symbol.is_pure else None)
        if model is None:
            if "unknown" not in self.reasons:
                self.note("unknown", step, self.program.why_missing(symbol.name))
            return self.give_to_unknown_code(arguments)
        for reason in model.reasons:
            if (
                reason != "fails" or step.op.detail is not symbol
            ):  # a direct call's is known already
                self.note(reason, step, f"it {_describe(symbol, model)}")
        self.ocalls.update(ocalls_of(model, self._layout))
        if model.state:
            state = self.memory.library_state(model.state)
            self.touch(self.reads, state, None, step)
            self.touch(self.writes, state, None, step)
        is_direct = step.op.detail is symbol
        constants = map(step.activation.schedule.constant, step.op.args) if is_direct else ()
        call = LibraryCall(model, arguments, list(constants), step)
        for index, word in enumerate(model.arguments.split()):
            self._use_argument(call, index, word)
        result: Values | None = getattr(self, f"_{model.action}")(call) if model.action else None
        if model.returns is None:
            return COMPUTED if result is None else result
        is_search = model.action == "search" or model.arguments.startswith("r")
        return self._within(call[model.returns], step) if is_search else call[model.returns]

    def give_to_unknown_code(self, arguments: Sequence[Values]) -> Values:
        self.memory.expose(NOTHING.union(*arguments))
        return frozenset([UNTRACED])

    def _within(self, pointers: Values, step: ActiveOp) -> Values:
        """Returns pointers to any byte of the arrays that these point into."""
        places = self.places(pointers, step)
        return frozenset(at.moved_by_any(BYTE, is_backwards=False) for at in places)

    def _use_argument(self, call: LibraryCall, index: int, word: str) -> None:
        step = call.step
        if word == "...":
            self._print(NOTHING.union(*call.values[index:]), step)
        elif word == "c":
            self.call_through(call[index], [], step)
        elif word == "s":
            if any(at != CONSTANT for at in self.places(call[index], step)):
                self.note_other_stream(step)
        elif word == "o":
            if not all(map(_is_standard_stream, self.places(call[index], step))):
                self.note("unknown", step, "only std::cout, std::cerr and std::clog are modelled")
        elif word != "-":
            for at in self.places(call[index], step):
                self._use_memory(call, at, word)

    def note_other_stream(self, step: ActiveOp) -> None:
        for reason in ("sleeps", "varies"):
            self.note(reason, step, "it may use a stream other than stdout and stderr")

    def _use_memory(self, call: LibraryCall, at: Pointee, word: str) -> None:
        step, size = call.step, call.size(word)
        if size is None and word[-1].isdigit():  # a length says how far it goes, not a terminator
            at = at.over_rows()
        if "r" in word or word == "R":
            self.touch(self.reads, at, size, step)
        if word == "R":
            for inner in pointees(self.memory.get(at, None, step)):
                self.touch(self.reads, inner, None, step)
        if "w" in word:
            self.store(at, size, BYTES, step)
        if word[0] == "z":  # bytes that are all alike make no address
            self.touch(self.writes, at, size, step)
        elif word == "e":
            self.store(at, WORD.size, self._within(call[0], step), step)
        elif word == "n":
            self.store(at, WORD.size, self._allocate(call), step)
        elif word == "f":
            self._free(at, step)

    def _print(self, values: Values, step: ActiveOp) -> None:
        if not self.program.conversions.isdisjoint("aAeEfFgG"):
            self.note("allocates", step, "printing a float takes memory from the heap")
        for at in pointees(values):
            self.touch(self.reads, at, None, step)
            if "n" in self.program.conversions:
                self.store(at, WORD.size, BYTES, step)

    def _free(self, at: Pointee, step: ActiveOp) -> None:
        # Only the start of a block can be freed. Any other pointer is there since paths are not
        # told apart, as with a hash table whose one bucket lies inside it.
        is_inside = at.root.has_positions and not (at.step or overlap(at.bytes(1), ByteSpan(0, 1)))
        if not is_inside and at.root.storage not in _NEVER_FREED:
            self.freed.setdefault(at.root, step)
            self.touch(self.writes, Pointee(at.root), None, step)

    # Each method from here to _call_other_side is an action of a Model.

    def _allocate(self, call: LibraryCall) -> Values:
        root = self._blocks.setdefault(call.step.allocation_site, Root(Storage.HEAP))
        self.allocated.setdefault(root, call.step)
        self.note("allocates", call.step, "it takes memory from the heap")
        if call.model.arguments.startswith("r"):  # it fills the block, as strdup does
            self.memory.put(root, WHOLE, BYTES)
        return frozenset([Pointee(root, is_new=True)])

    def _reallocate(self, call: LibraryCall) -> Values:
        block = self._allocate(call)
        self.copy(block, call[0], None, call.step)
        for at in self.places(call[0], call.step):
            self._free(at, call.step)
        return block | call[0]

    def _allocate_on_stack(self, call: LibraryCall) -> Values:
        return frozenset([self.local(call.step.op)])

    def _copy(self, call: LibraryCall) -> None:
        last = len(call.model.arguments.split()) - 1
        if last == 1:  # it is va_copy, which is given no size
            self.copy(call[0], call[1], max(_VA_LIST_POINTERS) + WORD.size, call.step)
        else:
            self.copy(call[0], call[last - 1], call.constant(last), call.step)

    def _point_into(self, call: LibraryCall) -> Values:
        return self._within(call[0], call.step)

    def _copy_to_end(self, call: LibraryCall) -> Values:
        self._copy(call)
        return self._point_into(call)

    def _split(self, call: LibraryCall) -> Values:
        """strtok_r goes on in the string that it was given last, which its third argument keeps."""
        step, tokens = call.step, self._point_into(call)
        for kept in self.places(call[2], step):
            self.touch(self.reads, kept, WORD.size, step)
            tokens |= self.load(kept, WORD.size, step, is_pointer=True)
            self.store(kept, WORD.size, tokens, step)
        for at in pointees(tokens):
            self.touch(self.reads, at, None, step)
            self.touch(self.writes, at, None, step)
        return tokens

    def _assembly(self, call: LibraryCall) -> Values:
        """It may read and write through each pointer, and hand it back moved on."""
        moved = self._within(NOTHING.union(*call.values), call.step)
        for at in pointees(moved):
            self.touch(self.reads, at, None, call.step)
            self.memory.expose(self.memory.get(at, None, call.step))
            self.store(at, None, BYTES, call.step)
        return moved

    def _identity(self, call: LibraryCall) -> Values:
        return call[0]

    def _constant(self, _: LibraryCall) -> Values:
        return frozenset([CONSTANT])

    def _errno(self, call: LibraryCall) -> Values:
        reason = "errno" if self.program.is_host else "thread_bound"
        self.note(reason, call.step, "errno is thread-local")
        return frozenset([self.memory.library_state("errno")])

    def _abort(self, _: LibraryCall) -> Values:
        return NOTHING

    def _fence(self, _: LibraryCall) -> None:
        """A fence matters only to the question whether a loop waits."""

    def _lock(self, call: LibraryCall) -> None:
        for at in self.places(call[0], call.step):
            self.touch(self.locks, at, 1, call.step)

    _unlock = _lock

    def _signal(self, call: LibraryCall) -> None:
        for at in self.places(call[0], call.step):
            self.touch(self.writes, at, 1, call.step)

    def _add(self, call: LibraryCall) -> Values:
        step, size, before = call.step, call.constant(2), COMPUTED
        for at in self.places(call[0], step):
            self.touch(self.counts, at, size, step)
            if step.op.results:
                self.touch(self.reads, at, size, step)
            if pointers := frozenset(pointees(self.memory.get(at, size, step))):
                before |= pointers
                self.memory.store(at, size, anywhere_in(pointers))
            else:
                self.memory.store(at, size, BYTES)
        return before

    _subtract = _add

    def _start_arguments(self, call: LibraryCall) -> None:
        extra = frozenset([self.local(EXTRA_ARGUMENTS).anywhere()])
        for at in self.places(call[0], call.step):
            for offset in _VA_LIST_POINTERS:
                self.store(at._replace(offset=at.offset + offset), WORD.size, extra, call.step)

    def _print_list(self, call: LibraryCall) -> None:
        self._print(self.memory.get(self.local(EXTRA_ARGUMENTS), None, call.step), call.step)

    def _elements(self, pointers: Values, size: int | None, step: ActiveOp) -> Values:
        element = array(BYTE, size or 1)
        places = self.places(pointers, step)
        return frozenset(at.moved_by_any(element, is_backwards=False) for at in places)

    def _sort(self, call: LibraryCall) -> None:
        elements = self._elements(call[0], call.constant(2), call.step)
        self.copy(elements, elements, call.constant(2), call.step)
        self.call_through(call[3], [elements, elements], call.step)

    def _search(self, call: LibraryCall) -> None:
        elements = self._elements(call[1], call.constant(3), call.step)
        self.call_through(call[4], [call[0], elements], call.step)

    def _throw(self, call: LibraryCall) -> None:
        self.memory.store(self.local(_EXCEPTION), WORD.size, call[0])
        self.call_through(call[2], [call[0]], call.step)  # it is the exception's destructor

    def _throw_own(self, call: LibraryCall) -> None:
        self.memory.store(self.local(_EXCEPTION), WORD.size, frozenset([CONSTANT]))

    def _catch(self, call: LibraryCall) -> Values:
        return self.memory.get(self.local(_EXCEPTION), WORD.size, call.step)

    def _caught(self, call: LibraryCall) -> Values:
        """A handler gets the exception's address, or its value if it is a pointer."""
        held = (self.memory.get(at, WORD.size, call.step) for at in pointees(call[0]))
        return self._cast(call) | frozenset(pointees(NOTHING.union(*held)))

    def _cast(self, call: LibraryCall) -> Values:
        """A cast moves a pointer only between the bases of a class that has several."""
        if self.program.has("_ZTVN10__cxxabiv121__vmi_class_type_infoE"):
            return self._elements(anywhere_in(call[0]), WORD.size, call.step)
        return call[0]

    def _construct_exception(self, call: LibraryCall) -> None:
        for at in self.places(call[0], call.step):
            self.store(at, WORD.size, frozenset([CONSTANT]), call.step)  # this is its vtable

    def _call_other_side(
        self, call: Signature, arguments: Sequence[Values], step: ActiveOp
    ) -> Values:
        self.ocalls.add(call.name)
        is_ecall = call in self._layout.ecalls
        gives_nothing = not (is_ecall or why_not_postable(call))
        for reason in ("leaves",) if gives_nothing else ("varies", "leaves"):
            self.note(reason, step, f"it makes the {'ECall' if is_ecall else 'OCall'} {call.name}")
        given = list(arguments[1:] if is_ecall else arguments)  # an ECall's first is the enclave
        if call.result and given:
            for at in self.places(given.pop(0), step):
                self.store(at, call.result.size, FROM_HOST, step)
        fields = [field for field in call.parameters for _ in range(_words_of(field))]
        if call.unknown or len(fields) != len(given):
            self.note("unknown", step, f"the parameters of {call.name} are not known")
            return self.give_to_unknown_code(arguments)
        for field, values in zip(fields, given, strict=True):
            self._pass_to_other_side(field, values, step)
        if call.errno_offset is not None:
            self.touch(self.writes, self.memory.library_state("errno"), None, step)
        return COMPUTED

    def _pass_to_other_side(self, field: Field, values: Values, step: ActiveOp) -> None:
        buffer, size = field.buffer, None
        is_struct_in_memory = field.kind == "struct" and field.size > 2 * WORD.size
        if not (is_struct_in_memory or (buffer and buffer.copied)):
            self.memory.hand_out(values)
        if field.kind != "pointer" and not is_struct_in_memory:
            return
        if buffer and buffer.deep:
            self.note("unknown", step, f"the deep copy of {field.name} is not modelled")
        if is_struct_in_memory:
            size = field.size
        elif buffer and isinstance(buffer.size, int) and isinstance(buffer.count, int):
            size = None if buffer.terminated else buffer.size * buffer.count
        places = self.places(values, step)
        runs_on = size is None and not (buffer and buffer.terminated)
        for at in map(Pointee.over_rows, places) if runs_on else places:
            if not buffer or buffer.inward:
                self.touch(self.reads, at, size, step)
                self.memory.hand_out(self.memory.get(at, size, step))
            if buffer.outward if buffer else not is_struct_in_memory:
                self.store(at, size, BYTES if at.step else FROM_HOST, step)


def _describe(symbol: Symbol, model: Model) -> str:
    is_on_cxx_stream = model.arguments.startswith("o")
    return "prints to a C++ stream" if is_on_cxx_stream else f"calls {shown_name(symbol.name)}"


def _is_standard_stream(at: Pointee) -> bool:
    return at.root.storage is Storage.GLOBAL and at.root.name in STANDARD_STREAMS


def _words_of(parameter: Field) -> int:
    """Returns how many arguments the IR has for a parameter. It splits a struct of two words."""
    return 2 if parameter.kind == "struct" and WORD.size < parameter.size <= 2 * WORD.size else 1


def ocalls_of(model: Model, layout: Layout) -> list[str]:
    return [
        call.name for call in layout.ocalls if model.ocalls and call.name.startswith(model.ocalls)
    ]
