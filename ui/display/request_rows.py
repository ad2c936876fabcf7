"""The table of requests, as `report`, `suggest`, `top` and the TUI show it."""

from collections.abc import Sequence

from callfold.analyzer.metrics.requests import Request
from callfold.ui.display.text import counted, percent, with_kind

# A title that ends in `>` is aligned right.
COLUMNS = ("share>", "transitions>", "requests>", "each>", "handler")


def request_rows(requests: Sequence[Request], whole: int, limit: int | None) -> list[list[str]]:
    """Returns a row for each of the first requests. Further rows make them add up to `whole`."""
    # A row that sums up a single kind would take the same room as that kind.
    shown = requests if limit is None or len(requests) <= limit + 1 else requests[:limit]
    rows = [
        [
            percent(request.transitions, whole),
            f"{request.transitions:,}",
            f"{request.count:,}",
            _each(request),
            with_kind(request.handler, "ecall" if request.is_ecall else "function"),
        ]
        for request in shown
    ]
    others = requests[len(shown) :]
    rest = {
        f"({counted(len(others), 'other kind')})": sum(r.transitions for r in others),
        "(outside these requests)": whole - sum(r.transitions for r in requests),
    }
    return rows + [[percent(n, whole), f"{n:,}", "", "", name] for name, n in rest.items() if n > 0]


def _each(request: Request) -> str:
    is_whole = request.each >= 100 or request.transitions % request.count == 0
    return f"{request.each:,.{0 if is_whole else 1}f}"
