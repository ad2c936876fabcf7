"""Writes the message of each commit in a series."""

import textwrap
from collections.abc import Iterator

from callfold.store import Defer, Memo, Plan, Prefetch, Rewrite
from callfold.store.plan.plan import AnswerAhead, Chain, Guess, Origin, Post
from callfold.suggest.patch.analyze.bundler import PatchGraph
from callfold.suggest.patch.style import listed, safe

_HEAD = "From {zeros} Mon Sep 17 00:00:00 2001\nFrom: callfold <callfold@localhost>\n"
_HOOK_STEP = (
    '`#include "hotcall_hook.h"` in each file that creates or destroys the enclave: this tree has '
    "none that creates it, and the gate folds only an enclave whose creation it has seen"
)
_ALONE = (
    "Others could see that later calls have run, so the graph runs only while the process has one "
    "thread and shares its enclave with no other. Vouching for `unobserved` lifts that."
)


def mail(number: int, total: int, subject: str, body: str, diff: bytes) -> bytes:
    """Returns a commit in the format of `git format-patch`."""
    head = _HEAD.format(zeros="0" * 40)
    text = f"{head}Subject: [PATCH {number}/{total}] {safe(subject)}\n\n{body}\n---\n"
    return text.encode() + diff + b"\n"


def setup_message(name: str, rules: str, steps: list[str]) -> tuple[str, str]:
    """Returns the subject and body of the first commit, which brings the runtime in."""
    about = (
        f"The import leads each proxy to the gate, and {rules} says what to do with its "
        "calls. This alone changes no transition. The build needs:"
    )
    return f"Lead the ECalls of {name}.edl through the HotCall runtime", _text([about], steps)


def build_steps(
    edl: str, name: str, *, lacks_import: bool, lacks_creation: bool, lacks_linking: bool
) -> list[str]:
    steps = ["no further edit: the Makefile includes hotcall.mk, which runs callfold"]
    if lacks_linking:
        steps = [
            "the runtime, unless it links that already: run `callfold runtime install PREFIX` once",
            "`include PREFIX/share/hotcall/hotcall.mk` last in a Makefile like Intel's; or in "
            "CMake, `find_package(HotCall REQUIRED PATHS PREFIX)` and "
            f"`hotcall_link(EDL {edl} ENCLAVE target PROGRAM target)`; or else the glue "
            f"{name}_hotcall_t.c and pkg-config's flags, as docs/runtime.md shows",
            "none of these steps with `callfold build`, once the EDL has the import",
        ]
    if lacks_creation:
        steps.insert(0, _HOOK_STEP)
    if lacks_import:
        steps.insert(0, f'`from "hotcall_gate.edl" import *;` last in {edl}')
    return steps


def message(rewrite: Rewrite, graph: PatchGraph | None, plan: Plan) -> tuple[str, str]:
    """Returns the subject and body of a suggestion's commit. Only a bundle has a `graph`."""
    total = plan.patching.transitions
    subject, about = _describe(rewrite, graph)
    saved = rewrite.transitions_saved if graph else rewrite.transitions_saved_by_preload
    figures = "It changes how transitions travel, not how many there are."
    if saved and total:
        figures = (
            f"Transitions in the trace: {total:,} before, {total - saved:,} after, as the plan "
            f"predicts for its suggestion {rewrite.id}."
        )
    paragraphs = [about] if isinstance(rewrite, Origin) else [about, figures]
    if graph:
        if graph.note:
            paragraphs.append(f"Note that {graph.note}.")
        if graph.is_alone:
            paragraphs.append(_ALONE)
    assumes = list(_assumptions(graph) if graph else rewrite.assumes)
    if assumes:
        paragraphs.append("It assumes that:")
    text = _text(paragraphs, assumes)
    if vouched := [need for need in rewrite.needs if need.name in rewrite.vouched]:
        items = [f"{need.name}: {need.sentence} In doubt: {need.why}." for need in vouched]
        text += "\n\n" + _text(["The user vouches for:"], items)
    return subject, text


