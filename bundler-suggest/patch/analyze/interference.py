"""Checks the host's code between the calls, which runs only after a graph has made them all.

That code might change what the graph has read, or let another thread see that later calls have
already run.
"""

from collections.abc import Iterator

from callfold.store.plan.assumptions import Assumption, AssumptionKind
from callfold.suggest.patch.analyze.footprints import Footprint
from callfold.suggest.patch.analyze.memory_regions import Region
from callfold.suggest.patch.analyze.safety import AheadCalls
from callfold.suggest.patch.analyze.symbolic_values import Value, fault_points
from callfold.suggest.patch.analyze.walk_state import Guard, WalkedCall, WalkState, why_punned
from callfold.suggest.patch.parse.syntax_tree import DeclinedError


def header_needs(
    state: WalkState, header: Footprint, body: Footprint, *, is_irreversible: bool
) -> Iterator[Assumption]:
    """Yields what must be assumed for the header's copy to go through the same rounds as the loop.

    Raises DeclinedError if the body evidently changes what the header reads."""
    for read in sorted(header.reads, key=str):
        what = f"{read.name}, on which its rounds depend"
        for write in sorted(body.writes, key=str):
            is_likely = read.is_same(write) or (read.is_local and read.may_overlap(write))
            if is_likely and (is_irreversible or (read.is_same(write) and read.kind == "variable")):
                raise DeclinedError(f"the loop's body changes {what}")
            if read.may_overlap(write):
                yield Assumption(AssumptionKind.UNCHANGED, why=f"the loop's body may change {what}")
            elif state.may_pun(write, read):
                yield Assumption(AssumptionKind.UNCHANGED, why=why_punned(read.name, write))


def between_needs(between: Footprint, read_ahead: set[Region]) -> Iterator[Assumption]:
    """Yields what must be assumed about unknown code and other threads between the calls."""
    yield from (Assumption(AssumptionKind.UNSEEN_CODE, why=call) for call in between.unseen)
    # Only this process can change its variables, but memory behind a pointer may be shared with
    # another process.
    if between.syncs and any(region.kind != "variable" for region in read_ahead):
        why = f"{next(iter(between.syncs))}, so others may change what is read ahead"
        yield Assumption(AssumptionKind.UNCHANGED, why=why)


def may_insert(state: WalkState, ahead: AheadCalls) -> bool:
    """Whether a `map[key]` of the walked code may insert its key while answers are waiting.

    A round is gathered only if the gathering finds each key that it looks up. So a lookup cannot
    insert if the gathering makes it too, whenever the program does."""
    gathered: list[tuple[Guard, Value]] = []
    for call in ahead.calls:
        uses = [(call.guard[:n], test) for n, test in enumerate(call.guard)]
        uses += [(call.guard, argument) for argument in call.arguments.values()]
        for guard, value in uses:
            points = fault_points(value.at_start, always_evaluated=True)
            gathered += [(guard, point) for point in points]
    return not all(
        any(point == lookup and set(tests) <= set(guard) for tests, point in gathered)
        for guard, lookup in state.lookups
    )


def why_observable(between: Footprint, ahead: AheadCalls) -> str:
    """Returns how another thread or process could notice that later calls have run, or ""."""
    shared = sorted(region.name for region in between.writes if not region.is_local)
    reasons = [
        *between.syncs,
        *between.unseen,
        *(["the program prints between the calls"] if between.prints else []),
        *(f"the program changes {name} between the calls" for name in shared),
        *(f"the program may end at {end.where}" for end in ahead.untested_exits),
    ]
    return reasons[0] if reasons else ""


def one_enclave(
    state: WalkState, ahead: AheadCalls, between: Footprint
) -> tuple[Value, list[Assumption]]:
    """Returns the enclave id of the calls, and what must be assumed for it to stay the same.

    Raises DeclinedError if the calls may go to different enclaves."""
    calls = ahead.calls
    # If no expression gives the id before the calls start, the graph is sent to the enclave of the
    # first ECall that the code then makes. That ECall may be one that stays outside the graph, so
    # every ECall is checked. A graph with lasting effects always starts with a call of its own.
    if not (calls[0].eid.is_nameable or ahead.is_irreversible):
        calls = [event for event in state.events if isinstance(event, WalkedCall)]
    eid, *others = {(str(call.eid), call.eid.variable): call.eid for call in calls}.values()
    parts = [part for call in calls for part in call.eid.walk()]
    regions = [part.region for part in eid.walk() if part.region]
    writes = sorted(between.writes | state.loop_variables, key=str)
    varies = any(region.is_same(write) for region in regions for write in writes)
    varies |= any(part.risk and part.risk.is_likely for part in parts)
    is_global = eid.kind == "inner" and eid.variable and eid.variable.is_global
    if others or varies or not (eid.is_known_ahead or is_global):
        raise DeclinedError("its calls may go to more than one enclave")
    whys = [part.risk.why for part in parts if part.risk]
    hits = (write for write in writes if any(state.may_hit(write, region) for region in regions))
    whys += [f"`{eid}` may be aliased by {write.name}" for write in hits]
    return eid, [Assumption(AssumptionKind.UNCHANGED, why=why) for why in whys[:1]]
