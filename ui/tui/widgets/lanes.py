"""Draws the visible time span of the timeline, with a lane for each thread."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np
from rich.text import Text

from callfold.arrays import Ints
from callfold.ui.display.text import duration
from callfold.ui.tui import styles
from callfold.ui.tui.data.summary import PatternRow, Summary, Track
from callfold.ui.tui.data.tracks import TrackBlock, Tracks

_TICK = 20  # the columns between two ticks of the ruler
_LABELLED = 4  # A block of at least this many columns shows its name.


@dataclass
class Lanes:
    """Holds which time span is in view and whether loops are folded, and draws the lines for it."""

    summary: Summary
    tracks: Tracks
    patterns: Sequence[PatternRow] = ()
    start_ns: int = 0
    span_ns: int = 1
    folded: bool = True

    def lines(self) -> Iterator[tuple[str, int]]:
        """Yields (kind, index of the track) for each line of the timeline.

        A thread has a "name" line, a "rate" line, and then a "blocks" line for each of its tracks.
        """
        for index, track in enumerate(self.summary.tracks):
            if not index or track.thread != self.summary.tracks[index - 1].thread:
                yield from (("name", index), ("rate", index))
            yield "blocks", index

    def draw(self, line_kind: str, track: Track, width: int, selected: TrackBlock) -> Text:
        edges = self.start_ns + np.arange(width + 1) * self.span_ns // width
        rows = self.tracks.rows_at(track, edges)
        if line_kind == "name":
            shown = f"  {rows[-1] - rows[0]:,} of {track.end - track.first:,} calls in view"
            return styles.text(track.thread, "bold") + Text(shown, "dim")
        if line_kind == "rate":
            counts = np.diff(rows)
            if counts.max() <= 1:  # No column has several calls, so the blocks show every call.
                return Text()
            eighths = np.ceil(8 * counts / counts.max()).astype(int).tolist()
            return Text("".join(map(styles.column_of, eighths)), "dim")
        cells = (
            self._draw_block(block, len(list(columns)), track, block == selected)
            for block, columns in groupby(self._blocks(track, edges, rows, selected))
        )
        runs = groupby(cells, key=lambda cell: cell[1])
        return Text.assemble(*(("".join(words for words, _ in run), style) for style, run in runs))

    def label(self, block: TrackBlock) -> str:
        name = self.summary.names[int(self.tracks.function[block.first])]
        if block.pattern is None:
            return name
        where = self.patterns[block.pattern].place.function or name
        return f"↻ {where}, {block.end - block.first:,} calls"

    def ruler(self, width: int) -> Text:
        step = self.span_ns * _TICK / width
        digits = min(max(10 - int(math.log10(max(step, 1))), 0), 9)
        times = (self.start_ns + n * step for n in range(math.ceil(width / _TICK)))
        ticks = "".join(f"╷{time / 1e9:.{digits}f} s".ljust(_TICK) for time in times)
        scale = f" {duration(self.span_ns)} across"
        space = width - len(scale)
        whole_ticks = ticks[: max(space, 0) // _TICK * _TICK]
        return Text(whole_ticks.ljust(space), "dim") + Text(scale)

    def _blocks(
        self, track: Track, edges: Ints, rows: Ints, selected: TrackBlock
    ) -> Iterator[TrackBlock | None]:
        """Yields the block to draw in each column, or None for an empty column.

        Of several blocks in a column, the selected block wins, and otherwise the last one.
        """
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

    def _draw_block(
        self, block: TrackBlock | None, width: int, track: Track, is_selected: bool
    ) -> tuple[str, str]:
        """Returns the characters and the style that draw a block `width` columns wide."""
        if not block:
            return " " * width, ""
        is_loop = block.pattern is not None
        kind = "ocall" if track.depth % 2 else "ecall"  # The two kinds alternate as calls nest.
        colour = styles.LOOP if is_loop else styles.KINDS[kind]
        if width >= _LABELLED:
            left_edge = "" if is_loop else "▏"
            cell = styles.clipped(left_edge + self.label(block), width)
            style = "bold reverse underline" if is_selected else f"{colour} reverse"
            return cell.plain + " " * (width - cell.cell_len), style
        if is_selected:
            return "◆" * width, "bold reverse"
        return ("↻" * width if is_loop else "█" * (width - 1) + "▌"), colour
