"""What `top` shows, as it comes: a sample for each interval, and the patterns."""

import json
import multiprocessing
import signal
import sqlite3
import time
from collections.abc import Sequence
from contextlib import suppress
from multiprocessing.pool import AsyncResult
from pathlib import Path

from callfold.analyzer import Costs
from callfold.errors import CallfoldError
from callfold.store.live import copy_trace, read_interval
from callfold.tracer import Options
from callfold.tracer.record import Recording
from callfold.ui.top_copies import find_patterns, save_trace
from callfold.ui.top_recorder import Recorder
from callfold.ui.top_samples import Sample, sample_of
from callfold.ui.tui.summary import PatternRow

_LAG_NS = 400_000_000  # the collector has committed what is older than this
_REST = 3  # after a search for patterns, so many times as long, to leave the program its cores


class Feed:
    def __init__(
        self,
        target: Sequence[str] | int,
        options: Options,
        interval: float,
        costs: Costs,
        folder: Path,
        log: Path | None,
    ) -> None:
        self.costs, self.notes, self.saved = costs, list[str](), list[Path]()
        self.patterns: dict[str, PatternRow] = {}  # in the order of their appearance
        self._trace, self._held = folder / "trace.db", folder / "held.db"
        self._interval_ns, self._shown_until = round(interval * 1e9), 0
        filtered = ["filtered by name"] * bool(options.only or options.exclude)
        self._caveats = json.dumps([f"top kept only the last {options.last:g} s", *filtered])
        self.recorder = Recorder(target, self._trace, options, log)
        self._helpers = multiprocessing.get_context("fork").Pool(
            2, signal.signal, (signal.SIGINT, signal.SIG_IGN)
        )
        self._search: AsyncResult[list[PatternRow]] | None = None
        self._holding: AsyncResult[bool] | None = None
        self._search_at, self._has_news = 0.0, False

    @property
    def has_ended(self) -> bool:
        return bool(self.recorder.outcome)

    def poll(self, seconds: float) -> Sample | None:
        """Waits about so long at most. The last sample comes as the recording ends."""
        self.notes += self.recorder.listen(seconds)
        self._look_for_patterns()
        known, outcome = self.recorder.known, self.recorder.outcome
        if not known:
            return None
        start = self._shown_until or known.since_ns
        end = outcome.ended_ns if isinstance(outcome, Recording) else time.monotonic_ns() - _LAG_NS
        if end < start + (1 if outcome else self._interval_ns) or isinstance(
            outcome, CallfoldError
        ):
            return None
        try:
            # A short program may be done before the recorder's first word.
            interval = read_interval(self._trace, self._shown_until, end)
        except sqlite3.Error:  # it is being completed, or was empty and is gone
            return None
        self._shown_until, self._has_news = end, self._has_news or bool(interval.tallies)
        return sample_of(interval, (end - start) / 1e9, known.functions, self.costs)

    def last_patterns(self) -> None:
        """Wait until the latest calls have been searched."""
        while self._search or self._has_news:
            self._search_at = 0
            self._look_for_patterns()
            time.sleep(0.02)

    def hold(self, holding: bool) -> None:
        """While it holds, `save` writes the calls of this moment, although they expire."""
        self._holding = (
            self._helpers.apply_async(copy_trace, (self._trace, self._held)) if holding else None
        )

    def save(self, output: Path) -> "AsyncResult[None]":
        if not (self.recorder.known and self.recorder.known.functions):
            raise CallfoldError("there is no call to save")
        if holding := self._holding:
            holding.wait()
        source = self._held if holding and holding.successful() else self._trace
        arguments = (source, output, self.recorder.known.functions, self._caveats)
        return self._helpers.apply_async(save_trace, arguments)

    def close(self) -> None:
        self._helpers.terminate()
        self.notes += self.recorder.stop()

    def _look_for_patterns(self) -> None:
        now = time.monotonic()
        if self._search and self._search.ready():
            with suppress(CallfoldError):  # the next search may fare better
                self.patterns.update({f"{p.title} {p.calls[0]}": p for p in self._search.get()})
            self._search, self._search_at = None, now + _REST * (now - self._search_at)
        elif not self._search and self._has_news and self.recorder.known and now >= self._search_at:
            arguments = (self._trace, self.recorder.known.functions, self.costs)
            self._search = self._helpers.apply_async(find_patterns, arguments)
            self._search_at, self._has_news = now, False
