"""Finds small reads in a row on one descriptor, which one read into a larger buffer would replace.

No rewrite may do that, since it takes from the host what the enclave has not asked for yet.
"""

from collections import defaultdict
from collections.abc import Iterator

from callfold.analyzer.dataflow.ocall_roles import descriptor_in, descriptor_of, opens, read_length
from callfold.analyzer.metrics.costs import Costs
from callfold.analyzer.patterns.pattern import Pattern
from callfold.analyzer.sampling.ocall_window import OCallWindow
from callfold.store import Call

_BUFFER_BYTES = 16384
_MIN_SAVED, _MIN_SAVED_SHARE = 8, 0.1


def read_ahead_patterns(window: OCallWindow, costs: Costs) -> Iterator[Pattern]:
    for name, series in _series_of_reads(window, costs).items():
        reads = [read for own in series for read in own]
        saved = len(reads) - len(series)
        if saved < max(_MIN_SAVED, _MIN_SAVED_SHARE * len(reads)):
            continue
        scale, ecall = window.scale(reads[0]), window.ecall(reads)
        longest = max(sum(read.signed_result for read in own) for own in series if len(own) > 1)
        descriptor, gain = descriptor_of(reads[0].function), round(saved * scale)
        assert descriptor
        yield Pattern(
            kind="read-ahead",
            place=window.place(reads),
            calls=[name],
            expression=f"{ecall} {{ ( {name} )ⁿ }}" if ecall else f"( {name} )ⁿ",
            formula="n",
            variables={"n": (min(map(len, series)), max(map(len, series)))},
            instances=len(reads),
            agreeing=saved,
            agreement="reads followed a full read, and did not have to wait",
            transitions=round(len(reads) * scale),
            removable=gain,
            wasted_ns=gain * costs.ocall_ns,
            remarks=[
                f"by hand: read ahead into a buffer of {longest:,} bytes for each "
                f"{descriptor.name} in the enclave, which saves up to {gain:,} OCalls",
                "no rewrite does this, since it takes data that the enclave has not asked for",
            ],
            details={"inside": ecall, "saved": gain, "buffer_bytes": longest},
        )


def _series_of_reads(window: OCallWindow, costs: Costs) -> dict[str, list[list[Call]]]:
    """Cuts each OCall's reads into series, each of which one larger read would have served.

    Any other use of the descriptor ends a series: a reply may be what the next data waits for, and
    a seek makes the buffer useless.
    """
    found: dict[str, list[list[Call]]] = defaultdict(list)
    open_series: dict[object, list[Call]] = {}
    n_bytes: dict[object, int] = {}
    for call in window.rows:
        if opens(call, call.result):
            open_series.pop((call.thread, call.result), None)
        key = call.thread, descriptor_in(call)
        series = open_series.pop(key, None)
        length = read_length(call.function)
        if not (length and call.arguments and call.status == 0):
            continue
        got, asked = call.signed_result, length.bits(call.arguments)
        is_ready = got > 0 and (call.duration or 0) <= costs.close_ns
        fits = n_bytes.get(key, 0) + got <= _BUFFER_BYTES
        if series and is_ready and fits and _goes_on(series[-1], call):
            series.append(call)
            n_bytes[key] += got
        else:
            series, n_bytes[key] = [call], got
            found[call.name].append(series)
        # A read that got less than it asked for has taken all that there was.
        if got == asked > 0:
            open_series[key] = series
    return found


def _goes_on(before: Call, after: Call) -> bool:
    """Returns whether two reads differ only in their length, and in an offset that has moved on."""
    if before.function is not after.function:
        return False
    inputs = zip(before.parameters, before.inputs(), after.inputs(), strict=True)
    return all(
        old == new or (isinstance(old, int) and old + before.signed_result == new)
        for parameter, old, new in inputs
        if parameter != read_length(before.function)
    )
