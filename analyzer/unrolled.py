"""Gives back their loop to rounds that the compiler wrote out in full."""

from collections import Counter
from collections.abc import Mapping

from callfold.analyzer.activations import Forest, Item, Node, nodes
from callfold.store import Call, Frame, Stack

_LEAST_ROUNDS_OF_ONE = 3  # one line may well make a call twice


def roll_up(forest: Forest) -> None:
    """Without a loop, one pass of a function never comes back to an earlier line."""
    for node in [node for tree in forest.trees for node in nodes(tree)]:
        for index, items in enumerate(node.rounds):
            if len(items) > 2:
                node.rounds[index] = _rolled(items, forest.tails)


def _rolled(items: list[Item], tails: Mapping[Stack, tuple[Frame, ...]]) -> list[Item]:
    places = [_place(item, tails) for item in items]
    if len(set(places)) == len(places):
        return items
    visits = Counter(places)
    start = next(at for at, place in enumerate(places) if visits[place] > 1)
    starts = [at for at, place in enumerate(places) if place == places[start]]
    body = set(places[start : starts[-1]])
    end = starts[-1] + 1
    while end < len(places) and places[end] in body:
        end += 1
    frames = {frame for frame, _ in body}
    one_line = len(frames) == 1 and len(starts) < _LEAST_ROUNDS_OF_ONE
    # A loop beside copies of its own calls has had rounds peeled off, and is no round itself.
    has_lone_loop = any(visits[place] == 1 and place[1] is None for place in body)
    if one_line or has_lone_loop or not all(frame.line for frame in frames) or end - start < 3:
        return [*items[: start + 1], *_rolled(items[start + 1 :], tails)]
    rounds = [_rolled(items[a:b], tails) for a, b in zip(starts, [*starts[1:], end], strict=True)]
    return [*items[:start], Node(places[start][0], True, rounds), *_rolled(items[end:], tails)]


def _place(item: Item, tails: Mapping[Stack, tuple[Frame, ...]]) -> tuple[Frame, str | None]:
    """Its line, and the function that is called there; None for a loop."""
    if isinstance(item, Call):
        frames = (*tails[item.stack], Frame(item.name), Frame(""))
        return frames[0], frames[1].function
    if item.is_loop:
        return item.frame, None
    return item.frame, _place(item.rounds[0][0], tails)[0].function
