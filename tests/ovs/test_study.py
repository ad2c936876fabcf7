"""The study and the check, as a user runs them. Only counts are asserted, never times."""

import json
import os
import re
from itertools import product

import pytest

from callfold.errors import CallfoldError
from callfold.ovs.builds import switch_build
from callfold.ovs.builds.bundle_patch import generate_patch
from callfold.ovs.builds.switch_variants import VARIANTS, compile_variant, is_hot
from callfold.ovs.study import suite
from callfold.ovs.study.trials import CASES, PACKET_PATH
from helpers.support import callfold

pytestmark = pytest.mark.slow

SIZES = (2, 16, 250)  # Above 256, the switch itself collects its flows twice.


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study") / "out"
    sizes = ",".join(map(str, SIZES))
    # On a busy machine the queue's deadline would add a transition now and then.
    environment = {**os.environ, "HOTCALL_DEADLINE_US": "0"}
    done = callfold("ovs", "bench", "--quick", "--sizes", sizes, "-o", folder, env=environment)
    (folder.parent / "printed").write_text(done.stdout)
    return folder


@pytest.fixture(scope="module")
def results(out):
    listed = json.loads((out / "study.json").read_text())["results"]
    return {(each["case"], each["n"], each["variant"]): each for each in listed}


@pytest.fixture
def transitions(results):
    return lambda case, variant: [results[case, n, variant]["transitions"] for n in SIZES]


def test_every_variant_is_measured_on_every_request(results):
    assert list(results) == list(product(CASES, SIZES, VARIANTS))
    for (_, _, variant), result in results.items():
        assert min(result["own_cycles"], result["drained_ns"], result["cpu_ns"]) > 0
        assert (result["fallback_rate"] is not None) == is_hot(variant)
        assert (result["transitions"] == 0) == (variant == "baseline")


def test_the_tables_and_the_plot_name_the_backend(out):
    backend = json.loads((out / "study.json").read_text())["backend"]
    assert re.search(r"\d+ injected cycles|Intel SGX SDK", backend)
    printed = (out.parent / "printed").read_text()
    assert printed == (out / "study.md").read_text()
    assert backend in printed
    assert backend in (out / "study.svg").read_text()


@pytest.mark.parametrize("variant", ["slow", "switchless"])
def test_the_probe_counts_the_documented_ecalls(transitions, variant):
    assert transitions("add", variant) == [6 * n for n in SIZES]
    assert transitions("delete", variant) == [3 + 8 * n for n in SIZES]
    assert transitions("modify", variant) == [5 + 11 * n for n in SIZES]
    assert transitions("evict", variant) == [1018 + 8 * n for n in SIZES]
    assert transitions("dump", variant) == [1 + 4 * n for n in SIZES]


@pytest.mark.parametrize("variant", [name for name in VARIANTS if name != "baseline"])
@pytest.mark.parametrize("case", PACKET_PATH)
def test_a_packet_or_a_cached_flow_is_looked_up_in_five_tables(results, variant, case):
    for n in SIZES:
        result = results[case, n, variant]
        assert result["own_transitions"] == result["transitions"] == 5 * n


@pytest.mark.parametrize("variant", ["refactor", "refactor-hot"])
def test_refactor_takes_one_ecall_for_a_request_and_two_later(transitions, variant):
    assert transitions("add", variant) == list(SIZES)
    for case in ("delete", "modify", "evict"):
        assert transitions(case, variant) == [3] * len(SIZES)


@pytest.mark.parametrize("variant", ["bundle", "bundle-hot"])
@pytest.mark.parametrize("case", ["delete", "modify", "dump", "evict"])
def test_bundles_transitions_do_not_grow_with_n(transitions, variant, case):
    assert transitions(case, variant) == [transitions(case, variant)[0]] * len(SIZES)
    assert transitions(case, variant)[0] <= 6


@pytest.mark.parametrize("variant", ["bundle", "bundle-hot"])
def test_bundle_adds_a_flow_in_one_transition_and_the_last_insertion_follows(transitions, variant):
    assert transitions("add", variant) == [n + 1 for n in SIZES]


@pytest.mark.parametrize("variant", ["bundle", "bundle-hot"])
def test_an_eviction_does_not_count_the_other_tables_again(transitions, variant):
    assert transitions("evict", variant) == [4] * len(SIZES)


@pytest.mark.parametrize("channel", ["", "-hot"])
def test_floor_makes_the_trips_of_bundles_own_function_and_no_others(results, channel):
    for case, n in product(CASES, SIZES):
        floor, bundle = (results[case, n, f"{name}{channel}"] for name in ("floor", "bundle"))
        assert floor["transitions"] == floor["own_transitions"] == bundle["own_transitions"] > 0


def test_a_search_does_not_fetch_what_only_a_dump_wants():
    tree = compile_variant("bundle", None, switch_build.quiet).tree
    rules = (tree / "ofproto/flowtable_rules.h").read_text()
    (graph,) = re.findall(r"(?ms)^HOTCALL_AFTER\(ft_collect_loose\).*?^}", rules)
    assert "ft_rule_is_visible" in graph
    assert "ft_rule_get_match" not in graph


def test_no_prefetch_asks_what_the_graph_of_the_rcu_threads_loop_asks():
    tree = compile_variant("bundle", None, switch_build.quiet).tree
    rules = (tree / "ofproto/flowtable_rules.h").read_text()
    assert "HOTCALL_AFTER(ft_rule_make_invisible)" not in rules


def test_the_generated_patch_has_a_loop_and_a_branch_and_builds_without_warnings():
    diff = generate_patch(
        switch_build.compile_port(None, switch_build.quiet), None, switch_build.quiet
    ).read_text()
    assert re.search(r"^\+ +HOTCALL_FOR_EACH", diff, re.MULTILINE)
    assert re.search(r"^\+ +HOTCALL_IF", diff, re.MULTILINE)
    log = (compile_variant("bundle", None, switch_build.quiet).objects / "build.log").read_text()
    assert re.search(r"-Wall .*/ofproto\.c$", log, re.MULTILINE)
    assert "warning:" not in log


def test_a_size_out_of_range_is_refused():
    assert "--sizes" in callfold("ovs", "bench", "--sizes", "1,0", status=2).stderr


def test_the_suite_is_run_without_its_probe_of_the_hosts_interfaces(sgx_build):
    assert "veth0" in (sgx_build.upstream / "build/tests/atlocal").read_text()
    assert "veth0" not in suite.local_settings(sgx_build.upstream, isolated=False)
    assert "ofproto - eviction upon table overflow (OpenFlow 1.0)" in (
        suite.list_tests(sgx_build.upstream).values()
    )


def test_a_probe_that_cannot_be_removed_needs_a_namespace(tmp_path):
    atlocal = tmp_path / "build/tests/atlocal"
    atlocal.parent.mkdir(parents=True)
    atlocal.write_text("ip link add name other type dummy\n")
    assert suite.local_settings(tmp_path, isolated=True) == atlocal.read_text()
    with pytest.raises(CallfoldError, match="no network namespace"):
        suite.local_settings(tmp_path, isolated=False)
