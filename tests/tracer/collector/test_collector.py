"""The collector alone, on generated records. A wild write in the program can reach its ring."""

import sqlite3
import struct
import subprocess
import threading
from contextlib import closing
from itertools import count
from typing import NamedTuple

import pytest
from hypothesis import given
from hypothesis import strategies as st

from callfold.edl import Buffer, Field, Hints, Layout, Signature
from callfold.store import read_trace
from callfold.store.trace.writing.trace_writer import Description, create_trace
from callfold.tracer import RecordOptions
from callfold.tracer.collector.collector import Collector
from callfold.tracer.interface.pairing import Pairing
from helpers.inputs import examples
from helpers.support import PROGRAMS, ROOT, STRICT

# As in session.h.
SKIP, ENTER, BUFFER, EXIT, STACK, CREATE = range(6)
RING_BYTES = 4 << 20

DATA = Field("data", "char*", "pointer", 8, 8, Buffer(True, False, "char", 64, 1))
RESULT = Field("result", "long", "uint", 0, 8)
LAYOUT = Layout((Signature("in", 16, RESULT, (DATA,)),), (Signature("out", 16, RESULT, (DATA,)),))


class Made(NamedTuple):
    result: int
    payload: bytes
    stack: list[int]
    inner: list["Made"]


def calls(inner):
    stacks = st.lists(st.integers(1, 3), min_size=1, max_size=3)
    results = st.integers(0, (1 << 64) - 1)
    return st.lists(st.builds(Made, results, st.binary(max_size=20), stacks, inner), max_size=3)


CALLS = st.recursive(st.just([]), calls, max_leaves=8).filter(bool)


def record(kind, depth, body):
    body += bytes(-len(body) % 8)
    return struct.pack("<IHH", 8 + len(body), kind, depth) + body


def records(made, clock, depth=0):
    for result, payload, stack, inner in made:
        frames = b"".join(struct.pack("<QQ", 0, address) for address in stack)
        yield record(STACK, depth, struct.pack("<II", 7, len(stack)) + frames)
        head = struct.pack("<QIi4HQ", next(clock), 1, 0, depth % 2, 7, 0, 16, 0)
        yield record(ENTER, depth, head + struct.pack("<QQ", 0, 4096))
        head = struct.pack("<HBBIQQQ", 0, 0, 1, 0, 64, len(payload), 0)
        yield record(BUFFER, depth, head + payload)
        yield from records(inner, clock, depth + 1)
        yield record(EXIT, depth, struct.pack("<QIiHHIQ", next(clock), 0, 0, 0, 0, 8, result))


def stream(made):
    return [record(CREATE, 0, struct.pack("<QQI", 1, 9, 1) + b"e.so\0"), *records(made, count(1))]


@pytest.fixture(scope="module")
def collect(tmp_path_factory):
    folder = tmp_path_factory.mktemp("collector")
    feeder, path = folder / "rings", folder / "trace.db"
    flags = [*STRICT, f"-I{ROOT}/tracer", f"-I{ROOT}/edl"]
    subprocess.run(["cc", *flags, PROGRAMS / "fuzz/rings.c", "-o", feeder], check=True)
    options = RecordOptions(descriptions=[Description(folder, LAYOUT, Hints())])

    def run(data, position=0, excess=0, written=0):
        path.unlink(missing_ok=True)
        create_trace(path, [], 0, options.descriptions)
        collector = Collector(path, 0, options, [], lambda _: Pairing())
        try:
            command = [feeder, collector.segment, str(position), str(excess), str(written)]
            subprocess.run(command, input=data, check=True)
        finally:
            collector.stop()
        assert not collector.failure
        return read_trace(path)

    return run


def check_same(made, recorded):
    assert len(made) == len(recorded)
    for (result, payload, stack, inner), call in zip(made, recorded, strict=True):
        assert (call.result, call.contents(DATA, after=False).payload) == (result, payload)
        assert call.stack.sites[-1].address == stack[0]
        check_same(inner, call.children)


@examples(25)
@given(made=CALLS, random=st.randoms(use_true_random=False))
def test_every_call_arrives_whole_wherever_the_ring_wraps(collect, made, random):
    parts, gap = stream(made), 8 * random.randint(0, 3)
    cut = random.randint(0, len(parts))
    before = b"".join(parts[:cut]) + (record(SKIP, 0, bytes(gap - 8)) if gap else b"")
    trace = collect(before + b"".join(parts[cut:]), RING_BYTES - len(before))
    assert trace.lost == 0
    check_same(made, [call for call in trace.calls if call.is_root])


@examples(60)
@given(sound=CALLS, made=CALLS, random=st.randoms(use_true_random=False))
def test_a_wild_write_costs_only_what_follows_it(collect, sound, made, random):
    data = bytearray(b"".join(stream(sound + made)))
    start = len(b"".join(stream(sound)))
    for _ in range(random.randint(1, 4)):
        data[random.randrange(start, len(data))] = random.choice([0, 1, 2, 5, 8, 128, 255])
    trace = collect(data)
    by_id = sorted(trace.calls, key=lambda call: call.id)
    assert [c.result for c in by_id if c.is_root][: len(sound)] == [c.result for c in sound]
    for call in trace.calls:
        assert len(call.inputs()) == len(call.parameters)


def test_the_calls_behind_a_wild_position_are_counted_as_lost(collect):
    assert collect(record(SKIP, 0, bytes(RING_BYTES - 8)), excess=1 << 62, written=7).lost == 7


@pytest.mark.parametrize("journal", ["DELETE", "WAL"])
def test_it_waits_for_a_reader_that_holds_a_lock(trace_path, journal):
    """The first reader of a write-ahead log takes the write lock, in order to index the log."""
    create_trace(trace_path, ["app"], 0)
    with closing(sqlite3.connect(trace_path, check_same_thread=False)) as reader:
        reader.execute(f"PRAGMA journal_mode = {journal}")
        reader.execute("BEGIN IMMEDIATE" if journal == "WAL" else "BEGIN")
        reader.execute("SELECT * FROM meta").fetchall()
        release = threading.Timer(0.5, reader.rollback)
        release.start()
        try:
            collector = Collector(trace_path, 0, RecordOptions(), [], lambda _: Pairing())
            collector.stop()
        finally:
            release.join()
    assert collector.failure == ""
