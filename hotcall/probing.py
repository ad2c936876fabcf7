"""The plan under which `callfold calibrate` times the fold engine, on toolchain/probe."""

from contextlib import AbstractContextManager
from pathlib import Path

from callfold.edl import Layout
from callfold.hotcall import ENTRY_ECALL
from callfold.hotcall.session import REFUSED, Question, Session, open_session
from callfold.store import Defer, Memo, Plan, Prefetch
from callfold.store.plan_caches import Getter, Operand


def open_probing(layout: Layout, folded: Path) -> AbstractContextManager[Session]:
    """Only the enclave of that file is folded, so that a copy of it can serve for comparison."""
    getter = Getter("getter", {"value": Operand("element", "list")})
    suggestions = (
        Memo(id=1, call="memoized", entries=1024),
        Defer(id=2, results={"deferred": None}, deadline_us=0),
        Prefetch(id=3, after="trigger", for_each="list", do=(getter,)),
    )
    entry = [call.name for call in layout.ecalls].index(ENTRY_ECALL)

    def judge(question: Question) -> int:
        return entry if question.enclave == str(folded.resolve()) else REFUSED

    return open_session(Plan(layout.digest, suggestions, layout), judge)
