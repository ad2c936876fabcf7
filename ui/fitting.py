"""Which suggestions of a plan to apply, and to which enclaves."""

import shutil
import tempfile
from collections.abc import Callable, Collection
from dataclasses import replace
from functools import cache
from pathlib import Path

from callfold.edl import Hints
from callfold.errors import CallfoldError
from callfold.hotcall.session import NO_RUNTIME, REFUSED, Question
from callfold.store import Memo, Plan
from callfold.store.trace_writer import Description
from callfold.tracer import Options, fit
from callfold.tracer.files import Files
from callfold.tracer.pairing import Judge


def select(plan: Plan, only: Collection[int], *, enabled: bool) -> Plan:
    """Those that are named, on or off; or else all, or all that are on."""
    if missing := set(only) - {suggestion.id for suggestion in plan.suggestions}:
        raise CallfoldError(f"the plan has no suggestion {min(missing)}")
    chosen = (s for s in plan.suggestions if (s.id in only if only else s.enabled or not enabled))
    return replace(plan, suggestions=tuple(chosen))


class Fitting:
    """Says whether a plan is for a program and its enclave, by their symbols."""

    def __init__(self, plan: Plan, path: Path, note: Callable[[str], None]) -> None:
        assert plan.layout
        self.accepted = self.refused = 0
        self._plan, self._layout, self._path, self._note = plan, plan.layout, path, cache(note)
        options = Options(descriptions=[Description(path, plan.layout, Hints())])
        self._verdict = Judge(options, Files(Path(tempfile.gettempdir())), lambda _: None).verdict

    def check_program(self, name: str) -> None:
        """Refuse before it starts, if the command itself gives the mismatch away."""
        if (program := shutil.which(name)) and (
            problem := fit.mismatch(self._layout, program, None, "")
        ):
            raise CallfoldError(f"{self._path} was made for another interface: {problem}")

    def __call__(self, question: Question) -> int:
        enclave = question.enclave or "an enclave"
        try:
            verdict = self._verdict(*question)
        except Exception as error:  # whatever a strange binary does to us, the program is waiting
            return self._refuse(f"cannot read the symbols of {question.program}: {error}")
        if not verdict.interface:
            return self._refuse(
                f"{enclave} is not folded: the plan is for another interface ({verdict.problem})"
            )
        if not verdict.has_symbols and verdict.digest not in self._plan.enclaves:
            return self._refuse(
                f"{enclave} is not folded: it is not the file that the plan was made from, and "
                "neither it nor the program has symbols to show that its interface is the same"
            )
        self.accepted += 1
        if verdict.runtime_ecall is not None:
            return verdict.runtime_ecall
        if not all(isinstance(suggestion, Memo) for suggestion in self._plan.suggestions):
            self._note(f"no hotcall_enter was found in {enclave}, so only memoization applies")
        return NO_RUNTIME

    def _refuse(self, reason: str) -> int:
        self.refused += 1
        self._note(reason)
        return REFUSED
