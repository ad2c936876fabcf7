"""Finds what ECall after ECall loads from the host, although it is always the same.

A *load* is the OCalls of one ECall that work on one descriptor, from the call that returned it, or
a single OCall that has no descriptor. It brings data in and sends none. No rewrite may keep that
data, since only the programmer knows that nothing else changes it.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise

from callfold.analyzer.dataflow import ocall_roles
from callfold.analyzer.dataflow.ocall_roles import descriptor_in, descriptor_of, opens, read_length
from callfold.analyzer.metrics.costs import Costs
from callfold.analyzer.patterns.pattern import Pattern
from callfold.analyzer.sampling.ocall_window import OCallWindow
from callfold.store import Call

_MIN_REPEATS = 4
_USUALLY = 0.8

_Load = list[Call]


def reload_patterns(window: OCallWindow, costs: Costs) -> Iterator[Pattern]:
    by_ecall: dict[int, list[Call]] = defaultdict(list)
    for call in window.rows:
        if call.parent_id is not None and call.arguments and call.status == 0:
            by_ecall[call.parent_id].append(call)
    # Loads are grouped by the OCalls that they make, and then by what they ask for.
    groups: dict[tuple[str, ...], dict[object, list[_Load]]] = defaultdict(dict)
    for calls in by_ecall.values():
        for load in filter(_brings_data_in, _by_descriptor(calls)):
            names = tuple(dict.fromkeys(call.name for call in load))
            groups[names].setdefault(_question(load), []).append(load)
    for names, by_question in groups.items():
        unchanged, repeated = list[_Load](), 0
        for loads in by_question.values():
            pairs = [(a, b) for a, b in pairwise(loads) if a[0].parent_id != b[0].parent_id]
            same = [after for before, after in pairs if _answer(before) == _answer(after)]
            if len(same) >= max(_MIN_REPEATS, _USUALLY * len(pairs)):
                unchanged += same
                repeated += len(pairs)
        if unchanged:
            yield _pattern(names, unchanged, repeated, window, costs)


def _by_descriptor(calls: Sequence[Call]) -> list[_Load]:
    loads: list[_Load] = []
    by_descriptor: dict[object, _Load] = {}
    for call in calls:
        descriptor = descriptor_in(call)
        load = by_descriptor.get(descriptor)
        if load is None:
            loads.append(load := [])
            if descriptor is not None:
                by_descriptor[descriptor] = load
            elif opens(call, call.result):
                by_descriptor[call.result] = load
        load.append(call)
    return loads


def _brings_data_in(load: _Load) -> bool:
    # A read from a descriptor that was already open takes new data, even if that looks the same.
    if read_length(load[0].function) or any(ocall_roles.sends_data(c.function) for c in load):
        return False
    return _size(load) > 0


def _size(load: _Load) -> int:
    """Returns the number of bytes that a load brought in."""
    filled = (
        call.contents(parameter, after=True)
        for call in load
        for parameter in ocall_roles.filled_buffers(call.function)
        if parameter.buffer and not parameter.buffer.inward
    )
    return sum(contents.used for contents in filled if contents)


def _opened(load: _Load) -> bool:
    return len(load) > 1 and descriptor_of(load[0].function) is None


def _question(load: _Load) -> object:
    """Returns a load's inputs. The descriptor that it opened is left out, since that may vary."""
    opened = _opened(load)
    inputs = (
        (call.name, call.input(parameter))
        for call in load
        for parameter in call.parameters
        if not (opened and parameter == descriptor_of(call.function))
    )
    return load[0].function.enclave, *inputs


def _answer(load: _Load) -> list[object]:
    first, *rest = (call.outputs() for call in load)
    return [first[1:] if _opened(load) else first, *rest]


def _pattern(
    names: Sequence[str], same: list[_Load], repeated: int, window: OCallWindow, costs: Costs
) -> Pattern:
    firsts, lengths = [load[0] for load in same], list(map(len, same))
    scale, ecall = window.scale(firsts[0]), window.ecall(firsts)
    gain, about = round(sum(lengths) * scale), "" if scale == 1 else "about "
    steps = [(name, len(list(own))) for name, own in groupby(call.name for call in same[0])]
    body = " · ".join(name if times == 1 else f"( {name} )*" for name, times in steps)
    size = max(map(_size, same))
    return Pattern(
        kind="reload",
        place=window.place(firsts),
        calls=names,
        expression=f"{ecall} {{ {body} }}" if ecall else body,
        formula="n",
        variables={"n": (min(lengths), max(lengths))},
        instances=repeated,
        agreeing=len(same),
        agreement="loads gave what an earlier ECall had loaded",
        transitions=gain,
        removable=gain,
        wasted_ns=gain * costs.ocall_ns,
        remarks=[
            f"by hand: load these {size:,} bytes once and keep them in the enclave, "
            f"which saves {about}{gain:,} OCalls",
            "no rewrite does this, since only you know that nothing else changes them",
        ],
        details={"inside": ecall, "saved": gain, "bytes": size},
    )
