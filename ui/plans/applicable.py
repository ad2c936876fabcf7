"""Decides which suggestions of a plan to apply, and to which enclaves."""

import shutil
import tempfile
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

from callfold.edl import Hints
from callfold.errors import CallfoldError
from callfold.hotcall.run.run_session import NO_RUNTIME, REFUSED, FoldQuery, file_version
from callfold.paths import source_digest
from callfold.store import Memo, Plan
from callfold.store.plan.plan import R
from callfold.store.trace.writing.trace_writer import Description
from callfold.tracer import RecordOptions
from callfold.tracer.interface import edl_fit
from callfold.tracer.interface.pairing import Pairer
from callfold.tracer.process.held_files import HeldFiles
from callfold.ui.plans.enclave_identity import why_not_for


def select(plan: Plan, only: Collection[int], *, enabled: bool) -> Plan:
    """Returns the plan with only the chosen rewrites.

    If `only` has ids, those are chosen, whether they are on or off. Otherwise all rewrites are
    chosen, or with `enabled` only those that are on.
    """
    if missing := set(only) - {rewrite.id for rewrite in plan.rewrites}:
        raise CallfoldError(f"the plan has no suggestion {min(missing)}")

    def chosen(rewrites: Sequence[R]) -> tuple[R, ...]:
        if only:
            return tuple(r for r in rewrites if r.id in only)
        return tuple(r for r in rewrites if r.enabled or not enabled)

    own = plan.patching
    patching = replace(
        own, loops=chosen(own.loops), guesses=chosen(own.guesses), origins=chosen(own.origins)
    )
    return replace(plan, suggestions=chosen(plan.suggestions), patching=patching)


def without_open_false_alarms(plan: Plan, note: Callable[[str], None]) -> Plan:
    """Leaves out the suggestions that would give a program untrue results without its vouch."""
    for rewrite in plan.suggestions:
        for need in rewrite.open_false_alarms:
            note(f"suggestion {rewrite.id} is left out until you give --vouch {need.name}")
    return replace(plan, suggestions=tuple(r for r in plan.suggestions if not r.open_false_alarms))


def _changed_host_sources(plan: Plan) -> list[Path]:
    """A file that is gone, as on a machine without the source, shows no change."""
    paths = ((Path(name), digest) for name, digest in plan.host_sources.items())
    return [path for path, digest in paths if path.is_file() and source_digest(path) != digest]


class ApplicablePlan:
    """Says whether a plan is for a program and its enclave, by their symbols and digests."""

    def __init__(self, plan: Plan, path: Path, note: Callable[[str], None]) -> None:
        assert plan.layout
        self.accepted = self.refused = 0
        self._plan, self._layout, self._path, self._note = plan, plan.layout, path, cache(note)
        self._options = RecordOptions(descriptions=[Description(path, plan.layout, Hints())])
        self._changed = _changed_host_sources(plan)
        kept = (s for s in plan.suggestions if not (self._changed and s.moves_ocalls))
        # This lacks the rewrites of OCalls if the host's source has changed since it was analysed.
        self.plan = replace(plan, suggestions=tuple(kept))

    def check_program(self, name: str) -> None:
        """Raises before the program starts, if its own file shows that it has another interface."""
        if (program := shutil.which(name)) and (
            problem := edl_fit.mismatch(self._layout, program, None, "")
        ):
            raise CallfoldError(f"{self._path} was made for another interface: {problem}")

    def __call__(self, query: FoldQuery) -> int:
        """Answers a running process that asks whether the plan applies to its enclave.

        The answer is the ECall id of `hotcall_enter`, `NO_RUNTIME` if the plan applies but the
        enclave has no such ECall, or `REFUSED`.
        """
        enclave = query.enclave
        if not enclave:
            return self._refuse(
                "an enclave is not folded: it was created from a buffer, or from a file that is "
                "gone, so its code cannot be checked; load it from a file with sgx_create_enclave"
            )
        # Each query gets a new `Pairer`, which caches files by name: they may have been rebuilt.
        pairer = Pairer(self._options, HeldFiles(Path(tempfile.gettempdir())), lambda _: None)
        try:
            verdict = pairer.pair(query.program, query.table, query.n_ocalls, enclave)
        except Exception as error:  # The program is waiting, so any failure must become an answer.
            return self._refuse(f"cannot read the symbols of {query.program}: {error}")
        if verdict.interface:
            problem = why_not_for(self._plan, enclave)
        else:
            problem = f"the plan is for another interface ({verdict.problem})"
        # This check comes last, so that it also catches a change made during the reads above.
        if file_version(enclave) != query.loaded:
            problem = (
                "its file was changed or replaced after it was loaded, so its code cannot be "
                "checked; start the program again, and leave the file alone until the first ECall"
            )
        if problem:
            return self._refuse(f"{enclave} is not folded: {problem}")
        self.accepted += 1
        if self.plan.suggestions != self._plan.suggestions:
            changed = self._changed[0]
            self._note(
                f"no OCall is folded: {changed} has changed, so run `callfold suggest` again"
            )
        if verdict.runtime_ecall is not None:
            return verdict.runtime_ecall
        if not all(isinstance(suggestion, Memo) for suggestion in self._plan.suggestions):
            self._note(f"no hotcall_enter was found in {enclave}, so only memoization applies")
        return NO_RUNTIME

    def _refuse(self, reason: str) -> int:
        self.refused += 1
        self._note(reason)
        return REFUSED
