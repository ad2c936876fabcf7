"""Draws the call tree as a flame graph that hangs from its root. A box's width is its share."""

from collections.abc import Iterator
from typing import ClassVar, NamedTuple
from zlib import crc32

from rich.cells import cell_len
from rich.text import Text
from textual import events
from textual.binding import Binding
from textual.message import Message

from callfold.ui.display.text import percent
from callfold.ui.graph.call_tree import TreeBranch
from callfold.ui.tui import styles
from callfold.ui.tui.widgets.branch_table import chain_lead
from callfold.ui.tui.widgets.line_widgets import Lines

# A function's colour only tells it from its neighbours, as in other flame graphs.
_WARM = ("#f0a05a", "#e8b860", "#ee8866", "#f2c879", "#e69a72")
_CALLS = {"ecall": "#7fc4e8", "ocall": "#d9a0e0"}
_UNMATCHED = "#a0a0a0"


class _Box(NamedTuple):
    branch: TreeBranch
    left: int
    right: int


class Flame(Lines, can_focus=True):
    BINDINGS: ClassVar = [
        Binding("left,h", "step(-1)", show=False),
        Binding("right,l", "step(1)", show=False),
        Binding("up,k", "climb", show=False),
        Binding("down,j", "descend", show=False),
        Binding("plus,equals_sign,z", "zoom_in", "Zoom", key_display="+-"),
        Binding("minus", "zoom_out", show=False),
        Binding("0", "whole", show=False),
    ]
    DEFAULT_CSS = "Flame { padding: 0 1; }"

    class Moved(Message):
        """The selection has changed."""

    def __init__(self, root: TreeBranch) -> None:
        super().__init__()
        self._root = self._zoomed = self.selected = root
        self._words = ""

    def show(self, root: TreeBranch, selected: TreeBranch, words: str) -> None:
        """Shows a tree. If there are `words`, only the boxes that match them have a colour."""
        self._root = self._zoomed = root
        self._words = words
        self._select(selected)

    def draw(self) -> Iterator[Text]:
        branch = self.selected
        share = percent(branch.transitions, self._root.transitions)
        title = styles.text(f"{share} {branch.transitions:,}  ", "bold")
        yield title + styles.text(
            chain_lead(branch) + branch.steps[-1].name if branch.steps else ""
        )
        for row in self._rows_in_view():
            line = Text()
            for box in row:
                line.append(" " * (box.left - line.cell_len))
                line.append_text(self._drawn(box))
            yield line

    def action_step(self, direction: int) -> None:
        for row in self._rows():
            branches = [box.branch for box in row]
            if self.selected in branches:
                at = branches.index(self.selected) + direction
                self._select(branches[min(max(at, 0), len(branches) - 1)])
                return

    def action_climb(self) -> None:
        if (parent := self.selected.parent) and parent.steps:
            self._select(parent)

    def action_descend(self) -> None:
        if self.selected.children:
            self._select(self.selected.children[0])

    def action_zoom_in(self) -> None:
        self._zoomed = self.selected
        self.redraw()

    def action_zoom_out(self) -> None:
        self._zoomed = self._zoomed.parent or self._root
        self.redraw()

    def action_whole(self) -> None:
        self._zoomed = self._root
        self.redraw()

    def on_click(self, event: events.Click) -> None:
        at, rows = event.get_content_offset(self), self._rows_in_view()
        for box in rows[at.y - 1] if at and 0 < at.y <= len(rows) else ():
            if at and box.left <= at.x < box.right:
                self._select(box.branch)
                if event.chain > 1:
                    self.action_zoom_in()

    def _select(self, branch: TreeBranch) -> None:
        self.selected = branch
        if self.size.width and not any(box.branch is branch for row in self._rows() for box in row):
            self._zoomed = branch  # Its box would be narrower than a column.
        self.redraw()
        self.post_message(self.Moved())

    def _rows_in_view(self) -> list[list[_Box]]:
        height, rows = max(self.size.height - 1, 1), self._rows()
        first = max(min(self.selected.depth + 2, len(rows)) - height, 0)
        return rows[first : first + height]

    def _rows(self) -> list[list[_Box]]:
        """Lays out the boxes of each depth. The zoomed one and those above it fill the width."""
        width, zoomed = self.size.width, self._zoomed
        rows = [[_Box(b, 0, width)] for b in [zoomed, *zoomed.ancestors()][::-1] if b.steps]
        scale = width / max(zoomed.transitions, 1)
        level = [(zoomed, 0)]  # Each branch comes with the transitions to its left.
        while level:
            row, below = [], []
            for parent, start in level:
                before = start
                for child in parent.children:
                    left, right = round(before * scale), round((before + child.transitions) * scale)
                    if right > left:
                        row.append(_Box(child, left, right))
                        below.append((child, before))
                    before += child.transitions
            if row:
                rows.append(row)
            level = below
        return rows

    def _drawn(self, box: _Box) -> Text:
        branch, width = box.branch, box.right - box.left
        first, last = branch.steps[0], branch.steps[-1]
        colour = (
            _CALLS.get(last.kind) or _WARM[crc32(last.name.encode(errors="replace")) % len(_WARM)]
        )
        if self._words and not any(self._words in step.name.lower() for step in branch.steps):
            colour = _UNMATCHED
        short = first.name if last.kind == "function" else last.name
        share = percent(branch.transitions, self._root.transitions)
        whole = chain_lead(branch) + last.name
        labels = (f"{whole} {share}", f"{short} {share}")
        words = next((label for label in labels if cell_len(label) < width), short)
        is_selected = branch is self.selected
        edge = "▶" if is_selected else "▏"
        drawn = styles.clipped(edge + words if width > 3 else edge, width)
        drawn.pad_right(width - drawn.cell_len)
        drawn.stylize("bold #ffffff on #004578" if is_selected else f"#000000 on {colour}")
        return drawn
