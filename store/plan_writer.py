"""Writes a plan as TOML, laid out to be read and edited."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import tomlkit

from callfold.paths import replacing
from callfold.store.plan import PLAN_VERSION, Bundle, CallStep, ForEach, Memo, Plan, Step

_PREFACE = """\
# A callfold plan. `callfold replay` measures every suggestion in it. One that rests on the trace
# alone has `enabled = false`: read what it assumes before you turn it on.
"""


def write_plan(plan: Plan, path: Path) -> None:
    with replacing(path) as temporary:
        temporary.write_text(format_plan(plan), encoding="utf-8")


def format_plan(plan: Plan) -> str:
    lines = [_PREFACE, f"version = {PLAN_VERSION}", f"interface = {_toml(plan.interface)}"]
    for suggestion in plan.suggestions:
        lines += ["", "[[suggestion]]", *_suggestion(suggestion)]
    return "\n".join(lines) + "\n"


def format_steps(steps: Sequence[Step], indent: str = "  ") -> Iterator[str]:
    for step in steps:
        if isinstance(step, CallStep):
            parts = [f"call = {_toml(step.call)}", f"line = {step.line}"]
            if step.via:
                parts.append(f"via = {_toml(step.via)}")
            if step.label:
                parts.append(f"as = {_toml(step.label)}")
            if step.arguments:
                pairs = (
                    f"{tomlkit.key(k).as_string()} = {_toml(str(v))}"
                    for k, v in step.arguments.items()
                )
                parts.append(f"with = {{ {', '.join(pairs)} }}")
            yield f"{indent}{{ {', '.join(parts)} }},"
        else:
            key, value = (
                ("for_each", step.count) if isinstance(step, ForEach) else ("if", step.test)
            )
            yield f"{indent}{{ {key} = {_toml(str(value or 'host'))}, do = ["
            yield from format_steps(step.body, indent + "  ")
            yield f"{indent}] }},"


def _suggestion(suggestion: Bundle | Memo) -> Iterator[str]:
    keys = ["id", "kind", "enabled", "basis", "function", "file", "line", "transitions_saved"]
    keys += ["max_pause_us"] if isinstance(suggestion, Bundle) else ["call", "entries", "policy"]
    yield from (f"{key} = {_toml(getattr(suggestion, key))}" for key in keys)
    yield from _list("assumes", suggestion.assumes)
    if isinstance(suggestion, Bundle):
        yield from ("steps = [", *format_steps(suggestion.steps), "]")
    else:
        yield from _list("invalidated_by", suggestion.invalidated_by)


def _list(key: str, values: Sequence[str]) -> list[str]:
    return [f"{key} = [", *(f"  {_toml(v)}," for v in values), "]"] if values else [f"{key} = []"]


def _toml(value: str | int | bool) -> str:
    return tomlkit.item(value).as_string()
