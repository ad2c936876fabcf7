"""What the variants of a replay share: the calls, their handles, and the plain replay's results."""

import heapq
from collections import Counter
from collections.abc import Sequence, Set
from itertools import pairwise

from callfold.errors import CallfoldError
from callfold.hotcall.packing import pack_plan
from callfold.hotcall.replay.assembler import Assembled, assemble
from callfold.hotcall.replay.compiler import Program, TooLargeError, compile_bundle
from callfold.hotcall.replay.handles import Handles
from callfold.hotcall.replay.outcomes import Outcome, agrees_with_trace, read_outcomes
from callfold.hotcall.replay.player import Player, PlayError
from callfold.hotcall.replay.replayable import check_replayable, with_nested
from callfold.hotcall.replay.schedule import Entry, calls_of
from callfold.hotcall.replay.tape import Mode, Tape
from callfold.hotcall.tally import TALLY
from callfold.store import Bundle, Call, Plan

_MOST_PAUSES, _PAUSE_NS = 16, 1_000_000


class Stage:
    def __init__(self, roots: Sequence[Call], window: tuple[int, int], player: Player) -> None:
        self.calls = [call for root in roots for call in with_nested(root)]
        self._handles = Handles(self.calls)
        check_replayable(self.calls, self._handles)
        self._window = window
        self._player = player
        self._programs: dict[Bundle, Program] = {}
        self._pauses = _pauses([call for call in roots if window[0] <= call.start <= window[1]])

        self.plain = self.assemble(roots)
        try:
            first, second = self.play(self.plain), self.play(self.plain)
        except PlayError as error:
            raise CallfoldError(f"the plain replay failed: {error}") from error
        self.unexpected_ocalls = first.totals.unexpected_ocalls
        self.backend = first.totals.backend
        self._reference = self._outcomes(self.plain, first)
        self.unstable = self.differences(self.plain, second)
        for call in self.unstable:
            del self._reference[call]
        stable = self._reference.items()
        self.unlike_trace = [call for call, known in stable if not agrees_with_trace(call, known)]

    def assemble(self, entries: Sequence[Entry], invalidators: Set[str] = frozenset()) -> Assembled:
        start, end = self._window
        inside = [
            index
            for index, entry in enumerate(entries)
            if calls_of(entry)[0].start <= end and calls_of(entry)[-1].start >= start
        ]
        bundles = dict.fromkeys(entry.bundle for entry in entries if not isinstance(entry, Call))
        programs = {bundle: self._compile(bundle) for bundle in bundles}
        measured = range(inside[0], inside[-1] + 1)
        return assemble(entries, measured, self._pauses, self._handles, programs, invalidators)

    def play(self, assembled: Assembled, plan: Plan | None = None, mode: Mode = Mode.WARM) -> Tape:
        image, n = (pack_plan(plan), len(plan.suggestions)) if plan else (b"", 0)
        return self._player.play(assembled.tape.set_up(image, n * TALLY.size, mode))

    def differences(self, assembled: Assembled, run: Tape) -> list[Call]:
        if run.body in assembled.agreeing:
            return []
        outcomes = self._outcomes(assembled, run)
        differing = [call for call, known in self._reference.items() if outcomes[call] != known]
        assembled.agreeing[:] = [] if differing else [run.body]
        return differing

    def _outcomes(self, assembled: Assembled, run: Tape) -> dict[Call, Outcome]:
        return read_outcomes(run, assembled.placed, self.calls, self._handles)

    def _compile(self, bundle: Bundle) -> Program:
        layout = self.calls[0].function.enclave.layout
        assert layout
        if bundle not in self._programs:
            try:
                self._programs[bundle] = compile_bundle(bundle, layout)
            except TooLargeError as error:
                raise CallfoldError(f"suggestion {bundle.id} is too large for one graph") from error
        return self._programs[bundle]


def call_times(assembled: Assembled, run: Tape) -> list[float]:
    """For a run that timed its calls. Those of a graph share its time."""
    reports = Counter(assembled.placed[call].report for call in assembled.measured)
    return [time for at, n in reports.items() for time in [run.number(at + 8) / n] * n]


def _pauses(roots: Sequence[Call]) -> set[Call]:
    gaps = {later: later.gap_after(earlier) for earlier, later in pairwise(roots)}
    longest = heapq.nlargest(_MOST_PAUSES, gaps, key=gaps.__getitem__)
    return {call for call in longest if gaps[call] > _PAUSE_NS}
