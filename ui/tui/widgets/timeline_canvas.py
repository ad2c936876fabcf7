"""The widget that shows the timeline's lanes, and handles selecting, zooming and panning."""

from typing import ClassVar

from rich.text import Text
from textual import events
from textual.binding import Binding
from textual.geometry import Size
from textual.message import Message

from callfold.ui.tui.data.summary import Track
from callfold.ui.tui.data.tracks import TrackBlock
from callfold.ui.tui.widgets.lanes import Lanes
from callfold.ui.tui.widgets.line_widgets import Lines

_LEAST_SPAN_NS = 500
_CALLS_UNFOLDED = 6  # Opening a loop zooms in to this many of its calls.


class Canvas(Lines, can_focus=True):
    BINDINGS: ClassVar = [
        Binding("left,h", "step(-1)", show=False),
        Binding("right,l", "step(1)", show=False),
        Binding("up,k", "change_track(-1)", show=False),
        Binding("down,j", "change_track(1)", show=False),
        Binding("home,g", "jump(False)", show=False),
        Binding("end,G", "jump(True)", show=False),
        Binding("plus,equals_sign", "zoom(0.4)", "Zoom", key_display="+-"),
        Binding("minus", "zoom(2.5)", show=False),
        Binding("H,shift+left", "pan(-0.5)", "Pan", key_display="HL"),
        Binding("L,shift+right", "pan(0.5)", show=False),
        Binding("z", "open", "Zoom to it"),
        Binding("0", "whole", "All"),
        Binding("f", "fold", "Fold"),
    ]
    DEFAULT_CSS = "Canvas { padding: 0 1 1 1; }"

    class Moved(Message):
        """The selection has changed."""

    def __init__(self, lanes: Lanes) -> None:
        super().__init__()
        self._lanes, self._tracks, self._summary = lanes, lanes.tracks, lanes.summary
        self._all_lines = list(lanes.lines())
        self._whole_ns = self._summary.end_ns - self._summary.start_ns + 1
        self.row = 0  # the selected call's row in `Tracks`

    @property
    def selected(self) -> TrackBlock:
        return self._tracks.block(self.row, folded=self._lanes.folded)

    @property
    def track(self) -> int:
        """The index of the track that holds the selected call."""
        return next(n for n, track in enumerate(self._summary.tracks) if self.row < track.end)

    def on_mount(self) -> None:
        self.action_whole()
        self._select(0)

    def get_content_height(self, container: Size, viewport: Size, width: int) -> int:
        return len(self._all_lines) + 1

    def _visible_lines(self) -> list[tuple[str, int]]:
        """Returns the lines that fit below the ruler, centred on the selected track."""
        height = max(self.size.height - 1, 1)
        centred = self._all_lines.index(("blocks", self.track)) - height // 2
        first = max(min(centred, len(self._all_lines) - height), 0)
        return self._all_lines[first : first + height]

    def draw(self) -> list[Text]:
        width, selected = max(self.size.width, 1), self.selected
        lines = (
            self._lanes.draw(line_kind, self._summary.tracks[track], width, selected)
            for line_kind, track in self._visible_lines()
        )
        return [self._lanes.ruler(width), *lines]

    def reveal(self, row: int) -> None:
        """Selects the call in `row`. If a folded loop hides that call, all loops are unfolded."""
        if self._tracks.block(row, folded=True).pattern is not None:
            self._lanes.folded = False
        self._select(row)

    def action_step(self, direction: int) -> None:
        block, track = self.selected, self._summary.tracks[self.track]
        row = block.end if direction > 0 else block.first - 1
        self._select(min(max(row, track.first), track.end - 1))

    def action_change_track(self, direction: int) -> None:
        if 0 <= (index := self.track + direction) < len(self._summary.tracks):
            self._select_at(self._summary.tracks[index], int(self._tracks.start[self.row]))

    def action_jump(self, to_end: bool) -> None:
        track = self._summary.tracks[self.track]
        self._select(track.end - 1 if to_end else track.first)

    def action_zoom(self, factor: float, around: int | None = None) -> None:
        """Scales the visible span around the time `around`, or else centres the selection."""
        lanes = self._lanes
        span = max(lanes.span_ns * factor, _LEAST_SPAN_NS)
        if around is None:
            self._look_at(int(self._tracks.start[self.row]) - span / 2, span)
        else:
            self._look_at(around - span * (around - lanes.start_ns) / lanes.span_ns, span)

    def action_pan(self, share: float) -> None:
        lanes = self._lanes
        self._look_at(lanes.start_ns + share * lanes.span_ns, lanes.span_ns)
        track, middle = self._summary.tracks[self.track], lanes.start_ns + lanes.span_ns // 2
        row = self._tracks.nearest(track, middle)
        if self._is_in_view(self._tracks.block(row, folded=lanes.folded)):
            self._select(row)

    def action_whole(self) -> None:
        self._lanes.folded = True
        self._look_at(self._summary.start_ns, self._whole_ns)
        self.post_message(self.Moved())

    def action_fold(self) -> None:
        self._lanes.folded = not self._lanes.folded
        self._select(self.row)

    def action_open(self) -> None:
        """Zooms to the selection. A selected loop that already fills the view is unfolded."""
        block = self.selected
        span = max(block.end_ns - block.start_ns, 1)
        if block.pattern is not None and self._lanes.span_ns < max(2 * span, 2 * _LEAST_SPAN_NS):
            self.reveal(block.first)
            last = min(block.first + _CALLS_UNFOLDED, block.end) - 1
            span = self._tracks.block(last, folded=False).end_ns - block.start_ns
        margin = span * (2 if block.pattern is None else 0.1)
        self._look_at(block.start_ns - margin, span + 2 * margin)

    def on_click(self, event: events.Click) -> None:
        at, lines = event.get_content_offset(self), self._visible_lines()
        if at and 0 < at.y <= len(lines):
            _, track = lines[at.y - 1]  # Line 0 is the ruler.
            self._select_at(self._summary.tracks[track], self._time_at(event))
            if event.chain > 1:
                self.action_open()

    def on_mouse_scroll_up(self, event: events.MouseScrollUp) -> None:
        self.action_zoom(0.7, self._time_at(event))

    def on_mouse_scroll_down(self, event: events.MouseScrollDown) -> None:
        self.action_zoom(1 / 0.7, self._time_at(event))

    def _time_at(self, event: events.MouseEvent) -> int:
        share = (event.get_content_offset_capture(self).x + 0.5) / max(self.size.width, 1)
        return self._lanes.start_ns + round(share * self._lanes.span_ns)

    def _select_at(self, track: Track, time: int) -> None:
        self._select(self._tracks.nearest(track, time))

    def _select(self, row: int) -> None:
        self.row, span = row, self._lanes.span_ns
        if not self._is_in_view(self.selected):
            self._look_at(self.selected.start_ns - span / 4, span)
        self.redraw()
        self.post_message(self.Moved())

    def _is_in_view(self, block: TrackBlock) -> bool:
        start = self._lanes.start_ns
        return block.end_ns >= start and block.start_ns < start + self._lanes.span_ns

    def _look_at(self, start: float, span: float) -> None:
        """Shows `span` nanoseconds from `start`, both clamped to the trace's extent."""
        first = self._summary.start_ns
        self._lanes.span_ns = span = min(max(round(span), _LEAST_SPAN_NS), self._whole_ns)
        self._lanes.start_ns = min(max(round(start), first), first + self._whole_ns - span)
        self.redraw()
