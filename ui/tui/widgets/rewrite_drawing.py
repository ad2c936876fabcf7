"""Draws how a suggestion's calls run once it is applied, from its table in the plan."""

from collections.abc import Sequence

from rich.console import Group, RenderableType
from rich.panel import Panel
from rich.text import Text
from rich.tree import Tree

from callfold.ui.tui import styles
from callfold.ui.tui.data.choices import Choice, Json
from callfold.ui.tui.styles import text

_MOST_NAMED = 6


def draw(choice: Choice) -> RenderableType:
    keys = choice.rewrite
    if not keys:
        return _box("one transition", _names(choice.calls))
    if choice.kind == "bundle":
        return _box("one transition", _steps(keys["steps"]))
    if choice.kind == "prefetch":
        each = [{"for_each": keys["for_each"], "do": keys["do"]}] if "for_each" in keys else []
        box = _box(
            "one transition", _steps([{"call": keys["after"]}, *keys.get("fetch", ()), *each])
        )
        return Group(
            box, _arrow("the answers"), text("a cache, which serves the program's own calls")
        )
    if choice.kind == "memoize":
        invalidators = [
            by if isinstance(by, str) else by["call"] for by in keys.get("invalidated_by", ())
        ]
        cache = text(f"a cache of {keys['entries']:,} answers, {keys['policy'].upper()}")
        parts = [cache, _arrow("only on a miss"), _box("one transition", _names(choice.calls))]
        if invalidators:
            parts.append(text("Invalidated by " + ", ".join(dict.fromkeys(invalidators)), "dim"))
        return Group(*parts)
    if choice.kind == "defer":
        box = _box("one transition", Group(_names(choice.calls), text("then that call")))
        return Group(
            text(f"a queue of {keys['capacity']:,} calls"), _arrow("with the next call"), box
        )
    if choice.kind in ("post", "chain"):
        box = _box("one transition", Group(_names(choice.calls), text("then that exit")))
        return Group(text("a queue of OCalls"), _arrow("at the next exit"), box)
    if choice.kind == "answer":
        box = _box("one transition", Group(text("the exit before, then"), _names(choice.calls)))
        return Group(box, _arrow("the answers"), text("the enclave, which need not leave again"))
    return _box("a polling worker: no crossing", _names(choice.calls))


def _box(title: str, inside: RenderableType) -> RenderableType:
    return Panel(inside, title=Text(title), title_align="left", expand=False)


def _arrow(label: str) -> Text:
    return text(f"  ▼ {label}", "dim")


def _names(calls: Sequence[str]) -> RenderableType:
    hidden = len(calls) - _MOST_NAMED
    named = [text(call, styles.CODE) for call in calls[:_MOST_NAMED]]
    if hidden > 0:
        named.append(text(f"and {hidden} more", "dim"))
    return Group(*named)


def _steps(steps: Sequence[Json]) -> RenderableType:
    return Group(*map(_step, steps))


def _step(step: Json) -> Tree:
    if "call" in step:
        given = ", ".join(f"{name} ← {source}" for name, source in step.get("with", {}).items())
        guards = " and ".join(step.get("if", ()))
        label = text(step["call"], styles.CODE)
        if given:
            label += text(f"  {given}", "dim")
        return Tree(Group(label, styles.indented(f"if {guards}", styles.LOOP)) if guards else label)
    if "if" in step:
        title = "? if the program says so" if step["if"] == "host" else f"? if {step['if']}"
    elif step["for_each"] == "host":
        title = "↻ for each round of the program's loop"
    else:
        title = f"↻ for each of {step['for_each']}"
    tree = Tree(text(title, styles.LOOP), guide_style="dim")
    tree.children = list(map(_step, step["do"]))
    return tree
