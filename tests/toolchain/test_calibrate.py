import json
import os
from dataclasses import asdict

import pytest

from callfold.analyzer import PUBLISHED, Costs
from callfold.toolchain import Calibration, load_calibration, save_calibration, select_backend
from helpers.support import callfold

ON_SDK = bool(os.environ.get("SGX_SDK"))
TIMES = {"ecall": 900.0, "graph_call": 20.0, "cache_hit": None}
KEPT = Calibration("a backend", 0, "a processor", "2020-01-01", 1, TIMES, TIMES)


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("CALLFOLD_CACHE", str(tmp_path))
    monkeypatch.setenv("CALLFOLD_SIM_CYCLES", "500")


def test_costs_are_measured_named_and_kept():
    assert load_calibration() is None
    output = callfold("calibrate").stdout
    kept = load_calibration()
    assert kept.backend in output
    assert "say nothing about SGX hardware" in output
    assert kept.injected_cycles == (0 if ON_SDK else 500)
    assert kept.warm.keys() == kept.cold.keys() >= {"hot_call", "engine_queued"}
    assert all(times[name] for times in (kept.warm, kept.cold) for name in ("ecall", "ocall"))


def test_the_cost_model_takes_a_calibration():
    save_calibration(KEPT, select_backend())
    kept = load_calibration()
    costs = Costs.calibrated(kept.backend, kept.warm)
    assert (costs.transition_ns, costs.graph_call_ns, costs.cache_lookup_ns) == (900, 20, 0)
    assert "a backend" in costs.source
    assert costs.engine == PUBLISHED.engine, "this file is from before the engine was timed"
    timed = {"engine_call": 1.0, "engine_graph": None, "engine_queued": 3.0, "engine_hit": 5.0}
    costs = Costs.calibrated(kept.backend, kept.warm | timed)
    assert (costs.engine, costs.cache_lookup_ns) == ((1, 0, 3, *PUBLISHED.engine[3:]), 5)


def test_another_injected_cost_needs_its_own_calibration(monkeypatch):
    save_calibration(KEPT, select_backend())
    monkeypatch.setenv("CALLFOLD_SIM_CYCLES", "0")
    assert load_calibration() == (KEPT if ON_SDK else None)


@pytest.mark.parametrize(
    "changes",
    [{"format": 99}, {"warm": {}}, {"warm": {**TIMES, "ecall": "slow"}}, {"more": 1}, None],
)
def test_a_damaged_calibration_is_ignored(changes):
    path = save_calibration(KEPT, select_backend())
    path.write_text(json.dumps({**asdict(KEPT), **changes}) if changes else "{")
    assert load_calibration() is None
