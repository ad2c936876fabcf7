"""The packet path: a folded switch learns the same flows, and gives each packet the same fate."""

import pytest

from callfold.ovs.builds.switch_variants import build_counting
from callfold.ovs.control.packets import DummyPorts
from callfold.ovs.pipeline import FULL_SIZE, Pipeline
from callfold.ovs.switch import Switch

pytestmark = pytest.mark.slow

ROUNDS = 2


def run_on(switch):
    return Pipeline(switch, DummyPorts(switch)).run(ROUNDS)


@pytest.fixture(scope="module")
def expected(baseline_build):
    with Switch(baseline_build) as switch:
        return run_on(switch)


def test_the_load_learns_forgets_filters_and_routes(expected):
    learned = [sum("table=10," in flow and "dl_dst" in flow for flow in f) for f in expected.flows]
    # One packet of each batch meets a filter before the table that learns.
    assert learned == [FULL_SIZE - 4] * ROUNDS + [0]
    frames = [frame for batch in expected.fates for sent in batch.values() for frame in sent]
    to_learned_hosts = [frame for frame in frames if frame[4] != 0xFF]
    assert len(to_learned_hosts) == 3 * ROUNDS
    assert {frame[22] for frame in frames} == {
        63,
        64,
    }  # A route lowers the TTL until it is changed.
    assert not any(frame[36:38] == (22).to_bytes(2, "big") for frame in frames)


@pytest.mark.parametrize("name", ["slow", "bundle"])
def test_same_flows_and_fates_on_the_default_route(expected, name):
    with Switch(build_counting(name)) as switch:
        before = int(switch.appctl("crossings/show").split()[0])
        assert run_on(switch) == expected
        assert int(switch.appctl("crossings/show").split()[0]) > before


@pytest.mark.parametrize("variant", ["bundle", "bundle-hot"], indirect=True)
def test_same_flows_and_fates_on_either_channel(expected, variant):
    assert run_on(variant) == expected
