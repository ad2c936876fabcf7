"""Draws the manual's pictures: `report` and `ui` on the switch's pipeline load, and the demo's end.

Usage: `PYTHONPATH=bench screenshot.py FOLDER [TRACE]`. Without a trace, it records one.
"""

import asyncio
import io
import os
import re
import subprocess
import sys
import tempfile
from collections import Counter
from dataclasses import replace
from pathlib import Path

from rich.console import Console
from rich.text import Text

from callfold.processes import python_module
from callfold.ui.tui.browser import Browser
from callfold.ui.tui.data.open_trace import OpenTrace
from callfold.ui.tui.data.summary import Summary
from callfold.ui.tui.data.tracks import Tracks
from of_tui import record_pipeline

_COLUMNS = 112
# Each picture is taken after its keys, which go on from those of the picture before.
_PICTURES = {
    "tui-overview": "1",
    "tui": "3",
    "tui-flame": "f",
    "tui-source": "1 tab tab tab enter",
    "tui-suggestions": "escape 5 j j r y",
}


class _WithoutCommand(OpenTrace):
    """Leaves out the traced command line, which has this machine's paths."""

    def cached(self) -> tuple[Summary, Tracks] | None:
        found = super().cached()
        return found and (replace(found[0], command=[]), found[1])


async def draw(open_trace: OpenTrace, folder: Path) -> None:
    browser = Browser(open_trace)
    async with browser.run_test(size=(80, 24)) as pilot:
        for name, keys in _PICTURES.items():
            for key in ["", *keys.split()]:
                await pilot.press(*key.split())
                await pilot.pause(0.2)
                while any(not worker.is_finished for worker in browser.workers):
                    await pilot.pause(0.2)
            svg = browser.export_screenshot(title="callfold ui trace.db", simplify=True)
            (folder / f"{name}.svg").write_text(_small(svg), encoding="utf-8")


def draw_printed(trace: Path, scratch: Path, folder: Path) -> None:
    (scratch / "trace.db").symlink_to(trace.absolute())
    _draw_text(
        _printed("report trace.db", scratch), "callfold report trace.db", folder / "report.svg"
    )
    story = _printed("ovs demo", scratch)
    _draw_text(story[story.index("$ callfold patch") :], "callfold patch", folder / "patch.svg")


def _printed(arguments: str, folder: Path) -> str:
    command = [*python_module("callfold.ui"), *arguments.split()]
    coloured = os.environ | {"FORCE_COLOR": "1", "TERM": "xterm-256color"}
    return subprocess.check_output(command, cwd=folder, env=coloured, text=True)


def _draw_text(printed: str, title: str, path: Path) -> None:
    console = Console(record=True, width=_COLUMNS, file=io.StringIO(), color_system="256")
    text = Text.from_ansi(printed.rstrip())
    text.highlight_regex(r"(?m)^\$ .*", "bold green")
    console.print(text)
    path.write_text(_small(console.export_svg(title=title)), encoding="utf-8")


def _small(svg: str) -> str:
    """Drops what Rich repeats for every line and cell: clipping, backgrounds and blank text."""
    # An image in a README is not allowed to load fonts, so this one names fonts that are common.
    svg = re.sub(r"@font-face \{.*?\}", "", svg, flags=re.DOTALL)
    svg = svg.replace("Fira Code", "Menlo, DejaVu Sans Mono, Consolas")
    svg = svg.replace("<svg ", '<svg xml:space="preserve" ', 1)
    svg = re.sub(r'<defs>.*</defs>| clip-path="[^"]*"|<!--.*?-->', "", svg, flags=re.DOTALL)
    svg = re.sub(r"<text [^>]*>(&#160;|\s)*</text>", "", svg)
    svg = re.sub(r"terminal-\d+-", "", svg).replace("&#160;", "\N{NO-BREAK SPACE}")
    [(background, _)] = Counter(re.findall(r'<rect fill="(#\w+)"', svg)).most_common(1)
    svg = re.sub(rf'<rect fill="{background}" x=[^>]*>', "", svg)
    svg = re.sub(r'<rect fill="#\w+" stroke', f'<rect fill="{background}" stroke', svg, count=1)
    return re.sub(r"\n\s+", "\n", svg)


if __name__ == "__main__":
    output, *given = map(Path, sys.argv[1:])
    with tempfile.TemporaryDirectory(prefix="callfold-") as scratch:
        trace = given[0] if given else record_pipeline(Path(scratch))
        asyncio.run(draw(_WithoutCommand(trace, Path(scratch), may_search=False), output))
        draw_printed(trace, Path(scratch), output)
