"""The verdicts on calls whose pointers were not followed to the end."""

from collections.abc import Collection
from dataclasses import replace

from callfold.edl import Layout, Signature
from callfold.suggest.source.effects import ANYTHING, Access, Derived, PointerUse
from callfold.suggest.source.ir.operations import Symbol
from callfold.suggest.source.libraries.library_table import DISPATCHERS, model_of
from callfold.suggest.source.link.linked_program import LinkedProgram
from callfold.suggest.source.link.reach import Reach, reachable
from callfold.suggest.source.pointers.library_calls import ocalls_of


def pointer_names(call: Signature) -> list[str]:
    """Returns the names of the call's user_check parameters."""
    pointers = (p for p in call.parameters if p.kind == "pointer")
    return [p.name for p in pointers if not (p.buffer and p.buffer.copied)]


def unknown_verdict(call: Signature, why: str, ocalls: Collection[str]) -> Derived:
    anything = Access(ANYTHING)
    return Derived(
        frozenset([anything]),
        frozenset([anything]),
        {anything: why},
        frozenset(ocalls),
        blocks=why,
        thread_bound=why,
        varies=why,
        unknown=why,
        harm=why,
        failure=why,
        allocates=why,
        keeps_memory=why,
        holds_lock=call.name not in DISPATCHERS,
        pointers=dict.fromkeys(pointer_names(call), PointerUse(True, True, True)),
    )


def coarse_verdict(call: Signature, program: LinkedProgram, layout: Layout) -> Derived:
    """Judges a call that reaches too much code by what that code names.

    It may touch any state. But if no part of the code is missing, its OCalls are all known, and so
    is whether it can wait or depend on its thread."""
    entry = program.entries[call.name]
    reach = reachable([entry])
    if any(op.detail is None for routine in reach.routines for op in routine.calls):
        reach = reachable([entry, *program.pointed_to])
    ocalls, reasons = set[str](), dict[str, str]()
    for symbol, op in reach.externals.items():
        model = model_of(symbol.name)
        ocalls.update(
            [symbol.name] if symbol.leaves_side else ocalls_of(model, layout) if model else ()
        )
        for reason in model.reasons if model else ():
            reasons.setdefault(reason, f"{program.place(op)}: it calls {symbol.name}")
    if missing := _missing(reach, program):
        return unknown_verdict(call, missing, ocalls)
    place = program.place(entry.definitions[0].start())
    why = f"{place}: it reaches too much code for each pointer to be followed"
    per_thread = next((each.name for each in reach.variables if each.is_thread_local), "")
    return replace(
        unknown_verdict(call, why, ocalls),
        witnesses={Access(ANYTHING): place},
        unknown="",
        doubt=why,
        may_spin=why,
        keeps_memory=place,
        blocks=next(filter(None, map(reasons.get, ("sleeps", "spins", "locks"))), ""),
        thread_bound=reasons.get("thread_bound")
        or (per_thread and f"{per_thread} is thread-local"),
        holds_lock="locks" in reasons,
    )


def _missing(reach: Reach, program: LinkedProgram) -> str:
    """Returns why some of the code is not known, or ""."""
    for op in (op for routine in reach.routines for op in routine.ops if op.kind == "unknown"):
        return str(op.detail)
    for symbol, op in reach.externals.items():
        if not _is_described(symbol):
            return f"{program.place(op)}: {program.why_missing(symbol.name)}"
    for variable, op in reach.variables.items():
        if not (variable.definitions or variable.is_constant):
            return f"{program.place(op)}: {variable.name} has no definition in the source"
    return ""


def _is_described(symbol: Symbol) -> bool:
    return symbol.leaves_side or symbol.is_pure or model_of(symbol.name) is not None
