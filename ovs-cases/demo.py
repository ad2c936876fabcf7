"""The main job, end to end: record the switch at work, fold its calls, and export the patch."""

import json
import shlex
from pathlib import Path

import click

from callfold.ovs import EDL, HINTS, build, derived
from callfold.ovs.bundle import say_yes
from callfold.processes import python_module
from callfold.store import read_trace
from callfold.ui.demo import run_the_flow, show_and_run
from callfold.ui.options import note

SIZES = "1,2,4,8,16,100"


def run_demo(out: Path) -> None:
    out.mkdir(parents=True, exist_ok=True)
    phases = out / "phases.json"
    show_and_run("ovs", "build")
    workload = [*python_module("callfold.ovs.workload"), "--sizes", SIZES, "--phases", phases]
    tree = derived.export(build.compile_port(None, build.quiet))
    run_the_flow(out, EDL, HINTS, [*workload, "--evict"], ["--source", tree])

    delete = [phase for phase in json.loads(phases.read_text()) if phase["name"] == "delete"][-1]
    origin = read_trace(out / "trace.db").origin_ns
    start, end = (f"{(delete[key] - origin) / 1e9:.6f}" for key in ("start_ns", "end_ns"))
    click.echo(f"\nAnd just the deletion of {delete['n']} flows, with the work that it postponed:")
    window = ("--from", start, "--to", end)
    show_and_run("replay", out / "trace.db", out / "plan.toml", *window, "--total")

    click.echo("\nAnd the plan as a patch, with a yes to its reorderings and its guess:")
    say_yes(out / "plan.toml")
    show_and_run("patch", out / "plan.toml", "--source", tree, "-o", out / "bundle.patch")
    note(f"next: callfold {shlex.join(['ui', str(out / 'trace.db'), '--source', str(tree)])}")
