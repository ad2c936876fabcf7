"""Writes NAME_rules.h: what the gate does with each ECall."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from callfold.edl import Interface
from callfold.edl.hints.ocall_hints import Expectation
from callfold.store import Defer, Memo, Plan, Prefetch, Rewrite
from callfold.store.plan.bundle_rules import BundleRules
from callfold.store.plan.engine_rules import Rule, Watch, rule_groups
from callfold.store.plan.plan import Origin
from callfold.store.trace.calls import fits_runtime
from callfold.suggest.patch.analyze.graph_writer import bytes_of
from callfold.suggest.patch.emit.prefetch_writer import (
    PrefetchWriter,
    graph_name,
    slot_names,
    word_name,
)
from callfold.suggest.patch.parse.syntax_tree import DeclinedError
from callfold.suggest.patch.style import Line

# The macro for a pointer depends on how many parameters its size is computed from.
_POINTER_MACROS = {0: "HOTCALL_OBJECT", 1: "HOTCALL_ARRAY", 2: "HOTCALL_BUFFER"}

_SECTIONS = {
    ("QUEUE",): "The queue's capacity and deadline, and the ECalls that wait for nothing outside "
    "the enclave. Calls are queued only while no other ECall is under way.",
    (
        "DEFER",
        "DEFER_IGNORING",
    ): "These ECalls are queued, and the caller gets this result at once.",
    ("WATCH",): "Remember these arguments, for the prefetches above.",
    ("PREFETCH",): "Run the prefetches above in the transitions of these ECalls.",
    ("ORIGIN",): "Remember the arguments with which each handle was created.",
    ("MEMOIZE",): "Caches for repeated ECalls. Each is followed by every ECall that may change an "
    "answer, and by which answers that drops.",
    ("CACHE",): "Caches for answers that are fetched ahead, each with every ECall that may change "
    "an answer.",
    ("UNDO",): "How to destroy a handle that was created ahead and never used.",
    ("SWITCHLESS", "SWITCHLESS_OCALL"): "These calls go through a worker while a core is free.",
    ("POST",): "These OCalls wait for the enclave's next exit.",
    ("ANSWER",): "These OCalls are answered at the exit before them.",
    ("CHAIN",): "The enclave goes on with the result that is expected of these OCalls.",
    ("HOLD",): "If a graph leads to these OCalls, they wait until the program gets to their ECall.",
}


def check_rule(rewrite: Rewrite, plan: Plan) -> None:
    """Raises DeclinedError if the engine cannot apply a rewrite to one of its calls."""
    assert plan.layout
    if isinstance(rewrite, Origin | Memo):
        return
    for call in (plan.layout.by_name[name] for name in rewrite.calls):
        if call in plan.layout.ocalls:
            if call.allows or call.switchless:
                raise DeclinedError(f"the OCall {call.name} cannot go through a worker")
        elif call.unknown or not fits_runtime(call):
            raise DeclinedError(f"the runtime cannot make {call.name}")


def without_unfit(defer: Defer, plan: Plan) -> tuple[Defer, str]:
    """Returns a defer without the calls that the engine cannot queue, and why those are left out.

    The other calls can be deferred regardless. If no call is left, the defer is returned unchanged,
    for `check_rule` to decline."""
    results, whys = {}, []
    for call, result in defer.results.items():
        try:
            check_rule(replace(defer, results={call: result}), plan)
            results[call] = result
        except DeclinedError as error:
            whys.append(str(error))
    if whys and results:
        return replace(defer, results=results), "; ".join(whys)
    return defer, ""


def rules_header(
    interface: Interface, gate: str, rules: BundleRules, graphs: Sequence[Line]
) -> list[Line]:
    """Returns the header's lines. `graphs` defines the bundles' graphs that cannot stand in their
    own files."""
    plan, slots = rules.plan, slot_names(rules.plan)
    groups = [list(_pointers(interface, plan)), *_commented_groups(rules, slots)]
    if groups[0]:
        groups[0].insert(0, "// What the enclave does with each user_check pointer.")
    # An empty line separates the groups.
    body = [(1, line) for group in groups if group for line in ("", *group)][1:]
    edl = interface.path.name
    about = (
        f"Which calls of {edl} are queued, cached or fetched ahead. If you change what a call "
        "reads or writes, change these rules too. hotcall_gate.h describes the macros. A "
        "suggestion's number refers to callfold's plan, and only serves its statistics."
    )
    lines = [*gate_include(interface, gate), (0, ""), *graphs]
    if slots:
        lines += [(0, "// The slots in which HOTCALL_WATCH keeps arguments."), (0, "enum {")]
        lines += [*((1, f"{name},") for name in slots.values()), (0, "};"), (0, "")]
    for prefetch in plan.prefetches:
        lines += PrefetchWriter(interface, plan, prefetch).lines()
    lines += [(0, "// The number is that of the EDL's ECalls: a new one stops the build.")]
    lines += [(0, f"HOTCALL_RULES({interface.stem}, {len(interface.ecalls)})"), (0, "{"), *body]
    return guarded(f"{interface.stem}_rules", about, [*lines, (0, "}"), (0, "")])


def gate_include(interface: Interface, gate: str) -> Iterator[Line]:
    """Yields the lines that bring the gate in under the name `gate`."""
    if gate != f"{interface.stem}_gate":
        yield 0, f"#define HOTCALL_GATE_NAME {gate}"
    yield 0, f'#include "{interface.path.stem}_gate_u.h"'


def guarded(name: str, about: str, body: Sequence[Line]) -> list[Line]:
    """Returns a header's lines: the comment `about`, and then `body` inside an include guard."""
    guard = f"HOTCALL_PATCH_{name.upper()}_H"
    head = [f"// {about}", f"#ifndef {guard}", f"#define {guard}", ""]
    return [*((0, line) for line in head), *body, (0, "#endif")]


