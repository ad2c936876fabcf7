"""Supplies `top` with live data: each interval's rates, the latest requests, and the patterns."""

import json
import multiprocessing
import signal
import sqlite3
import time
from collections.abc import Collection, Sequence
from contextlib import suppress
from multiprocessing.pool import AsyncResult
from pathlib import Path

from callfold.analyzer import Costs
from callfold.errors import CallfoldError
from callfold.store.trace.reading.growing_trace import copy_trace, read_interval
from callfold.tracer import RecordOptions
from callfold.tracer.recording import Recording
from callfold.ui.top.rates import IntervalRates, rates_of
from callfold.ui.top.recorder import Recorder
from callfold.ui.top.snapshots import LatestCalls, analyse_latest, save_trace
from callfold.ui.tui.data.summary import PatternRow

_LAG_NS = 400_000_000  # The collector has committed all calls that are older than this.
# After a search for patterns, the feed rests this many times as long as the search took, so that it
# leaves the cores to the traced program.
_REST = 3


class Feed:
    """Starts the recorder and reads its growing trace.

    Two helper processes do the slow work: they search for patterns and save copies of the trace.
    """

    def __init__(
        self,
        target: Sequence[str] | int,
        options: RecordOptions,
        interval: float,
        costs: Costs,
        folder: Path,
        log: Path | None,
        handlers: Collection[str] = (),
    ) -> None:
        self.costs, self.notes, self.saved = costs, list[str](), list[Path]()
        self.patterns: dict[str, PatternRow] = {}  # in the order in which they were first found
        self.latest, self._handlers = LatestCalls(), handlers
        self._trace, self._held = folder / "trace.db", folder / "held.db"
        self._interval_ns, self._shown_until = round(interval * 1e9), 0
        caveats = [f"top kept only the last {options.last:g} s"]
        if options.only or options.exclude:
            caveats.append("filtered by name")
        self._caveats = json.dumps(caveats)
        self.recorder = Recorder(target, self._trace, options, log)
        self._helpers = multiprocessing.get_context("fork").Pool(
            2, signal.signal, (signal.SIGINT, signal.SIG_IGN)
        )
        self._search: AsyncResult[LatestCalls] | None = None
        self._holding: AsyncResult[bool] | None = None
        self._search_at = 0.0  # when the running search began, or else when the next may begin
        self._has_new_calls = False

    @property
    def has_ended(self) -> bool:
        return bool(self.recorder.outcome)

    def poll(self, seconds: float) -> IntervalRates | None:
        """Returns the next interval's rates if that interval is over, and otherwise None.

        It waits for the recorder for about `seconds` at most. The last interval ends with the
        recording, however short it is.
        """
        self.notes += self.recorder.listen(seconds)
        self._look_for_patterns()
        state, outcome = self.recorder.state, self.recorder.outcome
        if not state or isinstance(outcome, CallfoldError):
            return None
        start = self._shown_until or state.since_ns
        end = outcome.ended_ns if isinstance(outcome, Recording) else time.monotonic_ns() - _LAG_NS
        shortest_ns = 1 if outcome else self._interval_ns
        if end - start < shortest_ns:
            return None
        try:
            # The first interval is read from time 0 and not from `start`, because a short program
            # may have made all of its calls before the recorder's first message.
            interval = read_interval(self._trace, self._shown_until, end)
        except sqlite3.Error:  # The trace is being completed, or was empty and is deleted.
            return None
        self._shown_until, self._has_new_calls = end, self._has_new_calls or bool(interval.tallies)
        return rates_of(interval, (end - start) / 1e9, state.functions, self.costs)

    def wait_for_patterns(self) -> None:
        """Waits until the latest calls have been searched for patterns."""
        while self._search or self._has_new_calls:
            self._search_at = 0
            self._look_for_patterns()
            time.sleep(0.02)

    def hold(self, holding: bool) -> None:
        """Takes a copy of the trace as it is, or forgets that copy.

        While there is a copy, `save` writes it, although the recorder has since dropped its calls.
        """
        self._holding = (
            self._helpers.apply_async(copy_trace, (self._trace, self._held)) if holding else None
        )

    def save(self, output: Path) -> "AsyncResult[None]":
        """Starts to write the calls that are kept to `output`, as a finished trace."""
        if not (self.recorder.state and self.recorder.state.functions):
            raise CallfoldError("there is no call to save")
        if holding := self._holding:
            holding.wait()
        source = self._held if holding and holding.successful() else self._trace
        arguments = (source, output, self.recorder.state.functions, self._caveats)
        return self._helpers.apply_async(save_trace, arguments)

    def close(self) -> None:
        self._helpers.terminate()
        self.notes += self.recorder.stop()

    def _look_for_patterns(self) -> None:
        now = time.monotonic()
        if self._search and self._search.ready():
            with suppress(CallfoldError):  # the next search may fare better
                if (latest := self._search.get()).transitions:
                    self.latest = latest
                self.patterns.update({f"{p.title} {p.calls[0]}": p for p in latest.patterns})
            self._search, self._search_at = None, now + _REST * (now - self._search_at)
        elif (
            not self._search
            and self._has_new_calls
            and self.recorder.state
            and now >= self._search_at
        ):
            arguments = (self._trace, self.recorder.state.functions, self.costs, self._handlers)
            self._search = self._helpers.apply_async(analyse_latest, arguments)
            self._search_at, self._has_new_calls = now, False
