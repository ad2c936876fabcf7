"""Choosing, replaying and writing out the suggestions."""

import asyncio
from pathlib import Path

import pytest
import tomlkit
from rich.console import Console
from textual import events

from callfold.store import Frame, read_plan, read_trace
from callfold.store.trace.writing.first_calls import copy_beginning
from callfold.ui.tui.browser import Browser
from callfold.ui.tui.data.choices import Choice
from callfold.ui.tui.widgets.rewrite_drawing import draw
from helpers.tui_driver import DIFF, Driver, driven


@driven
async def test_a_replay_is_asked_for_and_shown(opened_trace, snapshot):
    async with Driver(Browser(opened := opened_trace())) as user:
        assert await user.press("5 space r") == snapshot(name="the question")
        await user.press("n")
        assert opened.command[0] == "suggest"
        assert await user.press("r y") == snapshot(name="measured")
        assert opened.command[-2:] == ["--only=1", "--only=3"]
        assert "Together" not in await user.press("j enter")
        opened.least_saved = -1000
        assert "unclear" in await user.press("r")
        assert "within the noise: -1.00 µs" in user.screen
        opened.problem = "3 differ"
        assert "the results DIFFER: 3 differ" in await user.press("r")


@driven
async def test_a_replay_shows_its_progress_and_can_be_cancelled(opened_trace):
    async with Driver(Browser(opened := opened_trace())) as user:
        opened.replay_may_end = asyncio.Event()
        assert "████████░░░░░░░░ Replay: measuring" in await user.press("5 r y", jobs=False)
        assert "Latency of" in await user.press("2", jobs=False)
        screen = await user.press("escape 5")
        assert "measuring" not in screen
        assert "Nothing is measured yet" in screen


@driven
async def test_the_plan_is_saved_as_it_was_set(opened_trace):
    Path("p").write_text("mine")
    async with Driver(Browser(opened_trace())) as user:
        assert "0 of 4 on" in await user.press("5 a r e")
        assert "2 of 4 on" in await user.press("slash f o r w enter a")
        assert "p exists" in await user.press("s p enter")
        assert Path("p").read_text() == "mine"
        await user.press("enter")
        assert "Declined: defer flow_add" in await user.press("w")
    saved = tomlkit.parse(Path("p").read_text())
    assert [each["id"] for each in saved["suggestion"] if each["enabled"]] == [2, 3]


@driven
async def test_the_patch_is_previewed_and_exported(opened_trace, snapshot):
    async with Driver(Browser(opened := opened_trace())) as user:
        assert await user.press("5 d") == snapshot(name="the diff")
        assert "--only=1" in opened.command
        await user.press("y")
        assert user.app.clipboard == DIFF
        await user.press("e escape")
        assert not Path("callfold.patch").exists()
        assert await user.press("space e enter") == snapshot(name="the name")
        assert "--only=1,3" in opened.command
        user.app.screen.query_one("Input").value = "trace.db"
        assert "trace.db is a trace" in await user.press("enter enter")
        for key in (*"typed", "enter"):  # all at once, as over a slow connection
            user.app.post_message(events.Key(key, None))
        await user.settle()
    assert Path("typed").read_text() == DIFF


@driven
async def test_the_user_vouches_for_what_a_patch_cannot_prove(opened_trace, snapshot):
    async with Driver(Browser(opened := opened_trace())) as user:
        assert await user.press("5 j d enter") == snapshot
        assert await user.press("v space j") == snapshot(name="the assumptions")
        screen = await user.press("escape")
        assert "1 waiting for your approval" in screen
        assert "unseen-code" not in screen
        assert "1 patched" in await user.press("v j space escape")
        await user.press("escape s enter")
    saved = read_plan(Path("plan.toml"), [read_trace(opened.trace).enclaves[0].layout])
    (bundle,) = (each for each in saved.suggestions if each.vouched)
    assert (bundle.id, bundle.enabled) == (2, True)
    assert bundle.vouched == {"unseen-code", "always-returns:flow_add"}


@driven
async def test_a_bundle_is_on_only_while_every_assumption_is_vouched_for(opened_trace):
    async with Driver(Browser(opened_trace())) as user:
        assert "1 of 4 on" in await user.press("5 j d escape")
        assert "You vouch that" in await user.press("space")
        assert "1 of 4 on" in await user.press("space escape")
        assert "2 of 4 on" in await user.press("v j space escape")
        assert "1 of 4 on" in await user.press("v space escape")


@driven
async def test_a_long_trace_is_planned_and_replayed_by_its_first_calls(opened_trace, monkeypatch):
    monkeypatch.setattr("callfold.ui.tui.data.summarize.PLANNED", 3)
    async with Driver(Browser(opened := opened_trace())) as user:
        assert "up to 0.144 s" in await user.press("w")
        planned = opened.command[1]
        await user.press("escape 5 r y")
    assert opened.command[:2] == ["replay", planned]
    assert [call.id for call in read_trace(Path(planned)).calls] == [1, 2, 3]


def test_the_beginning_of_a_trace_has_the_calls_nested_in_its_last_one(opened_trace):
    copy_beginning(trace := opened_trace().trace, copy := Path("copy.db"), 144_210_000)
    whole, first = read_trace(trace), read_trace(copy)
    expected = [call.id for call in whole.calls if call.start <= 144_210_000]
    assert [call.id for call in first.calls] == [*expected, 201, 202]
    assert first.calls[0].inputs() == whole.calls[0].inputs()
    assert first.calls[0].stack.frames == whole.calls[0].stack.frames
    assert (first.complete, first.written_at) == (True, whole.written_at)


_GETTER = {"call": "size", "with": {"item": "items[]"}, "if": ["hidden == 0"]}
_KINDS = {
    "prefetch": {"after": "list", "for_each": "items", "do": [_GETTER]},
    "memoize": {"entries": 16, "policy": "lru", "invalidated_by": ["put", {"call": "drop"}]},
    "defer": {"capacity": 256},
    "switchless": {"ecalls": ["size"]},
}


@pytest.mark.parametrize("kind", _KINDS)
def test_each_kind_is_drawn(kind, snapshot):
    choice = Choice(1, kind, Frame(""), ["size"], "", "", "", "", [], _KINDS[kind], 0, 0, 0, True)
    console = Console(width=60, color_system=None, legacy_windows=False)
    with console.capture() as drawn:
        console.print(draw(choice))
    assert drawn.get() == snapshot