def _commented_groups(rules: BundleRules, slots: Mapping[Watch, str]) -> Iterator[list[str]]:
    """Yields the lines of each group of rules. The first group of each kind says what it is for."""
    unused = dict(_SECTIONS)
    for group in rule_groups(rules):
        names = {rule.name.removesuffix("_ALONE") for rule in group}
        comments = [f"// {unused.pop(kind)}" for kind in list(unused) if names.intersection(kind)]
        yield [*comments, *(_macro(rule, slots) for rule in group)]


def _macro(rule: Rule, slots: Mapping[Watch, str]) -> str:
    operands = [
        slots[each] if isinstance(each, Watch) else _operand(each) for each in rule.operands
    ]
    if rule.name in ("MEMOIZE", "CACHE"):
        operands[-1] = f"HOTCALL_{operands[-1].upper()}"
    if rule.name.startswith("STALE"):
        wheres = [f"HOTCALL_WHERE({word_name(a)}, {word_name(b)})" for a, b in rule.conditions]
        if key := rule.bounded:
            wheres.append(f"HOTCALL_WITHIN({key.own}, {key.low}, {key.high})")
        operands += wheres or ["HOTCALL_ALL"]
    return f"HOTCALL_{rule.name}({', '.join(operands)});"


def _operand(operand: str | int | Prefetch | Expectation) -> str:
    if isinstance(operand, Expectation):
        returns = "RETURNS_ITS" if isinstance(operand.result, str) else "RETURNS"
        condition = "IF_ITS({}, {})".format(*operand.guard) if operand.guard else "ALWAYS"
        return f"HOTCALL_{returns}({operand.result}), HOTCALL_{condition}"
    return graph_name(operand) if isinstance(operand, Prefetch) else str(operand)


def _pointers(interface: Interface, plan: Plan) -> Iterator[str]:
    """Yields the rules that say what each `user_check` pointer is, according to the hints."""
    assert plan.layout
    for function in interface.ecalls:
        signature = plan.layout.by_name.get(function.name)
        if not signature or function.name == "hotcall_enter":
            continue
        for p in signature.parameters:
            if (function.name, p.name) in plan.identities:
                yield f"HOTCALL_NAME({function.name}, {p.name});"
            elif p.buffer and p.buffer.is_unchecked_string:
                yield f"HOTCALL_STRING({function.name}, {p.name}, {p.buffer.size});"
            elif (buffer := p.buffer) and not buffer.copied:
                role = "WRITTEN"
                if buffer.inward:
                    role = "BOTH" if buffer.outward else "READ"
                declared = function.parameters[signature.parameters.index(p)]
                unit = bytes_of(p, declared, lambda _: "1")
                extents = [n for n in (buffer.size, buffer.count) if isinstance(n, str)]
                given = ", ".join([function.name, p.name, f"HOTCALL_{role}", unit, *extents])
                yield f"{_POINTER_MACROS[len(extents)]}({given});"
