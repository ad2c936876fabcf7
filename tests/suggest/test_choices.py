"""What the planner suggests for scripted traces, and what it declines."""

import random
from collections import Counter
from dataclasses import replace

import pytest

from callfold.analyzer import PUBLISHED, analyze
from callfold.analyzer.metrics.costs import EngineCosts
from callfold.analyzer.structure.shapes import Body, Shape, Term
from callfold.predict.prediction import predict
from callfold.predict.trace_index import TraceIndex
from callfold.store import Frame, read_plan, write_plan
from callfold.store.plan.caches import Invalidator
from callfold.suggest import suggest
from callfold.suggest.rewrites.bundle.graph_builder import build_graph
from callfold.suggest.source import Access, Derived, PointerUse
from helpers.scripted import Script
from helpers.scripted_advice import of_kind, reason, source, writing

HINTS = """
[calls]
create = { reads = [], writes = ["items[return]", "index"] }
destroy = { reads = [], writes = ["items[item]", "index"], returns = true }
collect = { reads = ["index"], writes = [] }
is_hidden = { reads = ["items[item]"], writes = [], harmless = true }
cookie = { reads = ["items[item]"], writes = [], harmless = true }
name = { reads = ["items[item]"], writes = [], harmless = true }
get = { reads = ["settings[key]"], writes = [], harmless = true }
set = { reads = [], writes = ["settings[slot]"], returns = true }
receive = { reads = ["line"], writes = ["line"] }
why = { reads = ["line"], writes = [], harmless = true }
"""
SPIN = "enclave.c:3: a loop in set may wait for another thread"


def deleting(hints=HINTS, asks=lambda item: item % 4, rounds=4):
    script = Script(hints)
    for batch in range(1, rounds + 1):
        items = list(range(100 * batch, 100 * batch + 8 + batch))
        script.collect(items + [0] * (32 - len(items)), 32, returns=len(items))
        for item in items:
            script.is_hidden(item, returns=item % 4 == 0)
            if asks(item):
                script.cookie(item, returns=7 * item)
                script.destroy(item)
        script.wait(1000)
    return script


def settings(hints=HINTS, reads=20, **options):
    script, values = Script(hints, **options), [10, 11, 12, 13]
    for round_ in range(24):
        values[round_ % 4] += 5
        script.set(round_ % 4, values[round_ % 4])
        for key in range(reads):
            script.get((round_ + key) % 4, returns=values[(round_ + key) % 4])
    return script


@pytest.mark.parametrize(("hints", "basis"), [(HINTS, "declared"), ("", "observed")])
def test_a_delete_loop_folds_by_preload_with_no_guard(hints, basis):
    advice = deleting(hints).advice()
    (prefetch,), (defer,) = of_kind(advice, "prefetch"), of_kind(advice, "defer")
    assert (prefetch.calls, defer.calls) == (["collect", "is_hidden", "cookie"], ["destroy"])
    assert str(prefetch.count) == "return"
    assert [getter.guards for getter in prefetch.do] == [(), ()]
    assert {(r.basis, r.enabled) for r in (prefetch, defer)} == {(basis, bool(hints))}
    assert advice.by_preload.transitions == len(deleting().calls) - 5
    assert advice.enabled.transitions == advice.by_preload.transitions * bool(hints)


def test_the_shares_add_up_and_the_written_plan_saves_that(tmp_path):
    script = deleting()
    advice = script.advice()
    write_plan(advice.plan, tmp_path / "plan.toml")
    plan = read_plan(tmp_path / "plan.toml")
    prediction = predict(script.trace, plan)
    assert {s.id: s.transitions_saved for s in plan.suggestions} == {
        n: share.saved for n, share in prediction.shares.items()
    }
    assert prediction.saved == advice.transitions_saved
    for suggestion in advice.suggestions:
        alone = predict(script.trace, replace(plan, suggestions=(suggestion.rewrite,)))
        assert alone.saved == suggestion.transitions_saved_alone


@pytest.mark.parametrize("cost", ["call", "graph", "queued", "fetched"])
def test_each_of_the_engines_costs_is_charged_for_what_it_is_for(cost):
    script, free = deleting(), EngineCosts(0, 0, 0, 0)
    before, after = (
        suggest(analyze(script.trace, replace(PUBLISHED, engine=engine))).by_preload
        for engine in (free, free._replace(**{cost: 1}))
    )
    made = Counter(call.name for call in script.calls)
    # Each collect is a graph, and one more flushes the queue.
    times = {"call": 5, "graph": 5, "queued": made["destroy"]}
    times["fetched"] = 2 * made["is_hidden"]
    assert before.predicted_ns - after.predicted_ns == pytest.approx(times[cost])


