import re
import struct

import pytest

from callfold.edl import Buffer, Layout, apply_hints, read_hints
from callfold.edl.hints.draft import draft_hints
from callfold.edl.hints.hints import parse_hints
from callfold.edl.marshalling.packed_layout import pack_layout
from callfold.errors import CallfoldError
from callfold.tables import TomlTable

BODY = """
    struct key { int a; int b[2]; };
    trusted {
        public struct rule *rule_create([user_check] const struct key *key);
        public void rule_destroy([user_check] struct rule *rule);
        public void f([user_check] const struct rule *rule, [user_check] void *out, size_t len,
                      [user_check] uint64_t *ids, int n, [in] int *copied, double scale);
        public void name([user_check] const char *text, [user_check] short grid[2][3]);
        public void unsized(gone_t value, [user_check] int *p);
    };
"""
ROLES = """
[calls.f.pointers]
rule = "identity"
out = { role = "out", size = "len" }
ids = { role = "inout", count = "n" }
[calls.rule_create.pointers]
key = "in"
[calls.name.pointers]
grid = "out"
[calls.unsized.pointers]
p = "out"
"""


@pytest.fixture
def plain(layout):
    return layout(BODY)


@pytest.fixture
def hints(plain, write):
    return lambda text: read_hints(write("h.toml", text), plain)


def test_roles_become_buffers_that_no_bridge_copies(plain, hints):
    calls = apply_hints(plain, hints(ROLES)).by_name
    rule, out, _, ids, *_ = calls["f"].parameters
    assert rule.is_unchecked and not out.is_unchecked
    assert [hints(ROLES).is_identity("f", field) for field in (rule, out)] == [True, False]
    assert out.buffer == Buffer(False, True, "void", "len", 1, copied=False)
    assert ids.buffer == Buffer(True, True, "uint64_t", 8, "n", is_list=True, copied=False)
    assert calls["rule_create"].parameters[0].buffer.size == 12
    assert calls["name"].parameters[1].buffer.size == 12
    assert calls["f"].parameter("copied").buffer.copied


def test_roles_say_nothing_of_effects(hints):
    assert hints(ROLES).effects == {}
    assert hints('[calls.f]\nreads = ["a"]\nwrites = []').effects["f"].reads == {"a"}


def test_a_trace_can_carry_the_applied_layout(plain, hints):
    given = hints(ROLES)
    applied = Layout.from_json(apply_hints(plain, given).to_json())
    assert applied.digest == plain.digest
    assert parse_hints(TomlTable(given.data, "trace"), applied) == given
    assert apply_hints(applied, given) == applied


def test_the_tracer_is_told_which_buffers_are_unchecked(layout, write):
    plain = layout("trusted { public void f([user_check] int *a, [in] int *b); };")
    hints = read_hints(write("h.toml", 'calls.f.pointers.a = "in"'), plain)
    fields = pack_layout(apply_hints(plain, hints))[32:]
    assert [flags for (flags,) in struct.iter_unpack("<8xI36x", fields)] == [64 | 34, 34]


@pytest.mark.parametrize("spelling", ["struct rule*", "struct  rule *", "const struct rule*"])
def test_a_handle_is_known_however_it_is_spelled(plain, hints, spelling):
    given = hints(f'[handles.rule]\ntype = "{spelling}"\ncreate = ["rule_create"]')
    rule, out, *_ = plain.by_name["f"].parameters
    assert given.handle_of(rule)
    assert not given.handle_of(out)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[calls.f", "h.toml:1:"),
        ("[call.f]", "did you mean 'calls'"),
        ("[calls.rule_crate]", "did you mean 'rule_create'"),
        ("calls.f.reads = []", "'writes' is missing"),
        ("calls.f.pointers = 3", "'pointers' must be a table"),
        ('calls.f.pointers.rul = "in"', "did you mean 'rule'"),
        ('calls.f.pointers.len = "in"', "not a user_check pointer"),
        ('calls.f.pointers.copied = "in"', "not a user_check pointer"),
        ("calls.f.pointers.ids = 3", "must be a role"),
        ('calls.f.pointers.ids = "input"', "must be identity, in, out, inout or string"),
        ("calls.f.pointers.ids = { size = 3 }", "'role' is missing"),
        ('calls.f.pointers.out = "out"', "the size of void is unknown"),
        ('calls.f.pointers.rule = "in"', "name its header with -I"),
        ('calls.f.pointers.ids = { role = "identity", size = 8 }', "takes no size"),
        ('calls.f.pointers.ids = "string"', "a string is of char or wchar_t"),
        ('handles.h = { type = "", create = ["f"] }', "f does not give a"),
        ('calls.f.pointers.ids = { role = "in", size = "scale" }', "no integer parameter"),
        ('calls.f.pointers.ids = { role = "in", size = "8" }', "without quotes"),
        ('calls.f.pointers.ids = { role = "in", size = 0 }', "a positive number"),
        ('calls.f.pointers.ids = { role = "in", count = true }', "a positive number"),
        ('handles.h = { type = "x_t", create = ["f"] }', "f does not give a x_t"),
    ],
)
def test_a_mistake_is_named(hints, text, message):
    with pytest.raises(CallfoldError, match=r"^h\.toml:") as caught:
        hints(text)
    assert message in str(caught.value)


def test_a_draft_claims_nothing(plain, hints):
    draft = hints(draft_hints(plain))
    assert (draft.handles, draft.effects, draft.pointers) == ((), {}, {})


def test_a_drafts_guesses_can_be_taken_up(plain, hints):
    text = draft_hints(plain)
    taken = hints(re.sub(r"^# (\[handles|\w+ = )", r"\1", text, flags=re.MULTILINE))
    (handle,) = taken.handles
    assert (handle.create, handle.destroy) == (("rule_create",), ("rule_destroy",))
    rule, out, ids = taken.pointers["f"].values()
    assert (rule, out.inward, out.size, ids.count) == (None, False, "len", "n")
    assert taken.pointers["rule_create"]["key"].size == 12
    assert taken.pointers["name"]["text"].is_unchecked_string
    assert "unsized is left out" in text
