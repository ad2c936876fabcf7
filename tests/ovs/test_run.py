"""The unmodified switch under `callfold run`, with a plan that was made from another workload."""

import json
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from callfold.ovs import EDL, HINTS
from callfold.store import read_trace
from callfold.store.table import SERVICE
from support import CALLFOLD, callfold, callfold_json


@pytest.fixture(scope="module")
def planned(sgx_build, tmp_path_factory):
    folder = tmp_path_factory.mktemp("planned")
    trace, plan = folder / "trace.db", folder / "plan.toml"
    options = ["--edl", EDL, "--hints", HINTS, "--payloads", "--lossless"]
    workload = [sys.executable, "-m", "callfold.ovs.workload", "--sizes", "4,16"]
    callfold("record", "-o", trace, *options, "--", *workload)
    callfold("suggest", trace, "-o", plan)
    return SimpleNamespace(trace=trace, plan=plan)


def busy(path, *prefix):
    script = [sys.executable, Path(__file__).with_name("busy_switch.py")]
    done = callfold("record", "-o", path, "--lossless", "--", *prefix, *script)
    told, trace = json.loads(done.stdout), read_trace(path)
    own, lookups = dict.fromkeys(told["windows"], 0), dict.fromkeys(told["windows"], 0)
    for call, route in zip(trace.calls, trace.table.switchless, strict=True):
        is_lookup = any(frame.function == "ft_table_lookup" for frame in call.stack.frames)
        for step, (start, end) in told["windows"].items():
            if start <= trace.origin_ns + call.start < end and route != SERVICE:
                (lookups if is_lookup else own)[step] += call.function.kind == "ecall"
    return SimpleNamespace(results=told["results"], own=own, lookups=lookups, notes=done.stderr)


def test_five_times_fewer_transitions_with_the_same_flows_and_packet_fates(planned, tmp_path):
    """Lookups are counted apart: their number depends on how often the revalidators get to run."""
    plain = busy(tmp_path / "plain.db")
    folded = busy(tmp_path / "folded.db", *CALLFOLD, "run", planned.plan, "--")
    assert folded.results == plain.results
    assert [len(step["flows"]) for step in plain.results.values()] == [103, 103, 3]
    assert "failed" not in folded.notes
    for step, transitions in folded.own.items():
        assert plain.lookups[step] > 0
        assert plain.own[step] >= 5 * transitions > 0, step


def test_a_replay_saves_exactly_what_was_predicted(planned):
    result = callfold_json("replay", planned.trace, planned.plan, "--rounds", 1, "--total")
    assert [variant["name"] for variant in result["variants"][1:]] == [
        "bundled",
        "preloaded",
        "plan",
    ]
    for variant in result["variants"][1:]:
        for each in (variant, *variant["suggestions"]):
            assert each["transitions_saved"] == each["predicted_transitions_saved"], each
