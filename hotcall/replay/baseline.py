"""Runs the plain replay, against whose results every variant is checked."""

import heapq
from collections.abc import Sequence
from itertools import pairwise

from callfold.hotcall.packed.packing import pack_plan
from callfold.hotcall.replay.call_order import Entry, calls_of
from callfold.hotcall.replay.fidelity import PlainPlay, explain_failure, why_unfaithful
from callfold.hotcall.replay.image.assembler import Assembled, Unread, assemble
from callfold.hotcall.replay.image.handles import Handles
from callfold.hotcall.replay.image.memory_image import MemoryImage, Mode
from callfold.hotcall.replay.outcomes import (
    CallOutcome,
    agrees_with_trace,
    read_outcomes,
    with_result,
)
from callfold.hotcall.replay.player import EnclaveAstrayError, Player, PlayError
from callfold.hotcall.replay.replayable import NotReplayableError, check_replayable, with_nested
from callfold.hotcall.run.tally import blank_tallies
from callfold.store import Call, Plan

_MAX_PAUSES, _MIN_PAUSE_NS = 16, 1_000_000


class Baseline:
    """Holds what all variants share: the calls, their handles, and the plain replay's results.

    The plain replay runs twice. Calls on which the two runs differ are `unstable`, and are left out
    of all comparisons. If the runs do not do what the recorded program did, nothing is measured.
    """

    def __init__(
        self, roots: Sequence[Call], window: tuple[int, int], player: Player, unread: Unread
    ) -> None:
        self.calls = [call for root in roots for call in with_nested(root)]
        self._handles = Handles(self.calls)
        check_replayable(self.calls, self._handles)
        self._window = window
        self._player, self._unread = player, unread
        self._pauses = _pauses([call for call in roots if window[0] <= call.start <= window[1]])

        self.plain = self.assemble(roots)
        try:
            first, second = self.play(self.plain), self.play(self.plain)
        except EnclaveAstrayError as error:
            raise NotReplayableError(explain_failure(str(error), self.calls)) from error
        except PlayError as error:
            raise NotReplayableError(f"the plain replay failed: {error}") from error
        one, other = (
            PlainPlay(self._outcomes(self.plain, run), run.totals.unexpected_ocalls)
            for run in (first, second)
        )
        if why := why_unfaithful(one, other):
            raise NotReplayableError(why)
        self.unexpected_ocalls = first.totals.unexpected_ocalls
        self.backend = first.totals.backend
        self._reference = {
            c: known for c, known in one.outcomes.items() if other.outcomes[c] == known
        }
        self.unstable = [call for call in self.calls if call not in self._reference]
        stable = self._reference.items()
        self.unlike_trace = [call for call, known in stable if not agrees_with_trace(call, known)]

    def assemble(self, entries: Sequence[Entry]) -> Assembled:
        """Lays out the entries as a memory image that measures those inside the time window."""
        start, end = self._window
        inside = [
            index
            for index, entry in enumerate(entries)
            if calls_of(entry)[0].start <= end and calls_of(entry)[-1].start >= start
        ]
        return assemble(
            entries, range(inside[0], inside[-1] + 1), self._pauses, self._handles, self._unread
        )

    def play(
        self, assembled: Assembled, plan: Plan | None = None, mode: Mode = Mode.WARM
    ) -> MemoryImage:
        packed_plan = pack_plan(plan) if plan else b""
        tallies = blank_tallies(plan.suggestions) if plan else b""
        return self._player.play(assembled.image.set_up(packed_plan, tallies, mode))

    def differences(
        self, assembled: Assembled, run: MemoryImage, plan: Plan | None = None
    ) -> list[Call]:
        """Returns the calls whose outcomes in `run` differ from those of the plain replay.

        A deferred call whose result the plan ignores may also give the result that the plan names.
        """
        if run.body == assembled.verified_body:
            return []
        outcomes = self._outcomes(assembled, run)
        differing = [call for call, known in self._reference.items() if outcomes[call] != known]
        assembled.verified_body = None if differing else run.body
        told = plan.told_results if plan else {}
        return [
            call
            for call in differing
            if call.name not in told
            or outcomes[call] != with_result(self._reference[call], told[call.name])
        ]

    def _outcomes(self, assembled: Assembled, run: MemoryImage) -> dict[Call, CallOutcome]:
        return read_outcomes(run, assembled.placed, self.calls, self._handles)


def call_times(assembled: Assembled, run: MemoryImage) -> list[float]:
    """Returns the time of each measured call, from a run in the mode TIME_CALLS.

    The calls of one `GraphRun` share their total time equally.
    """
    times: list[float] = []
    for calls in map(calls_of, assembled.measured):
        total = sum(run.number(assembled.placed[call].report + 8) for call in calls)
        times += [total / len(calls)] * len(calls)
    return times


def _pauses(roots: Sequence[Call]) -> set[Call]:
    """Returns the calls after the program's longest pauses, where a cold run sweeps the caches."""
    gaps = {later: later.gap_after(earlier) for earlier, later in pairwise(roots)}
    longest = heapq.nlargest(_MAX_PAUSES, gaps, key=gaps.__getitem__)
    return {call for call in longest if gaps[call] > _MIN_PAUSE_NS}
