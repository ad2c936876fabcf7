"""Suggestions for tests/programs/engine, and a way to put them into a plan."""

from dataclasses import replace
from functools import cache

from callfold.store import Plan
from callfold.store.plan.file.plan_writer import format_plan
from callfold.ui.options.common import read_layout
from helpers.support import PROGRAMS

_BY_ITEM = '[{ call = "item_new", key = { item = "return" } }, { call = "item_free", key = { item = "item" } }]'  # noqa: E501


def memoize(call, invalidators="", more="entries = 8"):
    return f'kind = "memoize"\ncall = "{call}"\ninvalidated_by = [{invalidators}]\n{more}'


def defer(more="deadline_us = 0"):
    return f"""kind = "defer"
        calls = [{{ call = "set", result = 0 }}, {{ call = "append" }}, {{ call = "item_free" }},
                 {{ call = "tell_host" }}]
        {more}"""


BY_KEY = '{ call = "set", key = { key = "key" } }'
GET = memoize("get", BY_KEY)
DEFER = defer()
PREFETCH = f"""kind = "prefetch"
    after = "item_list"
    fetch = [{{ call = "get", with = {{ key = 1 }} }}]
    for_each = "items"
    count = "return"
    do = [
      {{ call = "item_is_hidden", with = {{ item = "items[]" }} }},
      {{ call = "item_name", with = {{ item = "items[]" }}, if = ["item_is_hidden() == 0"] }},
    ]
    invalidated_by.get = [{BY_KEY}]
    invalidated_by.item_is_hidden = {_BY_ITEM}
    invalidated_by.item_name = {_BY_ITEM}"""
AFTER_SET = f"""kind = "prefetch"
    after = "set"
    fetch = [{{ call = "get", with = {{ key = "key" }}, if = ["return == 0", "value >= 1"] }}]
    invalidated_by.get = [{BY_KEY}]"""
HOT = 'kind = "switchless"\necalls = ["get", "set", "item_list", "ask_host"]'
HOT_OCALL = 'kind = "switchless"\nocalls = ["host_answer"]'
EVERYTHING = (
    memoize("get", BY_KEY, 'entries = 5\npolicy = "fifo"'),
    memoize("set", BY_KEY, "entries = 8\nidempotent = true\nonly_result = 0"),
    memoize("journal", '"append"'),
    memoize("twist", more="entries = 2"),
    memoize("extent", '"set", "append"'),
    memoize("ask_host"),
    defer("deadline_us = 0\ncapacity = 3"),
    PREFETCH,
    AFTER_SET,
)


@cache
def _empty_plan(edl):
    layout = read_layout(edl, (PROGRAMS / "plugins",))
    return Plan(layout.digest, (), layout)


def plan_for(edl, path, *suggestions, enabled=True, enclaves=()):
    text = format_plan(replace(_empty_plan(edl), enclaves=enclaves))
    for number, suggestion in enumerate(suggestions, 1):
        text += f"[[suggestion]]\nid = {number}\nenabled = {str(enabled).lower()}\n{suggestion}\n"
    path.write_text(text)
    return path
