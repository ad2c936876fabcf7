"""Builds the series: a commit that brings the runtime in, and then one for each kind or place.

Each suggestion is first drafted as a change. Clang then parses the patched files, and a bundle
whose code would not compile is declined. The changes that are left are grouped into commits.
"""

import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from callfold.errors import CallfoldError
from callfold.garbage_collector import without_collection
from callfold.progress import Progress, silently
from callfold.store import Bundle, Defer, Plan, Rewrite
from callfold.store.plan.plan import Guess, Origin, first_loop
from callfold.store.plan.small_savings import too_small
from callfold.suggest.patch.analyze.bundler import Bundler, CoveredError, PatchGraph
from callfold.suggest.patch.analyze.footprints import Footprints
from callfold.suggest.patch.analyze.handlers import Handlers
from callfold.suggest.patch.emit.ifdefs import Ifdefs, is_conditional
from callfold.suggest.patch.emit.insertions import (
    accessor_edits,
    graph_edit,
    include_edit,
    run_edits,
)
from callfold.suggest.patch.emit.line_numbers import LineNumbers
from callfold.suggest.patch.emit.rules_header import check_rule, without_unfit
from callfold.suggest.patch.emit.sketches import sketch
from callfold.suggest.patch.file_edits import Edit
from callfold.suggest.patch.parse.syntax_tree import DeclinedError, UnreadError
from callfold.suggest.patch.series.changes import (
    Change,
    PatchOutcome,
    contents_with,
    graph_rules,
    narrows_any,
    rules_of,
)
from callfold.suggest.patch.series.commits import Patch, write_series
from callfold.suggest.patch.series.stale_source import check_fresh
from callfold.suggest.patch.series.workspace import SourceOptions, Workspace


def make_patch(
    plan: Plan,
    source: SourceOptions,
    only: Collection[int] = (),
    progress: Progress = silently,
    *,
    also: Collection[int] = (),
    signer: str = "",
) -> Patch:
    """Patches the suggestions that are on and save enough, or else those whose ids are in `only`.

    Those in `also` are patched too. `signer` is a "Name <address>" that signs each commit off."""
    named = {*only, *also}
    if missing := sorted(named - {rewrite.id for rewrite in plan.rewrites}):
        raise CallfoldError(f"the plan has no suggestion {missing[0]}")
    outcomes = [PatchOutcome(r) for r in plan.rewrites if r.id in named or not only]
    small = {number: why for number, why in too_small(plan).items() if number not in named}
    for outcome in outcomes:
        if why := small.get(outcome.rewrite.id):
            outcome.status, outcome.reason, outcome.is_too_small = "off", why, True
    worthwhile = [outcome for outcome in outcomes if not outcome.is_too_small]
    chosen = named | {outcome.rewrite.id for outcome in worthwhile if outcome.rewrite.enabled}
    with _judged(plan, source, worthwhile, chosen, progress) as series:
        return series.write(outcomes, signer)


def judge_bundles(
    plan: Plan, source: SourceOptions, progress: Progress = silently
) -> list[PatchOutcome]:
    """Returns what a patch would do with each bundle, if all bundles were on along with the
    suggestions that are on already."""
    outcomes = [PatchOutcome(rewrite) for rewrite in plan.rewrites]
    chosen = {r.id for r in plan.rewrites if r.enabled or isinstance(r, Bundle)}
    with _judged(plan, source, outcomes, chosen, progress):
        return [outcome for outcome in outcomes if isinstance(outcome.rewrite, Bundle)]


@contextmanager
def _judged(
    plan: Plan,
    source: SourceOptions,
    outcomes: list[PatchOutcome],
    chosen: set[int],
    progress: Progress,
) -> Iterator["_Series"]:
    """Yields a series in which each of `outcomes` is filled in. The suggestions whose ids are in
    `chosen` are tried, and the others are left off."""
    if not source.root.is_dir():
        raise CallfoldError(f"{source.root} is not a folder: --source takes the program's source")
    with tempfile.TemporaryDirectory(prefix="callfold-") as scratch, without_collection():
        workspace = Workspace(plan, source, Path(scratch), progress)
        if not source.may_differ:
            check_fresh(plan, workspace)
        series = _Series(plan, workspace, source)
        for outcome in sorted(outcomes, key=_order):
            if outcome.rewrite.id in chosen and not outcome.rewrite.open_false_alarms:
                progress(f"looking at {outcome.rewrite.function}")
                series.add(outcome)
            else:
                series.leave_off(outcome)
        progress("checking the patched files")
        series.verify()
        yield series


