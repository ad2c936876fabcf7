"""`callfold ovs` and the workload, as a user runs them."""

import contextlib
import itertools
import json
import os
import shutil
import signal
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from callfold.errors import CallfoldError
from callfold.ovs.builds import ovs_source
from callfold.ovs.builds.switch_build import build_switch
from callfold.ovs.switch import Switch


def ovs(*arguments, status=0, env=None):
    program = "from callfold.ui.main import main; main()"
    command = [sys.executable, "-c", program, "ovs", *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True, env=env, check=False)
    assert result.returncode == status, result.stderr
    assert "Traceback" not in result.stderr
    return result.stdout + result.stderr


def processes_in(directory):
    found = []
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        with contextlib.suppress(OSError):
            if os.fsencode(f"--pidfile={directory}/") in path.read_bytes():
                found.append(path.parent.name)
    return found


@pytest.fixture
def rundir(sgx_build, tmp_path):
    # Longer than a socket's address may be.
    directory = tmp_path / ("long name " * 12)
    yield directory
    Switch(directory=directory).stop()


def test_start_use_stop(rundir):
    ovs("start", "--dir", rundir, env={**os.environ, "CALLFOLD_PROBE": "passed"})
    assert stat.S_IMODE(rundir.stat().st_mode) == 0o700
    with open(f"/proc/{Switch(directory=rundir).pid}/environ") as environment:
        assert "CALLFOLD_PROBE=passed" in environment.read()

    ovs("ctl", "--dir", rundir, "ofctl", "add-flow", "br0", "in_port=1,actions=2")
    listed = ovs("ctl", "--dir", rundir, "ovs-ofctl", "--no-stats", "dump-flows", "br0")
    assert listed.split() == ["in_port=1", "actions=output:2"]
    assert "already running" in ovs("start", "--dir", rundir, status=1)
    assert len(processes_in(rundir)) == 2

    assert "Stopped" in ovs("stop", "--dir", rundir)
    assert processes_in(rundir) == []
    assert "No switch is running" in ovs("stop", "--dir", rundir)
    assert "callfold ovs start" in ovs("ctl", "--dir", rundir, "vsctl", "show", status=1)


def test_of_two_starts_at_once_one_wins(sgx_build, rundir):
    with ThreadPoolExecutor() as pool:
        starts = [pool.submit(Switch(sgx_build, rundir).start) for _ in range(2)]
    (error,) = [start.exception() for start in starts if start.exception()]
    assert "already running" in str(error)
    assert len(processes_in(rundir)) == 2


def test_start_after_a_crash(sgx_build, rundir):
    switch = Switch(sgx_build, rundir)
    switch.start()
    os.kill(switch.pid, signal.SIGKILL)
    while switch.pid is not None:
        os.sched_yield()

    switch.start()
    assert len(processes_in(rundir)) == 2
    assert switch.vsctl("list-br") == "br0\n"


def test_stop_spares_a_process_that_only_has_the_pid(sgx_build, rundir):
    with Switch(sgx_build, rundir):
        pass
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as bystander:
        (rundir / "ovs-vswitchd.pid").write_text(f"{bystander.pid}\n")
        assert "No switch is running" in ovs("stop", "--dir", rundir)
        assert bystander.poll() is None


def test_a_directory_with_other_files_is_left_alone(tmp_path):
    (tmp_path / "conf.db").write_text("precious")
    assert "not a run directory" in ovs("start", "--dir", tmp_path, status=1)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["precious"]


def test_no_source(monkeypatch, tmp_path):
    monkeypatch.setattr(ovs_source, "DEBIAN_SOURCE", tmp_path / "absent.tar.gz")
    with pytest.raises(CallfoldError, match="install Debian's openvswitch-source"):
        build_switch()


def test_not_a_source_tree(tmp_path):
    assert "not an Open vSwitch source tree" in ovs("build", "--source", tmp_path, status=1)


def test_a_tree_that_the_patches_do_not_fit(sgx_build, tmp_path):
    original = sgx_build.upstream / "src"
    for folder in ("ofproto", "vswitchd"):
        shutil.copytree(original / folder, tmp_path / folder)
    (tmp_path / "lib").mkdir()
    for name in ("configure.ac", "lib/classifier.c", "ofproto/ofproto.c"):
        (tmp_path / name).write_text("/* another version */\n")
    before = ovs_source.fingerprint(tmp_path)

    assert "does not apply" in ovs("build", "--source", tmp_path, status=1)
    assert ovs_source.fingerprint(tmp_path) == before


def test_the_switch_has_no_classifier_of_its_own(sgx_build):
    objects = list(sgx_build.source.parent.glob("*.o"))
    used = subprocess.check_output(["nm", "--undefined-only", *objects], text=True).split()
    assert "flowtable_lookup" in used
    assert [name for name in used if name.startswith(("classifier_", "cls_"))] == []


def test_workload_writes_its_phases(sgx_build, tmp_path):
    output = tmp_path / "phases.json"
    command = [sys.executable, "-m", "callfold.ovs.workload", "--sizes", "1,100"]
    subprocess.run([*command, "--phases", output, "--dir", tmp_path / "run"], check=True)

    phases = json.loads(output.read_text())
    steps = ("add", "packets", "dump", "modify", "delete")
    assert [(p["n"], p["name"]) for p in phases] == list(itertools.product((1, 100), steps))
    times = [phase[end] for phase in phases for end in ("start_ns", "end_ns")]
    assert times == sorted(times)
    assert processes_in(tmp_path / "run") == []