@pytest.mark.parametrize(("share", "is_kept"), [(0.5, True), (0.9, False)])
def test_a_gain_within_the_noise_is_declined(share, is_kept):
    script = Script(HINTS)
    for value in range(40):
        script.set(value, value)
    engine = EngineCosts(call=0, graph=0, queued=share * PUBLISHED.ecall_ns, fetched=0)
    advice = suggest(analyze(script.trace, replace(PUBLISHED, engine=engine)))
    assert bool(of_kind(advice, "defer")) == is_kept
    assert is_kept or "within the noise" in reason(advice, "defer", "set")


@pytest.mark.parametrize(("others", "is_kept"), [(100, True), (1000, False)])
def test_a_plan_that_does_not_pay_for_the_engine_is_declined(others, is_kept):
    script = Script(HINTS)
    for _ in range(12):
        script.get(1, returns=7)
    for n in range(others):
        script.wait(1000)
        script.receive(n.to_bytes(8, "little"), returns=n)
    advice = script.advice()
    assert bool(of_kind(advice, "memoize")) == is_kept
    assert is_kept or "less than the engine adds" in reason(advice, "memoize", "get")


def test_a_getter_that_the_program_seldom_asks_is_not_fetched():
    advice = deleting(asks=lambda item: item % 4 == 1).advice()
    assert [prefetch.calls for prefetch in advice.plan.prefetches] == [["collect", "is_hidden"]]
    assert "mostly false" in reason(advice, "prefetch", "cookie")


def test_a_result_is_passed_on_whatever_it_is():
    script = Script(HINTS)
    for status in [-2, 8, -3, 5, -4, -5, 8, -6] * 4:
        script.receive(b"12345678", returns=status)
        if status < 0:
            script.why(status, returns=-status)
    (prefetch,) = of_kind(script.advice(), "prefetch")
    (getter,) = prefetch.fetch
    assert (str(getter.arguments["status"]), getter.guards) == ("return", ())


def test_an_output_buffer_is_fetched_at_its_latest_size():
    script = Script(HINTS)
    for item in range(1, 20):
        script.create(0, returns=1000 + item)
        script.name(b"item %03d" % item, 8, 1000 + item)
    (prefetch,) = of_kind(script.advice(), "prefetch")
    assert {k: str(v) for k, v in prefetch.fetch[0].arguments.items()} == {
        "room": "latest room",
        "item": "return",
    }
    assert prefetch.transitions_saved_by_preload == 18


@pytest.mark.parametrize("hints", [HINTS, ""])
def test_a_setter_drops_only_its_own_key(hints):
    (memo,) = of_kind(settings(hints).advice(), "memoize")
    assert Invalidator("set", (("key", "slot"),)) in memo.invalidated_by
    assert Invalidator("poke") in memo.invalidated_by, "nothing is known of that call"
    assert memo.enabled == bool(hints)


def test_destroying_a_handle_invalidates_its_answers():
    hints = HINTS.replace('["items[item]", "index"]', '["index"]')
    hints += '[handles.item]\ntype = "uint64_t"\ncreate = ["create"]\ndestroy = ["destroy"]\n'
    (prefetch,) = of_kind(deleting(hints).advice(), "prefetch")
    assert Invalidator("destroy", (("item", "item"),)) in prefetch.do[0].invalidated_by


def test_the_hints_name_the_cause_among_calls_that_always_come_together():
    script = Script(HINTS + 'poke = { reads = [], writes = ["other"] }')
    for value in range(10, 30):
        script.poke(0)
        script.set(0, value)
        for _ in range(4):
            script.get(0, returns=value)
    script.set(0, 0)
    (repeat,) = [r for r in analyze(script.trace).repeats if r.function.name == "get"]
    assert [by.call for by in repeat.invalidators] == ["set"]


def test_more_writes_than_reads():
    assert "more writes than reads" in reason(settings(reads=1).advice(), "memoize", "get")


def test_no_cache_that_the_trace_contradicts():
    advice = settings(HINTS.replace("settings[slot]", "other")).advice()
    assert "get" not in advice.plan.caches
    assert "the trace contradicts it" in reason(advice, "memoize", "get")


