"""Which OCalls the planner posts, answers ahead, chains and makes hot, and on what terms."""

from dataclasses import replace

import pytest

from callfold.edl.hints.ocall_hints import Expectation
from callfold.suggest.source import OcallFunction
from helpers.scripted_advice import of_kind, reason
from helpers.scripted_files import FILE_CALL, PRINT, file_script, saving, sources

SEEK_HINT = 'calls.seek = { expect = "offset", expect_if = { whence = 0 } }'


def summary(advice, kind):
    """Returns for each OCall "on", "alone", or the assumptions that keep its rewrite off."""
    return {
        name: [need.name for need in rewrite.needs if need.subject == name]
        or ("alone" if name in rewrite.only_alone else "on")
        for rewrite in of_kind(advice, kind)
        for name in rewrite.ocalls
    }


def advice_for(script, **facts):
    return script.advice(sources(script, **facts))


def test_the_source_switches_posts_and_answers_on_and_leaves_a_chain_off():
    advice = advice_for(saving())
    assert summary(advice, "post") == {"note": "on"}
    assert summary(advice, "answer") == {"own_id": "on", "status": "on"}
    assert summary(advice, "chain") == {"seek": ["chained:seek"]}
    assert {r.kind: r.enabled for r in advice.plan.ocall_folds} == {
        "post": True,
        "answer": True,
        "chain": False,
    }
    # An answer is given only once its OCall has come twice.
    assert advice.enabled.transitions == 30 + 2 * 28


def test_the_trace_alone_switches_nothing_on_and_offers_no_answer():
    advice = saving().advice()
    assert not any(rewrite.enabled for rewrite in advice.plan.suggestions)
    assert summary(advice, "post") == {
        "note": ["any-thread:note", "always-returns:note", "unwatched:note"]
    }
    assert "harmless = true" in reason(advice, "answer", "own_id")


WATCHER, HANDLER, MAPPER = (
    {key: "main.c:9"} for key in ("watches_memory", "handles_signals", "shares_memory")
)


@pytest.mark.parametrize(
    ("function", "touches_host", "host", "expected"),
    [
        ({"thread_bound": "x"}, "", {}, ["any-thread:note"]),
        ({"failure": "x"}, "", {}, ["always-returns:note"]),
        ({"blocks": "x"}, "", {}, "alone"),
        ({"blocks": "x"}, "", HANDLER, ["any-thread:note"]),
        ({"state": "x"}, "", WATCHER, "on"),
        ({"state": "x"}, "e.c:1", {}, ["unwatched:note"]),
        ({}, "e.c:1", HANDLER, "on"),
        ({}, "e.c:1", WATCHER, "alone"),
        ({}, "e.c:1", WATCHER | HANDLER, ["unwatched:note"]),
        ({}, "e.c:1", MAPPER, ["unwatched:note"]),
    ],
)
def test_the_terms_of_a_post(function, touches_host, host, expected):
    note = replace(PRINT, **function)
    advice = advice_for(saving(), touches_host=touches_host, host=host, note=note)
    assert summary(advice, "post") == {"note": expected}


def test_what_is_safe_only_alone_is_declined_where_the_trace_has_threads():
    script = saving()
    for _ in range(2):
        script.load(b"12345678", thread=1)
        script.note(b"saved", 5, inside=script.save(0))
    script.calls[-2].start = script.calls[-1].start = 1
    script.calls[-6].start = 0
    advice = advice_for(script, note=replace(PRINT, blocks="host.c:3: it calls write"))
    assert "one thread" in reason(advice, "post", "note")


@pytest.mark.parametrize(("unused", "posted"), [((), False), (["say"], True)])
def test_a_result_keeps_an_ocall_from_being_posted_unless_it_is_unused(unused, posted):
    advice = advice_for(saving(also=["say"]), unused=unused)
    (post,) = of_kind(advice, "post")
    assert ("say" in post.ocalls, "say" in post.ignored) == (posted, posted)
    # A failure that went to an unused result would be lost.
    assert ("say" in of_kind(advice, "chain")[0].ends) != posted


def test_no_ocall_with_a_user_check_pointer_or_an_allow_list_is_posted():
    script = saving("calls.poke.posted = true\ncalls.visit.posted = true", also=["poke", "visit"])
    assert summary(advice_for(script), "post") == {"note": "on"}


def test_a_clock_is_answered_only_by_a_hint_and_an_effect_never():
    clock = OcallFunction(clock="host.c:8: it calls time")
    assert "it calls time" in reason(advice_for(saving(), own_id=clock), "answer", "own_id")
    hints = "calls.own_id = { reads = [], writes = [], harmless = true }"
    assert summary(advice_for(saving(hints), own_id=clock), "answer")["own_id"] == "on"
    assert "own_id" not in summary(advice_for(saving(hints), own_id=FILE_CALL), "answer")


def test_a_buffer_that_the_host_may_read_must_match():
    (answer,) = of_kind(advice_for(saving(), status=OcallFunction()), "answer")
    assert answer.transitions_saved == 28
    hinted = saving('calls.status.overwrites = ["info"]')
    (answer,) = of_kind(advice_for(hinted, status=OcallFunction()), "answer")
    assert (answer.overwritten["status"], answer.transitions_saved) == (("info",), 56)


def test_a_hint_switches_a_chain_on_and_no_query_fails_in_its_place():
    (chain,) = of_kind(advice_for(saving(SEEK_HINT)), "chain")
    assert (chain.enabled, chain.expectation) == (True, Expectation("offset", ("whence", 0)))
    assert chain.ends == ("say", "seek", "put", "get")
    assert chain.transitions_saved == 30


def test_a_chain_takes_only_the_calls_that_meet_its_condition():
    script = saving(SEEK_HINT)
    call = script.save(0)
    script.seek(3, 0, 2, inside=call, returns=4096)
    script.put(3, 0, inside=call, returns=1)
    assert of_kind(advice_for(script), "chain")[0].transitions_saved == 30


def test_a_hint_that_the_trace_contradicts_gives_no_chain():
    advice = advice_for(saving("calls.seek.expect = 0"))
    assert "contradicts the hints: it returned 8" in reason(advice, "chain", "seek")


def test_no_chain_is_offered_that_could_not_report_its_failure():
    script = saving()
    script.seek(3, 5, 0, inside=script.save(0), returns=5)
    assert "no OCall follows it in save" in reason(advice_for(script), "chain", "seek")


def test_an_ecall_with_ocalls_is_deferred_only_if_they_may_be_late():
    def logging(hints):
        script = file_script(hints)
        for n in range(30):
            script.note(b"saved", 5, inside=script.save(n))
        script.load(b"12345678")
        return advice_for(script)

    assert "calls.note.late = true" in reason(logging("calls.note.posted = true"), "defer", "save")
    advice = logging("calls.note.late = true")
    assert [defer.enabled for defer in advice.plan.defers] == [True]
    # The first ECall is not deferred, since nothing shows yet that the enclave is alive.
    assert advice.enabled.transitions == 30 + 29
    assert "save" not in advice.plan.defers[0].beside


@pytest.mark.parametrize(("pause_us", "hot"), [(0, {"put": "on", "seek": "on"}), (500, {})])
def test_the_ocalls_that_are_left_go_hot_if_they_come_in_bursts(pause_us, hot):
    script = file_script()
    for n in range(200):
        call = script.save(n)
        script.seek(3, 0, 1, inside=call, returns=n)
        script.put(3, n, inside=call, returns=1)
        script.note(b"saved", 5, inside=call)
        script.wait(pause_us)
    assert summary(advice_for(script), "switchless") == hot
