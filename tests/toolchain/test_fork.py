"""The simulator behaves across fork as hardware does. Intel's simulation loses the enclave."""

import os

import pytest

from helpers.support import facts, needs_simulator

pytestmark = needs_simulator

UNEXPECTED, OUT_OF_TCS, CRASHED, INVALID_ID = 1, 0x1003, 0x1006, 0x2002
EXPECTED = {
    "state": {"child": 0, "global": 101, "heap": 8},
    "locks": {"child": 0, "total": 9100},
    "slots": {"while_held": OUT_OF_TCS, "children": 0, "afterwards": 101},
    "busy_thread": {"child": 0, "global": 101},
    "destructors": {
        "parent_afterwards": INVALID_ID,
        "before_the_last": 0,
        "child": 0,
        "after_the_last": 2,
    },
    "in_ocall": {"intact": 1, "children": 0, "global": 101},
    "daemon_in_ocall": {"intact": 1, "global": 101},
    "returning_twice": {"first": 0, "second": UNEXPECTED, "afterwards": CRASHED},
    "crash": {"signalled": 1, "in_flight": CRASHED, "afterwards": CRASHED},
}


@pytest.mark.parametrize("case", EXPECTED)
def test_a_child_shares_the_enclave(programs, case):
    environment = {**os.environ, "CALLFOLD_SIM_CYCLES": "0"}
    printed = programs("forking", threads=2).run(case, env=environment, timeout=120)
    assert facts(printed) == EXPECTED[case]


@pytest.mark.skipif("-fsanitize" in os.environ.get("CXX", ""), reason="a sanitizer replaces new")
def test_cxx_objects_are_shared_and_outlive_a_child(programs):
    assert facts(programs("objects").run()) == {"length": 40}
