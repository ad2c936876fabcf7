"""Lists the calls and the folded loops around the timeline's selection."""

from rich.text import Text

from callfold.ui.text import duration, plain
from callfold.ui.tui import look
from callfold.ui.tui.canvas import Canvas
from callfold.ui.tui.lanes import Lanes
from callfold.ui.tui.lines import Lines
from callfold.ui.tui.tracks import Block


class Neighbours(Lines):
    DEFAULT_CLASSES = "titled"
    BORDER_TITLE = "In this lane"

    def __init__(self, lanes: Lanes, canvas: Canvas) -> None:
        super().__init__()
        self._lanes, self._canvas = lanes, canvas

    def draw(self) -> list[Text]:
        lanes, selected, room = self._lanes, self._canvas.selected, self.size.height
        track, blocks = lanes.summary.tracks[self._canvas.track], [selected]
        for _ in range(room):
            if len(blocks) < room and blocks[-1].end < track.end:
                blocks.append(lanes.tracks.block(blocks[-1].end, folded=lanes.folded))
            if len(blocks) < room and blocks[0].first > track.first:
                blocks.insert(0, lanes.tracks.block(blocks[0].first - 1, folded=lanes.folded))
        return [self._line(block, block == selected) for block in blocks]

    def _line(self, block: Block, is_selected: bool) -> Text:
        took = f"{duration(block.end_ns - block.start_ns):>9} "
        colour = look.CODE if block.pattern is None else look.LOOP
        name = (plain(self._lanes.label(block)), "bold reverse" if is_selected else colour)
        line = Text.assemble("▶" if is_selected else " ", (took, "dim"), name)
        line.truncate(self.size.width, overflow="ellipsis")
        return line
