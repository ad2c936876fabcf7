"""Undoes what a compiler copies: the rounds that it peels off a loop, or unrolls."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from itertools import pairwise

from callfold.store import Site, Stack

_Loop = tuple[int, int]  # its module and its first instruction


def as_in_source(stacks: Collection[Stack]) -> dict[Stack, Stack]:
    """Each stack, with every copy of a call instruction replaced by the first one in its loop."""
    groups = _same_calls(stacks)
    copied = {site for group in groups if len(group) > 1 for site in group}
    single: dict[_Loop, list[Site]] = defaultdict(list)
    for site in (site for group in groups for site in group if site not in copied):
        for loop in site.loops:
            single[site.module, loop.head].append(site)
    originals = dict(pair for group in groups for pair in _originals(group, single))

    known = {stack.sites: stack for stack in stacks}
    replaced = {}
    for stack in stacks:
        sites = tuple(originals.get(site, site) for site in stack.sites)
        replaced[stack] = known.setdefault(sites, Stack(sites))
    return replaced


def _same_calls(stacks: Collection[Stack]) -> list[list[Site]]:
    """The sites, grouped where one line of one function calls the same thing."""
    callees: dict[Site, set[tuple[int, int]]] = defaultdict(set)
    for stack in stacks:
        for site, callee in pairwise(stack.sites):
            callees[site].add((callee.module, callee.entry))
    groups = defaultdict(list)
    for site, called in callees.items():
        place = site.frames if site.frames[-1].line else site.address
        groups[site.module, site.entry, place, frozenset(called)].append(site)
    return list(groups.values())


def _originals(
    group: list[Site], single: Mapping[_Loop, list[Site]]
) -> Iterator[tuple[Site, Site]]:
    first = max(group, key=lambda site: (len(site.loops), len(site.reaches), -site.address))
    if not first.loops:
        return
    others = single.get((first.module, first.loops[-1].head), [])
    for site in group:
        follows = site.address in first.reaches
        if site.loops == first.loops:
            # Unrolling copies the whole body. If part of it is copied, that is an inner loop.
            is_copy = follows and not others
        else:
            # Peeling copies the start of the body. A copy of its end is the loop's first test.
            at_start = not any(first.address in other.reaches for other in others)
            outside = len(site.loops) < len(first.loops)
            is_copy = outside and at_start and (follows or first.address in site.reaches)
        if is_copy:
            yield site, first
