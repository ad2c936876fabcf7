"""The switch, with only what is proven: nothing is vouched for."""

import os
import pickle
import sys

from callfold.ovs import EDL, HINTS
from callfold.ovs.builds import derived, switch_build
from callfold.store import read_trace
from helpers.support import callfold

# It checks every step's flows and packets.
WORKLOAD = """
import pickle, sys
from callfold.ovs.switch import Switch
from callfold.ovs.workload import run
with open(sys.argv[1], "rb") as built, Switch(pickle.load(built)) as switch:
    run(switch, map(int, sys.argv[2:]), evict=True)
"""


def test_the_default_patch_leaves_a_fifth_of_the_transitions(sgx_build, tmp_path):
    def record(name, switch, *options):
        trace, built = tmp_path / f"{name}.db", tmp_path / f"{name}.pickle"
        built.write_bytes(pickle.dumps(switch))
        workload = [sys.executable, "-c", WORKLOAD, built, 1, 2, 4, 8, 16, 100]
        ordinary = {**os.environ, "HOTCALL_ROUTE": "ordinary"}
        callfold("record", "--lossless", "-o", trace, *options, "--", *workload, env=ordinary)
        return trace

    port = switch_build.compile_port(None, switch_build.quiet)
    tree, plan, diff = derived.export(port), tmp_path / "plan.toml", tmp_path / "default.patch"
    before = record("plain", sgx_build, "--edl", EDL, "--hints", HINTS, "--payloads")
    callfold("suggest", before, "--source", tree, "-o", plan)
    callfold("patch", plan, "--source", tree, "-o", diff)
    patched = derived.changed_tree(port, "default", diff)
    after = record(
        "patched",
        switch_build.link(derived.compile_tree(port, "default", patched, switch_build.quiet), []),
    )
    assert len(read_trace(before).calls) >= 5 * len(read_trace(after).calls)