def poking(hints=""):
    script = Script(hints)
    for n in range(40):
        script.poke(n % 2)
    return script


@pytest.mark.parametrize(
    ("hints", "derived", "why"),
    [
        ("", None, "only looks pure"),
        ('[calls]\npoke = { reads = [], writes = ["x"] }', None, "hints say that it writes x"),
        ("", source(poke=writing("total")), "it writes total at enclave.c:7"),
        ("", source(poke=Derived(varies="it reads the clock")), "may change by itself"),
        (
            "[calls]\npoke = { reads = [], writes = [] }",
            source(poke=writing("total")),
            "nothing; it",
        ),
    ],
)
def test_a_mutator_with_a_constant_result_is_never_memoized(hints, derived, why):
    advice = poking(hints).advice(derived)
    assert not advice.plan.caches
    assert not any(defer.enabled for defer in advice.plan.defers)
    assert why in reason(advice, "memoize", "poke")
    assert len(advice.contradictions) == bool(hints and derived)


@pytest.mark.parametrize(
    ("hints", "derived", "basis"),
    [
        ("", None, "observed"),
        ('[calls]\npoke = { reads = [], writes = ["x"], returns = 0 }', None, "declared"),
        ("", source(poke=writing("total", constant=0)), "derived"),
    ],
)
def test_a_constant_result_lets_a_call_wait(hints, derived, basis):
    (defer,) = of_kind(poking(hints).advice(derived), "defer")
    assert (defer.results, defer.basis, defer.enabled) == ({"poke": 0}, basis, basis != "observed")


def test_a_declared_result_that_the_trace_denies():
    script = poking('[calls]\npoke = { reads = [], writes = ["x"], returns = 0 }')
    script.poke(0, returns=-1)
    advice = script.advice()
    assert not of_kind(advice, "defer")
    assert advice.contradictions == ["the hints say that poke returns 0; the trace also has -1"]


def test_an_idempotent_call_is_skipped():
    hints = '[calls]\npoke = { reads = [], writes = ["x[key]"], idempotent = { if_result = 0 } }'
    (memo,) = of_kind(poking(hints).advice(), "memoize")
    assert (memo.idempotent, memo.only_result, memo.transitions_saved_by_preload) == (True, 0, 38)
    assert Invalidator("poke", (("key", "key"),)) in memo.invalidated_by


def test_what_the_source_cannot_tell_apart_is_left_to_the_hints():
    reader = Derived(reads=frozenset([Access("untyped memory"), Access("line")]))
    advice = settings().advice(source(get=reader, receive=writing("line"), set=writing("line")))
    (memo,) = of_kind(advice, "memoize")
    assert (memo.basis, advice.contradictions) == ("declared", [])
    assert memo.invalidated_by == (Invalidator("set", (("key", "slot"),)),)


def test_a_result_that_varies_contradicts_the_hints():
    advice = settings().advice(source(get=Derived(varies="enclave.c:3: it reads the clock")))
    assert not advice.plan.caches
    assert ["it reads the clock" in text for text in advice.contradictions] == [True]


def test_the_source_gives_keys_and_corrects_a_hint():
    reader = Derived(reads=frozenset([Access("settings", "key")]))
    derived = source(get=reader, set=writing("settings", "slot"))
    for hints in ("", HINTS.replace("settings[slot]", "other")):
        advice = settings(hints).advice(derived)
        (memo,) = of_kind(advice, "memoize")
        assert (memo.basis, memo.enabled) == ("derived", True)
        assert memo.invalidated_by == (Invalidator("set", (("key", "slot"),)),)
        assert [
            "may change get: set writes settings" in text for text in advice.contradictions
        ] == [True] * bool(hints)


@pytest.mark.parametrize(
    ("derived", "hint", "why"),
    [
        (writing("x", blocks="it waits at enclave.c:9"), "", "may block"),
        (writing("x", thread_bound="it reads a __thread variable"), "", "depends on its thread"),
        (writing("x", ocalls=frozenset(["note"])), "", "OCall note would come late"),
        (None, ", thread_bound = true", "depends on its thread"),
    ],
)
def test_a_call_that_must_not_move_is_not_deferred(derived, hint, why):
    script = settings(HINTS.replace('["settings[slot]"]', f'["settings[slot]"]{hint}'))
    assert why in reason(script.advice(derived and source(set=derived)), "defer", "set")


