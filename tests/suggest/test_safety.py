"""A suggestion is on only if the source or a hint proves it safe, never by the trace alone."""

import pytest

from callfold.store import write_plan
from callfold.store.plan.caches import Invalidator
from callfold.store.plan.plan import Hazards
from callfold.suggest.facts.call_facts import CallFacts
from callfold.suggest.source import Access, Derived, PointerUse
from helpers.scripted import Script
from helpers.scripted_advice import reason, source, writing

READS = frozenset([Access("x")])
NOTE = frozenset(["note"])
PURE = '[calls.get]\nreads = ["x"]\nwrites = []\n'
WRITER = '[calls.set]\nreads = []\nwrites = ["x"]\n'
THREAD_BOUND = "it depends on its thread's state, which the SDK may reset at each ECall"
HOST = "enclave.c:4: it reads through a pointer that may be the host's"


def repeating(hints, *calls):
    """Scripts 40 rounds. Each call is a name, and a function from n to (*arguments, result)."""
    script = Script(hints)
    for n in range(1, 41):
        for name, values in calls:
            *arguments, result = values(n)
            script.call(name, arguments, returns=result)
    return script


def asking(hints="", key=lambda n: n):
    return repeating(hints, ("poke", lambda n: (n, n + 100)), ("get", lambda n: (key(n), n * n)))


def setting(hints=""):
    return repeating(hints, ("set", lambda n: (0, n, 0)))


def reading(hints=""):
    return repeating(hints, ("get", lambda n: (n % 2, 7)))


@pytest.mark.parametrize(
    ("hints", "harm", "basis"),
    [
        ("", "", "derived"),
        ("", "enclave.c:5: it may divide by zero", "observed"),
        (PURE, "enclave.c:5: it may divide by zero", "observed"),
        ("[calls.get]\nharmless = true", "enclave.c:5: it may divide by zero", "declared"),
    ],
)
def test_a_prefetch_is_on_only_if_its_getter_is_harmless(hints, harm, basis):
    advice = asking(hints).advice(source(poke=writing("x"), get=Derived(READS, harm=harm)))
    (prefetch,) = advice.plan.prefetches
    assert (prefetch.basis, prefetch.enabled) == (basis, basis != "observed")
    if not prefetch.enabled:
        (need,) = prefetch.unvouched
        assert need.name == "harmless:get"
        assert need.why == f"{harm}; a hint can say `harmless = true`"


def test_declared_effects_do_not_make_a_getter_harmless():
    assert [prefetch.enabled for prefetch in asking(PURE).advice().plan.prefetches] == [False]


def test_a_getter_that_may_make_an_ocall_never_goes_ahead():
    derived = source(poke=writing("x"), get=Derived(READS, ocalls=NOTE))
    assert not asking(PURE + "harmless = true").advice(derived).plan.prefetches


@pytest.mark.parametrize("hints", [PURE, PURE + "harmless = true"])
def test_a_constant_of_the_run_reaches_no_plan(hints, tmp_path):
    advice = asking(hints, key=lambda _: 739182465).advice()
    (prefetch,) = advice.plan.prefetches
    assert str(prefetch.fetch[0].arguments["key"]) == "latest key"
    write_plan(advice.plan, tmp_path / "plan.toml")
    assert "739182465" not in (tmp_path / "plan.toml").read_text() + repr(advice.suggestions)


@pytest.mark.parametrize(
    ("trigger", "values", "key", "operand"),
    [
        ("poke", lambda n: (0, n), lambda n: 0, "key"),
        ("why", lambda n: (0, n), lambda n: 0, "latest key"),
        ("why", lambda n: (n, 0), lambda n: n, None),
        ("why", lambda n: (0, n), lambda n: n, "return"),
        ("why", lambda n: (9, n % 2), lambda n: n % 2, None),
        ("create", lambda n: (0, n), lambda n: n, None),
    ],
)
def test_equal_numbers_are_linked_only_if_the_interface_agrees(trigger, values, key, operand):
    script = repeating(PURE + "harmless = true", (trigger, values), ("get", lambda n: (key(n), n)))
    found = [str(p.fetch[0].arguments["key"]) for p in script.advice().plan.prefetches if p.enabled]
    assert found == ([operand] if operand else [])


@pytest.mark.parametrize(
    ("hints", "derived", "basis"),
    [
        ("", writing("x"), "derived"),
        ("", writing("x", harm="enclave.c:6: this access may be out of bounds"), "derived"),
        ("", writing("x", failure="enclave.c:6: it calls abort"), "observed"),
        ("", writing("x", doubt="the enclave may have threads of its own"), "observed"),
        (WRITER, None, "observed"),
        (WRITER + "returns = true", None, "declared"),
        ("[calls.set]\nharmless = true", writing("x", failure="it calls abort"), "declared"),
    ],
)
def test_a_queue_is_on_only_if_its_calls_are_sure_to_return(hints, derived, basis):
    (defer,) = setting(hints).advice(derived and source(set=derived)).plan.defers
    assert (defer.basis, defer.enabled) == (basis, basis != "observed")
    assert (defer.deadline_us == 0) == all(n.name == "always-returns:set" for n in defer.needs)
    assert bool(defer.unvouched) != defer.enabled
    if derived and not defer.enabled:
        assert (derived.failure or derived.doubt) in defer.unvouched[0].why


