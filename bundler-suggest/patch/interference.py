"""How the code that a graph passes by could notice, or be noticed."""

from collections.abc import Iterator

from callfold.edl import Signature
from callfold.store import Plan
from callfold.store.calls import is_synchronisation
from callfold.suggest.patch.footprints import Footprint, Footprints
from callfold.suggest.patch.nodes import DeclinedError
from callfold.suggest.source.library import DISPATCHERS


def header_doubts(header: Footprint, body: Footprint, *, is_final: bool) -> Iterator[str]:
    """The rounds must be the same both times."""
    for read in sorted(header.reads, key=str):
        what = f"{read.name}, on which its rounds depend"
        for write in sorted(body.writes, key=str):
            is_likely = read.is_same(write) or (read.is_local and read.may_overlap(write))
            if is_likely and (is_final or (read.is_same(write) and read.kind == "variable")):
                raise DeclinedError(f"the loop's body changes {what}")
            if read.may_overlap(write):
                yield f"the loop's body may change {what}"


def enclave_doubts(footprints: Footprints, plan: Plan, between: Footprint) -> Iterator[str]:
    """How the enclave and the code between the calls could see each other."""
    layout = footprints.program.layout
    if any(place.is_exposed and not place.is_local for place in between.reads | between.writes):
        for call in (call for call in layout.ecalls if call.name not in DISPATCHERS):
            for p in call.parameters:
                if p.is_unchecked and (call.name, p.name) not in plan.identities:
                    yield f"the enclave may keep `{p.name}` of {call.name}, and use that memory"
    for ocall in layout.ocalls:
        if not (is_synchronisation(ocall.name) or ocall.name == "sgx_oc_cpuidex"):
            yield from _ocall_doubts(footprints, ocall, between)


def _ocall_doubts(footprints: Footprints, ocall: Signature, between: Footprint) -> Iterator[str]:
    handler = footprints.program.named(ocall.name)
    own = footprints.of_function(handler) if handler else None
    if own and own.exits and between.prints:
        yield f"the OCall {ocall.name} may end the program before it has printed what it would"
    if handler and handler.ends:
        return
    if own is None or own.ecalls or ocall.allows:
        yield f"what the OCall {ocall.name} does is not known"
        return
    for ours, theirs in ((own.writes, between.reads | between.writes), (own.reads, between.writes)):
        for place in sorted(ours, key=str):
            if any(map(place.is_same, theirs)):
                raise DeclinedError(f"{place.name} is shared with the OCall {ocall.name}")
            seen = [other for other in theirs if not other.is_local]
            if place.kind != "parameter" and any(map(place.may_overlap, seen)):
                yield f"the OCall {ocall.name} may touch what the code in between does"
    if between.prints and (own.prints or own.doubts):
        yield f"the program prints between the calls, and the OCall {ocall.name} may too"
