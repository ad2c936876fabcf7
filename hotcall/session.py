"""What `callfold run` shares with the processes under it (preload/preload.h)."""

import mmap
import os
import struct
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from callfold.hotcall.packing import pack_plan
from callfold.hotcall.tally import TALLY, Tally, read_tallies
from callfold.paths import native_file
from callfold.processes import preloading
from callfold.store import Plan

REFUSED, NO_RUNTIME = -2, -1

_HEAD = struct.Struct("<10Q")
_QUESTION = struct.Struct("<Qq3Q4096s4096s")
_MAX_QUESTIONS = 64
_ASKED, _ANSWERED = 1, 2
_TALLIES = _HEAD.size + _MAX_QUESTIONS * _QUESTION.size
_POLL_SECONDS = 0.05


class Question(NamedTuple):
    """A path is empty if it is not known."""

    program: str
    table: int  # the address of the OCall table in that file
    n_ocalls: int
    enclave: str


# Gives REFUSED, NO_RUNTIME, or the id of hotcall_enter.
Judge = Callable[[Question], int]


class Counts(NamedTuple):
    processes: int  # that loaded the library
    questions: int
    unfolded: int  # enclaves that were left alone for want of an answer, or of memory
    calls: int  # the program's ECalls
    trips: int  # the transitions that those took
    ocalls: int
    lost: int  # deferred calls that went down with their enclave


class Session:
    def __init__(self, plan: Plan, path: Path, memory: mmap.mmap) -> None:
        self._plan, self._path, self._memory = plan, path, memory

    @property
    def environment(self) -> dict[str, str]:
        """The library goes first, so that a tracer sees the calls that are left."""
        library = native_file(__file__, "libcallfold_fold.so")
        return os.environ | preloading(library, first=True) | {"CALLFOLD_RUN": str(self._path)}

    @property
    def counts(self) -> Counts:
        return Counts(*_HEAD.unpack_from(self._memory)[3:])

    @property
    def tallies(self) -> list[Tally]:
        end = _TALLIES + len(self._plan.suggestions) * TALLY.size
        return read_tallies(self._plan, self._memory[_TALLIES:end])

    def answer(self, judge: Judge) -> None:
        for index in range(min(self.counts.questions, _MAX_QUESTIONS)):
            at = _HEAD.size + index * _QUESTION.size
            if self._memory[at] == _ASKED:
                *_, table, n_ocalls, program, enclave = _QUESTION.unpack_from(self._memory, at)
                program, enclave = (os.fsdecode(p.partition(b"\0")[0]) for p in (program, enclave))
                answer = judge(Question(program, table, n_ocalls, enclave))
                struct.pack_into("<q", self._memory, at + 8, answer)
                self._memory[at] = _ANSWERED


@contextmanager
def open_session(
    plan: Plan,
    judge: Judge,
    *,
    verify: bool = False,
    on_failure: Callable[[Tally], None] = lambda _: None,
) -> Iterator[Session]:
    """Applies every suggestion of `plan`. Both functions are called on another thread."""
    head = _HEAD.pack(os.getpid(), verify, len(plan.suggestions), *[0] * len(Counts._fields))
    image = head.ljust(_TALLIES + len(plan.suggestions) * TALLY.size, b"\0") + pack_plan(plan)
    with tempfile.NamedTemporaryFile(prefix="callfold-") as file:
        file.write(image)
        file.flush()
        memory = mmap.mmap(file.fileno(), 0)
        session, ending = Session(plan, Path(file.name), memory), threading.Event()

        def serve() -> None:
            failed, is_last = set(), False
            try:
                while not is_last:
                    is_last = ending.wait(_POLL_SECONDS)
                    session.answer(judge)
                    for tally in session.tallies:
                        if tally.failure and tally.suggestion not in failed:
                            failed.add(tally.suggestion)
                            on_failure(tally)
            finally:
                memory[:8] = bytes(8)  # nobody is to wait for us now

        thread = threading.Thread(target=serve)
        thread.start()
        try:
            yield session
        finally:
            ending.set()
            thread.join()
