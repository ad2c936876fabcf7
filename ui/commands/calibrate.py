"""`callfold calibrate` measures what calls cost on this machine, for the cost model."""

from dataclasses import asdict

import click

from callfold.toolchain import run_calibration, save_calibration, select_backend
from callfold.ui.display.output import say, table
from callfold.ui.options.common import json_option, note, print_json

_TITLES = {
    "ecall": "ECall",
    "ecall_in_per_kb": "  per KB, in",
    "ecall_out_per_kb": "  per KB, out",
    "ecall_in_out_per_kb": "  per KB, in and out",
    "ocall": "OCall",
    "ocall_in_per_kb": "  per KB, in",
    "ocall_out_per_kb": "  per KB, out",
    "ocall_in_out_per_kb": "  per KB, in and out",
    "hot_call": "hot call",
    "graph_call": "call in a graph",
    "cache_hit": "cache hit",
    "engine_call": "under `callfold run`, added to any ECall",
    "engine_miss": "  and to a cache's miss",
    "engine_graph": "  and to one that is a graph",
    "engine_queued": "  a deferred call",
    "engine_fetched": "  a prefetched answer",
    "engine_hit": "  a cache's hit",
    "engine_kept_per_kb": "  per KB of output that a graph keeps",
    "engine_fresh_per_kb": "  and per KB of new memory for that",
}


@click.command(epilog="Example: SGX_MODE=HW callfold calibrate")
@json_option
def calibrate(as_json: bool) -> None:
    """Measure what calls cost on this machine.

    Builds a small enclave on the selected backend, times it, and keeps the result for the cost
    model. Run it while the machine is idle.
    """
    backend = select_backend()
    calibration = run_calibration(backend)
    if as_json:
        print_json(asdict(calibration))
    else:
        say(f"{calibration.backend}; {calibration.processor}", style="bold")
        rows = (
            [title, _shown(calibration.warm[name]), _shown(calibration.cold[name])]
            for name, title in _TITLES.items()
        )
        table(["median, in ns", "warm cache>", "cold cache>"], rows)
        if calibration.warm["hot_call"] is None:
            say("Hot calls need a second free core.")
        else:
            say("A hot call with a cold cache finds the worker asleep, and pays for waking it.")
        if not backend.on_hardware:
            say("These are the costs of a simulation, and say nothing about SGX hardware.")
    path = save_calibration(calibration, backend)
    note(f"kept in {path}; next: callfold report TRACE --profile calibrated")


def _shown(nanoseconds: float | None) -> str:
    return "-" if nanoseconds is None else f"{nanoseconds:,.0f}"