def test_no_hint_defers_a_call_that_reads_the_programs_memory():
    derived = source(set=writing("x", varies=HOST, reads_host=HOST))
    assert HOST in reason(setting(WRITER + "returns = true").advice(derived), "defer", "set")


def test_a_queue_names_the_calls_that_cannot_hear_from_the_program():
    derived = source(
        set=writing("x"),
        poke=Derived(ocalls=NOTE),
        get=Derived(blocks="it calls sgx_thread_cond_wait"),
        why=Derived(may_spin="a loop may wait"),
        find=Derived(reads_host=HOST),
        fill=Derived(pointers={"target": PointerUse(reads=True)}),
        cookie=Derived(unknown="it has no definition"),
    )
    (defer,) = setting().advice(derived).plan.defers
    assert set(derived.calls) - set(defer.beside) == {
        "poke",
        "get",
        "why",
        "find",
        "fill",
        "cookie",
    }


@pytest.mark.parametrize("ocalls", [NOTE, frozenset()])
def test_nothing_is_queued_beside_an_event_loop(ocalls):
    script = Script()
    script.poke(0, thread=1, takes=10**9)
    script.now = 1000
    for n in range(40):
        script.set(0, n)
    advice = script.advice(source(set=writing("x"), poke=Derived(READS, ocalls=ocalls)))
    assert bool(advice.plan.defers) != bool(ocalls)
    assert not ocalls or "poke is nearly always in the enclave" in reason(advice, "defer", "set")


@pytest.mark.parametrize("is_hinted", [False, True])
def test_a_queued_buffer_needs_memory(is_hinted):
    hints = "[calls.absorb]\nreturns = true" if is_hinted else ""
    script = repeating(hints, ("absorb", lambda n: (b"%04d" % n, 4, 0)))
    derived = source(absorb=writing("x"), create=writing("the heap", keeps_memory="enclave.c:2"))
    (defer,) = script.advice(derived).plan.defers
    assert defer.enabled
    expected = (frozenset(), ()) if is_hinted else ({"absorb"}, ("create",))
    assert (defer.needs_memory, defer.keep_memory) == expected


def test_a_size_that_the_bridge_may_refuse_keeps_a_queue_off():
    script = repeating("", ("weigh", lambda n: (b"%04d" % n, 4, 0)))
    (defer,) = script.advice(source(weigh=writing("x"))).plan.defers
    assert not defer.enabled
    assert "splits an element" in defer.unvouched[0].why


@pytest.mark.parametrize(
    ("derived", "hints", "why"),
    [
        (Derived(READS, allocates="enclave.c:3"), "[calls.get]\nharmless = true", "lack of memory"),
        (Derived(READS, doubt="the enclave may have threads of its own"), PURE, "only hints"),
    ],
)
def test_the_source_alone_does_not_vouch_for_every_cache(derived, hints, why):
    assert why in reason(reading().advice(source(get=derived)), "memoize", "get")
    (memo,) = reading(hints).advice(source(get=derived)).plan.memos
    assert (memo.basis, memo.enabled) == ("declared", True)


@pytest.mark.parametrize("is_hinted", [False, True])
def test_an_answer_with_a_buffer_is_dropped_when_the_heap_changes(is_hinted):
    hints = "[calls.name]\nharmless = true" if is_hinted else ""
    script = repeating(hints, ("name", lambda n: (b"some one", 8, 1, 0)))
    derived = source(name=Derived(READS), create=writing("the heap", keeps_memory="enclave.c:2"))
    (memo,) = script.advice(derived).plan.memos
    assert memo.invalidated_by == (() if is_hinted else (Invalidator("create"),))


def test_a_cache_does_not_let_the_program_past_a_lock_that_is_held():
    locks = "enclave.c:3: it calls sgx_spin_lock"
    holder = Derived(blocks=locks, ocalls=NOTE, holds_lock=True)
    (memo,) = reading().advice(source(get=Derived(READS, blocks=locks), poke=holder)).plan.memos
    assert memo.invalidated_by == (Invalidator("poke"),)


def test_the_worker_takes_no_call_whose_ocall_needs_its_thread():
    declared = "[calls]\nget = { reads = [], writes = ['x'] }\n"
    script = Script(declared + "note = { reads = [], writes = [], thread_bound = true }")
    for n in range(300):
        script.note(n, inside=script.get(n, returns=n))
    assert "its OCall note" in reason(script.advice(), "switchless", "get")


@pytest.mark.parametrize(
    ("hints", "derived", "expected"),
    [
        ("", None, Hazards()),
        (PURE, None, Hazards(contact="")),
        (PURE + "returns = true", None, Hazards(failure="", contact="")),
        (PURE + "harmless = true", None, Hazards("", "", "")),
        ("", Derived(harm="a", failure="b", doubt="c"), Hazards("a", "b", "c")),
        (PURE, Derived(doubt="c", may_spin="d"), Hazards("", "", "")),
        (PURE, Derived(reads_host=HOST), Hazards("", "", HOST)),
        (PURE, Derived(ocalls=NOTE), Hazards("", "", "it may make the OCall note")),
        (PURE, Derived(thread_bound="errno is thread-local"), Hazards("", "", THREAD_BOUND)),
        (PURE + "blocks = true", Derived(), Hazards("", "", "the hints say that it blocks")),
    ],
)
def test_the_patcher_is_told_each_calls_hazards(hints, derived, expected):
    enclave = Script(hints).enclave
    facts = CallFacts(enclave.layout, enclave.hints, {}, derived and source(get=derived))
    assert facts.hazards("get") == expected
