"""The browser's view of working sets and exits."""

from callfold.ui.tui.browser import Browser
from callfold.ui.tui.data.open_trace import OpenTrace
from helpers.memory_trace import MIB, WITH_MEMORY
from helpers.tui_driver import Driver, driven


@driven
async def test_the_memory_view(opened_trace, snapshot):
    async with Driver(Browser(opened_trace(WITH_MEMORY)), (80, 40)) as user:
        assert await user.press("6") == snapshot
        found = await user.press("slash l o o k enter")
        assert ("flow_lookup" in found, "flow_add" in found) == (True, False)
        assert "Call sites" in await user.press("right_square_bracket")


@driven
async def test_a_trace_without_them_has_no_such_view(opened_trace):
    async with Driver(Browser(opened_trace())) as user:
        shown = await user.press("6")
        assert ("Call sites" in shown, "6 Memory" in shown) == (True, False)


@driven
async def test_the_analysis_uses_the_given_epc(opened_trace):
    def with_a_larger_epc(*arguments):
        return OpenTrace(*arguments, epc_bytes=260 * MIB)

    summary, _ = await opened_trace(WITH_MEMORY, with_a_larger_epc).analyse(lambda *_: None)
    assert "50% of an EPC of 260.0 MiB" in summary.memory.working_set_notes[0]