def _describe(rewrite: Rewrite, graph: PatchGraph | None) -> tuple[str, str]:
    calls = listed(rewrite.calls)
    if graph:
        what = "loop" if graph.loop else "sequence"
        moved = listed(list(dict.fromkeys(call.name for call in graph.ahead.calls)))
        batch = " for each 4,096 rounds" if graph.loop else ""
        return (
            f"Bundle the ECalls of a {what} in {graph.site.function.name}",
            f"A graph makes {moved} ahead of the {what} at {graph.site.location}, in one "
            f"transition{batch}. The {what} itself is unchanged, and takes their answers.",
        )
    if isinstance(rewrite, Memo):
        skips = "A repeat changes nothing, and is skipped." if rewrite.idempotent else ""
        return (
            f"Cache the answers of {calls}",
            f"Up to {rewrite.entries:,} stay outside the enclave. {skips}",
        )
    if isinstance(rewrite, Origin):
        cached = listed(list(dict.fromkeys(n.cached for n in rewrite.narrowings)))
        keys = listed(list(dict.fromkeys(own for n in rewrite.narrowings for _, own in n.key)))
        return (
            f"Remember what {rewrite.creator} made each handle with",
            f"A call that changes a handle then drops only those answers of {cached} that have "
            f"its {keys}.",
        )
    if isinstance(rewrite, Guess):
        return (
            f"Guess what is asked after {rewrite.after}",
            f"The same transition makes {listed([getter.call for getter in rewrite.getters])}, "
            f"with a `{rewrite.parameters[0]}` that goes by the last one given to "
            f"{listed(list(rewrite.watch))}. After a wrong guess the program makes its own call.",
        )
    if isinstance(rewrite, Prefetch):
        getters = listed([getter.call for getter in rewrite.getters])
        return (
            f"Ask in advance what follows {rewrite.after}",
            f"The same transition makes {getters}, and caches the answers.",
        )
    if isinstance(rewrite, Post):
        return (
            "Post the OCalls that give nothing back",
            f"Calls of {calls} run in order when any thread next leaves the enclave.",
        )
    if isinstance(rewrite, AnswerAhead):
        return (
            "Answer the OCalls that only ask before they come",
            f"The host runs {calls} at the exit before, and the enclave takes an answer if its "
            "arguments match.",
        )
    if isinstance(rewrite, Chain):
        return (
            f"Chain {calls} to the OCall after it",
            "The enclave gets the expected result at once. If the real one differs, the next OCall "
            "that has effects fails in its place.",
        )
    if isinstance(rewrite, Defer) and rewrite.ignored == rewrite.results.keys():
        return (
            f"Queue {calls} without waiting for the result",
            f"Calls of {calls} run in the next transition of any thread, in order. The program "
            "gets the result that the rule names, and the real one is dropped.",
        )
    if isinstance(rewrite, Defer):
        return (
            "Queue the ECalls that give nothing back",
            f"Calls of {calls} run in the next transition of any thread, in order.",
        )
    return (
        "Send short calls through a worker",
        f"While a core is free, {calls} go through shared memory.",
    )


def _assumptions(graph: PatchGraph) -> Iterator[str]:
    if graph.ahead.asked:
        yield "the getters have no effects, and the rules name each call that changes their answers"
    yield "the plan's hazards are right about these calls"


def _text(paragraphs: list[str], items: list[str]) -> str:
    """Wraps paragraphs and a list. No line may start as a diff's lines do, so the bullet is `*`."""
    filled = "\n\n".join(textwrap.fill(safe(p), 72, break_long_words=False) for p in paragraphs)
    bullets = (
        textwrap.fill(
            safe(item),
            72,
            initial_indent="* ",
            subsequent_indent="  ",
            break_long_words=False,
            break_on_hyphens=False,
        )
        for item in items
    )
    return "\n".join([filled, *bullets])
