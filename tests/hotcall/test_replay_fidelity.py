"""Replay says when recorded calls cannot stand for a program, and its advice measures that."""

import json
import re
import shlex
from functools import cache

import pytest

from callfold.hotcall.replay.printed import ExpectedOutput, Printed
from helpers.engine_plans import memoize, plan_for
from helpers.support import callfold, callfold_json, not_sanitized

pytestmark = pytest.mark.slow

LIMIT = memoize("limit")  # it saves 18 of the 20 calls that most cases end with


@pytest.fixture(scope="module")
def program(programs):
    return programs("unrepeatable")


@pytest.fixture(scope="module")
def trace_for(program, tmp_path_factory):
    @cache
    def record(case):
        trace = tmp_path_factory.mktemp(case) / "my trace.db"
        program.record(trace, case, options=["--payloads"], input="abababab")
        return trace

    return record


@pytest.fixture
def plan(program, tmp_path):
    return lambda *suggestions: plan_for(program.edl, tmp_path / "plan.toml", *suggestions)


@pytest.fixture
def rerun(program, trace_for, plan):
    def run(case, suggestion, *options, **more):
        arguments = [trace_for(case), plan(suggestion), *options, "--", program.app, case]
        return callfold("replay", *arguments, **more)

    return run


def advised(stderr):
    """The arguments of the command that the last line tells the user to run."""
    name, *arguments = shlex.split(stderr.splitlines()[-1].partition(", run: ")[2])
    assert name == "callfold"
    return arguments


def row(output, variant):
    return next(line for line in output.splitlines() if line.startswith(f"{variant} "))


@pytest.mark.parametrize(
    ("case", "said", "transitions"),
    [
        ("tls", r"21 of 41 ECalls \(shake_hands, forward\).* after shake_hands .*random", 62),
        ("attestation", r"21 of 42 ECalls \(respond, forward\).* after challenge .*random", 62),
        # The player crashes in these, and a sanitizer would take that for a fault of its own.
        *(
            pytest.param(
                f"memory_as_{way}",
                rf"failed: .* host's memory from map_as_{way},",
                23,
                marks=not_sanitized,
            )
            for way in ("result", "output", "number")
        ),
        ("patient_peer", r"kept making OCalls that the recording lacks.* random numbers", 22),
    ],
)
def test_the_cause_is_named_and_the_advice_works(trace_for, plan, case, said, transitions):
    refused = callfold("replay", trace_for(case), plan(LIMIT), status=1)
    assert re.search(said, refused.stderr), refused.stderr
    assert refused.stdout == ""
    verb, *arguments = advised(refused.stderr)
    result = json.loads(callfold(verb, "--rounds", 1, "--json", *arguments).stdout)
    assert [v["transitions"] for v in result["variants"]] == [transitions, transitions - 18]
    assert result["compared"] == "the exit status and the standard output"


def test_a_replay_that_could_compare_nothing_is_refused(trace_for, plan, program):
    trace, plan_file = trace_for("only_sealing"), plan(memoize("seal"))
    said = callfold("replay", trace, plan_file, "--only", 1, "--cold", status=1).stderr
    assert "would compare nothing, since seal gave other outputs" in said
    expected = ["replay", trace, plan_file, "--only=1", "--", program.app, "only_sealing"]
    assert advised(said) == list(map(str, expected))


def test_a_random_number_of_ocalls_is_not_blamed_on_the_plan(trace_for, plan):
    said = callfold("replay", trace_for("random_count"), plan(LIMIT), status=1).stderr
    assert "random numbers" in said
    assert "wrong for this program" not in said


@pytest.mark.parametrize(("case", "varying"), [("sealing", "seal"), ("random_ocall", "log_nonce")])
def test_random_outputs_that_mislead_no_call_are_only_left_out(trace_for, plan, case, varying):
    done = callfold("replay", trace_for(case), plan(LIMIT), "--rounds", 1)
    assert row(done.stdout, "plan").endswith(" same")
    assert f"two plain replays differ on them: 1 of {varying}." in done.stdout
    assert advised(done.stderr)[-1] == case


def test_a_fold_of_a_call_that_was_left_out_is_not_called_the_same(trace_for, plan):
    arguments = ("replay", trace_for("sealing"), plan(LIMIT, memoize("seal")), "--rounds", 1)
    assert row(callfold(*arguments).stdout, "plan").endswith(" not compared: seal")
    left_out = {v["name"]: v["not_compared"] for v in callfold_json(*arguments)["variants"]}
    assert left_out == {"plain": [], "1 memoize": [], "2 memoize": ["seal"], "plan": ["seal"]}


def test_no_variant_is_called_the_same_if_most_calls_were_left_out(trace_for, plan):
    shown = callfold("replay", trace_for("mostly_sealing"), plan(LIMIT), "--rounds", 1).stdout
    assert all(row(shown, name).endswith(" not compared: seal") for name in ("plain", "plan"))
    assert "the results of 20 of 60 ECalls" in shown


