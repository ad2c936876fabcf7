"""Manages the memory that `callfold run` shares with the processes under it.

The memory holds a head with counters, slots for questions, the tallies and the packed plan, as
preload/preload.h describes. Before a process folds an enclave's calls, it asks in a slot whether
the plan applies to that enclave. A thread here polls the slots and writes the answers.
"""

import mmap
import os
import secrets
import struct
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from typing import NamedTuple

from callfold.handover import Handover
from callfold.hotcall.packed.packing import pack_plan
from callfold.hotcall.run.tally import TALLY, Tally, blank_tallies, read_tallies
from callfold.paths import native_file
from callfold.processes import is_descendant, preloading
from callfold.store import Plan, Rewrite

REFUSED, NO_RUNTIME = -2, -1

_HEAD = struct.Struct("<17Q")
_QUESTION = struct.Struct("<Qq4Q4096s4096s")
_MAX_QUESTIONS = 64
_ASKED, _ANSWERED = 1, 2
_TALLIES_OFFSET = _HEAD.size + _MAX_QUESTIONS * _QUESTION.size
# A program waits for its first answer, and most ask as they start. So the polls begin close
# together, and each wait is a little longer than the last.
_FIRST_POLL_SECONDS, _POLL_GROWTH, _LONGEST_POLL_SECONDS = 0.001, 1.05, 0.05


class FoldQuery(NamedTuple):
    """A process's question whether the plan applies to an enclave. An unknown path is empty."""

    program: str  # the program or library that holds the OCall table
    table: int  # the link-time address of the OCall table in `program`
    n_ocalls: int
    enclave: str
    loaded: int  # the `file_version` of the enclave's file just before it was loaded


def file_version(path: str) -> int:
    """Returns a number that changes when the file is written or replaced, or 0 if it is gone."""
    with suppress(OSError):
        status = os.stat(path)
        return (status.st_ino + status.st_ctime_ns) % (1 << 64)
    return 0


# Answers a query: REFUSED if the plan does not apply, NO_RUNTIME if it does but the enclave lacks
# the runtime, and otherwise the id of hotcall_enter.
Judge = Callable[[FoldQuery], int]


class Counts(NamedTuple):
    """The counters in the head of the shared memory, summed over all processes."""

    processes: int  # processes that loaded the preloaded library
    questions: int
    patched: int  # enclaves whose calls a patch folds
    calls: int  # the program's ECalls
    transitions: int  # the transitions that those ECalls took
    ocalls: int  # the OCalls that left the enclave
    hot_ocalls: int
    posted_ocalls: int
    answered_ocalls: int
    missed_ocalls: int  # those of `ocalls` that the worker should have taken
    lost: int  # deferred calls that never ran because their enclave was lost
    unfolded: int  # enclaves left unfolded because a query got no answer, or memory ran out
    shared: int  # calls that were not deferred because another process had the enclave


class RunSession:
    def __init__(
        self, plan: Plan, tallied: Sequence[Rewrite], name: str, memory: mmap.mmap
    ) -> None:
        self._plan, self._counted_rewrites, self._name, self._memory = plan, tallied, name, memory

    @property
    def environment(self) -> dict[str, str]:
        """The environment in which to start the program.

        The engine's library is preloaded first, so that a tracer sees only the calls that remain.
        """
        library = native_file("callfold.hotcall", "libcallfold_fold.so")
        return os.environ | preloading(library, first=True) | {"CALLFOLD_RUN": self._name}

    @property
    def counts(self) -> Counts:
        return Counts(*_HEAD.unpack_from(self._memory)[4:])

    @property
    def tallies(self) -> list[Tally]:
        end = _TALLIES_OFFSET + len(self._counted_rewrites) * TALLY.size
        return read_tallies(self._plan, self._counted_rewrites, self._memory[_TALLIES_OFFSET:end])

    def answer(self, judge: Judge) -> None:
        """Answers every question that is waiting in the shared memory."""
        for index in range(min(self.counts.questions, _MAX_QUESTIONS)):
            at = _HEAD.size + index * _QUESTION.size
            if self._memory[at] == _ASKED:
                fields = _QUESTION.unpack_from(self._memory, at)
                *_, table, n_ocalls, loaded, program, enclave = fields
                program, enclave = (os.fsdecode(p.partition(b"\0")[0]) for p in (program, enclave))
                answer = judge(FoldQuery(program, table, n_ocalls, enclave, loaded))
                struct.pack_into("<q", self._memory, at + 8, answer)
                self._memory[at] = _ANSWERED


@contextmanager
def open_session(
    plan: Plan,
    judge: Judge,
    *,
    verify: bool = False,
    in_patch: Sequence[Rewrite] = (),
    on_failure: Callable[[Tally], None] = lambda _: None,
) -> Iterator[RunSession]:
    """Shares the plan with processes that start in the session's `environment`.

    Every suggestion of `plan` is applied. The rewrites `in_patch` are not applied, but get tallies
    in case a patched program has them. `judge` and `on_failure` are called on another thread.
    """
    tallied = [*plan.suggestions, *in_patch]
    tallies = blank_tallies(tallied)
    token, counts = secrets.randbits(64), [0] * len(Counts._fields)
    head = _HEAD.pack(token, os.getpid(), verify, len(tallies) // TALLY.size, *counts)
    image = head.ljust(_TALLIES_OFFSET, b"\0") + tallies + pack_plan(plan)
    descriptor = os.memfd_create("callfold-run")
    path = f"/proc/{os.getpid()}/fd/{descriptor}"
    with open(descriptor, "r+b") as file, closing(Handover(path, is_descendant)) as handover:
        file.write(image)
        file.flush()
        memory = mmap.mmap(file.fileno(), 0)
        session = RunSession(plan, tallied, f"{token:x}:{path} {handover.addresses}", memory)
        ending = threading.Event()

        def serve() -> None:
            failed, is_last, wait = set(), False, _FIRST_POLL_SECONDS
            try:
                while not is_last:
                    is_last = ending.wait(wait)
                    wait = min(wait * _POLL_GROWTH, _LONGEST_POLL_SECONDS)
                    session.answer(judge)
                    for tally in session.tallies:
                        if tally.failure and tally.suggestion not in failed:
                            failed.add(tally.suggestion)
                            on_failure(tally)
            finally:
                # Clearing the supervisor's pid tells processes not to wait for answers.
                memory[8:16] = bytes(8)

        thread = threading.Thread(target=serve)
        thread.start()
        try:
            yield session
        finally:
            ending.set()
            thread.join()
