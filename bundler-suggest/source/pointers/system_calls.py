"""The actions of the library functions that only a host has."""

from abc import ABC

from callfold.suggest.source.ir.operations import Variable
from callfold.suggest.source.pointers.library_calls import LibraryCall, LibraryCalls
from callfold.suggest.source.pointers.targets import BYTES, Values

# These are CLOCK_REALTIME to CLOCK_BOOTTIME, but for CLOCK_THREAD_CPUTIME_ID.
_CLOCKS_OF_ALL_THREADS = (0, 1, 2, 4, 5, 6, 7)
# These are TCGETS, TIOCGWINSZ, FIONREAD, FIONBIO, FIONCLEX and FIOCLEX.
_PLAIN_REQUESTS = (0x5401, 0x5413, 0x541B, 0x5421, 0x5450, 0x5451)
_POINTER_BITS = (0, 64)


class SystemCalls(LibraryCalls, ABC):
    def _read_clock(self, call: LibraryCall) -> None:
        if call.constant(0) not in _CLOCKS_OF_ALL_THREADS:
            self.note("thread_bound", call.step, "it may read the clock of its own thread")

    def _control_file(self, call: LibraryCall) -> None:
        """The command decides whether the third argument is a number, an input or an output."""
        op = call.step.op
        if call.constants[2:] and op.routine.bits[op.args[2]] not in _POINTER_BITS:
            return
        for at in self.places(call[2], call.step):
            self.touch(self.reads, at, None, call.step)
            self.store(at, None, BYTES, call.step)

    def _control_device(self, call: LibraryCall) -> None:
        """A driver may follow any pointer, and may tell threads apart."""
        if call.constant(1) not in _PLAIN_REQUESTS:
            self.note("unknown", call.step, "this request of ioctl is not modelled")
        self._control_file(call)

    def _vectors(self, call: LibraryCall) -> Values:
        places = self.places(call[1], call.step)
        return frozenset().union(*(self.memory.get(at, None, call.step) for at in places))

    def _gather(self, call: LibraryCall) -> None:
        for at in self.places(self._vectors(call), call.step):
            self.touch(self.reads, at.over_rows(), None, call.step)

    def _scatter(self, call: LibraryCall) -> None:
        for at in self.places(self._vectors(call), call.step):
            self.store(at.over_rows(), None, BYTES, call.step)

    def _open_stream(self, _: LibraryCall) -> Values:
        return frozenset([self.memory.library_state("a stream")])

    def _flush(self, call: LibraryCall) -> None:
        """A null pointer flushes every stream, and a set of values does not show one."""
        op, schedule = call.step.op, call.step.activation.schedule
        source = schedule.source(op.args[0]) if call.constants else None
        is_loaded = source and source.kind == "load"
        named = op.routine.addresses.get(source.args[0]) if source and is_loaded else None
        if not (isinstance(named, Variable) and named.is_constant and not named.definitions):
            self.note_other_stream(call.step)

    def _manipulate(self, call: LibraryCall) -> Values:
        return frozenset().union(*self.call_through(call[1], [call[0]], call.step)) | call[0]