def test_an_address_that_is_only_handed_back_is_replayed(trace_for, plan):
    result = callfold_json("replay", trace_for("opaque_pointer"), plan(LIMIT), "--rounds", 1)
    assert [variant["transitions"] for variant in result["variants"]] == [23, 5]
    assert result["caveats"][0].endswith("was not compared: 1 of stream_new.")


def test_a_relative_command_is_to_be_run_from_its_own_folder(program, plan, tmp_path):
    trace, options = tmp_path / "trace.db", ["--edl", program.edl]
    callfold("record", "-o", trace, *options, "--", "./app", "tls", cwd=program.app.parent)
    said = callfold("replay", trace, plan(LIMIT), status=1, cwd=tmp_path).stderr
    assert "from the folder in which it was recorded" in said
    assert advised(said)[-2:] == ["./app", "tls"]


def test_counts_that_vary_are_given_with_their_range(rerun):
    plain, folded = json.loads(rerun("random_count", LIMIT, "--rounds", 5, "--json").stdout)[
        "variants"
    ]
    for variant in (plain, folded):
        counts = sorted(variant["samples_transitions"])
        assert counts[0] < counts[4]
        assert variant["transitions"] == counts[2]
        assert variant["transitions_range"] == [counts[0], counts[4]]
    pairs = zip(plain["samples_transitions"], folded["samples_transitions"], strict=True)
    saved = [before - after for before, after in pairs]
    assert folded["transitions_saved_range"] == [min(saved), max(saved)]
    assert folded["transitions_saved_within_runs"] == 18

    shown = rerun("random_count", LIMIT, "--rounds", 5).stdout
    assert re.match(r"plain +[\d,]+ \([\d,]+ to [\d,]+\) ", row(shown, "plain"))
    assert "Counted within its own runs, 'plan' saved 18 transitions." in shown


def test_the_steady_lines_of_an_output_that_varies_are_compared(rerun):
    right = rerun("noisy", LIMIT, "--rounds", 1).stdout
    assert "the exit status, and 3 of 4 lines of output." in right
    assert row(right, "plan").endswith(" same")
    wrong = rerun("noisy", memoize("write_file"), "--rounds", 1, status=1).stdout
    assert "DIFFERENT: its standard output differs in the lines like 'total 5'" in wrong


def test_a_silent_program_is_not_called_the_same(rerun):
    shown = rerun("only_sealing", memoize("seal"), "--rounds", 1).stdout
    assert row(shown, "plan").endswith(" not compared: output")
    assert "The program prints nothing" in shown


def test_every_run_gets_the_input(rerun, tmp_path):
    keys = tmp_path / "keys"
    keys.write_text("abababab")
    options = ["--input", keys, "--rounds", 2, "--json"]
    result = json.loads(rerun("keys_from_input", LIMIT, *options).stdout)
    assert [v["samples_transitions"] for v in result["variants"]] == [[8, 8], [2, 2]]
    assert (result["lines_compared"], result["caveats"]) == (8, [])

    keys.write_text("aaa")
    (caveat,) = json.loads(rerun("keys_from_input", LIMIT, *options).stdout)["caveats"]
    assert caveat == "The command made 3 transitions, but the predictions are for the trace's 8."


@pytest.mark.parametrize(
    ("plain_runs", "variant", "compared", "difference"),
    [
        (["took  9 ms\nsum 5\n", "took 10 ms\nsum 5\n"], "took 3 ms\nsum 5\n", 1, ""),
        (["took 9 ms\nsum 5\n", "took 8 ms\nsum 5\n"], "took 9 ms\n", 1, "like 'sum 5'"),
        (["took 9\nok", "took 8\nok"], "took 9\nok\nlost", 1, "also prints 'lost'"),
        # The first coins agree by chance, so they are left out with the second ones.
        (["coin 1\ncoin 0\n", "coin 1\ncoin 1\n"], "coin 0\ncoin 0\n", 0, ""),
        (["key ab 0f\nok\n", "key 1c fe\nok\n"], "key dd ee\nok\n", 1, ""),
        (["retry\nok\n", "retry\nretry\nok\n"], "ok\n", 1, ""),
        (["x\ny\n", "y\nx\n"], "y\nx\n", 2, ""),
        (["x\ny\n", "x\ny\n"], "y\nx\n", 2, "its standard output differs"),
    ],
)
def test_which_lines_count_as_steady(tmp_path, plain_runs, variant, compared, difference):
    def printed(text):
        with (tmp_path / "output").open("w+b") as file:
            file.write(text.encode())
            return Printed.read(file)

    expected = ExpectedOutput([printed(text) for text in plain_runs])
    found = expected.difference(printed(variant))
    assert expected.lines_compared == compared
    assert found.endswith(difference) if difference else found == ""
