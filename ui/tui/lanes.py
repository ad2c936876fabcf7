"""Draws a stretch of time, with a lane for each thread."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby

import numpy as np
from rich.text import Text

from callfold.store.arrays import Ints
from callfold.ui.text import duration
from callfold.ui.tui import look
from callfold.ui.tui.summary import Summary, Track
from callfold.ui.tui.tracks import Block, Tracks

_TICK, _LABELLED = 20, 4  # columns


@dataclass
class Lanes:
    summary: Summary
    tracks: Tracks
    start_ns: int = 0
    span_ns: int = 1
    folded: bool = True

    def lines(self) -> Iterator[tuple[str, int]]:
        """What each line shows, with its track's number."""
        for index, track in enumerate(self.summary.tracks):
            if not index or track.thread != self.summary.tracks[index - 1].thread:
                yield from (("name", index), ("rate", index))
            yield "blocks", index

    def draw(self, what: str, track: Track, width: int, selected: Block) -> Text:
        edges = self.start_ns + np.arange(width + 1) * self.span_ns // width
        rows = self.tracks.rows_at(track, edges)
        if what == "name":
            shown = f"  {rows[-1] - rows[0]:,} of {track.end - track.first:,} calls in view"
            return look.text(track.thread, "bold") + Text(shown, "dim")
        if what == "rate":
            counts = np.diff(rows)
            if counts.max() <= 1:  # the blocks say it all
                return Text()
            eighths = np.ceil(8 * counts / counts.max()).astype(int).tolist()
            return Text("".join(map(look.column_of, eighths)), "dim")
        cells = (
            self._block(block, len(list(columns)), track, block == selected)
            for block, columns in groupby(self._blocks(track, edges, rows, selected))
        )
        runs = groupby(cells, key=lambda cell: cell[1])
        return Text.assemble(*(("".join(words for words, _ in run), style) for style, run in runs))

    def label(self, block: Block) -> str:
        name = self.summary.names[int(self.tracks.function[block.first])]
        if block.pattern is None:
            return name
        where = self.summary.patterns[block.pattern].function or name
        return f"↻ {where}, {block.end - block.first:,} calls"

    def ruler(self, width: int) -> Text:
        step = self.span_ns * _TICK / width
        digits = min(max(10 - int(math.log10(max(step, 1))), 0), 9)
        times = (self.start_ns + n * step for n in range(math.ceil(width / _TICK)))
        ticks = "".join(f"╷{time / 1e9:.{digits}f} s".ljust(_TICK) for time in times)
        scale = f" {duration(self.span_ns)} across"
        return Text(
            ticks[: max(width - len(scale), 0) // _TICK * _TICK].ljust(width - len(scale)), "dim"
        ) + Text(scale)

    def _blocks(
        self, track: Track, edges: Ints, rows: Ints, selected: Block
    ) -> Iterator[Block | None]:
        """For each column: the last block that reaches into it, or the selected one."""
        is_here = track.first <= selected.first < track.end
        block = None
        for left, right, row in zip(
            edges[:-1].tolist(), edges[1:].tolist(), (rows[1:] - 1).tolist(), strict=True
        ):
            if row >= track.first and not (block and row < block.end):
                block = self.tracks.block(row, folded=self.folded)
            if is_here and selected.start_ns < right and selected.end_ns >= left:
                yield selected
            else:
                yield block if block and block.end_ns >= left else None

    def _block(
        self, block: Block | None, width: int, track: Track, is_selected: bool
    ) -> tuple[str, str]:
        """Its characters and their style."""
        if not block:
            return " " * width, ""
        is_loop = block.pattern is not None
        colour = look.LOOP if is_loop else look.KINDS["ocall" if track.depth % 2 else "ecall"]
        if width >= _LABELLED:
            cell = look.clipped("▏" * (not is_loop) + self.label(block), width)
            style = "bold reverse underline" if is_selected else f"{colour} reverse"
            return cell.plain + " " * (width - cell.cell_len), style
        if is_selected:
            return "◆" * width, "bold reverse"
        return ("↻" * width if is_loop else "█" * (width - 1) + "▌"), colour
