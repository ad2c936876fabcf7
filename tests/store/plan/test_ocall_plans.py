"""The suggestions for OCalls in a plan's file, and the hints that only an OCall can have."""

import pytest

from callfold.edl.hints.ocall_hints import Expectation, OCallHints
from callfold.errors import CallfoldError
from callfold.store import read_plan, write_plan
from callfold.store.plan.file.plan_writer import format_plan
from helpers.scripted_files import file_script

POST = """kind = "post"
calls = [{ call = "note", only_alone = true }, { call = "say", ignored = true }]"""
ANSWER = (
    'kind = "answer"\ncalls = [{ call = "status", overwrites = ["info"] }, { call = "own_id" }]'
)
CHAIN = 'kind = "chain"\ncall = "seek"\nresult = "offset"\nif = { whence = 0 }\nends = ["put"]'
HOT = 'kind = "switchless"\nocalls = ["put", "get"]\nonly_alone = ["get"]'


def test_each_kind_is_read_as_it_was_written(tmp_path):
    plan = file_script().plan(POST, ANSWER, CHAIN, HOT)
    write_plan(plan, tmp_path / "plan.toml")
    again = read_plan(tmp_path / "plan.toml")
    assert format_plan(again) == format_plan(plan)
    post, answer, chain, hot = again.suggestions
    assert (post.ocalls, post.only_alone, post.ignored) == (("note", "say"), {"note"}, {"say"})
    assert answer.overwritten == {"status": ("info",), "own_id": ()}
    assert (chain.expectation, chain.ends) == (Expectation("offset", ("whence", 0)), ("put",))
    assert hot.only_alone == {"get"}


@pytest.mark.parametrize(
    ("suggestions", "message"),
    [
        (['kind = "post"\ncalls = []'], "needs at least one call"),
        (['kind = "post"\ncalls = [{ call = "say" }]'], "only with `ignored = true`"),
        (['kind = "post"\ncalls = [{ call = "save" }]'], "has no OCall 'save'"),
        (['kind = "post"\ncalls = [{ call = "poke" }]'], "'target' is a user_check pointer"),
        (['kind = "post"\ncalls = [{ call = "visit" }]'], "may call back into the enclave"),
        ([POST.replace("say", "get")], "needs its output 'data'"),
        ([POST.replace("say", "seek")], "needs its errno"),
        (['kind = "answer"\ncalls = [{ call = "note" }]'], "it has no answer"),
        ([ANSWER.replace("info", "infos")], "did you mean 'info'"),
        ([CHAIN.replace("offset", "ofset")], "did you mean 'offset'"),
        ([CHAIN.replace("put", "note")], "note cannot fail in another's place"),
        ([CHAIN.replace("whence = 0", "whence = 0, file = 3")], "one parameter at most"),
        (['kind = "chain"\ncall = "note"\nresult = 0'], "does not return an integer"),
        ([HOT.replace('["get"]', '["seek"]')], "must be in 'ocalls'"),
        ([POST, 'kind = "chain"\ncall = "say"\nresult = 0'], "say is posted, chained or answered"),
    ],
)
def test_a_mistake_in_a_plan_is_named(suggestions, message):
    with pytest.raises(CallfoldError, match=message):
        file_script().plan(*suggestions)


def test_the_hints_of_an_ocall():
    script = file_script("""
        calls.note.late = true
        calls.seek = { expect = "offset", expect_if = { whence = 0 } }
        calls.put.expect = 1
        calls.status.overwrites = ["info"]
    """)
    assert script.enclave.hints.ocalls == {
        "note": OCallHints(is_posted=True, is_late=True),
        "seek": OCallHints(expectation=Expectation("offset", ("whence", 0))),
        "put": OCallHints(expectation=Expectation(1)),
        "status": OCallHints(overwritten=("info",)),
    }


@pytest.mark.parametrize(
    ("hints", "message"),
    [
        ("calls.save.posted = true", "a hint for an OCall, and save is an ECall"),
        ("calls.note.late = 1", "'late' must be"),
        ("calls.seek.expect_if = { whence = 0 }", "'expect_if' needs 'expect'"),
        ("calls.seek.expect = true", "'expect' must be"),
        ('calls.seek = { expect = 0, expect_if = { whence = "set" } }', "'whence' must be"),
        ('calls.get.overwrites = ["data"]', r"no \[in, out\] buffer of get"),
    ],
)
def test_a_mistake_in_the_hints_is_named(hints, message):
    with pytest.raises(CallfoldError, match=message):
        file_script(hints)
