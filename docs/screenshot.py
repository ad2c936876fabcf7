"""`screenshot.py TRACE SVG`: draws the browser's suggestions, for the README."""

import asyncio
import re
import sys
import tempfile
from pathlib import Path

from callfold.ui.tui.browser import Browser
from callfold.ui.tui.session import Session


async def screenshot(session: Session) -> str:
    browser = Browser(session)
    async with browser.run_test(size=(160, 36)) as pilot:
        for _ in ("the analysis", "the planner"):
            await browser.workers.wait_for_complete()
            await pilot.pause()
        await pilot.press("5")
        await pilot.pause()
        svg = browser.export_screenshot(title="callfold ui trace.db")
    # An image in a README may load no font.
    svg = re.sub(r"@font-face \{.*?\}", "", svg, flags=re.DOTALL)
    svg = svg.replace("Fira Code", "Menlo, DejaVu Sans Mono, Consolas")
    svg = svg.replace("<svg ", '<svg xml:space="preserve" ', 1)
    return re.sub(r"\n\s+", "\n", svg)


if __name__ == "__main__":
    trace, output = map(Path, sys.argv[1:])
    with tempfile.TemporaryDirectory(prefix="callfold-") as scratch:
        output.write_text(asyncio.run(screenshot(Session(trace, Path(scratch)))), encoding="utf-8")
