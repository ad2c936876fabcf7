"""Lists the calls and the folded loops around the timeline's selection."""

from rich.text import Text

from callfold.ui.display.text import duration, plain
from callfold.ui.tui import styles
from callfold.ui.tui.data.tracks import TrackBlock
from callfold.ui.tui.widgets.lanes import Lanes
from callfold.ui.tui.widgets.line_widgets import Lines
from callfold.ui.tui.widgets.timeline_canvas import Canvas


class Neighbours(Lines):
    DEFAULT_CLASSES = "titled"
    BORDER_TITLE = "In this lane"

    def __init__(self, lanes: Lanes, canvas: Canvas) -> None:
        super().__init__()
        self._lanes, self._canvas = lanes, canvas

    def draw(self) -> list[Text]:
        lanes, selected, height = self._lanes, self._canvas.selected, self.size.height
        track, blocks = lanes.summary.tracks[self._canvas.track], [selected]
        for _ in range(height):
            if len(blocks) < height and blocks[-1].end < track.end:
                blocks.append(lanes.tracks.block(blocks[-1].end, folded=lanes.folded))
            if len(blocks) < height and blocks[0].first > track.first:
                blocks.insert(0, lanes.tracks.block(blocks[0].first - 1, folded=lanes.folded))
        return [self._line(block, block == selected) for block in blocks]

    def _line(self, block: TrackBlock, is_selected: bool) -> Text:
        took = f"{duration(block.end_ns - block.start_ns):>9} "
        colour = styles.CODE if block.pattern is None else styles.LOOP
        name = (plain(self._lanes.label(block)), "bold reverse" if is_selected else colour)
        line = Text.assemble("▶" if is_selected else " ", (took, "dim"), name)
        line.truncate(self.size.width, overflow="ellipsis")
        return line
