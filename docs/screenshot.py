"""Usage: `screenshot.py TRACE SVG`. Draws the browser's view of suggestions, for the README."""

import asyncio
import re
import sys
import tempfile
from pathlib import Path

from callfold.ui.tui.browser import Browser
from callfold.ui.tui.data.open_trace import OpenTrace


async def screenshot(open_trace: OpenTrace) -> str:
    browser = Browser(open_trace)
    async with browser.run_test(size=(160, 36)) as pilot:
        for _ in range(2):  # The first job is the analysis, and its end starts the planner.
            await browser.workers.wait_for_complete()
            await pilot.pause()
        await pilot.press("5")
        await pilot.pause()
        svg = browser.export_screenshot(title="callfold ui trace.db")
    # An image in a README is not allowed to load fonts, so this one names fonts that are common.
    svg = re.sub(r"@font-face \{.*?\}", "", svg, flags=re.DOTALL)
    svg = svg.replace("Fira Code", "Menlo, DejaVu Sans Mono, Consolas")
    svg = svg.replace("<svg ", '<svg xml:space="preserve" ', 1)
    return re.sub(r"\n\s+", "\n", svg)


if __name__ == "__main__":
    trace, output = map(Path, sys.argv[1:])
    with tempfile.TemporaryDirectory(prefix="callfold-") as scratch:
        output.write_text(
            asyncio.run(screenshot(OpenTrace(trace, Path(scratch)))), encoding="utf-8"
        )
