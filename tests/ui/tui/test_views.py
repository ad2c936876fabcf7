"""The browser's views and keys. After a deliberate change, run
pytest tests/ui/tui --snapshot-update."""

import re

import pytest

from callfold.ui.tui.browser import Browser
from helpers.tui_driver import Driver, driven


@driven
async def test_each_view_on_a_small_and_a_large_terminal(opened_trace, snapshot):
    opened = opened_trace()
    for size in ((80, 24), (160, 50)):
        async with Driver(Browser(opened), size) as user:
            for key in ("1", "2", "3", "f", "s", "enter", "escape 4", "5", "question_mark"):
                assert await user.press(key) == snapshot(name=f"{size[0]} {key}")


@driven
async def test_keys_that_work_everywhere(opened_trace):
    async with Driver(Browser(opened_trace())) as user:
        assert "Latency of" in await user.press("right_square_bracket")
        assert "of 4 on" in await user.press("left_square_bracket left_square_bracket")
        assert "Call sites" in await user.click("Tabs", offset=(3, 0))
        assert "2. bundle in forward" in await user.press("tab j enter")
        assert "8 of 8 agree" in await user.press("tab ctrl+d G")
        assert "Everywhere" in await user.press("question_mark")
        assert "Vouch for" in await user.press("G")
        assert "Everywhere" not in await user.press("escape t")
        assert not user.app.current_theme.dark
        user.app.simulate_key("q")
        await user.pilot.pause()
    assert user.app.return_code == 0


@driven
async def test_calls_are_sorted_and_filtered(opened_trace, snapshot):
    def first(screen):
        return screen.split("\n")[2].split()[0]

    async with Driver(Browser(opened_trace())) as user:
        assert first(await user.press("2")) == "flow_lookup"
        assert "Latency of flow_add" in await user.press("j")
        assert "Latency of log_line" in await user.press("G")
        assert first(await user.press("S")) == "log_line"
        assert "↓median" in await user.press("s s")
        assert first(await user.click("CallsView CursorTable", offset=(2, 0))) == "flow_add"
        assert await user.press("slash c o enter") == snapshot
        assert "No call matches 'zz'" in await user.press("slash z z")
        assert "flow_unlink" in await user.press("escape")
        assert "/co" in await user.press("slash c o enter 1 2")
        assert "/co" not in await user.press("escape")


@driven
async def test_the_call_graph_from_both_ends(opened_trace, snapshot):
    async with Driver(Browser(opened_trace()), (100, 30)) as user:
        assert "▶   33" in await user.press("3")
        assert "flow_cookie" not in await user.press("g h")
        assert "flow_cookie" in await user.press("l")
        assert "flow_cookie" not in await user.press("l space")
        assert await user.press("b slash l o g enter l") == snapshot(name="an OCall's callers")
        assert "Nothing matches 'zz'" in await user.press("slash z z")


@driven
async def test_the_flame_graph_is_walked_and_zoomed(opened_trace):
    def selected(screen):
        return screen.split("\n")[1].split()[-1]

    async with Driver(Browser(opened_trace())) as user:
        whole = await user.press("3 f")
        assert selected(whole) == "flow_lookup"
        assert selected(await user.press("h")) == "delete_flows"
        assert "flow_unlink" not in user.screen
        assert "flow_unlink" in await user.press("plus")
        assert selected(await user.press("j k k")) == "main"
        assert await user.press("minus minus j l") == whole
        assert selected(await user.click("Flame", offset=(3, 1))) == "main"
        assert "▸ delete_flows" in await user.press("j f h")


