"""The conditions under which the program asks a getter, for a prefetch to keep."""

from collections.abc import Iterator, Mapping, Sequence

from callfold.analyzer.evidence import separating_test
from callfold.store.plan_caches import Guard, Operand, compare
from callfold.store.plan_interface import is_number
from callfold.suggest.wirings import Slot, Use, Wiring

Values = Mapping[Slot, int]


def infer_guards(
    wiring: Wiring,
    slots: Sequence[Slot],
    uses: Mapping[Slot, Use],
    earlier: Mapping[str, Mapping[Slot, Use]],
) -> tuple[tuple[Guard, ...], list[Slot]]:
    """The guards, and the slots that pass them. `earlier` has the getters that run before it."""
    asking = {trigger.stack for trigger, _ in uses}
    guards, passing = [], list(slots)
    for operand, values in _known(slots, uses, earlier):
        taken = {values[slot] for slot in uses}
        others = (slot for slot in passing if slot not in uses and slot[0].stack in asking)
        skipped = {values[slot] for slot in others if slot in values}
        test = separating_test(taken, skipped) if skipped and _is_flag(taken, skipped) else None
        if test := test or _as_seen(wiring, operand, taken, next(iter(uses))):
            guards.append(Guard(operand, *test))
            passing = [s for s in passing if s in values and compare(values[s], *test)]
    return tuple(guards), passing


def _known(
    slots: Sequence[Slot], uses: Mapping[Slot, Use], earlier: Mapping[str, Mapping[Slot, Use]]
) -> Iterator[tuple[Operand, Values]]:
    """The numbers that the program had every time before it asked."""
    signature = slots[0][0].function.signature
    if signature and is_number(signature.result):
        yield Operand("result"), {slot: slot[0].signed_result for slot in slots}
    for name, answers in earlier.items():
        found = {slot: answers.get(slot) or answers.get((slot[0], None)) for slot in slots}
        asks = {slot: use.ask for slot, use in found.items() if use and use.ask.result is not None}
        if all(slot in asks and asks[slot].start < use.ask.start for slot, use in uses.items()):
            yield Operand("answer", name), {slot: ask.signed_result for slot, ask in asks.items()}


def _is_flag(taken: set[int], skipped: set[int]) -> bool:
    """Handles and counters grow with time, so some bound parts early calls from late ones."""
    return min(len(taken), len(skipped)) == 1 or (max(taken) < 0) != (max(skipped) < 0)


def _as_seen(
    wiring: Wiring, operand: Operand, taken: set[int], slot: Slot
) -> tuple[str, int] | None:
    """The trace may never show a condition failing, so stay within what it did show."""
    if operand.kind == "answer":
        return ("==", min(taken)) if taken in ({0}, {1}) else None
    if wiring.list_name:
        return ("==", 0) if taken == {0} else None
    if slot[0].function.creates_handle and 0 not in taken:
        return "!=", 0
    if any(given == operand for _, given in wiring.arguments) and 0 not in taken:
        return ("!=", 0) if min(taken) < 0 else (">=", 1)
    if taken == {0}:
        return "==", 0
    return (">=", 0) if min(taken) >= 0 else None
