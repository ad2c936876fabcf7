"""Windows, budgets, comparisons and hints on the interface."""

import io
import threading

import pytest

from callfold.analyzer import analyze
from callfold.analyzer.metrics.difference import compare
from callfold.ui.display import progress_line
from helpers.modelled_programs import PAUSE, Loop, run
from helpers.support import callfold, callfold_json

SECOND = 10**9


@pytest.fixture
def phases(trace_of):
    return trace_of(
        *({"name": "set_up", "start": n} for n in range(5)),
        *({"name": "serve", "start": 2 * SECOND + n} for n in range(3)),
        *({"name": "serve", "start": 2 * SECOND + n, "thread": 2} for n in range(4)),
        {"name": "quit", "start": 9 * SECOND},
    )


@pytest.mark.parametrize(
    ("options", "counts"),
    [
        (["--from", 1], {"serve": 7, "quit": 1}),
        (["--from", 1, "--to", 3], {"serve": 7}),
        (["--thread", "worker"], {"serve": 4}),
        (["--thread", 7, "--to", 3], {"set_up": 5, "serve": 3}),
    ],
)
def test_a_window_and_a_thread_select_calls(phases, options, counts):
    report = callfold_json("report", phases, *options)
    assert {row["name"]: row["count"] for row in report["calls"]} == counts
    assert report["transitions"] == sum(counts.values())


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        (["--thread", "wroker"], 1, "it has 7 (app), 8 (worker)"),
        (["--from", 20], 1, "its calls run from 0.000000 to 9.000000 s"),
        (["--from", 3, "--to", 1], 2, "--from must come before --to"),
        (["--from", "nan"], 2, "--from"),
        (["--fail-over", "serve=many"], 2, "neither a number nor NAME=number"),
        (["--fail-over", "serv=3"], 1, "'serve'"),
    ],
)
def test_a_wrong_option_names_the_cause(phases, options, status, message):
    assert message in callfold("report", phases, *options, status=status).stderr


def test_a_budget_fails_only_when_it_is_exceeded(phases):
    callfold("report", phases, "--fail-over", 13, "--fail-over", "serve=7")
    over = callfold("report", phases, "--fail-over", 12, "--fail-over", "serve=6", status=1)
    assert "13 transitions, where 12 are allowed; 7 transitions for serve" in over.stderr
    assert "13 transitions on 2 threads" in over.stdout


def test_lost_calls_count_against_a_budget(trace_of):
    done = callfold("report", trace_of({"name": "get"}, lost=5), "--fail-over", 3, status=1)
    assert "1 transitions and 5 lost" in done.stderr


def test_a_profile_prices_the_transitions_as_a_prediction(trace_of):
    trace = trace_of(*[{"name": "get"}] * 3)
    report = callfold_json("report", trace, "--profile", "tlsonsgx")
    assert report["predicted_ns"] == {"transitions": 3 * 4700, "copies": 0}
    shown = callfold("report", trace).stdout
    assert "Predicted cost: 13.5 µs, 42.8% of a run of 31.5 µs\nPriced by published" in shown


def test_diff_shows_what_changed(trace_of):
    before = trace_of({"name": "open"}, *[{"name": "get"}] * 50, file="before.db")
    after = trace_of({"name": "open"}, {"name": "get_all"}, file="after.db")
    data = callfold_json("diff", before, after)
    assert (data["before"]["transitions"], data["after"]["transitions"]) == (51, 2)
    assert data["calls"] == [
        {"name": "get", "before": 50, "after": 0},
        {"name": "get_all", "before": 0, "after": 1},
    ]
    assert [(p["before"]["kind"], p["after"]) for p in data["patterns"]] == [("loop", None)]
    lines = {" ".join(line.split()) for line in callfold("diff", before, after).stdout.splitlines()}
    assert {"transitions 51 2 -96.1%", "get 50 0 gone", "get_all 0 1 new"} <= lines
    assert "the same calls" in callfold("diff", after, after).stdout


def test_diff_says_that_the_same_calls_crossed_differently(trace_of):
    before = trace_of(*[{"name": "get"}] * 4, file="before.db")
    after = trace_of({"name": "get"}, *[{"name": "get", "switchless": 2}] * 3, file="after.db")
    shown = " ".join(callfold("diff", before, after).stdout.split())
    assert "crossings 4 1 -75.0%" in shown
    assert "the same calls from the same functions, but cross differently" in shown


def test_diff_keeps_a_folded_loop_at_its_place():
    def fill(*body):
        return analyze(run({"main": ["fill", PAUSE, "fill"], "fill": [Loop(20, list(body))]}))

    changes = compare(fill("get", "poke", "find"), fill("poke", "why")).patterns
    (loop,) = [change for change in changes if (change.before or change.after).kind == "loop"]
    assert loop.transitions == (120, 80)


def test_hints_on_the_interface(trace_of, tmp_path):
    edl = tmp_path / "e.edl"
    edl.write_text(
        """enclave {
            trusted {
                public void outer([user_check] char *raw, [in, string] const char *text);
                public void inner(void);
                public void both(void);
                public void spare(void);
            };
            untrusted {
                void out(void) allow(inner, both, spare);
                void quiet(void) allow(spare);
                void exact(void);
            };
        };"""
    )
    trace = trace_of(
        {"name": "outer", "duration": 90_000},
        {"name": "out", "kind": "ocall", "parent": 1, "duration": 30_000},
        {"name": "inner", "parent": 2},
        {"name": "both", "parent": 2},
        {"name": "quiet", "kind": "ocall", "parent": 1},
        {"name": "exact", "kind": "ocall", "parent": 1},
        {"name": "both", "start": SECOND},
    )
    assert callfold_json("report", trace, "--edl", edl)["interface"] == [
        {
            "enclave": "/e.so",
            "could_be_private": ["inner"],
            "narrowest_allow": {"out": ["both", "inner"], "quiet": []},
            "user_check": {"outer": ["raw"]},
            "never_used": ["spare"],
        }
    ]


@pytest.mark.parametrize("is_terminal", [True, False])
def test_progress_shows_on_a_terminal_after_the_quiet_time(monkeypatch, is_terminal):
    stderr = io.StringIO()
    stderr.isatty = lambda: is_terminal
    monkeypatch.setattr("sys.stderr", stderr)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(progress_line, "_QUIET_SECONDS", 3600)
    with progress_line.showing_progress() as tell:
        tell("counting")
        assert stderr.getvalue() == ""
        for timer in (t for t in threading.enumerate() if isinstance(t, threading.Timer)):
            timer.function()
    assert ("counting" in stderr.getvalue()) == is_terminal