@pytest.mark.parametrize(
    ("hints", "derived", "deferred"),
    [
        ("", None, False),
        ("", source(fill=writing("x", pointers={"target": PointerUse(writes=True)})), False),
        ("", source(fill=writing("x", pointers={"target": PointerUse()})), True),
        ('[calls.fill.pointers]\ntarget = "identity"', None, True),
    ],
)
def test_a_void_call_with_a_user_check_pointer_needs_a_role(hints, derived, deferred):
    script = Script(hints)
    for n in range(20):
        script.fill(0x1000 + n)
    advice = script.advice(derived)
    assert bool(of_kind(advice, "defer")) == deferred
    assert deferred or "give that user_check pointer a role" in reason(advice, "defer", "fill")


@pytest.mark.parametrize("keeps", [False, True])
def test_a_buffer_whose_address_is_kept_is_not_copied_into_a_queue(keeps):
    script = Script('[calls.fill.pointers]\ntarget = "in"')
    for n in range(20):
        script.fill(0x1000 + n)
    use = PointerUse(reads=True, keeps=keeps)
    advice = script.advice(source(fill=writing("x", pointers={"target": use})))
    assert bool(advice.plan.defers) != keeps
    assert not keeps or "keep the address of 'target'" in reason(advice, "defer", "fill")


def test_a_lock_rules_out_only_the_worker():
    locks = "enclave.c:3: it calls sgx_thread_mutex_lock"
    advice = settings("").advice(
        source(get=Derived(frozenset([Access("x")]), blocks=locks), set=writing("x", blocks=locks))
    )
    assert {s.rewrite.kind for s in advice.suggestions if s.rewrite.enabled} >= {"memoize", "defer"}
    assert not advice.plan.switchless


def test_a_write_through_a_pointer_that_the_program_gave_is_not_deferred():
    derived = source(set=writing("untyped memory", writes_host="enclave.c:7: it writes through"))
    assert "may be watching" in reason(settings("").advice(derived), "defer", "set")


def test_no_call_is_moved_onto_a_thread_that_may_hold_its_lock():
    locks = "enclave.c:3: it calls sgx_thread_mutex_lock"
    derived = source(set=writing("x", blocks=locks), poke=writing("lock", keeps_lock=True))
    assert "a lock that poke keeps" in reason(settings("").advice(derived), "defer", "set")


def test_the_hints_may_vouch_for_a_wait_for_the_calls_under_way():
    derived = source(set=writing("x", blocks="it spins", may_spin=SPIN, awaits_calls=True))
    assert "may block" in reason(settings("").advice(derived), "defer", "set")
    assert [defer.basis for defer in settings().advice(derived).plan.defers] == ["declared"]


def test_a_call_that_may_spin_is_deferred_only_with_a_hint_or_approval():
    for hints, basis in (("", "observed"), (HINTS, "declared")):
        (defer,) = settings(hints).advice(source(set=writing("x", may_spin=SPIN))).plan.defers
        assert (defer.basis, defer.enabled) == (basis, bool(hints))


def test_the_source_does_not_vouch_for_the_thread_on_which_an_ocall_runs():
    script = Script()
    for n in range(300):
        script.note(n, inside=script.receive(b"%08d" % n, returns=n))
    advice = script.advice(source(receive=writing("line", ocalls=frozenset(["note"]))))
    assert [(hot.ecalls, hot.enabled) for hot in advice.plan.switchless] == [(("receive",), False)]


def test_an_identity_that_is_followed_is_reported():
    script = Script('[calls.fill.pointers]\ntarget = "identity"')
    for n in range(20):
        script.fill(0x1000 + n)
    advice = script.advice(source(fill=writing("x", pointers={"target": PointerUse(writes=True)})))
    assert not advice.plan.defers
    assert ["it may be followed" in text for text in advice.contradictions] == [True]


def test_short_calls_go_hot_but_not_the_sdks_synchronisation():
    script = Script(HINTS)
    for n in range(300):
        script.note(n, inside=script.receive(b"%08d" % n, returns=n))
        script.sgx_thread_wait_untrusted_event_ocall(0, inside=script.poke(n, returns=n))
    advice = script.advice()
    hot = {tuple(rewrite.calls): rewrite.enabled for rewrite in of_kind(advice, "switchless")}
    assert hot == {("receive",): True}
    assert "calls back into the enclave" in reason(advice, "switchless", "note")
    assert "it blocks" in reason(advice, "switchless", "poke")
    assert not any("sgx_thread_wait_untrusted_event_ocall" in d.calls for d in advice.declined)


