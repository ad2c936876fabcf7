"""The commit message of each piece."""

import textwrap
from collections.abc import Iterator

from callfold.store import Bundle, Defer, Memo, Plan, Prefetch, Rewrite
from callfold.store.calls import is_synchronisation
from callfold.store.plan import Guess, Origin
from callfold.suggest.patch.bundles import Ahead
from callfold.suggest.patch.doubts import condensed, listed
from callfold.suggest.patch.style import safe

_HEAD = "From {zeros} Mon Sep 17 00:00:00 2001\nFrom: callfold <callfold@localhost>\n"
_AHEAD = "the enclave reaches the program's memory only through the EDL's pointers and OCalls"
_NO_OCALL = "a repeat of a cached call may go without its OCalls, which the gate cannot see"
_YES = "reorder = true in the plan vouches that none of this matters:"


def mail(number: int, total: int, subject: str, body: str, diff: str) -> str:
    """As `git format-patch` writes one."""
    head = _HEAD.format(zeros="0" * 40)
    return f"{head}Subject: [PATCH {number}/{total}] {safe(subject)}\n\n{body}\n---\n{diff}\n"


def setup_message(name: str, steps: list[str]) -> tuple[str, str]:
    about = (
        f"{name}_rules.h puts a gate before each ECall. The first call starts the runtime, and the "
        "enclave's end stops it. This alone changes no transition. The build needs:"
    )
    return f"Lead the ECalls of {name}.edl through the HotCall runtime", _text([about], steps)


def build_steps(edl: str, name: str, *, lacks_import: bool) -> list[str]:
    steps = [
        "`callfold runtime install PREFIX`, once, and PREFIX/include/hotcall on sgx_edger8r's "
        "search path",
        f"`callfold runtime glue {edl}` after sgx_edger8r; {name}_hotcall_t.c is for the enclave",
        "`pkg-config --cflags --libs hotcall-trusted` for the enclave, and hotcall-gate for "
        "the program, whose patched files also need the generated headers and the SDK's",
        "none of these steps with `callfold build`, once the EDL has the import",
    ]
    return [f'`from "hotcall.edl" import *;` last in {edl}'] * lacks_import + steps


def message(rewrite: Rewrite, ahead: Ahead | None, plan: Plan) -> tuple[str, str]:
    total, ocalls = plan.patching.transitions, plan.layout.ocalls if plan.layout else ()
    subject, about = _describe(rewrite, ahead)
    saved = rewrite.transitions_saved if ahead else rewrite.transitions_saved_by_preload
    figures = "It changes how transitions travel, not how many there are."
    if saved and total:
        figures = (
            f"Transitions in the trace: {total:,} before, {total - saved:,} after, as the plan "
            f"predicts for its suggestion {rewrite.id}."
        )
    paragraphs = [about] if isinstance(rewrite, Origin) else [about, figures]
    if ahead and isinstance(rewrite, Bundle):
        moved = {call.name for call in ahead.choice.calls}
        if left := [name for name in rewrite.calls if name not in moved]:
            paragraphs[1] += f" That is at best, since the graph leaves out {listed(left)}."
        paragraphs += [f"Note that {ahead.leaves}."] * bool(ahead.leaves)
    assumes = list(_assumptions(ahead) if ahead else rewrite.assumes)
    if isinstance(rewrite, Memo | Prefetch) and not all(is_synchronisation(o.name) for o in ocalls):
        assumes.append(_NO_OCALL)
    text = _text([*paragraphs, *["It assumes that:"] * bool(assumes)], assumes)
    if ahead and ahead.choice.doubts:
        text += "\n\n" + _text([_YES], condensed(ahead.choice.doubts))
    return subject, text


def _describe(rewrite: Rewrite, ahead: Ahead | None) -> tuple[str, str]:
    calls = listed(rewrite.calls)
    if ahead:
        what = "loop" if ahead.loop else "sequence"
        moved = listed(list(dict.fromkeys(call.name for call in ahead.choice.calls)))
        batch = " for each 4,096 rounds" if ahead.loop else ""
        return (
            f"Bundle the ECalls of a {what} in {ahead.site.function.name}",
            f"A graph makes {moved} ahead of the {what} at {ahead.site.place}, in one "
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
    if isinstance(rewrite, Defer):
        return (
            "Queue the ECalls that give nothing back",
            f"Calls of {calls} ride in with the next call from any thread, in order.",
        )
    return (
        "Send short calls through a worker",
        f"While a core is free, {calls} go through shared memory.",
    )


def _assumptions(ahead: Ahead) -> Iterator[str]:
    choice = ahead.choice
    if choice.asked:
        yield "the getters have no effects, and the rules name each call that changes their answers"
    if len(choice.asked) < len(choice.calls):
        yield _AHEAD
        yield "nothing relies on the time that passes between these calls"
    if not ahead.eid:
        yield "the program has one enclave with this EDL"


def _text(paragraphs: list[str], items: list[str]) -> str:
    """No line may start like a diff's."""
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
