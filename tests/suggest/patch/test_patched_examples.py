"""The examples, patched, do the same with fewer transitions."""

import os
import shutil
import sqlite3
from contextlib import closing
from dataclasses import replace

import pytest

from callfold.examples import EXAMPLES
from callfold.examples.catalog import ROOT
from callfold.examples.traffic import write_capture
from callfold.store import read_trace
from helpers.support import callfold

pytestmark = pytest.mark.slow

ORDINARY = {**os.environ, "HOTCALL_ROUTE": "ordinary"}


class Copy:
    def __init__(self, name, folder):
        def moved(path):
            return folder / "examples" / path.relative_to(ROOT)

        shutil.copytree(ROOT, folder / "examples")
        own = EXAMPLES[name]
        self.example = replace(own, edl=moved(own.edl), app_sources=[*map(moved, own.app_sources)])
        self.out, self.trace, self.plan = folder / "out", folder / "trace.db", folder / "plan.toml"

    def record(self, *arguments):
        """What it prints, and how many transitions it makes."""
        example, out = self.example, self.out
        callfold("build", *example.build_options(), "-o", out)
        options = ["--edl", example.edl, *(["--hints", example.hints] if example.hints else [])]
        command = [out / "app", out / "enclave.signed.so", *arguments]
        done = callfold(
            "record", "-f", "--lossless", "-o", self.trace, *options, "--", *command, env=ORDINARY
        )
        return done.stdout, len(read_trace(self.trace).calls)

    def patch(self, *options, status=0):
        if not self.plan.exists():
            given = [*self.example.suggest_options(), "-o", self.plan]
            self.advice = " ".join(callfold("suggest", self.trace, *given, "--all").stdout.split())
        source = ["--source", self.example.edl.parent, "--apply"]
        return callfold("patch", self.plan, *source, *options, status=status)


@pytest.mark.parametrize(("name", "share"), [("flows", 0.02), ("kv", 0.55), ("tls", 0.6)])
def test_an_example_prints_the_same_with_fewer_transitions(name, share, tmp_path):
    copy = Copy(name, tmp_path)
    if name == "kv":  # as for `callfold run`, so that the plan knows the runtime's own ECall
        head, _, tail = copy.example.edl.read_text().rpartition("}")
        copy.example.edl.write_text(f'{head}from "hotcall.edl" import *;\n}}{tail}')
    printed, before = copy.record()
    copy.patch()
    printed_after, after = copy.record()
    assert printed_after == printed != ""
    assert after < share * before


def test_the_source_alone_proves_the_loops_of_flows(tmp_path):
    copy = Copy("flows", tmp_path)
    copy.example.hints.unlink()
    printed, before = copy.record()
    copy.patch()
    printed_after, after = copy.record()
    assert printed_after == printed
    assert after < 0.02 * before


def test_a_loop_that_reads_its_input_as_it_goes_is_only_made_switchless(tmp_path):
    copy, output = Copy("packets", tmp_path), tmp_path / "out.pcap"
    write_capture(tmp_path / "in.pcap")
    printed, _ = copy.record(tmp_path / "in.pcap", output)
    # A sanitizer or a busy machine would make the calls too long for a worker.
    with closing(sqlite3.connect(copy.trace)) as db, db:
        db.execute("UPDATE calls SET start = 6000 * id, duration = 5000")
    forwarded, refusal = output.read_bytes(), copy.patch(status=1).stderr
    assert "its rounds are not known before the first" in copy.advice
    assert "calls pcap_next_ex" in copy.advice
    copy.patch("--only", refusal.partition("`--only ")[2].partition("`")[0])
    rules = copy.example.edl.with_name("packets_rules.h").read_text()
    assert "HOTCALL_SWITCHLESS(packets_forward);" in rules
    assert copy.record(tmp_path / "in.pcap", output)[0] == printed
    assert output.read_bytes() == forwarded
