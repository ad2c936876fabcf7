"""Finds ECalls that give the same outputs for the same inputs, and what makes that stop."""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from callfold.analyzer.callgraph import program_frames
from callfold.store import Call, Frame, Function


@dataclass(frozen=True)
class Repeat:
    function: Function
    place: Frame  # where it is called most
    calls: int
    distinct_inputs: int
    distinct_outputs: frozenset[object]
    # The fewest ECalls of which one ran before each change of result; None if none explains it.
    invalidators: tuple[str, ...] | None
    harmless: frozenset[str]  # the ECalls that were seen to leave a result as it was


def find_repeats(calls: Sequence[Call]) -> Iterator[Repeat]:
    by_name: dict[str, list[Call]] = defaultdict(list)
    for call in calls:
        if call.function.kind == "ecall" and call.function.signature:
            by_name[call.name].append(call)
    ends = {name: sorted(call.end for call in group) for name, group in by_name.items()}
    starts = {name: [call.start for call in group] for name, group in by_name.items()}

    lines: dict[str, set[int]] = defaultdict(set)  # of each function, that lead to an ECall
    for stack in {call.stack for call in calls}:
        for frame in stack.frames:
            lines[frame.function].add(frame.line)

    def between(first: Call, second: Call) -> frozenset[str]:
        """The other ECalls that overlap the time from one call to the next."""
        return frozenset(
            name
            for name in by_name
            if name != first.name
            and bisect_right(starts[name], second.end) > bisect_right(ends[name], first.start)
        )

    for group in by_name.values():
        latest: dict[object, tuple[Call, object]] = {}
        changes: Counter[frozenset[str]] = Counter()
        outputs, same, harmless = set(), 0, set[str]()
        for call in filter(_can_repeat, group):
            key, output = (call.function.enclave, call.inputs()), call.outputs()
            if earlier := latest.get(key):
                if earlier[1] == output:
                    same += 1
                    if len(harmless) < len(by_name) - 1:
                        harmless |= between(earlier[0], call)
                else:
                    changes[between(earlier[0], call)] += 1
            latest[key] = call, output
            outputs.add(output)
        if same > 1:
            invalidators = _cover(changes, {name: len(group) for name, group in by_name.items()})
            place = _usual_place(group, lines)
            yield Repeat(
                group[0].function,
                place,
                len(group),
                len(latest),
                frozenset(outputs),
                invalidators,
                frozenset(harmless),
            )


def _can_repeat(call: Call) -> bool:
    gives = any(p.buffer and p.buffer.outward for p in call.parameters) or call.result is not None
    return gives and call.is_cacheable


def _cover(changes: Counter[frozenset[str]], frequency: dict[str, int]) -> tuple[str, ...] | None:
    if frozenset() in changes:
        return None
    chosen = []
    while changes:
        explains = Counter[str]()
        for names, count in changes.items():
            explains.update(dict.fromkeys(names, count))
        # Of two that explain as much, the rarer is the likelier cause.
        chosen.append(min(explains, key=lambda name: (-explains[name], frequency[name], name)))
        changes = Counter({names: n for names, n in changes.items() if chosen[-1] not in names})
    return tuple(sorted(chosen))


def _usual_place(calls: Sequence[Call], lines: Mapping[str, set[int]]) -> Frame:
    """The first frame above the proxy and its wrappers. A wrapper makes no other ECall, and has
    no loop around this one."""
    usual = Counter(call.stack for call in calls).most_common(1)[0][0]
    frames = program_frames(usual, calls[0].name)
    looping = {site.frames[loop.depth].function for site in usual.sites for loop in site.loops}
    for frame in reversed(frames):
        if frame.function in looping or len(lines[frame.function]) > 1:
            return frame
    return frames[-1] if frames else Frame("")
