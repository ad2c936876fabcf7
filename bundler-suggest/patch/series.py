"""Puts the pieces together: one that brings the runtime in, and one for each suggestion."""

import tempfile
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from callfold.errors import CallfoldError
from callfold.progress import Progress, silently
from callfold.store import Bundle, Plan, Rewrite
from callfold.store.plan_caches import Cache
from callfold.suggest.patch import files, messages
from callfold.suggest.patch.bundles import Ahead, Bundler, CoveredError, NeedsYesError
from callfold.suggest.patch.files import Edit
from callfold.suggest.patch.footprints import Footprints
from callfold.suggest.patch.insertions import insertions
from callfold.suggest.patch.nodes import DeclinedError
from callfold.suggest.patch.rules import check_rule, rules_header
from callfold.suggest.patch.sketches import sketch
from callfold.suggest.patch.style import Style
from callfold.suggest.patch.workspace import Workspace

_BATCH = 4096  # as in hotcall_gate.h


@dataclass(frozen=True)
class Source:
    """Where the program's source is, and how to read it."""

    root: Path
    edl: Path | None = None  # by default, the one in the tree that fits the plan
    include_dirs: Sequence[Path] = ()
    cflags: Sequence[str] = ()
    may_differ: bool = False  # from the traced build


@dataclass
class Outcome:
    rewrite: Rewrite
    status: str = "patched"  # or "covered", "needs-yes", "declined" or "off"
    reason: str = ""
    sketch: str = ""  # a graph to finish by hand
    subject: str = ""
    diff: str = ""  # its own piece, on top of those before it
    ahead: Ahead | None = None
    edits: list[Edit] = field(default_factory=list)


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
    rewrites = [*plan.suggestions, *plan.patching.loops]
    if missing := sorted(set(only) - {rewrite.id for rewrite in rewrites}):
        raise CallfoldError(f"the plan has no suggestion {missing[0]}")
    if not source.root.is_dir():
        raise CallfoldError(
            f"{source.root} is not a folder: --source takes the program's source tree"
        )
    outcomes = [Outcome(rewrite) for rewrite in rewrites if rewrite.id in only or not only]
    with tempfile.TemporaryDirectory(prefix="callfold-") as scratch:
        workspace = Workspace(
            plan,
            source.root,
            Path(scratch),
            source.edl,
            source.include_dirs,
            source.cflags,
            progress,
        )
        setup = list(workspace.setup())
        if not source.may_differ and (changed := workspace.changed_files()):
            raise CallfoldError(
                f"{', '.join(changed)} changed since the program was traced: build and record it "
                "again, or pass --force"
            )
        series = _Series(plan, workspace, setup, outcomes)
        series.decide(is_chosen=bool(only), progress=progress)
        progress("checking the patched files")
        series.verify()
        return series.write()


def preview(plan: Plan, source: Source, suggestion: int) -> str:
    """One suggestion's patch, or why there is none, for a person to read."""
    patch = make_patch(plan, source, [suggestion])
    (outcome,) = patch.outcomes
    if outcome.status == "patched":
        return outcome.diff.encode("latin-1").decode(errors="replace")
    return f"Not patched: {outcome.reason}\n\n{outcome.sketch}"


