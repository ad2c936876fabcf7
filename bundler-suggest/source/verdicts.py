"""Turns what each call touched into named state, on which all calls agree."""

from collections import defaultdict
from dataclasses import replace

from callfold.edl import Buffer, Layout, Signature
from callfold.suggest.source.balance import cancels_out, constant_result
from callfold.suggest.source.code import Op
from callfold.suggest.source.effects import ANYTHING, HEAP, UNTYPED, Access, Derived, PointerUse
from callfold.suggest.source.interpreter import Interpreter
from callfold.suggest.source.memory import Touches
from callfold.suggest.source.runs import user_check_pointers
from callfold.suggest.source.sharing import Cell, Sharing
from callfold.suggest.source.targets import KEPT, WILD, Key, Kind, Root


def verdicts(layout: Layout, runs: dict[str, Interpreter], sharing: Sharing) -> dict[str, Derived]:
    known = [call for call in layout.ecalls if "unknown" not in runs[call.name].reasons]
    stepped = {cell for call in known for cell in _settle(call, runs[call.name])}
    names = _Names(sharing, {call: runs[call.name] for call in known})
    forges = bool(sharing.unseen) or any(
        WILD.root in _roots(run.reads | run.writes) for run in runs.values()
    )
    derived = {call.name: _unknown(call, runs[call.name]) for call in layout.ecalls}
    for call in known:
        run = runs[call.name]
        for (_, cell, _), op in run.reads.items():
            if run.program.starts_threads:
                run.note("varies", op.cursor, "the enclave has threads of its own")
            if cell in stepped:
                run.note("varies", op.cursor, "it reads a count of the calls that are under way")
        counts = any(cell in stepped for _, cell, _ in run.reads)
        derived[call.name] = replace(
            _derived(call, run, names, forges=forges),
            awaits_calls=counts and "spins" in run.reasons and "sleeps" not in run.reasons,
        )
    return _with_nested(layout, derived)


def _settle(call: Signature, run: Interpreter) -> list[Cell]:
    """Count as writes the locks and counters that stay changed. Returns the other counters."""
    functions = run.program.ecalls[call.name].definitions
    if run.locks and not all(cancels_out(f, run.callees, {"lock", "unlock"}) for f in functions):
        run.writes.update(run.locks)
        run.keeps_lock = True
        where = next(iter(run.locks.values())).cursor
        run.note("thread_bound", where, "it may not release just the locks that it takes")
    if run.steps and not all(cancels_out(f, run.callees, {"step"}) for f in functions):
        run.writes.update(run.steps)
        return []
    return [cell for _, cell, _ in run.steps]


class _Names:
    """A call reads, besides its own cells, each written cell that may be the same memory."""

    def __init__(self, sharing: Sharing, runs: dict[Signature, Interpreter]) -> None:
        self._sharing = sharing
        self._written: set[Cell] = set()
        self._among: dict[str, set[tuple[str, str]]] = defaultdict(set)
        self._aliases: dict[Cell, list[Cell]] = {}
        for call, run in runs.items():
            self._written.update(cell for _, cell, _ in _of_state(run, run.writes))
            for _, cell, key in _of_state(run, run.reads | run.writes):
                if key and (parameter := call.parameter(key.parameter)):
                    kind = f"{parameter.kind}{parameter.size}"
                    self._among[_name(cell)].add((key.among, kind))

    def access(self, root: Root, cell: Cell, key: Key | None) -> Access:
        """Keys can be compared only if all pick from the same objects, by the same type."""
        if root is WILD.root:
            return Access(ANYTHING)
        name = _name(cell)
        return Access(name, key.parameter if key and len(self._among[name]) == 1 else "")

    def aliases(self, cell: Cell) -> list[Access]:
        if cell not in self._aliases:
            others = (other for other in self._written if other != cell)
            self._aliases[cell] = [other for other in others if self._sharing.overlap(cell, other)]
        return [Access(_name(other)) for other in self._aliases[cell]]


