"""The outcome of each suggestion, and the files' contents once some changes are applied."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from callfold.store import Bundle, Plan, Rewrite
from callfold.store.plan.bundle_rules import BundleRules, with_graphs
from callfold.store.plan.engine_rules import narrowings_for
from callfold.store.plan.plan import Origin
from callfold.suggest.patch.analyze.bundler import PatchGraph
from callfold.suggest.patch.emit.insertions import graph_function, round_struct
from callfold.suggest.patch.emit.line_numbers import LineNumbers
from callfold.suggest.patch.emit.rules_header import guarded, rules_header
from callfold.suggest.patch.file_edits import Edit, edited, to_bytes
from callfold.suggest.patch.series.workspace import Workspace
from callfold.suggest.patch.style import Line


@dataclass
class PatchOutcome:
    """What the patcher did with one suggestion."""

    rewrite: Rewrite
    status: str = "patched"  # or "covered", "needs-yes", "declined" or "off"
    reason: str = ""
    sketch: str = ""  # a proven graph that the patch lacks, to put in by hand
    diff: str = ""  # the lines that it adds to its commit
    is_too_small: bool = False  # it is off because it saves too little for its lines
    is_unread: bool = False  # it was declined because its source is missing, or needs other flags


@dataclass
class Change:
    """What one suggestion adds. Only a bundle has a graph and edits: any other suggestion is
    written as rules in NAME_rules.h."""

    outcome: PatchOutcome
    graph: PatchGraph | None = None
    name: str = ""  # the graph's name in C
    # A graph is normally defined above its site's function. If that file cannot include the EDL's
    # headers, the graph is shared: NAME_rules.h defines it, and the file includes a declaration.
    is_shared: bool = False
    own_edits: list[Edit] = field(default_factory=list)  # for a graph that is not shared
    shared_edits: list[Edit] = field(default_factory=list)

    @property
    def edits(self) -> list[Edit]:
        return self.shared_edits if self.is_shared else self.own_edits


def rules_of(plan: Plan, changes: Sequence[Change]) -> Plan:
    """Returns the plan with only the suggestions of `changes`, and without bundles."""
    rewrites = (change.outcome.rewrite for change in changes)
    return replace(plan, suggestions=tuple(r for r in rewrites if not isinstance(r, Bundle)))


def contents_with(
    workspace: Workspace, lines: LineNumbers, rules: BundleRules, changes: Sequence[Change]
) -> dict[Path, bytes]:
    """Returns the contents of each file that the gate's setup or `changes` edit or create.

    `rules` are those of the whole series, of which `changes` may be only the start."""
    setup, stem = workspace.gate_setup, workspace.interface.stem
    edits = lines.kept([*setup.edits, *(edit for change in changes for edit in change.edits)])
    contents = {path: edited(path, edits) for path in dict.fromkeys(e.path for e in edits)}
    style = workspace.program.style(next(iter(setup.includers)))
    declarations: list[Line] = []
    graphs: list[Line] = []
    for change in changes:
        if change.graph and change.is_shared:
            declarations += round_struct(change.graph, change.name)
            declarations += [(0, f"HOTCALL_DECLARE_GRAPH({change.name});"), (0, "")]
            graphs += graph_function(change.graph, change.name, is_shared=True)
    if graphs:
        about = f"For the files that run the graphs of {setup.rules_path.name}."
        head = ['#include "hotcall_gate.h"', "", f"HOTCALL_DECLARE_GATE({setup.gate});", ""]
        body = [*((0, line) for line in head), *declarations]
        contents[setup.graphs_path] = to_bytes(style.lines(guarded(f"{stem}_graphs", about, body)))
        graphs[:0] = [(0, f'#include "{setup.graphs_path.name}"'), (0, "")]
    header = rules_header(workspace.interface, setup.gate, _part_for(changes, rules), graphs)
    return {**contents, setup.rules_path: to_bytes(style.lines(header))}


def narrows_any(plan: Plan, changes: Sequence[Change], origin: Origin) -> bool:
    """Whether an origin would let some cache of `changes` drop fewer answers."""
    return any(
        narrowings_for(origin, cache) for cache in graph_rules(plan, changes).caches.values()
    )


def graph_rules(plan: Plan, changes: Sequence[Change]) -> BundleRules:
    return with_graphs(
        replace(plan, suggestions=tuple(change.outcome.rewrite for change in changes))
    )


def _part_for(changes: Sequence[Change], whole: BundleRules) -> BundleRules:
    """Returns the rules that `changes` need, each as it is at the end of the series.

    So no later commit has to rewrite one. That is safe: a cache only gets its final size and all of
    its invalidators early, and a prefetch only lacks the getters that a graph will ask."""
    ids = {change.outcome.rewrite.id for change in changes}
    plan = replace(whole.plan, suggestions=tuple(r for r in whole.plan.suggestions if r.id in ids))
    needed = with_graphs(plan)
    return BundleRules(
        plan,
        {call: cache for call, cache in whole.caches.items() if call in needed.caches},
        {call: destroyer for call, destroyer in whole.undo.items() if call in needed.undo},
    )