def receiving_and_poking(hint, *, takes=1000, pause=0, receives=30):
    """`receive` is frequent, and `poke` far too rare to pay for a worker by itself."""
    script = Script(HINTS + hint)
    for burst in range(20):
        for n in range(receives):
            script.receive(b"%04d%04d" % (burst, n), returns=n)
        script.wait(pause)
        script.poke(burst, returns=burst, takes=takes)
    return [hot.ecalls for hot in script.advice().plan.switchless if hot.enabled]


POKE = 'poke = { reads = ["line"], writes = ["line"]%s }'


def test_a_rare_call_shares_the_worker_that_a_frequent_one_pays_for():
    assert receiving_and_poking(POKE % "") == [("receive", "poke")]
    assert receiving_and_poking(POKE % "", receives=2) == []


@pytest.mark.parametrize(
    ("hint", "options"),
    [
        ("", {}),
        (POKE % ", blocks = true", {}),
        (POKE % ", thread_bound = true", {}),
        (POKE % "", {"takes": 30_000}),
        (POKE % "", {"pause": 200}),
    ],
)
def test_a_rare_call_that_is_unproven_unfit_long_or_alone_stays_ordinary(hint, options):
    assert receiving_and_poking(hint, **options) == [("receive",)]


@pytest.mark.parametrize("options", [{"takes": 500_000}, {"takes": 1000, "pause": 50_000}])
def test_nothing_is_said_where_nothing_can_be_gained(options):
    script = Script(HINTS.replace(", returns = true", ""))
    for n in range(300):
        script.set(n % 200, n, takes=options["takes"])
        script.wait(options.get("pause", 0))
    advice = script.advice()
    assert (advice.suggestions, advice.transitions_saved) == ([], 0)
    assert "cookie" in advice.unseen
    assert not {"set", "enter"} & set(advice.unseen)


@pytest.mark.parametrize("seed", range(5))
def test_random_questions_get_no_cache_and_no_prefetch(seed):
    script, chance = Script(), random.Random(seed)
    for _ in range(600):
        name = chance.choice(["get", "find", "cookie", "why"])
        script.call(name, [chance.randrange(40)], returns=chance.randrange(40))
    assert not script.advice().plan.caches


def test_the_traced_calls_that_the_source_leaves_unknown_are_named():
    unknown = Derived(unknown="it has no definition")
    assert settings().advice().underived is None
    advice = settings().advice(source(get=unknown, poke=unknown))
    assert advice.underived == {"get": "it has no definition"}


def test_an_enclave_without_the_runtime_is_told_so():
    advice = settings(has_runtime=False).advice()
    assert advice.needs_runtime
    assert of_kind(advice, "memoize")


def test_no_prefetch_whose_trigger_is_nearly_always_answered_from_a_cache():
    script = Script("""[calls]
        is_hidden = { reads = [], writes = [] }
        cookie = { reads = ["items"], writes = [], harmless = true }
        poke = { reads = [], writes = ["items"] }""")
    for round_ in range(40):
        script.poke(999, returns=round_ + 1000)
        for key in range(8):
            script.is_hidden(key, returns=key + 100)
            script.cookie(key, returns=round_)
    advice = script.advice()
    assert [memo.call for memo in advice.plan.memos] == ["is_hidden"]
    assert not advice.plan.prefetches
    assert "too few answers" in reason(advice, "prefetch", "cookie")


def test_a_branch_within_a_branch_keeps_its_own_test():
    script, passes = Script(), []
    get, poke, why = (Term((Frame("f"),), name, name, Body()) for name in ("get", "poke", "why"))
    for n in range(12):
        passes.append({get: script.get(0, returns=n % 3 > 0)})
        if n % 3:
            passes[-1][poke] = script.poke(0, returns=n % 2)
            passes[-1] |= {why: script.why(0)} if n % 2 else {}
    _, outer = build_graph(TraceIndex(script.trace), Shape([get, poke, why], passes))
    _, inner = outer.body
    assert (str(outer.test), str(inner.test)) == ("get != 0", "poke != 0")
    assert [step.call for step in inner.body] == ["why"]
