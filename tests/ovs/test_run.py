"""The unmodified switch under `callfold run`, with a plan that was made from another workload."""

import pytest

from helpers.folded_switch import make_plan, plain_and_folded
from helpers.support import callfold_json

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def planned(sgx_build, tmp_path_factory):
    return make_plan(tmp_path_factory.mktemp("planned"))


def test_five_times_fewer_transitions_with_the_same_flows_and_packet_fates(planned, tmp_path):
    """Lookups are counted apart: their number depends on how often the revalidators get to run."""
    plain, folded = plain_and_folded(planned.plan, tmp_path)
    assert folded.results == plain.results
    assert [len(step["flows"]) for step in plain.results.values()] == [103, 103, 3]
    assert "failed" not in folded.notes
    for step, transitions in folded.own.items():
        assert plain.lookups[step] > 0
        assert plain.own[step] >= 5 * transitions > 0, step


def test_a_replay_saves_exactly_what_was_predicted(planned):
    result = callfold_json("replay", planned.trace, planned.plan, "--rounds", 1, "--total")
    _, *predicted, patch = result["variants"]
    assert [variant["name"] for variant in predicted] == ["bundled", "preloaded", "plan"]
    assert (patch["name"], patch["same_results"]) == ("patch", True)
    assert patch["transitions"] <= predicted[-1]["transitions"]
    for variant in predicted:
        for each in (variant, *variant["suggestions"]):
            assert each["transitions_saved"] == each["predicted_transitions_saved"], each
