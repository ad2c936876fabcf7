"""The demo, and then the rest of docs/patching-a-switch.md in the demo's folder.

The demo runs the guide's first commands word for word, so the slow ones run only once.
"""

import json
import os
import re
import subprocess
import sysconfig
import tempfile
from types import SimpleNamespace

import pytest

from callfold.ovs.commands.switch_demo import LOAD
from callfold.paths import cache_dir
from callfold.store import read_trace
from helpers.support import ROOT, callfold

pytestmark = pytest.mark.slow

GUIDE = (ROOT / "docs/patching-a-switch.md").read_text()
BLOCKS = re.findall(r"(?ms)^```sh\n(.*?)^```$", GUIDE)
SHORTER = {
    "check --tree switch": "check --tree switch -k 'ofproto - del flows based on table id'",
    "compare --tree switch": "compare --tree switch --runs 2 --json",
    "--seconds 30": "--quick --sizes 2 --json",
}


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    settings = tmp_path_factory.mktemp("git") / "config"
    settings.write_text("[user]\nname = test\nemail = test@example.invalid\n")
    with tempfile.TemporaryDirectory() as runtime:
        variables = {k: v for k, v in os.environ.items() if not k.startswith("GIT_")} | {
            "PATH": f"{sysconfig.get_path('scripts')}:{os.environ['PATH']}",
            "GIT_CONFIG_GLOBAL": str(settings),
            "XDG_RUNTIME_DIR": runtime,
            "CALLFOLD_NO_SEARCH": "0",
        }
        yield variables
        callfold("ovs", "stop", env=variables)


def shell(script, folder, environment):
    done = subprocess.run(
        ["bash", "-e", "-o", "pipefail", "-c", script],
        cwd=folder,
        env=environment,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, f"{script}\n{done.stdout}{done.stderr}"
    return done


@pytest.fixture(scope="module")
def demo(sgx_build, environment, tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    (folder / "out").mkdir()
    (folder / "out/load.sh").write_text("my own\n")
    said = shell("callfold ovs demo -o out 2>&1", folder, environment).stdout
    return SimpleNamespace(out=folder / "out", said=said)


@pytest.fixture(scope="module")
def guide(demo, environment):
    """What each block of the guide printed, by a word that is in it."""
    ran = re.findall(r"(?m)^\$ (.*)", demo.said)
    results = {}
    for block in BLOCKS:
        script = "\n".join(line for line in block.splitlines() if line not in ran)
        for shown, used in SHORTER.items():
            script = script.replace(shown, used)
        results[block] = shell(script, demo.out, environment)
    return lambda word: next(done for block, done in results.items() if word in block)


def test_the_demo_tells_its_story_in_under_100_lines(demo):
    # The first run of `make demo` adds about ten lines, on installing and building.
    assert len(demo.said.splitlines()) < 90
    story = ("handle_flow_mod", " suggestion  ", "What will remain", "Commits\n  1. ", "Backend: ")
    assert [words for words in story if words not in demo.said] == []
    assert str(cache_dir()) not in demo.said
    assert " -c " not in demo.said


def test_the_demo_keeps_what_was_in_its_folder(demo):
    assert (demo.out / "load-1.sh").read_text() == "my own\n"


def test_the_patch_that_needs_no_approval_leaves_a_fifth_of_the_transitions(demo):
    (row,) = re.findall(r"(?m)^transitions .*", demo.said)
    assert float(re.fullmatch(r".* −([\d.]+)%", row)[1]) >= 80
    assert "The workload's output: the same (3 lines)." in demo.said
    assert "The final flows: the same (489 flows)." in demo.said


def test_suggest_has_no_doubt_about_our_hints_and_names_nothing_in_the_cache(demo):
    said = (demo.out / "suggest.txt").read_text()
    assert "wrote plan.toml" in said
    assert "may be wrong" not in said
    assert "not found; name its folder" not in said
    assert str(cache_dir()) not in said + (demo.out / "patch.txt").read_text()


def test_the_guide_has_the_demos_workload():
    assert f"<<'END'\n{LOAD.read_text()}END\n" in GUIDE


def test_the_guide_ends_with_a_patched_switch_that_does_the_same(demo, guide):
    assert "Applying: " in guide("git -C switch am").stdout
    assert re.search(r"passes (\d+) of \1 tests", guide("ovs check").stdout)
    compared = json.loads(guide("ovs compare").stdout)
    assert (compared["output"]["verdict"], compared["flows"]["verdict"]) == ("same", "same")
    assert 5 * max(compared["patched"]["transitions"]) < min(compared["plain"]["transitions"])

    before, after = (read_trace(demo.out / name).calls for name in ("trace.db", "after.db"))
    assert 5 * len(after) < len(before)
    # The trace has the switch's start and end too, which take a few thousand transitions.
    assert 0.8 * len(before) < min(compared["plain"]["transitions"]) < len(before)


def test_the_benchmark_has_the_patched_switch_on_both_channels(guide):
    printed = guide("ovs bench").stdout
    results = json.loads(printed[printed.index('{\n  "backend"') :])["results"]
    deletions = {r["variant"]: r["transitions"] for r in results if r["case"] == "delete"}
    assert list(deletions) == ["slow", "patched", "patched-hot"]
    assert deletions["patched"] == deletions["patched-hot"] < deletions["slow"]
