"""Turns what each call touched, and the reasons that were noted on the way, into its effects."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from callfold.edl import Buffer, Layout, Signature
from callfold.suggest.source.effects import HEAP, Access, Derived, PointerUse
from callfold.suggest.source.harm import prove_harmless
from callfold.suggest.source.pointers.accesses import Touch, Touches
from callfold.suggest.source.pointers.activation import ActiveOp
from callfold.suggest.source.pointers.call_analysis import CallAnalysis
from callfold.suggest.source.pointers.spans import overlap
from callfold.suggest.source.pointers.targets import Root, Storage
from callfold.suggest.source.pointers.whole_program import WholeProgram
from callfold.suggest.source.verdicts.balance import cancels_out, constant_result
from callfold.suggest.source.verdicts.fallbacks import (
    coarse_verdict,
    pointer_names,
    unknown_verdict,
)
from callfold.suggest.source.verdicts.null_arguments import returning_if_null
from callfold.suggest.source.verdicts.state_names import StateNames
from callfold.suggest.source.verdicts.termination import Termination
from callfold.suggest.source.verdicts.writing_paths import results_after

_THREAD_OCALL = "pthread_create_ocall"  # of the SDK's sgx_pthread.edl
_BLIND = (Storage.WILD, Storage.UNTRACED)


class Verdicts:
    def __init__(self, whole: WholeProgram, layout: Layout, calls: list[Signature]) -> None:
        self._whole, self._layout, self._calls = whole, layout, calls
        self._followed = [call for call in calls if _was_followed(whole.analyses[call.name])]
        self._counters = [touch for call in self._followed for touch in self._settle_locks(call)]
        self._names = StateNames(whole, self._followed)
        touched = (touch for each in whole.analyses.values() for touch in each.reads | each.writes)
        self._forges = bool(whole.unknown_calls) or any(t.root.storage in _BLIND for t in touched)
        # Unknown code that is given a pointer of the host's may have put it anywhere.
        self._host_pointers_are_loose = any(
            pointer_names(layout.by_name[name]) for name in whole.unknown_calls
        )

    def of_all(self) -> dict[str, Derived]:
        return _with_nested(self._layout, _with_locks({c.name: self._of(c) for c in self._calls}))

    def _of(self, call: Signature) -> Derived:
        analysis = self._whole.analyses[call.name]
        if why := analysis.reasons.get("unknown"):
            return unknown_verdict(call, why, analysis.ocalls)
        if analysis.is_too_large:
            return coarse_verdict(call, self._whole.program, self._layout)
        reads, writes = self._state(call, analysis)
        self._note_host_memory(call, analysis)
        counted = self._counted(analysis)
        if counted:
            analysis.note("varies", counted, "it reads a count of the calls that are under way")
        reasons = analysis.reasons
        spins = reasons.get("spins") or Termination(analysis).polling()
        derived = Derived(
            frozenset(reads),
            frozenset(writes),
            {access: analysis.place(step) for access, step in writes.items()},
            frozenset(analysis.ocalls),
            blocks=reasons.get("sleeps") or spins or reasons.get("locks", ""),
            thread_bound=reasons.get("thread_bound", ""),
            varies=reasons.get("varies", ""),
            constant=self._constant(call, analysis),
            overwrites=frozenset(self._overwritten(call, analysis)),
            results_if_written=self._results_if_written(call, analysis) if writes else None,
            pointers={
                name: self._use(call, name, may_keep=self._forges and bool(writes))
                for name in pointer_names(call)
            },
            writes_host=reasons.get("writes_host", ""),
            reads_host=reasons.get("reads_host", ""),
            doubt=self._doubt(analysis),
            allocates=reasons.get("allocates", ""),
            keeps_lock="keeps_lock" in reasons,
            awaits_calls=bool(counted and spins) and "sleeps" not in reasons,
        )
        return self._with_hazards(call, derived, waits=bool(spins) or "sleeps" in reasons)

    def _with_hazards(self, call: Signature, derived: Derived, *, waits: bool) -> Derived:
        analysis, program = self._whole.analyses[call.name], self._whole.program
        termination = Termination(analysis)
        overrun, proof = termination.overrun(), prove_harmless(program, call)
        harm = overrun or proof.harm
        # The proof is for output buffers that are not null, and the program may pass one that is.
        has_outputs = any(p.buffer and not p.buffer.inward for p in call.parameters)
        failure = termination.failure() if harm or has_outputs else ""
        may_be_spared = failure and not (overrun or program.compiler_doubt)
        returning = returning_if_null(call, analysis) if may_be_spared else ()
        spin = termination.hidden_wait() if harm else ""
        # A block that is freed on one path may be leaked on another.
        on_heap = [*analysis.allocated.values(), *analysis.freed.values()]
        return replace(
            derived,
            harm=harm or program.compiler_doubt,
            failure=overrun or failure or program.compiler_doubt,
            fits_stack=termination.fits_stack() and not derived.doubt,
            returns_if_null=frozenset(returning),
            keeps_memory=analysis.place(on_heap[0]) if on_heap else "",
            holds_lock=derived.keeps_lock
            or bool(analysis.locks and (waits or spin or derived.ocalls)),
            may_spin=spin,
            strays={} if has_outputs else proof.strays,
        )

    def _settle_locks(self, call: Signature) -> list[Touch]:
        """Counts as writes the locks and counters that stay changed. Returns the other counters."""
        analysis = self._whole.analyses[call.name]
        routines = self._whole.program.entries[call.name].definitions

        def stay_changed(touches: Touches, actions: set[str]) -> bool:
            return bool(touches) and not all(cancels_out(r, analysis, actions) for r in routines)

        if stay_changed(analysis.locks, {"lock", "unlock"}):
            analysis.writes.update(analysis.locks)
            step = next(iter(analysis.locks.values()))
            for reason in ("keeps_lock", "thread_bound"):
                analysis.note(reason, step, "it may not release just the locks that it takes")
        if stay_changed(analysis.counts, {"add", "subtract"}):
            analysis.writes.update(analysis.counts)
            return []
        return list(analysis.counts)

    def _counted(self, analysis: CallAnalysis) -> ActiveOp | None:
        """Returns where the call reads a counter that calls raise while they are under way."""
        for read, step in analysis.reads.items():
            if any(c.root is read.root and overlap(c.bytes, read.bytes) for c in self._counters):
                return step
        return None

    def _state(
        self, call: Signature, analysis: CallAnalysis
    ) -> tuple[set[Access], dict[Access, ActiveOp]]:
        names = self._names
        writes: dict[Access, ActiveOp] = {}
        for touch, step in names.of_state(call, analysis.writes).items():
            writes.setdefault(names.access(call, touch), step)
        for touch, step in self._borrowed(call, analysis.writes):
            if not _buffer(call, touch.root).outward:
                writes.setdefault(Access(f"the caller's {touch.root.name}"), step)
        # A call that clears or fills a buffer as a whole may then read what it wrote there.
        filled = {t.root for t, _ in self._borrowed(call, analysis.writes) if t.op.kind == "call"}
        for touch, step in self._borrowed(call, analysis.reads):
            if not (_buffer(call, touch.root).inward or touch.root in filled):
                analysis.note("varies", step, f"it reads {touch.root.name}, whose role is out")
        allocated = analysis.allocated.items()
        kept = [
            step for root, step in allocated if root in names.lasting or root not in analysis.freed
        ]
        released = [step for root, step in analysis.freed.items() if root not in analysis.allocated]
        for step in (kept + released)[:1]:
            writes[Access(HEAP)] = step
        reads = {Access(HEAP)} if kept else set()
        for touch in names.of_state(call, analysis.reads):
            reads.update([names.access(call, touch)], names.overlapping_writes(call, touch))
        return reads, writes

    def _overwritten(self, call: Signature, analysis: CallAnalysis) -> Iterator[Access]:
        for touch in self._names.of_state(call, analysis.writes):
            yield self._names.access(call, touch)
            yield from self._names.overlapping_writes(call, touch)

    def _borrowed(self, call: Signature, touches: Touches) -> list[tuple[Touch, ActiveOp]]:
        """Returns the touches of the buffers that a hint declares, which are the host's memory."""
        own = set(self._whole.buffers[call.name].values())
        return [(t, step) for t, step in touches.items() if t.root.is_borrowed and t.root in own]

    def _note_host_memory(self, call: Signature, analysis: CallAnalysis) -> None:
        # What the call's own user_check pointers lead to is for the hints to say.
        declared = {analysis.hosts.get(name) for name in pointer_names(call)}
        for touches, verb, reasons in (
            (analysis.reads, "reads", ("varies", "reads_host")),
            (analysis.writes, "writes", ("writes_host",)),
        ):
            for touch, step in touches.items():
                storage = touch.root.storage
                if storage is Storage.UNTRACED:
                    analysis.note("doubt", step, self._why_untraced())
                is_loose = storage is Storage.UNTRACED and self._host_pointers_are_loose
                is_hosts = storage is Storage.HOST and touch.root not in declared
                for reason in reasons if is_loose or is_hosts or storage is Storage.WILD else ():
                    analysis.note(
                        reason, step, f"it {verb} through a pointer that may be the host's"
                    )

    def _why_untraced(self) -> str:
        if large := [name for name, each in self._whole.analyses.items() if each.is_too_large]:
            return f"it follows a pointer that {large[0]}, too large to follow, may have set"
        if unknown := self._whole.unknown_calls:
            return f"it follows a pointer that {unknown[0]}, which is unknown, may have set"
        return "it follows a pointer whose bytes may have been written as something else"

    def _doubt(self, analysis: CallAnalysis) -> str:
        program = self._whole.program
        has_threads = program.has("pthread_create") or _THREAD_OCALL in self._layout.by_name
        if has_threads:
            return "the enclave may have threads of its own"
        return analysis.reasons.get("doubt") or program.compiler_doubt

    def _constant(self, call: Signature, analysis: CallAnalysis) -> int | None:
        routines = self._whole.program.entries[call.name].definitions
        constant, *others = {constant_result(routine, analysis) for routine in routines}
        if constant is None or others or not _returns_integer(call):
            return None
        return _as_result(constant, call)

    def _results_if_written(self, call: Signature, analysis: CallAnalysis) -> frozenset[int] | None:
        routine, *others = self._whole.program.entries[call.name].definitions
        # A block may be leaked with no write to any state, and an OCall may lead to other ECalls.
        if others or not _returns_integer(call) or analysis.allocated or analysis.ocalls:
            return None
        touches = [*self._names.of_state(call, analysis.writes)]
        touches += (t for t, _ in self._borrowed(call, analysis.writes))
        results = results_after({touch.op for touch in touches}, routine, analysis)
        return frozenset(_as_result(each, call) for each in results) if results else None

    def _use(self, call: Signature, parameter: str, *, may_keep: bool) -> PointerUse:
        analysis = self._whole.analyses[call.name]
        root = analysis.hosts.get(parameter) or self._whole.buffers[call.name].get(parameter)
        is_lost = root in self._whole.memory.exposed
        is_kept_as_number = root in analysis.kept_as_numbers and self._follows_kept_pointers()

        def reaches(touches: Iterable[Touch]) -> bool:
            return any(t.root is root or (is_lost and t.root.storage in _BLIND) for t in touches)

        return PointerUse(
            reads=reaches(analysis.reads | analysis.locks | analysis.counts),
            writes=reaches(analysis.writes),
            keeps=root in analysis.kept or is_kept_as_number or (is_lost and may_keep),
        )

    def _follows_kept_pointers(self) -> bool:
        """Whether any call follows a pointer that the host gave to an earlier one."""
        touches = (t for each in self._whole.analyses.values() for t in each.reads | each.writes)
        return any(touch.root.storage is Storage.HOST and not touch.root.name for touch in touches)


