"""The rows of the table of requests, for the overview and for `top`."""

from collections.abc import Sequence

from callfold.analyzer.metrics.requests import Request
from callfold.ui.display.request_rows import request_rows
from callfold.ui.tui.widgets.cursor_table import TableCell, share_cell

TITLES = ("count>", "each>", "transitions>", "share")  # These follow the panel's own title.


def rows(requests: Sequence[Request], whole: int) -> list[list[TableCell]]:
    """Returns a row for each request, and then one for the transitions outside them, if any."""
    amounts = [request.transitions for request in requests]
    amounts.append(whole - sum(amounts))
    return [
        [*map(TableCell, (handler, count, each, transitions)), share_cell(amount, whole)]
        for (_, transitions, count, each, handler), amount in zip(
            request_rows(requests, whole, None), amounts, strict=False
        )
    ]
