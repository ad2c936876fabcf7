"""The simulator must behave as Intel's SDK does: both are held to the same facts."""

import os

import pytest

from helpers.support import CHILD_KEEPS_ENCLAVE, facts, overrunning_urts

INVALID_PARAMETER, ENCLAVE_LOST, INVALID_FUNCTION, OUT_OF_TCS = 2, 4, 0x1001, 0x1003
OUT_OF_MEMORY, CRASHED, STACK_OVERRUN = 3, 0x1006, 0x1009
NOT_ALLOWED, INVALID_ID, FILE_ACCESS = 0x1007, 0x2002, 0x200F
EXPECTED = {
    "values": {"mix": 5322, "weigh": 4, "constructor_ocall": 42},
    "buffers": {
        "in": 10,
        "null_is_null": -1,
        "empty_is_null": -1,
        "in_is_a_copy": 1,
        "out_starts_zeroed": 0,
        "in_out": 138,
        "strings": 4,
        "constant_size": 1,
    },
    "deep copies": {
        "deep_in": 108,
        "deep_shortened": 3,
        "deep_lengthened": INVALID_PARAMETER,
        "deep_member_inside": INVALID_PARAMETER,
        "deep_ocall": 203,
        "deep_ocall_lengthened": INVALID_PARAMETER,
    },
    "bad pointers": {
        "pointer_to_data": INVALID_PARAMETER,
        "pointer_to_heap": INVALID_PARAMETER,
        "pointer_to_stack": INVALID_PARAMETER,
        "inside": 10,
        "outside": 1,
        "wrapping": 0,
        "count_overflows": INVALID_PARAMETER,
        "partial_element": INVALID_PARAMETER,
        "wild_and_overflowing": INVALID_PARAMETER,
        "wild_and_no_enclave": INVALID_ID,
    },
    "ocalls": {
        "ocall": 8,
        "ocall_outside_pointer": INVALID_PARAMETER,
        "ocall_errno": 28,
        "nested_not_allowed": NOT_ALLOWED,
        "nested": 106,
        "private_as_root": NOT_ALLOWED,
    },
    "errno": {
        "errno_at_first_ocall": 33,
        "errno_at_next_ocall": 34,
        "errno_after_ecall": 35,
        "errno_inside": 22,
    },
    "threads": {"mutex": 8001, "out_of_tcs": OUT_OF_TCS},
    "lifetime": {
        "second_enclave_is_fresh": 1,
        "destroyed": INVALID_ID,
        "unknown_id": INVALID_FUNCTION,
        "negative_id": INVALID_FUNCTION,
        "missing_struct": INVALID_PARAMETER,
        "missing_file": FILE_ACCESS,
        "after_fork": 0 if CHILD_KEEPS_ENCLAVE else ENCLAVE_LOST,
    },
}


@pytest.fixture(scope="module")
def printed(programs):
    return facts(programs("abi", threads=4).run(env={**os.environ, "CALLFOLD_SIM_CYCLES": "0"}))


@pytest.mark.parametrize("topic", EXPECTED)
def test_facts(printed, topic):
    assert {name: printed[name] for name in EXPECTED[topic]} == EXPECTED[topic]


def test_every_fact_is_checked(printed):
    assert set(printed) == {name for topic in EXPECTED.values() for name in topic}


def test_malloc_and_the_bridges_draw_on_one_limited_heap(programs):
    assert facts(programs("heap", heap_bytes=8 << 20).run()) == {
        "faults": 0,
        "reserved": 1,
        "malloc_when_full": 0,
        "bridge_when_full": OUT_OF_MEMORY,
        "malloc_afterwards": 1,
        "bridge_afterwards": 0,
    }


def test_the_mock_of_a_stack_overrun_crashes_the_enclave(programs, tmp_path):
    printed = programs("abi", threads=4).run("overrun", env=overrunning_urts(tmp_path))
    assert facts(printed) == {"before": 0, "overrun": STACK_OVERRUN, "afterwards": CRASHED}
