"""Each code block of the manual runs in bash, in a small project that has the files it names."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from callfold import examples
from callfold.examples.traffic import write_capture
from helpers.manual_pages import PAGES, blocks
from helpers.sgx_perf_database import write_database
from helpers.support import ROOT, callfold

pytestmark = pytest.mark.slow

# test_text.py still holds these against callfold's options and the Makefile.
NOT_RUN = {
    r" -p \d": "the pid is made up; docs/running-switch.md attaches to a real one",
    r"callfold (ui|top) ": "it needs a terminal; tests/ui/tui/test_terminal.py gives it one",
    r"callfold ovs (bench|check|demo)|callfold\.ovs": "it takes minutes; tests/ovs runs less of it",
    r"load\.(sh|db)|fold\.patch -- |ovs source": "tests/ovs/test_guide.py runs the like",
    r"callfold calibrate": "it takes ten seconds; tests/toolchain/test_calibrate.py runs it",
    r"\bmake\b|\.venv/": "it is for a clone, or for a project's own Makefile",
    r"\b(pip|pipx|venv|apt|apt-get|sudo)\b": "it installs; .ci/check_install.py does so",
    r"go tool pprof": "it needs Go, and may serve; tests/ui/test_fleet_exports.py runs it",
    r"/opt/intel/": "it needs Intel's SDK in that place",
}
STAND_INS = {"--from 2.5": "--from 0", "--thread handler": "--thread app"}
# Its blocks build on one another, so tests/ovs/test_guide.py runs them in order.
RUN_ELSEWHERE = ROOT / "docs/patching-a-switch.md"


def runs(command):
    return not command.is_synopsis and not any(re.search(each, command.text) for each in NOT_RUN)


BLOCKS = [
    kept
    for page in PAGES
    if page != RUN_ELSEWHERE
    for block in blocks(page)
    if (kept := list(filter(runs, block)))
]


def write_sources(project):
    """The flows example, laid out as Intel's samples are."""
    places = {
        "flows.edl": "Enclave/Enclave.edl",
        "enclave.c": "Enclave/Enclave.c",
        "flows.h": "Enclave/flows.h",
        "app.c": "App/App.c",
        "flows.hints.toml": "hints.toml",
    }
    for folder in ("Enclave", "App", "Include"):
        (project / folder).mkdir(parents=True)
    for name, place in places.items():
        text = (examples.ROOT / "flows" / name).read_text()
        text = re.sub(r"flows(_[tu]\.h)", r"Enclave\1", text)
        text = text.replace("argc != 2", "argc != 1").replace("argv[1]", '"out/enclave.signed.so"')
        (project / place).write_text(text.replace("n <= 128", "n <= 32"))
    for name in ("Enclave.edl", "flows.h"):
        (project / name).symlink_to(f"Enclave/{name}")


@pytest.fixture(scope="module")
def pristine(tmp_path_factory):
    """A copy of the project. Traces hold paths, so each block has it in the same place."""
    project = tmp_path_factory.mktemp("manual") / "project"
    write_sources(project)
    edl = "--edl Enclave/Enclave.edl"
    for command in (
        f"build {edl} --enclave Enclave/Enclave.c --app App/App.c -o out",
        f"record {edl} --hints hints.toml --payloads -- out/app",
        "suggest trace.db -o plan.toml",
    ):
        callfold(*command.split(), cwd=project, env=os.environ | {"CALLFOLD_NO_SEARCH": "0"})
    (project / "app").symlink_to("out/app")
    for name in ("before.db", "after.db"):
        shutil.copy(project / "trace.db", project / name)
    write_capture(project / "my.pcap")
    write_database(project / "out-1234.db")
    return project.rename(project.with_name("pristine"))


@pytest.fixture
def shell(pristine, tmp_path):
    """Runs a script in the project, with a git identity and a switch's run folder of its own."""
    project = shutil.copytree(pristine, pristine.with_name("project"), symlinks=True)
    program = tmp_path / "callfold"
    program.write_text(f'#!/bin/sh\nexec {shlex.quote(sys.executable)} -m callfold.ui "$@"\n')
    program.chmod(0o755)
    (tmp_path / "gitconfig").write_text("[user]\nname = test\nemail = test@example.invalid\n")
    with tempfile.TemporaryDirectory() as short:  # a socket's path has 108 bytes
        environment = {k: v for k, v in os.environ.items() if not k.startswith("GIT_")} | {
            "PATH": f"{tmp_path}:{os.environ['PATH']}",
            "GIT_CONFIG_GLOBAL": str(tmp_path / "gitconfig"),
            "XDG_RUNTIME_DIR": short,
            "CALLFOLD_NO_SEARCH": "0",
        }
        yield lambda script: subprocess.run(
            ["bash", "-e", "-o", "pipefail", "-c", script],
            cwd=project,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            check=False,
        )
        if any(Path(short).glob("*/*.pid")):
            callfold("ovs", "stop", env=environment)
    shutil.rmtree(project)


def script_of(block):
    if any(command.text.startswith("git ") for command in block):
        yield "git init -q && git add Enclave App && git commit -qm Start"
    for command in block:
        text = command.text
        for shown, used in STAND_INS.items():
            text = text.replace(shown, used)
        # The lines of a block are often alternatives, which write the same trace.
        if text.startswith(("callfold record", "callfold import")):
            output = re.search(r" -o (\S+)", text.partition(" -- ")[0])
            yield f"rm -f {output[1] if output else 'trace.db'}"
        yield f"echo {shlex.quote(f'>>> {command}')}"
        yield re.sub(r"(?<=[ =])(?=examples/|ovs-cases/)", f"{shlex.quote(str(ROOT))}/", text)


@pytest.mark.parametrize("block", BLOCKS, ids=lambda block: f"{block[0].page}:{block[0].line}")
def test_a_block_runs(block, shell):
    done = shell("\n".join(script_of(block)))
    if done.returncode or "Traceback" in done.stdout:
        shown = done.stdout if not done.returncode else done.stdout.rpartition(">>> ")[2]
        advice = "Correct the page, or add to the project, STAND_INS or NOT_RUN in"
        pytest.fail(f"{shown}\nExit status {done.returncode}. {advice} {__file__}", pytrace=False)


def test_the_whole_flow_is_among_them():
    used = {word for block in BLOCKS for command in block for word in command.text.split()[1:2]}
    assert used >= {"build", "record", "report", "suggest", "replay", "run", "patch", "ovs"}
