"""The patterns among a real enclave's OCalls, and the advice that comes with them."""

import csv
from dataclasses import replace

import pytest

from callfold.analyzer import PUBLISHED, analyze
from callfold.store import read_trace
from helpers.support import PROGRAMS, callfold, callfold_json, line_of, needs_sdk

SOURCE = PROGRAMS / "storage/enclave.c"
ECALLS = ("save", "measure", "receive", "unlock", "append", "square", "stamp", "notify")
# Close is then 50 ms and short 10 ms, so that a loaded machine changes nothing.
PATIENT = replace(PUBLISHED, transition_ns=5_000_000)


@pytest.fixture(scope="module", params=["-O0", "-O2"])
def trace(programs, tmp_path_factory, request):
    path = tmp_path_factory.mktemp("storage") / "trace.db"
    programs("storage", request.param).record(path, *ECALLS)
    return path


@pytest.fixture(scope="module")
def analysis(trace):
    return analyze(read_trace(trace), PATIENT)


def of_kind(analysis, kind):
    return [pattern for pattern in analysis.patterns if pattern.kind == kind]


def at(analysis, kind, marker):
    place = (str(SOURCE), line_of(SOURCE, f"/* {marker} */"))
    (pattern,) = [p for p in of_kind(analysis, kind) if p.place[1:] == place]
    return pattern


def edges(pattern):
    return {(edge["from"], edge["to"]) for edge in pattern.details["edges"]}


def test_a_seek_and_its_write_are_a_sequence_although_a_retry_encloses_them(analysis):
    pattern = at(analysis, "ocall-sequence", "seek")
    assert (pattern.expression, pattern.formula) == ("save { host_seek · host_write }", "2")
    assert (pattern.place.function, pattern.transitions) == ("put_at", 2 * (150 + 75))
    assert edges(pattern) == {("host_seek.fd", "host_write.fd")}
    assert pattern.details["rewrites"] == {"host_seek": "chain", "host_write": "hot"}
    assert "`callfold suggest` may chain host_seek" in pattern.remarks[-1]


def test_a_loop_is_placed_at_its_line_in_the_enclave(analysis):
    pattern = at(analysis, "ocall-burst", "pages")
    assert pattern.expression == "save { ( host_seek · host_write )ⁿ }"
    assert (pattern.formula, pattern.variables) == ("1 + 2n", {"n": (2, 3)})
    assert (pattern.transitions, pattern.details["inside"]) == (150, "save")


def test_a_descriptor_flows_from_the_ocall_that_opened_it(analysis):
    pattern = at(analysis, "ocall-sequence", "load")
    assert edges(pattern) == {("host_open", "host_read.fd"), ("host_open", "host_close.fd")}


def test_a_result_that_decides_further_ocalls_is_a_branch(analysis):
    pattern = at(analysis, "ocall-branch", "open")
    assert pattern.expression == "measure { host_open · [ host_size · host_close ] }"
    assert pattern.details["holds"] == pytest.approx(2 / 3)


def test_only_a_query_is_a_repeat(analysis):
    (pattern,) = of_kind(analysis, "ocall-repeat")
    assert pattern is at(analysis, "ocall-repeat", "process")
    assert pattern.details["rewrites"] == {"host_process": "answer ahead"}


def test_reading_ahead_saves_each_read_that_follows_another(analysis):
    (pattern,) = of_kind(analysis, "read-ahead")
    # In each of the three ECalls that read, the second read follows the first.
    assert (pattern.calls, pattern.transitions) == (["host_read"], 180)
    assert pattern.details["saved"] == 90
    assert "saves up to 90 OCalls" in pattern.remarks[0]


def test_only_a_file_that_stays_the_same_is_worth_keeping(programs, tmp_path):
    found = {}
    for name in ("unlock", "append", "receive"):
        programs("storage", "-O2").record(tmp_path / name, name)
        found[name] = of_kind(analyze(read_trace(tmp_path / name), PATIENT), "reload")
    (pattern,) = found.pop("unlock")
    assert pattern.expression == "unlock { host_open · ( host_read )* · host_close }"
    assert (pattern.details["saved"], pattern.details["bytes"]) == (29 * 4, 64)
    assert found == {"append": [], "receive": []}


