"""Shows the call tree as a table whose branches open and close."""

import heapq
from collections.abc import Callable, Iterator, Sequence
from itertools import count
from typing import ClassVar

from textual.binding import Binding

from callfold.ui.graph.call_tree import TreeBranch
from callfold.ui.tui import styles
from callfold.ui.tui.widgets.cursor_table import CursorTable, TableCell, share_cell

_DEEPEST_INDENT = 14


def chain_lead(branch: TreeBranch) -> str:
    """Returns what stands for a chain's steps before its last one, such as "main › … › "."""
    first, *others = branch.steps
    arrow = " ‹ " if branch.is_inverted else " › "
    return "".join(name + arrow for name in [first.name, "…"][: len(others)])


class BranchTable(CursorTable):
    BINDINGS: ClassVar = [
        Binding("l,right", "open_branch", show=False),
        Binding("h,left", "close_branch", show=False),
        Binding("space", "toggle_branch", show=False),
    ]

    def __init__(self, whole: int, remark_on: Callable[[TreeBranch], str]) -> None:
        super().__init__(elastic=2)
        self._whole, self._remark_on, self._title = whole, remark_on, ""
        self._tops: Sequence[TreeBranch] = ()
        self._opened: set[TreeBranch] = set()
        self._shown: list[TreeBranch] = []

    @property
    def selected(self) -> TreeBranch | None:
        return self._shown[self.cursor_row] if self._shown else None

    def show(
        self, title: str, tops: Sequence[TreeBranch], selected: TreeBranch | None, room: int
    ) -> None:
        """Opens the way to `selected`, and then the heaviest branches that fit in `room` rows."""
        self._title, self._tops = title, tops
        self._opened = set(selected.ancestors()) if selected else set()
        shown, tiebreak = [branch for branch, _ in self._visible(tops, 0)], count()
        closed = [(-b.transitions, next(tiebreak), b) for b in shown if b not in self._opened]
        heapq.heapify(closed)
        room -= len(shown)
        while closed and len(closed[0][-1].children) <= room:
            *_, branch = heapq.heappop(closed)
            self._opened.add(branch)
            room -= len(branch.children)
            for child in branch.children:
                heapq.heappush(closed, (-child.transitions, next(tiebreak), child))
        self.scroll_to(y=0, animate=False, immediate=True)
        self.refill(selected)

    def refill(self, selected: TreeBranch | None = None) -> None:
        selected, visible = selected or self.selected, list(self._visible(self._tops, 0))
        self._shown = [branch for branch, _ in visible]
        cursor = self._shown.index(selected) if selected in self._shown else 0
        self.fill(("share", "total>", self._title), [self._cells(*row) for row in visible], cursor)
        self.post_message(self.Moved())

    def action_open_branch(self) -> None:
        if (branch := self.selected) and branch.children:
            is_open = branch in self._opened
            self._opened.add(branch)
            self.refill(branch.children[0] if is_open else branch)

    def action_close_branch(self) -> None:
        if (branch := self.selected) and branch.children and branch in self._opened:
            self.action_toggle_branch()
        elif branch and branch not in self._tops:
            self.refill(branch.parent)

    def action_toggle_branch(self) -> None:
        if branch := self.selected:
            self._opened ^= {branch}
            self.refill()

    def _visible(
        self, branches: Sequence[TreeBranch], depth: int
    ) -> Iterator[tuple[TreeBranch, int]]:
        for branch in branches:
            yield branch, depth
            if branch in self._opened:
                yield from self._visible(branch.children, depth + 1)

    def _cells(self, branch: TreeBranch, depth: int) -> list[TableCell]:
        arrow = " " if not branch.children else "▾" if branch in self._opened else "▸"
        # Deep levels are indented by less, so that their names stay in view.
        indent = " " * (depth + min(depth, _DEEPEST_INDENT // 2))
        last = branch.steps[-1]
        lead = f"{indent}{arrow} {chain_lead(branch)}"
        return [
            share_cell(branch.transitions, self._whole),
            TableCell(f"{branch.transitions:,}"),
            TableCell(last.name, styles.KINDS[last.kind], lead, self._remark_on(branch)),
        ]