def _was_followed(analysis: CallAnalysis) -> bool:
    return not (analysis.is_too_large or "unknown" in analysis.reasons)


def _returns_integer(call: Signature) -> bool:
    return bool(call.result and call.result.kind in ("int", "uint"))


def _as_result(constant: int, call: Signature) -> int:
    """Returns the IR's constant as the call's result type has it."""
    assert call.result
    size = call.result.size
    bits = (constant % (1 << 8 * size)).to_bytes(size, "little")
    return int.from_bytes(bits, "little", signed=call.result.kind == "int")


def _buffer(call: Signature, root: Root) -> Buffer:
    return next(p.buffer for p in call.parameters if p.name == root.name and p.buffer)


def _with_locks(derived: dict[str, Derived]) -> dict[str, Derived]:
    """The program may know when a lock is free, and a call that goes ahead of it does not."""
    holder = next((name for name, call in derived.items() if call.holds_lock), "")
    why = f"{holder} may hold that lock while it makes an OCall, waits or returns"
    return {
        name: replace(call, harm=f"{call.blocks}, and {why}")
        if holder and call.blocks and not call.harm
        else call
        for name, call in derived.items()
    }


def _with_nested(layout: Layout, derived: dict[str, Derived]) -> dict[str, Derived]:
    """During an OCall the host may make the ECalls that it allows, and their writes count."""
    while True:
        before = dict(derived)
        for name, call in before.items():
            allowed = (
                other for ocall in call.ocalls for other in layout.by_name[ocall].allows or ()
            )
            nested = {
                replace(access, through=""): place
                for other in allowed
                for access, place in before[other].witnesses.items()
            }
            witnesses = nested | dict(call.witnesses)
            derived[name] = replace(call, writes=frozenset(witnesses), witnesses=witnesses)
        if derived == before:
            return derived
