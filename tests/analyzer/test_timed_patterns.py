"""The patterns that rest on times, in traces whose every row is known."""

import pytest

from callfold.analyzer import analyze
from callfold.store import read_trace

WAIT = "sgx_thread_wait_untrusted_event_ocall"
TEACLAVE_WAIT = "u_thread_wait_event_ocall"
MS = 1_000_000


def ecalls(n, duration, *ocalls):
    """Every 2 ms; each OCall is its name, its start in the ECall, and its duration."""
    rows = []
    for start in range(0, 2 * MS * n, 2 * MS):
        rows.append({"name": "work", "start": start, "duration": duration})
        inside = {"kind": "ocall", "parent": len(rows)}
        rows += [{"name": o, "start": start + at, "duration": d, **inside} for o, at, d in ocalls]
    return rows


@pytest.fixture
def found(trace_of):
    def patterns(kind, rows):
        return [p for p in analyze(read_trace(trace_of(*rows))).patterns if p.kind == kind]

    return patterns


def test_ocalls_in_a_tight_loop_are_a_burst(found):
    loop = [(name, 50_000 + 4000 * n, 1000) for n, name in enumerate(["seek", "read"] * 6)]
    (burst,) = found("ocall-burst", ecalls(5, 200_000, ("open", 20_000, 1000), *loop))
    assert (burst.expression, burst.formula) == ("work { ( seek · read )ⁿ }", "1 + 2n")
    assert (burst.variables, burst.transitions) == ({"n": (6, 6)}, 60)
    assert (burst.instances, burst.agreeing) == (5, 5)


@pytest.mark.parametrize(
    "ocalls",
    [
        [("next_batch", 100_000 * n, 1000) for n in range(12)],
        [(WAIT, 4000 * n, 1000) for n in range(12)],
        [(TEACLAVE_WAIT, 4000 * n, 1000) for n in range(12)],
        [("open", 4000, 1000), ("close", 8000, 1000)],
    ],
    ids=["long work between", "synchronisation", "Teaclave's synchronisation", "no loop"],
)
def test_other_ocalls_are_no_burst(found, ocalls):
    assert found("ocall-burst", ecalls(10, 1_500_000, *ocalls)) == []


def test_a_loop_with_an_optional_ocall_is_one_burst(found):
    rows = []
    for number, text in enumerate(["aaabaab", "abaaaab", "aaaaaba", "abababa"]):
        rows.append({"name": "work", "start": MS * number, "duration": 100_000})
        inside = {"kind": "ocall", "parent": len(rows)}
        starts = range(MS * number + 4000, MS * (number + 1), 4000)
        rows += [{"name": n, "start": at, **inside} for n, at in zip(text, starts, strict=False)]
    (burst,) = found("ocall-burst", rows)
    assert (burst.expression, burst.transitions) == ("work { ( a · [ b ] )ⁿ }", 28)


def test_ocalls_on_a_thread_of_the_enclave_are_a_burst(found):
    names = ["poll", "fetch"] * 20
    rows = [{"name": n, "kind": "ocall", "start": 4000 * at} for at, n in enumerate(names)]
    (burst,) = found("ocall-burst", rows)
    assert (burst.expression, burst.formula) == ("( poll · fetch )ⁿ", "2n")
    assert burst.details["inside"] is None


def test_the_same_ocalls_in_ecall_after_ecall_are_a_sequence(found):
    ocalls = ("open", 4000, 1000), ("close", 8000, 1000)
    (sequence,) = found("ocall-sequence", ecalls(10, 100_000, *ocalls))
    assert (sequence.expression, sequence.transitions) == ("work { open · close }", 20)


def test_an_ocall_at_either_end_can_be_reordered(found):
    ocalls = ("clock", 3000, 500), ("read", 50_000, 500), ("log", 96_000, 500)
    patterns = found("reorder", ecalls(10, 100_000, *ocalls))
    assert {(p.calls[0], p.details["at"], p.agreeing) for p in patterns} == {
        ("clock", "start", 10),
        ("log", "end", 10),
    }


def test_an_ocall_in_the_middle_cannot(found):
    assert found("reorder", ecalls(10, 100_000, ("read", 50_000, 500))) == []


@pytest.mark.parametrize(("sleep", "patterns"), [(20_000, 1), (900_000, 0)])
@pytest.mark.parametrize("wait", [WAIT, TEACLAVE_WAIT])
def test_only_short_sleeps_are_contention(found, sleep, patterns, wait):
    contended = found("contention", ecalls(20, MS, (wait, 5000, sleep)))
    assert [(p.calls, p.agreeing) for p in contended] == [(["work", wait], 20)] * patterns


def test_short_calls_come_with_the_workers_cost(found):
    """Busy for 3 ms in every 10, and the worker polls on for half a millisecond."""
    starts = [10 * MS * burst + 10_000 * n for burst in range(20) for n in range(300)]
    (short,) = found("short-call", [{"name": "get", "start": start} for start in starts])
    assert short.calls == ["get"]
    assert short.details["worker_cores"] == pytest.approx(0.36, abs=0.01)


@pytest.mark.parametrize(
    ("every", "row"),
    [(10_000, {"switchless": 1}), (100_000, {"duration": 90_000}), (5 * MS, {})],
    ids=["switchless already", "long", "rare"],
)
def test_no_worker_where_it_would_not_pay(found, every, row):
    assert (
        found("short-call", [{"name": "get", "start": every * n, **row} for n in range(500)]) == []
    )
