"""The rules of docs/plans.md, one by one."""

import pytest

from callfold.errors import CallfoldError
from callfold.predict.prediction import predict
from helpers.scripted import Script

BY_KEY = '{ call = "set", key = { key = "slot" } }'
DEFER = 'kind = "defer"\ncalls = [{ call = "set" }, { call = "destroy" }, { call = "fill" }]\n'
PREFETCH = """kind = "prefetch"
after = "collect"
for_each = "items"
count = "return"
do = [
  { call = "is_hidden", with = { item = "items[]" } },
  { call = "cookie", with = { item = "items[]" }, if = ["is_hidden() == 0"] },
]
invalidated_by.is_hidden = [{ call = "destroy", key = { item = "item" } }]
invalidated_by.cookie = [{ call = "destroy", key = { item = "item" } }]
"""


def memoize(call="get", invalidators="", more="entries = 8"):
    return f'kind = "memoize"\ncall = "{call}"\ninvalidated_by = [{invalidators}]\n{more}'


def run(script, *suggestions, **options):
    return predict(script.trace, script.plan(*suggestions), **options)


@pytest.fixture
def script():
    return Script()


@pytest.mark.parametrize(("invalidator", "saved"), [('"set"', 0), (BY_KEY, 2), ("", 3)])
def test_an_invalidator_drops_all_answers_or_those_of_its_key(script, invalidator, saved):
    for key in range(3):
        script.get(key)
    script.set(1, 5)
    for key in range(3):
        script.get(key, returns=5 * (key == 1))
    prediction = run(script, memoize("get", invalidator))
    assert prediction.saved == saved
    assert prediction.stale == ([] if invalidator else [script.calls[-2]])


@pytest.mark.parametrize(("slot", "saved"), [(1, 2), (2, 2), (0, 0), (3, 0)])
def test_an_invalidator_outside_the_bounds_of_its_key_drops_all(script, slot, saved):
    for key in (0, 1, 2, None, 0, 1, 2):
        script.set(slot, 0) if key is None else script.get(key)
    bounded = '{ call = "set", key = { key = "slot" }, within = [1, 2] }'
    assert run(script, memoize("get", bounded)).saved == saved


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("within = [1, 2]", "needs a key of one parameter"),
        ('key = { key = "slot" }, within = [2, 1]', "the lesser first"),
        ('key = { key = "slot" }, within = ["a"]', "must be two numbers"),
    ],
)
def test_bad_bounds_are_refused(script, keys, message):
    with pytest.raises(CallfoldError, match=message):
        script.plan(memoize("get", f'{{ call = "set", {keys} }}'))


def test_invalidation_by_value_and_by_a_result(script):
    for value in (1, 2, 1, 2):
        script.find(value, returns=10 * value)
        script.is_hidden(10 * value)
        if len(script.calls) == 4:
            script.destroy(10)
            script.create(0, returns=20)
    by_value = memoize("find", '{ call = "destroy", value = "item" }')
    by_result = memoize("is_hidden", '{ call = "create", key = { item = "return" } }')
    assert [share.saved for share in run(script, by_value, by_result).shares.values()] == [1, 1]


def test_keys_are_compared_as_numbers_not_as_bits(script):
    script.get(-1)
    script.set(255, 0)
    script.get(-1)
    assert run(script, memoize("get", BY_KEY)).saved == 1


@pytest.mark.parametrize(("policy", "saved"), [("lru", 2), ("fifo", 1)])
def test_a_full_cache_drops_its_oldest(script, policy, saved):
    for key in (1, 2, 1, 3, 1):
        script.get(key)
    assert run(script, memoize(more=f'entries = 2\npolicy = "{policy}"')).saved == saved


def test_a_skipped_call_invalidates_nothing(script):
    for value in (1, 1, 1, 2, 1):
        script.set(0, value)
        script.get(0, returns=value)
    itself = '{ call = "set", key = { slot = "slot" } }'
    skip = memoize("set", itself, "entries = 8\nidempotent = true")
    prediction = run(script, skip, memoize("get", BY_KEY))
    assert [share.saved for share in prediction.shares.values()] == [2, 2]
    assert not prediction.stale


def test_only_the_named_result_is_stored(script):
    for result in (4, 0, 0):
        script.poke(1, returns=result)
    prediction = run(script, memoize("poke", '"poke"', "entries = 8\nonly_result = 0"))
    assert (prediction.saved, prediction.stale) == (1, [])


def test_a_call_that_made_an_ocall_is_not_stored(script):
    script.note(1, inside=script.get(1))
    script.get(1)
    assert run(script, memoize()).saved == 0


def test_a_nested_call_invalidates(script):
    script.get(1)
    script.set(1, 0, inside=script.note(1, inside=script.poke(0)))
    script.get(1)
    assert run(script, memoize("get", BY_KEY), DEFER).saved == 0


def test_the_runtimes_own_call_empties_the_caches_and_flushes(script):
    script.get(1)
    script.destroy(1)
    script.enter()
    script.get(1)
    assert run(script, memoize(), DEFER).transitions == 4


