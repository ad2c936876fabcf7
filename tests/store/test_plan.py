import pytest
from hypothesis import given
from hypothesis import strategies as st

from callfold import examples
from callfold.edl import lay_out, read_edl
from callfold.errors import CallfoldError
from callfold.store import Memo, Plan, read_plan, write_plan
from callfold.store.plan_writer import format_plan

LAYOUT = lay_out(read_edl(examples.ROOT / "flows/flows.edl"))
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
invalidated_by = ["flow_add"]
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


@pytest.mark.parametrize(
    "saved",
    [
        PLAN.replace("\n", "\r\n").encode(),
        PLAN.encode("utf-8-sig"),
        PLAN.encode("utf-16"),
        f"# café\n{PLAN}".rstrip().encode("latin-1"),
    ],
)
def test_files_as_people_save_them(tmp_path, saved):
    assert format_plan(read(tmp_path, saved)) == format_plan(read(tmp_path, PLAN))


@given(st.text(st.characters(exclude_categories=["Cs"])))
def test_any_name_stays_text(tmp_path_factory, name):
    path = tmp_path_factory.getbasetemp() / "named.toml"
    write_plan(Plan(LAYOUT.digest, (Memo(call="flow_lookup", entries=1, function=name),)), path)
    assert read_plan(path, [LAYOUT]).memos[0].function == name


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("version = 1", "version = 2", "it has format 2"),
        (LAYOUT.digest, "0123", "made for another interface"),
        ("entries = 16", "entrees = 16", "unknown key 'entrees'; did you mean 'entries'"),
        ("entries = 16", "entries = 0", "'entries' must be from 1"),
        ("entries = 16", 'entries = "16"', "'entries' must be a whole number"),
        ("entries = 16", "entries = = 16", r"plan.toml:20:\d+: "),
        ("id = 2", "id = 1", "another suggestion has id 1"),
        ('"flow_add"', '"flow_ad"', "no ECall 'flow_ad'; did you mean 'flow_add'"),
        ('for_each = "all"', 'for_each = "hidden"', "no earlier step is named 'hidden'"),
        ("hidden == 0", "hidden is 0", "a comparison such as"),
        ("all.flows[]", "all.port[]", "fills a buffer 'port'"),
        ("all.flows[]", "all.flows", "one is a buffer, and the other is not"),
    ],
)
def test_a_mistake_is_named(tmp_path, old, new, message):
    with pytest.raises(CallfoldError, match=message):
        read(tmp_path, PLAN.replace(old, new))
