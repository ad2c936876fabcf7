"""`callfold ovs demo`, which records the switch, folds its calls and exports the patch."""

import json
import shlex
from pathlib import Path

import click

from callfold.ovs import EDL, HINTS
from callfold.ovs.builds import derived, switch_build
from callfold.ovs.builds.bundle_patch import VOUCHES
from callfold.processes import python_module
from callfold.store import read_trace
from callfold.ui.commands.demo import run_the_flow, show_and_run
from callfold.ui.options.common import note

SIZES = "1,2,4,8,16,100"


def run_demo(out: Path) -> None:
    out.mkdir(parents=True, exist_ok=True)
    phases = out / "phases.json"
    show_and_run("ovs", "build")
    workload = [*python_module("callfold.ovs.workload"), "--sizes", SIZES, "--phases", phases]
    tree = derived.export(switch_build.compile_port(None, switch_build.quiet))
    run_the_flow(out, EDL, HINTS, [*workload, "--evict"], ["--source", tree])

    delete = [phase for phase in json.loads(phases.read_text()) if phase["name"] == "delete"][-1]
    origin = read_trace(out / "trace.db").origin_ns
    start, end = (f"{(delete[key] - origin) / 1e9:.6f}" for key in ("start_ns", "end_ns"))
    click.echo(f"\nAnd just the deletion of {delete['n']} flows, with the work that it postponed:")
    window = ("--from", start, "--to", end)
    show_and_run("replay", out / "trace.db", out / "plan.toml", *window, "--total")

    click.echo("\nAnd the plan as a patch, vouching for each assumption that it needs:")
    show_and_run("patch", out / "plan.toml", "--source", tree, *VOUCHES, "-o", out / "bundle.patch")
    note(f"next: callfold {shlex.join(['ui', str(out / 'trace.db'), '--source', str(tree)])}")
