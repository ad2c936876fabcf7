"""A busy switch, with and without a plan that was made from another workload.

As a program, it takes a folder and prints each step's transitions, for `make bench`.
"""

import json
import sys
from pathlib import Path
from types import SimpleNamespace

from callfold.ovs import EDL, HINTS
from callfold.store import read_trace
from callfold.store.trace.call_table import SERVICE
from helpers.support import CALLFOLD, ROOT, callfold


def make_plan(folder):
    trace, plan = folder / "trace.db", folder / "plan.toml"
    options = ["--edl", EDL, "--hints", HINTS, "--payloads", "--lossless"]
    workload = [sys.executable, "-m", "callfold.ovs.workload", "--sizes", "4,16"]
    callfold("record", "-o", trace, *options, "--", *workload)
    callfold("suggest", trace, "-o", plan)
    return SimpleNamespace(trace=trace, plan=plan)


def plain_and_folded(plan, folder):
    return _busy(folder / "plain.db"), _busy(folder / "folded.db", *CALLFOLD, "run", plan, "--")


def _busy(path, *prefix):
    script = [sys.executable, ROOT / "tests/ovs/busy_switch.py"]
    done = callfold("record", "-o", path, "--lossless", "--", *prefix, *script)
    told, trace = json.loads(done.stdout), read_trace(path)
    own, lookups = dict.fromkeys(told["windows"], 0), dict.fromkeys(told["windows"], 0)
    for call, route in zip(trace.calls, trace.table.switchless, strict=True):
        is_lookup = any(frame.function == "ft_table_lookup" for frame in call.stack.frames)
        for step, (start, end) in told["windows"].items():
            if start <= trace.origin_ns + call.start < end and route != SERVICE:
                (lookups if is_lookup else own)[step] += call.function.kind == "ecall"
    return SimpleNamespace(results=told["results"], own=own, lookups=lookups, notes=done.stderr)


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    plain, folded = plain_and_folded(make_plan(folder).plan, folder)
    if folded.results != plain.results:
        sys.exit("the folded switch has other flows, or sends packets elsewhere")
    for name, run in (("plain", plain), ("folded", folded)):
        for step, own in run.own.items():
            print(f"{name}_{step} {own + run.lookups[step]}")