@driven
@pytest.mark.parametrize(
    "keys",
    [
        "1 j",  # a request
        "1 tab tab",  # a call site
        "1 tab tab tab j",  # a pattern
        "2",
        "3",
        "3 b",
        "3 f",
        "3 s",
        "4 slash l o o k enter",
        "5 j",
    ],
)
async def test_enter_leads_from_a_row_to_its_source_and_its_suggestion(opened_trace, keys):
    async with Driver(Browser(opened_trace())) as user:
        screen = await user.press(f"{keys} enter")
        assert re.search(r"forward \(app.c:(\d+)\).*▶ +\1 step\(\1\)", screen, re.DOTALL)
        assert "repeat 2 to 8 times:\n       flow_lookup()" in screen
        assert "delete_flows" not in screen
        assert "2. bundle in forward" in await user.press("enter")


@driven
async def test_a_place_leads_on_to_its_callers_and_to_the_call_graph(opened_trace):
    async with Driver(Browser(opened_trace())) as user:
        assert "3 flow_add: its reason" in await user.press("2 j enter")
        assert "main (app.c:" in await user.press("h h")
        assert "add_flows (app.c:" in await user.press("l")
        assert "add_flows (app.c:" in await user.press("c")
        assert "top-down" in user.screen


@driven
async def test_the_timeline(opened_trace, snapshot):
    async with Driver(Browser(opened_trace()), (100, 30)) as user:
        whole = await user.press("4")
        assert "calls of a loop" in await user.press("G")
        assert await user.press("z z l") == snapshot(name="inside a loop")
        assert "calls of a loop" in await user.press("f")
        assert await user.press("0 g") == whole
        zoomed = await user.press("plus")
        assert zoomed != whole
        assert await user.press("L") != zoomed
        assert await user.press("H minus g") == whole
        assert "ecall: unfinished" in await user.press("j G")
        assert "SGX_ERROR" in await user.press("h")
        assert "ocall: SGX_SUCCESS" in await user.press("j")
        found = await user.press("k k g slash u n l enter")
        assert "─flow_unlink─" in found.replace("─ ", "─").replace(" ─", "─")
        assert await user.press("n") != found
        assert "No call matches" in await user.press("slash z z enter n")
        await user.press("escape 0")
        assert "for 300.0 µs" in await user.click("Canvas", offset=(35, 6))
        before = user.screen
        after = await user.scroll_up("Canvas", offset=(35, 6))
        assert after.split("\n")[1] != before.split("\n")[1]


@driven
async def test_the_arrows_do_what_vis_keys_do(opened_trace):
    opened, screens = opened_trace(), []
    for moves in (
        "j j k l l h G ctrl+u g ctrl+d",
        "down down up right right left end pageup home pagedown",
    ):
        async with Driver(Browser(opened)) as user:
            screens.append([await user.press(f"{view} {moves}") for view in "12345"])
    assert screens[0] == screens[1]


@driven
async def test_the_mouse_picks_rows_and_the_footers_keys(opened_trace):
    async with Driver(Browser(opened_trace())) as user:
        assert "Latency of flow_lookup" in await user.click("Tabs", offset=(15, 0))
        assert "Latency of flow_add" in await user.click("CallsView CursorTable", offset=(2, 2))
        column = user.screen.split("\n")[-1].index("Reverse")
        assert "↑count" in await user.click("Footer", offset=(column, 0))


@driven
async def test_a_terminal_may_shrink_to_nothing_and_grow_again(opened_trace):
    async with Driver(Browser(opened_trace(source=None))) as user:
        before = [await user.press(view) for view in "12345"]
        for size in ((6, 4), (80, 24)):
            await user.pilot.resize_terminal(*size)
            after = [await user.press(view) for view in "12345"]
    assert after == before


@driven
async def test_a_change_of_theme_reaches_every_view(opened_trace, monkeypatch):
    async def colours(first_keys):
        async with Driver(Browser(opened)) as user:
            await user.press(first_keys)
            return [user.colours for view in "12345" if await user.press(view)]

    opened = opened_trace()
    dark, switched = await colours("1"), await colours("2 3 4 5 1 t")
    monkeypatch.setenv("COLORFGBG", "0;15")
    assert switched == await colours("2 3 4 5 1") != dark
