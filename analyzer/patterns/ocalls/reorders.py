"""Finds the OCalls at the very start or end of an ECall whose work the host could do outside it.

Times alone do not show that, since in a short ECall every OCall is near both ends. An OCall can
move before its ECall only if the host knows its inputs by then, and after it only if the enclave
has no use for its outputs.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from callfold.analyzer.dataflow import ocall_roles
from callfold.analyzer.metrics.costs import Costs
from callfold.analyzer.patterns.pattern import Pattern
from callfold.analyzer.structure.ocall_structure import own_ocalls
from callfold.analyzer.structure.source_places import SourcePlaces
from callfold.arrays import Ints, Mask, grouped, rows_of, spread, starts_of_runs
from callfold.edl import Field
from callfold.store import Call, Function
from callfold.store.trace.call_table import NONE, CallTable

_MIN_CALLS = 8
_USUALLY = 0.8
# This share of a long ECall still counts as its very start or end. A fixed time would be too
# strict, since the first OCall finds the processor's caches cold.
_EDGE_SHARE = 0.1
_SAMPLE = 200

_Pairs = Sequence[tuple[Call, Call]]  # OCalls, each with the ECall that made it


def reorder_patterns(table: CallTable, places: SourcePlaces, costs: Costs) -> Iterator[Pattern]:
    rows = rows_of(own_ocalls(table) & (table.parent != NONE))
    rows = rows[np.argsort(table.parent[rows], kind="stable")]
    is_first = starts_of_runs(table.parent[rows])
    found = set[tuple[Function, Function]]()
    for side, at_edge in (("end", np.roll(is_first, -1)), ("start", is_first)):
        near = rows[at_edge][_is_near_edge(table, rows[at_edge], side, costs)]
        for ecall, inside in _by_function(table, near, table.parent[near]):
            n_ecalls = len(table.by_function[ecall])
            for ocall, own in _by_function(table, inside, inside):
                if len(own) < max(_MIN_CALLS, _USUALLY * n_ecalls) or (ecall, ocall) in found:
                    continue
                if not (advice := _advice(ocall, _pairs(table, own), side)):
                    continue
                found.add((ecall, ocall))
                body = f"{ocall.name} · …" if side == "start" else f"… · {ocall.name}"
                yield Pattern(
                    kind="reorder",
                    place=places.usual_place(own),
                    calls=[ocall.name, ecall.name],
                    expression=f"{ecall.name} {{ {body} }}",
                    formula="2",
                    instances=n_ecalls,
                    agreeing=len(own),
                    agreement=f"calls of {ecall.name} made it at their very {side}",
                    transitions=2 * len(own),
                    removable=len(own),
                    wasted_ns=len(own) * costs.ocall_ns,
                    remarks=[f"the host could do the work of {ocall.name} {advice}"],
                    details={"inside": ecall.name, "at": side},
                )


def _by_function(table: CallTable, rows: Ints, keys: Ints) -> Iterator[tuple[Function, Ints]]:
    """Groups `rows` by the functions of the matching rows in `keys`."""
    for index, positions in grouped(table.canonical[table.function[keys]]):
        yield table.functions[index], rows[positions]


def _is_near_edge(table: CallTable, rows: Ints, side: str, costs: Costs) -> Mask:
    """Returns which OCalls come at the very "start" or "end" of their ECall.

    The recorded distance includes half of the ECall's transition and half of the OCall's, so it is
    not zero even if the enclave does nothing in between.
    """
    parents = table.parent[rows]
    if side == "start":
        distance = table.start[rows].astype(np.int64) - table.delay[rows] - table.start[parents]
    else:
        distance = table.ends(parents) - table.ends(rows)
    edge = np.maximum(_EDGE_SHARE * table.duration[parents], costs.short_ns)
    near: Mask = (distance >= 0) & (distance <= edge)
    return near


def _pairs(table: CallTable, rows: Ints) -> _Pairs:
    rows = spread(rows, _SAMPLE)
    return list(zip(table.at(rows), table.at(table.parent[rows]), strict=True))


def _advice(ocall: Function, pairs: _Pairs, side: str) -> str:
    """Returns how the OCall could move out of its ECall at that side, or "" if it cannot."""
    if not ocall.signature:
        if side == "start":
            return "before the ECall, if it needs nothing that the ECall computes"
        return "after the ECall, if the enclave does not use its answer"
    if ocall.signature.allows or ocall_roles.has_unchecked_pointer(ocall):
        return ""
    if side == "start":
        if not _host_knows_inputs(ocall, pairs):
            return ""
        return "before the ECall" + (", and pass its answer in" if ocall.has_outputs else "")
    if not ocall_roles.only_acknowledges([call for call, _ in pairs]):
        return ""
    advice = "after the ECall"
    if not all(_is_passed_on(parameter, pairs) for parameter in ocall.signature.parameters):
        advice += ", which must then hand out its arguments"
    return advice + ("; a failure would be the host's to handle" if ocall.has_outputs else "")


def _host_knows_inputs(ocall: Function, pairs: _Pairs) -> bool:
    """Returns whether each input is an argument of the ECall, or a constant.

    What an OCall emits may be constant only because the workload is, so there a constant counts
    only if the OCall asks for something.
    """
    inputs = [p for p in pairs[0][0].parameters if not p.buffer or p.buffer.inward]
    emits = ocall_roles.sends_data(ocall) or ocall_roles.only_acknowledges(
        [call for call, _ in pairs]
    )
    return all(
        _is_passed_on(p, pairs) or (not emits and len({o.input(p) for o, _ in pairs}) == 1)
        for p in inputs
    )


def _is_passed_on(parameter: Field, pairs: _Pairs) -> bool:
    values = [ocall.input(parameter) for ocall, _ in pairs]
    return any(
        values == [ecall.input(given) for _, ecall in pairs]
        for given in pairs[0][1].parameters
        if not given.buffer or given.buffer.inward
    )
