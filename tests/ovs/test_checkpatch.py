"""The switch's patch, as Open vSwitch's maintainers would check it."""

import re
import subprocess
import sys

import pytest

from callfold.ovs.builds import switch_build
from callfold.ovs.builds.bundle_patch import generate_patch

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def commits():
    port = switch_build.compile_port(None, switch_build.quiet)
    series = generate_patch(port, None, switch_build.quiet).read_text()
    return re.split(r"(?m)^(?=From 0{40} )", series)[1:]


def complaints(commit, sgx_build, folder):
    (folder / "one.patch").write_text(commit)
    script = sgx_build.upstream / "src/utilities/checkpatch.py"
    command = [sys.executable, script, "one.patch"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    assert "Lines checked" in done.stdout, done.stderr
    return re.findall(r"(?m)^(?:ERROR|WARNING): .*", done.stdout)


def test_checkpatch_misses_only_the_sign_off(commits, sgx_build, tmp_path):
    for commit in commits:
        assert complaints(commit, sgx_build, tmp_path) == [
            "ERROR: Author callfold <callfold@localhost> needs to sign off."
        ]


def test_there_are_a_few_commits_and_none_removes_a_line(commits):
    assert 3 <= len(commits) <= 10
    assert not re.findall(r"(?m)^-(?!--).*", "".join(commits))


def test_a_graph_that_adds_no_saving_says_whose_it_takes_over(commits):
    items = re.findall(r"\* Suggestion [^*]*", " ".join("".join(commits).split()))
    assert len(items) > 10
    assert all("takes over" in item for item in items if re.search(r"saves (up to )?\d ", item))


def test_no_graph_claims_more_than_the_calls_that_it_makes(commits):
    """The workload evicts 31 flows, with two calls for each, in a function of thousands."""
    (message,) = (" ".join(each.split()) for each in commits if "makes ft_eviction_choose" in each)
    assert 0 < int(re.search(r"saves (?:up to )?([\d,]+)", message)[1].replace(",", "")) < 2 * 31


def test_a_replaced_prefetch_counts_for_one_graph(commits):
    messages = " ".join("".join(commits).split())
    lists = re.findall(r"It replaces suggestions? ([^.]*?), and takes over", messages)
    replaced = re.findall(r"\d+", " ".join(lists))
    assert len(replaced) == len(set(replaced)) > 0
