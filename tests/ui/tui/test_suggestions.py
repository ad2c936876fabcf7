"""Choosing, replaying and writing out the suggestions."""

import asyncio
import json
import re
from pathlib import Path

import pytest
import tomlkit
from rich.console import Console
from textual import events

from callfold.store import Frame, read_plan, read_trace
from callfold.ui.tui.browser import Browser
from callfold.ui.tui.data.choices import Choice
from callfold.ui.tui.data.open_trace import OpenTrace
from callfold.ui.tui.widgets.rewrite_drawing import draw
from helpers.support import callfold
from helpers.tui_driver import DIFF, Driver, FixedTrace, driven


@driven
async def test_a_replay_is_asked_for_and_shown(opened_trace, snapshot):
    async with Driver(Browser(opened := opened_trace())) as user:
        assert await user.press("5 space r") == snapshot(name="the question")
        await user.press("n")
        assert opened.command[0] == "suggest"
        assert await user.press("r y") == snapshot(name="measured")
        assert opened.command[-2:] == ["--only=1", "--only=3"]
        assert "--total" in opened.command
        assert "Replay: a note of the replay" in await user.press("w")
        assert "Together" not in await user.press("escape j space")
        opened.problem = "3 differ"
        assert "the results DIFFER: 3 differ" in await user.press("r")


@driven
async def test_one_suggestion_is_timed_on_request(opened_trace):
    async with Driver(Browser(opened := opened_trace())) as user:
        assert "timed" not in await user.press("5 r y")
        assert "Timed alone: same results, 90.0 µs saved of 600.0 µs" in await user.press("m")
        assert [word for word in opened.command if "--only" in word] == ["--only=1"]
        opened.least_saved = -1000
        assert "within the noise: -1.00 µs" in await user.press("j m")
        assert ("in noise" in user.screen, "90.0 µs" in user.screen) == (True, True)


class _Doubtful(FixedTrace):
    """Suggestion 1 rests on the trace alone, and 2 has assumptions to vouch for."""

    def suggestions(self, has_source):
        first, second, *others = super().suggestions(has_source)
        need = {"name": "pure", "meaning": "", "why": "", "optional": False, "vouched": False}
        deferred = {"kind": "defer", "rewrite": {"capacity": 8}, "assumes": ["nobody waits"]}
        return [first | deferred, second | deferred | {"needs": [need]}, *others]


@driven
async def test_nothing_that_needs_approval_is_turned_on_without_it(opened_trace):
    async with Driver(Browser(opened_trace(kind=_Doubtful))) as user:
        assert "needs your approval" in user.screen
        assert "1 of 4 on. [?] 2 need your approval" in await user.press("5 a a")
        assert "nobody waits" in await user.press("space")
        assert "1 of 4 on" in await user.press("n")
        assert "2 of 4 on" in await user.press("space y")
        assert "You vouch that" in await user.press("j space")
        assert "2 of 4 on" in await user.press("escape a a")
        assert "3 of 4 on" in await user.press("space space escape")


@driven
async def test_the_suggestions_without_a_source_come_first_and_decisions_stay(opened_trace):
    class Renumbered(FixedTrace):
        source_may_end = asyncio.Event()

        def suggestions(self, has_source):
            found = super().suggestions(has_source)
            return [each | {"id": each["id"] + 10 * has_source} for each in found]

    async with Driver(Browser(opened_trace(kind=Renumbered)), jobs=False) as user:
        await user.wait_until_shown("Suggestions that need no source")
        assert "any source are still being read" in await user.press("5 space r y", jobs=False)
        await user.wait_until_shown("Replayed: 128 → 88")
        Renumbered.source_may_end.set()
        await user.settle()
        assert "being read" not in user.screen
        assert "[x]  11" in user.screen
        assert "Replayed: 128 → 88" in user.screen


@driven
async def test_an_approval_does_not_cover_what_the_source_brings_to_light(opened_trace):
    class Doubted(_Doubtful):
        source_may_end = asyncio.Event()

        def suggestions(self, has_source):
            found = super().suggestions(has_source)
            return [each | {"needs": each["needs"] * has_source} for each in found]

    async with Driver(Browser(opened_trace(kind=Doubted)), jobs=False) as user:
        await user.wait_until_shown("Suggestions that need no source")
        assert "2 of 4 on" in await user.press("5 j space y", jobs=False)
        Doubted.source_may_end.set()
        await user.settle()
        assert "1 of 4 on" in user.screen


@driven
async def test_the_suggestions_are_those_of_the_command(opened_trace):
    opened = opened_trace("DELETE FROM calls WHERE thread = 2", OpenTrace, source=None)
    expected = json.loads(callfold("suggest", opened.trace, "--json").stdout)["suggestions"]
    async with Driver(Browser(opened), (160, 50)) as user:
        rows = re.findall(r"\[.\] +(\d+) +(\w+) .*? ([\d,]+) +[<\d.]+%", await user.press("5"))
    assert set(rows) == {(str(s["id"]), s["kind"], str(s["transitions_saved"])) for s in expected}
    assert "bundle" in {kind for _, kind, _ in rows}
    first = {choice.kind for choice in opened.cached_choices().ranked}
    assert ("memoize" in first, "bundle" in first) == (True, False)


@driven
async def test_a_replay_shows_its_progress_and_can_be_cancelled(opened_trace):
    async with Driver(Browser(opened := opened_trace())) as user:
        opened.replay_may_end = asyncio.Event()
        assert "████████░░░░░░░░ Replay: measuring" in await user.press("5 r y", jobs=False)
        assert "Latency of" in await user.press("2", jobs=False)
        screen = await user.press("escape 5")
        assert "measuring" not in screen
        assert "r replays" in screen


@driven
async def test_the_plan_is_saved_as_it_was_set(opened_trace):
    Path("p").write_text("mine")
    async with Driver(Browser(opened_trace())) as user:
        assert "0 of 4 on" in await user.press("5 a r e")
        assert "2 of 4 on" in await user.press("slash f o r w enter a g space")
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


_GETTER = {"call": "size", "with": {"item": "items[]"}, "if": ["hidden == 0"]}
_KINDS = {
    "prefetch": {"after": "list", "for_each": "items", "do": [_GETTER]},
    "memoize": {"entries": 16, "policy": "lru", "invalidated_by": ["put", {"call": "drop"}]},
    "defer": {"capacity": 256},
    "switchless": {"ecalls": ["size"]},
}


@pytest.mark.parametrize("kind", _KINDS)
def test_each_kind_is_drawn(kind, snapshot):
    choice = Choice(
        1, kind, Frame(""), ["size"], "", "", "", "", [], _KINDS[kind], 0, 0, 0, 0, True
    )
    console = Console(width=60, color_system=None, legacy_windows=False)
    with console.capture() as drawn:
        console.print(draw(choice))
    assert drawn.get() == snapshot
