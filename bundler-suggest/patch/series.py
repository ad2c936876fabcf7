"""Puts the pieces together: one that brings the runtime in, and one for each suggestion."""

import tempfile
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from pathlib import Path

from callfold.errors import CallfoldError
from callfold.progress import Progress, silently
from callfold.store import Bundle, Defer, Plan
from callfold.store.plan import Guess, Origin, first_loop
from callfold.suggest.patch import files, messages
from callfold.suggest.patch.bundles import Bundler, CoveredError, NeedsYesError
from callfold.suggest.patch.footprints import Footprints
from callfold.suggest.patch.insertions import accessor_edits, graph_edit, run_edits
from callfold.suggest.patch.nodes import DeclinedError
from callfold.suggest.patch.pieces import Outcome, Piece, narrows_any, rules_of, texts_with
from callfold.suggest.patch.rules import check_rule, without_unfit
from callfold.suggest.patch.sketches import sketch
from callfold.suggest.patch.workspace import Source, Workspace

_STATUSES = {CoveredError: "covered", NeedsYesError: "needs-yes", DeclinedError: "declined"}


@dataclass(frozen=True)
class Patch:
    outcomes: list[Outcome]
    text: bytes = b""  # empty if nothing could be patched
    files: dict[Path, bytes] = field(default_factory=dict)  # as patched, by their paths in the tree
    build_steps: list[str] = field(default_factory=list)


def make_patch(
    plan: Plan, source: Source, only: Collection[int] = (), progress: Progress = silently
) -> Patch:
    """Without `only`: the suggestions that are on, and each bundle that the source allows."""
    rewrites = [*plan.suggestions, *plan.patching.rewrites]
    if missing := sorted(set(only) - {rewrite.id for rewrite in rewrites}):
        raise CallfoldError(f"the plan has no suggestion {missing[0]}")
    if not source.root.is_dir():
        raise CallfoldError(f"{source.root} is not a folder: --source takes the program's source")
    outcomes = [Outcome(rewrite) for rewrite in rewrites if rewrite.id in only or not only]
    with tempfile.TemporaryDirectory(prefix="callfold-") as scratch:
        workspace = Workspace(plan, source, Path(scratch), progress)
        if not source.may_differ and (changed := workspace.changed_files()):
            raise CallfoldError(
                f"{', '.join(changed)} changed since the program was traced: build and record it "
                "again, or pass --force"
            )
        series = _Series(plan, workspace)
        for outcome in sorted(outcomes, key=_turn):
            progress(f"looking at {outcome.rewrite.function}")
            series.add(outcome, is_chosen=bool(only))
        progress("checking the patched files")
        series.verify()
        return series.write(outcomes)


def _turn(outcome: Outcome) -> int:
    """Bundles may rely on the plan's other suggestions, and a loop's graph may cover a sequence in
    it. Origins refine the caches of all those."""
    rewrite = outcome.rewrite
    if isinstance(rewrite, Guess | Origin):
        return 3
    return 0 if not isinstance(rewrite, Bundle) else 1 if first_loop(rewrite) else 2


