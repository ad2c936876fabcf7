import hashlib
import re
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from callfold.edl import lay_out, read_edl
from callfold.errors import CallfoldError
from callfold.examples import ROOT
from callfold.hotcall.packed.packing import pack_plan
from callfold.store import Memo, Plan, read_plan, write_plan
from callfold.store.plan.file.plan_writer import format_plan
from callfold.ui.graph.before_and_after import rewrite_drawing
from helpers.inputs import examples, mutations

LAYOUT = lay_out(read_edl(ROOT / "flows/flows.edl"))
PLAN = f"""\
version = 1
interface = "{LAYOUT.digest}"

[[suggestion]]
id = 1
kind = "bundle"
function = "delete_flows"
steps = [
  {{ call = "flow_collect", line = 44, via = "collect", as = "all" }},
  {{ for_each = "all", do = [
    {{ call = "flow_is_hidden", as = "hidden", with = {{ flow = "all.flows[]" }} }},
    {{ if = "hidden == 0", do = [{{ call = "flow_destroy", with = {{ flow = "all.flows[]" }} }}] }},
  ] }},
]

[[suggestion]]
id = 2
kind = "memoize"
call = "flow_lookup"
entries = 16
invalidated_by = ["flow_add", {{ call = "flow_destroy", value = "flow" }}]

[[suggestion]]
id = 3
kind = "prefetch"
after = "flow_collect"
fetch = [{{ call = "flow_lookup", with = {{ address = 7 }}, if = ["port != 0"] }}]
for_each = "flows"
count = "return"
do = [
  {{ call = "flow_is_hidden", with = {{ flow = "flows[]" }} }},
  {{ call = "flow_cookie", with = {{ flow = "flows[]" }}, if = ["flow_is_hidden() == 0"] }},
]
invalidated_by.flow_lookup = ["flow_unlink"]
invalidated_by.flow_is_hidden = [{{ call = "flow_add", key = {{ flow = "return" }} }}]
invalidated_by.flow_cookie = []

[[suggestion]]
id = 4
kind = "defer"
capacity = 8
calls = [{{ call = "flow_unlink" }}, {{ call = "flow_add", result = 1, ignored = true }}]

[[suggestion]]
id = 5
kind = "switchless"
ecalls = ["flow_collect"]
"""


def read(folder, data):
    path = folder / "plan.toml"
    path.write_bytes(data if isinstance(data, bytes) else data.encode())
    return read_plan(path, [LAYOUT])


def test_a_plan_survives_writing_and_reading(tmp_path):
    plan = read(tmp_path, PLAN)
    (bundle,), (memo,) = plan.bundles, plan.memos
    assert bundle.calls == ["flow_collect", "flow_is_hidden", "flow_destroy"]
    assert (memo.entries, memo.policy, memo.enabled) == (16, "lru", False)
    assert format_plan(read(tmp_path, format_plan(plan))) == format_plan(plan)


def test_a_call_has_one_cache_whichever_suggestions_name_it(tmp_path):
    cache = read(tmp_path, PLAN).caches["flow_lookup"]
    assert (cache.entries, cache.owner) == (1024, 2)
    assert [by.call for by in cache.invalidated_by] == ["flow_add", "flow_destroy", "flow_unlink"]


def test_a_written_plan_carries_its_interface(tmp_path):
    path, identities = tmp_path / "own.toml", frozenset([("it's", "a name")])
    write_plan(replace(read(tmp_path, PLAN), identities=identities), path)
    plan = read_plan(path)
    assert (plan.layout, plan.identities) == (LAYOUT, identities)
    assert plan.defers[0].results == {"flow_unlink": None, "flow_add": 1}

    path.write_text(path.read_text().replace('"offset":8', '"offset":9'))
    with pytest.raises(CallfoldError, match="layout: it was changed"):
        read_plan(path)
    with pytest.raises(CallfoldError, match=r"it has no \[layout\]"):
        read_plan(tmp_path / "plan.toml")


@pytest.mark.parametrize(
    "saved",
    [
        PLAN.replace("\n", "\r\n").encode(),
        PLAN.encode("utf-8-sig"),
        f"# café\n{PLAN}".rstrip().encode("latin-1"),
    ],
)
def test_files_as_people_save_them(tmp_path, saved):
    assert format_plan(read(tmp_path, saved)) == format_plan(read(tmp_path, PLAN))


def test_utf_16_is_named_as_the_cause(tmp_path):
    with pytest.raises(CallfoldError, match=r"it is UTF-16\. Save it as UTF-8"):
        read(tmp_path, PLAN.encode("utf-16"))


