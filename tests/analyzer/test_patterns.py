"""Real programs, at three optimisation levels, must read as their source does."""

from dataclasses import replace
from functools import cache
from pathlib import Path

import pytest

from callfold.analyzer import PUBLISHED, analyze
from callfold.store import read_trace
from helpers.support import PROGRAMS, callfold_json, line_of

SIZES = (1, 2, 4, 8, 16)
# Calls count as close up to half a millisecond apart, so that a loaded machine changes nothing.
PATIENT = replace(PUBLISHED, transition_ns=50_000)

# By function: the expression, the formula, and its variables when the size is 100.
LOOPS = {
    "wrapped": ("begin · ( get )ⁿ", "1 + n", {}),
    "alone": ("( get )ⁿ", "n", {}),
    "helper": ("begin · ( drop · put )ⁿ · end", "2 + 2n", {}),
    "nested": ("begin · ( put · ( get )³ )ⁿ", "1 + 4n", {}),
    "square": ("begin · ( put · ( get )ⁿ )ⁿ", "1 + n + n²", {}),
    "optional": ("begin · ( get · [ drop ] )ⁿ", "1 + n + p", {"p": 33}),
    "skips_first": ("begin · ( put · [ drop ] )ⁿ", "2n", {}),
    "early_exit": ("begin · ( get · [ drop ] )ⁿ · end", "1 + 2n", {}),
    "tests_first": ("begin · ( get · [ drop ] )ⁿ", "2n", {}),
    "switched": ("begin · ( [ put ] · [ drop ] · [ get ] · [ end ] )ⁿ", "1 + 4p", {"p": 100}),
    "pointers": ("begin · ( put )ⁿ", "1 + n", {}),
    "jumping": ("begin · ( put )ⁿ · end", "2 + n", {}),
    "unrolled": ("begin · ( put · drop )ⁿ · end", "2 + 2n", {}),
    "worker": ("begin · ( put · get )ⁿ", "1 + 2n", {}),
}


@pytest.fixture(scope="module", params=["-O0", "-O2", "-O3"])
def recorded(request, programs, tmp_path_factory):
    @cache
    def record(name, *arguments):
        trace = tmp_path_factory.mktemp("trace") / "trace.db"
        programs(name, request.param).record(trace, *arguments, options=["--lossless"])
        return trace

    return record


@cache
def analysis_of(trace):
    return analyze(read_trace(trace), PATIENT)


def patterns_in(trace, function):
    return [p for p in analysis_of(trace).folds if p.place.function == function]


@pytest.mark.parametrize("function", LOOPS)
def test_a_loop_is_found_at_its_line_with_its_formula(recorded, function):
    expression, formula, _ = LOOPS[function]
    source = PROGRAMS / "shapes/app.c"
    outer, *inner = patterns_in(recorded("shapes", *SIZES), function)
    assert (outer.kind, Path(outer.place.file)) == ("loop", source)
    assert outer.place.line == line_of(source, f"/* {function}: loop")
    assert (outer.formula.expression, str(outer.formula)) == (expression, formula)
    body = expression[expression.index("(") : expression.rindex(")")].split()
    assert outer.calls == [word for word in body if word.isascii() and word.isalpha()]
    assert [p.calls for p in inner] == [["get"]] * (function in ("nested", "square"))


@pytest.mark.parametrize("function", LOOPS)
def test_a_formula_from_small_sizes_predicts_a_hundred(recorded, function):
    """The true count comes from the stacks, with no help from the analyzer."""
    pattern = patterns_in(recorded("shapes", *SIZES), function)[0]
    calls = calls_by_function(recorded("shapes", 100))[function]
    threads = {call.thread for call in calls}
    assert pattern.formula.evaluate(n=100, **LOOPS[function][2]) * len(threads) == len(calls)


@cache
def calls_by_function(trace):
    found = {}
    for call in read_trace(trace).calls:
        for function in {frame.function for frame in call.stack.frames}:
            found.setdefault(function, []).append(call)
    return found


def test_a_helper_called_in_a_loop_has_its_own_sequence(recorded):
    (pattern,) = patterns_in(recorded("shapes", *SIZES), "move")
    assert (pattern.kind, pattern.calls, str(pattern.formula)) == ("sequence", ["drop", "put"], "2")
    assert pattern.place.line == line_of(PROGRAMS / "shapes/app.c", "move: sequence")
    assert len(pattern.shape.passes) == sum(SIZES)


def test_each_thread_counts_on_its_own(recorded):
    (pattern,) = patterns_in(recorded("shapes", *SIZES), "worker")
    assert len(pattern.shape.passes) == 3 * len(SIZES)
    assert pattern.formula.variables == {"n": (1, 16)}


def test_wrappers_and_the_event_loop_get_no_pattern(recorded):
    found = {p.place.function for p in analysis_of(recorded("shapes", *SIZES)).folds}
    assert found == {*LOOPS, "move", "straight", "descend"}


def test_a_wait_ends_a_sequence(recorded):
    (pattern,) = patterns_in(recorded("shapes", *SIZES), "straight")
    assert (pattern.kind, pattern.calls) == ("sequence", ["get", "end"])


def test_single_calls_in_a_straight_line_give_no_pattern(recorded):
    report = callfold_json("report", recorded("shapes", "straight", 1))
    assert (report["transitions"], report["patterns"]) == (3, [])


def test_recursion_does_not_count_a_call_twice(recorded):
    report = callfold_json("report", recorded("shapes", "recursive", 40))
    found = [(p["kind"], p["function"], p["transitions"]) for p in report["patterns"]]
    assert (report["transitions"], found) == (40, [("loop", "descend", 40)])


def test_cxx_names_are_demangled(recorded):
    source = PROGRAMS / "classes/app.cpp"
    (pattern,) = analysis_of(recorded("classes", *SIZES)).folds
    assert pattern.place.function == "store::Table<int>::fill(int) const"
    assert pattern.place[1:] == (str(source), line_of(source, "fill: loop"))
    assert (pattern.kind, pattern.calls, str(pattern.formula)) == ("loop", ["put"], "1 + n")


def test_the_json_gives_place_calls_and_formula(recorded):
    report = callfold_json("report", recorded("shapes", *SIZES))
    (loop,) = [p for p in report["patterns"] if p["function"] == "helper"]
    (whole,) = [f for f in report["functions"] if f["function"] == "helper"]
    assert (loop["kind"], loop["calls"]) == ("loop", ["drop", "put"])
    assert loop["line"] == line_of(Path(loop["file"]), "helper: loop")
    assert (whole["formula"], whole["variables"]) == ("2 + 2n", {"n": [1, 16]})