class _Series:
    def __init__(
        self, plan: Plan, workspace: Workspace, setup: list[Edit], outcomes: list[Outcome]
    ) -> None:
        self._plan, self._workspace, self._setup, self._outcomes = plan, workspace, setup, outcomes
        self._style = Style.of(files.read(next(iter(workspace.includers))))

    @property
    def _patched(self) -> list[Outcome]:
        """Bundles come last, since they may rely on the rest."""
        patched = (outcome for outcome in self._outcomes if outcome.status == "patched")
        return sorted(patched, key=lambda outcome: isinstance(outcome.rewrite, Bundle))

    def decide(self, *, is_chosen: bool, progress: Progress) -> None:
        workspace, bundles = self._workspace, []
        for outcome in self._outcomes:
            if isinstance(outcome.rewrite, Bundle):
                bundles.append((outcome, outcome.rewrite))
            elif not (outcome.rewrite.enabled or is_chosen):
                outcome.status, outcome.reason = "off", "the plan has `enabled = false`"
            else:
                try:
                    check_rule(outcome.rewrite, self._plan)
                except DeclinedError as error:
                    self._decline(outcome, error)
        bundler = Bundler(
            Footprints(workspace.program), workspace.interface, self._rules(self._patched)
        )
        names: dict[str, Ahead] = {}
        for outcome, bundle in bundles:
            progress(f"looking at {bundle.function}")
            try:
                ahead = bundler.ahead(bundle)
                function, own = ahead.site.function, set(ahead.site.statements)
                if any(own & set(other.site.statements) for other in names.values()):
                    raise CoveredError("another bundle has its code")
                stem = f"{function.name.strip('_')}_ahead"
                name = next(
                    n for n in (stem, *(f"{stem}_{k}" for k in range(2, 999))) if n not in names
                )
                outcome.edits = insertions(ahead, name, f"{workspace.interface.stem}_gate")
                outcome.edits.insert(0, workspace.include(function.path, function.node.span[0]))
                outcome.ahead = names[name] = ahead
                outcome.subject, outcome.reason = messages.message(
                    bundle, ahead, self._plan.patching.transitions
                )
            except DeclinedError as error:
                self._decline(outcome, error)

    def verify(self) -> None:
        """An expression from a callee may name what its new place cannot see."""
        workspace = self._workspace
        for path in dict.fromkeys(edit.path for o in self._patched for edit in o.edits):
            if workspace.errors(self._texts(self._patched), path):
                for outcome in [o for o in self._patched if any(e.path == path for e in o.edits)]:
                    if errors := workspace.errors(self._texts([outcome]), path):
                        self._decline(
                            outcome,
                            DeclinedError(f"the graph would not compile there: {errors[0]}"),
                        )
        for path in {edit.path for edit in self._setup} & set(workspace.tree.sources):
            if errors := workspace.errors(self._texts(self._patched), path):
                raise CallfoldError(f"{path} would not compile with the runtime: {errors[0]}")

    def write(self) -> Patch:
        workspace, patched = self._workspace, self._patched
        if not patched:
            return Patch(self._outcomes)
        is_inside = workspace.edl.is_relative_to(workspace.root)
        edl = workspace.edl.relative_to(workspace.root) if is_inside else workspace.edl.name
        steps = messages.build_steps(str(edl), workspace.name, lacks_import=not is_inside)
        final = self._texts(patched)
        before = {path: files.read(path) for path in final if path != workspace.rules_path}
        mails = []
        for n in range(len(patched) + 1):
            after = {**before, **self._texts(patched[:n])}
            diff, before = files.diff(workspace.root, before, after), after
            if not n:
                mails.append((*messages.setup_message(workspace.name, steps), diff))
                continue
            outcome = patched[n - 1]
            subject, body = outcome.subject, outcome.reason
            if not outcome.ahead:
                subject, body = messages.message(
                    outcome.rewrite, None, self._plan.patching.transitions
                )
            outcome.subject, outcome.reason, outcome.diff = subject, "", diff
            mails += [(subject, body, diff)] * bool(diff)
        text = "".join(messages.mail(n, len(mails), *mail) for n, mail in enumerate(mails, 1))
        contents = {p.relative_to(workspace.root): t.encode("latin-1") for p, t in final.items()}
        return Patch(self._outcomes, text.encode("latin-1"), contents, steps)

    def _decline(self, outcome: Outcome, error: DeclinedError) -> None:
        statuses = {CoveredError: "covered", NeedsYesError: "needs-yes"}
        outcome.status, outcome.reason = statuses.get(type(error), "declined"), str(error)
        if isinstance(outcome.rewrite, Bundle) and outcome.status != "covered":
            outcome.sketch = sketch(outcome.rewrite, self._workspace.program.layout)

    def _rules(self, outcomes: Sequence[Outcome]) -> Plan:
        rewrites = (o.rewrite for o in outcomes if not isinstance(o.rewrite, Bundle))
        return replace(self._plan, suggestions=tuple(rewrites))

    def _texts(self, outcomes: Sequence[Outcome]) -> dict[Path, str]:
        plan, workspace = self._rules(outcomes), self._workspace
        caches, undo = plan.caches, {}
        for choice in (outcome.ahead.choice for outcome in outcomes if outcome.ahead):
            for call in choice.calls:
                name = call.name
                if call in choice.asked:
                    own = caches.get(name, Cache(name, 0, "lru", (), 0))
                    by = tuple(dict.fromkeys(own.invalidated_by + plan.patching.getters[name]))
                    caches[name] = replace(own, entries=max(own.entries, _BATCH), invalidated_by=by)
                elif not choice.is_final:
                    undo[name] = plan.patching.undo[name]
        edits = [*self._setup, *(edit for outcome in outcomes for edit in outcome.edits)]
        texts = {path: files.edited(path, edits) for path in dict.fromkeys(e.path for e in edits)}
        header = rules_header(workspace.interface, plan, caches, undo, self._style)
        return {**texts, workspace.rules_path: header}
