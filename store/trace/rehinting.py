"""Gives a trace other hints than those that it was recorded with, where its data allows that.

Only the role of a buffer changes what the tracer records. Every other hint is read afterwards.
"""

from dataclasses import replace

from callfold.arrays import rows_of
from callfold.edl import Buffer, Field, Hints, Layout, apply_hints
from callfold.errors import CallfoldError
from callfold.store.trace.calls import Enclave, Function
from callfold.store.trace.trace import Trace


def with_hints(trace: Trace, enclave: Enclave, hints: Hints) -> Trace:
    """Returns a copy of the trace in which each enclave with this interface has `hints`.

    Raises CallfoldError if a role describes memory that the trace does not hold.
    """
    assert enclave.layout
    layout = apply_hints(without_roles(enclave.layout), hints)
    enclaves = {
        old: replace(old, layout=layout, hints=hints) if old.layout == enclave.layout else old
        for old in trace.enclaves
    }

    def renewed(old: Function) -> Function:
        new = enclaves[old.enclave]
        if new is old.enclave:
            return old
        return replace(old, enclave=new, signature=old.signature and layout.by_name[old.name])

    table = trace.table
    functions = {old: renewed(old) for old in (*trace.functions, *table.functions)}
    for old, new in functions.items():
        _check_recorded(trace, old, new)
    hinted = replace(
        trace,
        enclaves=list(enclaves.values()),
        functions=[functions[old] for old in trace.functions],
        calls=replace(
            table, functions=[functions[f] for f in table.functions], source=table.value_reader
        ),
    )
    return hinted if callable(table.source) else hinted.loaded()


def without_roles(layout: Layout) -> Layout:
    """Returns the layout as the EDL alone gives it."""
    roles: dict[str, dict[str, Buffer | None]] = {
        name: {p.name: None for p in call.parameters if p.buffer and not p.buffer.copied}
        for name, call in layout.by_name.items()
    }
    return apply_hints(layout, Hints(pointers=roles))


def _check_recorded(trace: Trace, old: Function, new: Function) -> None:
    if not (old.signature and new.signature):
        return
    for recorded, wanted in zip(old.signature.parameters, new.signature.parameters, strict=True):
        if _holds(recorded, wanted):
            continue
        rows = rows_of(trace.table.where(lambda function: function is old))
        if any(wanted.bits(arguments) for arguments, _ in trace.table.values(rows)):
            raise CallfoldError(
                f"the trace does not hold what the role of '{wanted.name}' in {new.name} "
                "describes: record again with that hint in --hints"
            )


def _holds(recorded: Field, wanted: Field) -> bool:
    """Returns whether the recording of a parameter has all that its new role needs."""
    have, want = recorded.buffer, wanted.buffer
    if not want or have == want:
        return True
    return bool(have and have == replace(want, inward=True, outward=True))
