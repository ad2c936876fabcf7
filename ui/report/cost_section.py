"""The head of `report` and of `suggest`: what transitions cost, and which requests make them."""

from collections.abc import Sequence

from callfold.analyzer import Costs
from callfold.analyzer.metrics.requests import Request
from callfold.analyzer.metrics.totals import Totals
from callfold.store import Trace
from callfold.ui.display.output import say, table
from callfold.ui.display.request_rows import COLUMNS, request_rows
from callfold.ui.display.text import counted, duration, percent


def show_cost(trace: Trace, totals: Totals, costs: Costs) -> None:
    least, most = totals.crossings
    threads = counted(totals.threads, "thread")
    lost = "" if trace.imported_from else f", {trace.lost:,} lost"
    say(f"{counted(totals.transitions, 'transition')} on {threads}{lost}", style="bold")
    if totals.transitions:
        say(f"Predicted cost: {cost_and_share(totals)}", style="bold")
        say(f"Priced by {costs.source}")
    say(f"Backend: {trace.backend}")
    if least != most:
        say(f"Crossings: {least:,} to {most:,}, as a switchless call may fall back unseen")
    if trace.is_folded:
        say("Folded already: this is what is left. Make a new plan from the plain program's trace.")
    if trace.partial:
        say(f"Partial: {'; '.join(trace.partial)}")
    if str(trace.selection):
        say(f"Selected: the calls {trace.selection}")


def cost_and_share(totals: Totals) -> str:
    run = f"a run of {duration(totals.predicted_run_ns)}"
    if totals.busy_cores > 1:
        run += f" on {totals.busy_cores} cores"
    share = percent(totals.transitions_ns, totals.predicted_run_ns * totals.busy_cores)
    copies = f", and {duration(totals.copies_ns)} in copies" if totals.copies_ns > 0 else ""
    return f"{duration(totals.transitions_ns)}, {share} of {run}{copies}"


def show_requests(requests: Sequence[Request], transitions: int, limit: int | None) -> None:
    if requests:
        say()
        table(COLUMNS, request_rows(requests, transitions, limit))