def _order(outcome: PatchOutcome) -> int:
    """Returns the sort key that puts a suggestion after those on which it depends.

    A bundle relies on the caches and the queue, and a loop's graph may cover a sequence inside the
    loop. Guesses and origins come last, since an origin refines the caches of all the others."""
    rewrite = outcome.rewrite
    if isinstance(rewrite, Guess | Origin):
        return 3
    if isinstance(rewrite, Bundle):
        return 1 if first_loop(rewrite) else 2
    return 0


class _Series:
    def __init__(self, plan: Plan, workspace: Workspace, source: SourceOptions) -> None:
        self._plan, self._workspace = plan, workspace
        self._footprints = Footprints(workspace.program)
        self._lines = LineNumbers(workspace.program, may_change=source.may_renumber)
        self._handlers = Handlers(self._footprints)
        # The drafts include the bundles that need approval. Those are compiled too, so that the
        # user does not vouch for a bundle only to see it declined.
        self._drafts: list[Change] = []
        self._callers = workspace.gate_setup.callers()
        # This computes the setup's edits while the cursors are still valid (see
        # `Workspace.errors`), and reports a problem with the setup early.
        self._contents([])

    @property
    def _changes(self) -> list[Change]:
        """The drafts that go into the patch."""
        return [change for change in self._drafts if change.outcome.status == "patched"]

    def add(self, outcome: PatchOutcome) -> None:
        rewrite = outcome.rewrite
        try:
            if isinstance(rewrite, Bundle):
                self._drafts.append(self._bundle(outcome, rewrite))
                return
            if isinstance(rewrite, Defer):
                rewrite, outcome.reason = without_unfit(rewrite, self._plan)
                outcome.rewrite = rewrite
            check_rule(rewrite, rules_of(self._plan, self._changes))
            if isinstance(rewrite, Origin) and not narrows_any(self._plan, self._changes, rewrite):
                raise CoveredError("the patch has none of the caches that it would spare")
            self._drafts.append(Change(outcome))
        except DeclinedError as error:
            self._decline(outcome, error)
        except RecursionError:
            self._decline(outcome, DeclinedError("its code nests too deeply to be followed"))

    def leave_off(self, outcome: PatchOutcome) -> None:
        rewrite = outcome.rewrite
        if rewrite.open_false_alarms or (isinstance(rewrite, Bundle) and rewrite.unvouched):
            self._hold_for_approval(outcome, rewrite)
            return
        note = rewrite.note if isinstance(rewrite, Bundle) else ""
        reasons = ["the plan has `enabled = false`", note, _unvouched(rewrite)]
        outcome.status, outcome.reason = "off", "; ".join(filter(None, reasons))

    def verify(self) -> None:
        """Has clang parse the patched files, and declines each bundle that would not compile.

        That can happen since an expression from a callee may use names that the site cannot see. If
        a file cannot even include the rules, its graphs become shared. An error in any other
        patched file raises CallfoldError."""
        # This reads all that the drafts need before `_errors` invalidates the cursors.
        self._contents(self._drafts)
        for path in dict.fromkeys(change.edits[0].path for change in self._drafts if change.edits):
            in_file = [
                change for change in self._drafts if change.edits and change.edits[0].path == path
            ]
            if not self._errors(in_file, path):
                continue
            include = [edit for edit in in_file[0].edits if "#include" in edit.text]
            is_shared = bool(self._errors([replace(in_file[0], own_edits=include)], path))
            for change in in_file:
                change.is_shared = is_shared
            if not self._errors(in_file, path):
                continue
            for change in in_file:
                if errors := self._errors([change], path):
                    why = DeclinedError(f"the graph would not compile there: {errors[0]}")
                    self._decline(change.outcome, why)
                    change.outcome.sketch = ""
                    self._drafts.remove(change)
        accessor_files = (
            edit.path
            for change in self._changes
            for edit in change.edits
            if edit.path != change.edits[0].path
        )
        setup_files = (edit.path for edit in self._workspace.gate_setup.edits)
        edited = {*setup_files, *accessor_files, *self._callers}
        for path in sorted(edited.intersection(self._workspace.tree.sources)):
            if errors := self._errors(self._changes, path):
                raise CallfoldError(f"{path} would not compile with the runtime: {errors[0]}")

    def write(self, outcomes: list[PatchOutcome], signer: str) -> Patch:
        if not self._changes:
            return Patch(outcomes)
        patch = write_series(self._workspace, self._lines, self._plan, self._changes, signer)
        return replace(patch, outcomes=outcomes)

    def _bundle(self, outcome: PatchOutcome, bundle: Bundle) -> Change:
        """Drafts a bundle's change, and records the graph's form and assumptions in its outcome."""
        workspace, rules = self._workspace, rules_of(self._plan, self._changes)
        bundler = Bundler(self._footprints, self._handlers, workspace.interface, rules)
        graph = bundler.graph_for(bundle)
        for other in (change.graph for change in self._changes if change.graph):
            is_inside = other.ahead.is_irreversible and other.site.contains(graph.site)
            if is_inside or {*graph.site.statements} & {*other.site.statements}:
                raise CoveredError("another bundle has its code")
        name, ifdefs = self._name(graph), Ifdefs(graph.site, graph.footprint)
        condition = ifdefs.at_site()
        gate = workspace.gate_setup.gate
        outcome.sketch = sketch(graph, name, workspace.interface, gate, condition)
        run = run_edits(graph, name, gate, condition)
        run += accessor_edits(graph, name, ifdefs)
        headers = workspace.gate_setup.rules_path, workspace.gate_setup.graphs_path
        own, shared = (self._include(header, graph, condition) for header in headers)
        edits = [*own, graph_edit(graph, name, condition), *run]
        outcome.rewrite = judged = replace(
            bundle,
            needs=graph.needs,
            form=graph.form,
            ask=tuple(dict.fromkeys(c.name for c in graph.ahead.calls if c in graph.ahead.asked)),
            make=tuple(dict.fromkeys(call.name for call in graph.ahead.made)),
            note=graph.note,
        )
        outcome.reason = graph.note
        if judged.unvouched:
            self._hold_for_approval(outcome, judged)
        else:
            outcome.sketch = ""
        return Change(outcome, graph, name, own_edits=edits, shared_edits=[*shared, *run])

    def _name(self, graph: PatchGraph) -> str:
        first = f"{graph.site.function.name.strip('_')}_ahead"
        taken = {change.name for change in self._drafts}
        return self._workspace.gate_setup.fresh(first, taken, suffix="_graph")

    def _include(self, header: Path, graph: PatchGraph, condition: str) -> list[Edit]:
        """Returns the edits that include a header in the file of the graph's site."""
        setup, function = self._workspace.gate_setup, graph.site.function
        if function.path not in setup.includers and (condition or is_conditional(function)):
            return [include_edit(function, header, condition)]
        return setup.include(header, function.path, function.top)

    def _contents(self, changes: list[Change]) -> dict[Path, bytes]:
        return contents_with(
            self._workspace, self._lines, graph_rules(self._plan, changes), changes
        )

    def _errors(self, changes: list[Change], path: Path) -> list[str]:
        return self._workspace.errors(self._contents(changes), path)

    def _hold_for_approval(self, outcome: PatchOutcome, rewrite: Rewrite) -> None:
        outcome.status, outcome.reason = "needs-yes", _unvouched(rewrite)

    def _decline(self, outcome: PatchOutcome, error: DeclinedError) -> None:
        outcome.status = "covered" if isinstance(error, CoveredError) else "declined"
        outcome.reason, outcome.is_unread = str(error), isinstance(error, UnreadError)


def _unvouched(rewrite: Rewrite) -> str:
    """Lists the assumptions for which a rewrite still needs approval, each with its reason."""
    return "; ".join(f"{need.name} ({need.why})" for need in rewrite.unvouched)
