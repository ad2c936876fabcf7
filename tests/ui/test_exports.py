"""Drawings and exports, of the format's own fixture and of a trace with hostile names."""

import base64
import csv
import re
import sqlite3
from contextlib import closing
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest
from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import Trace, TrackEvent

from callfold.store import Frame
from callfold.store.plan.caches import Getter, Invalidator
from callfold.store.plan.plan import Defer, Memo, Prefetch, Switchless
from callfold.ui.graph.before_and_after import rewrite_drawing
from callfold.ui.graph.dot import rendered
from helpers.support import ROOT, callfold

FORMAT_1 = ROOT / "tests/store/format-1"
HOSTILE = '=1;"<b>\\N&lt;\x1b[2J]; x -> y'
SHOWN = HOSTILE.replace("\x1b", "\\x1b")


@pytest.fixture
def flows(tmp_path):
    with closing(sqlite3.connect(tmp_path / "flows.db")) as db:
        db.executescript((FORMAT_1 / "trace.sql").read_text())
    return tmp_path / "flows.db"


@pytest.fixture
def nested(trace_of):
    return trace_of(
        {"name": HOSTILE, "duration": 50_000},
        {"name": "out", "kind": "ocall", "parent": 1, "duration": 20_000},
        {"name": "get", "parent": 2},
        {"name": "get", "thread": 2, "status": None, "duration": None},
    )


def texts(svg):
    return [node.text for node in ElementTree.fromstring(svg).iterfind(".//{*}text")]


def exported(trace, name, *options):
    callfold("export", trace, "-o", trace.with_name(name), *options)
    return trace.with_name(name)


def test_the_call_graph_has_weights_and_loops(flows, tmp_path):
    callfold("graph", flows, "-o", tmp_path / "calls.svg")
    shown = texts((tmp_path / "calls.svg").read_bytes())
    assert {"main", "delete_flows", "flow_lookup", "45"} <= set(shown)
    assert "loop at app.c:31" in shown


def test_a_small_drawing_keeps_the_heaviest(flows, tmp_path):
    callfold("graph", flows, "-o", tmp_path / "calls.dot", "--nodes", 3)
    source = (tmp_path / "calls.dot").read_text()
    assert ("forward" in source, "add_flows" in source, "others" in source) == (True, False, True)


def test_names_stay_text_and_the_two_kinds_differ_in_shape(nested, tmp_path):
    for ending in ("svg", "dot", "png"):
        callfold("graph", nested, "-o", tmp_path / f"calls.{ending}")
    assert SHOWN in texts((tmp_path / "calls.svg").read_bytes())
    shapes = dict(re.findall(r'label="(\w+)\\n.*shape=(\w+)', (tmp_path / "calls.dot").read_text()))
    assert shapes == {"get": "box", "out": "parallelogram"}
    assert (tmp_path / "calls.png").read_bytes().startswith(b"\x89PNG")


def test_each_suggestion_gets_a_drawing(flows, tmp_path):
    callfold("graph", flows, "--plan", FORMAT_1 / "plan.toml", "-o", tmp_path / "s.svg")
    drawings = [texts(path.read_bytes()) for path in tmp_path.glob("s-*.svg")]
    (deleting,) = [shown for shown in drawings if "flow_collect" in shown and "after" in shown]
    assert (len(drawings), deleting.count("flow_is_hidden")) == (4, 2)
    assert "one transition" in deleting


@pytest.mark.parametrize(
    ("rewrite", "mark"),
    [
        (Memo(call="get", entries=8, invalidated_by=(Invalidator("put"),)), "cache of 8, LRU"),
        (Prefetch(after="list", for_each="all", do=(Getter("get"),)), "for each of all"),
        (Defer(results={"get": None}, capacity=9), "queue of 9"),
        (Switchless(ocalls=("get",), function=HOSTILE), "polling worker"),
    ],
)
def test_every_kind_of_rewrite_is_drawn_before_and_after(rewrite, mark):
    shown = texts(rendered(rewrite_drawing(rewrite), "svg"))
    assert (shown.count("get"), mark in shown) == (2, True)


def test_without_graphviz_only_the_pictures_are_missing(nested, tmp_path):
    bare = {"env": {"PATH": str(tmp_path)}}
    done = callfold("graph", nested, "-o", tmp_path / "calls.svg", status=1, **bare)
    assert "apt-get install graphviz" in done.stderr
    callfold("graph", nested, "-o", tmp_path / "calls.dot", **bare)
    callfold("export", nested, "-o", tmp_path / "report.html", **bare)
    assert "Install Graphviz" in (tmp_path / "report.html").read_text()


