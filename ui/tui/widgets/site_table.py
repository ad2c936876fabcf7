"""The rows of the flat list of call sites."""

from collections.abc import Iterable

from callfold.store import Frame
from callfold.ui.tui import styles
from callfold.ui.tui.data.findings import Findings, RowPlace
from callfold.ui.tui.widgets.cursor_table import TableCell, share_cell

TITLES = ("transitions>", "share")  # These follow the list's own title.


def rows(sites: Iterable[RowPlace], findings: Findings) -> list[list[TableCell]]:
    return [
        [
            TableCell(
                site.name,
                styles.KINDS[findings.call_of(site.routes[0]).kind],
                lead=_caller(site.frame),
            ),
            TableCell(f"{site.transitions:,}"),
            share_cell(site.transitions, findings.summary.transitions),
        ]
        for site in sites
    ]


def _caller(frame: Frame) -> str:
    line = f":{frame.line}" if frame.line else ""
    return f"{frame.function}{line} › " if frame.function else ""
