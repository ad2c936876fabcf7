"""How much of each enclave the kernel moved into and out of protected memory."""

from collections import defaultdict
from dataclasses import dataclass

from callfold.store import Trace
from callfold.store.trace.trace import PageMove

_PAGE_BYTES = 4096


@dataclass(frozen=True)
class Paging:
    enclave: str  # the path of the enclave's file
    paged_in: int
    paged_out: int
    pages: int  # the number of different pages that were moved


def paging_statistics(trace: Trace) -> list[Paging]:
    by_file: dict[str, list[PageMove]] = defaultdict(list)
    for move in trace.paging:
        by_file[move.enclave.path].append(move)
    return [
        Paging(
            path,
            paged_in=sum(move.direction == "in" for move in moves),
            paged_out=sum(move.direction == "out" for move in moves),
            pages=len({(move.enclave, move.address // _PAGE_BYTES) for move in moves}),
        )
        for path, moves in by_file.items()
    ]