def test_perfetto_gets_a_slice_for_each_call_on_its_threads_track(nested):
    trace = Trace.FromString(exported(nested, "t.pftrace").read_bytes())
    tracks = {p.track_descriptor.uuid: p.track_descriptor.thread.thread_name for p in trace.packet}
    events = [p for p in trace.packet if p.HasField("track_event")]
    open_, slices = {"app": [], "worker": []}, []
    for packet in sorted(events, key=lambda packet: packet.timestamp):
        event, stack = packet.track_event, open_[tracks[packet.track_event.track_uuid]]
        if event.type == TrackEvent.TYPE_SLICE_BEGIN:
            stack.append((event.name, packet.timestamp))
        else:
            name, start = stack.pop()
            slices.append((name, len(stack), packet.timestamp - start))
    assert slices == [("get", 2, 1000), ("out", 1, 20_000), (SHOWN, 0, 50_000)]
    assert open_ == {"app": [], "worker": [("get", 40_000)]}
    assert all(packet.trusted_packet_sequence_id for packet in events)


def test_folded_stacks_add_up(flows, nested):
    lines = exported(flows, "t.folded").read_text().splitlines()
    assert "main;forward;flow_lookup [ecall] 45" in lines
    assert sum(int(line.rpartition(" ")[2]) for line in lines) == 121
    timed = exported(nested, "t.folded", "--weight", "time").read_text().splitlines()
    assert {line.count(";"): int(line.rpartition(" ")[2]) for line in timed} == {
        0: 30_000,
        1: 19_000,
        2: 1000,
    }


def test_csv_has_arguments_and_places_but_no_formulas(flows, nested):
    def rows(trace):
        with exported(trace, "t.csv").open(newline="") as file:
            return list(csv.DictReader(file))

    first = rows(flows)[0]
    assert (first["arguments"], first["result"]) == ("address=1, port=2, cookie=1001", "1")
    assert Frame(first["function"], first["file"], int(first["line"])).position == "app.c:24"
    assert [(row["name"], row["parent"], row["status"]) for row in rows(nested)][::3] == [
        (f"'{SHOWN}", "", "SGX_SUCCESS"),
        ("get", "", "unfinished"),
    ]


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.text = set(), [], []
        self.feed(path.read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text.append(data)


def test_the_html_report_stands_alone(flows):
    page = Page(exported(flows, "r.html", "--plan", FORMAT_1 / "plan.toml"))
    assert "loop in forward (app.c:31)" in page.text
    assert [link.partition(",")[0] for link in page.links] == ["data:image/svg+xml;base64"] * 5
    assert "flow_lookup" in texts(base64.b64decode(page.links[-1].partition(",")[2]))


def test_names_stay_text_in_html(nested):
    page = Page(exported(nested, "r.html"))
    assert SHOWN in page.text
    assert not page.tags & {"b", "script"}


@pytest.mark.parametrize(
    ("command", "status", "message"),
    [
        (["graph", "-o", "x.jpg"], 2, "must end in .svg, .png or .dot"),
        (["graph", "--only", 1], 2, "needs a --plan"),
        (["graph", "--plan", FORMAT_1 / "plan.toml", "--only", 99], 1, "no suggestion 99"),
        (["export", "-o", "x.bin"], 2, "choose a --format"),
        (["export", "--format", "csv", "-o", "flows.db"], 1, "is a trace"),
        (["export", "-o", "nowhere/x.csv"], 1, "cannot write nowhere/x.csv"),
    ],
)
def test_a_mistake_is_named(flows, command, status, message):
    assert message in callfold(*command, flows, status=status, cwd=flows.parent).stderr


@pytest.mark.parametrize("command", [["graph"], ["export", "--format", "html"]])
def test_an_empty_trace_is_called_so(trace_of, tmp_path, command):
    assert "holds no calls" in callfold(*command, trace_of(), status=1, cwd=tmp_path).stderr


def test_the_views_name_calls_and_lines(flows):
    schema = (ROOT / "store/trace/schema.sql").read_text()
    with closing(sqlite3.connect(flows)) as db:
        db.executescript(schema[schema.index("CREATE VIEW") :])
        assert db.execute("SELECT name, calls, failed FROM call_totals").fetchone() == (
            "flow_lookup",
            45,
            0,
        )
        lines = db.execute("SELECT line, name, calls FROM line_totals WHERE function = 'forward'")
        assert lines.fetchall() == [(33, "flow_lookup", 45)]