@examples(50)
@given(st.text(st.characters(exclude_categories=["Cs"])))
def test_any_name_stays_text(tmp_path_factory, name):
    path = tmp_path_factory.getbasetemp() / "named.toml"
    write_plan(Plan(LAYOUT.digest, (Memo(call="flow_lookup", entries=1, function=name),)), path)
    assert read_plan(path, [LAYOUT]).memos[0].function == name


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("version = 1", "version = 3", "it has format 3.*upgrade callfold"),
        (LAYOUT.digest, "0123", "made for another interface"),
        ("entries = 16", "entrees = 16", "unknown key 'entrees'; did you mean 'entries'"),
        ("entries = 16", "entries = 0", "'entries' must be from 1"),
        ("entries = 16", 'entries = "16"', "'entries' must be a whole number"),
        ("entries = 16", "entries = = 16", r"plan.toml:20:\d+: "),
        ("id = 2", f"id = {1 << 64}", "'id' does not fit in 64 bits"),
        ('"memoize"', '"memoise"', "plan.toml:18: .*did you mean 'memoize'"),
        ("id = 2", "id = 1", "another suggestion has id 1"),
        ('"flow_add"', '"flow_ad"', ":21: .*no ECall 'flow_ad'; did you mean 'flow_add'"),
        ('for_each = "all"', 'for_each = "hidden"', "no earlier step is named 'hidden'"),
        ("hidden == 0", "hidden is 0", "a comparison such as"),
        ("all.flows[]", "all.port[]", "fills a buffer 'port'"),
        ("all.flows[]", "all.flows", "one is a buffer, and the other is not"),
        ('value = "flow"', 'value = "flw"', "no parameter 'flw'; did you mean 'flow'"),
        ('value = "flow"', 'value = "return"', "flow_destroy has no result"),
        ('flow = "return"', 'return = "return"', "use 'value'"),
        ("invalidated_by.flow_cookie = []", "", "'flow_cookie' is missing"),
        ("address = 7", "", "'address' is missing"),
        ("address = 7", 'address = "flows[]"', "only possible in 'do'"),
        ("address = 7", 'address = "flows"', "neither an integer nor a handle"),
        ("address = 7", "address = 7.5", "a value must be a number"),
        ('for_each = "flows"', 'for_each = "port"', "fills no list 'port'"),
        ("flow_is_hidden()", "flow_cookie()", "no earlier getter is 'flow_cookie'"),
        ("port != 0", "port != 99999999999999999999", "does not fit in 64 bits"),
        ('{ call = "flow_unlink" }', '{ call = "flow_collect" }', "'flows' is an output"),
        ('{ call = "flow_unlink" }', '{ call = "flow_cookie", result = 0 }', "cannot be a getter"),
        ("result = 1, ", "", "'result' is missing"),
        ("capacity = 8", "capacity = 0", "'capacity' must be from 1"),
        ("ecalls", "ocalls", "no OCall 'flow_collect'"),
    ],
)
def test_a_mistake_is_named(tmp_path, old, new, message):
    with pytest.raises(CallfoldError, match=message):
        read(tmp_path, PLAN.replace(old, new))


KEYS = list(re.finditer(r"\w{3,}(?= = |\.\w+ = |]])", PLAN))


def test_every_misspelt_key_gets_its_line_and_the_likely_word(tmp_path):
    for key in KEYS:
        line = 1 + PLAN.count("\n", 0, key.start())
        with pytest.raises(CallfoldError, match=rf"toml:{line}: .*did you mean '{key[0]}'"):
            read(tmp_path, f"{PLAN[: key.end()]}x{PLAN[key.end() :]}")
    assert len(KEYS) > 50


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a = " + "[" * 5000, "nest"),
        ("a = [" + "1," * 600_000 + "]", "over 1 MiB"),
        ("a" + ".a" * 5000 + " = 1", "nest"),
        (PLAN.replace("id = 2", "id = " + "9" * 5000), "number"),
        (PLAN.replace("steps = [", "steps = [" + '{ call = "flow_add" },' * 4100), "4,096 steps"),
    ],
    ids=["lists", "size", "keys", "digits", "steps"],
)
def test_a_plan_past_the_limits_is_refused(tmp_path, text, message):
    with pytest.raises(CallfoldError, match=message):
        read(tmp_path, text)


def test_a_plan_without_end_is_refused():
    with pytest.raises(CallfoldError, match="larger than 16 MiB"):
        read_plan(Path("/dev/zero"))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('"offset":0', '"offset":4000'),
        ('"count":"capacity"', '"count":"nothing"'),
        ('"type":"flow_t"', '"type":"int x = system(0); int"'),
        ('"length_offset":0', '"length_offset":-8'),
    ],
)
def test_a_forged_layout_reaches_no_c(tmp_path, old, new):
    path = tmp_path / "own.toml"
    text = format_plan(read(tmp_path, PLAN)).replace(old, new)
    checksum = hashlib.sha256(text.split("json = '")[1][:-2].encode()).hexdigest()[:16]
    path.write_text(re.sub('checksum = ".*"', f'checksum = "{checksum}"', text))
    with pytest.raises(CallfoldError, match="layout: it was changed"):
        read_plan(path)


@examples(200)
@given(text=mutations(PLAN, "-1", str(1 << 63), "1.5", "true", '""', "[]", "{}", '"host"'))
def test_an_edited_plan_is_refused_or_can_be_used(tmp_path_factory, text):
    folder = tmp_path_factory.getbasetemp()
    try:
        plan = read(folder, text)
    except CallfoldError as error:
        assert str(error).startswith(f"{folder}/plan.toml:")
        return
    assert format_plan(read(folder, format_plan(plan))) == format_plan(plan)
    assert all(rewrite_drawing(each).source for each in plan.suggestions)
    assert pack_plan(replace(plan, suggestions=(*plan.memos, *plan.prefetches, *plan.defers)))
