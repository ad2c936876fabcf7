"""Calls with no stacks: each letter is an ECall, and each string a burst between two pauses."""

import random

import pytest

from callfold.analyzer import analyze
from callfold.edl import Hints
from callfold.store import Call, Enclave, Function, Stack, Thread, Trace

SIZES = (1, 2, 4, 8, 16, 32)


def folds(*bursts):
    enclave = Enclave(1, "enclave.so", "", "", "", 0, None, None, Hints())
    functions = {name: Function(enclave, "ecall", 0, name, None) for name in set("".join(bursts))}
    thread, stack, calls = Thread(1, 1, 1, ""), Stack(), []
    for number, burst in enumerate(bursts):
        for index, name in enumerate(burst):
            start = number * 10**10 + index * 5000
            calls.append(Call(0, thread, functions[name], stack, start, 4000, 0, False, b"", b""))
    return analyze(Trace([], 0, 0, True, [enclave], calls, {})).folds


def summary(*bursts):
    return [(p.kind, p.formula.expression, str(p.formula)) for p in folds(*bursts)]


@pytest.mark.parametrize(
    ("burst", "expression", "formula"),
    [
        (lambda n: "a" * n, "( a )ⁿ", "n"),
        (lambda n: "s" + "ab" * n + "e", "s · ( a · b )ⁿ · e", "2 + 2n"),
        (lambda n: "s" + "a" * n + "ba" * n, "s · ( a )ⁿ · ( b · a )ⁿ", "1 + 3n"),
        (
            lambda n: "s" + "a" * n + "abc" * n + "ad" * n,
            "s · ( a )ⁿ · ( a · b · c )ⁿ · ( a · d )ⁿ",
            "1 + 6n",
        ),
        (lambda n: "abde" + "abcde" * (n - 1), "( a · b · [ c ] · d · e )ⁿ", "5n - 1"),
        (lambda n: "sabc" + "ab" * (n - 1), "s · ( a · b · [ c ] )ⁿ", "2 + 2n"),
        (lambda n: "s" + ("a" + "b" * n + "c") * n, "s · ( a · ( b )ⁿ · c )ⁿ", "1 + 2n + n²"),
    ],
)
def test_a_loop_is_found_and_predicts_a_hundred(burst, expression, formula):
    (fold,) = folds(*map(burst, SIZES))
    assert (fold.kind, fold.formula.expression) == ("loop", expression)
    assert str(fold.formula) == formula
    assert fold.formula.evaluate(n=100) == len(burst(100))


def test_jobs_that_share_calls_stay_apart():
    bursts = [start + body * n for n in SIZES for start, body in (("s", "ab"), ("s", "acd"))]
    assert [expression for _, expression, _ in summary(*bursts)] == [
        "s · ( a · c · d )ⁿ",
        "s · ( a · b )ⁿ",
    ]


def test_an_optional_call_gets_its_own_variable():
    chance = random.Random(1)
    bursts = ["".join(chance.choice(["abde", "abcde"]) for _ in range(n)) for n in (50, 70, 99)]
    (fold,) = folds(*bursts)
    assert (fold.formula.expression, str(fold.formula)) == (
        "( a · b · [ c ] · d · e )ⁿ",
        "4n + p",
    )


def test_a_burst_that_recurs_is_a_sequence():
    assert summary(*["abc"] * 20, "cab") == [("sequence", "a · b · c", "3")]


def test_a_loop_in_a_long_burst_is_shown_without_its_surroundings():
    assert summary("cdefghijklmnopq" + "ab" * 40 + "qponmlkjihg") == [("loop", "( a · b )ⁿ", "2n")]


@pytest.mark.parametrize("names", ["ab", "abcde", "aaabbcdefghij"])
@pytest.mark.parametrize("longest", [4, 400])
def test_random_calls_give_no_pattern(names, longest):
    chance = random.Random(names)
    lengths = [chance.randint(1, longest) for _ in range(10_000 // longest)]
    assert summary(*("".join(chance.choices(names, k=length)) for length in lengths)) == []
