"""A true hint never lowers what the suggestions that are on save."""

import random
from dataclasses import replace

import pytest

from callfold.store.plan.caches import Invalidator
from callfold.suggest.source import ANYTHING, Access, Derived, PointerUse
from helpers.scripted_advice import hinted, source, writing

LOCK = "enclave.c:3: it calls sgx_spin_lock"
HANDLE = 'handles.item = { type = "uint64_t", create = ["create"], destroy = ["destroy"] }'
# Each list is in the order in which its lines can be added. `Model` makes all of them true.
TRUE_HINTS = [
    [HANDLE],
    ['calls.create = { reads = ["live"], writes = ["live", "items[return]"] }'],
    ['calls.destroy = { reads = [], writes = ["live", "items[item]"] }'],
    ['calls.collect = { reads = ["live"], writes = [] }'],
    ['calls.is_hidden = { reads = ["items[item]"], writes = [] }'],
    ['calls.cookie = { reads = ["items[item]"], writes = [] }'],
    ['calls.find = { reads = ["live", "items"], writes = [] }'],
    ['calls.get = { reads = ["table"], writes = [] }'],
    ["calls.why = { reads = [], writes = [] }"],
    ['calls.set = { reads = [], writes = ["table"] }', "calls.set.idempotent = true"],
    ['calls.poke = { reads = ["sum"], writes = ["sum"] }', "calls.poke.returns = 0"],
    ['calls.absorb = { reads = ["sum"], writes = ["sum"] }'],
    ['calls.fill = { reads = ["sum"], writes = ["sum"] }'],
    ['calls.fill.pointers.target = "out"'],
    *([f"calls.{name}.returns = true"] for name in ("destroy", "set", "absorb", "fill")),
    *(
        [f"calls.{name}.harmless = true"]
        for name in ("collect", "is_hidden", "cookie", "find", "get", "why")
    ),
]


def reading(*states, through=""):
    return Derived(frozenset(Access(state, through) for state in states))


def changing(**through):
    writes = {Access(*each): "enclave.c:7" for each in through.items()}
    return Derived(writes=frozenset(writes), witnesses=writes)


TRUE_SOURCE = {
    "create": changing(live="", items=""),
    "destroy": changing(live="", items="item"),
    "collect": reading("live"),
    "is_hidden": reading("items", through="item"),
    "cookie": reading("items", through="item"),
    "find": reading("live", "items"),
    "get": reading("table"),
    "set": writing("table"),
    "poke": writing("sum", constant=0),
    "absorb": writing("sum"),
    "fill": writing("sum", pointers={"target": PointerUse(writes=True)}),
}


class Model:
    """An enclave with items and a table, and a random program that uses it."""

    def __init__(self, script, seed):
        self.script, self.random, self.items, self.table = script, random.Random(seed), {}, {}
        for _ in range(6):
            self.add()
        scenes = [self.add, self.remove, self.dump, self.look_up, self.write, self.read, self.feed]
        chosen = self.random.sample(scenes, 4)
        for _ in range(40):
            self.random.choice(chosen)()

    def add(self):
        item = min(set(range(1000, 1100)) - self.items.keys())
        self.items[item] = self.random.randrange(10, 10**6)
        self.script.create(self.items[item], returns=item)
        self.script.cookie(item, returns=7 * self.items[item])

    def remove(self):
        if len(self.items) > 3:
            item = self.random.choice(list(self.items))
            self.script.destroy(item)
            del self.items[item]

    def describe(self, item):
        self.script.is_hidden(item, returns=self.items[item] % 3)
        self.script.cookie(item, returns=7 * self.items[item])

    def dump(self):
        self.script.collect(list(self.items), 64, returns=len(self.items))
        for item in self.items:
            self.describe(item)

    def look_up(self):
        self.add()
        item, value = self.random.choice(list(self.items.items()))
        self.script.why(value, returns=value)
        self.script.find(value, returns=item)
        self.describe(item)

    def write(self):
        slot = self.random.randrange(3)
        self.table[slot] = self.random.randrange(2)
        self.script.set(slot, self.table[slot])

    def read(self):
        for slot in range(3):
            self.script.get(slot, returns=10 * slot + self.table.get(slot, 0))

    def feed(self):
        self.script.poke(self.random.randrange(100))
        self.script.absorb(self.random.randbytes(4), 4)
        self.script.fill(0)


def cautious_source(chance):
    """Returns a source that is right about the model, but shows less than is true of some calls."""
    calls = {}
    for name, call in TRUE_SOURCE.items():
        vague = {Access(ANYTHING): "enclave.c:9"}
        unknown = Derived(frozenset(vague), frozenset(vague), vague, harm="?", failure="?")
        counted = {Access("counter"): "enclave.c:8", **call.witnesses}
        calls[name] = chance.choice(
            [
                call,
                replace(call, harm="it may be out of bounds", failure="it may abort"),
                replace(call, writes=frozenset(counted), witnesses=counted),
                replace(call, doubt="the enclave may have threads of its own"),
                replace(unknown, unknown="it has no definition"),
            ]
        )
    return source(**calls)


