"""The plan with which `callfold calibrate` times the engine on the program in toolchain/probe."""

from contextlib import AbstractContextManager
from pathlib import Path

from callfold.edl import Layout
from callfold.hotcall import ENTRY_ECALL
from callfold.hotcall.run.run_session import REFUSED, FoldQuery, RunSession, open_session
from callfold.store import Defer, Memo, Plan, Prefetch
from callfold.store.plan.caches import Getter, Operand


def open_calibration_session(layout: Layout, folded: Path) -> AbstractContextManager[RunSession]:
    """Opens a session that applies the plan only to the enclave file `folded`.

    A copy of that file stays unfolded, and so can serve for comparison.
    """
    getter = Getter("getter", {"value": Operand("element", "list")})
    suggestions = (
        Memo(id=1, call="memoized", entries=1024),
        Defer(id=2, results={"deferred": None}, deadline_us=0),
        Prefetch(id=3, after="trigger", for_each="list", do=(getter,)),
    )
    entry = [call.name for call in layout.ecalls].index(ENTRY_ECALL)

    def judge(question: FoldQuery) -> int:
        return entry if question.enclave == str(folded.resolve()) else REFUSED

    return open_session(Plan(layout.digest, suggestions, layout), judge)
