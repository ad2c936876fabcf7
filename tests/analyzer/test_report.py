"""What the report says of traces whose every row is known."""

import json

from helpers.support import callfold, callfold_json


def rows(trace):
    return {row["name"]: row for row in callfold_json("report", trace)["calls"]}


def lines(trace):
    shown = callfold("report", trace, "--all").stdout
    return [" ".join(line.split()) for line in shown.splitlines()]


def test_the_tracers_cost_is_subtracted_for_a_call_and_all_below_it(trace_of):
    trace = trace_of(
        {"name": "outer", "duration": 50_000},
        {"name": "out", "kind": "ocall", "parent": 1, "duration": 20_000},
        {"name": "inner", "parent": 2},
        {"name": "tiny", "start": 90_000, "duration": 10},
        tracer_inside_ns=30,
        tracer_total_ns=100,
    )
    medians = {name: row["median_ns"] for name, row in rows(trace).items()}
    assert medians == {"outer": 49_770, "out": 19_870, "inner": 970, "tiny": 0}
    assert any("cost is subtracted: 30 ns a call, and 100 ns" in line for line in lines(trace))


def test_no_subtraction_is_claimed_without_a_measured_cost(trace_of):
    trace = trace_of({"name": "get"})
    report = callfold_json("report", trace)
    assert (report["subtracted"], report["calls"][0]["median_ns"]) == (None, 1000)
    assert not any("subtracted" in line for line in lines(trace))


def test_a_partial_or_lossy_trace_says_so_in_every_form(trace_of):
    reasons = ["attached to a running process", "filtered by name"]
    trace = trace_of({"name": "get"}, partial=json.dumps(reasons), lost=1234)
    text, data = callfold("report", trace), callfold("report", trace, "--json")
    assert "; ".join(reasons) in text.stdout
    assert "1,234 lost" in text.stdout
    assert "; ".join(reasons) in data.stderr
    assert "lost 1,234 calls" in data.stderr
    assert json.loads(data.stdout)["partial"] == reasons


def test_failed_and_unfinished_calls_are_named_and_stay_out_of_the_latencies(trace_of):
    trace = trace_of(
        {"name": "get"},
        *[{"name": "get", "status": 0x1003, "duration": 5}] * 2,
        {"name": "odd", "status": 0x7777},
        {"name": "get", "status": None, "duration": None},
    )
    report = callfold_json("report", trace)
    get, odd = report["calls"]
    assert (get["failures"], get["unfinished"]) == ({"SGX_ERROR_OUT_OF_TCS": 2}, 1)
    assert (get["median_ns"], get["total_ns"], odd["median_ns"]) == (1000, 1000, None)
    assert report["transitions"] == 3  # with no free TCS, a call never enters
    wanted = {"get 2 SGX_ERROR_OUT_OF_TCS", "get 1 unfinished", "odd 1 status 0x7777"}
    assert wanted <= set(lines(trace))


def test_switchless_calls_are_marked_and_make_the_crossings_a_range(trace_of):
    trace = trace_of({"name": "slow"}, *[{"name": "fast", "switchless": 1}] * 3)
    report = callfold_json("report", trace)
    assert (report["transitions"], report["crossings"]) == (4, [1, 4])
    assert [row["switchless"] for row in report["calls"]] == [3, 0]
    shown = lines(trace)
    assert any(line.startswith("fast ecall, switchless 3") for line in shown)
    assert any(line.startswith("Crossings: 1 to 4") for line in shown)


def test_the_switchless_librarys_own_calls_stay_out_of_patterns(trace_of):
    names = ["sl_init_switchless", *["sl_run_switchless_tworker", "get"] * 40]
    report = callfold_json("report", trace_of(*({"name": name} for name in names)))
    assert [pattern["calls"] for pattern in report["patterns"]] == [["get"]]


def test_calls_of_different_files_stay_apart_but_those_of_one_file_join(trace_of):
    enclaves = [(1, "/a.so"), (2, "/a.so"), (3, "/b.so")]
    trace = trace_of(*({"name": "get", "enclave": enclave} for enclave in enclaves))
    report = callfold_json("report", trace)
    counts = [(row["name"], row["enclave"], row["count"]) for row in report["calls"]]
    assert counts == [("get", "/a.so", 2), ("get", "/b.so", 1)]
    assert {"66.7% 2 get in a.so [ecall]", "33.3% 1 get in b.so [ecall]"} <= set(lines(trace))


def test_calls_whose_parents_are_missing_are_still_reported(trace_of):
    trace = trace_of(
        {"name": "out", "kind": "ocall"},
        {"name": "sgx_thread_wait_untrusted_event_ocall", "kind": "ocall", "parent": 999},
        *({"name": "inner", "parent": 1000 + n} for n in range(40)),
    )
    report = callfold_json("report", trace)
    assert (report["transitions"], report["patterns"]) == (42, [])  # each had its own OCall
    assert [(row["sleeper"]["ecall"], row["waker"]) for row in report["waits"]] == [(None, None)]
    assert "app 7 not seen 1 1.00 µs 1.00 µs" in lines(trace)


def test_text_from_a_trace_stays_text(trace_of):
    name = "\x1b[2J[bold]'; DROP TABLE calls"
    done = callfold("report", trace_of({"name": name, "status": 1}, partial=json.dumps([name])))
    assert "\x1b" not in done.stdout + done.stderr
    assert "\\x1b[2J[bold]'; DROP TABLE calls" in done.stdout


def test_a_trace_with_no_calls_gives_an_empty_report(trace_of):
    assert "0 transitions on 0 threads, 0 lost" in lines(trace_of())


def test_a_broadcast_names_who_woke_whom(programs, tmp_path):
    trace = tmp_path / "trace.db"
    programs("locks").record(trace, options=["--payloads"])
    woken = {
        row["sleeper"]["tid"]
        for row in callfold_json("report", trace)["waits"]
        if row["sleeper"]["ecall"] == "await"
        and row["waker"]
        and row["waker"]["ecall"] == "release"
    }
    assert len(woken) == 2
