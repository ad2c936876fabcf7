"""Choosing, replaying and writing out the suggestions."""

import asyncio
from pathlib import Path

import pytest
import tomlkit
from rich.console import Console

from callfold.store import Frame
from callfold.ui.tui.advice import Choice
from callfold.ui.tui.browser import Browser
from callfold.ui.tui.drawing import draw
from tui_driver import DIFF, Driver, driven


@driven
async def test_a_replay_is_asked_for_and_shown(session_of, snapshot):
    async with Driver(Browser(session := session_of())) as user:
        assert await user.press("5 space r") == snapshot(name="the question")
        await user.press("n")
        assert session.command[0] == "suggest"
        assert await user.press("r y") == snapshot(name="measured")
        assert session.command[-2:] == ["--only=1", "--only=3"]
        assert "Together" not in await user.press("j enter")
        session.problem = "3 differ"
        assert "the results DIFFER: 3 differ" in await user.press("r")


@driven
async def test_a_replay_shows_its_progress_and_can_be_cancelled(session_of):
    async with Driver(Browser(session := session_of())) as user:
        session.gate = asyncio.Event()
        assert "████████░░░░░░░░ Replay: measuring" in await user.press("5 r y", jobs=False)
        assert "Latency of" in await user.press("2", jobs=False)
        screen = await user.press("escape 5")
        assert "measuring" not in screen
        assert "Nothing is measured yet" in screen


@driven
async def test_the_plan_is_saved_as_it_was_set(session_of):
    Path("p").write_text("mine")
    async with Driver(Browser(session_of())) as user:
        assert "0 of 4 on" in await user.press("5 a r e")
        assert "2 of 4 on" in await user.press("slash f o r w enter a")
        assert "p exists" in await user.press("s p enter")
        assert Path("p").read_text() == "mine"
        await user.press("enter")
        assert "Declined: defer flow_add" in await user.press("w")
    saved = tomlkit.parse(Path("p").read_text())
    assert [each["id"] for each in saved["suggestion"] if each["enabled"]] == [2, 3]


@driven
async def test_the_patch_is_previewed_and_exported(session_of, snapshot):
    async with Driver(Browser(session := session_of())) as user:
        assert await user.press("5 d") == snapshot(name="the diff")
        assert "--only=1" in session.command
        await user.press("y")
        assert user.app.clipboard == DIFF
        await user.press("e escape")
        assert not Path("callfold.patch").exists()
        assert await user.press("space e") == snapshot(name="the name")
        assert "--only=1,3" in session.command
        user.app.screen.query_one("Input").value = "trace.db"
        assert "is the trace itself" in await user.press("enter enter")
        await user.press("p enter")
    assert Path("p").read_text() == DIFF


@driven
async def test_a_long_trace_is_planned_by_its_first_calls(session_of, monkeypatch):
    monkeypatch.setattr("callfold.ui.tui.session._PLANNED", 3)
    async with Driver(Browser(session := session_of())) as user:
        assert "for the first 3 calls, up to 0.144 s" in user.screen
    assert "--to=0.144009371" in session.command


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