class _Series:
    def __init__(self, plan: Plan, workspace: Workspace) -> None:
        self._plan, self._workspace = plan, workspace
        self._footprints, self._pieces = Footprints(workspace.program), list[Piece]()
        self._callers = workspace.entrances.callers()
        self._texts([])  # reads the tree while its cursors last, and says early what is wrong

    def add(self, outcome: Outcome, *, is_chosen: bool) -> None:
        rewrite = outcome.rewrite
        try:
            if isinstance(rewrite, Bundle):
                self._pieces.append(self._bundle(outcome, rewrite))
            elif rewrite.enabled or is_chosen:
                if isinstance(rewrite, Defer):
                    rewrite, outcome.reason = without_unfit(rewrite, self._plan)
                    outcome.rewrite = rewrite
                check_rule(rewrite, rules_of(self._plan, self._pieces))
                if isinstance(rewrite, Origin) and not narrows_any(
                    self._plan, self._pieces, rewrite
                ):
                    raise CoveredError("the patch has none of the caches that it would spare")
                self._pieces.append(Piece(outcome, messages.message(rewrite, None, self._plan)))
            else:
                outcome.status, outcome.reason = "off", "the plan has `enabled = false`"
        except DeclinedError as error:
            self._decline(outcome, error)

    def verify(self) -> None:
        """An expression from a callee may name what its new place cannot see."""
        for path in dict.fromkeys(piece.edits[0].path for piece in self._pieces if piece.edits):
            own = [piece for piece in self._pieces if piece.edits and piece.edits[0].path == path]
            if not self._errors(own, path):
                continue
            include = [edit for edit in own[0].edits if edit.text.lstrip().startswith("#include")]
            is_shared = bool(self._errors([replace(own[0], own_edits=include)], path))
            for piece in own:
                piece.is_shared = is_shared
            for piece in own if self._errors(own, path) else ():
                if errors := self._errors([piece], path):
                    why = DeclinedError(f"the graph would not compile there: {errors[0]}")
                    self._decline(piece.outcome, why)
                    self._pieces.remove(piece)
        accessed = (e.path for p in self._pieces for e in p.edits if e.path != p.edits[0].path)
        edited = {
            *(edit.path for edit in self._workspace.entrances.edits),
            *accessed,
            *self._callers,
        }
        for path in sorted(edited.intersection(self._workspace.tree.sources)):
            if errors := self._errors(self._pieces, path):
                raise CallfoldError(f"{path} would not compile with the runtime: {errors[0]}")

    def write(self, outcomes: list[Outcome]) -> Patch:
        workspace, pieces = self._workspace, self._pieces
        if not pieces:
            return Patch(outcomes)
        is_inside = workspace.edl.is_relative_to(workspace.root)
        edl = workspace.edl.relative_to(workspace.root) if is_inside else workspace.edl.name
        steps = messages.build_steps(str(edl), workspace.name, lacks_import=not is_inside)
        texts = {path: files.read(path) for path in self._texts(pieces) if path.exists()}
        mails = []
        for n in range(len(pieces) + 1):
            before, texts = texts, texts | self._texts(pieces[:n])
            diff = files.diff(workspace.root, before, texts)
            if n:
                pieces[n - 1].outcome.diff = diff.encode("latin-1").decode(errors="replace")
            message = pieces[n - 1].message if n else messages.setup_message(workspace.name, steps)
            mails += [(*message, diff)] * bool(diff)
        text = "".join(messages.mail(n, len(mails), *mail) for n, mail in enumerate(mails, 1))
        contents = {p.relative_to(workspace.root): t.encode("latin-1") for p, t in texts.items()}
        return Patch(outcomes, text.encode("latin-1"), contents, steps)

    def _bundle(self, outcome: Outcome, bundle: Bundle) -> Piece:
        workspace, others = self._workspace, [p.ahead for p in self._pieces if p.ahead]
        bundler = Bundler(self._footprints, workspace.interface, rules_of(self._plan, self._pieces))
        ahead = bundler.ahead(bundle)
        function = ahead.site.function
        for other in others:
            is_inside = other.choice.is_final and other.site.holds(ahead.site)
            if is_inside or {*ahead.site.statements} & {*other.site.statements}:
                raise CoveredError("another bundle has its code")
        stem = function.name.strip("_")
        n = sum(other.site.function.name.strip("_") == stem for other in others)
        name = f"{stem}_ahead{f'_{n + 1}' * bool(n)}"
        run = run_edits(ahead, name, f"{workspace.interface.stem}_gate")
        run += accessor_edits(ahead, name)
        outcome.reason = ahead.leaves
        rules, graphs = (
            workspace.entrances.include(header, function.path, function.node.span[0])
            for header in (workspace.entrances.rules_path, workspace.entrances.graphs_path)
        )
        message = messages.message(bundle, ahead, self._plan)
        edits = [*rules, graph_edit(ahead, name), *run]
        return Piece(outcome, message, ahead, name, own_edits=edits, shared_edits=[*graphs, *run])

    def _texts(self, pieces: list[Piece]) -> dict[Path, str]:
        return texts_with(self._workspace, self._plan, pieces)

    def _errors(self, pieces: list[Piece], path: Path) -> list[str]:
        return self._workspace.errors(self._texts(pieces), path)

    def _decline(self, outcome: Outcome, error: DeclinedError) -> None:
        outcome.status, outcome.reason = _STATUSES[type(error)], str(error)
        if isinstance(outcome.rewrite, Bundle) and outcome.status != "covered":
            outcome.sketch = sketch(outcome.rewrite, self._workspace.program.layout)