def test_a_file_is_worth_keeping_although_another_is_not(analysis):
    assert [p.details["inside"] for p in of_kind(analysis, "reload")] == ["unlock"]


def test_an_ocall_is_told_to_move_only_where_it_can(analysis):
    lone = [p for p in of_kind(analysis, "reorder") if p.calls[1] in ("square", "stamp", "notify")]
    assert {(*p.calls, p.details["at"]) for p in lone} == {
        ("host_emit", "square", "end"),
        ("host_clock", "stamp", "start"),
    }
    emit = at(analysis, "reorder", "emit")
    assert "must then hand out its arguments" in emit.remarks[0]
    assert emit.details["rewrites"] == {"host_emit": "post"}


def test_teaclaves_sleeps_are_paired_with_their_wakers(programs, tmp_path):
    programs("storage", "-O2").record(tmp_path / "trace.db", "doze")
    analysis = analyze(read_trace(tmp_path / "trace.db"), PATIENT)
    (waits,) = analysis.waits
    assert (waits.sleeper.ecall, waits.waker.ecall, waits.count) == ("doze", "wake", 30)
    assert analysis.ocalls == []


@needs_sdk
def test_a_thread_that_the_enclave_started_has_its_loop(programs, tmp_path):
    program = programs("trusted_thread", threads=2)
    program.record(tmp_path / "trace.db")
    (pattern,) = of_kind(analyze(read_trace(tmp_path / "trace.db"), PATIENT), "ocall-burst")
    assert (pattern.expression, pattern.details["inside"]) == ("( host_emit )ⁿ", None)
    assert pattern.place.line == line_of(program.source / "enclave.c", "/* count */")


def test_no_ocall_is_among_the_planners_folds(analysis):
    assert analysis.folds
    assert {name for fold in analysis.folds for name in fold.shape.names} <= set(ECALLS)


def test_an_excerpt_gives_the_counts_of_the_whole_trace(trace, analysis):
    short = analyze(read_trace(trace), PATIENT, most=300)
    assert sum(len(run) for run in short.ocalls[0].excerpt.runs) < 500
    for kind, marker in (("ocall-sequence", "seek"), ("ocall-burst", "pages")):
        assert at(short, kind, marker).transitions == at(analysis, kind, marker).transitions


def test_a_loaded_trace_gives_the_same_patterns(trace, analysis):
    loaded = analyze(read_trace(trace).loaded(), PATIENT)
    assert [p.expression for p in loaded.patterns] == [p.expression for p in analysis.patterns]


def test_the_call_graph_runs_through_the_enclave(trace):
    graph = callfold_json("report", trace)["call_graph"]
    counts = {(edge["caller"], edge["callee"]): edge["transitions"] for edge in graph}
    assert (counts["save", "put_at"], counts["put_at", "host_seek"]) == (450, 225)
    assert {caller for caller, callee in counts if callee == "host_emit"} == {"square"}


def test_the_exports_name_the_enclaves_functions(trace, tmp_path):
    callfold("export", trace, "--format", "folded", "-o", tmp_path / "stacks")
    assert "save [ecall];put_at;host_seek [ocall] 225\n" in (tmp_path / "stacks").read_text()
    callfold("export", trace, "--format", "csv", "-o", tmp_path / "calls.csv")
    with (tmp_path / "calls.csv").open() as file:
        assert {row["function"] for row in csv.DictReader(file) if row["name"] == "host_seek"} == {
            "put_at"
        }
    callfold("graph", trace, "-o", tmp_path / "graph.dot")
    assert (
        f"loop at enclave.c:{line_of(SOURCE, '/* pages */')}"
        in (tmp_path / "graph.dot").read_text()
    )
