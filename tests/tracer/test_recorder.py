"""The recorder's limits, its mishaps, and its messages."""

import os
import resource
import signal
import subprocess
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from callfold import tracer
from callfold.store import read_trace
from helpers.support import CALLFOLD, callfold, callfold_json, facts, has_calls, wait_until

FLOOD = 80_000  # more calls than a ring holds
FAST = os.environ | {"CALLFOLD_SIM_CYCLES": "0"}


@contextmanager
def recording(hazards, trace, burst, *options):
    """A recorder whose program has made one burst of calls, and makes one more for each line."""
    command = [
        *CALLFOLD,
        "record",
        "-o",
        trace,
        *options,
        "--",
        hazards.app,
        "in_bursts",
        str(burst),
    ]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(
        command, text=True, env=FAST, start_new_session=True, **pipes
    ) as recorder:
        assert recorder.stdout.readline() == "waiting\n"
        yield recorder


def burst(recorder):
    print(file=recorder.stdin, flush=True)
    assert recorder.stdout.readline() == "waiting\n"


def finish(recorder):
    output, recorder.errors = recorder.communicate(timeout=120)
    return facts(output.replace("waiting\n", ""))


def collector_of(recorder):
    for path in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):  # it has just ended
            pid, name, _, parent, *_ = path.read_text().split()
            if (name, parent) == ("(callfold-collec)", str(recorder.pid)):
                return int(pid)
    raise AssertionError("the recorder has no collector")


def total(counted):
    return counted["tick"] + counted["host_tock"] + 2  # host_started and read_counts


def test_a_full_ring_drops_calls_and_counts_them(hazards, trace_path):
    with recording(hazards, trace_path, FLOOD, "--lossy") as recorder:
        collector = collector_of(recorder)
        os.kill(collector, signal.SIGSTOP)
        burst(recorder)
        os.kill(collector, signal.SIGCONT)
        counted = finish(recorder)
    trace = read_trace(trace_path)
    assert trace.lost > 0
    assert len(trace.calls) + trace.lost == total(counted)
    assert f"lost {trace.lost:,} calls" in recorder.errors


def test_by_default_a_stalled_collector_holds_the_program_up_only_once(hazards, trace_path):
    with recording(hazards, trace_path, FLOOD) as recorder:
        collector = collector_of(recorder)
        os.kill(collector, signal.SIGSTOP)
        burst(recorder)
        os.kill(collector, signal.SIGCONT)
        counted = finish(recorder)
    trace = read_trace(trace_path)
    assert 0 < trace.lost == total(counted) - len(trace.calls)


@pytest.mark.parametrize("options", [[], ["--lossless"]])
def test_a_command_waits_instead(hazards, trace_path, options):
    with recording(hazards, trace_path, FLOOD, *options) as recorder:
        collector = collector_of(recorder)
        os.kill(collector, signal.SIGSTOP)
        print(file=recorder.stdin, flush=True)
        time.sleep(1)  # long enough to fill the ring; the test holds either way
        os.kill(collector, signal.SIGCONT)
        counted = finish(recorder)
    trace = read_trace(trace_path)
    assert (len(trace.calls), trace.lost) == (total(counted), 0)


@pytest.mark.parametrize("victim", ["recorder", "collector", "disk"])
def test_the_program_outlives_the_recording(hazards, trace_path, victim):
    with recording(hazards, trace_path, FLOOD, "--lossless") as recorder:
        wait_until(lambda: has_calls(trace_path))
        if victim == "disk":
            resource.prlimit(collector_of(recorder), resource.RLIMIT_FSIZE, (4096, 4096))
        else:
            os.kill(
                recorder.pid if victim == "recorder" else collector_of(recorder), signal.SIGKILL
            )
        burst(recorder)
        burst(recorder)
        assert finish(recorder)["tick"] == 3 * FLOOD
    assert read_trace(trace_path).calls
    if victim != "recorder":
        assert recorder.returncode == 1
        assert "holds what was written before that" in recorder.errors


