"""The request handlers that are found from the stacks, and the cost of each."""

import pytest

from callfold.analyzer.metrics.requests import check_handlers, find_requests
from callfold.errors import CallfoldError
from helpers.modelled_programs import PAUSE, Loop, Switch, run
from helpers.support import callfold, callfold_json

SERVER = {
    "main": ["create", "serve", "destroy"],
    "serve": [Loop(30, [PAUSE, "dispatch"])],
    "dispatch": [Switch([["handle_get"], ["handle_put"], ["handle_dump"]])],
    "handle_get": ["lookup"],
    "lookup": ["get"],
    "handle_put": ["lookup", "poke"],
    "handle_dump": ["walk"],
    "walk": [Loop(20, ["show"])],
    "show": ["is_hidden", "cookie"],
}


def found(program, *handlers):
    requests = find_requests(run(program).table, handlers)
    return {request.handler: (request.count, request.each) for request in requests}


def test_the_arms_of_a_dispatcher_are_the_handlers():
    assert found(SERVER) == {
        "handle_dump": (10, 40),
        "handle_put": (10, 2),
        "handle_get": (10, 1),
        "create": (1, 1),
        "destroy": (1, 1),
    }


def test_a_pause_tells_apart_two_requests_that_are_each_one_loop():
    program = SERVER | {"dispatch": ["handle_dump"]}
    assert found(program, "handle_dump") == {"handle_dump": (30, 40)}


def test_a_pause_in_the_middle_of_a_request_does_not_count_it_twice():
    program = SERVER | {"handle_dump": ["find", Loop(4, ["cookie", PAUSE])]}
    assert found(program)["handle_dump"] == (10, 5)


def test_the_items_of_a_batch_are_the_requests_of_an_event_loops_stage():
    program = {
        "main": [Loop(6, ["run_ports", PAUSE, "run_timers", PAUSE])],
        "run_ports": [Loop(8, ["forward"])],
        "forward": ["find", "poke", "get"],
        "run_timers": ["why"],
    }
    assert found(program) == {"forward": (48, 3), "run_timers": (6, 1)}


def test_a_walk_over_a_fixed_table_is_one_request():
    program = {
        "main": [Loop(3, ["reconfigure", PAUSE, "run_timers", PAUSE])],
        "reconfigure": [Loop(120, ["configure_table"])],
        "configure_table": ["find", "poke"],
        "run_timers": ["why"],
    }
    assert found(program) == {"reconfigure": (3, 240), "run_timers": (3, 1)}


def test_a_recursive_handler_is_counted_once():
    program = SERVER | {"handle_put": ["get", "descend"], "descend": ["handle_put"]}
    assert found(program)["handle_put"] == (10, 2)


def test_named_handlers_replace_the_search_and_the_outermost_wins():
    assert found(SERVER, "lookup", "handle_put") == {"handle_put": (10, 2), "lookup": (10, 1)}


def test_a_misspelt_handler_is_refused():
    with pytest.raises(CallfoldError, match="function handle_dumb: did you mean handle_dump"):
        check_handlers(run(SERVER).table, ["handle_dumb"])


def test_without_stacks_each_ecall_is_a_request_with_its_ocalls(trace_of):
    trace = trace_of(
        {"name": "query", "duration": 50_000},
        *[{"name": "read", "kind": "ocall", "parent": 1}] * 4,
        {"name": "ping", "start": 90_000},
    )
    assert callfold_json("report", trace)["requests"] == [
        {"handler": "query", "file": "", "is_ecall": True, "count": 1, "transitions": 5},
        {"handler": "ping", "file": "", "is_ecall": True, "count": 1, "transitions": 1},
    ]
    shown = callfold("report", trace, "--request", "query").stdout
    lines = {" ".join(line.split()) for line in shown.splitlines()}
    assert {"83.3% 5 1 5 query [ecall]", "16.7% 1 (outside these requests)"} <= lines
