"""A long trace is analyzed from an excerpt, which must read as the whole does."""

import random
from dataclasses import replace

import pytest

from callfold.analyzer import PUBLISHED, analyze
from callfold.store import open_trace

# Calls count as back to back up to half a millisecond apart, so a loaded machine splits no loop.
PATIENT = replace(PUBLISHED, transition_ns=50_000)


def both_ways(path, most):
    with open_trace(path) as trace:
        return analyze(trace, PATIENT), analyze(trace, PATIENT, most=most)


def folds(analysis):
    return {
        (p.place, p.expression, p.formula, str(p.variables), p.instances, p.transitions)
        for p in analysis.patterns
        if p.kind in ("loop", "sequence")
    }


def test_loops_with_stacks_keep_their_formulas_and_counts(programs, tmp_path):
    path = tmp_path / "trace.db"
    programs("shapes", "-O2").record(path, 3, 7, 140, options=["--lossless"])
    whole, short = both_ways(path, 8000)
    assert short.examined < len(whole.trace.calls) / 3
    assert short.calls == whole.calls

    def of_steady_loops(analysis):
        steady = ("wrapped", "helper", "nested", "optional", "early_exit", "worker", "move")
        return {fold for fold in folds(analysis) if fold[0].function in steady}

    assert len(of_steady_loops(whole)) == 8
    assert of_steady_loops(short) == of_steady_loops(whole)


def rows(bursts):
    return [
        {"name": name, "start": number * 10**10 + index * 5000}
        for number, burst in enumerate(bursts)
        for index, name in enumerate(burst)
    ]


@pytest.mark.parametrize(
    "bursts",
    [["s" + "ab" * n + "e" for n in (1, 2, 4, 8, 16, 32)] * 150, ["s" + "abc" * 6000]],
    ids=["many activations", "one long loop"],
)
def test_loops_without_stacks_do_too(trace_of, bursts):
    whole, short = both_ways(trace_of(*rows(bursts)), 2000)
    assert (short.examined < 3000, short.is_estimate) == (True, False)
    assert folds(short) == folds(whole) != set()


def test_leaving_calls_out_makes_no_pattern_of_random_ones(trace_of):
    names = random.Random(1).choices("abcde", k=20_000)
    _, short = both_ways(trace_of(*rows([names])), 2000)
    assert folds(short) == set()


def test_rounds_that_all_differ_are_called_an_estimate(trace_of):
    chance = random.Random(1)
    bursts = ["s" + "ab" * chance.randint(1, 60) + "c" * chance.randint(20, 60) for _ in range(150)]
    whole, short = both_ways(trace_of(*rows(bursts)), 2000)
    assert short.is_estimate
    assert short.patterns[0].transitions == whole.patterns[0].transitions == whole.transitions