def test_ctrl_c_gives_a_complete_trace(hazards, trace_path):
    with recording(hazards, trace_path, 20) as recorder:
        os.killpg(recorder.pid, signal.SIGINT)
        assert recorder.wait(60) == 128 + signal.SIGINT
    trace = read_trace(trace_path)
    assert trace.complete
    assert len(trace.calls) == 23


def test_duration_ends_the_recording_and_not_the_program(hazards, trace_path):
    with recording(hazards, trace_path, 20, "--duration", "3") as recorder:
        assert recorder.wait(60) == 0
        burst(recorder)
        assert finish(recorder)["tick"] == 40
    assert len(read_trace(trace_path).calls) == 23


def test_max_size_counts_what_it_drops(hazards, trace_path):
    with recording(hazards, trace_path, FLOOD, "--max-size", "512K", "--lossless") as recorder:
        counted = finish(recorder)
    report = callfold_json("report", trace_path)
    assert 400_000 < trace_path.stat().st_size <= 512 * 1024
    assert sum(row["count"] for row in report["calls"]) + report["lost"] == total(counted)


def test_the_flight_recorder_keeps_the_end(hazards, trace_path):
    with recording(hazards, trace_path, 20, "--last", "2") as recorder:
        time.sleep(2.1)
        burst(recorder)
        finish(recorder)
    trace = read_trace(trace_path)
    assert [call.name for call in trace.calls].count("tick") == 20
    assert trace.partial == ["only the last 2 s were kept, without 23 earlier calls"]


def test_top_prints_rates(hazards):
    shown = callfold("top", "--", hazards.app, "four_threads").stdout
    assert "transitions/s" in shown
    assert [line.split()[:2] for line in shown.splitlines()].count(["tick", "ecall"]) >= 1


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["--", "./absent"], 1, "cannot run ./absent: No such file or directory"),
        (["--", "true"], 1, "true made no enclave calls"),
        (["--", "sh", "-c", "exit 7"], 7, "sh made no enclave calls"),
        (["-o", "no/trace.db", "--", "true"], 1, "cannot write no/trace.db: there is no folder"),
        (["-o", ".", "--", "true"], 1, "it is not a regular file"),
        (["--edl", "broken.edl", "--", "true"], 1, "broken.edl:2:27: unexpected ';'"),
        (["-p", "4194304"], 1, "there is no process 4194304"),
    ],
)
def test_one_clear_message_and_no_trace(tmp_path, arguments, status, message):
    (tmp_path / "broken.edl").write_text("enclave {\n  trusted { public int f( ; };\n};\n")
    (line,) = callfold("record", *arguments, cwd=tmp_path, status=status).stderr.splitlines()
    assert message in line
    assert [path.name for path in tmp_path.iterdir()] == ["broken.edl"]


def test_an_existing_trace_stays_until_there_is_a_new_one(hazards, trace_path):
    trace_path.write_text("precious")
    assert "--force" in hazards.record(trace_path, "few", status=1).stderr
    callfold("record", "-f", "-o", trace_path, "--", "true", status=1)
    assert trace_path.read_text() == "precious"
    hazards.record(trace_path, "few", options=["--force"])
    assert len(read_trace(trace_path).calls) == 23


def test_a_growing_trace_says_already_that_it_is_partial(tmp_path):
    path, seen = tmp_path / "trace.db", []
    options = tracer.RecordOptions(last=5, only=["get"])
    tracer.record(
        ["sh", "-c", f"until [ -e '{tmp_path}/seen' ]; do sleep 0.02; done"],
        path,
        options,
        watcher=lambda _: seen.append(read_trace(path).partial) or (tmp_path / "seen").touch(),
    )
    assert seen[0] == ["filtered by name", "only the last 5 s are kept"]


def test_a_watcher_hears_of_the_functions_of_a_program_that_ends_between_two_polls(
    hazards, trace_path, monkeypatch
):
    def wait_without_polling(target, *_):
        wait_until(lambda: not target.poll([]))

    monkeypatch.setattr("callfold.tracer.recording._wait", wait_without_polling)
    heard = []
    command = [str(hazards.app), "few"]
    tracer.record(command, trace_path, tracer.RecordOptions(), watcher=heard.extend)
    assert len(heard) == len(read_trace(trace_path).functions) > 0
