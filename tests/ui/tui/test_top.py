"""`callfold top`: its figures, its screen, and the trace that it saves."""

import re
from pathlib import Path
from types import SimpleNamespace

import pytest

from callfold.analyzer.metrics.requests import Request
from callfold.store import Frame, read_trace
from callfold.store.trace.reading.growing_trace import copy_trace, read_interval
from callfold.ui.top.rates import IntervalRates, Rate, rates_of
from callfold.ui.top.snapshots import LatestCalls
from callfold.ui.tui.data.summary import PatternRow
from callfold.ui.tui.top_app import TopApp
from helpers.support import callfold
from helpers.tui_driver import COSTS, Driver, driven

_ORIGIN_NS = 7143021756215


def test_rates_and_the_share_of_transitions(opened_trace):
    interval = read_interval(
        opened_trace().trace, _ORIGIN_NS + 144_300_000, _ORIGIN_NS + 144_450_000
    )
    interval_rates = rates_of(interval, 0.5, {8: SimpleNamespace(name="log", kind="ocall")}, COSTS)
    assert interval_rates.calls == [
        Rate("log", "ocall", 4, 0, 50_000, 60_000, pytest.approx(0.0002))
    ]
    assert interval_rates.in_transitions == pytest.approx(4 * COSTS.ocall_ns / 1e9)


def test_the_latest_calls_make_a_trace_of_their_own(opened_trace):
    assert copy_trace(opened_trace().trace, Path("latest.db"), 3)
    assert [call.id for call in read_trace(Path("latest.db")).calls] == [202, 203, 204]
    assert Path("latest.db").stat().st_mode & 0o077 == 0


class _Feed:
    """A feed that never yields rates. The test gives them to the app itself."""

    costs, has_ended, recorder = COSTS, False, SimpleNamespace(outcome=None)

    def __init__(self):
        words = "loop in serve", ["repeat:", "    get()"], ["its figures"]
        loop = PatternRow("loop", Frame(""), ["get"], *words, 9, 1, [])
        self.latest = LatestCalls(1000, [Request("handle_get", "", False, 30, 900)])
        self.patterns, self.saved, self.holds = {"loop": loop}, [], []

    def poll(self, seconds):
        return None

    def hold(self, holding):
        self.holds.append(holding)

    def save(self, path):
        return SimpleNamespace(ready=lambda: True, get=lambda: None)


def _rates(gets):
    rates = [
        Rate("get", "ecall", gets, 0, 900, 4000, 0.01),
        Rate("[/b]\x1b", "ocall", 3, 1, 5e6, 9e6, 0.02),
    ]
    return IntervalRates(rates, 0.25, 0, "the test's backend")


@driven
async def test_the_screen_pauses_orders_and_saves(snapshot, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    async with Driver(app := TopApp(feed := _Feed(), "process 42")) as user:
        await user.wait_until_shown("loop in serve")
        app.take(_rates(1000))
        assert await user.press("j") == snapshot
        await user.press("space")
        app.take(_rates(2000))
        assert "1,003 transitions/s" in await user.press("k")
        assert "PAUSED" in user.screen
        assert "2,003 transitions/s" in await user.press("p")
        screen = await user.press("o")
        assert screen.index("ocall") < screen.index("ecall")
        app.take(IntervalRates([], 0, 0, ""))
        assert re.search(r"get +ecall +0.0 +0 +- +-", await user.press("k"))
        assert "Order by" in await user.press("question_mark")
        await user.press("escape s enter")
    assert (feed.holds, feed.saved) == ([True, False], [Path("trace.db")])


def test_plain_lines_have_the_requests_that_an_option_names(flows):
    shown = callfold("top", "--request", "forward", "--last", 1000, "--", *flows).stdout
    assert re.search(r"% +[\d,]+ +\d+ +[\d,.]+  forward\n.*\(outside these requests\)", shown)


def test_plain_lines_name_the_patterns_and_a_trace_is_saved(flows, tmp_path):
    shown = callfold("top", "-o", tmp_path / "t.db", "--last", 1000, "--", *flows).stdout
    assert "of a core in transitions (predicted)" in shown
    assert "New pattern: loop in forward" in shown
    assert "\x1b" not in shown
    assert "flow_lookup" in {call.name for call in read_trace(tmp_path / "t.db").calls}
    assert "exists" in callfold("top", "-o", tmp_path / "t.db", "--", *flows, status=1).stderr
