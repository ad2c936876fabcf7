"""What becomes of each suggestion, and the files' text once some of them are applied."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from callfold.store import Bundle, Plan, Prefetch, Rewrite
from callfold.store.plan import Origin
from callfold.store.plan_caches import Cache
from callfold.suggest.patch import files
from callfold.suggest.patch.bundles import Ahead
from callfold.suggest.patch.files import Edit
from callfold.suggest.patch.insertions import graph_function, round_struct
from callfold.suggest.patch.rules import guarded, narrowed, rules_header
from callfold.suggest.patch.style import Line, Style
from callfold.suggest.patch.workspace import Workspace

BATCH = 4096  # as in hotcall_gate.h
_SHARED = '__attribute__((visibility("default")))'  # between a program and its libraries


@dataclass
class Outcome:
    rewrite: Rewrite
    status: str = "patched"  # or "covered", "needs-yes", "declined" or "off"
    reason: str = ""
    sketch: str = ""  # a graph to finish by hand
    diff: str = ""  # its own piece, on top of those before it


@dataclass
class Piece:
    outcome: Outcome
    message: tuple[str, str]  # the subject and the body
    ahead: Ahead | None = None
    name: str = ""  # of its graph
    # A graph stands above its function. If that file cannot include the EDL's headers, it is
    # shared: it stands with the rules, and the file includes only its declaration.
    is_shared: bool = False
    own_edits: list[Edit] = field(default_factory=list)
    shared_edits: list[Edit] = field(default_factory=list)

    @property
    def edits(self) -> list[Edit]:
        return self.shared_edits if self.is_shared else self.own_edits


def rules_of(plan: Plan, pieces: Sequence[Piece]) -> Plan:
    rewrites = (piece.outcome.rewrite for piece in pieces)
    return replace(plan, suggestions=tuple(r for r in rewrites if not isinstance(r, Bundle)))


def texts_with(workspace: Workspace, plan: Plan, pieces: Sequence[Piece]) -> dict[Path, str]:
    """Every file that the set-up or one of `pieces` changes."""
    entrances = workspace.entrances
    edits = [*entrances.edits, *(edit for piece in pieces for edit in piece.edits)]
    texts = {path: files.edited(path, edits) for path in dict.fromkeys(e.path for e in edits)}
    style, stem = (
        Style.of(files.read(next(iter(entrances.includers)))),
        workspace.interface.stem,
    )
    declarations: list[Line] = []
    graphs: list[Line] = []
    for piece in pieces:
        if piece.ahead and piece.is_shared:
            declarations += round_struct(piece.ahead, piece.name)
            declarations += [(0, f"HOTCALL_DECLARE_GRAPH({piece.name});"), (0, "")]
            graphs += graph_function(piece.ahead, piece.name, is_shared=True)
    if graphs:
        about = f"For the files that run the graphs of {files.spelled(entrances.rules_path.name)}."
        head = [
            '#include "hotcall_gate.h"',
            "",
            f"extern struct hotcall_gate {stem}_gate {_SHARED};",
            "",
        ]
        body = [*((0, line) for line in head), *declarations]
        texts[entrances.graphs_path] = style.lines(guarded(f"{stem}_graphs", about, body))
        graphs[:0] = [
            (0, f'#include "{files.spelled(entrances.graphs_path.name)}"'),
            (0, ""),
        ]
    rules = rules_of(plan, pieces)
    lean = _without_spares(rules, pieces)
    header = rules_header(workspace.interface, lean, *_for_graphs(rules, pieces), graphs)
    return {**texts, entrances.rules_path: style.lines(header)}


def narrows_any(plan: Plan, pieces: Sequence[Piece], origin: Origin) -> bool:
    caches, _ = _for_graphs(rules_of(plan, pieces), pieces)
    return any(narrowed(origin, cache) for cache in caches.values())


def _without_spares(plan: Plan, pieces: Sequence[Piece]) -> Plan:
    """A prefetch follows every call of its trigger. A graph asks only where the program does."""
    choices = {piece.outcome.rewrite.id: piece.ahead.choice for piece in pieces if piece.ahead}
    asked = {(number, call.name) for number, choice in choices.items() for call in choice.asked}
    spared = {
        (spare.after, spare.call)
        for spare in plan.patching.spares
        if all((number, spare.call) in asked for number in spare.bundles)
    }

    def lean(prefetch: Prefetch) -> Prefetch:
        gone = {call for after, call in spared if after == prefetch.after}
        for getter in reversed(prefetch.getters):
            if getter.call not in gone:
                gone -= {g.operand.name for g in getter.guards if g.operand.kind == "answer"}
        once, each = ([g for g in gs if g.call not in gone] for gs in (prefetch.fetch, prefetch.do))
        return replace(prefetch, fetch=tuple(once), do=tuple(each))

    others = [rewrite for rewrite in plan.suggestions if not isinstance(rewrite, Prefetch)]
    prefetches = [prefetch for prefetch in map(lean, plan.prefetches) if prefetch.getters]
    return replace(plan, suggestions=(*others, *prefetches))


def _for_graphs(plan: Plan, pieces: Sequence[Piece]) -> tuple[dict[str, Cache], dict[str, str]]:
    """The caches, with room for what the graphs ask; and what undoes their other calls."""
    caches, undo = plan.caches, {}
    for choice in (piece.ahead.choice for piece in pieces if piece.ahead):
        for call in choice.calls:
            name = call.name
            if call in choice.asked:
                own = caches.get(name, Cache(name, 0, "lru", (), 0))
                by = tuple(dict.fromkeys(own.invalidated_by + plan.patching.getters[name]))
                caches[name] = replace(own, entries=max(own.entries, BATCH), invalidated_by=by)
            elif not choice.is_final:
                undo[name] = plan.patching.undo[name]
    return caches, undo
