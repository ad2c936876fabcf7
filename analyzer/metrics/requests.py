"""Finds a program's request handlers, and counts the transitions that each request costs.

The search goes down the tree of functions. It passes through those that run as long as their
thread, and through those that only choose a callee, as event loops and dispatchers do. It stops at
a *task*: a function whose callees follow one another each time that it runs.

    main > serve > dispatch > handle_get > lookup, reply
                            > handle_put > insert, evict, reply

Here `handle_get` and `handle_put` are the handlers. Where no function stands between a dispatcher
and an ECall, the ECall is the request.
"""

from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from difflib import get_close_matches
from itertools import pairwise

from callfold.analyzer.structure.function_visits import Visited, function_visits
from callfold.errors import CallfoldError
from callfold.store.trace.call_table import CallTable

_LEAST_SWEEP = 100


@dataclass(frozen=True)
class Request:
    """One kind of request. No transition belongs to two kinds."""

    handler: str
    file: str  # empty for an ECall, and without debug information
    is_ecall: bool
    count: int  # the requests that made at least one ECall
    transitions: int

    @property
    def each(self) -> float:
        return self.transitions / self.count


def find_requests(table: CallTable, handlers: Collection[str] = ()) -> list[Request]:
    """Returns the kinds of request, the costliest first.

    If `handlers` names functions or ECalls, a call belongs to the outermost of them in its stack.
    """
    root, by_thread = function_visits(table)
    nodes = _named(root, handlers) if handlers else _handlers_below(root, by_thread)
    kinds: dict[tuple[str, bool], list[Visited]] = {}
    for node in nodes:
        if node.transitions:
            kinds.setdefault((node.frame.function, node.is_ecall), []).append(node)
    requests = (
        Request(
            name,
            own[0].frame.file,
            is_ecall,
            max(1, sum(node.visits for node in own)),
            sum(node.transitions for node in own),
        )
        for (name, is_ecall), own in kinds.items()
    )
    return sorted(requests, key=lambda request: (-request.transitions, request.handler))


def check_handlers(table: CallTable, handlers: Collection[str]) -> None:
    """Refuses a handler that is in no stack of the trace, and so is probably misspelt."""
    known = {frame.function for stack in table.stacks for frame in stack.user_frames}
    known |= {function.name for function in table.functions if function.kind == "ecall"}
    for name in handlers:
        if name not in known:
            similar = get_close_matches(name, known, 1)
            hint = f": did you mean {similar[0]}?" if similar else ""
            raise CallfoldError(f"no call of this trace was made under a function {name}{hint}")


def _named(root: Visited, handlers: Collection[str]) -> Iterator[Visited]:
    pending = list(root.callees.values())
    for node in pending:
        if node.frame.function in handlers:
            yield node
        else:
            pending += node.callees.values()


def _handlers_below(root: Visited, by_thread: Counter[int]) -> Iterator[Visited]:
    pending = [root]
    for above in pending:
        is_dispatcher = _is_dispatcher(above)
        for top in above.callees.values():
            if not is_dispatcher and _lasts_as_long_as_its_thread(top, by_thread):
                pending.append(top)
                continue
            chain = _chain(top)
            if _chooses_between_requests(chain):
                pending.append(chain[-1])
            elif is_dispatcher:
                yield top
            else:
                # A stage of an event loop may work through a batch, whose items are the requests.
                steps = reversed(list(pairwise([above, *chain])))
                yield next((node for caller, node in steps if _is_item(caller, node)), top)


def _chain(top: Visited) -> list[Visited]:
    """Follows single callees, down to a task, a function with several callees, or an ECall."""
    chain = [top]
    while len(chain[-1].callees) == 1 and not _is_task(chain[-1]):
        chain += chain[-1].callees.values()
    return chain


def _is_task(node: Visited) -> bool:
    return node.quick_moves > 0 and 2 * node.quick_moves >= node.visits


def _is_dispatcher(node: Visited) -> bool:
    """Whether the function's callees exclude one another, as the arms of a `switch` do."""
    chosen = sum(callee.visits for callee in node.callees.values())
    return len(node.callees) > 1 and not node.moves and chosen > len(node.threads) > 0


def _lasts_as_long_as_its_thread(node: Visited, by_thread: Counter[int]) -> bool:
    whole = sum(by_thread[thread] for thread in node.threads)
    return not node.is_ecall and node.visits <= len(node.threads) and 2 * node.transitions > whole


def _chooses_between_requests(chain: list[Visited]) -> bool:
    """Whether the chain's last function hands out requests, and is not the inside of one.

    A loop that only chooses between single ECalls is taken for the inside of a request.
    """
    last = chain[-1]
    if last.is_ecall or _is_task(last):
        return False
    callees = last.callees.values()
    has_loop = any(node.is_called_in_loop for node in (*chain[1:], *callees))
    return not has_loop or any(map(_makes_several, callees))


def _is_item(caller: Visited, node: Visited) -> bool:
    """Whether each call of a function in a loop is a request.

    A long loop that always has the same length walks a fixed table, within one request.
    """
    rounds, uneven = divmod(node.visits, max(caller.visits, 1))
    is_sweep = caller.visits > 1 and rounds >= _LEAST_SWEEP and not uneven
    return node.is_called_in_loop and _makes_several(node) and not is_sweep


def _makes_several(node: Visited) -> bool:
    return not node.is_ecall and node.transitions >= 2 * node.visits