def _derived(call: Signature, run: Interpreter, names: _Names, *, forges: bool) -> Derived:
    written: dict[Access, Op] = {}
    for touch, op in _of_state(run, run.writes).items():
        written.setdefault(names.access(*touch), op)
    for (root, _, _), op in run.writes.items():
        if root in run.borrowed and not _buffer(call, root).outward:
            written.setdefault(Access(f"the caller's {root.name}"), op)
    for (root, _, _), op in run.reads.items():
        if root in run.borrowed and not _buffer(call, root).inward:
            run.note("varies", op.cursor, f"it reads {root.name}, whose role is out")
    leaked = [op for root, op in run.allocated.items() if root not in run.freed]
    kept = [op for root, op in run.allocated.items() if root in run.shared]
    released = [op for root, op in run.freed.items() if root.kind not in (Kind.HEAP, Kind.LOCAL)]
    for op in (leaked + kept + released)[:1]:
        written[Access(HEAP)] = op
    reads = {Access(HEAP)} if leaked or kept else set()
    for (root, cell, key), op in _of_state(run, run.reads).items():
        reads.update([names.access(root, cell, key)], names.aliases(cell))
        if _may_be_the_hosts(call, root):
            run.note("varies", op.cursor, "it reads through a pointer that may be the host's")
    for (root, _, _), op in run.writes.items():
        if _may_be_the_hosts(call, root):
            run.note("writes_host", op.cursor, "it writes through a pointer that may be the host's")
    may_keep = forges and bool(written)
    return Derived(
        frozenset(reads),
        frozenset(written),
        {access: run.program.place(op.cursor) for access, op in written.items()},
        frozenset(run.ocalls),
        blocks=next(filter(None, map(run.reasons.get, ("sleeps", "spins", "locks"))), ""),
        thread_bound=run.reasons.get("thread_bound", ""),
        varies=run.reasons.get("varies", ""),
        constant=_constant(call, run),
        pointers={name: _use(run, name, may_keep=may_keep) for name in _pointer_names(call)},
        writes_host=run.reasons.get("writes_host", ""),
        aborts=run.reasons.get("aborts", ""),
        keeps_lock=run.keeps_lock,
        may_spin=any(f.loops for f in run.reached) and any(f.reads_shared for f in run.reached),
    )


def _may_be_the_hosts(call: Signature, root: Root) -> bool:
    """What the call's own user_check pointers lead to is for the hints to say."""
    is_number = root.kind is Kind.HOST and root.name not in _pointer_names(call)
    return root in (KEPT, WILD.root) or is_number


def _constant(call: Signature, run: Interpreter) -> int | None:
    constant, *others = set(map(constant_result, run.program.ecalls[call.name].definitions))
    if constant is None or others or not call.result or call.result.kind not in ("int", "uint"):
        return None
    size = call.result.size
    bits = (constant % (1 << 8 * size)).to_bytes(size, "little")
    return int.from_bytes(bits, "little", signed=call.result.kind == "int")


def _buffer(call: Signature, root: Root) -> Buffer:
    return next(p.buffer for p in call.parameters if p.name == root.name and p.buffer)


def _use(run: Interpreter, parameter: str, *, may_keep: bool) -> PointerUse:
    def has(roots: set[Root]) -> bool:
        return any(r.name == parameter and r.kind in (Kind.HOST, Kind.BUFFER) for r in roots)

    read, written = _roots(run.reads | run.locks | run.steps), _roots(run.writes)
    is_lost = has(run.lost)
    return PointerUse(
        reads=has(read) or (is_lost and WILD.root in read),
        writes=has(written) or (is_lost and WILD.root in written),
        keeps=has(run.kept) or (is_lost and may_keep),
    )


def _unknown(call: Signature, run: Interpreter) -> Derived:
    why, anything = run.reasons.get("unknown", ""), Access(ANYTHING)
    return Derived(
        frozenset([anything]),
        frozenset([anything]),
        {anything: why},
        frozenset(run.ocalls),
        blocks=why,
        thread_bound=why,
        varies=why,
        unknown=why,
        pointers=dict.fromkeys(_pointer_names(call), PointerUse(True, True, True)),
    )


def _with_nested(layout: Layout, derived: dict[str, Derived]) -> dict[str, Derived]:
    """During an OCall the host may make the ECalls that it allows, and their writes count."""
    while True:
        before = dict(derived)
        for name, call in before.items():
            allowed = (
                other for ocall in call.ocalls for other in layout.by_name[ocall].allows or ()
            )
            nested = {
                Access(access.state): place
                for other in allowed
                for access, place in before[other].witnesses.items()
            }
            witnesses = nested | dict(call.witnesses)
            derived[name] = replace(call, writes=frozenset(witnesses), witnesses=witnesses)
        if derived == before:
            return derived


def _of_state(run: Interpreter, touches: Touches) -> Touches:
    """A buffer is no state, unless its address is kept."""
    return {
        touch: op
        for touch, op in touches.items()
        if touch[0].kind is not Kind.BUFFER or touch[0] in run.shared
    }


def _roots(touches: Touches) -> set[Root]:
    return {root for root, _, _ in touches}


def _pointer_names(call: Signature) -> list[str]:
    return [parameter.name for parameter in user_check_pointers(call)]


def _name(cell: Cell) -> str:
    if cell.owner and cell.slot:
        return f"{cell.owner}.{cell.slot.partition('.')[2]}"
    return cell.owner or (f"struct {cell.slot}" if cell.slot else UNTYPED)