@pytest.mark.parametrize("seed", [0, 1, 2, 3, 19, 21, 69])
def test_hints_that_are_added_one_at_a_time_never_lower_the_saving(seed):
    chance = random.Random(seed)
    derived = [None, source(**TRUE_SOURCE), cautious_source(chance)][min(seed % 4, 2)]
    waiting, lines, savings = [list(each) for each in TRUE_HINTS], [], []
    while True:
        Model(script := hinted(*lines), seed)
        savings.append(script.advice(derived).enabled.transitions)
        assert savings[-1] == max(savings), lines[-1]
        if not any(waiting):
            break
        lines.append(chance.choice([each for each in waiting if each]).pop(0))
    assert savings[-1] > 0


def saved(lines, program, derived=None):
    script = hinted(*lines)
    for n in range(1, 41):
        program(script, n)
    return script.advice(derived).enabled.transitions


def test_a_harmless_getter_stays_a_trigger_where_that_saves_more():
    def program(script, n):
        script.poke(n, returns=n + 100 if n % 2 else 0)
        script.find(n + 100, returns=n + 1000)
        script.is_hidden(n + 1000, returns=n % 3)
        script.cookie(n + 1000, returns=7 * n)

    find = replace(reading("items"), harm="it may be out of bounds")
    derived = source(poke=writing("items"), find=find)
    assert saved([], program, derived) == 80
    assert saved(["calls.find.harmless = true"], program, derived) == 80


def test_the_role_of_an_output_that_is_never_asked_for_leaves_the_call_in_the_queue():
    lines = ['calls.fill = { reads = [], writes = ["x"], returns = true }']
    assert saved(lines, lambda script, _: script.fill(0)) == 38
    lines.append('calls.fill.pointers.target = "out"')
    assert saved(lines, lambda script, _: script.fill(0)) == 38


@pytest.mark.parametrize(
    ("derived", "hint"),
    [
        (writing("x", blocks=LOCK), 'writes = ["x"], blocks = true'),
        (writing("a count that always ends as it began"), "writes = []"),
        (writing(ANYTHING), "writes = []"),
    ],
)
def test_effects_leave_a_call_in_the_queue_that_the_source_put_there(derived, hint):
    lines = [f"calls.poke = {{ reads = [], {hint} }}"]
    known = source(poke=replace(derived, constant=0))
    assert saved([], lambda script, n: script.poke(n), known) == 38
    assert saved(lines, lambda script, n: script.poke(n), known) == 38


@pytest.mark.parametrize(
    "derived",
    [
        source(set=writing("x")),
        source(set=writing("x", blocks=LOCK, may_spin="a loop may wait")),
        source(set=writing("x", blocks=LOCK), poke=Derived(keeps_lock=True)),
    ],
)
def test_a_wait_that_the_source_does_not_explain_is_still_heeded(derived):
    lines = ['calls.set = { reads = [], writes = ["x"], blocks = true, returns = true }']
    assert saved(lines, lambda script, n: script.set(0, n), derived) == 0


def test_a_result_may_be_hinted_with_either_sign():
    lines = ['calls.poke = { reads = [], writes = ["x"], returns = 0xffffffff }']
    derived = source(poke=writing("x", constant=-1, failure="it may abort"))
    assert saved(lines, lambda script, n: script.poke(n, returns=-1), derived) == 38


def test_a_handle_drops_no_answer_that_the_source_shows_to_stay():
    def program(script, _):
        script.cookie(1000, returns=7)
        script.destroy(1000)

    derived = source(destroy=writing("live", failure="it may abort"), cookie=Derived(harm="?"))
    assert saved([], program, derived) == saved([HANDLE], program, derived) == 39


def test_a_declared_key_is_joined_with_the_key_from_the_source():
    script = hinted(
        'calls.name = { reads = ["items[room]"], writes = [], harmless = true }',
        'calls.set = { reads = [], writes = ["items[value]"] }',
    )
    for _ in range(40):
        script.name(b"some one", 8, 1)
    derived = source(name=reading("items", through="item"), set=writing("items", "slot"))
    (memo,) = script.advice(derived).plan.memos
    assert memo.invalidated_by == (Invalidator("set", (("room", "value"), ("item", "slot"))),)


def test_a_hinted_getter_is_still_offered_the_cache_that_the_trace_suggests():
    def advice(*lines):
        script = hinted(*lines)
        for n in range(40):
            script.get(n % 2, returns=7)
            script.poke(n + 50, returns=n + 100)
        return script.advice()

    (before,) = advice().plan.memos
    (after,) = advice('calls.get = { reads = ["x"], writes = [] }').plan.memos
    assert (before.transitions_saved, after.transitions_saved, after.enabled) == (38, 38, False)
    assert [need.name for need in after.needs] == ["known-writers:get"]