def test_a_race_with_an_invalidator_is_no_stale_answer(script):
    script.set(1, 5, thread=1, takes=1500)
    script.now = 100
    script.get(1, returns=0)
    script.wait(5)
    script.get(1, returns=5)
    prediction = run(script, memoize("get", BY_KEY))
    assert (prediction.saved, prediction.stale) == (1, [])


@pytest.mark.parametrize(("capacity", "transitions"), [(256, 3), (4, 4), (1, 7)])
def test_queued_calls_run_with_the_next_and_the_rest_are_flushed(script, capacity, transitions):
    script.get(0)
    for slot in range(8):
        script.set(slot, 0)
    script.get(0, thread=1)
    script.set(0, 0)
    assert run(script, f"{DEFER}capacity = {capacity}").transitions == transitions


def test_a_deadline_costs_a_transition(script):
    script.get(0)
    script.set(0, 0)
    script.wait(20_000)
    script.get(0)
    assert [run(script, DEFER, deadlines=on).saved for on in (False, True)] == [1, 0]


def test_a_queued_call_invalidates_at_once(script):
    script.get(1)
    script.set(1, 5)
    script.get(1, returns=5)
    prediction = run(script, memoize("get", BY_KEY), DEFER)
    assert (prediction.transitions, prediction.stale) == (2, [])


def test_only_a_null_pointer_needs_no_role(script):
    script.get(0)
    for pointer in (0, 0x1234, 0):
        script.fill(pointer)
    script.get(0)
    assert run(script, DEFER).shares[1].queued == {"fill": 2}


@pytest.mark.parametrize(("ignored", "failures"), [("false", 1), ("true", 0)])
def test_another_result_is_a_late_failure(script, ignored, failures):
    script.get(0)
    script.poke(1, returns=-1)
    defer = f'kind = "defer"\ncalls = [{{ call = "poke", result = 0, ignored = {ignored} }}]'
    assert len(run(script, defer).late_failures) == failures


def test_a_delete_loop_takes_two_transitions(script):
    script.collect([1, 2, 3, 4, 0, 0], 6, returns=4)
    for item in (1, 2, 3, 4):
        script.is_hidden(item, returns=item == 2)
        if item != 2:
            script.cookie(item, returns=item)
            script.destroy(item)
    prediction = run(script, PREFETCH, DEFER)
    assert (prediction.before, prediction.transitions) == (11, 2)
    assert (
        prediction.shares[1].fetched == prediction.shares[1].used == {"is_hidden": 4, "cookie": 3}
    )


@pytest.mark.parametrize(("count", "fetched"), [(-1, 0), (1, 1), (9, 2)])
def test_a_count_is_kept_within_the_buffer(script, count, fetched):
    script.collect([1, 2], 2, returns=count)
    assert run(script, PREFETCH).shares[1].fetched["is_hidden"] == fetched


def test_a_call_is_deferred_only_after_one_that_succeeded(script):
    script.set(0, 0)
    script.destroy(1)
    script.poke(0, status=3)
    script.fill(0)
    script.destroy(2)
    assert run(script, DEFER).shares[1].queued == {"destroy": 2}


def test_any_failure_empties_the_caches(script):
    for status in (0, 3):
        script.get(1)
        script.poke(0, status=status)
    script.get(1)
    assert run(script, memoize()).saved == 1


@pytest.mark.parametrize(
    ("sizes", "queued"), [([8, 8, 4], 2), ([8, 9], 0), ([8, None, 8], 0), ([8, None, 0], 1)]
)
def test_a_buffer_waits_only_if_one_as_large_has_fitted(script, sizes, queued):
    script.get(0)
    for size in sizes:
        script.poke(0) if size is None else script.absorb(b"x" * size, size)
    calls = '[{ call = "absorb", needs_memory = true }]'
    defer = f'kind = "defer"\ncalls = {calls}\nkeep_memory = ["poke"]'
    assert run(script, defer).shares[1].queued.total() == queued


def test_a_getter_takes_the_latest_argument_and_at_first_zero(script):
    for key in (0, 5, 5, 6, 6):
        script.poke(0)
        script.get(key)
    prefetch = """kind = "prefetch"
        after = "poke"
        fetch = [{ call = "get", with = { key = "latest key" } }]
        invalidated_by.get = ["poke"]"""
    assert run(script, prefetch).shares[1].used == {"get": 3}


def test_an_element_that_is_zero_gets_no_getters(script):
    script.collect([1, 0, 3], 3, returns=3)
    assert run(script, PREFETCH).shares[1].fetched["is_hidden"] == 2


def test_switchless_saves_no_transition(script):
    for n_ocalls in (20, 100):
        call = script.get(1)
        for n in range(n_ocalls):
            script.note(n, inside=call)
        script.wait(1000)
    prediction = run(script, 'kind = "switchless"\necalls = ["get"]\nocalls = ["note"]')
    # The worker misses the first burst, which is too short, and wakes eight calls into the second.
    assert (prediction.saved, prediction.shares[1].hot) == (0, {"get": 2, "note": 92})
