"""Writes a plan as TOML, laid out to be read and edited."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path

import tomlkit

from callfold.paths import write_file
from callfold.store.plan.assumptions import Assumption
from callfold.store.plan.caches import Getter, Invalidator, Operand
from callfold.store.plan.file.embedded_interface import format_interface
from callfold.store.plan.plan import (
    PLAN_VERSION,
    AnswerAhead,
    Bundle,
    CallStep,
    Chain,
    Defer,
    ForEach,
    Memo,
    OCallFold,
    Patching,
    Plan,
    Post,
    Prefetch,
    Rewrite,
    Spare,
    Step,
    Switchless,
)

_PREFACE = """\
# A callfold plan. `callfold replay` measures every suggestion in it. One that is not proven has
# `enabled = false`. Read what it `assumes` and `needs`, copy each name that holds into `vouched`,
# and then turn it on.
"""


def write_plan(plan: Plan, path: Path) -> None:
    write_file(path, format_plan(plan), private=True)


def format_plan(plan: Plan) -> str:
    lines = [_PREFACE, f"version = {PLAN_VERSION}", f"interface = {_toml(plan.interface)}"]
    if plan.enclaves:
        lines.append(f"enclaves = {_toml(list(plan.enclaves))}")
    digests = {"image_digest": plan.image_digest, "code_digest": plan.code_digest}
    lines += [f"{key} = {_toml(digest)}" for key, digest in digests.items() if digest]
    lines += [
        f"host_sources.{_key(path)} = {_toml(sha)}" for path, sha in plan.host_sources.items()
    ]
    for suggestion in plan.suggestions:
        lines += ["", "[[suggestion]]", *_common(suggestion), *format_rewrite(suggestion)]
    if plan.patching.transitions:
        lines += _patching(plan.patching)
    if plan.layout:
        lines += ["", *format_interface(plan.layout, plan.identities)]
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
                sources = {name: str(source) for name, source in step.arguments.items()}
                parts.append(f"with = {_inline(sources)}")
            yield f"{indent}{{ {', '.join(parts)} }},"
        else:
            key, value = (
                ("for_each", step.count) if isinstance(step, ForEach) else ("if", step.test)
            )
            yield f"{indent}{{ {key} = {_toml(str(value or 'host'))}, do = ["
            yield from format_steps(step.body, indent + "  ")
            yield f"{indent}] }},"


def format_rewrite(rewrite: Rewrite) -> Iterator[str]:
    """Yields the lines that say what the rewrite does, without the keys that all kinds share."""
    if isinstance(rewrite, Bundle):
        yield from _keys(rewrite, "max_pause_us")
        if rewrite.is_judged:
            yield from (*_keys(rewrite, "form"), *_nonempty_lists(rewrite, "ask", "make"))
        if rewrite.note:
            yield from _keys(rewrite, "note")
        yield from ("steps = [", *format_steps(rewrite.steps), "]")
    elif isinstance(rewrite, Memo):
        yield from _keys(rewrite, "call", "entries", "policy", "idempotent", "only_result")
        yield from _list("invalidated_by", map(_invalidator, rewrite.invalidated_by))
    elif isinstance(rewrite, Prefetch):
        yield from _prefetch(rewrite)
    elif isinstance(rewrite, Defer):
        yield from _keys(rewrite, "capacity", "deadline_us")
        yield from _list("calls", (_deferred(rewrite, call) for call in rewrite.results))
        yield from _nonempty_lists(rewrite, "beside", "keep_memory")
    elif isinstance(rewrite, Switchless):
        yield from _list("ecalls", map(_toml, rewrite.ecalls))
        yield from _list("ocalls", map(_toml, rewrite.ocalls))
        if rewrite.only_alone:
            yield from _list("only_alone", map(_toml, sorted(rewrite.only_alone)))
    elif isinstance(rewrite, Chain):
        yield from _chain(rewrite)
    elif isinstance(rewrite, OCallFold):
        yield from _list("calls", (_folded_ocall(rewrite, name) for name in rewrite.ocalls))


def _chain(chain: Chain) -> Iterator[str]:
    yield f"call = {_toml(chain.ocalls[0])}"
    yield f"result = {_toml(chain.expectation.result)}"
    if guard := chain.expectation.guard:
        yield f"if = {_inline(dict([guard]))}"
    yield from _list("ends", map(_toml, chain.ends))


def _folded_ocall(fold: OCallFold, name: str) -> str:
    unread = fold.overwritten.get(name, ()) if isinstance(fold, AnswerAhead) else ()
    flags = {
        "ignored": fold.ignored if isinstance(fold, Post) else (),
        "only_alone": fold.only_alone,
    }
    raised = {key: True for key, calls in flags.items() if name in calls}
    return _inline({"call": name, "overwrites": list(unread) or None, **raised})


def _common(rewrite: Rewrite) -> Iterator[str]:
    yield from _keys(rewrite, "id", "kind", "enabled", "basis", "function", "file", "line")
    yield from _keys(rewrite, "transitions_saved")
    if not isinstance(rewrite, Bundle):
        yield from _keys(rewrite, "transitions_saved_by_preload")
    yield from _list("assumes", map(_toml, rewrite.assumes))
    yield from _assumptions(rewrite)


def _assumptions(rewrite: Rewrite) -> Iterator[str]:
    if rewrite.needs:
        yield from _list("needs", map(_need, rewrite.needs))
    if rewrite.needs or rewrite.vouched:
        yield f"vouched = {_toml(sorted(rewrite.vouched))}"


def _need(need: Assumption) -> str:
    return _inline({"name": need.name, "optional": need.is_optional or None, "why": need.why})


def _patching(patching: Patching) -> Iterator[str]:
    yield from ("", "# For `callfold patch` alone.", "[patch]")
    yield f"transitions = {patching.transitions}"
    if patching.other_enclaves:
        yield f"other_enclaves = {patching.other_enclaves}"
    if patching.source:
        place = asdict(patching.source)
        yield from (f"source.{key} = {_toml(value)}" for key, value in place.items() if value)
    yield from (f"undo.{_key(name)} = {_toml(by)}" for name, by in patching.undo.items())
    for name, invalidators in patching.getters.items():
        yield from _list(f"getters.{_key(name)}", map(_invalidator, invalidators))
    for name, hazards in patching.hazards.items():
        reasons = {key: reason for key, reason in vars(hazards).items() if reason}
        yield f"hazards.{_key(name)} = {_inline(reasons)}"
    if patching.spares:
        yield from _list("spare", map(_spare, patching.spares))
    yield from (f"sources.{_key(name)} = {_toml(sha)}" for name, sha in patching.sources.items())
    yield from (f"analysed.{_key(name)} = {_toml(sha)}" for name, sha in patching.analysed.items())
    for loop in patching.loops:
        yield from ("", "[[patch.loop]]", *_common(loop), *format_rewrite(loop))
    for guess in patching.guesses:
        yield from ("", "[[patch.guess]]", *_common(guess), f"watch = {_toml(list(guess.watch))}")
        yield from _prefetch(guess)
    for origin in patching.origins:
        yield from ("", "[[patch.origin]]", *_keys(origin, "id", "enabled", "basis"))
        yield from _keys(origin, "function", "file", "line", "creator")
        yield from _list("assumes", map(_toml, origin.assumes))
        yield from _assumptions(origin)
        for key, calls in (("others", origin.others), ("ends", origin.ends)):
            yield from (f"{key}.{_key(call)} = {_toml(of)}" for call, of in calls.items())
        yield from _list(
            "narrows", (_inline(vars(n) | {"key": dict(n.key)}) for n in origin.narrowings)
        )


def _spare(spare: Spare) -> str:
    names = f"after = {_toml(spare.after)}, call = {_toml(spare.call)}"
    return f"{{ {names}, bundles = {list(spare.bundles)} }}"


def _key(name: str) -> str:
    return str(tomlkit.key(name).as_string())


def _prefetch(prefetch: Prefetch) -> Iterator[str]:
    yield from _keys(prefetch, "after", "entries")
    if prefetch.fetch:
        yield from _list("fetch", map(_getter, prefetch.fetch))
    if prefetch.for_each:
        yield from _keys(prefetch, "for_each")
        if prefetch.count:
            yield f"count = {_toml(_operand(prefetch.count))}"
        yield from _list("do", map(_getter, prefetch.do))
    for call, getter in {getter.call: getter for getter in prefetch.getters}.items():
        key = f"invalidated_by.{tomlkit.key(call).as_string()}"
        yield from _list(key, map(_invalidator, getter.invalidated_by))


def _getter(getter: Getter) -> str:
    arguments = {name: _operand(operand) for name, operand in getter.arguments.items()}
    guards = [str(guard) for guard in getter.guards]
    return _inline({"call": getter.call, "with": arguments or None, "if": guards or None})


def _operand(operand: Operand) -> str | int:
    return operand.number if operand.kind == "constant" else str(operand)


def _deferred(defer: Defer, call: str) -> str:
    flags = {"ignored": defer.ignored, "needs_memory": defer.needs_memory}
    raised = {key: True for key, calls in flags.items() if call in calls}
    return _inline({"call": call, "result": defer.results[call], **raised})


def _invalidator(by: Invalidator) -> str:
    if key := by.bounded:
        within = [key.low, key.high]
        return _inline({"call": by.call, "key": {key.cached: key.own}, "within": within})
    if not (by.key or by.value):
        return _toml(by.call)
    return _inline({"call": by.call, "key": dict(by.key) or None, "value": by.value or None})


def _keys(rewrite: Rewrite, *keys: str) -> Iterator[str]:
    """Yields a `key = value` line for each named attribute that is not None."""
    values = {key: getattr(rewrite, key) for key in keys}
    return (f"{key} = {_toml(value)}" for key, value in values.items() if value is not None)


def _nonempty_lists(rewrite: Rewrite, *keys: str) -> Iterator[str]:
    """Yields a `key = [...]` line for each named attribute that is not empty."""
    values = {key: list(getattr(rewrite, key)) for key in keys}
    return (f"{key} = {_toml(names)}" for key, names in values.items() if names)


def _list(key: str, values: Iterable[str]) -> list[str]:
    """Formats a list with one item on each line. The values are TOML text already."""
    lines = [f"  {value}," for value in values]
    return [f"{key} = [", *lines, "]"] if lines else [f"{key} = []"]


def _inline(table: Mapping[str, object]) -> str:
    """Formats an inline table, leaving out the keys whose value is None."""
    pairs = (
        f"{tomlkit.key(k).as_string()} = {_toml(v)}" for k, v in table.items() if v is not None
    )
    return f"{{ {', '.join(pairs)} }}"


def _toml(value: object) -> str:
    return _inline(value) if isinstance(value, dict) else str(tomlkit.item(value).as_string())
