"""Turns what the function behind an OCall touched, and what the host does elsewhere, into facts."""

from collections.abc import Iterator

from callfold.edl import Signature
from callfold.suggest.source.harm import prove_harmless
from callfold.suggest.source.host.host_facts import OcallFunction, function_that_may_do_anything
from callfold.suggest.source.host.host_survey import HostSurvey
from callfold.suggest.source.ir.natural_loops import block_order, start_of
from callfold.suggest.source.libraries.library_table import action_of
from callfold.suggest.source.pointers.accesses import Touches
from callfold.suggest.source.pointers.targets import Root, Storage
from callfold.suggest.source.pointers.whole_program import WholeProgram
from callfold.suggest.source.verdicts.termination import Termination

_SURE_STACK = 1 << 20  # This is an eighth of a thread's default.
_STANDARD_STREAMS = ("stdout", "stderr")


class FunctionVerdict:
    def __init__(self, whole: WholeProgram, call: Signature, survey: HostSurvey) -> None:
        self._whole, self._call, self._survey = whole, call, survey
        self._program, self._analysis = whole.program, whole.analyses[call.name]
        self._termination = Termination(self._analysis, _SURE_STACK)

    def facts(self) -> OcallFunction:
        if why := self._unknown():
            return function_that_may_do_anything(why)
        if why := self._noted("leaves"):  # An ECall may make any OCall in its turn.
            return OcallFunction("", why, why, why, why, why, why, why)
        analysis = self._analysis
        written = self._touched(analysis.writes | analysis.counts | analysis.locks, "writes")
        written = written or self._kept_memory()
        state = written or self._touched(analysis.reads, "reads") or self._library_state()
        failure = self._termination.overrun() or self._termination.failure()
        blocks = self._noted("sleeps", "spins", "locks") or self._waiting_loop(state)
        thread_bound = self._thread_bound()
        return OcallFunction(
            effects=self._noted("system") or written or failure,
            state=state,
            thread_bound=thread_bound,
            blocks=blocks,
            failure=failure,
            clock=self._noted("clock"),
            harm=self._noted("locks") or self._harm(state or thread_bound or blocks),
            overwritten=frozenset(self._overwritten()),
        )

    def _noted(self, *reasons: str) -> str:
        return next(filter(None, map(self._analysis.reasons.get, reasons)), "")

    def _because(self, survey_reason: str, *reasons: str) -> str:
        """Joins what the function does with what the host does elsewhere, if both hold."""
        own = self._noted(*reasons)
        return own and survey_reason and f"{own}, and {survey_reason}"

    def _unknown(self) -> str:
        if why := self._noted("unknown"):
            return why
        if self._analysis.is_too_large:
            start = self._program.entries[self._call.name].definitions[0].start()
            place = self._program.place(start)
            return f"{place}: it reaches too much code for each pointer to be followed"
        redirects = self._survey.redirects_streams
        # The analysis takes these for constants, so it would miss a store to one.
        named = (each for routine in self._analysis.reached for each in routine.addresses.values())
        names_stream = any(each.name in _STANDARD_STREAMS for each in named)
        return (
            self._because(redirects, "stream")
            or (redirects if names_stream else "")
            or self._program.compiler_doubt
        )

    def _is_own(self, root: Root) -> bool:
        if root.storage is Storage.BUFFER:
            return not root.is_borrowed and root in self._whole.buffers[self._call.name].values()
        errno = self._whole.memory.library_state("errno").root
        return root is errno or root in self._analysis.allocated

    def _touched(self, touches: Touches, verb: str) -> str:
        for touch, step in touches.items():
            if not self._is_own(root := touch.root):
                is_named = root.storage is Storage.GLOBAL
                what = root.name if is_named else f"through {root.name or 'a pointer'}"
                return f"{self._analysis.place(step)}: it {verb} {what}"
        return ""

    def _kept_memory(self) -> str:
        for root, step in self._analysis.allocated.items():
            if root not in self._analysis.freed or root in self._whole.memory.exposed:
                return f"{self._analysis.place(step)}: it may keep the memory that it allocates"
        return ""

    def _library_state(self) -> str:
        return self._noted("environment") or self._because(self._survey.streams_to_memory, "stream")

    def _waiting_loop(self, state: str) -> str:
        """A loop may poll whatever the function can see change."""
        if not (state or self._noted("varies")):
            return ""
        for routine in self._analysis.reached:
            for loop in block_order(routine).loops.values():
                place = self._program.place(start_of(loop, routine))
                return f"{place}: a loop may wait for another thread or process"
        return self._termination.recursion()

    def _thread_bound(self) -> str:
        for op, symbols in self._analysis.callees.items():
            for symbol in (each for each in symbols if not each.definitions):
                if action_of(symbol.name) in ("lock", "unlock", "signal"):
                    return f"{self._program.place(op)}: it calls {symbol.name}"
        survey = self._survey
        return (
            self._noted("thread_bound", "locks", "address_as_number")
            or self._because(survey.binds_streams, "stream")
            or self._because(survey.binds_system_calls, "system", "query", "clock")
            or survey.binds_arithmetic
        )

    def _harm(self, dependence: str) -> str:
        """A function that depends on its arguments alone does again what it did before."""
        if not (dependence or self._noted("system", "varies", "allocates", "clock", "errno")):
            return ""
        return self._termination.overrun() or prove_harmless(self._program, self._call).harm

    def _overwritten(self) -> Iterator[str]:
        analysis = self._analysis
        read = {touch.root for touch in analysis.reads | analysis.counts | analysis.locks}
        for name, root in self._whole.buffers[self._call.name].items():
            field = self._call.parameter(name)
            buffer = field.buffer if field else None
            is_lost = root in self._whole.memory.exposed
            is_copied_both_ways = buffer and buffer.copied and buffer.inward and buffer.outward
            if is_copied_both_ways and root not in read and not is_lost:
                yield name
