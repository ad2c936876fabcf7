"""The exports for many hosts, read by the tools that they are for; and what no export may hold."""

import gzip
import json
import os
import re
import subprocess
import time

import duckdb
import pytest
from pyarrow import parquet

from callfold.store.trace.call_table import SERVICE
from helpers.inputs import format_1_trace
from helpers.languages import needs
from helpers.support import callfold, callfold_json

TOKEN = "hunter2"
OUT_OF_TCS = 0x1003
NOON_NS = 1_700_000_000 * 10**9


def exported(trace, name, *options):
    callfold("export", trace, "-o", trace.with_name(name), *options)
    return trace.with_name(name)


def pprof(*arguments):
    command = ["go", "tool", "pprof", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def top(*arguments):
    """The flat and the cumulative value of each name."""
    listing = pprof("-top", "-nodefraction=0", *arguments)
    rows = re.findall(r"^ *(\d+)\w* +\S+% +\S+% +(\d+)\w* +\S+% +(.*)$", listing, re.MULTILINE)
    return {name: (int(flat), int(below)) for flat, below, name in rows}


@pytest.fixture
def flows(tmp_path):
    return format_1_trace(tmp_path / "flows.db")


@pytest.fixture
def mixed(trace_of):
    """Four transitions, a call that the uRTS refused, and an entry of the runtime's own."""
    return trace_of(
        {"name": "put", "duration": 50_000},
        {"name": "out\x1b", "kind": "ocall", "parent": 1, "duration": 20_000},
        {"name": "get", "parent": 2},
        {"name": "get", "thread": 2, "status": None, "duration": None},
        {"name": "get", "status": OUT_OF_TCS},
        {"name": "hotcall_enter", "switchless": SERVICE},
        host="east",
        origin_unix_ns=NOON_NS,
    )


@needs("go")
def test_pprof_merges_hosts_and_tells_them_apart(flows):
    files = [exported(flows, f"{host}.pb.gz", "--host", host) for host in ("east", "west")]
    merged = top(*files)
    assert (merged["main"], merged["flow_lookup [ecall]"]) == ((0, 242), (90, 90))
    assert top("-tagfocus=host=west", *files)["main"] == (0, 121)
    assert re.search(r"forward \S*app\.c:33", pprof("-top", "-lines", files[0]))


@needs("go")
def test_pprof_counts_transitions_and_each_nanosecond_once(mixed):
    profile = exported(mixed, "t.pprof")
    assert top(profile) == {
        "get [ecall]": (2, 2),
        "put [ecall]": (1, 3),
        "out\\x1b [ocall]": (1, 2),
    }
    times = top("-sample_index=time", "-unit=ns", profile)
    assert (times["put [ecall]"], times["out\\x1b [ocall]"]) == ((30_000, 50_000), (19_000, 20_000))


def test_duckdb_reads_old_and_new_traces_of_several_hosts_as_one_table(flows, mixed, tmp_path):
    exported(flows, "west.parquet", "--host", "west")
    exported(mixed, "east.parquet")
    calls = duckdb.read_parquet(str(tmp_path / "*.parquet"))

    def ask(query):
        return calls.query("calls", query).fetchall()

    totals = "SELECT host, count(*), count_if(is_transition), min(epoch_ns(time)) FROM calls"
    assert ask(f"{totals} GROUP BY host ORDER BY host") == [
        ("east", 6, 4, NOON_NS + 10_000),
        ("west", 121, 121, None),
    ]
    assert ask("SELECT count(*) FROM calls WHERE list_contains(stack, 'forward')") == [(45,)]
    assert ask("SELECT parent, own_ns, status FROM calls WHERE host = 'east' AND id IN (2, 4)") == [
        (1, 19_000, "SGX_SUCCESS"),
        (None, None, "unfinished"),
    ]


def test_the_folded_stacks_add_up_to_the_reports_transitions(mixed):
    lines = exported(mixed, "t.folded").read_text().splitlines()
    folded = sum(int(line.rpartition(" ")[2]) for line in lines)
    assert (folded, callfold_json("report", mixed)["transitions"]) == (4, 4)


def test_a_recording_knows_its_host_and_date(programs, tmp_path):
    before = time.time_ns()
    programs("shapes").record(tmp_path / "t.db", 3, 7, 140)
    table = parquet.read_table(exported(tmp_path / "t.db", "t.parquet"))
    assert set(table["host"].to_pylist()) == {os.uname().nodename}
    assert before < table["time"][0].value < time.time_ns()


@pytest.mark.parametrize(
    "command", [["/bin/served", f"--token={TOKEN}"], [f"served --token=a/{TOKEN}"]]
)
def test_no_export_holds_the_commands_arguments(trace_of, command):
    trace = trace_of({"name": "get"}, command=json.dumps(command))
    texts = [
        gzip.decompress(exported(trace, "t.pprof").read_bytes()).decode("latin-1"),
        str(parquet.read_table(exported(trace, "t.parquet")).to_pylist()),
        *(exported(trace, f"t.{ending}").read_text("latin-1") for ending in ("html", "pftrace")),
    ]
    assert all("served" in text for text in texts)
    texts += [exported(trace, f"t.{ending}").read_text() for ending in ("csv", "folded")]
    assert not any(TOKEN in text for text in texts)


def test_a_program_in_a_folder_with_a_space_keeps_its_name(programs, tmp_path):
    built, served = programs("shapes"), tmp_path / "my app/served"
    served.parent.mkdir()
    served.symlink_to(built.app)
    callfold("record", "-o", tmp_path / "t.db", "--", served, built.enclave, 3)
    table = parquet.read_table(exported(tmp_path / "t.db", "t.parquet"))
    assert set(table["program"].to_pylist()) == {"served"}
