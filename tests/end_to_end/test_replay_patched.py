"""`replay --patched` measures a patched build against the plain one."""

import json
import shlex

import pytest

from helpers.folding_case import TRACED, UNTRACED, Case
from helpers.support import callfold


@pytest.fixture(scope="module")
def case(tmp_path_factory):
    """A loop that only a bundle can fold, in a program whose first line is random."""
    return Case(
        tmp_path_factory.mktemp("patched"),
        edl="trusted { public int add(int amount); public uint64_t nonce(void); };",
        enclave="""
            #include "sgx_trts.h"
            static unsigned total;
            int add(int amount) { return (int)(total += (unsigned)amount); }
            uint64_t nonce(void)
            {
                uint64_t number = 0;
                sgx_read_rand((unsigned char *)&number, sizeof number);
                return number;
            }
        """,
        app="""
            static void work(int untraced)
            {
                uint64_t number = 0;
                check(nonce(eid, &number));
                printf("nonce %llu\\n", (unsigned long long)number);
                int totals[50];
                for (int i = 0; i < 50; i++) {
                    check(add(eid, &totals[i], i));
                }
                printf("total %d\\n", totals[49] + untraced);
            }
        """,
    )


def replay(case, patched, plain, *options, **more):
    arguments = [case.trace, case.plan, "--rounds", 2, "--patched", patched, *options]
    return callfold("replay", *arguments, "--", *plain, TRACED, **more)


def joined(command, which=TRACED):
    return shlex.join(map(str, [*command, which]))


def test_a_patched_command_saves_what_was_predicted(case):
    done = replay(case, joined(case.patched_command), case.plain_command, "--json")
    result = json.loads(done.stdout)
    plain, patched = result["variants"]
    assert (plain["samples_transitions"], patched["samples_transitions"]) == ([51, 51], [2, 2])
    assert (patched["name"], patched["same_results"], patched["folds"]) == ("patched", True, True)
    assert patched["transitions_saved"] == patched["predicted_transitions_saved"] == 49
    assert [(s["kind"], s["transitions_saved"]) for s in patched["suggestions"]] == [("bundle", 49)]
    assert (result["lines_compared"], result["lines_printed"]) == (1, 2)
    assert len(patched["samples_ns"]) == 2


def test_a_folder_runs_the_same_command_there(case):
    command = ["./app", "enclave.signed.so"]
    done = replay(case, "../patched", command, "--json", cwd=case.folder / "out")
    assert [v["transitions"] for v in json.loads(done.stdout)["variants"]] == [51, 2]


def test_a_patched_build_that_prints_something_else_fails(case):
    done = replay(case, joined(case.patched_command, UNTRACED), case.plain_command, status=1)
    assert "differs in the lines like 'total 1225'" in done.stdout
    assert "results differ in 'patched'" in done.stderr


def test_the_two_builds_cannot_be_mixed_up(case):
    plain, patched = case.plain_command, case.patched_command
    assert "no ECall through a patch" in replay(case, joined(plain), plain, status=1).stderr
    assert "is a patched build" in replay(case, joined(patched), patched, status=1).stderr
    alone = callfold("replay", case.trace, case.plan, "--", *patched, TRACED, status=1)
    assert "give it with --patched" in alone.stderr


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        (["--patched", "app"], 2, "need the plain program's command"),
        (["--patched", "", "--", "true"], 2, "needs a folder or a command"),
        (["--patched", "'app", "--", "true"], 2, "cannot split"),
        (["--patched", "app", "--hot", "--", "true"], 2, "cannot change a patched build"),
        (["--input", "/dev/null", "--", "true"], 2, "needs a regular file"),
        (["--patched", "./absent", "--", "out/app", "out/enclave.signed.so", 0], 1, "cannot run"),
    ],
)
def test_bad_options_are_refused(case, options, status, message):
    done = callfold("replay", case.trace, case.plan, *options, status=status, cwd=case.folder)
    assert message in done.stderr
